import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import ace_py as ace
from ace_py import plots
from ace_py.allocation.acquisitions import ace as eq9
from ace_py.simulation.catalogue import as_problem
from ace_py.simulation.setup import design_for
from ace_py.testing.baseline import SUITES
from ace_py.testing.baseline_file import StoredReplication, read_baseline
from ace_py.testing.comparison import compare, compare_coverage, compare_losses
from ace_py.testing.moved import Pairing

LINE = ace.Problem(lambda rng, n: rng.normal(size=(n, 2)), lambda x: x[:, :1] + [0, 1], 0.5, pool_size=30, name="line")
CASES = [ace.Case(LINE, "pool", 12), ace.Case("gaussian:0,1", "bandit", 40)]
OWN = {"problems": LINE, "jobs": 1}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("baseline") / "b.json"
    ace.baseline(path, "none", problems=CASES, replications=8, jobs=1)
    return path


def edited(path, folder, old, new):
    assert old in path.read_text()
    (copy := folder / "edited.json").write_text(path.read_text().replace(old, new, 1))
    return copy


def test_an_unchanged_method_passes_with_no_decision_changed(path):
    result = ace.assert_no_regression(path, **OWN)
    assert (result.verdict, result.decisions()) == ("no worse", "No decision changed in 16 replications.")
    assert set(result.summary().figure) == {"rmse", "coverage", "half_width", "regret"}


def test_random_assignment_fails_and_is_drawn_so(tmp_path):
    # Eight pairs cannot reach the level that eight comparisons need, since 2^-8 > 0.025 / 8.
    ace.baseline(path := tmp_path / "b.json", "none", problems=CASES, replications=10, jobs=1)
    with pytest.raises(AssertionError, match=r"bandit, regret: \+.*, worse"):
        ace.assert_no_regression(path, method="random", **OWN)
    result, ax = ace.regress(path, method="random", **OWN), Figure().subplots()
    assert plots.forest(result, ax) is ax
    worse = next(line for line in ax.lines if line.get_label() == "worse")
    assert list(worse.get_xdata()) == [row["change"] for row in result.records() if row["verdict"] == "worse"]


def test_the_first_changed_decision_is_named(path):
    def contrary(posterior, context):
        return eq9(posterior, context) * (-1 if context.step == 10 else 1)

    result = ace.regress(path, method=contrary, **OWN)
    assert [(change["replication"], change["decision"]) for change in result.changes] == [(n, 10) for n in range(8)]
    unit = read_baseline(path).cases[0].replications[0].units.split()[10]
    assert re.search(f"line pool: decisions .* replication 0, decision 10: unit {unit} in", result.decisions())
    assert "Left out 'gaussian:0,1 bandit'" in result.notes[0]


def test_other_coins_change_decisions_in_every_case(path):
    assert {change["case"] for change in ace.regress(path, coins=1, **OWN).changes} == {case.name for case in CASES}


def test_a_replication_that_now_fails_is_worse(path):
    def flaky(posterior, context):
        return 1 / 0 if posterior.x[0, 0] > 0 else eq9(posterior, context)

    with pytest.warns(ace.AceWarning, match="with seed .* failed"):
        result = ace.regress(path, method=flaky, **OWN)
    assert [record["figure"] for record in result.records() if record["verdict"] == "worse"] == ["failures"]


def test_a_problem_must_be_passed_again_as_it_was(path):
    with pytest.raises(ace.AceError, match="own problem 'line'"):
        ace.regress(path, jobs=1)
    with pytest.raises(ace.AceError, match="cannot be paired"):
        ace.regress(path, problems=replace(LINE, noise=0.501), jobs=1)
    rounded_otherwise = replace(LINE, means=lambda x: np.nextafter(LINE.means(x), np.inf))
    assert ace.regress(path, problems=rounded_otherwise, jobs=1).verdict == "no worse"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"problem": "gaussian:0,1"', '"problem": "mine.py:problem"'),
        ('"settings": {}', '"settings": {"method": "mine:method"}'),
        ('"settings": {}', '"settings": {"model": {"plug_in": "mine:model"}}'),
    ],
)
def test_a_baseline_runs_nothing_that_it_names(path, tmp_path, monkeypatch, old, new):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text("open('ran', 'w').close()")
    with pytest.raises(ace.AceError, match="mine"):
        ace.regress(edited(path, tmp_path, old, new), **OWN)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 3', '"version": 4', "format 4"),
        ("ace-baseline", "other", "not a baseline"),
        ("]}],", "", "damaged"),
        ('"error":[', '"error":[1,', "damaged"),
        ('"arms":"', '"arms":"0', "damaged"),
    ],
)
def test_a_later_or_damaged_file_is_refused(path, tmp_path, old, new, message):
    with pytest.raises(ace.AceError, match=message):
        ace.regress(edited(path, tmp_path, old, new), **OWN)


def test_only_a_baseline_is_replaced_and_only_on_request(path, tmp_path):
    with pytest.raises(ace.AceError, match="already exists"):
        ace.baseline(path)
    (other := tmp_path / "people.csv").write_text("id\n1\n")
    with pytest.raises(ace.AceError, match="not a baseline"):
        ace.baseline(other, overwrite=True)
    assert other.read_text() == "id\n1\n"


def test_the_file_has_seeds_versions_and_a_line_for_each_replication(path):
    stored = json.loads(path.read_text())
    assert stored["versions"]["numpy"] == np.__version__
    assert len({case["seed"] for case in stored["cases"]}) == 2
    assert len(path.read_text().splitlines()) == 1 + 2 * (1 + 8)


def test_the_committed_baseline_is_of_the_quick_suite():
    stored = read_baseline(Path(__file__).parents[2] / "benchmarks" / "baseline.json")
    assert [(case.name, case.n) for case in stored.cases] == [(case.name, case.n) for case in SUITES["quick"].cases]


def test_each_case_of_the_full_suite_is_a_valid_design():
    designs = [design_for(as_problem(case.problem), case.scenario, **case.settings) for case in SUITES["full"].cases]
    assert {design.scenario for design in designs} == {"arrivals", "pool", "observed", "targeting", "bandit"}


@pytest.mark.parametrize("freedom", [3, 100])
def test_the_bounds_on_a_ratio_are_those_of_flipping_signs(freedom):
    rng = np.random.default_rng(0)
    before, after = rng.standard_t(freedom, (2, 40)) ** 2
    halves = rng.random((200_000, 40)) < 0.5  # Flipping a half beats the data just where r passes that half's ratio.
    exact = np.quantile(halves @ after / (halves @ before), [0.005, 0.995]) ** 0.5
    found = compare_losses(before, after, 0.5, 0.1, 0.005)
    assert [1 + found.lower, 1 + found.upper] == pytest.approx(exact, rel=0.03)


def test_a_few_changed_replications_are_never_worse_and_one_wild_error_hides_nothing():
    before = np.random.default_rng(0).normal(size=50) ** 2
    assert compare_losses(before, before + 100 * (np.arange(50) < 5), 0.5, 0.1, 0.025).verdict == "undecided"
    assert compare_losses(before, 4 * before[::-1] + 1e6 * (np.arange(50) < 1), 0.5, 0.1, 0.025).verdict == "worse"


@pytest.mark.parametrize(("factor", "verdict"), [(0.8, "better"), (1.05, "no worse"), (1.3, "worse")])
def test_a_clear_change_gets_its_verdict(factor, verdict):
    before = np.random.default_rng(0).normal(size=100) ** 2
    found = compare_losses(before, factor**2 * before, 0.5, 0.1, 0.025)
    assert (found.verdict, found.change) == (verdict, pytest.approx(factor - 1))


def test_the_replications_that_would_decide_do_so_and_half_as_many_do_not():
    before, after = np.random.default_rng(0).normal(size=(2, 40)) ** 2
    after *= before.mean() / after.mean()
    copies = -(-compare_losses(before, after, 0.5, 0.1, 0.025).needed(40) // 40)
    verdicts = [
        compare_losses(np.tile(before, k), np.tile(after, k), 0.5, 0.1, 0.025).verdict for k in (copies // 2, copies)
    ]
    assert verdicts == ["undecided", "no worse"]


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [(0.95, 0.85, "worse"), (1.0, 0.945, "no worse"), (0.95, 1.0, "no worse"), (0.85, 0.95, "better")],
)
def test_coverage_counts_only_up_to_the_nominal_level(before, after, verdict):
    grid = np.arange(1000) / 1000
    assert compare_coverage(1.0 * (grid < before), 1.0 * (grid < after), 0.05, 0.025).verdict == verdict


@pytest.mark.parametrize(
    ("replications", "rise", "trials", "least", "most"), [(30, 1, 100, 0, 5), (400, 1.3, 10, 9, 10)]
)
@pytest.mark.slow
def test_false_alarms_are_rare_and_a_planted_rise_is_caught(replications, rise, trials, least, most):
    rng = np.random.default_rng(0)

    def outcomes(scale, freedom):
        errors = rng.standard_t(freedom, replications).tolist()
        return [
            StoredReplication([scale * error], [4.0], [int(abs(error) < 2)], arms=str(rng.integers(2)))
            for error in errors
        ]

    def worse():
        pairings = [Pairing(f"t{k}", 0, "ab", outcomes(1, k), outcomes(rise, k)) for k in (3, 5, 10, 100)]
        return any(record["verdict"] == "worse" for record in compare(pairings, 0.1, 0.05, 0.95))

    assert least <= sum(worse() for _ in range(trials)) <= most


def test_imse_learns_the_effect_curve_better_and_the_mean_effect_worse(tmp_path):
    # Most units are alike, and decide the mean. The few others decide the curve. Fixed values keep the test quick.
    def covariates(rng, n):
        return rng.uniform(1, 1000, (n, 1)) * (np.arange(n)[:, None] < n / 10)

    problem = ace.Problem(covariates, lambda x: 10 * np.sin(x) * [0, 1], 1.0, pool_size=160, name="few")
    flat, varied = (ace.Hyperparameters(0, variance, [1.0], 1.0) for variance in (0, 50))
    model = ace.SeparateGP({"control": flat, "treatment": varied})
    path, case = tmp_path / "b.json", ace.Case(problem, "pool", 20, warmup=4)
    ace.baseline(path, "none", problems=case, model=model, metrics="pehe", replications=70, jobs=1)
    result = ace.regress(path, problems=problem, model=model, method="imse", metrics=["pehe", "rmse"], jobs=1)
    assert {row["figure"]: row["verdict"] for row in result.records()} == {"pehe": "better", "rmse": "worse"}


def test_a_case_runs_with_a_method_that_it_now_names(path):
    named = ace.regress(path, problems=ace.Case(LINE, "pool", 12, method="alc"), scenarios="pool", jobs=1)
    assert named.changes and named.records() == ace.regress(path, method="alc", scenarios="pool", **OWN).records()
    with pytest.raises(ace.AceError, match="propensity would have no effect"):
        ace.regress(path, problems=ace.Case(LINE, "pool", 12, propensity=lambda x: x[:, 0]), jobs=1)


def test_a_method_that_never_chooses_gets_no_verdict(path):
    with pytest.raises(ace.AceError, match=r"All 12 units .* within the warm-up of 12"):
        ace.regress(path, method=eq9, warmup=12, **OWN)


def test_a_margin_in_per_cent_and_a_size_outside_a_case_are_refused(path, tmp_path):
    with pytest.raises(ace.AceError, match=r"10% is written 0\.1"):
        ace.regress(path, margin=10, **OWN)
    with pytest.raises(ace.AceError, match=r"ace\.Case"):
        ace.baseline(tmp_path / "b", "none", n=20, **OWN)


def test_a_budget_that_ends_the_planning_is_named_and_the_score_is_not_blamed(tmp_path):
    ace.baseline(path := tmp_path / "b", "none", problems=ace.Case(LINE, n=16, floor=0), replications=2, jobs=1)
    [note] = ace.regress(path, method=eq9, budget=1, **OWN).notes
    assert "budget is to this run alone" in note and "score" not in note

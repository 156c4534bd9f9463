import json

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import ace_py as ace
from ace_py.cli import main
from ace_py.inference import boundaries
from ace_py.inference.effects import estimates

# From rpact 4.4.0: typeOfDesign = "asOF", typeBetaSpending = "bsOF", beta = 0.1, bindingFutility = FALSE.
RPACT = {
    (0.5, 0.75, 1): ([2.962588, 2.359018, 2.014084], [0.331571, 1.291656], [1.082823, 0.791806, 0.664031]),
    (0.31, 0.47, 0.9, 1): (
        [3.859493, 3.073395, 2.101793, 2.056104],
        [-0.844728, 0.166988, 1.799408],
        [1.095085, 0.871272, 0.683082],
    ),
}
PLANNED = {"budget": 80, "interims": (0.5, 0.75), "better": "higher", "method": "random"}


@pytest.mark.parametrize("times", RPACT)
def test_bounds_and_sizes_equal_rpacts(times):
    efficacy, futility, sizes = RPACT[times]
    assert_allclose(boundaries.efficacy_bounds(times), efficacy, atol=1e-5)
    assert_allclose(boundaries.futility_bounds(times), [*futility, efficacy[-1]], atol=1e-5)
    assert_allclose(boundaries.relative_sizes(times, 0.9, True), sizes, atol=1e-5)


def test_the_stagewise_interval_equals_rpacts():
    """getFinalConfidenceInterval, for z = 2.8 at the second look."""
    tails = [boundaries.stagewise_tail([0.5, 0.75], [2.962588], 2.8, mean) for mean in (0.76653, 2.76055, 4.73419)]
    assert_allclose(tails, [0.025, 0.5, 0.975], atol=1e-5)


def enrol(study, count, effect, lost=0, confirm=False):
    start = len(study.ids)
    rng = np.random.default_rng(start)
    x, noise = rng.normal(size=(2, count))
    batch = study.ask(arrivals={"id": np.arange(start, start + count), "x": x}, confirm=confirm)
    outcome = 10 + x + effect * (batch["arm"] == "treatment") + noise
    study.tell({"id": batch["id"][lost:], "outcome": outcome[lost:]})
    return list(batch["id"][:lost])


def test_a_look_is_at_the_information_reached_and_is_logged_once():
    study = ace.Study(ace.Design("arrivals", **PLANNED), seed=1)
    enrol(study, 44, 0.3, lost=8)
    look = study.interim()
    assert (look.look, look.n, look.information, look.final) == (1, 36, 0.45, False)
    assert look.efficacy_bound == pytest.approx(boundaries.efficacy_bounds((0.45, 1))[0])
    assert study.interim() == look == ace.Study.load(study.dump()).interim()
    assert list(study.log().event).count("look") == 1 and study.verify()


@pytest.mark.parametrize(("better", "decision"), [("higher", "efficacy"), ("lower", "harm")])
def test_the_decision_follows_the_better_direction(better, decision):
    study = ace.Study(ace.Design("arrivals", **PLANNED | {"better": better}), seed=1)
    enrol(study, 40, 3)
    assert study.interim().decision == decision
    assert study.interim().ends_study and ("is shown to be worse" in str(study.interim())) == (decision == "harm")
    assert study.estimate().lower > 0 and study.estimate().p_value < 0.05


def test_the_final_look_spends_what_is_left_although_outcomes_were_lost():
    study = ace.Study(ace.Design("arrivals", **PLANNED), seed=1)
    lost = enrol(study, 80, 0, lost=10)
    assert not study.at(study.entries).interim().final
    study.withdraw(lost)
    look = study.interim()
    assert look.final and look.efficacy_bound == pytest.approx(1.959964) and look.alpha_spent == 0.025


@pytest.mark.parametrize("sign", [1, -1])
def test_the_estimate_allows_for_an_early_stop(sign, tmp_path):
    design = ace.Design("arrivals", **PLANNED | {"better": "higher" if sign > 0 else "lower"})
    study = ace.Study(design, seed=1)
    enrol(study, 40, sign * 0.3)
    assert study.interim().decision != "efficacy"
    enrol(study, 20, sign * 4)
    (plain,), (ratio,) = (
        estimates(design, study.engine.data, estimator="aipw", scale=scale) for scale in ("difference", "ratio")
    )
    assert study.interim().decision == "efficacy"
    allowed = study.estimate()
    assert allowed.estimator == "aipw" and 0 < sign * allowed.value < sign * plain.value
    assert allowed.lower * allowed.upper > 0 and plain.p_value < allowed.p_value < 2 * boundaries.spent(0.025, 0.75)
    assert study.estimate(scale="ratio").value == ratio.value
    if sign > 0:
        assert "median-unbiased" in ace.report(study, tmp_path / "r.html").read_text()


def test_a_very_early_look_survives_the_file_and_the_command_line(tmp_path):
    study = ace.Study(ace.Design("arrivals", **PLANNED | {"budget": 5000}), seed=1, path=tmp_path / "s.ace")
    enrol(study, 20, 3)
    done = CliRunner().invoke(main, ["interim", str(study.path), "--json"])
    assert "continue" in str(json.loads(done.stdout))
    assert study.interim().efficacy_bound == np.inf


@pytest.mark.parametrize(
    "change",
    [{"budget": None}, {"better": None}, {"interims": (0.7, 0.5)}, {"interims": (50, 75)}, {"interims": ()}],
)
def test_looks_that_cannot_be_planned_are_refused(change):
    with pytest.raises(ace.AceError, match="interims"):
        ace.Design("arrivals", **PLANNED | change)


def test_looks_are_refused_where_they_would_not_hold():
    with pytest.raises(ace.AceError, match="follow the outcomes"):
        ace.Design("bandit", **PLANNED)
    with pytest.raises(ace.AceError, match="must be planned"):
        ace.Study(ace.Design("arrivals")).interim()
    with pytest.raises(ace.AceError, match="none can be added"):
        ace.Study(ace.Design("arrivals", **PLANNED)).add_arm("third", "new")
    with pytest.raises(ace.AceError, match="plan gives"):
        ace.simulate("linear", "arrivals", interims=[0.5], better="higher", n=20)


def test_a_plan_gives_the_greatest_and_the_expected_size():
    pool = {"id": range(60), "x": np.linspace(0, 1, 60)}
    options = {"replications": 2, "simulate_to": 20, "seed": 1, "jobs": 1}
    plan = ace.plan(pool, effect=0.2, noise=1, power=0.9, interims=(0.2, 0.4, 0.6, 0.8), **options)
    textbook = plan.with_looks()[2]
    assert (textbook["greatest"], textbook["expected"]) == pytest.approx(
        textbook["n"] * np.array([1.0231, 0.7587]), abs=1
    )
    assert "needs at most" in repr(plan)


def test_the_reverse_of_a_planned_contrast_allows_for_the_stop():
    study = ace.Study(ace.Design("arrivals", **PLANNED), seed=1)
    for count, effect in [(40, 0.3), (20, 4)]:
        enrol(study, count, effect)
        study.interim()
    planned, reverse = study.estimate(), study.estimate("control - treatment")
    ends = np.array([reverse.upper, reverse.value, reverse.lower])
    assert_allclose(-ends, [planned.lower, planned.value, planned.upper])
    assert reverse.p_value == pytest.approx(planned.p_value) and "allowing" in reverse.population


def test_a_look_at_wrong_outcomes_is_replaced_once_they_are_amended():
    study = ace.Study(ace.Design("arrivals", **PLANNED), seed=1)
    enrol(study, 40, 3)
    wrong = study.interim()
    for unit in study.data().query("arm == 'treatment'").itertuples():
        study.amend(unit.id, unit.outcome - 3, "The wrong column")
    with pytest.warns(ace.AceWarning, match="replaces"):
        right = study.interim()
    assert wrong.decision == "efficacy" != right.decision
    assert (right.look, right.efficacy_bound) == (1, wrong.efficacy_bound)
    assert ace.Study.load(study.dump()).interim() == right and list(study.log().event).count("look") == 2
    enrol(study, 20, 0)
    assert study.interim().look == 2 and study.verify()
    study.close()
    with pytest.warns(ace.AceWarning, match="ended early"):
        assert study.interim().final


@pytest.mark.filterwarnings("ignore::ace_py.AceWarning")
@pytest.mark.parametrize("awaited", [0, 40])
def test_ending_after_a_near_miss_does_not_turn_it_into_a_success(awaited):
    study = ace.Study(ace.Design("arrivals", **PLANNED), seed=1)
    lost = enrol(study, 40 + awaited, 0, lost=awaited)
    set_z(study, 2.5)
    plain, look = study.estimate(), study.interim()
    assert 2 < look.z < look.efficacy_bound and plain.lower > 0 > study.estimate().lower
    if lost:
        study.withdraw(lost)
    else:
        study.close()
        assert study.estimate().lower < 0
    final, found = study.interim(), study.estimate()
    assert final.decision == "futility" and final.alpha_spent == pytest.approx(look.alpha_spent, rel=0.05)
    assert found.lower < 0 and found.value == plain.value and found.p_value > 0.05
    assert study.estimate(level=1 - found.p_value).lower == pytest.approx(0, abs=1e-6)


def test_ordinary_losses_after_a_look_cost_no_error():
    study = ace.Study(ace.Design("arrivals", **PLANNED), seed=1)
    enrol(study, 40, 0.3)
    study.interim()
    study.withdraw(enrol(study, 40, 0.3, lost=10))
    assert study.interim().alpha_spent == 0.025


def set_z(study, z):
    """Moves the treated units' outcomes until the estimate is about so many standard errors."""
    found = study.estimate()
    for unit in study.data().query("arm == 'treatment'").dropna().itertuples():
        study.amend(unit.id, unit.outcome + z * found.se - found.value, "To come near the bound")


@pytest.mark.filterwarnings("ignore::ace_py.AceWarning")
@pytest.mark.parametrize(("first", "advice", "more"), [(1, "continue", 40), (-1, "futility", 40), (-1, "futility", 10)])
def test_the_estimate_at_the_end_agrees_with_the_final_look_before_it_is_taken(first, advice, more):
    study = ace.Study(ace.Design("arrivals", **PLANNED), seed=1)
    enrol(study, 40, 0)
    set_z(study, first)
    assert study.interim().decision == advice
    enrol(study, more, 0)
    set_z(study, 2.3)
    if more < 40:
        study.close()
    before, final, after = study.estimate(), study.interim(), study.estimate()
    assert (before.lower, before.p_value) == (after.lower, after.p_value)
    assert final.z > 2 and (after.p_value < 0.05) == (final.decision == "efficacy") == (more == 40)


@pytest.mark.filterwarnings("ignore:The study has now enrolled")
def test_what_the_looks_do_not_cover_is_said(tmp_path):
    study = ace.Study(ace.Design("arrivals", **PLANNED), seed=1)
    enrol(study, 40, 0)
    study.interim()
    study.exclude(study.ids[:8], "Never eligible")
    with pytest.warns(ace.AceWarning, match="replaces"):
        study.interim()
    enrol(study, 4, 0)
    with pytest.warns(ace.AceWarning, match="hardly more information"):
        assert study.interim().look == 1
    enrol(study, 36, -1)
    assert study.interim().final
    enrol(study, 10, 5, confirm=True)
    study.amend(study.ids[-1], 12, "Mistyped")
    with pytest.warns(ace.AceWarning, match="cannot overturn"):
        study.estimate()
    with pytest.warns(ace.AceWarning, match="corrections made since"):
        study.interim()
    page = ace.report(study, tmp_path / "r.html").read_text()
    assert "cannot overturn" in page and "corrected since the last look" in page and "To stop as soon" not in page

"""`regress` sees small bugs that are planted in a copy of the source, and says what they moved."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ace_py as ace
from ace_py.design.scenarios import SCENARIOS
from ace_py.estimators.registry import ESTIMATORS
from ace_py.gp.process import WEIGHTS
from ace_py.inference.scales import SCALES
from ace_py.outcomes import OUTCOMES
from ace_py.testing import studies
from ace_py.testing.baseline_file import StoredReplication
from ace_py.testing.comparison import compare
from ace_py.testing.moved import Pairing, moved_in_study

OLD = Path(__file__).parents[1] / "storage" / "baseline_2.json"


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    """The quick suite, and the designs of its scripted studies."""
    path, designs = tmp_path_factory.mktemp("quick") / "b.json", []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(studies, "Study", lambda design, **given: designs.append(design) or ace.Study(design, **given))
        return path, ace.baseline(path, replications=2, jobs=1), designs


def test_the_quick_suite_reaches_every_method_estimator_estimand_outcome_and_scale(quick):
    _, stored, designs = quick
    answers = [pair for each in stored.studies.values() for pair in each.items()]
    assert {name for each in SCENARIOS.values() for name in each.methods} <= {each.method_name for each in designs}
    assert set(SCENARIOS) == {each.scenario for each in designs}
    assert set(WEIGHTS) == {each.estimand for each in designs}
    assert set(OUTCOMES) == {each.outcome_type for each in designs}
    assert set(ESTIMATORS) <= {name for label, names in answers if label.endswith(": estimator") for name in names}
    assert all(any(f"scale={scale}" in label for label, _ in answers) for scale in SCALES.keys() - {"difference"})
    ends = {end for label, found in answers if label.endswith(": decision") for end in found}
    assert ends >= {"continue", "efficacy"}


def test_unchanged_code_passes_and_nothing_is_printed_of_it(quick):
    result = ace.assert_no_regression(quick[0], exact=True)
    assert (result.records(), result.studies, len(repr(result).splitlines())) == ([], len(studies.STUDIES), 2)


def planted(folder, file, old, new, *arguments):
    """`ace regress`, from a copy of the package with one change."""
    shutil.copytree(Path(ace.__file__).parent, folder / "ace_py")
    text = (folder / "ace_py" / file).read_text(encoding="utf-8")
    assert old in text
    (folder / "ace_py" / file).write_text(text.replace(old, new, 1), encoding="utf-8")
    command = [sys.executable, "-m", "ace_py", "regress", *map(str, arguments), "--jobs", "1"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_a_truth_that_moves_with_the_bug_is_refused(quick, tmp_path):
    bug = ("gp/process.py", '"atte": lambda e, trim: e', '"atte": lambda e, trim: 1 - e')
    done = planted(tmp_path / "a", *bug, quick[0], "--scenarios", "observed")
    assert done.returncode == 2 and "The true effect in 'rough observed atte' has moved" in done.stderr
    done = planted(tmp_path / "b", *bug, quick[0], "--scenarios", "observed", "--exact")
    assert done.returncode == 1 and "rough observed atte: truth moved" in done.stdout


BUGS = {
    "the sign of AIPW's correction": (
        "estimators/calibration.py",
        "float(g @ residual)",
        "-float(g @ residual)",
        "estimates",
    ),
    "a one-sided quantile": ("inference/intervals.py", "0.5 + level / 2", "level", "widths"),
    "HC0 for HC2": (
        "estimators/least_squares.py",
        "np.divide(weights**2, 1 - leverage,",
        "np.divide(weights**2, 1 + 0 * leverage,",
        "widths",
    ),
    "one step of the optimiser": ("gp/optimise.py", "range(MOST_STEPS)", "range(1)", "estimates"),
    "no allowance for tuning": ("gp/inference.py", "(1 + share) / (1 - share)", "1.0", "widths"),
    "no nugget in Eq. 9": (
        "allocation/acquisitions.py",
        "/ (posterior.variance + posterior.noise)",
        "/ posterior.variance",
        "decisions",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", BUGS)
def test_a_small_bug_fails_the_exact_check(quick, tmp_path, name):
    *bug, what = BUGS[name]
    done = planted(tmp_path, *bug, quick[0], "--exact", "--json")
    moved = {record["what"] for record in json.loads(done.stdout)}
    assert done.returncode == 1 and what in moved and "failures" not in moved


def test_a_scripted_answer_moves_only_beyond_rounding():
    before = {"0 enrol(): arm": ["a", "b"], "1 estimates(): value": [0.0, 2.0], "1 estimates(): upper": [None, 3.0]}
    rounded = before | {"1 estimates(): value": [1e-12, 2.000001], "1 estimates(): new": [1.0]}
    assert moved_in_study("s", before, rounded) == []
    after = {"0 enrol(): arm": ["a", "a"], "1 estimates(): upper": [1.0, 3.0001]}
    found = {each["what"]: (each["count"], each["first"]) for each in moved_in_study("s", before, after)}
    assert found == {
        "decisions": (1, "call 0 enrol(): arm[1]"),
        "estimates": (1, "1 estimates(): value"),
        "widths": (2, "call 1 estimates(): upper[0]"),
    }


@pytest.mark.parametrize(("half_width", "verdict"), [(2.2, "no worse"), (1.7, "no worse"), (1.4, "worse")])
def test_narrower_intervals_around_the_same_estimates_are_never_undecided(half_width, verdict):
    def covering(reach):
        errors = np.linspace(0.02, 1.75, 50).tolist()
        return [StoredReplication([e], [2 * reach], [int(e < reach)], arms="0", truth=[1.0]) for e in errors]

    pairing = Pairing("case", 0, "ab", covering(2.5), covering(half_width))
    assert "widths" in pairing.moved and not pairing.moved.keys() & {"decisions", "estimates", "truth"}
    assert [each["verdict"] for each in compare([pairing], 0.1, 0.05, 0.999)] == ["no worse", verdict, "no worse"]


def test_an_exact_check_runs_a_users_own_case_whole(tmp_path):
    line = ace.Problem(lambda rng, n: rng.normal(size=(n, 1)), lambda x: x + np.arange(2), 0.5, name="line")
    ace.baseline(path := tmp_path / "b.json", "none", problems=ace.Case(line, "arrivals", 12), replications=4, jobs=1)
    assert ace.regress(path, exact=True, problems=line, jobs=1).replications == 4
    with pytest.raises(AssertionError, match="units or noise moved"):
        ace.assert_no_regression(path, exact=True, problems=replace(line, noise=0.6), jobs=1)
    with pytest.raises(ace.AceError, match="leave out margin"):
        ace.regress(path, exact=True, margin=0.2)


@pytest.mark.parametrize("version", [1, 2])
def test_an_older_baseline_opens_whole(tmp_path, version):
    stored = json.loads(OLD.read_text()) | {"version": version}
    (path := tmp_path / "b.json").write_text(json.dumps(stored))
    judged = ace.regress(path, jobs=1)
    assert judged.replications == 6 and {each["figure"] for each in judged.records()} == {
        "half_width",
        "rmse",
        "coverage",
        "regret",
        "pehe",
    }
    assert ace.regress(path, exact=True, scenarios="arrivals", metrics="rmse", jobs=1).passed
    stored["cases"][1]["replications"][2]["error"][0] *= 1.1
    path.write_text(json.dumps(stored))
    (moved,) = ace.regress(path, exact=True, scenarios="arrivals", metrics="rmse", jobs=1).moved
    assert (moved["what"], moved["first"]) == ("estimates", "replication 2")

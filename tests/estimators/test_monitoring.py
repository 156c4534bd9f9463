"""What planned looks decide for each contrast, and what the estimates say afterwards."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import ace_py as ace
from ace_py.cli import main
from ace_py.inference.boundaries import ALPHA, stopping_chances
from ace_py.inference.effects import estimates
from ace_py.inference.looks import Moment, Statistic, allow_for_looks, compare

PLANNED = {"budget": 120, "interims": [0.5], "better": "higher", "method": "blocks"}
pytestmark = pytest.mark.filterwarnings("ignore::ace_py.AceWarning")


def enrol(study, count, lost=0, **means):
    """Each arm's new outcomes have exactly its mean, which is 0 unless given, and a variance near 1."""
    batch = study.ask(arrivals={"id": np.arange(count) + len(study.ids)})
    told = batch[lost:].assign(outcome=np.random.default_rng(count).normal(size=count - lost))
    by_arm = told.groupby("arm", observed=True).outcome
    told["outcome"] = (told.outcome - by_arm.transform("mean")) / by_arm.transform("std")
    study.tell(told.assign(outcome=told.outcome + [means.get(arm, 0) for arm in told.arm])[["id", "outcome"]])
    if lost:
        study.withdraw(batch.id[:lost])


def test_a_scale_that_was_not_monitored_is_left_alone_and_says_so():
    design, rng = ace.Design("arrivals", outcome_type="time-to-event", horizon=1, **PLANNED), np.random.default_rng(0)
    study = ace.Study(design, seed=1)
    for start in (0, 60):
        batch = study.ask(arrivals={"id": np.arange(60) + start})
        time = 2 + rng.exponential(np.where(batch.arm == "treatment", 3, 1))  # The effect comes after the horizon.
        study.tell(batch.assign(outcome=np.where(batch.index % 3, time, rng.random(60)), event=1))
        study.interim()
    (plain,) = estimates(design, study.engine.data, estimator="aipw", scale="hazard-ratio")
    found = study.estimate(scale="hazard-ratio")
    assert (found.value, found.lower, found.upper) == (plain.value, plain.lower, plain.upper)
    assert "no allowance for the planned looks" in str(found) and "no allowance" not in str(study.estimate())


@pytest.mark.parametrize("closes_the_winner", [False, True])
def test_each_contrast_has_its_own_decision_and_interval(closes_the_winner, tmp_path):
    study = ace.Study(ace.Design("arrivals", arms=["control", "b", "c"], **PLANNED), seed=1, path=tmp_path / "s.ace")
    enrol(study, 60, b=2, c=1.1)
    (look,) = json.loads(CliRunner().invoke(main, ["interim", str(study.path), "--json"]).stdout)
    first, second = look["comparisons"]
    assert (first["decision"], second["decision"], look["decision"]) == ("efficacy", "continue", "continue")
    assert 2.96 < second["z"] < second["efficacy_bound"]  # With no second contrast, it would have been shown.
    assert study.estimate("b - control").lower > 0 > study.estimate("c - control").lower
    assert study.estimate("c - control").p_value > 0.05
    if closes_the_winner:
        study.close_arm("b", "Shown")
    enrol(study, 60, b=2, c=1.1)
    final = study.interim()
    assert [(each.look, each.decision) for each in final.comparisons] == [(1, "efficacy"), (2, "efficacy")]
    assert final.comparisons[1].information == pytest.approx(1.25 if closes_the_winner else 1, abs=0.03)
    assert study.estimate("c - control").lower > 0 and study.verify()
    assert ace.Study.open(study.path).interim() == final
    assert ace.report(study, tmp_path / "r.html").read_text().count('<td class="text">Efficacy</tr>') == 2


def test_closing_an_arm_after_a_near_miss_does_not_turn_it_into_a_success():
    study = ace.Study(ace.Design("arrivals", arms=["control", "b", "c"], **PLANNED), seed=1)
    enrol(study, 60, c=1)
    assert study.interim().comparisons[1].z > 2.5
    study.close_arm("c", "Nearly there")
    enrol(study, 60)
    assert [each.contrast for each in study.interim().comparisons] == ["b - control"]
    assert study.estimate("c - control").lower < 0


@pytest.mark.parametrize(
    ("budget", "decision", "words"), [(120, "harm", "shown to be worse"), (400, "futility", "looks worse")]
)
def test_a_look_says_that_the_treatment_is_worse(budget, decision, words, tmp_path):
    study = ace.Study(ace.Design("arrivals", **PLANNED | {"budget": budget}), seed=1, path=tmp_path / "s.ace")
    enrol(study, 60, treatment=-1.15)
    assert words in CliRunner().invoke(main, ["interim", str(study.path)]).stdout
    assert (study.interim().decision, study.interim().z) == (decision, pytest.approx(-4, abs=0.3))
    assert (study.estimate().upper < 0) == (decision == "harm")


@pytest.mark.parametrize("drift", [2.0, 3.0, 5.0])
def test_the_upper_limit_keeps_its_level_when_advice_to_stop_for_futility_is_followed(drift):
    """By integration: at each look, the limit is under the truth for every z below some cut."""
    from scipy.optimize import brentq

    times, tests, missed = (0.5, 0.75, 1.0), [], 0.0
    for number, time in enumerate(times, 1):
        moment = Moment(number, time, time == 1)

        def at(z, time=time):
            return Statistic("b - a", z, 100, time)

        def below(z, number=number):
            lower, upper = (
                [getattr(each, name) for each in tests] + [z] for name in ("futility_bound", "efficacy_bound")
            )
            return stopping_chances(times[:number], lower, upper, drift)[-1, 0]

        def excess(z, shown, moment=moment, at=at, time=time):
            return (z + allow_for_looks(at(z), tests, moment, shown, 0.95, 1).upper) / time**0.5 - drift

        def cut(shown, excess=excess):
            return brentq(excess, -8, 8, (shown,), xtol=1e-3) if excess(8, shown) > 0 else 8

        test = compare(at(0), tests, moment, ALPHA, times[:-1])
        missed += below(min(cut(False), test.futility_bound))
        if excess(test.efficacy_bound, True) < 0:
            missed += below(cut(True)) - below(test.efficacy_bound)
        tests.append(test)
    assert 0 < missed < 0.026


def test_the_final_bound_changes_smoothly_with_the_number_enrolled():
    bounds = []
    for enrolled in (200, 199, 190, 150):
        study = ace.Study(ace.Design("arrivals", **PLANNED | {"budget": 200}), seed=1)
        enrol(study, 100, lost=15, treatment=0.3)
        study.interim()
        enrol(study, enrolled - 100, lost=15)
        study.close()
        bounds.append(study.interim().efficacy_bound)
    assert bounds == sorted(bounds) and bounds[1] - bounds[0] < 0.01 < bounds[2] - bounds[0] < 0.1


def test_looks_of_format_2_open_whole_and_go_on():
    study = ace.Study.load((Path(__file__).parents[1] / "storage" / "format_2_looks.txt").read_text())
    old = study.interim()
    assert (old.look, old.contrast, old.decision, round(old.z, 2)) == (2, "high - control", "continue", 2.02)
    assert study.verify() and "z was not logged" in str(old) and study.estimate("low - control").upper > 0
    enrol(study, 12, high=3)
    final = study.interim()
    assert [each.look for each in final.comparisons] == [3, 3] and final.alpha_spent == ALPHA
    assert ace.Study.load(study.dump()).verify()

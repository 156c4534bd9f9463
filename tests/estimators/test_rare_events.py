"""Intervals and tests where events are few, times are tied by rounding, or the study is small."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import ace_py as ace
from ace_py.cli import main
from ace_py.data.tables import Units
from ace_py.inference.effects import estimates

TIMES = {"outcome_type": "time-to-event", "horizon": 1}


def randomised(units, path=None, **settings):
    study = ace.Study(ace.Design("arrivals", method="blocks", **settings), seed=1, path=path)
    batch = study.ask(arrivals={"id": range(units), "x": np.random.default_rng(0).normal(size=units)})
    return study, batch[["id"]], (batch.arm == "treatment").to_numpy()


@pytest.mark.parametrize("events_elsewhere", [0, 1])
@pytest.mark.filterwarnings("ignore::ace_py.AceWarning")
def test_an_arm_of_50_with_no_events_may_have_a_rate_or_a_risk_of_seven_in_a_hundred(events_elsewhere):
    study, ids, treated = randomised(100, outcome_type="count")
    study.tell(ids.assign(outcome=events_elsewhere * ~treated * (ids.index % 3)))
    rate = study.arm_values().iloc[1]
    assert (rate.value, rate.lower, rate.upper) == pytest.approx((0, 0, 0.074), abs=0.015) and rate.lower < 1e-3
    study, ids, treated = randomised(100, **TIMES)
    event = events_elsewhere * ~treated * (ids.index % 4 == 0)
    study.tell(ids.assign(outcome=np.where(event, (ids.index + 1) / 101, 1.0), event=event))
    time = study.arm_values().iloc[1]
    assert (time.value, time.lower, time.upper) == pytest.approx((1, 1 - 0.074, 1), abs=0.015)


def events_in_control_alone(path=None):
    study, ids, treated = randomised(100, path, **TIMES)
    event = ~treated & (ids.index % 4 == 0)
    study.tell(ids.assign(outcome=np.where(event, (ids.index + 1) / 101, 1.0), event=event))
    return study


@pytest.mark.parametrize("estimator", ["model", "aipw", "difference", "ancova"])
def test_no_events_in_one_arm_give_the_log_rank_test_and_half_an_interval(estimator):
    study = events_in_control_alone()
    found = study.estimate(estimator=estimator, scale="hazard-ratio")
    assert found.value == found.lower == 0 < found.upper < 1 and found.p_value < 0.01
    at_p = study.estimate(estimator=estimator, scale="hazard-ratio", level=1 - found.p_value)
    turned = study.estimate("control - treatment", estimator=estimator, scale="hazard-ratio")
    assert at_p.upper == pytest.approx(1, abs=1e-4)
    assert (turned.value, turned.lower) == (np.inf, pytest.approx(1 / found.upper, rel=1e-3))


def test_no_events_in_one_arm_reach_the_command_line_and_the_report(tmp_path):
    study = events_in_control_alone(tmp_path / "s.ace")
    done = CliRunner().invoke(main, ["estimate", str(study.path), "--scale", "hazard-ratio", "--json"])
    assert all(row["value"] == 0 and row["p_value"] < 0.05 for row in json.loads(done.stdout))
    assert "no finite hazard ratio" not in ace.report(study, tmp_path / "r.html").read_text()


@pytest.mark.slow
def test_the_adjusted_log_rank_test_keeps_its_level_in_trials_of_40():
    design, rng, p = ace.Design("arrivals", method="random", **TIMES), np.random.default_rng(0), []
    for _ in range(4000):
        data, time, end = design.new_data(1), rng.exponential(size=40), rng.uniform(0, 3, 40)
        data.units.append(Units(rng.normal(size=(40, 1))))
        for row in range(40):
            data.enrol(row, row % 2, np.array([0.5, 0.5]))
            data.record(row, (min(time[row], end[row]), float(time[row] <= end[row])))
        p.append(estimates(design, data, estimator="ancova", scale="hazard-ratio")[0].p_value)
    assert np.mean(np.array(p) < 0.01) == pytest.approx(0.01, abs=3 * np.sqrt(0.01 / len(p)))


@pytest.mark.parametrize("scale", ["difference", "survival", "hazard-ratio"])
def test_times_that_differ_by_rounding_are_tied(scale):
    i = np.arange(60)
    exact = pd.DataFrame({"id": i, "arm": np.where(i % 2, "treatment", "control"), "event": i % 7 < 5})
    exact["outcome"] = np.minimum(i * 7 % 11 + 1 + 2 * (i % 2), 10) / 10

    def found(units):
        study = ace.Study(ace.Design("arrivals", covariates=[], **TIMES))
        study.add(units)
        effect = study.estimate(estimator="difference", scale=scale)
        return effect.value, effect.se, effect.p_value

    for direction in (1, -1):
        nudged = exact.outcome + direction * 2e-16 * np.where(i % 2, 1, -1)
        assert (nudged != exact.outcome).all()
        assert found(exact.assign(outcome=nudged)) == pytest.approx(found(exact), rel=1e-9)


def test_an_arm_that_is_added_before_the_first_assignment_can_be_tested(tmp_path):
    study = ace.Study(ace.Design("arrivals", method="random"), seed=1, path=tmp_path / "s.ace")
    study.add_arm("third", "Approved in time")
    batch = study.ask(arrivals={"id": range(45)})
    study.tell(batch.assign(outcome=np.random.default_rng(0).normal(size=45) + 3 * (batch.arm == "third")))
    done = CliRunner().invoke(main, ["estimate", str(study.path), "--test", "--draws", "19"])
    assert done.exit_code == 0 and "0.05" in done.stdout
    assert study.randomisation_test(draws=19).exact

"""Times to an event, counts and ordered levels: their estimates, against R's and against the truth."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ace_py as ace
from ace_py.inference.multiplicity import holm

IN_R = json.loads(Path(__file__).with_name("outcome_types.json").read_text())
TYPES = {
    "time": {"outcome_type": "time-to-event", "horizon": 18},
    "count": {"outcome_type": "count"},
    "level": {"outcome_type": "ordinal", "levels": range(4)},
}


def trial():
    i = np.arange(1, 91)
    z = i % 5 < 2
    columns = {"id": i, "arm": np.where(z, "treatment", "control"), "event": i * 7 % 10 < 7}
    columns |= {
        "exposure": 0.5 + i % 7 / 4,
        "time": i * 37 % 23 + 1 + 3 * z,
        "count": (i * 11 % 13) ** 2 // (12 + 6 * z),
    }
    return pd.DataFrame(columns | {"level": np.minimum((i * 5 % 11 + 2 * z) // 3, 3)})


def finished(outcome, units=None, **settings):
    study = ace.Study(ace.Design("arrivals", outcome=outcome, **{"covariates": []} | TYPES[outcome] | settings))
    study.add(trial() if units is None else units)
    return study


@pytest.mark.parametrize("name", [name for name in IN_R if " " in name])
def test_unadjusted_estimates_and_standard_errors_are_those_of_r(name):
    outcome, scale = name.split()
    effect = finished(outcome).estimate(estimator="difference", scale=scale)
    value = np.log(effect.value) if "ratio" in scale else effect.value
    assert [value, effect.se] == pytest.approx(IN_R[name], rel=1e-5)
    assert (effect.outcome, effect.scale) == (outcome, scale)


def test_the_log_rank_test_and_holms_adjustment_are_those_of_r():
    effect = finished("time").estimate(estimator="difference", scale="hazard-ratio")
    assert [effect.p_value] == pytest.approx(IN_R["log-rank"])
    assert holm([0.04, 0.001, 0.03, 0.7]) == pytest.approx(IN_R["holm"])


@pytest.mark.parametrize(
    ("outcome", "scale"), [("level", "difference"), ("level", "odds-ratio"), ("time", "hazard-ratio")]
)
def test_a_third_arm_does_not_change_a_comparison_between_two(outcome, scale):
    third = trial().assign(
        id=lambda d: d.id + 100, arm="other", level=lambda d: d.level // 2, time=lambda d: d.time * 2
    )
    study = finished(outcome, pd.concat([trial(), third]), arms=["other", "control", "treatment"])
    alone = finished(outcome).estimate(estimator="difference", scale=scale)
    among = study.estimate("treatment - control", estimator="difference", scale=scale)
    assert (among.value, among.se) == pytest.approx((alone.value, alone.se))
    turned = study.estimate("control - treatment", estimator="difference", scale=scale).value
    assert turned == pytest.approx(-alone.value if scale == "difference" else 1 / alone.value)


def test_a_subgroup_has_curves_of_its_own():
    units = trial().assign(sex=lambda d: np.where(d.id % 2, "f", "m"))
    rows = finished("time", units, covariates=["sex"]).estimates(estimator="difference", by="sex", scale="hazard-ratio")
    alone = finished("time", units[units.sex == "f"]).estimate(estimator="difference", scale="hazard-ratio")
    assert rows.set_index("subgroup").value["f"] == pytest.approx(alone.value)


def test_older_controls_with_other_follow_up_leave_the_estimate_alone():
    study = finished("time")
    before = study.estimate(estimator="difference").value
    study.add(trial().assign(id=lambda d: d.id + 100, arm="control", time=lambda d: d.time / 3))
    assert study.estimate(estimator="difference").value == pytest.approx(before)


@pytest.mark.parametrize(
    ("outcome", "scale"),
    [("time", "difference"), ("time", "hazard-ratio"), ("count", "ratio"), ("level", "odds-ratio")],
)
def test_confounding_is_adjusted_away_where_arms_are_observed(outcome, scale):
    rng, n = np.random.default_rng(0), 300
    x = rng.standard_normal(n)
    time, end = np.exp(2 + 0.6 * x + 0.3 * rng.standard_normal(n)), rng.uniform(0, 80, n)
    units = {"id": range(n), "x": x, "arm": np.where(x + rng.logistic(size=n) > 0, "treatment", "control")}
    units |= {"time": np.minimum(time, end), "event": time < end, "count": rng.poisson(np.exp(1 + 0.5 * x))}
    units |= {"level": np.digitize(x + 0.5 * rng.standard_normal(n), [-1, 0, 1])}
    settings = TYPES[outcome] | ({"exposure": ""} if outcome == "count" else {})
    design = ace.Design("observed", outcome=outcome, covariates=["x"], **settings)
    study, null = ace.Study(design, pool={"id": range(n), "x": x}), scale != "difference"
    study.add(units)
    crude, adjusted = (study.estimate(estimator=each, scale=scale, level=0.99) for each in ("difference", "model"))
    assert not crude.lower < null < crude.upper
    assert adjusted.lower < null < adjusted.upper


@pytest.mark.parametrize(
    ("outcome", "scale", "reason"),
    [
        ("level", "ratio", "no mean"),
        ("count", "hazard-ratio", "needs a time-to-event"),
        ("time", "odds-ratio", "binary outcome or ordered"),
    ],
)
def test_a_scale_that_does_not_suit_the_type_is_refused(outcome, scale, reason):
    with pytest.raises(ace.AceError, match=reason):
        finished(outcome).estimate(scale=scale)


def test_what_the_data_cannot_show_is_refused():
    late = finished("time", horizon=500)
    for answer in (late.estimate, late.unit_effects, lambda: late.estimate(scale="survival")):
        with pytest.raises(ace.AceError, match="horizon, 500, lies beyond the follow-up"):
            answer()
    assert late.estimate(estimator="difference", scale="hazard-ratio").value < 1
    with pytest.raises(ace.AceError, match="no finite hazard ratio"):
        finished("time", trial().assign(event=0)).estimate(scale="hazard-ratio")
    with pytest.raises(ace.AceError, match="do not overlap"):
        finished("level", trial().assign(level=lambda d: 1 * (d.arm == "control"))).estimate(scale="odds-ratio")


def test_information_counts_follow_up_and_not_units():
    def information(units):
        data = finished("time", units).engine.data
        return data.family.information(data.values(), data.runs.arm)

    assert information(trial().assign(event=1)) == pytest.approx(90)
    assert (trial().event | (trial().time >= 18)).sum() < information(trial()) < 89
    assert information(trial().assign(time=1, event=0)) == 0

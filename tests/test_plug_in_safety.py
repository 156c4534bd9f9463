"""A plug-in, or a change passed to a check, is honoured or refused, and never ignored."""

import numpy as np
import pandas as pd
import pytest

import ace_py as ace
from ace_py.study.crosscheck import case_of


class Plain(ace.Estimator):
    name = "plain"

    def arm_means(self, analysis):
        runs = analysis.observed
        arms = [runs.y[runs.arm == arm] for arm in range(runs.arms)]
        variances = [y.var(ddof=1) / len(y) for y in arms]
        return ace.ArmMeans(np.array([y.mean() for y in arms]), np.diag(variances), runs.counts - 1)


class Willing(Plain):
    def unavailable(self, design):
        return None


class Weighted(Plain):
    counts_weights = True

    def arm_means(self, analysis):
        runs = analysis.observed
        means = [np.average(runs.y, weights=runs.units.weight * (runs.arm == arm)) for arm in range(runs.arms)]
        return ace.ArmMeans(np.array(means), np.eye(runs.arms))


def welch(units):
    a, b = units.y[units.treated], units.y[~units.treated]
    return a.mean() - b.mean(), np.sqrt(a.var(ddof=1) / len(a) + b.var(ddof=1) / len(b))


def enrol(study, start, count, level=0.0, **columns):
    rng = np.random.default_rng(start)
    batch = study.ask(arrivals={"id": range(start, start + count), "x": rng.normal(size=count), **columns})
    study.tell(told := batch.assign(outcome=level + rng.normal(size=count)))
    return told


def gap(told):
    means = told.groupby("arm", observed=True).outcome.mean()
    return pytest.approx(means["b"] - means["a"])


@pytest.mark.parametrize("setting", ["weights", "cluster"])
def test_unequal_weights_need_an_estimator_that_counts_them(setting):
    study = ace.Study(ace.Design("arrivals", arms=["a", "b"], method="random", **{setting: "w"}), seed=1)
    w = np.repeat(np.arange(1, 17), np.tile([1, 5], 8))
    told = enrol(study, 0, len(w), w=w)
    for estimator in (Plain(), Willing(), welch):
        with pytest.raises(ace.Unavailable, match="counts_weights = True"):
            study.estimate(estimator=estimator)
    weights = w if setting == "weights" else 1
    a, b = (np.average(told.outcome, weights=weights * (told.arm == arm)) for arm in "ab")
    assert study.estimate(estimator=Weighted()).value == pytest.approx(b - a)


@pytest.mark.parametrize("estimator", [Plain(), welch])
def test_equal_clusters_need_no_weights(estimator):
    study = ace.Study(ace.Design("arrivals", arms=["a", "b"], method="random", cluster="w"), seed=1)
    told = enrol(study, 0, 48, w=np.repeat(range(16), 3))
    assert study.estimate(estimator=estimator).value == gap(told)


@pytest.mark.parametrize("estimator", [Plain(), welch])
@pytest.mark.parametrize("method", ["random", "minimisation"])
def test_periods_are_pooled_only_under_one_ratio_and_added_units_never(estimator, method):
    study = ace.Study(ace.Design("arrivals", arms=["a", "b", "c"], method=method), seed=1)
    first = enrol(study, 0, 24)
    study.close_arm("c", reason="harm")
    second = enrol(study, 24, 30, level=5)
    study.add({"id": range(100, 120), "x": [0] * 20, "arm": ["a"] * 2 + ["b"] * 18, "outcome": range(50, 70)})
    used = pd.concat([first, second]) if method == "random" else second
    effect = study.estimate("b - a", estimator=estimator)
    assert (effect.value, effect.n) == (gap(used), (used.arm != "c").sum())
    assert ("one period alone" in effect.population) == (method != "random")


def test_the_primary_analysis_is_a_built_in():
    with pytest.raises(ace.AceError, match="must be a built-in estimator's name"):
        ace.Design("arrivals", estimator=Plain())


class Doubled(ace.Outcome):
    def response(self, values, arm):
        return 2 * values[:, 0]


@pytest.mark.parametrize("outcome_type", ["continuous", Doubled()])
def test_r_does_not_vouch_for_a_plug_ins_responses(outcome_type):
    study = ace.Study(ace.Design("arrivals", method="random", outcome_type=outcome_type), seed=1)
    enrol(study, 0, 12)
    assert ("the plug-in outcome type's responses" in case_of(study._state).notes()) == (outcome_type != "continuous")


def score(posterior, context):
    return posterior.variance


def broken(posterior, context):
    raise RuntimeError("It was called.")


def record(path, replications=2, estimator=None, metrics=(), **settings):
    case = ace.Case("linear", "arrivals", 16, **settings)
    ace.baseline(path, "none", problems=case, replications=replications, estimator=estimator, metrics=metrics, jobs=1)
    return case


@pytest.mark.filterwarnings("ignore::ace_py.AceWarning")
@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("method", "random", "minimisation"),
        ("method", "ace", broken),
        ("method", score, "ace"),
        ("model", "joint", "paper"),
    ],
)
def test_a_case_runs_with_what_it_now_names(tmp_path, name, old, new):
    same = record(path := tmp_path / "base.json", **{name: old})
    assert ace.regress(path, problems=same, exact=True, jobs=1).passed
    changed = ace.Case("linear", "arrivals", 16, **{name: new})
    assert not ace.regress(path, problems=changed, exact=True, jobs=1).passed


@pytest.mark.parametrize(("factor", "figure"), [(30, "half_width"), (np.inf, "unbounded")])
def test_wider_intervals_are_worse(tmp_path, factor, figure):
    def wider(units):
        value, se = welch(units)
        return value, se * factor

    record(path := tmp_path / "base.json", 6, welch, method="minimisation")
    result = ace.regress(path, estimator=wider, jobs=1)
    assert [each["figure"] for each in result.records() if each["verdict"] == "worse"] == [figure]
    assert not result.passed and "nan" not in repr(result)


def test_an_exact_check_needs_the_recorded_metrics(tmp_path):
    def size(study):
        return abs(study.effects[0].value)

    record(path := tmp_path / "base.json", metrics=[size], method="minimisation")
    with pytest.raises(ace.AceError, match="your own metric"):
        ace.regress(path, exact=True, jobs=1)
    assert ace.regress(path, exact=True, metrics=[size], jobs=1).passed


@pytest.mark.parametrize(
    ("other", "settings"), [("atkinson", {"ratio": (1, 3)}), ("random", {"arm_costs": {"control": 1, "treatment": 9}})]
)
def test_a_setting_that_only_some_methods_take_is_noted(other, settings):
    options = {"methods": ["ace", other], "n": 24, "replications": 1, "seed": 1, "jobs": 1}
    (note,) = ace.simulate("linear", "arrivals", **options, **settings).notes
    assert f"{other} ran without {next(iter(settings))}" in note
    assert not ace.simulate("linear", "arrivals", **options).notes

"""Changes of arms, clusters and a history go through one analysis set, so every answer works with each of them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ace_py as ace
from ace_py.estimators.registry import AIPW
from tests.helpers import is_repeated

pytestmark = pytest.mark.filterwarnings("ignore::ace_py.AceWarning")

EFFECTS = {"a": 0.0, "b": 2.0, "c": 1.0, "d": -2.0}
FEATURES = [{"closed"}, {"added"}, {"clusters"}, {"closed", "added", "history"}, {"clusters", "history"}]


def trial(features, seed=0, effect=1.0, n=96):
    """The outcomes' level jumps halfway, when the arms change."""
    rng, by_cluster = np.random.default_rng(seed), {"cluster": "ward"} if "clusters" in features else {}
    design = ace.Design("arrivals", arms=list("abc"), method="random", covariates=["x"], **by_cluster)
    study, people = ace.Study(design, seed=seed), pd.DataFrame({"id": range(n), "x": rng.normal(size=n)})
    people["ward"] = people.id // 2
    if "history" in features:
        study.add_history(pd.DataFrame({"x": (x := rng.normal(size=100)), "outcome": x + rng.normal(0, 0.5, 100)}))
    for half, arrivals in enumerate((people[: n // 2], people[n // 2 :])):
        if half and "closed" in features:
            study.close_arm("c")
        if half and "added" in features:
            study.add_arm("d")
        batch, jump = study.ask(arrivals=arrivals), 5 * half * bool(features & {"closed", "added"})
        gain = effect * np.array([EFFECTS[arm] for arm in batch.arm])
        study.tell(batch.assign(outcome=arrivals.x.to_numpy() + gain + jump + rng.normal(0, 0.5, len(batch))))
    return study


@pytest.fixture(scope="module", params=FEATURES, ids=lambda features: "+".join(sorted(features)))
def study(request):
    return trial(request.param)


def test_the_draws_are_as_wide_as_the_models_interval(study):
    draws, effect = study.draws(2000), study.estimate("b - a", estimator="model")
    ends = np.quantile((draws[..., 1] - draws[..., 0]).mean(axis=1), [0.025, 0.975])
    assert ends == pytest.approx([effect.lower, effect.upper], abs=0.03 * (effect.upper - effect.lower))


def test_the_randomisation_test_replays_the_study_and_finds_the_effect(study):
    assert is_repeated(study)
    assert study.randomisation_test(9, jobs=1).p_value == 0.1


@pytest.mark.slow
@pytest.mark.parametrize("features", FEATURES, ids=lambda features: "+".join(sorted(features)))
def test_the_randomisation_test_holds_its_size(features):
    p_values = np.array([trial(features, seed, 0.0).randomisation_test(4, jobs=1).p_value for seed in range(100)])
    assert (p_values <= 0.2).mean() == pytest.approx(0.2, abs=3 * 0.04)


@pytest.mark.parametrize("features", FEATURES, ids=lambda features: "+".join(sorted(features)))
@pytest.mark.slow
def test_intervals_cover(features):
    """A sound interval misses more than 5 of 30 with a chance of 0.003."""
    studies = [trial(features, seed, n=80) for seed in range(30)]
    for estimator in ("model", "aipw", "ancova"):
        effects = [study.estimate("b - a", estimator=estimator) for study in studies]
        assert sum(not effect.lower < 2 < effect.upper for effect in effects) <= 5
        assert np.median([effect.upper - effect.lower for effect in effects]) < 1


class Named(ace.Estimator):
    """An answer that no built-in would give, under any name."""

    counts_weights = True

    def __init__(self, name):
        self.name = name

    def arm_means(self, analysis):
        return ace.ArmMeans(10.0 + 7 * np.arange(analysis.arms), np.eye(analysis.arms) / 2)


@pytest.mark.parametrize("name", ["difference", "aipw", "model", "sequence"])
def test_an_estimator_with_a_built_ins_name_gives_its_own_numbers(study, name):
    def function(units):
        return 7.0, 1.0

    function.__name__ = function.__qualname__ = name
    # A function is given no weights, which clusters need.
    for estimator in [Named(name), *[function] * (not study.design.cluster)]:
        effect = study.estimate("b - a", estimator=estimator)
        assert_allclose([effect.value, effect.se, effect.upper - effect.value], [7, 1, 1.959964], rtol=1e-6)


@pytest.mark.parametrize("name", ["difference", "aipw"])
def test_a_simulation_whose_rows_would_be_mistaken_for_a_built_ins_is_refused(name):
    with pytest.raises(ace.AceError, match="a name of its own"):
        ace.simulate("linear", "arrivals", estimators=[Named(name)], n=20, replications=2, jobs=1)


class Copy(ace.Estimator):
    name, counts_groups, counts_blocks = "mine", True, True

    def arm_means(self, analysis):
        return AIPW.arm_means(analysis)


@pytest.mark.parametrize("scale", ["difference", "ratio"])
def test_a_built_in_under_another_name_gives_the_same_numbers(scale):
    study = trial({"closed", "history"})
    ours, theirs = (study.estimate("b - a", estimator=each, scale=scale) for each in ("aipw", Copy()))
    assert (ours.value, ours.lower, ours.upper, ours.n) == (theirs.value, theirs.lower, theirs.upper, theirs.n)


def test_a_name_in_capitals_has_the_same_notes():
    rng, study = np.random.default_rng(0), ace.Study(ace.Design("observed"), pool={"id": range(30), "x": range(30)})
    study.tell(study.ask(20).assign(arm=["control", "treatment"] * 10, outcome=rng.normal(size=20)))
    lower, upper = (study.estimate(estimator=name).notes for name in ("ancova", "ANCOVA"))
    assert lower == upper and "may be biased" in str(upper[0])

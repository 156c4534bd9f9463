"""What a model's units share: a cluster's random effect, and a period's level."""

import numpy as np
import pytest

import ace_py as ace
from ace_py.errors import Unavailable


def cluster_trial(spread, clusters=16, size=10, **settings):
    rng, school = np.random.default_rng(0), np.repeat(np.arange(clusters), size)
    study = ace.Study(ace.Design("arrivals", cluster="school", **settings), seed=1)
    ids, x = np.arange(len(school)), rng.normal(size=len(school))
    study.ask(arrivals={"id": ids, "school": school + 1, "x": x})
    study.tell({"id": ids, "outcome": x + spread * rng.normal(size=clusters)[school] + rng.normal(size=len(x))})
    return study


def test_a_members_effect_is_no_surer_than_the_clusters_allow():
    study = cluster_trial(2.0)
    assert study.unit_effects().se.min() > 0.7 * study.estimate(estimator="ancova").se
    assert 1.5 < study.hyperparameters()["cluster_variance"] < 8
    assert cluster_trial(0.0).hyperparameters()["cluster_variance"] < 0.15


def test_draws_of_a_cluster_trial_agree_with_its_estimate():
    study = cluster_trial(1.0)
    effect, drawn = study.estimate(), np.diff(study.draws(1000)).mean(axis=(1, 2))
    assert np.quantile(drawn, [0.025, 0.975]) == pytest.approx([effect.lower, effect.upper], abs=0.1 * effect.se)


@pytest.mark.parametrize("query", [ace.Study.unit_effects, ace.Study.covariance, lambda study: study.draws(5)])
def test_a_model_without_random_effects_says_nothing_of_members(query):
    study = cluster_trial(1.0, model="paper")
    with pytest.raises(Unavailable, match="members as independent"):
        query(study)


def test_a_ratio_is_at_the_average_level_of_the_periods():
    rng, study = np.random.default_rng(0), ace.Study(ace.Design("arrivals", method="blocks", arms=list("abc")), seed=1)
    for period, level in enumerate([10, 100]):
        ids = np.arange(60) + 60 * period
        arm = study.ask(arrivals={"id": ids, "x": rng.normal(size=60)}).arm
        study.tell({"id": ids, "outcome": level + 5 * (arm == "b").to_numpy() + rng.normal(size=60)})
        if not period:
            study.close_arm("c")
    # 40 units at the first level and 60 at the second
    assert study.estimate("b - a", estimator="model", scale="ratio").value == pytest.approx(69 / 64, abs=0.01)


def test_draws_name_an_arm_that_was_never_open_with_the_first():
    rng, study = np.random.default_rng(0), ace.Study(ace.Design("arrivals", method="blocks", arms=list("abc")), seed=1)
    for ids in np.arange(60).reshape(2, 30):
        study.ask(arrivals={"id": ids, "x": rng.normal(size=30)})
        study.tell({"id": ids, "outcome": rng.normal(size=30)})
        if not ids[0]:
            study.close_arm("a")
            study.add_arm("d")
    with pytest.raises(Unavailable, match="'a' and 'd' were never open together"):
        study.draws(5)

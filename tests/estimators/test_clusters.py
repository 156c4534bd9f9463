"""Cluster trials: whole clusters are assigned, and every interval counts them."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import ace_py as ace
from ace_py.estimators.least_squares import ancova
from ace_py.inference.intervals import t_quantile


def pupils(schools, seed=0, icc=0.2):
    rng = np.random.default_rng(seed)
    school = np.repeat(np.arange(schools), rng.integers(2, 12, schools))
    x, noise = rng.normal(size=(2, len(school)))
    y = 0.5 * x + icc**0.5 * rng.normal(size=schools)[school] + (1 - icc) ** 0.5 * noise
    names = [f"School {each}" for each in school]
    return pd.DataFrame({"id": range(len(x)), "school": names, "x": x, "region": school % 2}), y


def design(scenario="arrivals", **settings):
    return ace.Design(scenario, cluster="school", **settings)


@pytest.mark.parametrize("method", ["ace", "minimisation", "blocks", "cohort", "random", "atkinson"])
def test_a_later_member_gets_its_clusters_arm(method, tmp_path):
    table, y = pupils(12)
    table = table.sample(frac=1, random_state=0)
    ace.Study(design(method=method), path=tmp_path / "a.ace").ask(arrivals=table[:15])
    study = ace.Study.open(tmp_path / "a.ace")
    study.ask(arrivals=table[15:].assign(school=table.school.str.upper()))
    data = study.data()
    assert data.groupby(data.school.str.upper()).arm.nunique().tolist() == [1] * 12
    assert study.verify().recomputed == len(y) and list(study.covariates().columns) == ["x", "region"]


def test_sixty_schools_at_once_are_thirty_and_thirty():
    table, _ = pupils(60)
    for seed in range(3):
        arms = ace.Study(design(method="cohort", strata=["region"]), seed=seed).ask(arrivals=table)["arm"]
        schools = table.assign(arm=arms).drop_duplicates("school")
        assert set(Counter(zip(schools.region, schools.arm, strict=True)).values()) == {15}


@pytest.mark.parametrize("method", ["ace", "cohort"])
def test_a_pool_is_asked_for_whole_clusters(method):
    table, _ = pupils(20)
    study = ace.Study(design("pool", method=method), pool=table, seed=1)
    chosen = table[table.id.isin(study.ask(10)["id"].astype(int))]
    assert chosen.school.nunique() == 10 and len(chosen) == table.school.isin(chosen.school).sum()
    study.extend_pool(chosen[:1].assign(id=1000))
    with pytest.raises(ace.AceError, match="counts clusters, and the pool has 10 left"):
        study.ask(11)
    assert len(study.ask(10)) == len(table) - len(chosen) + 1
    assert study.data().groupby("school").arm.nunique().max() == 1 and study.verify()


def finished(table, y, **settings):
    study = ace.Study(design(method="cohort", **settings), seed=1)
    study.ask(arrivals=table)
    study.tell(table[["id"]].assign(outcome=y))
    return study


def test_copies_of_each_member_add_no_precision():
    table, y = pupils(16, icc=0.5)
    once = finished(table, y)
    copies = pd.concat([table] * 4).assign(id=range(4 * len(y)))
    effects = zip(once.estimates().itertuples(), finished(copies, np.tile(y, 4)).estimates().itertuples(), strict=True)
    for first, second in effects:
        assert second.se > 0.75 * first.se and not second.df > 16  # Independent copies would halve it.
    assert "in 16 clusters" in once.estimate().population and once.randomisation_test(draws=9).exact
    with pytest.raises(ace.AceError, match="weighted by their sizes"):
        once.estimate(estimator=lambda arms: (0.0, 1.0))


def test_null_trials_seldom_reject():
    rejected = []
    for seed in range(400):
        rng = np.random.default_rng(seed)
        school = np.repeat(np.arange(12), rng.integers(2, 30, 12))
        x, y = rng.normal(size=(len(school), 1)), rng.normal(size=12)[school] + 2 * rng.normal(size=len(school))
        value, variance, df = ancova(x, school % 2, y, np.array([[-1.0, 1.0]]), school)
        rejected.append(abs(value) > t_quantile(df, 0.95) * variance**0.5)
    assert 0.02 < np.mean(rejected) <= 0.07


@pytest.mark.parametrize(
    ("estimator", "strata", "recorded"),
    [
        ("difference", None, (-1.49781717596, 0.30692695398, 6.08045900404)),
        ("ancova", None, (-1.65015152262, 0.242432007159, 6.10796689511)),
        ("difference", ["region"], (-1.49600355714, 0.340424368946, 5.41816613767)),
        ("ancova", ["region"], (-1.64861421548, 0.269169005362, 5.45492623104)),
    ],
)
def test_least_squares_equal_estimatr(estimator, strata, recorded):
    """From estimatr 1.0.6: lm_robust(outcome ~ arm [+ x] [+ factor(region)], clusters = school, se_type = "CR2")."""
    i, school = np.arange(60), np.repeat(np.arange(10), [2, 9, 4, 7, 3, 12, 5, 6, 8, 4])
    table = pd.DataFrame({"id": i, "school": school, "x": np.sin(i), "region": school // 5})
    study = ace.Study(design(covariates=["x"], strata=strata), seed=1)
    outcome = np.cos(i * i) + np.sin(i) + np.cos(3 * school)
    study.add(table.assign(arm=np.where(school % 2, "treatment", "control"), outcome=outcome))
    effect = study.estimate(estimator=estimator)
    assert (effect.value, effect.se, effect.df) == pytest.approx(recorded, rel=1e-9)


def test_a_plan_has_the_design_effect_of_unequal_clusters():
    table, options = (
        pupils(40)[0],
        {"effect": 0.2, "noise": 1, "replications": 2, "simulate_to": 20, "jobs": 1, "seed": 1},
    )
    sizes, found = table.school.value_counts(), ace.plan(table, cluster="school", icc=0.2, **options)
    by_hand = 785 * (1 + ((sizes**2).sum() / sizes.sum() - 1) * 0.2) / sizes.mean()
    assert 0 < found.needed()[-1]["n"] - by_hand < 4.5 and "clusters, or" in str(found)  # Student's t adds about 2.
    for settings in ({"cluster": "school"}, {"icc": 0.2}):
        with pytest.raises(ace.AceError, match="correlation within a cluster"):
            ace.plan(table, **settings, **options)


def test_a_table_of_clusters_is_simulated_by_cluster():
    table, y = pupils(30)
    problem = ace.table_problem(table.assign(y0=y, y1=y), ["y0", "y1"], cluster="school")
    options = {"methods": "cohort", "estimators": "difference", "n": 100, "replications": 2, "jobs": 1, "seed": 1}
    for replication in ace.simulate(problem, "arrivals", **options).runs[0].replications:
        assert (
            replication.looks[0].effects["difference"][0].df < 20 and np.count_nonzero(np.diff(replication.arms)) < 20
        )


def test_a_finished_trial_that_is_added_counts_groups():
    table, y = pupils(12)
    table = table.assign(outcome=y, arm=np.where(table.region == 1, "treatment", "control"))
    study = ace.Study(design(covariates=["x"]), seed=1)
    with pytest.raises(ace.AceError, match="its cluster 'School 0' is under 'treatment'"):
        study.add(table.assign(arm=["treatment", *table.arm[1:]]))
    study.add(table)
    assert (study.estimates().df < 12).all()
    with pytest.raises(ace.AceError, match="its cluster 'School 0' is under 'control'"):
        study.amend(0, arm="treatment", reason="typo")
    assert study.ask(arrivals=table[["school", "x"]][-1:].assign(id=1000))["arm"].item() == "treatment"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop(columns="school"), "school"),
        (lambda table: table.assign(school=None), "has no cluster"),
        (lambda table: table.assign(school="School 9"), "in the cluster 'School 0'"),
        (lambda table: table.assign(id=table.id + 1000, region=1), "lies in one stratum"),
    ],
)
def test_clusters_stay_whole(change, message):
    table, study = pupils(4)[0], ace.Study(design(strata=["region"]), seed=1)
    study.ask(arrivals=table)
    with pytest.raises(ace.AceError, match=message):
        study.ask(arrivals=change(table))


def test_one_cluster_in_an_arm_gives_no_estimate():
    study = finished(*pupils(3))
    for estimator in ("model", "aipw", "sequence", "difference", "ancova"):
        with pytest.raises(ace.AceError, match="2"):
            study.estimate(estimator=estimator)


def test_a_ratio_of_means_is_over_all_the_strata():
    table, y = pupils(20)
    study = ace.Study(design(method="cohort", strata=["region"]), seed=1)
    treated = study.ask(arrivals=table)["arm"] == "treatment"
    untreated = 10 + 80 * table.region + y / 100
    study.tell(table[["id"]].assign(outcome=untreated + 5 * treated))
    for estimator in ("difference", "ancova"):
        assert study.estimate(estimator=estimator, scale="ratio").value == pytest.approx(1 + 5 / untreated.mean(), 1e-3)


def test_a_planned_look_counts_groups():
    table, y = pupils(12)
    study = finished(table, y, budget=2 * len(y), interims=[0.5], better="higher")
    effect = study.estimate(estimator="aipw")
    assert effect.df < 12 and 2 * ndtr(-abs(study.interim().z)) == pytest.approx(effect.p_value)
    assert study.estimate(estimator="model").df < 12


def test_the_report_gives_the_estimate_that_counts_groups(tmp_path):
    study = finished(*pupils(8))
    ace.report(study, tmp_path / "report.html")
    page = " ".join((tmp_path / "report.html").read_text(encoding="utf-8").split())
    assert f"The model-based estimate averages over {study.estimate().population}" in page

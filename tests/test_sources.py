"""Units that were run outside the design."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ace_py as ace
from tests.helpers import is_repeated


def people(prefix, n, seed, shift=0.0, binary=False):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    y = x + rng.normal(size=n) + shift
    return pd.DataFrame(
        {"id": [f"{prefix}{row}" for row in range(n)], "x": x, "outcome": 1.0 * (y > 0) if binary else y}
    )


def pilot(n, shift=0.0, effect=0.0, every=2):
    table, treated = people("p", n, 2, shift), np.arange(n) % every == 0
    return table.assign(arm=np.where(treated, "treatment", "control"), outcome=table.outcome + effect * treated)


def trial(*added, n=60, batch=10, scenario="arrivals", **settings):
    """No arm has any effect. Returns the study and the arms that it gave."""
    study, arms = ace.Study(ace.Design(scenario, covariates=["x"], **settings), seed=3), []
    for table in added:
        study.add(table)
    arrivals = people("a", n, 0, binary=settings.get("outcome_type") == "binary")
    for start in range(0, n, batch):
        arms += list(study.ask(arrivals=arrivals[start : start + batch][["id", "x"]]).arm)
        study.tell(arrivals[start : start + batch][["id", "outcome"]])
    return study, np.array(arms)


def controls(shift, **options):
    return people("c", 300, 1, shift, **options).assign(arm="control")


@pytest.mark.parametrize(
    "settings",
    [{}, {"batch": 60}, {"model": "paper"}, {"method": "minimisation"}, {"method": "atkinson"}],
    ids=str,
)
def test_the_level_of_older_controls_changes_no_arm_and_no_estimate(settings):
    (level, arms), (shifted, same) = trial(controls(0), **settings), trial(controls(-30), **settings)
    assert (same == arms).all()
    assert 22 <= (arms == "treatment").sum() <= 38
    columns = ["value", "se"]
    assert_allclose(shifted.estimates()[columns], level.estimates()[columns], rtol=1e-4)
    assert (shifted.estimates().value.abs() < 2.5 * shifted.estimates().se).all()
    assert shifted.verify()


def test_older_controls_with_fewer_events_do_not_make_an_effect():
    settings = {"outcome_type": "binary", "method": "random"}  # The same arms, so that only the controls differ.
    alone, effect = trial(**settings)[0].estimate(), trial(controls(-2, binary=True), **settings)[0].estimate()
    assert abs(effect.value - alone.value) < alone.se


@pytest.mark.parametrize("estimator", ["model", "difference", "ancova"])
def test_a_pilot_adds_its_own_contrast_even_beside_older_controls(estimator):
    alone = trial()[0].estimate(estimator=estimator)
    both = trial(controls(5), pilot(200, shift=-8))[0].estimate(estimator=estimator)
    assert both.se < 0.65 * alone.se
    assert abs(both.value) < 2.5 * both.se
    assert trial(pilot(200, -8, effect=1))[0].estimate(estimator=estimator).value == pytest.approx(200 / 260, abs=0.35)


@pytest.mark.parametrize("method", ["ace", "minimisation"])
def test_a_lopsided_pilot_does_not_skew_one_large_batch(method):
    assert 22 <= (trial(pilot(200, every=10), batch=60, method=method)[1] == "treatment").sum() <= 38


@pytest.mark.parametrize("tables", [1, 2, 40])
def test_a_study_of_added_units_alone_is_analysed_however_they_came(tables):
    table = pilot(40, effect=3).sort_values("arm")
    whole, study = trial(table, n=0)[0], trial(*(table.iloc[rows] for rows in np.split(np.arange(40), tables)), n=0)[0]
    assert study.estimate().value == pytest.approx(whole.estimate().value)
    assert study.estimate().value == pytest.approx(3, abs=0.7)


def test_older_controls_are_not_compared_with_the_first_treated_units():
    study = trial(controls(-5), n=0)[0]
    batch = study.ask(arrivals=people("a", 12, 0)[["id", "x"]]).query("arm == 'treatment'")
    study.tell(batch.assign(outcome=np.arange(len(batch)) / 5))
    with pytest.raises(ace.AceError, match=r"'control'.*added units in one arm, do not count"):
        study.estimate()


@pytest.mark.parametrize("model", ["joint", "linear"])
@pytest.mark.parametrize("table", [controls, lambda shift: pilot(40, shift)], ids=["controls", "pilot"])
def test_a_bandit_is_not_steered_by_the_level_of_added_units(model, table):
    arms = [trial(table(shift), scenario="bandit", better="higher", model=model)[1] for shift in (0, 3)]
    assert (arms[0] != arms[1]).sum() <= 6


def test_a_replay_follows_an_amended_arm():
    study = trial(pilot(12), n=10)[0]
    study.amend("p0", reason="misread", arm="control")
    study.ask(arrivals=people("b", 20, 5)[["id", "x"]])
    assert is_repeated(study)


def test_minimisation_counts_a_category_as_one_factor():
    study = ace.Study(ace.Design("arrivals", method="minimisation", covariates=["sex", "site"]), seed=1)
    sites = ["south", "east", "south", "north", "north", "east"]
    arms = ["control"] * 3 + ["treatment"] * 3
    study.add({"id": range(6), "sex": list("fffmmm"), "site": sites, "arm": arms, "outcome": range(6)})
    ((_, arm, chance),) = study.ask(arrivals={"id": [6], "sex": ["f"], "site": ["north"]}).to_numpy()
    assert (chance if arm == "treatment" else 1 - chance) == pytest.approx(0.8)


@pytest.mark.parametrize("model", ["joint", "paper"])
@pytest.mark.parametrize("treated", [0, 1])
def test_older_controls_with_another_slope_and_level_invent_no_effect(model, treated):
    older = controls(-3).assign(arm=["treatment"] * treated + ["control"] * (300 - treated))
    same, other = (
        trial(older.assign(outcome=older.outcome + slope * older.x), model=model, method="random")[0]
        for slope in (0, -2)
    )
    effect = other.estimate()
    if model == "joint" and treated:  # The table has a comparison of its own, so it counts.
        assert effect.left_out == 0
        assert abs(effect.value - same.estimate().value) < 0.2 * effect.se
        assert np.abs(other.unit_effects().value - same.unit_effects().value).max() < 0.5 * effect.se
    else:
        assert_allclose(other.unit_effects().value, same.unit_effects().value)
        assert effect.left_out == 300


@pytest.mark.parametrize("withdrawn", [False, True])
def test_late_outcomes_and_a_drift_make_no_effect(withdrawn):
    values = []
    for seed in range(6):
        study, late = ace.Study(ace.Design("arrivals"), seed=seed), []
        for period in range(6):
            table = people(f"{period}-", 15, 10 * seed + period)
            batch = study.ask(arrivals=table[["id", "x"]]).assign(outcome=0.3 * table.outcome + period)
            late.append(batch[batch.arm == "treatment"])
            study.tell(pd.concat([batch[batch.arm == "control"], *late[-3:-2]]))
        if withdrawn:
            study.withdraw(pd.concat(late[-2:]).id, "The study closed.")
        values.append(study.estimate().value)
    assert abs(np.mean(values)) < 0.2


@pytest.mark.parametrize("size", [9, 60])
def test_each_table_is_a_source_however_small_and_though_its_units_are_in_the_pool(size):
    def estimate(shift):
        pool = people("a", 200, 0)
        study = ace.Study(ace.Design("pool", method="random"), pool=pool[["id", "x"]], seed=1)
        study.add(pool[:size].assign(arm="control", outcome=pool.outcome + shift))
        study.add(pool[60:69].assign(arm="treatment"))
        study.tell(study.ask(40).merge(pool[["id", "outcome"]]))
        return ace.Study.load(study.dump()).estimate().value

    assert estimate(-3) == pytest.approx(estimate(0))


def test_an_estimate_names_a_heavy_loss_in_one_arm():
    study, table = ace.Study(ace.Design("arrivals", method="random"), seed=1), people("a", 120, 0)
    batch = study.ask(arrivals=table[["id", "x"]]).assign(outcome=table.outcome)
    study.tell(batch[(batch.arm == "control") | (batch.outcome > 0)])
    with pytest.warns(ace.AceWarning, match="missing in one arm.*0 in 'control'"):
        study.estimate()


@pytest.mark.parametrize("outcome_type", ["continuous", "binary"])
def test_a_drift_leaves_the_answer_at_the_level_of_the_whole_study(outcome_type):
    study, early = (
        ace.Study(ace.Design("arrivals", method="blocks", outcome_type=outcome_type), seed=1),
        np.arange(120) < 60,
    )
    table = people("", 120, 1)
    batch = study.ask(arrivals=table[["id", "x"]])
    treated = (batch.arm == "treatment").to_numpy()
    outcome = 1.0 * (early & ~treated) if outcome_type == "binary" else 4 + 8 * early + 2 * treated + 0.1 * table.x
    study.tell(batch.assign(outcome=outcome))
    means = outcome[treated].mean(), outcome[~treated].mean()
    if outcome_type == "binary":
        assert study.estimate().value == pytest.approx(means[0] - means[1], abs=0.08)
    else:
        assert study.estimate(estimator="model", scale="ratio").value == pytest.approx(means[0] / means[1], abs=0.03)

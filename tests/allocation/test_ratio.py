"""A ratio and strata, under each method that keeps them."""

import itertools
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import ace_py as ace
from ace_py.allocation.blocks import BlockFilter, block_rounds
from ace_py.allocation.engine import Engine
from ace_py.data.tables import Units

METHODS = ["ace", "minimisation", "blocks", "cohort"]


def people(n, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"id": range(n), "age": rng.normal(50, 10, n), "site": rng.integers(1, 4, n)})


def run(design, table, batch=15, seed=1, **more):
    study = ace.Study(design, seed=seed, **more)
    for start in range(0, len(table), batch):
        part = table[start : start + batch]
        noise = np.random.default_rng(start).normal(size=len(part))
        treated = study.ask(arrivals=part)["arm"] == "treatment"
        study.tell(part[["id"]].assign(outcome=part.age / 10 + 20 * part.site + treated + noise))
    return study


@pytest.mark.parametrize("method", METHODS)
def test_two_to_one_is_kept_in_each_site(method, tmp_path):
    design = ace.Design("arrivals", method=method, ratio=(1, 2), strata=["site"])
    study = run(design, people(150), batch=50, path=tmp_path / "a.ace")
    data = study.data()
    assert (
        data.groupby("site", observed=True).arm.agg(lambda arm: (arm == "control").sum() - len(arm) / 3).abs() <= 3
    ).all()
    assert data.probability.max() < 0.9 and ace.Study.open(tmp_path / "a.ace").verify().recomputed == 150
    # The sites lie 20 apart, so an estimator that ignored them would have a standard error near 3.
    for effect in study.estimates().itertuples():
        assert effect.se < 0.4 and abs(effect.value - 1) < 4 * effect.se


@pytest.mark.parametrize(("method", "studies"), [("ace", 12), ("minimisation", 150), ("cohort", 12)])
def test_covariates_are_balanced_inside_each_stratum(method, studies):
    """Minimisation leaves about half of the imbalance, so it takes more studies to show."""

    def imbalance(method, seed):
        rng = np.random.default_rng(seed)
        x, site = rng.normal(size=60), np.arange(60) % 2
        design = ace.Design("arrivals", method=method, ratio=(1, 2), strata=["site"])
        engine = Engine.start(design, seed, Units(np.column_stack([x, site]), stratum=site))
        treated = np.array([decision.arm for decision in engine.decide_all(range(60))]) == 1
        return [x[(site == each) & treated].mean() - x[(site == each) & ~treated].mean() for each in (0, 1)]

    by_chance = 1 / 10 + 1 / 20
    assert np.mean(np.square([imbalance(method, seed) for seed in range(studies)])) < 0.6 * by_chance


@pytest.mark.parametrize("ratio", [(1, 1), (1, 2), (1, 1, 1)])
def test_blocks_have_the_law_of_blocks_drawn_beforehand(ratio):
    rounds, length = block_rounds(np.array(ratio)), 5

    def law(arms):
        """The chance that a list of blocks, each shuffled beforehand, begins with these arms."""
        total = 0.0
        for size in rounds if arms else ():
            left, chance = [size * part for part in ratio], 1.0
            for arm in arms[: size * sum(ratio)]:
                chance *= max(left[arm], 0) / sum(left)
                left[arm] -= 1
            total += chance * law(arms[size * sum(ratio) :]) / len(rounds)
        return total if arms else 1.0

    for arms in itertools.product(range(len(ratio)), repeat=length):
        stratum, chance = BlockFilter(np.array(ratio)), 1.0
        for arm in arms:
            if not (chance := chance * stratum.chances()[arm]):
                break
            stratum.see(arm)
        assert chance == pytest.approx(law(arms), abs=1e-12)


def test_two_copies_of_a_file_go_on_to_different_blocks(tmp_path):
    design, table = ace.Design("arrivals", method="blocks"), people(61)
    ace.Study(design, path=tmp_path / "a.ace").ask(arrivals=table[:1])
    (tmp_path / "b.ace").write_bytes((tmp_path / "a.ace").read_bytes())
    first, second = (ace.Study.open(tmp_path / name) for name in ("a.ace", "b.ace"))
    assert list(first.ask(arrivals=table[1:])["arm"]) != list(second.ask(arrivals=table[1:])["arm"])
    assert first.verify() and second.verify()


def test_a_correction_or_a_withdrawal_leaves_the_blocks_as_they_were():
    design, table = ace.Design("arrivals", method="blocks", strata="site"), people(40)
    plain, corrected = ace.Study(design, seed=3), ace.Study(design, seed=3)
    for study in (plain, corrected):
        study.ask(arrivals=table[:20])
    corrected.amend(0, covariates={"site": table.site[0] % 3 + 1}, reason="typo")
    corrected.exclude(1, reason="ineligible")
    assert plain.ask(arrivals=table[20:]).equals(corrected.ask(arrivals=table[20:])) and corrected.verify()


def test_a_pool_is_chosen_from_in_the_ratio():
    study = ace.Study(ace.Design("pool", ratio={"treatment": 3, "control": 1}), pool=people(200), seed=2)
    for _ in range(4):
        batch = study.ask(12)
        study.tell(batch[["id"]].assign(outcome=np.sin(batch["id"].astype(float))))
    assert abs(Counter(study.data().arm)["control"] - 12) <= 3 and study.verify()


def test_a_ratio_is_reduced_and_sets_the_floor():
    assert ace.Design("arrivals", ratio=[0.4, 0.6]).ratio == ace.Design("arrivals", ratio=(10, 15)).ratio == (2, 3)
    assert ace.Design("arrivals", ratio=(1, 3)).floor == pytest.approx(0.1)
    chances = ace.Study(ace.Design("arrivals", method="random", ratio=(1, 3), covariates=[]), seed=1).ask(20)
    assert np.allclose(chances["probability"], np.where(chances["arm"] == "control", 0.25, 0.75))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ratio": (1, 2, 3)}, "for each of control, treatment"),
        ({"ratio": (0, 1)}, "above 0"),
        ({"ratio": "1:2"}, "such as 1, 2"),
        ({"ratio": (1, 2**0.5)}, "Round it"),
        ({"ratio": (1, 2), "floor": 0.4}, "floor must be"),
        ({"ratio": (1, 2), "method": "atkinson"}, "ratio would have no effect"),
        ({"strata": ["site"], "method": "random"}, "'blocks' and 'cohort'"),
        ({"ratio": (1, 2), "arm_costs": {"control": 1, "treatment": 2}}, "shares are fixed"),
    ],
)
def test_a_design_that_cannot_be_kept_is_refused(settings, message):
    with pytest.raises(ace.AceError, match=message):
        ace.Design("arrivals", **settings)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (people(5).drop(columns="site"), "site"),
        (people(5).assign(site=["a", "b", None, "a", "b"]), "has no stratum"),
        (people(5).assign(site=[1.5, 2.25, 1, 2, 3]), "Cut it into bands"),
    ],
)
def test_every_unit_needs_a_stratum(table, message):
    study = ace.Study(ace.Design("arrivals", strata=["site"]), seed=1)
    with pytest.raises(ace.AceError, match=message):
        study.ask(arrivals=table)
    assert not study.ids


@pytest.mark.parametrize("method", METHODS)
def test_the_ratio_holds_among_the_open_arms(method):
    design = ace.Design("arrivals", method=method, arms=["a", "b", "c"], ratio=(2, 1, 4), strata=["site"])
    study, table = ace.Study(design, seed=1), people(95).assign(site=1)
    study.ask(arrivals=table[:10])
    study.close_arm("b", reason="harm")
    study.ask(arrivals=table[10:25])
    with pytest.raises(ace.AceError, match="as a multiple of 'a'"):
        study.add_arm("d")
    study.add_arm("d", ratio=2)
    counts = Counter(study.ask(arrivals=table[25:])["arm"])
    assert np.abs([counts["a"] - 14, counts["c"] - 28, counts["d"] - 28]).max() <= 3
    assert ace.Study.load(study.dump()).verify().recomputed == 95


def test_a_plan_pays_for_an_unequal_ratio():
    options = {"effect": 0.5, "noise": 1, "replications": 2, "simulate_to": 30, "jobs": 1, "seed": 1}
    assert ace.plan(people(50), method="blocks", ratio=(1, 2), **options).needed()[-1]["n"] == 144  # 128 at 1:1.

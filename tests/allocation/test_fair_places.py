"""Each place in a sequence has the ratio's chances, and neither losses nor predicted risks set the arms apart."""

import shutil
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import ace_py as ace
from ace_py.allocation.coin import by_arm, by_part, with_floor
from ace_py.allocation.engine import Engine
from ace_py.data.tables import Units
from tests.study.test_format_2 import STORAGE
from tests.study.test_verify import forged


@pytest.mark.parametrize("settings", [{"method": "minimisation"}, {"warmup": 0}, {"warmup": 2}])
@pytest.mark.parametrize(("ratio", "length"), [((1, 2), 5), ((2, 3), 4), ((1, 2, 1), 4)])
def test_every_place_has_exactly_the_ratios_chances(settings, ratio, length):
    """The chances are summed over every path that the coin can take."""
    design = ace.Design("arrivals", arms=list("abc")[: len(ratio)], ratio=ratio, strata="site", **settings)
    site = np.array([0, 1, 0, 0, 1])
    units = Units(np.column_stack([[0.3, -1.2, 0.5, 2.0, -0.1], site]), stratum=site)
    parts, sizes = [(arm, part) for arm, size in enumerate(ratio) for part in range(size)], np.array(ratio)
    chance_of = {(): 1.0}
    for place in range(length):
        total = np.zeros(len(ratio))
        for path in product(range(len(parts)), repeat=place):
            engine = Engine.start(design, 1, units)
            for row, (arm, part) in enumerate(parts[each] for each in path):
                engine.data.enrol(row, arm, sizes / sizes.sum(), part)
            (proposal,) = engine.proposals([place])
            chances = with_floor(by_part(proposal.probabilities, sizes), design.floor / min(ratio))
            assert engine.draw(proposal).probabilities == pytest.approx(by_arm(chances, sizes))
            chance_of |= {(*path, each): chance_of[path] * chance for each, chance in enumerate(chances)}
            total += chance_of[path] * by_arm(chances, sizes)
        assert total == pytest.approx(sizes / sizes.sum(), abs=1e-9)


@pytest.mark.parametrize("method", ["ace", "minimisation"])
def test_the_first_and_second_in_thirty_strata_are_treated_alike(method):
    table = pd.DataFrame({"id": range(60), "site": [f"site {number % 30}" for number in range(60)]})
    design = ace.Design("arrivals", method=method, ratio=(1, 2), strata="site")
    treated = [ace.Study(design, seed=seed).ask(arrivals=table).arm == "treatment" for seed in range(15)]
    assert np.reshape(treated, (15, 2, 30)).mean(axis=(0, 2)) == pytest.approx(2 / 3, abs=0.07)  # 3 standard errors.


@pytest.mark.parametrize("cluster", [None, "school"])
def test_the_parts_are_logged_checked_and_replayed(cluster):
    table = pd.DataFrame({"id": range(36), "age": np.sin(np.arange(36)), "school": np.arange(36) // 2})
    design = ace.Design("arrivals", method="minimisation", ratio=(1, 2), cluster=cluster)
    whole, study = ace.Study(design, seed=1), ace.Study(design, seed=1)
    for start in (0, 18):
        whole.ask(arrivals=table[start : start + 18])
        study = ace.Study.load(study.dump())
        study.tell(study.ask(arrivals=table[start : start + 18]).assign(outcome=np.cos(np.arange(18))))
    assert study.data().arm.equals(whole.data().arm) and study.verify().recomputed == 36
    assert study.randomisation_test(2).exact
    assert "seed draws part 1" in forged(study, lambda number, fields: fields.pop("part", None)).verify().problem


@pytest.mark.parametrize(
    "settings",
    [{}, {"ratio": (1, 1)}, *({"method": name} for name in ("minimisation", "atkinson", "matching-on-the-fly"))],
)
def test_a_withdrawal_or_an_exclusion_changes_no_later_arm(settings):
    table = pd.DataFrame({"id": range(60), "age": np.random.default_rng(0).normal(50, 10, 60)})
    kept, lost = (ace.Study(ace.Design("arrivals", **settings), seed=1) for _ in range(2))
    for study in (kept, lost):
        batch = study.ask(arrivals=table[:30])
        study.tell(batch[:16].assign(outcome=table.age / 10 + np.sin(table.id)))
    controls = list(batch[16:].query("arm == 'control'").id)
    lost.withdraw(controls[1:])
    lost.exclude(controls[0], "was never eligible")
    assert lost.ask(arrivals=table[30:]).equals(kept.ask(arrivals=table[30:])) and lost.verify()


def gap_between_arms(seed, **settings):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"id": range(160), "risk": rng.normal(size=160)})
    study = ace.Study(ace.Design("arrivals", outcome_type="binary", **settings), seed=seed)
    for start in range(0, 160, 40):
        batch = study.ask(arrivals=(part := table[start : start + 40]))
        chance = ndtr(1.5 * part.risk + np.where(batch.arm == "treatment", 1, -1))
        study.tell(batch.assign(outcome=1 * (rng.random(40) < chance)))
    return study.data().groupby("arm", observed=True).risk.mean().diff().iloc[-1]


def test_a_binary_outcome_leaves_the_arms_alike_unless_neyman_is_asked_for():
    assert abs(np.mean([gap_between_arms(seed) for seed in range(4)])) < 0.1
    assert np.mean([gap_between_arms(seed, method="neyman") for seed in range(4)]) < -0.2


def test_a_binary_study_of_format_2_keeps_its_rule_and_its_warning(tmp_path):
    study = ace.Study.open(shutil.copy(STORAGE / "format_2_binary.ace", tmp_path))
    assert study.design.method == "neyman"
    with pytest.warns(ace.AceWarning, match="predicted risks"):
        study.estimate(estimator="difference")

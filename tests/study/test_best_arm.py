"""The search for the best of many arms, as a user makes it."""

import numpy as np
import pandas as pd
import pytest

import ace_py as ace
from tests.study.test_paired import run

ARMS = list("abcdefgh")
MEANS = np.array([0, 0.2, 0.4, 0.6, 0.8, 2.2, 3, 1])


def world(size=150, means=MEANS, seed=0):
    rng = np.random.default_rng(seed)
    pool = pd.DataFrame({"id": range(size), "x": rng.random(size)})
    level = 6 * pool.x + 2 * rng.normal(size=size)
    return pool, pd.DataFrame({arm: level + m + rng.normal(size=size) for arm, m in zip(ARMS, means, strict=False)})


def start(pool, arms=ARMS, seed=1, path=None, **settings):
    settings = {"method": "best-arm", "better": "higher"} | settings
    return ace.Study(ace.Design("paired", arms=arms, **settings), pool=pool, seed=seed, path=path)


@pytest.mark.parametrize("method", ["best-arm", "halving"])
@pytest.mark.parametrize(("better", "sign"), [("higher", 1), ("lower", -1)])
def test_the_runs_go_to_the_leaders_and_the_best_comes_first(method, better, sign):
    pool, truth = world()
    study = run(start(pool, method=method, better=better, budget=120), sign * truth, 120, 4)
    found = study.ranking()
    assert list(found)[:6] == ["arm", "mean", "lower", "upper", "chance_best", "runs"]
    assert found.arm.tolist()[:2] == ["g", "f"]
    assert found.runs.sum() == 120
    assert found.runs[:2].sum() > 60
    assert found.chance_best.sum() == pytest.approx(1)
    assert found.lower[0] < sign * truth.g.mean() < found.upper[0]
    assert 0 < found.gain_lower[0] < (truth.g - truth.a).mean() < found.gain_upper[0]
    assert study.ranking(0.5).upper[0] < found.upper[0]
    assert study.verify().recomputed == 120

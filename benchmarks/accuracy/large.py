"""What representative points and a shortlist cost, against exact sums over a large pool."""

from unittest.mock import patch

import numpy as np

import ace_py as ace
from ace_py.decisions import belief, model_estimates, shortlist
from ace_py.decisions.estimators import estimates
from benchmarks.engines import running_engine
from benchmarks.markdown import table, verdict

TITLE = "Large pools"
POOL, SHORTLIST, N, BATCH = 20_000, 5_000, 100, 20
CASES = ((2, 0.0), (2, 0.3), (10, 0.0), (10, 0.3), (25, 0.3))


def _exact():
    return patch.object(belief, "SCORING_POINTS", 2 * POOL), patch.object(model_estimates, "VARIANCE_POINTS", 2 * POOL)


def _engine(columns, noise):
    return running_engine(ace.Design("pool", floor=0), POOL, columns, N, noise)


def _drop(columns, noise, decisions):
    """The fall in the estimand's exact variance from these choices, and the same from exact choices."""
    drops = []
    for replay in (decisions, [None] * BATCH):
        engine = _engine(columns, noise)
        engine.propose()
        posterior = engine._belief._posterior
        before = posterior.target_variance[0]
        for decision in replay:
            engine.enrol(decision or engine.propose())
        engine.propose()
        drops.append(before - posterior.target_variance[0])
    return drops[0] / drops[1]


def section():
    rows = []
    for columns, noise in CASES:
        with patch.object(shortlist, "CACHE_SIZE", 2 * 256 * SHORTLIST):
            engine = _engine(columns, noise)
            se = estimates(engine)[0].se
            decisions = [engine.decide() for _ in range(BATCH)]
        scores, variance = _exact()
        with scores, variance:
            ratio, kept = se / estimates(_engine(columns, noise))[0].se, _drop(columns, noise, decisions)
        rows.append([columns, noise, f"{kept:.1%}", f"{ratio:.3f}", verdict(np.abs(ratio - 1) <= 0.05)])
    return (
        f"A pool of {POOL:,} is its own population, with {N} outcomes known. A batch of {BATCH} is chosen through "
        f"1,024 representative points and a shortlist forced down to {SHORTLIST:,}, "
        "and again from exact sums over everyone. "
        "The target is a standard error within 5% of the exact one.\n\n"
        + table(
            ["Covariates", "Noise", "Share of the exact batch's drop in variance", "Standard error / exact", "Verdict"],
            rows,
        )
    )

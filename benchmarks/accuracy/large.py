"""What representative points and a shortlist cost, against exact sums over a large pool."""

from unittest.mock import patch

import ace_py as ace
from ace_py.allocation import acquisitions, cache
from ace_py.estimators import model
from ace_py.inference.effects import estimates
from benchmarks.engines import running_engine
from benchmarks.markdown import table

TITLE = "Large pools"
POOL, SHORTLIST, N, BATCH = 20_000, 5_000, 100, 20
CASES = ((2, 0.0), (2, 0.3), (10, 0.0), (10, 0.3), (25, 0.3))


def _exact():
    return patch.object(cache, "SCORING_POINTS", 2 * POOL), patch.object(model, "VARIANCE_POINTS", 2 * POOL)


def _engine(columns, noise):
    return running_engine(ace.Design("pool", floor=0), POOL, columns, N, noise)


def _se(engine):
    return estimates(engine.design, engine.data)[0].se


def _drop(columns, noise, decisions):
    """The fall in the estimand's exact variance from these choices, and the same from exact choices."""
    drops = []
    for replay in (decisions, [None] * BATCH):
        engine = _engine(columns, noise)
        posterior = engine.proposals()[0].ranking.posterior
        before = posterior.target_variance[0]
        for decision in replay:
            engine.data.enrol(*(decision or engine.propose())[:3])
        engine.propose()
        drops.append(before - posterior.target_variance[0])
    return drops[0] / drops[1]


def section():
    rows = []
    for columns, noise in CASES:
        with patch.object(acquisitions, "CACHE_SIZE", 2 * 256 * SHORTLIST):
            engine = _engine(columns, noise)
            se = _se(engine)
            decisions = [engine.decide() for _ in range(BATCH)]
        scores, variance = _exact()
        with scores, variance:
            ratio, kept = se / _se(_engine(columns, noise)), _drop(columns, noise, decisions)
        rows.append([columns, noise, f"{kept:.1%}", f"{ratio:.3f}"])
    return (
        f"A pool of {POOL:,} is its own population, with {N} outcomes known. A batch of {BATCH} is chosen through "
        f"representative points and a shortlist forced down to {SHORTLIST:,}, "
        "and again from exact sums over everyone.\n\n"
        + table(
            ["Covariates", "Noise", "Share of the exact batch's drop in variance", "Standard error / exact"],
            rows,
        )
    )

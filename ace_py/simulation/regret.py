"""What simulated bandits lose and learn, as figures and as curves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ace_py.maths.arrays import Floats, Ints
from ace_py.simulation.replication import Replication
from ace_py.simulation.summary import mean_with_error

CURVE_POINTS = 200


@dataclass(frozen=True)
class Curves:
    """Averages over replications, at each of `units`. A share is of the units since the point before."""

    units: Ints
    regret: Floats
    """The expected loss so far against always giving each unit its best arm."""
    regret_se: Floats
    """The Monte Carlo error of that mean."""
    regret_band: Floats
    """(2, points): the middle 80% of single studies."""
    shares: Floats
    """(points, arms)."""
    given_best: Floats
    """The share of units that got their best arm."""
    picks_best: Floats | None
    """The chance that the arm which looks best is best. None where that differs between units."""


def curves(replications: Sequence[Replication], arm_count: int) -> Curves:
    n, count = len(replications[0].arms), len(replications)
    units = np.unique(np.linspace(1, n, CURVE_POINTS).round().astype(np.intp))
    starts = np.concatenate([[0], units[:-1]])

    def share(flags: Any) -> Floats:
        return np.asarray(np.add.reduceat(sum(flags), starts) / (units - starts) / count)

    regret = np.array([replication.regret.cumsum()[units - 1] for replication in replications])
    leads = [replication.leads[units - 1] for replication in replications if replication.leads is not None]
    return Curves(
        units,
        regret.mean(axis=0),
        regret.std(axis=0) / max(count - 1, 1) ** 0.5,
        np.quantile(regret, [0.1, 0.9], axis=0),
        np.column_stack([share(each.arms == arm for each in replications) for arm in range(arm_count)]),
        share(each.regret == 0 for each in replications),
        np.mean(leads, axis=0) if leads else None,
    )


def regret_figures(replications: Sequence[Replication], n: int) -> dict[str, Any]:
    """Over the first n units."""
    leads = [replication.leads[n - 1] for replication in replications if replication.leads is not None]
    return {
        **mean_with_error("regret", [replication.regret[:n].sum() for replication in replications]),
        "given_best": float(np.mean([(replication.regret[:n] == 0).mean() for replication in replications])),
        "picks_best": float(np.mean(leads)) if leads else None,
    }

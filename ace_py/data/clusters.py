"""A cluster trial as a study of its clusters: one row for each, which holds its members' means."""

import numpy as np

from ace_py.data.data import Data, Decisions
from ace_py.data.tables import NONE, Units, UnitTable
from ace_py.gp.linalg import Floats, Ints
from ace_py.outcomes import CONTINUOUS


def cluster_means(values: Floats, place: Ints, weight: Floats | None = None) -> Floats:
    """Of the known `values` (units, columns), where `place` numbers each unit's cluster from 0: (clusters, columns)."""
    weights = ~np.isnan(values) * (1.0 if weight is None else weight[:, None])
    sums = np.zeros((2, place.max(initial=-1) + 1, values.shape[1]))
    for column, (value, counted) in enumerate(zip(np.nan_to_num(values).T, weights.T, strict=True)):
        sums[:, :, column] = np.bincount(place, value * counted), np.bincount(place, counted)
    return np.asarray(np.divide(sums[0], sums[1], out=np.full_like(sums[0], np.nan), where=sums[1] > 0))


def as_clusters(units: Units) -> tuple[Units, Ints]:
    """The clusters, and each unit's place among them. The log of the size is one more covariate, and weights add."""
    assert units.cluster is not None
    _, first, place = np.unique(units.cluster, return_index=True, return_inverse=True)
    weight, cost = (np.bincount(place, each).astype(float) for each in (units.weight, units.cost))
    x = np.column_stack([np.log(np.bincount(place)), cluster_means(units.x, place)])
    factors = None if units.factors is None else np.append(-2, units.factors)
    stratum = None if units.stratum is None else units.stratum[first]
    return Units(x, None, weight, cost, factors, stratum), place


class ClusterStudy:
    """What an allocator is given of a cluster trial: a study of the known clusters and their arms, with no outcomes."""

    def __init__(self, members: Data) -> None:
        self._members, self.revision = members, (members.rewrites, len(members.units))
        rows = np.flatnonzero(members.units.member)
        clusters, place = as_clusters(members.units.take(rows))
        self.place = np.full(len(members.units), NONE)
        """Each member's cluster, as a row of `data`."""
        self.place[rows], units = place, UnitTable(clusters.x.shape[1])
        units.append(clusters)
        if members.units.given_population is not None:
            units.set_population(as_clusters(members.units.given_population)[0])
        units.score = members.units.score  # Its mean is in the last column already.
        self.data, self._seen = Data(units, members.arms, [CONTINUOUS]), 0

    def catch_up(self, seed: int) -> None:
        """Takes in the clusters that have been assigned, and the next decision's number and `seed`."""
        members, data, runs = self._members, self.data, self._members.runs
        for run in list(members.leaders.values())[self._seen :]:
            if (step := runs.step[run]) != NONE:
                data.begin(
                    int(self.place[runs.row[run]]), runs.arm[run], runs.probability[run], runs.part[run], step=step
                )
        self._seen, data.decisions = len(members.leaders), Decisions(members.step, {members.step: seed})
        data.free[:] = False
        data.free[self.place[members.unassigned_members()]] = True

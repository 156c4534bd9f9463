"""A cluster trial as a study of its clusters: one row for each, which holds its members' means."""

from dataclasses import replace

import numpy as np

from ace_py.data.data import Data, Units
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


class ClusterView:
    """What an allocator sees of a cluster trial: the clusters that are known, and their arms, but no outcomes."""

    def __init__(self, members: Data) -> None:
        self._members, self.size = members, members.size
        self._rows = np.flatnonzero(members.member[: members.size])
        clusters, place = as_clusters(members.units(self._rows))
        self.place = np.full(members.size, -1)
        """Each member's cluster, as a row of `data`."""
        self.place[self._rows] = place
        self.data = Data(clusters.x.shape[1], members.arms, CONTINUOUS)
        self.data.append(clusters)
        if members.population is not None:
            self.data.set_population(as_clusters(members.population)[0])
        self.data.score = members.score  # Its mean is in the last column already.
        self._seen = 0

    def catch_up(self, seed: int) -> None:
        """Takes in the clusters that have been assigned, and the next decision's number and `seed`."""
        members, data = self._members, self.data
        for row in list(members.leaders.values())[self._seen :]:
            if row in members.probabilities:
                arm, part = int(members.arm[row]), members.parts.get(row, 0)
                data.enrol(int(self.place[row]), arm, members.probabilities[row], part)
        self._seen, data.step, data.seeds = len(members.leaders), members.step, {members.step: seed}
        data.free[:] = False
        data.free[self.place[members.unassigned_members()]] = True


def outcomes_by_cluster(data: Data, rows: list[int], weight: Floats, population: Units) -> Data:
    """The clusters of these completed `rows`, each with the mean response of its members under their `weight`."""
    kept = np.array(rows, np.intp)[weight > 0]
    clusters, place = as_clusters(replace(data.units(kept), weight=weight[weight > 0]))
    means = cluster_means(data.response(kept)[:, None], place, weight[weight > 0])
    found = Data(clusters.x.shape[1], data.arms, CONTINUOUS)
    found.append(clusters)
    found.set_population(as_clusters(population)[0])
    places = dict(zip(data.cluster[kept].tolist(), place.tolist(), strict=True))
    for cluster, leader in data.leaders.items():
        if (row := places.get(cluster)) is None:
            continue
        if leader in data.probabilities:
            found.enrol(row, int(data.arm[leader]), data.probabilities[leader])
            found.record(row, means[row])
        else:
            found.add(row, int(data.arm[leader]), means[row], int(data.source[leader]))
    return found

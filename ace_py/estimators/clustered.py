"""Estimates that count clusters: an estimator that takes units to be independent is given one row for each cluster."""

from dataclasses import replace
from typing import Any

import numpy as np

from ace_py.data.clusters import outcomes_by_cluster
from ace_py.data.data import Data
from ace_py.design.design import Design
from ace_py.errors import AceError
from ace_py.estimators.analysed import compared_rows
from ace_py.estimators.base import Contrasts, Effect, Estimator
from ace_py.estimators.propensity import known_weights, weights_label


def check_clusters(design: Design, data: Data, rows: list[int]) -> None:
    """One cluster in an arm cannot tell the arm from the cluster."""
    firsts = np.array(rows, np.intp)[np.unique(data.cluster[rows], return_index=True)[1]]
    counts = np.bincount(data.arm[firsts], minlength=data.arms)
    if counts.min() < 2:
        arm = design.arms[int(counts.argmin())]
        raise AceError(f"An estimate needs outcomes from 2 clusters in each arm, and {arm!r} has {counts.min()}.")


def refuse_clusters(design: Design, what: str) -> None:
    """For whatever would take the members of a cluster to be independent."""
    if design.cluster:
        raise AceError(
            f"{what} would take the members of a cluster to be independent, so a study with cluster="
            f"{design.cluster!r} cannot give it. Use estimate, which counts clusters."
        )


def by_cluster(design: Design, data: Data, rows: list[int]) -> tuple[Design, Data]:
    """The study of the clusters of these completed rows. Each cluster weighs as much as its members do together."""
    check_clusters(design, data, rows)
    population = data.population_units()
    population = replace(population, weight=known_weights(design, population))
    return design.of_clusters, outcomes_by_cluster(data, rows, known_weights(design, data.units(rows)), population)


def cluster_effects(
    estimator: Estimator, design: Design, data: Data, contrasts: Contrasts, level: float
) -> list[Effect]:
    """The `estimator`'s effects from the clusters' means, described in terms of their members."""
    rows = compared_rows(design, data)
    clusters = by_cluster(design, data, rows)
    if reason := estimator.unavailable(*clusters):
        raise AceError(f"A cluster trial gives an estimator the clusters' means, weighted by their sizes. {reason}")
    effects = estimator.estimate(*clusters, contrasts, level)
    units = data.units(rows) if estimator.about_enrolled else data.population_units()
    assert units.cluster is not None
    whom = f"the {len(units)} units{' with outcomes' * estimator.about_enrolled} in {len(set(units.cluster))} clusters"
    shared: dict[str, Any] = {
        "estimand": design.estimand_name,
        "population": whom + weights_label(design),
        "n": len(rows),
    }
    shared["left_out"] = len(data.completed) - len(rows)

    def described(effect: Effect, low: float, high: float) -> Effect:
        ends: dict[str, Any] = {
            name: float(np.clip(getattr(effect, name), low, high)) for name in ("value", "lower", "upper")
        }
        return Effect(**vars(effect) | shared | ends)

    return list(map(described, effects, *design.family.contrast_bounds(contrasts.matrix)))

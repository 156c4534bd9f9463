"""Checks that a study's strata and clusters stay what its protocol says."""

import numpy as np

from ace_py.design import Design
from ace_py.errors import AceError
from ace_py.study.store import Batch, Store
from ace_py.tables.covariates import level_key
from ace_py.tables.schema import Schema, stratum_positions
from ace_py.tables.table import Table


def check_groups(store: Store, table: Table, schema: Schema, batch: Batch, ids: list[str]) -> None:
    """A unit that comes again keeps its cluster, and a cluster lies in one stratum."""
    design, roster = store.design, store.roster
    if batch.clusters is None or design.cluster is None:
        return
    keys = list(map(level_key, batch.clusters))
    for position, (id, key) in enumerate(zip(ids, keys, strict=True)):
        if id in roster.rows and level_key(own := roster.cluster_of(roster.rows[id])) != key:
            problem = f"the study already has a unit {id!r}, in the cluster {own!r}. A different unit needs its own id."
            raise table.error(position, design.cluster, problem)
    if not design.strata:
        return
    positions, data = stratum_positions(schema, design), store.data
    codes, firsts = np.unique(data.cluster[: data.size], return_index=True)
    first_of, strata = dict(zip(codes.tolist(), firsts.tolist(), strict=True)), dict[str, list[float]]()
    for position, (key, stratum) in enumerate(zip(keys, batch.values[:, positions].tolist(), strict=True)):
        if key not in strata:
            known = first_of.get(roster.cluster_codes.get(key, -2))
            strata[key] = stratum if known is None else roster.values(known)[positions].tolist()
        if stratum != strata[key]:
            raise table.error(
                position,
                design.cluster,
                f"the members of {batch.clusters[position]!r} differ in {', '.join(design.strata)}. A whole cluster "
                "lies in one stratum, so stratify only by what its members share.",
            )


def check_whole_clusters(store: Store, rows: list[int], arms: list[int]) -> None:
    """For units that are about to be recorded under these arms."""
    design, data = store.design, store.data
    if not design.cluster:
        return
    given = {cluster: int(data.arm[leader]) for cluster, leader in data.leaders.items()}
    for row, arm in zip(rows, arms, strict=True):
        if (own := given.setdefault(int(data.cluster[row]), arm)) != arm:
            raise AceError(_split(design, store.roster.ids[row], store.roster.cluster_of(row), arm, own))


def _split(design: Design, id: str, cluster: str, arm: int, own: int) -> str:
    return (
        f"Unit {id!r} cannot be under {design.arms[arm]!r}, since its cluster {cluster!r} is under "
        f"{design.arms[own]!r}. Give every member the arm that its cluster was assigned."
    )

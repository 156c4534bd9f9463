"""Checks that a study's strata and clusters stay what its protocol says."""

from collections.abc import Collection

import numpy as np

from ace_py.design import Design
from ace_py.errors import AceError
from ace_py.study.store import Batch, Store
from ace_py.tables.cells import MISSING, as_key
from ace_py.tables.covariates import level_key
from ace_py.tables.ids import id_key
from ace_py.tables.schema import Schema, read_labels, stratum_positions
from ace_py.tables.table import Table


def check_groups(store: Store, table: Table, schema: Schema, batch: Batch, ids: list[str]) -> None:
    """A unit that comes again keeps its cluster, and a cluster lies in one stratum."""
    design, roster = store.design, store.roster
    check_stratum_names(store, table)
    if batch.clusters is None or design.cluster is None:
        return
    _check_names(table, design.cluster, "cluster", roster.cluster_codes)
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


def check_stratum_names(store: Store, table: Table) -> None:
    known = {as_key(covariate.name): covariate.levels for covariate in store.roster.schema.covariates}
    for column in filter(table.find, store.design.strata or ()):
        _check_names(table, column, "stratum", set(map(level_key, known.get(as_key(column), ()))))


def _check_names(table: Table, column: str, what: str, known: Collection[str]) -> None:
    """Refuses a new stratum or cluster that stands for a gap, or is a `known` one with its number written otherwise."""
    texts = read_labels(table, column, what)
    given = {level_key(text): text for text in dict.fromkeys(texts)}
    new = {key: text for key, text in given.items() if key not in known}
    if not new:
        return
    # Beside words, N/A can be a real stratum.
    named = {*known, *given} - MISSING
    gaps = MISSING if what == "cluster" or (named and all(map(str.isdigit, named))) else ()
    # Software drops the leading zeros of a whole column, so 007 and 7 side by side are two.
    spellings = {id_key(key): key for key in known if key not in given}
    for key, text in new.items():
        if key in gaps:
            problem = f"{text!r} marks a missing value, and every unit needs a {what}. If it is a name, choose another."
            raise table.error(texts.index(text), column, problem)
        if other := spellings.get(id_key(key)):
            problem = (
                f"the {what} {text!r} is new, but the study already has {other!r}. If they are the same, write it as "
                f"{other!r}. If not, give it a name that differs in more than the way a number is written."
            )
            raise table.error(texts.index(text), column, problem)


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

"""Who is analysed. The design and the journal alone decide it, and every estimate, diagram and export reads it here."""

import numpy as np

from ace_py.data.data import Data
from ace_py.data.sources import sources_of
from ace_py.design.design import Design
from ace_py.errors import AceError
from ace_py.gp.levels import cell_counts, comparable, linked_arms
from ace_py.gp.linalg import Ints


def randomised_rows(data: Data) -> Ints:
    """The units that the study assigned and has not excluded, in order, with or without an outcome."""
    check_concurrent(data)
    rows = np.fromiter(data.probabilities, np.intp)
    return rows[~np.isin(rows, list(data.excluded))]


def lags(data: Data) -> bool:
    """Whether an arm still awaits a unit from after its own last outcome, and from before another arm's."""
    rows = np.fromiter(data.probabilities, np.intp)
    place, arm, known = np.arange(len(rows)), data.arm[rows], data.is_completed[rows]
    last = np.array([place[known & (arm == each)].max(initial=-1) for each in range(data.arms)])
    return bool((np.isin(rows, list(data.pending)) & (last[arm] < place) & (place < last.max())).any())


def analysed_rows(design: Design, data: Data) -> list[int]:
    """The rows with outcomes, in the order in which they came, less the added units that can be compared with none.

    A model that has no level for a source would take the level for an effect, unless the source's arms are equal.
    """
    if not data.added:
        return list(data.completed)
    rows, model = np.array(data.completed, np.intp), design.outcome_model
    source, arm = sources_of(data, data.completed), data.arm[rows]
    kept = comparable(source, arm, data.arms)
    if design.assigns and not (model.levels_sources or model.is_fixed):
        kept = (source == 0) | (np.ptp(cell_counts(source, arm, data.arms), axis=1) == 0)[source]
    return list(rows[kept | np.isin(rows, list(data.probabilities))].tolist())


def compared_rows(design: Design, data: Data) -> list[int]:
    """`analysed_rows`, which are refused unless they let every arm be compared."""
    check_concurrent(data)
    rows, arms = analysed_rows(design, data), design.arms
    for arm in np.flatnonzero(data.outcome_counts == 0)[:1].tolist():
        raise AceError(f"No outcome is known yet in the arm {arms[arm]!r}, so there is nothing to estimate from.")
    if data.added and not (linked := linked_arms(sources_of(data, rows), data.arm[rows], len(arms))).all():
        raise AceError(
            f"The arms {arms[0]!r} and {arms[int(linked.argmin())]!r} cannot be compared yet. Added units count only "
            "against those that were added with them, so the study needs outcomes of its own in both."
        )
    return rows


def check_concurrent(data: Data) -> None:
    if data.changed_course:
        raise AceError(
            "This takes all the arms together, but one was closed or added, so their units are from different "
            "times. The estimates still compare each pair of arms, among the units that could have had either."
        )

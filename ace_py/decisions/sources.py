"""How units that were run outside the design enter a decision or an estimate: only contrasts within a source count."""

from collections.abc import Sequence

import numpy as np

from ace_py.decisions.follow_up import analysed_rows
from ace_py.decisions.records import Records
from ace_py.errors import AceError
from ace_py.maths.arrays import Floats, Ints
from ace_py.maths.sources import cell_counts, comparable, linked_arms, source_levels


def comparable_rows(records: Records, rows: list[int]) -> list[int]:
    """Without the sources that hold one arm alone, such as older controls."""
    if not records.added:
        return rows
    kept = comparable(records.source[rows], np.maximum(records.arm[rows], 0), len(records.arm_counts))
    return list(np.array(rows, np.intp)[kept].tolist())


def sources_of(records: Records, rows: list[int]) -> Ints:
    """Each row's source, with the design's own units as the reference.

    Without any of those, the source with the most in its smallest arm is the reference. If the arms were all added
    apart from each other, that comparison is the user's whole study, so they are one source.
    """
    source, arm, arms = records.source[rows], records.arm[rows], len(records.arm_counts)
    if not source.all():
        return source
    if not len(rows) or not linked_arms(source, arm, arms).all():
        return np.zeros_like(source)
    counts = cell_counts(source, arm, arms)
    reference = np.lexsort([counts.sum(axis=1), counts.min(axis=1)])[-1]
    return np.where(source == reference, 0, source)


def levels_of(records: Records, rows: list[int]) -> Floats:
    """How far each source's outcomes lie above the reference's among these rows, by `records.source`."""
    levels, source = np.zeros(records.source[: records.size].max(initial=0) + 1), sources_of(records, rows)
    if source.any():
        found = source_levels(source, records.arm[rows], records.outcome[rows], len(records.arm_counts))
        levels[records.source[rows]] = found[source]
    return levels


def balance_weights(records: Records, rows: Ints) -> Floats:
    """For balancing designs. An added source counts in each arm as much as its smallest arm, so it favours none."""
    if not records.added:
        return np.ones(len(rows))
    source, arm = records.source[rows], records.arm[rows]
    counts = cell_counts(source, arm, len(records.arm_counts))
    return np.where(source == 0, 1.0, counts.min(axis=1)[source] / counts[source, arm])


def own_counts(records: Records) -> Ints:
    """Each arm's units that the design enrolled, pending ones included and withdrawn ones not."""
    if not records.added:
        return records.arm_counts
    told = np.array(records.told, np.intp)
    added = records.arm[told[records.source[told] > 0]]
    return records.arm_counts - np.bincount(added, minlength=len(records.arm_counts))


def comparable_counts(records: Records) -> Ints:
    """Each arm's outcomes among `comparable_rows`."""
    if not records.added:
        return records.outcome_counts
    return np.bincount(records.arm[comparable_rows(records, records.told)], minlength=len(records.arm_counts))


def compared_rows(records: Records, arms: Sequence[str]) -> list[int]:
    """The outcomes that an estimate may use. It is refused unless they let every arm be compared."""
    rows = analysed_rows(records)
    for arm in np.flatnonzero(np.bincount(records.arm[rows], minlength=len(arms)) == 0)[:1].tolist():
        raise AceError(f"No outcome is known yet in the arm {arms[arm]!r}, so there is nothing to estimate from.")
    if records.added and not (linked := linked_arms(sources_of(records, rows), records.arm[rows], len(arms))).all():
        raise AceError(
            f"The arms {arms[0]!r} and {arms[int(linked.argmin())]!r} cannot be compared yet. Added units count only "
            "against those that were added with them, so the study needs outcomes of its own in both."
        )
    return rows


def with_contrasts(records: Records, rows: list[int]) -> list[int]:
    """`comparable_rows`, for an estimate."""
    if not records.added:
        return rows
    kept = comparable(sources_of(records, rows), records.arm[rows], len(records.arm_counts))
    return list(np.array(rows, np.intp)[kept].tolist())

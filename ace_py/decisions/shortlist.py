"""Bounds the memory that scoring a large pool takes."""

import numpy as np

from ace_py.decisions.coin import generator
from ace_py.decisions.records import Records
from ace_py.maths.arrays import Ints

CACHE_SIZE = 2**26
"""Observations x arms x candidates. A pool that needs more is scored through a seeded shortlist."""


class Shortlist:
    """The pool's rows that are scored: all of them if the cache allows, else a seeded sample."""

    def __init__(self, seed: int, records: Records, arms: int) -> None:
        self._seed, self._records, self._arms = seed, records, arms
        self._made_for = (-1, -1)

    def rows(self) -> Ints:
        """It changes only when the pool does, or when the number of used units passes a power of two."""
        records = self._records
        capacity = max(256, 1 << (len(records.enrolled) + len(records.withdrawn)).bit_length())
        if self._made_for != (capacity, records.size):
            self._made_for = (capacity, records.size)
            self._rows = np.flatnonzero(records.member[: records.size])
            # Half as many again as can have been used, so that the list never runs out before the pool.
            room = max(CACHE_SIZE // (self._arms * capacity), capacity + capacity // 2)
            if len(self._rows) > room:
                self._rows = np.sort(
                    generator(self._seed, capacity, "shortlist").choice(self._rows, room, replace=False)
                )
        return self._rows

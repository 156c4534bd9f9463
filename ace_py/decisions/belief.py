"""Keeps the posterior in step with the records: when to refit, which candidates to track, and what to condition on."""

import hashlib
from typing import Any

import numpy as np

from ace_py.decisions.coin import draw_arm
from ace_py.decisions.design import Design
from ace_py.decisions.records import UNKNOWN_ARM, Records, Units
from ace_py.decisions.sources import comparable_rows, levels_of, sources_of
from ace_py.decisions.weighting import Weighting
from ace_py.errors import AceError
from ace_py.maths.arrays import Floats, Ints
from ace_py.maths.estimands import Target
from ace_py.maths.posterior import Posterior
from ace_py.maths.prior import Sample
from ace_py.maths.process import Process
from ace_py.maths.representatives import representatives
from ace_py.maths.scaling import Scaling
from ace_py.maths.separate import SeparateGP

Fit = dict[str, Any]
"""Plain JSON: the model's `parameters`, the covariates' `scaling`, the `count` and `digest` of the outcomes used."""

SCORING_POINTS = 1024
"""A larger population is stood for by this many points in the scores."""
LEAST_OUTCOMES = 2
"""In each arm, for a fit."""
ARRIVALS_REFIT = 10
"""With no growth asked for, arrivals are refitted after this many outcomes, as in the authors' scripts."""


def population_of(records: Records, population: Units | None) -> Units:
    """The named population, else the pool or the arrivals, else the units that were added."""
    return records.units(records.population_rows()) if population is None else population


def sample_of(
    records: Records, design: Design, scaling: Scaling, rows: list[int], fitted: int | None = None, awaits: bool = False
) -> Sample:
    """The outcomes at the reference's level, as the first `fitted` rows show it.

    If the study `awaits` outcomes of its own, no added source can stand for the design. The paper's model has no
    levels, so that a warm-up which is added gives R's numbers.
    """
    x, arm, y = scaling(records.x[rows]), records.arm[rows], records.outcome[rows]
    if not records.added or isinstance(design.gp, SeparateGP):
        return Sample(x, arm, y, len(design.arms), design.binary)
    source = records.source[rows] if awaits else sources_of(records, rows)
    if not design.binary:
        y = y - levels_of(records, rows[:fitted])[records.source[rows]]
    return Sample(x, arm, y, len(design.arms), design.binary, source if source.any() else None)


class Belief:
    """Everything here follows from the records and `fit`, so a reopened study believes the same."""

    def __init__(self, design: Design, seed: int, records: Records, population: Units | None) -> None:
        self.design, self.seed, self.records, self.population = design, seed, records, population
        self.fit: Fit | None = None
        self._rows: Ints = np.empty(0, np.intp)
        """The rows at which the posterior is kept."""
        self.reset()

    def reset(self) -> None:
        """Drop all that is cached, since the records or the fit changed in more than their length."""
        self._process: Process | None = None
        self._posterior: Posterior | None = None
        self._held: list[int] = []
        """The rows that the process is conditioned on: `_settled` with outcomes, then pending ones."""
        self._settled = self._settled_size = 0

    def units_added(self) -> None:
        self._posterior = None
        if self.fit is None:
            self.reset()

    def refit_if_due(self) -> None:
        design, records, fit = self.design, self.records, self.fit
        rows = self._told()
        if fit is not None and self._process is None and fit["digest"] != self._digest(fit["count"]):
            fit = self.fit = None
        counts = np.bincount(records.arm[rows], minlength=len(design.arms)) if records.added else records.outcome_counts
        if counts.min() < LEAST_OUTCOMES and not getattr(design.gp, "fixed", None):
            return
        told = len(rows)
        if fit is not None and not (records.added and records.source[rows[fit["count"] :]].any()):
            assert design.refit_growth is not None
            wait = design.refit_growth * fit["count"] or (1 if design.chooses else ARRIVALS_REFIT)
            if told < fit["count"] + wait:
                return
        scaling = self._current_scaling()
        same_columns = fit is not None and Scaling(**fit["scaling"]).columns == scaling.columns
        previous = fit["parameters"] if fit is not None and same_columns else None
        parameters = design.gp.fit(sample_of(records, design, scaling, rows), previous)
        self.fit = {
            "count": told,
            "digest": self._digest(told),
            "scaling": scaling.settings(),
            "parameters": parameters,
        }
        self.reset()

    def process(self) -> Process:
        """Conditioned on every outcome, and on every pending unit as if its outcome were what is expected."""
        records, told = self.records, self._told()
        if self._process is None or (self.design.binary and self.fit is not None and len(told) > self._settled):
            self._build()
        assert self._process is not None
        # A bandit draws from what is known: counting a large batch as seen would make it sure of a guess.
        draws = self.design.scenario == "bandit" and self.design.procedure.rule is not None
        waiting = told[self._settled :] + ([] if draws else list(records.pending))
        held = len(self._held) - self._settled
        if held and (len(told) > self._settled or waiting[:held] != self._held[self._settled :]):
            (self._posterior or self._process).rewind(self._settled_size)
            del self._held[self._settled :]
            held = 0
        if len(told) > self._settled:
            held = len(told) - self._settled
            self._condition(told[self._settled :], self.fit is not None)
            self._settled, self._settled_size = len(told), len(self._process)
        if waiting[held:]:
            self._condition(waiting[held:], False)
        return self._process

    def posterior(self, rows: Ints) -> Posterior:
        """The posterior at these rows. It is kept, and updated in place, while the same array is passed."""
        if self._posterior is not None and rows is not self._rows:
            self._posterior = None
        process = self.process()
        if self._posterior is None:
            units = self.records.units(rows)
            self._rows, self._posterior = rows, Posterior(process, self.scaling(units.x), self._target())
            has_propensity = not self.design.assigns or self.design.propensity is not None
            self.propensity: Floats | None = self._weighting.propensity(units) if has_propensity else None
        return self._posterior

    def _told(self) -> list[int]:
        """The outcomes that steer the design. Where it assigns, a source of one arm would only skew the allocation."""
        records, design = self.records, self.design
        if not records.added or not design.procedure.fits:
            return records.told
        if isinstance(design.gp, SeparateGP) and not self._has_own_units:
            return records.told
        if design.assigns or isinstance(design.gp, SeparateGP):
            return comparable_rows(records, records.told)
        return records.told

    @property
    def _has_own_units(self) -> bool:
        return len(self.records.enrolled) > self.records.added

    def _build(self) -> None:
        fit, records = self.fit, self.records
        self.reset()
        self.scaling = self._current_scaling() if fit is None else Scaling(**fit["scaling"])
        # Without a fit the outcomes have no scale, so they count only as pending units do.
        known = [] if fit is None else self._told()
        count = 0 if fit is None else fit["count"]
        sample = sample_of(records, self.design, self.scaling, known, count, self._has_own_units)
        if fit is None:
            prior = self.design.gp.guess(self.scaling(records.x[: records.size]), sample.arms, sample.binary)
        else:
            prior = self.design.gp.prior(fit["parameters"], sample)
        fitted = comparable_rows(records, known[:count])
        self._weighting = Weighting(self.design, records.x[fitted], records.arm[fitted])
        self._process, self._held, self._settled = Process(prior, sample), list(known), len(known)
        self._settled_size = len(known)

    def _condition(self, rows: list[int], with_outcomes: bool) -> None:
        records = self.records
        self._held += rows
        if records.added and self.design.procedure.fits and self.design.assigns:
            rows = [row for row in rows if not records.source[row]]  # Until there is a fit, they have no level.
            if not rows:
                return
        arm = records.arm[rows]
        if not with_outcomes and len(unknown := np.flatnonzero(arm == UNKNOWN_ARM)):
            # An arm that is yet to be observed is guessed by a seeded draw from the propensity.
            guessed = np.array(rows)[unknown]
            chances = self._weighting.propensity(records.units(guessed))
            arm[unknown] = [
                draw_arm(self.seed, row, np.array([1 - e, e]), "guess") for row, e in zip(guessed, chances, strict=True)
            ]
        assert self._process is not None
        y = records.outcome[rows] if with_outcomes else None
        if self._posterior is not None and len(rows) == 1:
            index = int(self._rows.searchsorted(rows[0]))
            if index < len(self._rows) and self._rows[index] == rows[0]:
                return self._posterior.condition_on_candidate(index, arm[0], None if y is None else y[0])
        (self._posterior or self._process).condition(self.scaling(records.x[rows]), arm, y)

    def _target(self) -> Target:
        population = population_of(self.records, self.population)
        try:
            weights = self._weighting.weights(population)
        except AceError:
            if not self.design.estimates_propensity and (self.design.chooses or self.population is not None):
                raise
            # An early estimate of the propensity, or the first few arrivals, may give no unit any weight yet.
            weights = np.full(len(population), 1 / len(population))
        x = self.scaling(population.x)
        rows, weights = representatives(x, weights, SCORING_POINTS)
        return Target(x[rows], weights, self.design.contrast_matrix)

    def _current_scaling(self) -> Scaling:
        return Scaling.of(self.records.x[: self.records.size], self.design.gp.standardises)

    def _digest(self, count: int) -> str:
        rows, records = self._told()[:count], self.records
        used = np.column_stack([rows, records.arm[rows], records.outcome[rows]]).astype("<f8")
        return f"{records.x.shape[1]}:{records.rescreenings}:{hashlib.sha256(used.tobytes()).hexdigest()[:16]}"

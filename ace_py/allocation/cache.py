"""Keeps the posterior in step with the data: when to refit, which candidates to track, and what to condition on."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ace_py.allocation.base import LEAST_OUTCOMES
from ace_py.allocation.coin import draw_arm
from ace_py.data.data import Data, Revision
from ace_py.data.sources import comparable_runs, sample_of
from ace_py.data.tables import UNKNOWN_ARM
from ace_py.design.design import Design
from ace_py.estimators.propensity import Weighting
from ace_py.gp.linalg import Floats, Ints, one_thread
from ace_py.gp.low_rank import EXACT_UP_TO, LowRankFit
from ace_py.gp.posterior import Posterior
from ace_py.gp.prior import Model, Sample, guessed_prior
from ace_py.gp.process import Process, Target
from ace_py.gp.scaling import Scaling, representatives
from ace_py.models.scored import with_score

Fit = dict[str, Any]
"""Plain JSON: the model's `parameters`, the covariates' `scaling`, the `count` and `digest` of the outcomes used."""

SCORING_POINTS = 1024
"""A larger population is stood for by this many points in the scores, or twice as many where noise is slight."""
LOW_RANK_BLOCK = 256
ARRIVALS_REFIT = 10
"""With no growth asked for, arrivals are refitted after this many outcomes, as in the authors' scripts."""


@dataclass
class _Conditioned:
    """A process at one revision of the data. Its first `settled` observations have outcomes; the rest are pending."""

    process: Process
    scaling: Scaling
    weighting: Weighting
    revision: Revision
    settled: int
    absorbed: int
    """The outcomes before those, which a low-rank posterior has taken in."""
    posterior: Posterior | None = None
    rows: Ints = field(default_factory=lambda: np.empty(0, np.intp))
    """Where the posterior is kept."""
    propensity: Floats | None = None
    pending: list[int] = field(default_factory=list)
    """The runs of the observations after `settled`."""


class PosteriorCache:
    """Everything here follows from the data and `fit`, so a reopened study has the same posterior."""

    def __init__(self, design: Design, seed: int, data: Data, fit: Fit | None = None) -> None:
        self._design, self._model, self._seed, self._data = design, design.outcome_model, seed, data
        self.fit = fit
        self._kept: _Conditioned | None = None
        self._scaling: tuple[tuple[int, int], Scaling] | None = None
        self._subjects: tuple[object, Ints, tuple[Floats, Target]] | None = None

    def at(self, rows: Ints, fitted: bool) -> tuple[Posterior, Floats | None]:
        """The posterior at these rows, updated in place while they stay the same, and their propensities."""
        if self._kept is not None and not np.array_equal(rows, self._kept.rows):
            self._kept.posterior = None
        before = self._kept.posterior if self._kept and self._kept.process.prior.independent_arms else None
        kept, design = self._current(fitted), self._design
        if kept.posterior is None:
            kept.rows, (x, target) = rows, self._subject(kept, rows)
            has_propensity = not design.assigns or design.propensity is not None
            kept.propensity = kept.weighting.propensity(self._data.units.take(rows)) if has_propensity else None
            kept.posterior = Posterior(kept.process, x, target, self._observed(kept, x), before)
        return kept.posterior, kept.propensity

    def rebuild(self) -> None:
        """Conditions afresh, to the same digits as a reopened study. The prior's costly sums over the pool are kept."""
        old, self._kept = self._kept, None
        is_plug_in = self._model.settings() is None  # Its prior may change with the sample.
        if old is None or old.posterior is None or old.absorbed or old.revision != self._data.revision or is_plug_in:
            return
        with one_thread(len(self._data.runs)):
            kept = replace(self._current(fitted=False), rows=old.rows, propensity=old.propensity)
            old.posterior.restart(kept.process, self._observed(kept, old.posterior.x))
        self._kept = replace(kept, posterior=old.posterior)

    def freshen(self) -> None:
        """Refits after a quarter of the usual wait."""
        self._current(fitted=True, patience=0.25)

    def process(self, rows: Ints) -> tuple[Process, Floats]:
        """The fitted process, and these units' covariates as it sees them."""
        kept = self._current(fitted=True)
        return kept.process, kept.scaling(self._data.x[rows])

    def predict(self, row: int) -> tuple[Floats, Floats]:
        """The mean (K,) and covariance (K, K) of the arms' expected outcomes at one unit."""
        with one_thread(len(self._data.runs)):
            kept = self._current(fitted=True)
            mean, covariance = kept.process.predict(kept.scaling(self._data.x[[row]]))
        return mean[:, 0], covariance[:, :, 0]

    def _current(self, fitted: bool, patience: float = 1.0) -> _Conditioned:
        """Conditioned on every outcome, and on every pending unit as if its outcome were what is expected."""
        data, now = self._data, self._data.revision
        then = Revision() if self._kept is None else self._kept.revision
        if then.rewrites != now.rewrites or (then.units < now.units and self.fit is None):
            self._kept = None
        refitted = self._refit_if_due(patience) if fitted else None
        kept, self._kept = self._kept, None  # An error on the way then leaves nothing half updated.
        completed = [] if kept is None else data.completed[then.completed :]
        has_news = kept is not None and self.fit is not None and bool(completed or then.updates < now.updates)
        # The levels of added sources are found from all the responses at once.
        levels = data.added and (data.family.pooled or not data.family.likelihood.conjugate)
        if kept is None or (
            has_news and (levels or self._absorbed() != kept.absorbed or (kept.absorbed and data.family.pooled))
        ):
            kept, enrolled, has_news = self._build(None if data.added else refitted), self._unseen(), False
            # Without a fit the outcomes have no scale, so they count only as pending units do.
            completed = self._completed() if self.fit is None else []
        else:
            enrolled = list(range(then.runs, now.runs))
        if kept.revision.units < now.units:
            kept.posterior = None  # The population has grown.
        restates = has_news and data.family.pooled
        if completed and self._is_next_in_line(kept, enrolled, completed):
            kept.settled, restates = kept.settled + len(completed), True
        elif completed:
            enrolled = self._unseen()
            if len(kept.process) > kept.settled:
                (kept.posterior or kept.process).rewind(kept.settled)
            self._condition(kept, completed, self.fit is not None)
            kept.settled = len(kept.process)
        if enrolled and self._design.allocator.counts_pending:
            self._condition(kept, enrolled, False)
        kept.pending = self._unseen() if self._design.allocator.counts_pending else []
        if restates:
            (kept.posterior or kept.process).restate(data.response(data.completed))
        kept.revision, self._kept = now, kept
        return kept

    def _unseen(self) -> list[int]:
        """The pending runs, and the assigned ones that were lost. To make up for those would set the arms apart."""
        data = self._data
        if not (data.dropped and self._design.assigns and self._design.allocator.counts_pending):
            return list(data.pending)
        return list(np.flatnonzero(data.runs.randomised & ~data.known()).tolist())

    def _is_next_in_line(self, kept: _Conditioned, enrolled: list[int], completed: list[int]) -> bool:
        """Whether these are the first pending observations, and their outcomes change no covariance."""
        data = self._data
        plain = self.fit is not None and data.family.likelihood.conjugate and not (data.added or kept.absorbed)
        in_order = (kept.pending + enrolled)[: len(completed)] == completed
        return plain and self._design.assigns and bool(kept.pending) and in_order

    def _refit_if_due(self, patience: float) -> tuple[Scaling, Sample] | None:
        """Gives what the model was fitted to, if it was."""
        design, data, fit, runs = self._design, self._data, self.fit, self._completed()
        if fit is not None and self._kept is None and fit["digest"] != self._digest(runs[: fit["count"]]):
            fit = self.fit = None
        counts = np.bincount(data.runs.arm[runs], minlength=data.arms) if data.added else data.outcome_counts
        if counts.min() < LEAST_OUTCOMES and not self._model.is_fixed:
            return None
        if fit is not None and not (data.added and data.runs.source[runs[fit["count"] :]].any()):
            assert design.refit_growth is not None
            wait = patience * design.refit_growth * fit["count"] or (1 if design.chooses else ARRIVALS_REFIT)
            if len(runs) + data.updates < fit["count"] + fit.get("updates", 0) + wait:
                return None
        if self._scaling is None or self._scaling[0] != (len(data.units), data.units.recodings):
            self._scaling = (len(data.units), data.units.recodings), self._model.scaling(data.x)
        scaling = self._scaling[1]
        same_columns = fit is not None and Scaling(**fit["scaling"]).columns == scaling.columns
        previous = fit["parameters"] if fit is not None and same_columns else None
        parameters = self._scored(scaling).fit(sample := sample_of(data, self._model, scaling, runs), previous)
        self.fit = {
            "count": len(runs),
            "digest": self._digest(runs),
            "scaling": scaling.settings(),
            "parameters": parameters,
            **({"updates": data.updates} if data.updates else {}),
        }
        self._kept = None
        return scaling, sample

    def _completed(self) -> list[int]:
        """The outcomes that steer the design. Where it assigns, a source of one arm would only skew the allocation."""
        data, design = self._data, self._design
        if not (data.added and design.allocator.fits):
            return data.completed
        skews = design.assigns if self._model.levels_sources else self._has_own_units
        return comparable_runs(data, data.completed) if skews else data.completed

    def _absorbed(self) -> int:
        """How many outcomes a low-rank posterior stands for. It takes them in by the block, and the rest one by one."""
        if self.fit is None or len(self._data.completed) <= EXACT_UP_TO or not self._model.has_low_rank:
            return 0
        known = len(self._completed())
        absorbed: int = known - (known - self.fit["count"]) % LOW_RANK_BLOCK
        return absorbed if absorbed > EXACT_UP_TO else 0

    @property
    def _has_own_units(self) -> bool:
        return len(self._data.runs) > self._data.added

    def _build(self, refitted: tuple[Scaling, Sample] | None) -> _Conditioned:
        fit, data, model = self.fit, self._data, self._model
        everyone = data.x
        known, count = ([], 0) if fit is None else (self._completed(), fit["count"])
        # Stand-ins are found together at a refit, and then one at a time, so that the earlier ones stay as they are.
        absorbed = self._absorbed()
        together = absorbed or (len(known) if data.family.likelihood.conjugate or data.added else count)
        if refitted is None:
            scaling = model.scaling(everyone) if fit is None else Scaling(**fit["scaling"])
            refitted = scaling, sample_of(data, model, scaling, known[:together], count, self._has_own_units)
        scaling, sample = refitted
        if fit is None:
            prior = guessed_prior(model, scaling(everyone), data.arms, sample.likelihood)
        else:
            prior = self._scored(scaling).prior(fit["parameters"], sample).for_decisions()
        fitted = np.array(comparable_runs(data, known[:count]), np.intp)
        weighting = Weighting(self._design, data.x_of(fitted), data.runs.arm[fitted])
        process = LowRankFit(prior, sample).process if absorbed else Process(prior, sample)
        if later := known[together:]:
            process.condition(scaling(data.x_of(later)), data.runs.arm[later], data.response(later))
        return _Conditioned(process, scaling, weighting, data.revision, len(process), absorbed)

    def _condition(self, kept: _Conditioned, runs: list[int], with_outcomes: bool) -> None:
        data, design = self._data, self._design
        if data.added and design.allocator.fits and design.assigns:
            runs = [
                run for run in runs if not data.runs.source[run]
            ]  # Until there is a fit, added units have no level.
            if not runs:
                return
        rows, arm = data.runs.row[runs], data.runs.arm[runs]
        if not with_outcomes and len(unknown := np.flatnonzero(arm == UNKNOWN_ARM)):
            # An arm that is yet to be observed is guessed by a seeded draw from the propensity.
            guessed = rows[unknown]
            chances = kept.weighting.propensity(data.units.take(guessed))
            arm[unknown] = [
                draw_arm(self._seed, row, np.array([1 - e, e]), "guess")
                for row, e in zip(guessed, chances, strict=True)
            ]
        y = data.response(runs) if with_outcomes else None
        if kept.posterior is not None and len(runs) == 1:
            index = int(kept.rows.searchsorted(rows[0]))
            if index < len(kept.rows) and kept.rows[index] == rows[0]:
                return kept.posterior.condition_on_candidate(index, arm[0], None if y is None else y[0])
        (kept.posterior or kept.process).condition(kept.scaling(data.x_of(runs)), arm, y)

    def _scored(self, scaling: Scaling) -> Model:
        return with_score(self._model, scaling) if self._data.units.score else self._model

    def _subject(self, kept: _Conditioned, rows: Ints) -> tuple[Floats, Target]:
        """The candidates as the model sees them, and the target. Most refits leave both as they were."""
        points = SCORING_POINTS * (1 + kept.process.prior.has_slight_noise())
        weighting = None if self._design.estimand_name == "ate" else kept.weighting
        key = kept.scaling, kept.revision.rewrites, kept.revision.units, points, weighting
        if self._subjects is None or self._subjects[0] != key or not np.array_equal(rows, self._subjects[1]):
            self._subjects = key, rows, (kept.scaling(self._data.x[rows]), self._target(kept, points))
        return self._subjects[2]

    def _observed(self, kept: _Conditioned, x: Floats) -> Ints | None:
        """The observations' places among the candidates `x`, if all of them are there."""
        if not len(x) >= len(kept.process) > 0:
            return None
        places = kept.rows.searchsorted(self._data.runs.row[self._data.completed + kept.pending])
        places = np.minimum(places, len(x) - 1)
        return places if np.array_equal(x.take(places, axis=0), kept.process.x) else None

    def _target(self, kept: _Conditioned, points: int) -> Target:
        design, population = self._design, self._data.units.population()
        # An early estimate of the propensity, or the first few arrivals, may give no unit any weight yet.
        is_early = design.estimates_propensity or not (design.chooses or self._data.units.given_population is not None)
        weights = kept.weighting.weights(population, else_equal=is_early)
        x = kept.scaling(population.x)
        rows, weights = representatives(x, weights, points)
        return Target(x[rows], weights, design.contrast_matrix)

    def _digest(self, runs: list[int]) -> str:
        data, places = self._data, np.array(runs, np.intp)
        used = np.empty((len(runs), 2 + len(data.family.columns)), "<f8")
        used[:, 0], used[:, 1] = data.runs.row[places], data.runs.arm[places]
        used[:, 2:] = data.measurements.values[data.runs.settled[places], : len(data.family.columns)]
        return f"{data.x.shape[1]}:{data.units.recodings}:{hashlib.sha256(used.tobytes()).hexdigest()[:16]}"

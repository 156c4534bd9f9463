"""A model with a prognostic score: the arms share a slope on the score, and the model explains what that leaves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ace_py.gp.linalg import Floats, Ints
from ace_py.gp.prior import Columns, Model, Parameters, Prior, Sample
from ace_py.gp.scaling import Scaling
from ace_py.models.prognosis import within

SLOPE_SPREAD = 1.0
"""The prior standard deviation of the slope, in the outcome's standard deviations for one of the score's."""


def with_score(model: Model, scaling: Scaling) -> Model:
    """For covariates whose last column is the score, unless the `scaling` drops that as constant."""
    kept = scaling.columns[0]
    return ScoredModel(model, sum(kept) - 1) if model.takes_slope and kept[-1] else model


@dataclass(frozen=True)
class ScoredModel(Model):
    """`model`, for points whose `column` is the score. The slope is the study's own to learn, sign and all."""

    model: Model
    column: int

    def fit(self, sample: Sample, previous: Parameters | None) -> Parameters:
        score = sample.x[:, self.column]
        centre, spread = float(score.mean()), float(score.std()) or 1.0
        slope = SLOPE_SPREAD * sample.likelihood.centre_and_scale(sample.y)[1] / spread
        if sample.likelihood.conjugate:
            # The model's priors are in the outcome's standard deviations, so it should see only what is left.
            centred = within(score, sample.arm)
            fitted = centred @ sample.y / (centred @ centred + 0.1 * spread**2)
            sample = replace(sample, y=sample.y - fitted * (score - centre))
        parameters = self.model.fit(sample, previous and _own(previous))
        if "tuned" in parameters:
            parameters["tuned"] += 1 / len(score)
        return parameters | {"score": [centre, slope]}

    def prior(self, parameters: Parameters, sample: Sample) -> Prior:
        return ScoredPrior(self.model.prior(_own(parameters), sample), self.column, *parameters["score"])

    def hyperparameters(
        self, parameters: Parameters, sample: Sample, arms: Sequence[str], columns: Columns
    ) -> dict[str, Any]:
        found = self.model.hyperparameters(_own(parameters), sample, arms, columns)
        if self.model.is_the_papers:  # Its values are by arm, in the form that it takes back.
            return found
        (centre, slope), scale = parameters["score"], float(columns.scales[self.column])
        score = {"centre": float(columns.centres[self.column]) + scale * centre, "slope_variance": (slope / scale) ** 2}
        return {"score": score} | found

    def guess(self, x: Floats, arms: int, binary: bool) -> Prior:
        return self.model.guess(x, arms, binary)


def _own(parameters: Parameters) -> Parameters:
    return {name: value for name, value in parameters.items() if name != "score"}


class ScoredPrior(Prior):
    """`prior` plus a first component, slope^2 (s - centre) (s' - centre), that every arm shares."""

    def __init__(self, prior: Prior, column: int, centre: float, slope: float) -> None:
        self.rest, self._column, self.centre, self.slope = prior, column, centre, slope
        self.couplings = np.concatenate([np.ones_like(prior.couplings[:1]), prior.couplings])
        self.mean, self.noise, self.covers_mean = prior.mean, prior.noise, prior.covers_mean
        self.scale, self.drift, self.group_spread = prior.scale, prior.drift, prior.group_spread

    def has_slight_noise(self) -> bool:
        return self.rest.has_slight_noise()

    def for_decisions(self) -> Prior:
        return ScoredPrior(self.rest.for_decisions(), self._column, self.centre, self.slope)

    def variations(self) -> list[tuple[float, Prior]]:
        own = self._column, self.centre, self.slope
        return [
            (weight, self if prior is self.rest else ScoredPrior(prior, *own))
            for weight, prior in self.rest.variations()
        ]

    def embed(self, x: Floats) -> Floats:
        return np.column_stack([self.rest.embed(x), self.slope * (x[:, self._column] - self.centre)])

    def mean_at(self, x: Floats) -> Floats:
        return self.rest.mean_at(x[:, :-1])

    def kernels(self, x: Floats, y: Floats, components: slice) -> Floats:
        start, stop, _ = components.indices(len(self.couplings))
        parts = [np.outer(x[:, -1], y[:, -1])[None]] if start == 0 else []
        if stop > 1:
            parts.append(self.rest.kernels(x[:, :-1], y[:, :-1], slice(max(start - 1, 0), stop - 1)))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def diagonals(self, x: Floats) -> Floats:
        return np.vstack([x[:, -1] ** 2, self.rest.diagonals(x[:, :-1])])

    def cross(self, x: Floats, arm: Ints, y: Floats) -> Floats:
        return self.rest.cross(x[:, :-1], arm, y[:, :-1]) + np.outer(x[:, -1], y[:, -1])[:, None]

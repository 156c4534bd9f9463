"""What a learned policy gains over the reference arm, by cross-fitted AIPW.

Each fold's units get the arms that a model of the other folds chooses. Every outcome both teaches and judges, which
correlates the folds wherever the choice is unsure. So the variance has a second part, from the jackknife variance of
each unit's choice.
"""

from dataclasses import replace

import numpy as np

from ace_py.data.analysis_set import AnalysisSet
from ace_py.errors import TooFewOutcomes, Unavailable
from ace_py.estimators.aipw import CalibratedMeans, Predictions
from ace_py.estimators.model import fitted_model
from ace_py.estimators.registry import AIPW
from ace_py.estimators.visits import completed
from ace_py.gp.inference import Estimate
from ace_py.gp.linalg import Floats, Ints
from ace_py.inference.effects import Contrasts, Effect, effects_of
from ace_py.inference.intervals import intervals
from ace_py.inference.means import Fit
from ace_py.inference.scales import DIFFERENCE
from ace_py.outcomes import CONTINUOUS

FOLDS = 5


def policy_value(analysis: AnalysisSet, sign: float, share: float, level: float) -> Effect:
    """The mean outcome of the randomised units under the policy, less that under the first arm."""
    _check(analysis)
    runs = completed(analysis.randomised)
    fold, places = _folds(analysis.randomised), np.arange(len(runs))
    taught = (analysis.take(~np.isin(analysis.run, runs.run[fold == each])) for each in range(FOLDS))
    means = analysis.once(
        policy_value, lambda: np.array([fitted_model(each).predict(runs.x) for each in (*taught, analysis)])
    )
    choices = np.array([chosen_arms(sign * each, share) for each in means])
    change, held_out = choices[fold, places] - np.eye(runs.arms)[0], means[fold, places]
    doubt = (FOLDS - 1) * ((choices[:-1] - choices[-1]) ** 2).mean(axis=0)
    residual = runs.y - held_out[places, runs.arm]
    gain, second = (_corrected(runs, each, residual) for each in (change, np.sqrt(doubt)))
    value, variance = (change * held_out).sum(axis=1).mean() + gain.value, gain.variance + second.variance
    contrast = np.eye(runs.arms)[[1]] - np.eye(runs.arms)[0]
    found = intervals(Estimate(value, variance, gain.df), contrast, runs.family, level)
    if (choices[..., 0] == 1).all():  # The policy is the reference arm itself.
        found = found._replace(se=np.zeros(1), lower=np.zeros(1), upper=np.zeros(1))
    names = Contrasts([f"policy - {runs.design.arms[0]}"], contrast)
    (effect,) = effects_of(Fit(AIPW, runs, CalibratedMeans(runs)), found, names, level, DIFFERENCE)
    treated = 1 - choices[-1, :, 0].mean()
    return replace(effect, estimand="gain", population=f"{effect.population}, of whom the policy treats {treated:.0%}")


def chosen_arms(means: Floats, share: float) -> Floats:
    """Each unit's chance of each arm (units, arms), where higher `means` are better.

    Those that gain most over the first arm leave it, up to the `share`. Equal gains have equal chances.
    """
    gain, arms = means.max(axis=1) - means[:, 0], np.eye(means.shape[1])
    _, place, counts = np.unique(-gain, return_inverse=True, return_counts=True)
    treated = np.clip((share * len(gain) - (counts.cumsum() - counts)) / counts, 0, 1)[place]
    return np.asarray(arms[0] + treated[:, None] * (arms[means.argmax(axis=1)] - arms[0]))


def _corrected(runs: AnalysisSet, coefficients: Floats, residual: Floats) -> Estimate:
    """The mean over the runs of their `coefficients` (runs, arms) times the residual that each arm would leave."""
    y = coefficients[np.arange(len(runs)), runs.arm] * residual
    weighted = replace(runs, family=CONTINUOUS, values=y[:, None], y=y)
    return CalibratedMeans(weighted, Predictions(runs.run, 0 * coefficients)).linear(np.ones((1, runs.arms)))


def _folds(runs: AnalysisSet) -> Ints:
    """Each arm's units with outcomes, or whole clusters, are dealt out in turn."""
    group = np.arange(len(runs)) if runs.group is None else runs.group
    _, first, place = np.unique(group, return_index=True, return_inverse=True)
    known, arm = np.bincount(place, runs.known) > 0, runs.arm[first]
    if (counts := np.bincount(arm[known], minlength=runs.arms)).min() < FOLDS:
        raise TooFewOutcomes(
            f"A policy's value needs outcomes from {FOLDS} randomised {'units' if runs.group is None else 'clusters'} "
            f"in each arm, and {runs.design.arms[int(counts.argmin())]!r} has {counts.min()}."
        )
    return np.asarray(np.lexsort((arm, known)).argsort()[place] % FOLDS)


def _check(analysis: AnalysisSet) -> None:
    design = analysis.design
    if reason := design.not_a_trial or AIPW.unavailable(design):
        raise Unavailable(f"{reason.rstrip('.')}. A policy's value needs a randomised trial.")
    if analysis.family.pooled:
        raise Unavailable(f"A policy's value needs a continuous or binary outcome, not a {analysis.family.name} one.")
    if design.estimand != "ate" or design.weights or analysis.population_rows is None:
        raise Unavailable("A policy's value counts the randomised units alike, so it honours no weights or population.")

"""Level 3: our own maximum likelihood fits beside DiceKriging's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ace_py.gp.prior import Parameters, Sample
from ace_py.gp.process import Process
from ace_py.models.separate import SeparateGP
from validation.checks import COLD_FITS, LIKELIHOOD_SLACK, WARM_FITS, Check, compare
from validation.replay import snapshot_of
from validation.runs import Fit, Run
from validation.snapshot import fixed_model


def log_likelihood(model: SeparateGP, parameters: Parameters, sample: Sample, arm: int) -> float:
    """Eq. 3 for one arm, from the engine's own factorisation."""
    rows = sample.arm == arm
    own = replace(sample, x=sample.x[rows], arm=sample.arm[rows], y=sample.y[rows])
    process = Process(model.prior(parameters, own), own)
    return float(-0.5 * (process.residual**2 + np.log(2 * np.pi * process.factor.diagonal() ** 2)).sum())


def check_arm(
    sample: Sample, arm: int, fits: Sequence[Fit], ours: dict[str, Parameters], condition: float, where: str
) -> Iterator[Check]:
    """That we compute R's likelihood at R's values, and how far each of `ours`, by quantity, falls short of it."""
    theirs, where = fits[arm].log_likelihood, f"{where}, arm {arm}"
    assert theirs is not None
    at_theirs = log_likelihood(fixed_model(fits), {}, sample, arm)
    yield compare("log-likelihood at R's values", at_theirs, theirs, condition, where, scale=(sample.arm == arm).sum())
    for quantity, parameters in ours.items():
        shortfall = theirs - log_likelihood(SeparateGP(), parameters, sample, arm)
        yield Check(quantity, shortfall, LIKELIHOOD_SLACK, condition, where)


def check_fits(run: Run) -> Iterator[Check]:
    """Each arm's data set counts once, when R first fits it, although R fits it again while the other arm grows."""
    model, warm, counts = SeparateGP(), None, np.zeros(2, np.intp)
    for step in run.steps:
        if step.fits[0].log_likelihood is None:
            continue
        sample = snapshot_of(run, step.size).sample
        ours = {COLD_FITS: model.fit(sample, None)}
        if warm is not None:
            ours[WARM_FITS] = model.fit(sample, warm)
        warm = ours.get(WARM_FITS, ours[COLD_FITS])
        earlier, counts = counts, np.bincount(sample.arm)
        for arm in np.flatnonzero(counts > earlier).tolist():
            yield from check_arm(sample, arm, step.fits, ours, step.condition, f"{run.case.name}, {step.size} units")

"""Scoring candidates from a fitted model, beside BoTorch."""

from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from ace_py.allocation import acquisitions
from ace_py.gp.posterior import Posterior
from ace_py.gp.prior import Sample
from ace_py.gp.process import Process, Target
from ace_py.models.joint import JointGP
from benchmarks.engines import outcome
from benchmarks.markdown import table
from benchmarks.timing import least_seconds

TITLE = "Scoring candidates"
N, POPULATION, COLUMNS = 100, 100, 2
BOTORCH_BATCH = 250


def _ours(process, target, acquisition, candidates):
    return acquisition(Posterior(process, candidates, target), None)


def _botorch(sample, population):
    """One GP for each arm, as in the paper. It scores in batches, which is faster than all at once."""
    import torch
    from botorch.acquisition.active_learning import qNegIntegratedPosteriorVariance
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.models.transforms import Normalize
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.set_num_threads(1)
    criteria = []
    for arm in range(sample.arms):
        rows = sample.arm == arm
        x, y = torch.tensor(sample.x[rows]), torch.tensor(sample.y[rows, None])
        model = SingleTaskGP(x, y, input_transform=Normalize(COLUMNS))
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        criteria.append(qNegIntegratedPosteriorVariance(model, torch.tensor(population)))

    def score(candidates):
        with torch.no_grad():
            return [
                criterion(part)
                for criterion in criteria
                for part in torch.tensor(candidates[:, None]).split(BOTORCH_BATCH)
            ]

    return score


def section():
    rng = np.random.default_rng(1)
    x, population, arm = rng.normal(size=(N, COLUMNS)), rng.normal(size=(POPULATION, COLUMNS)), np.arange(N) % 2
    sample = Sample(x, arm, outcome(x, arm) + rng.normal(0, 0.1, N), 2)
    process = Process(JointGP().prior(JointGP().fit(sample, None), sample), sample)
    target = Target(population, np.full(POPULATION, 1 / POPULATION), np.array([[-1.0, 1.0]]))
    peer, rows = _botorch(sample, population), []
    with threadpool_limits(1):
        for size in (500, 10_000):
            candidates = rng.normal(size=(size, COLUMNS))
            theirs = least_seconds(partial(peer, candidates), 2)
            for method in (acquisitions.imse, acquisitions.ace):
                ours = least_seconds(partial(_ours, process, target, method, candidates), 7)
                times = f"{1000 * ours:.2f}", f"{1000 * theirs:.0f}", f"{theirs / ours:.0f}x"
                rows.append([f"{size:,}", f"`{method.__name__}`", *times])
    return (
        f"CPU milliseconds on one thread to score both arms of every candidate, with nothing cached about them: {N} "
        f"outcomes, {COLUMNS} covariates and a population of {POPULATION}. The peer is "
        "`qNegIntegratedPosteriorVariance` on a GP for each arm.\n\n"
        + table(["Candidates", "Method", "ACE", "BoTorch", "Faster"], rows)
    )

"""Fitting one arm of the paper's model from a cold start, beside other libraries."""

import warnings
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time, sleep

import numpy as np
from threadpoolctl import threadpool_limits

from ace_py.gp.prior import Sample
from ace_py.models.kriging import LENGTHSCALE_BOUNDS
from ace_py.models.separate import SeparateGP
from benchmarks.markdown import table
from benchmarks.r_peer import r_numbers
from validation.fits import log_likelihood

TITLE = "Fitting the paper's model"
DATA_SETS = {50: 10, 200: 3, 800: 1}
"""How many are averaged, at each size."""
SLOW_PEERS_UP_TO = 200
"""DiceKriging and BoTorch would take a minute at the largest size."""
DICE_KRIGING = """
set.seed(1)
for (file in commandArgs(TRUE)) {
  data <- as.matrix(read.table(file))
  cat(seconds(fit <- fit_arm(data[, -1], data[, 1])), sprintf("%.17g", fit$log_likelihood), "\\n")
}
"""


def _data(n, columns, seed):
    rng = np.random.default_rng(seed)
    x = rng.random((n, columns))
    return x, np.sin(4 * x @ (1 / np.arange(1, columns + 1))) + x[:, 0] * x[:, -1] + rng.normal(0, 0.1, n)


def _ours(x, y):
    sample = Sample(x, np.zeros(len(y), np.intp), y, 1)
    fitted = SeparateGP().fit(sample, None)
    return lambda: log_likelihood(SeparateGP(), fitted, sample, 0)


def _pylibkriging(x, y):
    import pylibkriging

    pylibkriging.Optim.set_theta_upper_factor(LENGTHSCALE_BOUNDS[1])
    return pylibkriging.Kriging(y, x, "matern5_2", noise="nugget").logLikelihood


def _scikit_learn(x, y):
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

    kernel = ConstantKernel() * Matern(np.ones(x.shape[1]), LENGTHSCALE_BOUNDS, nu=2.5) + WhiteKernel(0.1)
    with warnings.catch_warnings(action="ignore"):  # It warns of every lengthscale that ends at its bound.
        GaussianProcessRegressor(kernel, normalize_y=True).fit(x, y)
    return lambda: np.nan


def _botorch(x, y):
    import torch
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from gpytorch.kernels import MaternKernel, ScaleKernel
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.set_num_threads(1)
    kernel = ScaleKernel(MaternKernel(ard_num_dims=x.shape[1]))
    model = SingleTaskGP(torch.tensor(x), torch.tensor(y[:, None]), covar_module=kernel)
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    return lambda: np.nan


def _measure(fit, data_sets):
    """Seconds and log-likelihood for each data set."""
    fit(*_data(20, 2, 0))  # Imports are not timed.
    sleep(0.5)  # Nor are BLAS's other threads, which spin for a while after their last work.
    results = []
    with threadpool_limits(1):
        for x, y in data_sets:
            start = process_time()
            likelihood = fit(x, y)
            results.append((process_time() - start, likelihood()))
    return np.array(results)


def _dice_kriging(data_sets):
    with TemporaryDirectory() as folder:
        files = [Path(folder, str(index)) for index in range(len(data_sets) + 1)]
        for file, (x, y) in zip(files, [_data(20, 2, 0), *data_sets], strict=True):
            np.savetxt(file, np.column_stack([y, x]))
        return np.reshape(r_numbers(DICE_KRIGING, *files), (-1, 2))[1:]


def section():
    rows = []
    for (n, count), columns in product(DATA_SETS.items(), (2, 10)):
        data_sets = [_data(n, columns, seed) for seed in range(count)]
        ours, *peers = (_measure(fit, data_sets) for fit in (_ours, _pylibkriging, _scikit_learn))
        if n <= SLOW_PEERS_UP_TO:
            peers += [_dice_kriging(data_sets), _measure(_botorch, data_sets)]
        seconds = [results[:, 0].mean() for results in (ours, *peers)]
        gain = np.min(ours[:, 1] - np.nanmax(peers, axis=0)[:, 1])
        lead = min(seconds[1:]) / seconds[0]
        times = [f"{1000 * value:.{int(value < 0.1)}f}" for value in seconds] + ["not run"] * (5 - len(seconds))
        rows.append((n, columns, *times, f"{lead:.1f}x", f"{gain:+.4f}"))
    header = ["n", "Covariates", "ACE", "pylibkriging", "scikit-learn", "DiceKriging", "BoTorch"]
    return (
        "Mean CPU milliseconds on one thread, over 10, 3 and 1 noisy data sets. The speed is compared with the "
        "fastest peer's, and the log-likelihood with the better of pylibkriging's and DiceKriging's on "
        "each data set. Those two fit the same model, with lengthscales of at most twice the range; scikit-learn and "
        "BoTorch fit their radial Matérn 5/2, so only their times compare."
        f"\n\n{table([*header, 'Faster', 'Least gain in log-likelihood'], rows)}"
    )

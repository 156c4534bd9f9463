"""What the low-rank posterior loses against the exact one."""

import numpy as np

import ace_py as ace
from ace_py.gp.inference import Inference
from ace_py.gp.low_rank import LowRankInference
from ace_py.gp.prior import Sample
from ace_py.gp.process import Target
from benchmarks.markdown import table

TITLE = "Long studies"
N, CASES = 5000, ((2, 0.1), (2, 1.0), (10, 0.3), (10, 1.0), (40, 1.0))


def _row(columns, noise):
    rng = np.random.default_rng(columns)
    x, arm = rng.normal(size=(N, columns)), rng.integers(2, size=N)
    first, second, last = x[:, 0], x[:, 1], x[:, -1]
    effect = 1 + np.tanh(2 * second) / 2
    y = np.sin(first) + first * last / 2 + (last > 0.5) + arm * effect + noise * rng.normal(size=N)
    sample, target = Sample(x, arm, y, 2), Target(x, np.full(N, 1 / N), np.array([[-1.0, 1]]))
    fits = [each(ace.JointGP(), sample) for each in (Inference, LowRankInference)]
    exact, low = (fit.estimand(target, target) for fit in fits)
    pehe = [np.sqrt(np.mean((fit.process.mean(x, target.contrasts)[0] - effect) ** 2)) for fit in fits]
    moved = abs(low.value - exact.value)[0] / exact.variance[0] ** 0.5
    return (
        columns,
        noise,
        f"{moved:.2f}",
        f"{np.sqrt(low.variance / exact.variance)[0]:.3f}",
        f"{pehe[1] / pehe[0]:.2f}",
    )


def section():
    return (
        f"One randomised study of {N:,} units in each row is analysed with the low-rank posterior and with the exact "
        "one, at the same hyperparameters. The outcome has a curve, a step and an interaction, and the effect varies. "
        "An estimate that moves by d standard errors has about sqrt(1 + d^2) times the RMSE.\n\n"
        + table(
            ["Covariates", "Noise", "Move, in standard errors", "Standard error / exact", "Root PEHE / exact"],
            [_row(*case) for case in CASES],
        )
    )

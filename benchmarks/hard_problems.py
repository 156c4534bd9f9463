"""Problems on real covariates whose surfaces are drawn afresh in each replication.

The covariates of IHDP or actg175 are padded to 60 columns with copies whose rows are shuffled, so every column has a
real distribution. Five covariates drive the outcome, and two the effect. Over the table's units, the outcome's mean has
a standard deviation of 1, the effect has a mean of 0.5 and a standard deviation of 0.5, and the noise has one of 0.5.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

import ace_py as ace
from benchmarks.real_data import AFTER_TREATMENT, read

COLUMNS, NOISE = 60, 0.5
TABLES = ("ihdp", "actg175")


@cache
def covariates(table):
    """Standardised: (units, 60)."""
    if table == "ihdp":
        frame = read("ihdp/replicate_01.csv").drop(columns=["id", "y0", "y1", "mu0", "mu1"])
    else:
        frame = read("trials/actg175.csv").drop(columns=["pidnum", "arms", "cd420", "zprior", *AFTER_TREATMENT])
    x, rng = frame.to_numpy(float), np.random.default_rng(0)
    x = np.hstack([x, *(rng.permutation(x) for _ in range(COLUMNS // x.shape[1]))])[:, :COLUMNS]
    return (x - x.mean(axis=0)) / x.std(axis=0)


# A term draws a function of x. It is given the table and two of its columns, of which the first is continuous.


def _step(rng, table, j, k):
    cut = np.quantile(table[:, j], rng.uniform(0.25, 0.75))
    return lambda x: 1.0 * (x[:, j] > cut)


def _curve(rng, table, j, k):
    rate, phase = rng.uniform(0.8, 2), rng.uniform(0, 2 * np.pi)
    return lambda x: np.sin(rate * x[:, j] + phase)


def _line(rng, table, j, k):
    return lambda x: x[:, k]


def _product(rng, table, j, k):
    step, shift = _step(rng, table, j, k), rng.uniform(0, 1)
    return lambda x: step(x) * (np.tanh(x[:, k]) + shift)


def _hinge(rng, table, j, k):
    knot, left = np.quantile(table[:, j], rng.uniform(0.25, 0.75)), rng.uniform(-1, 0.3)
    return lambda x: np.maximum(x[:, j] - knot, left * (x[:, j] - knot))


def _branch(rng, table, j, k):
    step, leaves = _step(rng, table, j, k), rng.standard_normal(4)
    return lambda x: leaves[(2 * step(x) + (x[:, k] > 0)).astype(int)]


KINDS = {
    "steps": (_step, _step, _step, _step, _line),
    "curves": (_curve, _curve, _curve, _curve, _line),
    "products": (_product, _product, _step, _curve, _line),
    "hinges": (_hinge, _hinge, _hinge, _step, _line),
    "trees": (_branch, _branch, _branch, _curve, _line),
    "growth": (_curve, _step, _hinge, _line, _line),
}
"""The outcome's terms. The effect has two more, of the first two forms. `growth` takes the exponential of the sum."""
KEPT_ASIDE = ("hinges", "trees", "growth")
"""These played no part in choosing the model."""


def _standardised(function, table):
    values = function(table)
    centre, spread = values.mean(), values.std() or 1.0
    return lambda x: (function(x) - centre) / spread


def _sum(rng, table, terms, firsts, seconds):
    parts = [_standardised(term(rng, table, j, k), table) for term, j, k in zip(terms, firsts, seconds, strict=True)]
    weights = rng.choice([-1, 1], len(parts)) * rng.uniform(0.4, 1, len(parts))
    return _standardised(lambda x: weights @ [part(x) for part in parts], table)


def _draw(name, kind, rng):
    table = covariates(name)
    continuous = [j for j, column in enumerate(table.T) if len(np.unique(column)) > 10]
    *firsts, own = rng.choice(continuous, 5, replace=False)
    common = [j for j, column in enumerate(table.T) if j not in firsts and np.mean(column > 0) > 0.15]
    last = rng.choice(common)
    # Interactions are among the five covariates. The effect shares one of them, and has one of its own.
    five = [*firsts, last]
    total = _sum(rng, table, KINDS[kind], five, [*five[1:], last] if kind != "growth" else five)
    level = total if kind != "growth" else _standardised(lambda x: np.exp(0.6 * total(x).clip(-3, 3)), table)
    effect = _sum(rng, table, KINDS[kind][:2], [firsts[0], own], [own, firsts[0]])
    return ace.Problem(
        lambda rng, size: table[rng.choice(len(table), size, replace=size > len(table))],
        lambda x: level(x)[:, None] + np.outer(0.5 + 0.5 * effect(x), [0, 1]),
        NOISE,
        name=f"{name} {kind}",
    )


@dataclass(frozen=True)
class Redrawn(ace.Problem):
    """Each replication runs on the problem that `draw` makes from its generator."""

    draw: Callable[[np.random.Generator], ace.Problem] | None = None

    def world(self, rng, design, n):
        return replace(self.draw(rng), history=self.history).world(rng, design, n)


def hard_problem(table, kind):
    draw = partial(_draw, table, kind)
    example = draw(np.random.default_rng(0))
    return Redrawn(example.covariates, example.means, NOISE, name=example.name, draw=draw)


def hard_problems(kinds=KINDS):
    return {f"{table} {kind}": hard_problem(table, kind) for kind in kinds for table in TABLES}


def rare_responders(columns=3):
    """Covariates are uniform. Only the fifth of the units whose first covariate exceeds 0.8 gain anything."""
    return ace.Problem(
        lambda rng, size: rng.random((size, columns)),
        lambda x: x[:, 1:2] + np.outer(x[:, 0] > 0.8, [0, 1]),
        0.3,
        name="rare responders",
    )

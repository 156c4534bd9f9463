from dataclasses import dataclass
from itertools import count

import numpy as np
import pytest

import ace_py as ace
from ace_py.allocation.acquisitions import FOR_PRECISION, FOR_TOTAL_EFFECT
from ace_py.design.scenarios import SCENARIOS
from ace_py.gp.kernels import rational_quadratic

OURS = [(name, "observed") for name in (*FOR_PRECISION, "space-filling")]
OURS += [*((name, "targeting") for name in FOR_TOTAL_EFFECT), ("ace", "pool")]
CALLS = count(1)


def failed(result):
    assert not result
    return " | ".join(record["invariant"] for record in result.records() if record["result"] == "failed")


@pytest.mark.parametrize(("name", "scenario"), OURS)
def test_our_acquisitions_conform(name, scenario):
    assert ace.check_plug_in(SCENARIOS[scenario].methods[name].acquisition, scenario=scenario)


def test_our_kernel_and_models_conform():
    result = ace.check_plug_in(kernel=rational_quadratic, model="paper")
    assert result
    assert set(result.summary().part) == {"kernel", "model with this kernel", "model"}


def test_an_acquisition_may_draw_from_the_contexts_generator():
    assert ace.check_plug_in(lambda posterior, context: context.rng.random(posterior.mean.shape))


def overwrites(posterior, context):
    posterior.x *= 2
    return posterior.variance


@pytest.mark.parametrize(
    ("method", "invariant"),
    [
        (lambda p, c: p.variance.T, "finite score"),
        (lambda p, c: 0 * p.variance, "tells candidates apart"),
        (lambda p, c: p.variance * next(CALLS), "same scores again"),
        (overwrites, "changes nothing"),
        (lambda p, c: np.arange(len(p.x)), "equal candidates"),
        (lambda p, c: p.variance * (p.x[:, :1] > p.x[0, 0]), "order of rows"),
        (lambda p, c: p.variance + 0.05 * p.mean, "units of measure"),
        (lambda p, c: p.variance * [1, 2], "arms alike"),
        (lambda p, c: p.variance[:, :2], "three arms"),
        (lambda p, c: p.variance * p.noise.reshape(len(p.mean.T)), "binary"),
        (lambda p, c: p.variance.squeeze(), "single candidate"),
    ],
)
def test_a_faulty_acquisition_is_caught(method, invariant):
    assert invariant in failed(ace.check_plug_in(method))


@pytest.mark.parametrize(
    ("kernel", "invariant"),
    [
        (lambda s: np.exp(-s), "shape given"),
        (lambda s: (2 * np.exp(-s), -2 * np.exp(-s)), "one at distance zero"),
        (lambda s: (np.exp(-s / 2), -np.exp(-s / 2)), "derivative"),
        (lambda s: (np.exp(-(s**2)), -2 * s * np.exp(-(s**2))), "positive semidefinite"),
        (lambda s: (np.exp(np.negative(s, out=s)), -np.exp(s)), "distances unchanged"),
    ],
)
def test_a_faulty_kernel_is_caught(kernel, invariant):
    assert invariant in failed(ace.check_plug_in(kernel=kernel))


@dataclass(frozen=True)
class Faulty(ace.JointGP):
    fault: str = ""

    def fit(self, sample, previous):
        extra = {"plain json": (1, 2), "same fit again": next(CALLS)}.get(self.fault)
        return super().fit(sample, previous) | {"extra": extra}

    def prior(self, parameters, sample):
        prior = super().prior(parameters, sample)
        if self.fault == "valid covariance":
            diagonals = prior.diagonals
            prior.diagonals = lambda x: 1.1 * diagonals(x)
        prior.noise = prior.noise * {"arms are swapped": [1, 9]}.get(self.fault, 1)
        prior.noise = prior.noise + {"units of measure": 1}.get(self.fault, 0)
        return prior


@pytest.mark.parametrize(
    "fault", ["plain json", "same fit again", "valid covariance", "arms are swapped", "units of measure"]
)
def test_a_faulty_model_is_caught(fault):
    assert fault in failed(ace.check_plug_in(model=Faulty(fault=fault)))


@pytest.mark.parametrize("arguments", [{}, {"method": "ace"}, {"model": object()}, {"method": max, "scenario": "x"}])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(ace.AceError):
        ace.check_plug_in(**arguments)

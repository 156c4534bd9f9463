"""The sums behind imse, kept up to date, equal those of a posterior that is built afresh."""

import numpy as np
import pytest

from ace_py.gp import unit_covariance
from ace_py.gp.posterior import Posterior
from ace_py.gp.prior import Sample
from ace_py.gp.process import Process, Target
from ace_py.models.joint import JointGP


@pytest.mark.parametrize("most_kept", [0, 10**6])
@pytest.mark.parametrize("first", [0, 6])
def test_after_observations_and_rewinding(first, most_kept, monkeypatch):
    monkeypatch.setattr(unit_covariance, "MOST_KEPT", most_kept)
    rng = np.random.default_rng(0)
    x, arm = rng.normal(size=(30, 2)), rng.integers(3, size=30)
    prior = JointGP().guess(x, 3, False)
    target = Target(x[10:], rng.dirichlet(np.ones(20)), np.array([[-1.0, 1, 0], [-1, 0, 1]]))

    def afresh(n):
        return Posterior(Process(prior, Sample(x[:n], arm[:n], np.zeros(n), 3)), x, target)

    posterior = afresh(first)
    for n in (first, 7, 11, 12, 9, 14, 3, 5):
        if n < (known := len(posterior.process)):
            posterior.rewind(n)
        elif n == known + 1:
            posterior.condition_on_candidate(known, arm[known])
        elif n > known:
            posterior.condition(x[known:n], arm[known:n])
        np.testing.assert_allclose(posterior.effect_covariance_squared(), afresh(n).effect_covariance_squared(), 1e-8)

"""An outcome type, an allocator and an estimator from outside the package work in a study and in a simulation."""

import numpy as np
import pandas as pd
import pytest

import ace_py as ace
from ace_py.allocation.base import Proposal


class Rate(ace.Outcome):
    """Events over a time at risk."""

    name, columns, bounds = "rate", ("outcome", "years"), (0.0, np.inf)
    advice = "Events and years are never negative."

    def invalid(self, values):
        return values < 0

    def response(self, values, arm):
        return values[:, 0] / values[:, 1]

    def draw(self, rng, means, noise):
        years = rng.uniform(2, 6, means.shape)
        return np.stack([rng.poisson(means * years), years], axis=-1)


class Pairs(ace.Allocator):
    """Assigns neighbours in the first covariate to opposite arms, a whole batch at once."""

    takes = frozenset()

    def propose(self, request):
        rows = sorted(request.rows, key=lambda row: request.data.x[row, 0])
        first = request.rng().integers(2, size=len(rows))
        arms = {row: int(first[place // 2]) ^ place % 2 for place, row in enumerate(rows)}
        return [Proposal(row, np.full(2, 0.5), arm=arms[row]) for row in request.rows]

    def scores(self, request, rows):
        return np.full((len(rows), 2), 0.5)


class Medians(ace.Estimator):
    name = "medians"

    def unavailable(self, design, data):
        return None if data.outcome_counts.min() >= 5 else "Medians need five outcomes in each arm."

    def estimate(self, design, data, contrasts, level):
        y, arm = data.response(data.completed), data.arm[data.completed]
        values = contrasts.matrix @ [np.median(y[arm == each]) for each in range(data.arms)]
        se = 2.5 * y.std() / len(y) ** 0.5
        return [
            ace.Effect(name, "ate", self.name, value, se, value - 2 * se, value + 2 * se, level, len(y), "everyone")
            for name, value in zip(contrasts.names, values, strict=True)
        ]


def test_in_a_stored_study(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "trial.ace"
    people = pd.DataFrame({"id": range(60), "x": rng.random(60)})
    study = ace.Study(ace.Design("arrivals", outcome_type=Rate(), method=Pairs()), seed=1, path=path)
    batch = study.ask(arrivals=people)
    treated = (batch.arm == "treatment").to_numpy()
    assert (treated[people.x.argsort()].reshape(30, 2).sum(axis=1) == 1).all()
    with pytest.raises(ace.AceError, match="five outcomes"):
        study.estimate(estimator=Medians())
    years = rng.uniform(2, 6, 60)
    results = batch.assign(outcome=rng.poisson((2 + people.x + 3 * treated) * years), years=years)
    with pytest.raises(ace.AceError, match=r"row 1, column 'years'.*never negative"):
        study.tell(results.assign(years=-years))
    study.tell(results)

    with pytest.raises(ace.AceError, match="outcome_type"):
        ace.Study.open(path)
    study = ace.Study.open(path, outcome_type=Rate(), method=Pairs())
    for estimator in ("model", "aipw", "ancova", Medians()):
        assert study.estimate(estimator=estimator).value == pytest.approx(3, abs=0.6)
    assert study.log().years.dropna().tolist() == list(years)


def test_in_a_simulation():
    problem = ace.Problem(lambda rng, n: rng.random(n), lambda x: 2 + np.c_[x, x + 3], outcome_type=Rate())
    options = {"methods": ["ace", Pairs()], "estimators": ["model", Medians()], "seed": 1, "jobs": 1}
    records = ace.simulate(problem, "arrivals", n=40, replications=8, **options).records()
    assert [(r["method"], r["estimator"]) for r in records] == [
        (method, estimator) for method in ("ace", "Pairs") for estimator in ("model", "medians")
    ]
    assert all(record["failed"] == 0 and record["rmse"] < 0.6 for record in records)

"""An outcome type, an allocator and an estimator from outside the package work in a study and in a simulation."""

import numpy as np
import pandas as pd
import pytest

import ace_py as ace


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
        return [ace.Proposal(row, np.full(2, 0.5), arm=arms[row]) for row in rows]

    def scores(self, request, rows):
        return np.full((len(rows), 2), 0.5)


class Medians(ace.Estimator):
    name = "medians"

    def arm_means(self, analysis):
        runs = analysis.observed
        if runs.counts.min() < 5:
            raise ace.TooFewOutcomes("Medians need five outcomes in each arm.")
        arms = [runs.y[runs.arm == arm] for arm in range(runs.arms)]
        variances = [np.pi / 2 * y.var(ddof=1) / len(y) for y in arms]
        return ace.ArmMeans(np.array([np.median(y) for y in arms]), np.diag(variances))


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


class Given(ace.Allocator):
    def __init__(self, proposals):
        self.proposals = proposals

    def propose(self, request):
        return self.proposals

    def scores(self, request, rows):
        return np.ones((len(rows), 2))


@pytest.mark.parametrize("scenario", ["arrivals", "pool"])
@pytest.mark.parametrize(
    "proposals",
    [
        [],
        ace.Proposal(0, [0.5, 0.5]),
        [ace.Proposal(0, [0.1, 0.2])],
        [ace.Proposal(0, [-0.5, 1.5])],
        [ace.Proposal(0, [0.5, np.nan])],
        [ace.Proposal(0, [0.5, 0.25, 0.25])],
        [ace.Proposal(0, [1, 0], arm=1)],
        [ace.Proposal(0, [0.5, 0.5], arm=-1)],
        [ace.Proposal(0, [0.5, 0.5])],  # The same unit again.
        [ace.Proposal(row, [0.5, 0.5]) for row in range(3)],
    ],
)
def test_an_impossible_proposal_enrols_nobody(scenario, proposals):
    people, design = {"id": range(4), "x": [1, 4, 2, 8]}, ace.Design(scenario, method=Given(proposals))
    study = ace.Study(design, pool=people if scenario == "pool" else None, seed=1)
    with pytest.raises(ace.AceError, match=r"Given\.propose must"):
        study.ask(2) if scenario == "pool" else study.ask(arrivals=pd.DataFrame(people)[:2])
    assert study.data().empty


class Logged(ace.Outcome):
    def response(self, values, arm):
        return np.log(values[:, 0])


def test_a_result_with_no_finite_response_is_refused():
    study = ace.Study(ace.Design("arrivals", outcome_type=Logged()), seed=1)
    batch = study.ask(arrivals={"id": range(3), "x": [1, 5, 2]})
    with pytest.raises(ace.AceError, match=r"row 2.*Logged\.response"):
        study.tell(batch.assign(outcome=[3, 0, 2]))
    study.tell(batch.assign(outcome=[3, 1, 2]))
    with pytest.raises(ace.AceError, match=r"Logged\.response"):
        study.amend(0, -1, "misread")


def test_a_simulations_truth_is_on_the_scale_of_the_response():
    options = {"n": 20, "replications": 1, "seed": 1, "jobs": 1}
    problem = ace.Problem(lambda rng, n: rng.random(n), lambda x: (1 + x) * [1, 2], outcome_type=Logged())
    with pytest.raises(ace.AceError, match="a draw of its own"):
        ace.simulate(problem, "arrivals", **options)
    x = np.linspace(1, 2, 30)
    table = ace.table_problem({"id": range(30), "x": x, "a": x, "b": 2 * x}, ["a", "b"], outcome_type=Logged())
    assert ace.simulate(table, "pool", methods="random", **options).records()[0]["truth"] == pytest.approx(np.log(2))

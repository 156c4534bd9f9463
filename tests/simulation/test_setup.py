import json

import numpy as np
import pytest

import ace_py as ace

SMALL = {"n": 20, "replications": 3, "seed": 1, "jobs": 1}
RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(2, 80))
DATA = {"id": range(80), "x": X, "noise": NOISE, "w": 1.0 * (X > 0), "price": np.exp(X), "y0": 5 * X, "y1": 7 * X}


def table(covariates=("x", "noise"), **columns):
    return ace.table_problem(DATA, ["y0", "y1"], covariates=covariates, **columns)


def test_covariates_give_what_a_table_of_those_alone_gives():
    chosen = ace.simulate(table(), "pool", covariates=["noise"], **SMALL).records()
    assert chosen == ace.simulate(table(["noise"]), "pool", **SMALL).records()


@pytest.mark.parametrize("setting", ["covariates", "weights", "cost", "propensity", "id"])
@pytest.mark.parametrize("problem", ["linear", table()])
def test_a_column_that_does_not_exist_is_refused(problem, setting):
    estimand = {"estimand": "atte"} if setting == "propensity" else {}
    with pytest.raises(ace.AceError, match=setting.removesuffix("s")):
        ace.simulate(problem, "pool", **{setting: ["absent"] if setting == "covariates" else "absent"}, **estimand)


def test_a_tables_weights_and_costs_are_honoured_and_labelled():
    found = ace.simulate(table(weights="w", cost="price"), "pool", **SMALL)
    ours, random = found.records()
    assert (ours["weights"], ours["cost"], random["weights"], random["cost"]) == ("w", "price", "w", None)
    assert ours["truth"] == pytest.approx(2 * X[X > 0].mean())
    free = ace.simulate(table(weights="w", cost="price"), "pool", cost=None, **SMALL)
    assert free.records()[0]["mean"] != ours["mean"] and free.records()[1]["mean"] == random["mean"]
    unweighted = ace.simulate(table(weights="w"), "pool", weights=None, **SMALL)
    assert unweighted.records() == ace.simulate(table(), "pool", **SMALL).records()


def test_a_setting_goes_to_the_methods_that_take_it():
    ours, random = ace.simulate("linear", "pool", warmup=12, **SMALL).runs
    assert (ours.design.warmup, random.design.settings()["warmup"]) == (12, None)
    with pytest.raises(ace.AceError, match="no warm-up"):
        ace.simulate("linear", "pool", methods=["minimisation", "random"], warmup=12, **SMALL)


def test_an_estimator_is_scored_against_the_units_that_it_is_about():
    problem = ace.Problem(lambda rng, size: np.arange(size)[:, None], lambda x: x * [0, 1], 1.0, pool_size=60)
    found = ace.simulate(problem, "pool", methods="random", estimators=["model", "aipw"], **SMALL)
    model, aipw = found.records()
    assert model["truth"] == pytest.approx(29.5)
    assert aipw["truth"] == pytest.approx(np.mean([each.rows for each in found.runs[0].replications]))


def test_dropping_the_main_covariate_is_worse(tmp_path):
    ace.baseline(tmp_path / "b", "none", problems=ace.Case(table(), n=16), replications=16, jobs=1)
    assert ace.regress(tmp_path / "b", problems=table(), covariates=["noise"], jobs=1).verdict == "worse"


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    path = tmp_path_factory.mktemp("baseline") / "b.json"
    cases = [
        ace.Case("linear", "arrivals", 14),
        ace.Case("rough", "arrivals", 14),
        ace.Case("linear", "observed", 24),
        ace.Case("linear", "observed", 24, estimand="atte"),
    ]
    ace.baseline(path, "none", problems=cases, replications=3, jobs=1)
    return path


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"estimand": "atte"}, "changes what the truth is"),
        ({"contrasts": ["control - treatment"]}, "changes what the truth is"),
        ({"floor": 0.4, "epsilon": 0.3}, "epsilon would have no effect"),
        ({"floor": 0, "scenarios": "observed"}, "floor would have no effect"),
        ({"problems": ace.Case("linear", "arrivals", 15)}, "not as the baseline recorded it"),
    ],
)
def test_regress_gives_no_verdict_on_what_it_cannot_compare(mixed, change, message):
    with pytest.raises(ace.AceError, match=message):
        ace.regress(mixed, jobs=1, **change)


def test_cases_that_a_change_does_not_reach_stay_out_of_the_pooled_figure(mixed):
    def pooled(**change):
        records = ace.regress(mixed, jobs=1, **change).records()
        return next(record["change"] for record in records if (record["case"], record["figure"]) == ("pooled", "rmse"))

    alone = pooled(floor=0.5, scenarios="arrivals")
    assert alone != 0 and pooled(floor=0.5) == alone and pooled(floor=0.5, method="ace") == alone


def test_a_baseline_of_version_1_is_run_as_it_was(mixed, tmp_path):
    stored = json.loads(mixed.read_text()) | {"version": 1}
    stored["cases"][0]["settings"] |= {"covariates": ["absent"], "weights": "absent", "c": 3.0, "propensity": "absent"}
    (tmp_path / "old").write_text(json.dumps(stored))
    found = ace.regress(tmp_path / "old", jobs=1)
    assert (found.changes, found.replications) == ([], 12)


def test_arms_that_name_the_outcome_columns_in_another_order_are_refused(tmp_path):
    for arms in (["y1", "y0"], ["Y1", "other"]):
        with pytest.raises(ace.AceError, match="would take its outcomes from the column 'y0'"):
            ace.simulate(table(), "pool", arms=arms, **SMALL)
        with pytest.raises(ace.AceError, match="would take its outcomes"):
            ace.baseline(tmp_path / "b", "none", problems=ace.Case(table(), arms=arms), jobs=1)
    [found] = ace.simulate(table(), "pool", methods="random", arms=["y0", "y1"], **SMALL).records()
    assert (found["contrast"], found["truth"]) == ("y1 - y0", pytest.approx(2 * X.mean()))


def test_a_column_called_control_is_never_the_treatment():
    problem = ace.table_problem({"id": range(80), "x": X, "treatment": X + 1, "control": X}, ["treatment", "control"])
    [found] = ace.simulate(problem, "pool", methods="random", **SMALL).records()
    assert (found["contrast"], found["truth"]) == ("control - treatment", pytest.approx(-1))


@pytest.mark.parametrize("names", [("y_a", "y_b", "y_c"), ("y0", "y1", "y2"), ("old ms", "new ms", "rival ms")])
def test_a_column_that_is_named_like_the_outcomes_is_a_covariate_only_if_asked_for(names):
    data = {"id": range(80), "years": X, names[0]: X, names[1]: NOISE}
    assert ace.table_problem(data, names[:2]).covariates == ("years",)
    data[names[2]] = X + NOISE
    with pytest.raises(ace.AceError, match=f"'{names[2]}' is named like the outcomes.*covariates="):
        ace.table_problem(data, names[:2])
    assert ace.table_problem(data, names[:2], covariates=names[2:]).covariates == names[2:]

"""Every setting either changes the result or is refused, at each entry point and in each scenario and method."""

import json
import pickle
import warnings
from copy import deepcopy
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest

import ace_py as ace
from ace_py.allocation.racing import RACING
from ace_py.design.scenarios import SCENARIOS
from ace_py.design.settings import SETTINGS
from ace_py.estimators.registry import ESTIMATORS

PROBES = {
    "covariates": ["z"],
    "estimand": "atte",
    "model": ace.JointGP(medians=(1.2, 0.75, 1.05, 0.45, 3.9, 3.3, 1.95)),
    "arms": ["old", "new"],
    "outcome_type": "binary",
    "better": "lower",
    "floor": 0.49,
    "trim": 0.35,
    "propensity": "e",
    "id": "key",
    "weights": "w",
    "cost": "price",
    "arm_costs": {"control": 1, "treatment": 50},
    "contrasts": ["control - treatment"],
    "warmup": 16,
    "refit_growth": 100,
    "c": 50,
    "alpha": 30,
    "epsilon": 0.9,
    "floor_decay": 1,
    "missing": {"z": [2]},
    "interims": [0.5],
    "ratio": (1, 3),
    "strata": ["z"],
    "cluster": "group",
    "outcome": "score",
    "secondary": {"score": "continuous"},
    "visits": ["score"],
    "received": "died",
    "levels": [2, 1, 0],
    "horizon": 1.5,
    "event": "died",
    "exposure": "years",
    "tolerance": 5.0,
}
"""A value other than the default for each setting. The method is walked by itself."""
ALONGSIDE = {
    "estimand": {"propensity": "e"},
    "trim": {"estimand": "truncated", "propensity": "e"},
    "floor_decay": {"floor": 0.49},
    "refit_growth": {"warmup": 4},
}
"""What a setting needs in order to apply. Where that is refused, it is tried alone."""
OF_A_TYPE = {
    "levels": {"outcome_type": "ordinal", "levels": [0, 1, 2]},
    "horizon": {"outcome_type": "time-to-event", "horizon": 2},
    "event": {"outcome_type": "time-to-event", "horizon": 2},
    "exposure": {"outcome_type": "count"},
}
"""The outcome that reads each of these settings. With any other, the setting is refused."""
OF_THE_ANALYSIS = {
    "estimator": "difference",
    "scale": "odds-ratio",
    "level": 0.5,
    "margin": 0.1,
    "events": 10,
    "allowed": {"z": [0, 1]},
}
"""These change no decision, so they are walked by themselves."""
N = 16
METHODS = [(scenario, method) for scenario in SCENARIOS for method in SCENARIOS[scenario].methods]


def units():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=40), rng.integers(4, size=40)
    table = pd.DataFrame({"id": range(40), "key": range(100, 140), "x": x, "z": z, "e": 1 / (1 + np.exp(-x))})
    chance = rng.random((2, 40))
    return table.assign(
        group=np.arange(40) // 2,
        w=np.exp(x),
        price=np.exp(3 * rng.normal(size=40)),
        took=1 * (rng.random(40) < table.e),
        y0=1.0 * (chance[0] < 0.3 + 0.1 * z),
        y1=1.0 * (chance[1] < table.e),
    )


UNITS = units()
COLUMNS = {name: column.to_numpy() for name, column in UNITS.items()}
PEOPLE = {key: UNITS[[key, "x", "z", "e", "w", "price", "group"]].assign(against=1 - UNITS.e) for key in ("id", "key")}
OWN_COLUMNS = ("weights", "cost", "cluster")


@pytest.fixture(autouse=True, scope="module")
def fit_once():
    """Most probes leave most fits as they were. A fit is reused only if the model and all its inputs are the same."""
    fit, known = ace.JointGP.fit, {}

    def remembered(*inputs):
        if (key := pickle.dumps(inputs)) not in known:
            known[key] = fit(*inputs)
        return deepcopy(known[key])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ace.JointGP, "fit", remembered)
        yield


@cache
def table(**columns):
    """The better arm changes often with x, so that a change of the model shows in the decisions."""
    waves = UNITS.assign(y0=np.sin(3 * UNITS.x), y1=np.cos(3 * UNITS.x))
    return ace.table_problem(waves, ["y0", "y1"], covariates=["x", "z"], propensity="e", **columns)


def in_study(scenario, policy=False, **settings):
    design = ace.Design(scenario, **{"covariates": ["x", "z"], "better": "higher", **settings})
    people = PEOPLE[design.id]
    study = ace.Study(design, pool=people if design.chooses else None, seed=1)
    seen = []
    for start in range(0, N, 4):
        batch = study.ask(4) if design.chooses else study.ask(arrivals=people[start : start + 4])
        ids = list(batch["id"])
        places = [int(each) - COLUMNS[design.id][0] for each in ids]
        rows = {name: column[places] for name, column in COLUMNS.items()}
        arms = list(batch["arm"]) if design.assigns else [design.arms[arm] for arm in rows["took"]]
        outcomes = np.where(np.array(arms) == design.arms[0], rows["y0"], rows["y1"])
        if design.horizon:
            outcomes = outcomes + rows["e"] + 1
        told = {"outcome": outcomes, "score": rows["x"], "years": rows["w"]}
        told |= {"event": [1] * 4, "died": 1 * (rows["z"] > 1)}
        read = {column: list(told[column]) for column in design.outcome_columns if column in told}
        study.tell({design.id: ids, "arm": arms, **read})
        seen.append(batch.to_numpy().tolist())
    best = ace.Study.ranking if design.traits.repeats else ace.Study.policy
    effects = [study.estimate(estimator="model", outcome=name) for name in design.endpoints]
    return repr([seen, study.engine.fit, effects, policy and best(study).to_dict()])


def simulated(scenario, method=None, n=N, **settings):
    problem = table(**{name: settings[name] for name in OWN_COLUMNS if name in settings})
    aims = {"better": "higher"} if scenario in ("targeting", "bandit") or method in RACING else {}
    found = ace.simulate(problem, scenario, methods=method, n=n, replications=2, seed=1, jobs=1, **aims | settings)
    run = found.runs[0]
    figures = [{key: value for key, value in record.items() if key not in OWN_COLUMNS} for record in found.records()]
    decisions = [(each.rows.tolist(), each.arms.tolist(), each.regret.sum()) for each in run.replications]
    return repr([figures, run.design.arms, decisions])


def attempt(run, settings):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ace.AceWarning)
            return run(**settings)
    except ace.AceError as error:
        return error


def walk(run, probes=PROBES, alongside=ALONGSIDE):
    """The settings that changed the result. Fails on one that was neither honoured nor refused by name."""
    known = {}

    def once(settings):
        if (key := repr(settings)) not in known:
            known[key] = attempt(run, settings)
        return known[key]

    plain, honoured, ignored = once({}), set(), []
    assert isinstance(plain, str), plain
    for name, value in probes.items():
        base = alongside.get(name, {})
        before = once(base)
        if isinstance(before, ace.AceError):
            base, before = {}, plain
        after = once(base | {name: value})
        if isinstance(after, ace.AceError):
            assert name in str(after), f"{name} is refused without being named: {after}"
        elif after == before:
            ignored.append(name)
        else:
            honoured.add(name)
    assert not ignored
    return honoured


def test_every_setting_is_declared_and_has_a_probe():
    # Every design takes a budget, and says when it is passed. tests/allocation/test_planning.py has its other effects.
    assert SETTINGS.keys() == {*PROBES, *OF_THE_ANALYSIS, "method", "budget"}
    for setting in SETTINGS.values():
        assert setting.metadata["meaning"].endswith(".") and callable(setting.metadata["applies"])


@pytest.mark.parametrize(("scenario", "method"), [each for each in METHODS if not SCENARIOS[each[0]].repeats])
def test_in_a_study(scenario, method):
    # The true propensity is so near its estimate that both may choose the same units.
    probes = PROBES | {"propensity": "against"}
    honoured = walk(partial(in_study, scenario, method=method), probes, ALONGSIDE | {"better": {"policy": True}})
    assert honoured >= {"covariates", "model", "arms", "outcome_type", "better", "id", "contrasts", "missing"}
    assert honoured >= {"outcome", "secondary"}


@pytest.mark.parametrize("method", SCENARIOS["paired"].methods)
def test_in_paired_runs(method):
    """Every unit has both arms, so their costs show only in the total. A binary outcome shows in what is refused."""

    def run(**settings):
        settings |= {"budget": 40} if method in RACING else {}
        found = in_study("paired", policy=True, method=method, **settings)
        design = ace.Design("paired", method=method, **{"covariates": ["x", "z"], "better": "higher"} | settings)
        study = ace.Study(design, pool=PEOPLE[design.id], seed=1)
        results = study.ask(8).rename(columns={"id": design.id}).assign(**dict.fromkeys(design.outcome_columns, 2))
        return repr([found, study.status().cost, isinstance(attempt(study.tell, {"outcomes": results}), ace.AceError)])

    assert walk(run) >= {"better", "covariates", "arms", "outcome_type", "id", "contrasts", "missing", "outcome"}


@pytest.mark.parametrize("scenario", [name for name, each in SCENARIOS.items() if not each.seeks_outcomes])
def test_with_the_type_of_outcome_that_reads_it(scenario):
    probes = {name: PROBES[name] for name in OF_A_TYPE}
    # Paired runs refuse these types.
    assert walk(partial(in_study, scenario), probes, OF_A_TYPE) == (set() if scenario == "paired" else probes.keys())


SIMULATED = PROBES | {"propensity": None, "looks": [14], "level": 0.5, "estimators": "ancova", "redraw_warmup": True}


def for_a_simulation(scenario, probes):
    """Of two paired arms both are run, whatever they cost and whichever leads. Each method has its own estimator."""
    spared = ("arm_costs", "better", "estimators", "tolerance") if SCENARIOS[scenario].repeats else ()
    return {name: value for name, value in probes.items() if name not in spared}


@pytest.mark.parametrize(("scenario", "method"), METHODS)
def test_in_a_simulation(scenario, method):
    # Where units arrive, the model shows only in which arm is ahead, and that takes more units to change.
    longer = {} if SCENARIOS[scenario].chooses else {"refit_growth": {"warmup": 4, "n": 32}}
    longer |= {"model": {"warmup": 4, "n": 32}} if scenario == "bandit" and method not in ("random", "uniform") else {}
    longer |= {"covariates": {"estimators": "model"}} if SCENARIOS[scenario].repeats else {}
    honoured = walk(partial(simulated, scenario, method), for_a_simulation(scenario, SIMULATED), ALONGSIDE | longer)
    assert ("covariates" in honoured) == ((scenario, method) != ("targeting", "random"))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_with_each_estimator(estimator):
    probes = {name: PROBES[name] for name in ("covariates", "model", "estimand", "weights", "contrasts")}
    assert "contrasts" in walk(partial(simulated, "arrivals", "random", estimators=estimator), probes)


def test_in_a_bandit_without_covariates():
    def run(**settings):
        found = ace.simulate("gaussian:0,1", "bandit", methods=None, n=40, replications=3, seed=1, jobs=1, **settings)
        return repr([found.records(), found.runs[0].design.arms])

    probes = SIMULATED | {"contrasts": ["arm1 - arm2"], "arm_costs": {"arm1": 1, "arm2": 2}, "estimators": "difference"}
    assert walk(run, probes) >= {"alpha", "floor", "warmup", "better"}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_in_baseline_and_regress(scenario, tmp_path):
    aims = {"better": "higher"} if scenario in ("targeting", "bandit") else {}
    problem, path = table(), tmp_path / "first.json"
    options = {"problems": ace.Case(problem, scenario, N + 8, **aims), "replications": 2, "jobs": 1}
    ace.baseline(path, "none", **options)

    def recorded(**settings):
        (case,) = ace.baseline(tmp_path / "other.json", "none", overwrite=True, **options, **settings).cases
        return repr(case.replications)

    def compared(**settings):
        return repr(ace.regress(path, problems=problem, jobs=1, **settings))

    probes = for_a_simulation(scenario, PROBES | {"propensity": None})
    # A baseline numbers the arms, so their names show only in its settings.
    assert "covariates" in walk(recorded, {name: probes[name] for name in probes.keys() - {"arms"}})
    honoured = walk(compared, probes)
    assert "covariates" in honoured and not any(SETTINGS[name].metadata.get("truth") for name in honoured)


def test_in_a_plan():
    def run(**settings):
        stated = {"effect": 0.3, "rate": 0.3} if "outcome_type" in settings else {"effect": 1, "noise": 1}
        options = {"covariates": ["x", "z"], "explained": 0.3, "n": [20, 22], "replications": 2, "seed": 1, "jobs": 1}
        found = ace.plan(UNITS[["id", "key", "x", "z", "e", "w", "price", "group"]], **stated | options | settings)
        return repr([found.records(), found.supposition, found.runs[0].design.arms])

    # The ids of a pool change no figure.
    assert "covariates" in walk(run, {name: PROBES[name] for name in PROBES.keys() - {"id"}} | {"warmup": 19})


@pytest.mark.parametrize("scenario", ["arrivals", "pool", "observed", "targeting", "bandit"])
def test_the_primary_analysis_in_a_study_and_a_simulation(scenario):
    def run(**settings):
        design = ace.Design(scenario, covariates=["z"], better="higher", outcome_type="binary", **settings)
        study = ace.Study(design, pool=PEOPLE["id"] if design.chooses else None, seed=1)
        batch = study.ask(40) if design.chooses else study.ask(arrivals=PEOPLE["id"])
        arms = batch["arm"] if design.assigns else np.take(design.arms, UNITS.took)
        study.tell({"id": batch["id"], "arm": arms, "outcome": UNITS.y0})
        return repr(study.estimate())

    honoured = walk(run, OF_THE_ANALYSIS)
    assert honoured >= {"scale", "level"} and ("margin" in honoured) == SCENARIOS[scenario].assigns
    assert walk(partial(simulated, scenario, "random"), OF_THE_ANALYSIS) <= {"estimator", "level"}


def test_a_setting_is_refused_at_its_usual_value_too():
    for scenario, setting in [("pool", {"c": 0.01}), ("pool", {"trim": 0.1}), ("bandit", {"epsilon": 0.1})]:
        with pytest.raises(ace.AceError, match="would have no effect"):
            ace.Design(scenario, better="higher", **setting)
    assert ace.Design("observed", method="random", floor=0, warmup=0).floor == 0


@pytest.mark.parametrize(("scenario", "method"), METHODS)
def test_a_design_can_be_copied_and_stored(scenario, method):
    design = ace.Design(scenario, method=method, better="higher", budget=40)
    assert replace(design) == design == ace.Design(**design.settings())
    assert ace.Design.from_settings(json.loads(json.dumps(design.settings()))) == design
    assert replace(design, method="random").method == "random"


def test_another_method_drops_only_what_it_cannot_use():
    design = ace.Design("pool", warmup=12, floor=0.3, weights="w", arm_costs=PROBES["arm_costs"])
    other = design.with_method("minimisation")
    assert (other.floor, other.weights, other.arm_costs, other.settings()["warmup"]) == (0.3, "w", None, None)
    with pytest.raises(ace.AceError, match=r"(warmup|arm_costs) would have no effect"):
        replace(design, method="minimisation")


def test_a_stored_setting_that_is_now_refused_stays_and_the_study_goes_on():
    stored = ace.Design("pool", arm_costs=PROBES["arm_costs"]).settings()
    old = stored | {"method": "minimisation", "c": 0.01, "epsilon": 0.3, "trim": 0.1}
    design = ace.Design.from_settings(old)
    assert design.arm_costs == PROBES["arm_costs"] and design.epsilon == 0.3
    study = ace.Study.load(ace.Study(design, pool=UNITS[["id", "x"]], seed=1).dump())
    study.tell({"id": study.ask(12)["id"], "outcome": UNITS.x[:12].tolist()})
    assert study.estimate("control - treatment").value == pytest.approx(-study.estimate().value) and study.verify()

import threading
from dataclasses import replace

import joblib
import numpy as np
import pytest

import ace_py as ace
from ace_py.paper.reproduce import PAPER
from ace_py.simulation.catalogue import built_in
from ace_py.simulation.loop import world_for

SMALL = {"n": 14, "replications": 4, "seed": 3, "jobs": 1}
LINE = ace.Problem(lambda rng, size: rng.normal(size=(size, 2)), lambda x: x[:, :1] + [0, 1], 0.5, pool_size=40)


def table(size=40):
    rng = np.random.default_rng(0)
    x = rng.normal(size=size)
    return {"x": x, "mu0": x, "mu1": x + 2, "y0": x + rng.normal(size=size), "y1": x + 2 + rng.normal(size=size)}


def test_a_users_problem_and_plug_in_give_the_same_results_with_any_number_of_workers():
    def widest(posterior, context):
        return posterior.variance * context.rng.random(posterior.variance.shape)

    one, two = (ace.simulate(LINE, "pool", methods=["ace", widest], **SMALL | {"jobs": jobs}) for jobs in (1, 2))
    assert one.records() == two.records()
    assert one.summary().method.tolist() == ["ace", "widest"]


def test_methods_see_the_same_units_and_noise():
    worlds = []

    class Watched(ace.Problem):
        def world(self, rng, design, n):
            worlds.append((design.method_name, world := super().world(rng, design, n)))
            return world

    ace.simulate(Watched(**vars(LINE)), "pool", methods=["ace", "random"], **SMALL)
    ours, random = (
        {(world.units.x.tobytes(), world.outcomes.tobytes()) for method, world in worlds if method == name}
        for name in ("ace", "random")
    )
    assert ours == random
    assert len(ours) == SMALL["replications"]


def test_a_methods_results_do_not_depend_on_its_company():
    alone, beside = (ace.simulate(LINE, "pool", methods=names, **SMALL) for names in ("ace", ["random", "ace"]))
    assert alone.records() == beside.records()[1:]


@pytest.mark.parametrize("means", [None, ["mu0", "mu1"]])
def test_a_table_draws_noise_afresh_only_with_means(means):
    problem = ace.table_problem(table(), ["y0", "y1"], means, covariates=["x"])
    worlds = [world_for(problem, ace.Design("pool"), 10, 1, index) for index in (0, 1)]
    first, second = (world.outcomes[np.argsort(world.units.x[:, 0])] for world in worlds)
    assert np.array_equal(first, second) == (means is None)
    truth = 2 if means else np.mean(table()["y1"] - table()["y0"])
    assert ace.simulate(problem, "pool", methods="random", **SMALL).records()[0]["truth"] == pytest.approx(truth)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"y1": [None] + [1] * 39}, {}, "row 1, column 'y1': every unit needs a number"),
        ({}, {"outcome_type": "binary"}, "'y0': every unit needs a number.*is 0 or 1"),
        ({"y0": [0] * 40, "y1": [1] * 40}, {"outcome_type": "binary"}, "'mu1': every unit needs a mean from 0 to 1"),
        ({}, {"covariates": ["x", "Y0"]}, "cannot be a covariate"),
    ],
)
def test_a_bad_table_is_refused(changes, options, message):
    with pytest.raises(ace.AceError, match=message):
        ace.table_problem(table() | changes, ["y0", "y1"], ["mu0", "mu1"], **options)


def test_the_figures_are_those_of_the_replications():
    simulation = ace.simulate(LINE, "arrivals", methods="ace", **SMALL)
    effects = [replication.looks[0].effects["model"][0] for replication in simulation.runs[0].replications]
    errors, (record,) = np.array([effect.value - 1 for effect in effects]), simulation.records()
    assert (record["bias"], record["rmse"]) == pytest.approx((errors.mean(), np.mean(errors**2) ** 0.5))
    assert record["bias_se"] == pytest.approx(errors.std(ddof=1) / 2)
    assert record["coverage"] == np.mean([effect.lower <= 1 <= effect.upper for effect in effects])


def test_a_drawn_seed_is_reported_and_repeats_the_run():
    first = ace.simulate(LINE, "pool", methods="random", **SMALL | {"seed": None})
    assert ace.simulate(LINE, "pool", methods="random", **SMALL | {"seed": first.seed}).records() == first.records()


@pytest.mark.parametrize("name", built_in())
def test_each_built_in_problem_has_a_world_for_every_scenario(name):
    world = world_for(built_in()[name], ace.Design("observed"), 20, 1, 0)
    assert np.isfinite(world.outcomes).all()
    assert set(world.natural_arm) == {0, 1}


def test_a_failed_replication_is_reported_with_its_seed_and_not_redrawn():
    def means(x):
        return 1 / 0 if x[0, 0] > 0 else LINE.means(x)

    options = SMALL | {"replications": 8, "methods": "random"}
    doomed = [index for index in range(8) if world_for(LINE, ace.Design("pool"), 14, 3, index).units.x[0, 0] > 0]
    with pytest.warns(ace.AceWarning, match=f"seed 3 failed: number {', '.join(map(str, doomed))}. .*ZeroDivision"):
        simulation = ace.simulate(replace(LINE, means=means), "pool", **options)
    assert [(each["seed"], each["replication"]) for each in simulation.failures()] == [(3, index) for index in doomed]
    assert [simulation.records()[0][name] for name in ("replications", "failed")] == [8 - len(doomed), len(doomed)]


def test_a_plug_in_that_cannot_travel_is_refused_with_the_remedy():
    lock = threading.Lock()
    with pytest.raises(ace.AceError, match="one job"):
        ace.simulate(LINE, "pool", methods=lambda p, c: lock and p.variance, **SMALL | {"jobs": 2})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n": 41}, "only 40 units"),
        ({"replications": 0}, "replications must be"),
        ({"replications": 10**6, "n": 1000, "scenario": "arrivals"}, "Too many units"),
        ({"methods": []}, "methods is empty"),
        ({"methods": lambda posterior, context: [1, 2]}, "Every replication .* seed 3 failed.*shape"),
        ({"flor": 0}, "Unknown setting: 'flor'"),
        ({"scenario": "observed"}, "needs a propensity"),
        ({"problem": table()}, "not a dict"),
        ({"problem": replace(LINE, means=lambda x: x[:, 0])}, r"shape \(40, 2\)"),
        ({"problem": replace(LINE, noise=float("nan"))}, "noise must be"),
        ({"problem": replace(LINE, noise=(1, 2, 3))}, "one for each arm"),
        ({"problem": replace(LINE, outcome_type="binary")}, "between 0 and 1"),
        ({"jobs": 0}, "jobs must be"),
        ({"scheduler": "somewhere"}, "only one of"),
    ],
)
def test_bad_input_is_refused(changes, message):
    with pytest.raises(ace.AceError, match=message):
        ace.simulate(**{"problem": LINE, "scenario": "pool", **SMALL, **changes})


def test_progress_outside_a_terminal_is_brief(capsys, monkeypatch):
    from ace_py.progress import progress_bar

    clock = iter(range(10**6))
    monkeypatch.setattr("tqdm.std.time", lambda: next(clock))
    with progress_bar(1000, 0, True) as bar:
        for _ in range(1000):
            bar.update()
    assert 5 <= capsys.readouterr().err.count("%") <= 10


def test_the_rerun_has_a_figure_for_each_of_the_papers_cells():
    from ace_py.paper.reproduce import PAPER_NAMES, rerun_figures

    rerun = rerun_figures()
    for (scenario, estimand), methods in PAPER.items():
        for method in (method for method, printed in methods.items() if printed):
            assert rerun[PAPER_NAMES[scenario], estimand, method]["rmse"] > 0


def test_the_callers_joblib_backend_changes_nothing():
    with joblib.parallel_config(backend="multiprocessing"):
        two = ace.simulate(LINE, "pool", **SMALL | {"jobs": 2})
    assert two.records() == ace.simulate(LINE, "pool", **SMALL).records()


def test_a_problem_may_write_to_its_own_large_array_in_a_worker():
    scratch = np.zeros((100_000, 2))  # Past the 1 MB at which joblib maps an array.

    def means(x):
        return np.add(x[:, :1], [0, 1], out=scratch[: len(x)]).copy()

    one, two = (ace.simulate(replace(LINE, means=means), "pool", **SMALL | {"jobs": jobs}) for jobs in (1, 2))
    assert one.records() == two.records()

"""The engine against recorded runs of the authors' scripts, and faults that those checks must catch. Needs no R."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from ace_py.allocation import acquisitions
from ace_py.allocation.acquisitions import Scoring
from ace_py.allocation.engine import Engine
from ace_py.data.data import Data
from ace_py.design.scenarios import SCENARIOS
from ace_py.gp.optimise import Optimum
from ace_py.models import kriging, separate
from validation.checks import COLD_FITS, WARM_FITS, Check, by_quantity, compare, disagreements
from validation.fits import check_fits
from validation.oracles import FUNCTIONS, Recorded
from validation.replay import check_choices, check_values
from validation.report import write_report
from validation.suite import check_oracle, check_run


@cache
def runs():
    return {case.name: Recorded().run(case) for case in Recorded().cases()}


def test_the_engine_agrees_with_every_recorded_run(tmp_path):
    checks = check_oracle(Recorded())
    assert disagreements(checks) == []
    assert {"means", "variances", "scores, ucb", "estimates", "choices", COLD_FITS} <= set(by_quantity(checks))
    assert "| choices | 72 | 72 |" in write_report(tmp_path, {"recorded": checks}, []).read_text()
    assert (tmp_path / "recorded.png").read_bytes().startswith(b"\x89PNG")


def test_every_script_but_space_filling_is_recorded():
    recorded = {FUNCTIONS[run.case.scenario, run.case.method] for run in runs().values()}
    assert set(FUNCTIONS.values()) - recorded == {"Simulation_space_filling"}


def radial_kernel(patch):
    def radial(x, y):
        s = cdist(x, y)
        return (1 + s + s**2 / 3) * np.exp(-s)

    patch.setattr(separate, "product_matern52", radial)


def no_noise_in_the_denominator(patch):
    def score(posterior, context):
        return acquisitions.ace(posterior, context) * (1 + posterior.noise / np.maximum(posterior.variance, 1e-30))

    for name in ("arrivals", "pool", "observed"):
        patch.setitem(SCENARIOS[name].methods, "ace", Scoring(score))


def sum_of_squares(patch):
    for name in ("arrivals", "pool", "observed"):
        patch.setitem(SCENARIOS[name].methods, "ace", Scoring(acquisitions.imse))


def arms_swapped_in_the_data(patch):
    add = Data.add
    patch.setattr(Data, "add", lambda data, row, arm, *rest: add(data, row, 1 - arm, *rest))


def changed_decisions(change):
    def plant(patch):
        propose = Engine.propose
        patch.setattr(Engine, "propose", lambda engine, row=None: change(propose(engine, row)))

    return plant


def no_search(patch):
    patch.setattr(kriging, "minimise", lambda objective, start, *_, **__: Optimum(start, objective(start)[0], None))


@pytest.mark.parametrize(
    ("plant", "caught_by"),
    [
        (radial_kernel, {"means", "variances", "scores, ace", "estimates", "log-likelihood at R's values"}),
        (no_noise_in_the_denominator, {"scores, ace"}),
        (sum_of_squares, {"scores, ace", "choices"}),
        (arms_swapped_in_the_data, {"means", "estimates", "choices"}),
        pytest.param(changed_decisions(lambda made: made._replace(arm=1 - made.arm)), {"choices"}, id="other arm"),
        pytest.param(changed_decisions(lambda made: made._replace(row=made.row + 1)), {"choices"}, id="off by one"),
        (no_search, {COLD_FITS}),
    ],
)
def test_a_planted_fault_is_caught(monkeypatch, plant, caught_by):
    run = runs()["pool-ace-ate-noisy"]
    assert disagreements(check_run(run)) == []
    plant(monkeypatch)
    assert caught_by <= set(disagreements(check_run(run)))


def test_eq_9_is_not_the_rule_of_the_scenario_1_script():
    run = runs()["arrivals-imse-ate"]
    assert "scores, ace" in disagreements(check_values(replace(run, case=replace(run.case, method="ace"))))


def test_another_choice_passes_only_at_an_exact_tie():
    run = runs()["arrivals-alc-ate"]
    step, arms = run.steps[0], run.arms.copy()
    arms[step.size] = 1 - arms[step.size]

    def replayed(scores):
        steps = [replace(step, choice=replace(step.choice, scores=scores))]
        return [(check.quantity, check.passed) for check in check_choices(replace(run, arms=arms, steps=steps))]

    assert replayed(np.ones((1, 2))) == [("choices at a tie", True)]
    assert replayed(1 + 1e-6 * np.eye(2)[[arms[step.size]]]) == [("choices", False)]


def test_each_data_set_is_fitted_once():
    run = runs()["pool-ace-ate"]
    counts = {quantity: len(checks) for quantity, checks in by_quantity(check_fits(run)).items()}
    added = run.case.n - run.case.warmup
    assert (counts[COLD_FITS], counts[WARM_FITS]) == (2 + added, added)


@pytest.mark.parametrize("ours", [[1.0, np.nan], [1.0], [1.0, 2.0 + 1e-7]])
def test_a_nan_a_wrong_shape_or_a_small_error_disagrees(ours):
    assert disagreements([compare("means", [1.0, 2.0], [1.0, 2.0]), compare("means", ours, [1.0, 2.0])]) == ["means"]


@pytest.mark.parametrize(("short", "failed"), [(2, []), (3, [COLD_FITS])])
def test_two_cold_fits_in_a_hundred_may_fall_short(short, failed):
    assert disagreements(Check(COLD_FITS, float(index < short), 1e-3) for index in range(100)) == failed

"""Checks the engine against a run of R's: each step by itself, then the whole run through one engine."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ace_py.allocation.coin import TIE
from ace_py.allocation.engine import Engine
from ace_py.data.tables import OWN, Units
from ace_py.gp.linalg import Floats
from ace_py.gp.prior import Parameters, Prior, Sample
from ace_py.models.separate import SeparateGP
from ace_py.paper.franke import franke_means
from ace_py.paper.scripts import NEVER
from ace_py.simulation.loop import total_effect
from validation.checks import Check, compare
from validation.runs import Run
from validation.snapshot import Snapshot, fixed_model, paper_design

CHOICES, TIES = "choices", "choices at a tie"


def snapshot_of(run: Run, size: int) -> Snapshot:
    units, population = Units(run.x, run.propensity), Units(run.population, run.population_propensity)
    settings = {"estimand": run.case.estimand, "c": run.case.c}
    return Snapshot(units, population, run.rows[:size], run.arms[:size], run.outcomes[:size], settings)


def check_values(run: Run) -> Iterator[Check]:
    """Level 1: a fresh engine on each step's data and R's hyperparameters."""
    case = run.case
    for step in run.steps:
        snapshot, choice, where = snapshot_of(run, step.size), step.choice, f"{case.name}, {step.size} units"
        scale = float(snapshot.outcomes.std())
        if choice is not None:
            mean, variance = snapshot.moments(step.fits, choice.candidates)
            scores = snapshot.scores(step.fits, case.scenario, case.method, choice.candidates)
            yield compare("means", mean, choice.mean, step.condition, where, scale)
            yield compare("variances", variance, choice.variance, step.condition, where)
            yield compare(f"scores, {case.method}", scores, choice.scores, step.condition, where)
        elif case.scenario != "targeting":
            yield compare("estimates", snapshot.effect(step.fits).value, run.result, step.condition, where, scale)
    if case.scenario == "targeting":
        total = total_effect(franke_means(run.x[run.rows]), run.arms)
        yield compare("total effects", total, run.result, where=case.name)


@dataclass(frozen=True)
class ReplayedGP:
    """The paper's model, whose fit to so many outcomes is the one that R had then."""

    models: dict[int, SeparateGP]
    standardises: ClassVar[bool] = False

    def fit(self, sample: Sample, previous: Parameters | None) -> Parameters:
        return {"size": len(sample.y)}

    def prior(self, parameters: Parameters, sample: Sample) -> Prior:
        return self.models[parameters["size"]].prior({}, sample)

    def guess(self, x: Floats, arms: int, binary: bool) -> Prior:
        raise AssertionError("A replay starts after R's warm-up, so it always has a fit.")


def check_choices(run: Run) -> Iterator[Check]:
    """Level 2: one engine from R's warm-up on. It is refitted only when R's values change, so it updates in between.

    A difference is the share of R's best score that our choice gives up. The run then goes on from R's choice.
    """
    steps = [step for step in run.steps if step.choice is not None]
    if not steps:
        return
    case, start = run.case, snapshot_of(run, steps[0].size)
    models = {step.size: fixed_model(step.fits) for step in steps}
    design = paper_design(
        case.scenario, method=case.method, model=ReplayedGP(models), refit_growth=NEVER, **start.settings
    )
    known = start.units if design.chooses else start.units.take(slice(len(start.rows)))
    engine = Engine.start(design, case.seed, known, start.population)
    for row, arm, outcome in zip(start.rows, start.arms, start.outcomes, strict=True):
        engine.data.add(row, arm, outcome, OWN)
    for step in steps:
        assert step.choice is not None
        size, scores = step.size, step.choice.scores
        row, arm = int(run.rows[size]), int(run.arms[size])
        if models[size] != models.get(size - 1):
            engine.fit = None
        arrival = None if design.chooses else int(engine.data.units.append(start.units.take(slice(row, row + 1)))[0])
        ours = engine.propose(arrival)
        check = Check(CHOICES, 0.0, 0.0, step.condition, f"{case.name}, {size} units")
        if ours.row != row or (design.assigns and ours.arm != arm):
            score = scores[step.choice.candidates == ours.row, ours.arm if design.assigns else 0].max(initial=-np.inf)
            loss = float((scores.max() - score) / (abs(scores.max()) or 1.0))
            check = replace(check, quantity=TIES, tolerance=TIE) if loss <= TIE else check
            check = replace(check, difference=loss)
        yield check
        engine.data.record(engine.data.enrol(row, arm, ours.probabilities), run.outcomes[size])

"""Live studies in which something goes wrong that a rule might be tempted to drop, and sound ones beside them."""

import warnings
from dataclasses import dataclass, field

import numpy as np
from joblib import Parallel, delayed

import ace_py as ace
from benchmarks.markdown import table

TITLE = "Slips, older controls, late arms and drift"
REPLICATIONS, UNITS, BATCH, POOL, EFFECT = 200, 120, 10, 300, 1.0
TRIAL, BANDIT = ("model", "aipw", "difference", "ancova"), {"scenario": "bandit", "better": "higher", "model": "linear"}


@dataclass(frozen=True)
class Trouble:
    name: str
    estimators: tuple[str, ...] = TRIAL
    settings: dict = field(default_factory=dict)
    grams: bool = False
    older: tuple[int, int] = (0, 0)
    """Added controls and added treated units, which lie 2 lower and have another slope."""
    drift: float = 0.0
    step: bool = False
    waits: tuple[int, int] = (0, 0)
    """In batches, for each arm."""
    loss: float = 0.0


TROUBLES = (
    Trouble("Sound"),
    Trouble("Sound, late and a tenth lost", waits=(2, 2), loss=0.1),
    Trouble("Sound, binary, late and a tenth lost", TRIAL[:2], {"outcome_type": "binary"}, waits=(2, 2), loss=0.1),
    Trouble("Sound bandit, three batches late", ("aipw",), BANDIT, waits=(3, 3)),
    Trouble("Sound, `observed`", TRIAL[:1], {"scenario": "observed"}),
    Trouble("One weight in grams", grams=True),
    Trouble("One weight in grams, `observed`", TRIAL[:1], {"scenario": "observed"}, grams=True),
    Trouble("One weight in grams, bandit", ("aipw",), BANDIT, grams=True),
    Trouble("500 older controls", older=(500, 0)),
    Trouble("300 older controls and 5 treated", older=(300, 5)),
    Trouble("A trend of 3", drift=3),
    Trouble("A trend of 1, and one arm four batches late", drift=1, waits=(0, 4)),
    Trouble("A trend of 3, and one arm four batches late", drift=3, waits=(0, 4)),
    Trouble("A step of 2, and one arm four batches late", drift=2, step=True, waits=(0, 4)),
    Trouble("The same step, binary", TRIAL[:2], {"outcome_type": "binary"}, drift=2, step=True, waits=(0, 4)),
    Trouble("A trend of 3, and one arm four batches late, bandit", ("aipw", "sequence"), BANDIT, drift=3, waits=(0, 4)),
)


def _people(rng, size):
    people = {"weight": rng.normal(75, 12, size), "age": rng.uniform(20, 80, size), "crp": rng.lognormal(0, 1, size)}
    level = (people["weight"] - 75) / 12 + np.sin(people["age"] / 15) + 0.3 * people["crp"]
    return people, level + rng.normal(size=size)


def _study(trouble, seed):
    """Each estimator's error, half-width and whether it covers; and whether the first has a note."""
    rng = np.random.default_rng(seed)
    design = ace.Design(**{"scenario": "arrivals"} | trouble.settings, covariates=["weight", "age", "crp"])
    (people, control), binary = _people(rng, POOL), design.outcome_type == "binary"
    effect = 0.0 if binary or trouble.drift else EFFECT
    natural = rng.random(POOL) < 1 / (1 + np.exp((75 - people["weight"]) / 12))
    people["weight"][rng.integers(POOL if design.chooses else UNITS)] *= 1000 if trouble.grams else 1
    people["id"] = np.arange(POOL)
    study = ace.Study(design, pool=people if design.chooses else None, seed=seed)
    if count := sum(trouble.older):
        (older, outcome), treated = _people(rng, count), np.arange(count) < trouble.older[1]
        outcome += effect * treated - 2 + (older["age"] - 20) / 20
        study.add(older | {"id": np.arange(count) + POOL, "arm": np.take(design.arms, treated), "outcome": outcome})
    due, outcome, arm = np.full(POOL, -1), np.zeros(POOL), np.zeros(POOL, int)
    for week in range(UNITS // BATCH):
        coming = {name: column[week * BATCH : (week + 1) * BATCH] for name, column in people.items()}
        batch = study.ask(BATCH) if design.chooses else study.ask(arrivals=coming)
        rows, time = batch.id.astype(int).to_numpy(), (week * BATCH + np.arange(BATCH)) / UNITS
        arm[rows] = batch.arm == "treatment" if design.assigns else natural[rows]
        outcome[rows] = control[rows] + effect * arm[rows] + trouble.drift * (time > 0.7 if trouble.step else time)
        lost = rng.random(BATCH) < trouble.loss
        due[rows[~lost]] = week + np.take(trouble.waits, arm[rows[~lost]])
        study.withdraw(rows[lost])
        if len(now := np.flatnonzero(due == week)):
            told = outcome[now] > 1 if binary else outcome[now]
            study.tell({"id": now, "arm": np.take(design.arms, arm[now]), "outcome": told})
    with warnings.catch_warnings(action="ignore"):
        found = [study.estimate(estimator=name) for name in trouble.estimators]
    return [(e.value - effect, (e.upper - e.lower) / 2, e.lower <= effect <= e.upper, bool(e.notes)) for e in found]


def section(troubles=TROUBLES, jobs=-1):
    rows = []
    for trouble in troubles:
        runs = np.array(Parallel(jobs)(delayed(_study)(trouble, seed) for seed in range(REPLICATIONS)), float)
        for name, (error, reach, covers, noted) in zip(trouble.estimators, runs.transpose(1, 2, 0), strict=True):
            figures = f"{np.mean(error**2) ** 0.5:.3f}", f"{reach.mean():.3f}", f"{covers.mean():.1%}"
            rows.append([trouble.name, name, *figures, f"{noted.mean():.1%}"])
    return (
        f"Each row has {REPLICATIONS} live studies of {UNITS} units in batches of {BATCH}, so a coverage's Monte Carlo "
        "error is 1.5 points. The outcome depends on a weight, an age and a log-normal covariate, and its noise has a "
        "standard deviation of 1. The estimate is made when the last batch has been assigned, with late outcomes still "
        "awaited. Older units lie 2 lower and have another slope on age. In `observed`, weight confounds the arms.\n\n"
        + table(["Study", "Estimator", "RMSE", "Half-width", "Coverage", "Has a note"], rows)
    )

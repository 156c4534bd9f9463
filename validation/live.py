"""Small live studies that between them reach every scenario, method, estimator and type of outcome."""

import hashlib
import pickle
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ace_py as ace
from ace_py.study.crosscheck import case_of
from ace_py.study.crosscheck.case import ReferenceCase, run_reference

DISAGREES = 3
"""The exit status when R objects, which no crash has."""
_THREE = ["a", "b", "c"]
_BANDIT = {"scenario": "bandit", "better": "higher", "covariates": []}
STUDIES: dict[str, dict[str, Any]] = {
    "pool": {"lost": 0.3},
    "arrivals": {"scenario": "arrivals", "n": 90, "lost": 0.7, "arms": _THREE},
    "in pairs": {"step": 2, "pending": 2},
    "in pairs, some late": {"step": 2, "pending": 2, "lost": 0.6, "method": "imse"},
    "binary, in pairs": {"step": 2, "pending": 2, "outcome_type": "binary", "method": "neyman"},
    "planned": {"budget": 30, "floor": 0, "noise": 0.1},
    "planned under a coin": {"budget": 40, "n": 40},
    "binary": {"outcome_type": "binary", "n": 40},
    "neyman": {"outcome_type": "binary", "method": "neyman", "budget": 30, "floor": 0},
    "planned by variance": {"method": "alc", "budget": 20, "n": 20, "floor": 0},
    "rare events": {"scenario": "arrivals", "method": "random", "outcome_type": "binary", "n": 20},
    "known propensity": {"scenario": "observed", "estimand": "atte", "propensity": "chance"},
    "estimated propensity": {"scenario": "observed", "estimand": "ato", "cost": "price"},
    "matching weights": {"scenario": "observed", "estimand": "matching", "propensity": "chance", "method": "alc"},
    "truncated": {"scenario": "observed", "estimand": "truncated", "trim": 0.35, "propensity": "chance", "n": 20},
    "observed levels": {"scenario": "observed", "outcome_type": "ordinal", "levels": range(4)},
    "weighted counts": {"outcome_type": "count", "weights": "share"},
    "upper bound": {"scenario": "targeting", "better": "lower", "propensity": "chance", "c": 2},
    "greedy": {"scenario": "targeting", "better": "higher", "method": "greedy", "n": 20},
    "paper": {"model": "paper", "floor": 0, "covariates": ["age", "dose", "share"]},
    "costs": {"weights": "share", "cost": "price", "arm_costs": {"control": 1, "treatment": 3}, "method": "imse"},
    "space filling": {"method": "space-filling", "n": 20},
    "ratio": {"strata": ["site"], "ratio": (1, 2)},
    "arrivals in a ratio": {"scenario": "arrivals", "ratio": (1, 2), "n": 40},
    "added": {"scenario": "arrivals", "added": 12},
    "added late": {"scenario": "arrivals", "added": 12, "step": 2, "pending": 2},
    "history": {"history": 400},
    "looks": {"scenario": "arrivals", "budget": 60, "interims": (0.3, 0.6), "better": "higher", "n": 40, "noise": 1},
    "no effect shown": {
        "scenario": "arrivals",
        "budget": 90,
        "interims": (0.2, 0.4, 0.7),
        "better": "lower",
        "n": 40,
        "noise": 4,
        "arms": _THREE,
    },
    "minimisation": {"scenario": "arrivals", "method": "minimisation", "outcome_type": "binary", "arms": _THREE},
    "stratified": {"scenario": "arrivals", "method": "minimisation", "strata": ["site"], "ratio": (2, 1)},
    "times": {
        "scenario": "arrivals",
        "method": "blocks",
        "outcome_type": "time-to-event",
        "horizon": 2,
        "secondary": {"pain": "ordinal", "sleep": "continuous"},
    },
    "times, all told": {"outcome_type": "time-to-event", "horizon": 4, "pending": 0, "lost": 0},
    "times in clusters": {"scenario": "arrivals", "outcome_type": "time-to-event", "horizon": 2, "cluster": "school"},
    "counts": {"method": "atkinson", "outcome_type": "count", "pending": 0, "lost": 0},
    "levels": {
        "scenario": "arrivals",
        "method": "matching-on-the-fly",
        "pending": 0,
        "outcome_type": "ordinal",
        "levels": range(4),
    },
    "blocks in strata": {"scenario": "arrivals", "method": "blocks", "strata": ["site"]},
    "cohort": {"scenario": "arrivals", "method": "cohort", "ratio": (1, 2), "strata": ["site"]},
    "clusters": {"scenario": "arrivals", "cluster": "school"},
    "closed arm": {"scenario": "arrivals", "method": "random", "arms": _THREE, "closes": "c"},
    "added arm": {"arms": _THREE, "opens": "d", "n": 50},
    "clusters and history": {"scenario": "arrivals", "cluster": "school", "history": 200, "n": 40},
    "history and a closed arm": {"arms": _THREE, "history": 200, "added": 12, "closes": "c", "n": 40, "lost": 0.3},
    "paired": {"scenario": "paired", "n": 40, "lost": 0.3},
    "paired, with costs": {"scenario": "paired", "arms": _THREE, "cost": "price", "weights": "share", "n": 40},
    "paired, some added": {"scenario": "paired", "known": 0.3, "n": 20},
    "paired, rare levels": {"scenario": "paired", "covariates": ["dose", "town"], "n": 40},
    "rare levels": {"covariates": ["dose", "town"], "n": 40},
    "paired, drawn": {"scenario": "paired", "method": "sampling", "outcome_type": "count", "n": 50},
    "paired, at random": {"scenario": "paired", "method": "random", "outcome_type": "binary"},
    "paired, one arm known": {"scenario": "paired", "known": 0.95, "n": 20},
    "thompson": _BANDIT | {"arms": _THREE, "alpha": 1.5},
    "binary bandit": _BANDIT | {"better": "lower", "outcome_type": "binary", "method": "exploration", "alpha": 0.7},
    "fewer events are better": _BANDIT | {"better": "lower", "outcome_type": "binary"},
    "binary ucb": _BANDIT | {"outcome_type": "binary", "method": "ucb", "arms": _THREE, "n": 60},
    "ucb": _BANDIT | {"method": "ucb", "arms": _THREE, "noise": 2, "n": 60},
    "epsilon-greedy": _BANDIT | {"method": "epsilon-greedy", "epsilon": 0.3, "pending": 0},
    "contextual bandit": _BANDIT | {"covariates": ["age", "dose"]},
    "linear bandit": _BANDIT | {"covariates": ["age", "dose"], "model": "linear"},
}
"""The arguments of `study_of`."""


def study_of(
    scenario: str = "pool",
    n: int = 30,
    seed: int = 1,
    added: int = 0,
    lost: float = 0.0,
    unit: float = 1.0,
    noise: float = 0.4,
    path: Path | None = None,
    history: int = 0,
    closes: str | None = None,
    opens: str | None = None,
    known: float = 0.0,
    pending: int = 3,
    step: int = 10,
    **settings: Any,
) -> ace.Study:
    """With gaps, a far value, a category, pending units, and any loss of outcomes among those with a high dose."""
    settings.setdefault("covariates", ["age", "dose", "site"])
    rng, design = np.random.default_rng(seed), ace.Design(scenario, **settings)

    def draw(size: int) -> pd.DataFrame:
        units = pd.DataFrame({"id": range(size), "dose": rng.random(size), "site": rng.choice(_THREE, size)})
        units["age"] = np.where(rng.random(size) < 0.1, np.nan, rng.uniform(20, 80, size) * unit)
        units.loc[7, "age"] = 900 * unit
        units[["share", "chance", "price"]] = rng.uniform(0.3, 0.7, (size, 3))
        return units.assign(school=units.id // 2, town="town " + units.id.clip(upper=6).astype(str))

    def results(units: pd.DataFrame, arm: Any, shift: float = 0.0) -> pd.DataFrame:
        y = np.sin(5 * units.dose) + (arm == design.arms[1]) * 2 * units.dose + rng.normal(shift, noise, len(units))
        level, time = np.digitize(y, [-0.5, 0.5, 1.5]), np.ceil(rng.exponential(3 + np.abs(y)))
        columns = {
            "continuous": {"outcome": (y + 2) * unit},
            "binary": {"outcome": 1.0 * (y > 0.5)},
            "count": {"outcome": rng.poisson(level)} | ({} if design.traits.repeats else {"exposure": units.price}),
            "ordinal": {"outcome": level},
            "time-to-event": {"outcome": time, "event": 1 * (rng.random(len(y)) < 0.7), "pain": level, "sleep": y},
        }
        return units.assign(arm=arm, **columns[str(design.outcome_type)])

    people = draw(n + 30)
    study = ace.Study(design, pool=people if design.chooses else None, seed=seed, path=path)
    if history:
        study.add_history(results(draw(history), design.arms[0]))
    if added:
        pilot = draw(added).assign(id=range(-added, 0), school=range(-added, 0))
        study.add(results(pilot, np.resize(design.arms, added), 1.0))
    if known:  # This share of the pool was run under the first arm beforehand.
        run = people[: int(known * len(people))]
        study.add(results(run, design.arms[0])[["id", "arm", "outcome"]])
    for start in range(0, n + pending, step):
        count = step if start < n else pending
        if closes and start == n - 10:
            study.close_arm(closes, "harm")
        if opens and start == 20:
            study.add_arm(opens)
        if design.interims and start in (20, 40):
            study.interim()
        wanted = {"n": count} if design.chooses else {"arrivals": people[start : start + count]}
        batch = study.ask(**wanted, confirm=bool(design.interims))
        units = people.loc[batch.id.astype(int)]
        told = results(units, batch.arm.to_numpy() if design.assigns else np.resize(design.arms, count))
        if start == 10 and lost:  # One of them leaves, and has no outcome.
            study.withdraw(batch.id[:1], "moved")
            told, units, count = told[1:], units[1:], count - 1
        if start < n:
            study.tell(told.drop(columns=people.columns[1:])[rng.random(count) >= lost * (units.dose > 0.5)])
    return study


def first_disagreement(agreed: set[str]) -> str | None:
    """What `validate` first objects to in `STUDIES`. R is spared any part that is in `agreed`, to the last bit.

    The digests of further parts that agree are added to `agreed`.
    """
    for name, arguments in STUDIES.items():
        parts = study_of(**arguments).read(case_of).parts
        digests = {key: hashlib.sha256(pickle.dumps(part)).hexdigest() for key, part in parts.items()}
        new = {key: part for key, part in parts.items() if digests[key] not in agreed}
        for row in run_reference(ReferenceCase(new)) if new else []:
            if not row["agrees"]:
                return f"{name}, {row['quantity']}"
        agreed |= set(digests.values())
    return None


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    ledger = Path(sys.argv[1])
    known = set(ledger.read_text().split()) if ledger.exists() else set()
    if found := first_disagreement(known):
        print(found)
        sys.exit(DISAGREES)
    if not ledger.exists():
        ledger.write_text("\n".join(known))

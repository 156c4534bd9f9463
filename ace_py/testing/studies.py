"""Small scripted studies, simulations and plans, which between them reach every method, estimator and feature.

They use only the public names, so they hold across any change to the inside. Their outcomes are noisy, so that no
decision is left to rounding.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, is_dataclass
from functools import partial
from typing import Any

import numpy as np

from ace_py.design.design import Design
from ace_py.errors import AceWarning
from ace_py.gp.kernels import rational_quadratic
from ace_py.gp.prior import Sample
from ace_py.models.joint import JointGP
from ace_py.models.sampled import DrawsModel
from ace_py.models.separate import Hyperparameters, SeparateGP
from ace_py.simulation.catalogue import built_in, table_problem
from ace_py.simulation.plan import plan
from ace_py.simulation.simulate import simulate
from ace_py.study.study import Study

Answers = dict[str, list[Any]]
"""By call and column, as in "3 estimates(scale=ratio): lower"."""
Step = tuple[str, dict[str, Any]]
Calls = Iterator[tuple[str, Any]]
"""Each call, with its answer."""
_WORDS = ("id", "arm", "decision", "estimator", "contrast")
"""The text that is kept. Any other is prose, and may be reworded."""
_MOST_KEPT = 100
"""Of a longer column, such as a density, evenly spaced values are kept."""
_COVARIATES = ["age", "dose", "site"]
_NEW = {"id": ["new"], "age": [45], "dose": [1.2], "site": ["west"]}
_ABC = ["control", "treatment", "other"]


def _units(count: int, first: int = 0) -> dict[str, Any]:
    rng, number = np.random.default_rng(first), np.arange(first, first + count)
    age, dose, noise = rng.normal(size=(3, count))
    return {
        "id": np.array([f"u{each}" for each in number]),
        "age": 50 + 10 * age,
        "dose": np.where(number % 17 == 5, np.nan, np.exp(dose / 2)),
        "site": rng.choice(["north", "south", "west"], count),
        "school": np.array([f"s{each * 2 // 7}" for each in number]),
        "e": 1 / (1 + np.exp(0.3 - 1.3 * age)),
        "w": rng.uniform(0.5, 2, count),
        "price": rng.uniform(1, 3, count),
        "level": age + np.sin(2 * dose) + 0.6 * noise,
        "gain": 0.8 + 0.5 * age,
        "luck": rng.random(count),
    }


class _Script:
    """A study with its own participants. A step is one of these methods, or else one of `Study`'s."""

    def __init__(self, design: Design, size: int, effect: float) -> None:
        named = (design.cluster, design.weights, design.cost, design.propensity)
        self._columns = ["id", *(design.covariates or ()), *filter(None, named)]
        self._units, self._arrived, self._awaited = _units(size), 0, list[tuple[str, str]]()
        self._units["gain"] *= effect
        self.study = Study(design, pool=self._table(self._units) if design.chooses else None, seed=1)

    def enrol(self, batches: int, size: int, late: int = 0) -> dict[str, list[Any]]:
        """After each batch, all but the `late` newest units have their outcomes. Gives the decisions."""
        decisions: dict[str, list[Any]] = {}
        for _ in range(batches):
            rows, self._arrived = slice(self._arrived, self._arrived + size), self._arrived + size
            chooses = self.study.design.chooses
            batch = self.study.ask(size) if chooses else self.study.ask(arrivals=self._table(self._units, rows))
            for column in batch.columns.intersection(["id", "arm", "probability"]):
                decisions.setdefault(column, []).extend(batch[column])
            self._awaited += zip(batch["id"], batch.get("arm", batch["id"]), strict=True)
            if count := max(len(self._awaited) - late, 0):
                (due, arms), self._awaited = zip(*self._awaited[:count], strict=True), self._awaited[count:]
                self.study.tell(self._results(self._units, [int(each[1:]) for each in due], list(arms)))
        return decisions

    def lose(self, count: int) -> None:
        lost, self._awaited = self._awaited[:count], self._awaited[count:]
        self.study.withdraw([id for id, _ in lost], "lost")

    def known(self, count: int) -> None:
        """The first arm's results for so many of the pool, as paired runs take them."""
        self.study.add(self._results(self._units, slice(count), [_ABC[0]] * count))

    def earlier(self, count: int, call: str) -> None:
        """Units from outside the study, for `add` or `add_history`."""
        units, arms = _units(count, 10_000), np.resize(self.study.design.arms, count)
        getattr(self.study, call)(self._table(units) | self._results(units, slice(None), arms))

    def _table(self, units: Mapping[str, Any], rows: Any = slice(None)) -> dict[str, Any]:
        return {name: units[name][rows] for name in self._columns}

    def _results(self, units: Mapping[str, Any], rows: Any, arms: Any) -> dict[str, Any]:
        design, luck = self.study.design, units["luck"][rows]
        arms = arms if design.assigns else np.array(design.arms)[1 * (luck < units["e"][rows])]
        y = units["level"][rows] + units["gain"][rows] * np.array([(0, 1, 0.5)[_ABC.index(arm)] for arm in arms])
        if design.traits.repeats:  # Differences without noise would be known to the last digits, which rounding moves.
            y = y + 0.4 * np.sin(100 * luck * np.array([1 + _ABC.index(arm) for arm in arms]))
        by_type = {
            "continuous": {"outcome": 5 + y},
            "binary": {"outcome": 1 * (y > 0.4)},
            "count": {"outcome": np.floor(np.exp(y / 2) * (1 + luck)), "exposure": 1 + luck},
            "ordinal": {"outcome": np.array(["low", "mid", "high"])[np.digitize(y, [-0.3, 1])]},
            "time-to-event": {"outcome": np.exp(y / 2).round(1) + 0.1, "event": 1 * (luck < 0.8)},
        }
        others = {name: 1 * (y + place * luck > 0.5) for place, name in enumerate(design.secondary or ())}
        return {"id": units["id"][rows], "arm": arms, **by_type[design.family.name], **others}


def _do(name: str, **arguments: Any) -> Step:
    return name, arguments


def _study(scenario: str, *steps: Step, size: int = 90, effect: float = 1, **settings: Any) -> Callable[[], Calls]:
    """The calls to make on a study with these settings, of a pool or stream of this `size`."""

    settings.setdefault("covariates", _COVARIATES)

    def run() -> Calls:
        script = _Script(Design(scenario, **settings), size, effect)
        for number, (name, arguments) in enumerate(steps):
            written = ", ".join(f"{key}={getattr(value, '__name__', value)}" for key, value in arguments.items())
            yield (
                f"{number} {name}({written})",
                getattr(script if hasattr(script, name) else script.study, name)(**arguments),
            )

    return run


def _lines(x: Any, arm: Any, y: Any, seed: int) -> Callable[[Any], Any]:
    """A Bayesian bootstrap of a line in the first covariate, in each arm."""
    weights = np.random.default_rng(seed).exponential(size=(20, len(y)))
    fits = np.array([[np.polyfit(x[:, 0], y, 1, w=each * (arm == a)) for a in (0, 1)] for each in weights])
    return lambda new: fits[:, None, :, 0] * new[:, :1] + fits[:, None, :, 1]


class _FitsToFew(JointGP):
    """The default model, without the time that it takes to tune it on thousands of units."""

    def fit(self, sample: Sample, previous: Any) -> Any:
        return super().fit(Sample(sample.x[:40], sample.arm[:40], sample.y[:40], sample.arms), previous)


def _two_steps(posterior: Any, context: Any) -> Any:
    ahead = posterior.after(0, 1)
    return ahead.target_variance * ahead.variance * context.rng.uniform(1, 1.1, ahead.variance.shape)


def _welch(units: Any) -> tuple[float, float]:
    sides = [units.y[units.treated == side] for side in (True, False)]
    return sides[0].mean() - sides[1].mean(), sum(y.var(ddof=1) / len(y) for y in sides) ** 0.5


def _simulated(problem: Any, scenario: str, **options: Any) -> Calls:
    units = _units(60)
    units |= {"y": units["level"], "y1": units["level"] + units["gain"], "m": units["e"], "m1": units["gain"]}
    if problem == "table":
        problem = table_problem(units, ["y", "y1"], ["m", "m1"], covariates=_COVARIATES, weights="w")
    elif problem == "real":
        problem = table_problem(units, "y", arm="site", covariates=["age"])
    result = simulate(problem, scenario, n=20, replications=2, seed=1, jobs=1, **options)
    yield from {"records()": result.records(), "curves()": result.runs[0].curves()}.items()
    if len(result.runs) > 1:
        yield "differences()", result.differences()


def _planned(*tables: str, **options: Any) -> Calls:
    """`tables` names those of `pilot` and `history` that it is given."""
    pool, past = ({name: _units(size, size)[name] for name in ("id", "age", "school")} for size in (120, 60))
    past |= {"arm": np.resize(_ABC[:2], 60), "outcome": _units(60, 60)["level"]}
    options = {"scenario": "arrivals", "method": "random", "estimator": "difference", "covariates": ["age"]} | options
    options |= dict.fromkeys(tables, past)
    result = plan(
        pool,
        n=[24, 48],
        simulate_to=24,
        replications=3,
        seed=1,
        jobs=1,
        width=1.0,
        **options,
    )
    yield from {"records()": result.records(), "needed()": result.needed(), "with_looks()": result.with_looks()}.items()


def _worlds() -> Calls:
    for name, problem in built_in().items():
        world = problem.world(
            np.random.default_rng(0), Design.taking("arrivals", problem.defaults("pool", "ate"))[0], 4
        )
        yield name, {"truth": world.means, "outcomes": world.outcomes, "propensity": world.units.propensity}


_SOME, _MORE = _do("enrol", batches=3, size=8), _do("enrol", batches=4, size=10)
_LATE, _SINGLY = _do("enrol", batches=5, size=8, late=7), _do("enrol", batches=4, size=1, late=1)
_ONE, _ADDED = _do("estimate"), _do("earlier", count=20, call="add")
_HISTORY, _TIMES = (
    _do("earlier", count=60, call="add_history"),
    dict[str, Any](outcome_type="time-to-event", horizon=1.5),
)
_ALL, _RATIO, _ODDS = _do("estimates"), _do("estimates", scale="ratio"), _do("estimates", scale="odds-ratio")
_AIPW, _SCORES, _LOOK = _do("estimates", estimator="aipw"), _do("scores"), _do("interim")
_VALUES, _BELIEFS, _TEST = _do("arm_values"), _do("arm_beliefs"), _do("randomisation_test", draws=5, jobs=1)
_OF_UNITS = (_do("unit_effects"), _do("draws", count=2), _do("policy", better="higher"), _do("hyperparameters"))
_HIGH, _BARE = dict[str, Any](better="higher"), dict[str, Any](better="higher", covariates=[])
_RACE, _RANKS = dict[str, Any](arms=_ABC, better="higher", tolerance=0.1), _do("ranking")
_LOOKS = dict[str, Any](budget=80, interims=[0.25, 0.75])
_TWENTY = _do("enrol", batches=2, size=10)

STUDIES: dict[str, Callable[[], Calls]] = {
    "pool": _study(
        "pool",
        _MORE,
        _SCORES,
        _ALL,
        _RATIO,
        _VALUES,
        *_OF_UNITS,
        _do("status", width=0.3),
        method="ace",
        budget=40,
        size=60,
    ),
    "paired": _study("paired", _LATE, _ALL, _RATIO, _VALUES, _do("lose", count=1), _SOME, _ALL, arms=_ABC, size=60),
    "paired, with costs": _study("paired", _MORE, _ONE, cost="price", weights="w", outcome_type="binary"),
    "paired, one arm known": _study("paired", _do("known", count=57), _SOME, _ONE, _VALUES, size=60),
    "paired, drawn": _study("paired", _MORE, _ONE, method="sampling", cost="price"),
    "paired, at random": _study("paired", _SOME, _ONE, _do("estimate", estimator="sampling"), method="random"),
    "best arm": _study(
        "paired", _LATE, _RANKS, _do("close_arm", arm="other"), _SOME, _RANKS, method="best-arm", **_RACE
    ),
    "best arm, with costs": _study("paired", _MORE, _RANKS, method="best-arm", cost="price", weights="w", **_RACE),
    "halving": _study("paired", _LATE, _RANKS, method="halving", budget=40, **_RACE),
    "pool, no coin": _study("pool", _SOME, _do("estimate", level=0.8), floor=0, budget=30, weights="w", size=60),
    "costs": _study("pool", _SOME, _SCORES, _ALL, cost="price", arm_costs={"control": 1, "treatment": 3}, size=40),
    "three arms": _study("pool", _LATE, _SCORES, _ALL, arms=_ABC, method="imse", size=50),
    "space filling": _study("pool", _SOME, _SCORES, method="space-filling", size=40),
    "paper's model": _study("pool", _SOME, _SCORES, _ONE, *_OF_UNITS, model="paper", method="alc", size=40),
    "sampled model": _study("pool", _SOME, _ONE, model=DrawsModel(_lines), size=40),
    "ratio and strata": _study("pool", _SOME, _AIPW, method="ace", ratio=[1, 2], strata=["site"], size=50),
    "late and lost": _study(
        "arrivals", _LATE, _ALL, _do("lose", count=4), _SOME, _ALL, _do("estimates", by="site"), method="ace"
    ),
    "binary": _study(
        "arrivals", _LATE, _ALL, _RATIO, _ODDS, _VALUES, _do("unit_effects"), outcome_type="binary", method="ace"
    ),
    "binary pool": _study(
        "pool", _SOME, _SINGLY, _SCORES, _do("draws", count=2), outcome_type="binary", method="imse", size=40
    ),
    "neyman": _study("arrivals", _SOME, outcome_type="binary", method="neyman"),
    "count": _study("arrivals", _MORE, _ALL, _RATIO, _TEST, outcome_type="count", method="minimisation"),
    "ordinal": _study(
        "arrivals", _MORE, _ALL, _ODDS, outcome_type="ordinal", levels=["low", "mid", "high"], method="atkinson"
    ),
    "time to an event": _study(
        "arrivals",
        _MORE,
        _ALL,
        *(_do("estimates", scale=scale) for scale in ("hazard-ratio", "survival")),
        **_TIMES,
        method="blocks",
        strata=["site"],
    ),
    "secondary": _study(
        "arrivals", _MORE, _ALL, _TEST, secondary={"pain": "binary", "falls": "binary"}, method="matching-on-the-fly"
    ),
    "looks": _study("arrivals", _TWENTY, _LOOK, _MORE, _LOOK, _ONE, method="random", **_HIGH, **_LOOKS),
    "last look": _study(
        "arrivals",
        _TWENTY,
        _LOOK,
        _MORE,
        _LOOK,
        _ONE,
        method="minimisation",
        ratio=[1, 2],
        outcome_type="binary",
        **_HIGH,
        budget=60,
        interims=[0.33, 0.66],
    ),
    "clusters": _study(
        "arrivals", _do("enrol", batches=3, size=21), _ALL, _RATIO, _TEST, cluster="school", method="cohort"
    ),
    "history": _study("arrivals", _HISTORY, _SOME, _ALL, method="ace", warmup=0),
    "earlier units": _study("arrivals", _HISTORY, _ADDED, _SOME, method="minimisation"),
    "ratio": _study("arrivals", _do("earlier", count=3, call="add"), _SOME, method="ace", ratio=[2, 1]),
    "own kernel": _study(
        "pool", _SOME, _SINGLY, _ONE, model=SeparateGP(mean=lambda x: x[:, 0] / 9, kernel=rational_quadratic), size=40
    ),
    "looks at times": _study("arrivals", _TWENTY, _LOOK, _ONE, method="random", **_HIGH, **_LOOKS, **_TIMES),
    "few events": _study(
        "arrivals", _TWENTY, _do("estimates", scale="hazard-ratio"), effect=40, method="blocks", covariates=[], **_TIMES
    ),
    "added units": _study("pool", _ADDED, _SOME, _ALL, _do("draws", count=2, units=_NEW), size=40),
    "changed arms": _study(
        "arrivals",
        _TWENTY,
        _do("add_arm", arm="other", reason="new"),
        _SOME,
        _do("close_arm", arm="treatment", reason="done"),
        _TWENTY,
        _ALL,
        method="ace",
    ),
    "low rank": _study(
        "arrivals",
        _do("earlier", count=2010, call="add"),
        _do("enrol", batches=1, size=4),
        _ONE,
        _do("unit_effects"),
        covariates=["age"],
        method="ace",
        model=_FitsToFew(),
    ),
    "fixed model": _study(
        "pool",
        _SOME,
        _ONE,
        _do("covariance"),
        covariates=["age"],
        model=SeparateGP(dict.fromkeys(_ABC[:2], Hyperparameters(5, 2, [15], 0.4))),
        method=_two_steps,
        size=30,
    ),
    "cohort": _study(
        "pool", _do("enrol", batches=2, size=12), _AIPW, method="cohort", arms=_ABC, ratio=[1, 2, 1], size=40
    ),
    "pool of clusters": _study(
        "pool", _do("enrol", batches=3, size=4), _ONE, cluster="school", method="minimisation", size=60
    ),
    "futility": _study("arrivals", _TWENTY, _LOOK, _ONE, method="blocks", better="lower", effect=2, **_LOOKS),
    "rare events": _study(
        "arrivals", _SOME, _RATIO, _ODDS, _TEST, outcome_type="binary", method="random", ratio=[1, 2]
    ),
    "no replays": _study(
        "arrivals",
        _MORE,
        _do("randomisation_test", jobs=1),
        _do("estimate", estimator=_welch),
        effect=8,
        method="random",
    ),
    "log-rank": _study(
        "arrivals", _MORE, _do("estimate", scale="hazard-ratio", estimator="difference"), **_TIMES, method="random"
    ),
    "large pool": _study("pool", _do("enrol", batches=2, size=10), _ONE, covariates=["age", "site"], size=1100),
    "observed times": _study("observed", _MORE, _ONE, **_TIMES, method="random"),
    "observed": _study("observed", _MORE, _SCORES, _ALL, estimand="atte", size=60),
    **{
        estimand: _study("observed", _SOME, _SCORES, _ALL, estimand=estimand, propensity="e", method=method, size=40)
        for estimand, method in {"atte": "ace", "ato": "alc", "truncated": "imse", "matching": "ace"}.items()
    },
    "both tails": _study("observed", _SOME, _ONE, estimand="truncated", trim=0.3, propensity="e", method="random"),
    "older controls": _study("pool", _do("known", count=10), _SOME, _ONE, size=40),
    "fewer events are better": _study("bandit", _SOME, _BELIEFS, outcome_type="binary", better="lower", covariates=[]),
    "looks at three arms": _study("arrivals", _MORE, _LOOK, method="random", arms=_ABC, **_HIGH, **_LOOKS),
    "withdrawn with outcomes": _study("arrivals", _SOME, _do("withdraw", ids=["u1", "u2"]), _ONE, method="random"),
    "scores after added units": _study("pool", _ADDED, _SOME, _SCORES, size=40),
    "targeting": _study("targeting", _SOME, _SCORES, method="ucb", c=1.0, propensity="e", size=40, **_HIGH),
    "greedy": _study("targeting", _SOME, _SCORES, method="greedy", better="lower", size=40),
    "bandit": _study("bandit", _LATE, _ALL, _VALUES, _BELIEFS, _do("policy"), method="thompson", **_HIGH),
    "linear bandit": _study(
        "bandit",
        _LATE,
        _ALL,
        _BELIEFS,
        _do("policy"),
        _do("estimates", estimator="model"),
        method="ucb",
        model="linear",
        arms=_ABC,
        better="lower",
    ),
    "binary bandit": _study("bandit", _LATE, _ALL, _RATIO, _BELIEFS, _TEST, outcome_type="binary", **_BARE),
    **{
        method: _study(
            "bandit", _LATE, _do("lose", count=2), _SINGLY, _AIPW, _BELIEFS, method=method, arms=_ABC, **_BARE
        )
        for method in ("thompson", "ucb", "epsilon-greedy", "exploration", "uniform")
    },
    "problems": _worlds,
    "simulated metrics": partial(
        _simulated,
        "subgroup",
        "arrivals",
        methods="random",
        estimators=["model", "ancova"],
        looks=[14],
        batch=4,
        delay=3,
        dropout=0.1,
        drift=1,
        metrics=["pehe", "unit_coverage", "policy_regret", "power", "regret"],
    ),
    "simulated race": partial(_simulated, "table", "paired", methods=["best-arm", "halving"], better="lower"),
    "simulated table": partial(_simulated, "table", "pool", methods="random", history=30),
    "simulated real data": partial(_simulated, "real", "arrivals", methods="random", estimators="difference"),
    "simulated warm-up": partial(_simulated, "linear", "targeting", methods="greedy", redraw_warmup=True, **_HIGH),
    "simulated bandit": partial(
        _simulated, ["bernoulli:0.3,0.6", "gaussian:0,1"], "bandit", methods=["thompson", "ucb"], floor=0
    ),
    "plan": partial(_planned, effect=1, noise=1, explained=0.4, dropout=0.1, interims=[0.5], estimator="aipw"),
    "plan from a pilot": partial(_planned, "pilot", effect=1, scenario="pool"),
    "plan from a history": partial(_planned, "history", effect=1),
    "plan of clusters": partial(_planned, effect=1, noise=1, cluster="school", icc=0.2, estimator=None),
    "binary plan": partial(_planned, effect=0.3, rate=0.3, explained=0.2),
    "count plan": partial(_planned, effect=1, rate=2, outcome_type="count"),
    "ordinal plan": partial(_planned, effect=0.3, rate=[0.5, 0.3, 0.2], outcome_type="ordinal", levels=_ABC),
    "plan of times": partial(_planned, effect=0.2, rate=0.6, outcome_type="time-to-event", horizon=1),
}


def answers_of(name: str) -> Answers:
    """Runs one of `STUDIES`. Its notes are about no study of the user's."""
    with warnings.catch_warnings(action="ignore", category=AceWarning):
        calls = list(STUDIES[name]())
    return {f"{call}: {column}": values for call, answer in calls for column, values in _columns(answer, "value")}


def _columns(answer: Any, name: str) -> Iterator[tuple[str, list[Any]]]:
    """Each named column of numbers in an answer, with None for any that is not finite."""
    if is_dataclass(answer) and not isinstance(answer, type):
        answer = asdict(answer)
    elif isinstance(answer, list | tuple) and answer and isinstance(answer[0], dict):
        answer = {key: [row.get(key, np.nan) for row in answer] for row in answer for key in row}
    if isinstance(answer, Mapping) or isinstance(next(iter(getattr(answer, "columns", ())), None), str):
        for key, part in answer.items():
            yield from _columns(part, str(key) if name == "value" else f"{name} {key}")
        return
    values = np.ravel(np.array(answer, dtype=object)).tolist()
    values = values[:: len(values) // _MOST_KEPT + 1]
    if name in _WORDS and all(isinstance(value, str) for value in values):
        yield name, values
    elif not any(isinstance(value, str) for value in values) and np.isfinite(numbers := np.array(values, float)).any():
        yield name, [float(f"{number:.8g}") if np.isfinite(number) else None for number in numbers]

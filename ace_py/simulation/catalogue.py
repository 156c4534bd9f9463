"""Finds problems: built in by name, in a user's table, or in a user's Python module."""

import importlib
import re
import runpy
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy
from scipy.special import expit

from ace_py import checks
from ace_py.allocation.coin import generator
from ace_py.design.design import MOST_ARMS, Design
from ace_py.design.endpoints import Endpoint
from ace_py.errors import AceError
from ace_py.gp.linalg import Floats, Ints
from ace_py.gp.scaling import Scaling
from ace_py.limits import MAGNITUDE
from ace_py.paper.franke import franke
from ace_py.simulation.problems import FAMILIES, AnyProblem, Problem, TableProblem, written_arms
from ace_py.study.results import check_cells, read_outcome
from ace_py.tables.cells import as_key
from ace_py.tables.codes import read_numbers
from ace_py.tables.covariates import level_key
from ace_py.tables.schema import Schema, numbered, read_extras, read_labels
from ace_py.tables.table import as_table
from ace_py.wording import function, option


def built_in() -> dict[str, Problem]:
    return {problem.name: problem for problem in (franke(), *SYNTHETIC)}


def as_problem(problem: Any) -> AnyProblem:
    if isinstance(problem, str):
        return named_problem(problem)
    if not isinstance(problem, Problem | TableProblem):
        makers = " or ".join(map(function, ["ace.Problem", "ace.table_problem"]))
        raise AceError(f"A problem is a name, or what {makers} gives, not a {type(problem).__name__}.")
    return problem


def named_problem(name: str) -> AnyProblem:
    """A built-in problem, arms such as `gaussian:0,1`, or a user's `module:name` or `file.py[:problem]`."""
    if name.partition(":")[0] in FAMILIES:
        return written_arms(name)
    if ":" not in name and not name.endswith(".py"):
        problems = built_in()
        return problems[checks.one_of("problem", name, problems)]
    problem = load_object(f"{name}:problem" if name.endswith(".py") else name)
    if not isinstance(problem, Problem | TableProblem):
        raise AceError(f"{name} is a {type(problem).__name__}, not an {function('ace.Problem')}.")
    return problem


def load_object(reference: str) -> Any:
    """`module:name` or `file.py:name`, which the user typed. A module may lie in the current folder."""
    source, _, name = reference.rpartition(":")
    local = Path(source if source.endswith(".py") else f"{source}.py")
    try:
        if source.endswith(".py") or (local.is_file() and source not in sys.modules):
            # Run outside sys.modules, so that its functions travel to the workers by value.
            namespace = runpy.run_path(str(local))
        else:
            namespace = vars(importlib.import_module(source))
    except Exception as error:
        raise AceError(f"Cannot load {reference}: {type(error).__name__}: {error}") from error
    if name not in namespace:
        raise AceError(f"{source} defines nothing called {name!r}.")
    return namespace[name]


def table_problem(
    data: Any,
    outcomes: Sequence[str] | str,
    means: Sequence[str] | None = None,
    *,
    effect: float | str | None = None,
    arm: str | None = None,
    arms: Sequence[Any] | None = None,
    covariates: Sequence[str] | None = None,
    categorical: Collection[str] = (),
    propensity: str | None = None,
    weights: str | None = None,
    cost: str | None = None,
    cluster: str | None = None,
    outcome_type: str = "continuous",
    levels: Sequence[Any] | None = None,
    horizon: float | None = None,
    events: Sequence[str] | None = None,
    exposures: Sequence[str] | None = None,
    id: str = "id",
    missing: checks.Missing | None = None,
    real: Sequence[float] | None = None,
    name: str = "table",
) -> TableProblem:
    """A problem from a table with an outcome column for each arm and, if known, a column of its means.

    Parameters
    ----------
    data
        The table.
    outcomes
        Each arm's column of outcomes, the reference first; or the one column of real data, with `effect` or `arm`.
    effect
        What treatment would add to each unit's continuous outcome: a number, or a column.
    arm
        The column of the arm that each unit had. Under another, it takes the outcome of that arm's nearest unit.
    arms
        That column's values, the reference first. By default they are sorted.
    means
        Each arm's column of expected outcomes. With them, every replication draws its noise afresh.
    covariates
        By default, all the columns that have no other job. It must be given if one of those is named like the outcomes,
        as y_c is beside y_a and y_b.
    categorical
        Covariates whose categories look like numbers.
    propensity
        The column of each unit's true chance of the second arm.
    weights
        The column of weights in the estimand.
    cost
        The column of costs.
    cluster
        The column of clusters. Their members arrive together.
    outcome_type
        As in `Design`.
    levels
        Likewise.
    horizon
        Likewise.
    events
        For times, each arm's column that is 1 for an event and 0 for a censored time.
    exposures
        For counts, each arm's column of exposures, if they have any.
    id
        The column of ids.
    missing
        Codes for a missing value, as in `Design`.
    real
        Numbers that only look like such codes.
    name
        What messages and baselines call it.

    Returns
    -------
    TableProblem
        A problem for `simulate`.

    Examples
    --------
    >>> runs = {"id": range(30), "size": range(30), "old": np.arange(30) * 0.3, "new": np.arange(30) * 0.2}
    >>> problem = ace.table_problem(runs, ["old", "new"])
    """
    outcomes = checks.names("outcomes", [outcomes] if isinstance(outcomes, str) else outcomes)
    means = None if means is None else checks.names("means", means)
    if (len(outcomes) == 1) != (effect is not None) + (arm is not None) or not outcomes:
        raise AceError("Name an outcome column for each of two or more arms; or one column, and either effect or arm.")
    if means is not None and not 1 < len(means) == len(outcomes):
        raise AceError("means needs a column of outcomes and a column of means for each of two or more arms.")
    if arms is not None and arm is None:
        raise AceError("arms orders the values of the column arm, so name that too.")
    named = {"propensity": propensity, "weights": weights, "cost": cost}
    named = {setting: column for setting, column in named.items() if column is not None}
    # The observed scenario reads every kind of column.
    settings: dict[str, Any] = {"covariates": covariates, "outcome_type": outcome_type, "id": id, **named}
    design = Design("observed", levels=levels, horizon=horizon, **settings)
    table = as_table(data, real=real, missing=None if missing is None else checks.missing(missing))
    for column in table.missing if isinstance(table.missing, dict) else ():
        table.require(column)

    family = design.family
    low, high = family.bounds
    if family.pooled and means is not None:
        raise AceError(f"A table's {family.name} outcomes are used as they stand, so means would have no effect.")
    if effect is not None and (family.pooled or not family.free_noise):
        raise AceError(f"An effect cannot be added to a {family.name} outcome. Name the column of arms in its place.")
    others: list[str] = []
    for column, given in (("event", events), ("exposure", exposures)):
        if given is not None and column not in family.columns:
            raise AceError(f"A {family.name} outcome has no {column}, so {column}s would have no effect. Leave it out.")
        if column in family.columns and (given is not None or column not in family.optional):
            others = [] if given is None else list(map(str, np.ravel(given)))
            if len(others) != len(outcomes):
                raise AceError(f"{column}s must name a column for each of the {len(outcomes)} arms.")

    def results(arm: int) -> Floats:
        """One arm's values, of a type that may have levels or a second column."""
        endpoint = Endpoint(family, (outcomes[arm], *others[arm : arm + 1]))
        values = np.ones((len(table), len(family.columns)))
        for place, column in enumerate(endpoint.columns):
            table.require(column)
            values[:, place] = read_outcome(table, endpoint, place)
            check_cells(table, endpoint, values, place)
        return values

    def columns(names: Sequence[str], invalid: Callable[[Floats], Any], wanted: str) -> Floats:
        values = np.column_stack([read_numbers(table, name) for name in names])
        for row, column in np.argwhere(np.isnan(values) | invalid(values))[:1]:
            raise table.error(row, names[column], f"every unit needs {wanted} here. {family.advice}".strip())
        return values

    bounded = f"a mean from {low:g} to {high:g}" if np.isfinite(high) else "a number"
    results_of = [*outcomes, *others, *(means or ()), *(each for each in (arm, effect) if isinstance(each, str))]
    schema = Schema.of(table, design, categorical, [*results_of, *filter(None, [cluster])])
    names = tuple(covariate.name for covariate in schema.covariates)
    if leaked := set(map(as_key, names)) & set(map(as_key, results_of)):
        raise AceError(
            f"{min(leaked)!r} holds outcomes or their means, arms or effects, so it cannot be a covariate too."
        )
    schema, values = schema.read(table)
    schema.check_filled(table, values)
    clusters = None
    if cluster is not None:
        named["cluster"], clusters = cluster, numbered(map(level_key, read_labels(table, cluster, "cluster")), {})
    units = replace(schema.units(values, read_extras(table, design)), factors=None, cluster=clusters)
    y = (
        np.stack(list(map(results, range(len(outcomes)))), axis=1)
        if family.pooled
        else columns(outcomes, family.invalid, "a number")
    )
    if covariates is None and (alike := _named_like(outcomes, names)):
        raise AceError(
            f"{alike[0]!r} is named like the outcomes, so it may hold another arm's results. As a covariate, it would "
            f"be known before any run. Name the covariates, with it or without: {option('covariates')}."
        )
    # A column called "control" is never the arm called "treatment", nor the reverse.
    crossed = len(outcomes) == 2 and (as_key(outcomes[0]) == design.arms[1] or as_key(outcomes[1]) == design.arms[0])
    labels = outcomes if len(outcomes) > 2 or crossed else tuple(design.arms)
    if isinstance(effect, str):
        y = y + np.arange(2) * columns([effect], np.isinf, "an effect")
    elif effect is not None:
        y = y + np.array([0, checks.number("effect", effect, MAGNITUDE, lowest=-MAGNITUDE)])
    elif arm is not None:
        labels, donors = _nearest_in_arms(units.x, read_labels(table, arm, "arm"), arms)
        y = y[donors, 0]
    return TableProblem(
        units,
        y,
        None if means is None else columns(means, lambda values: (values < low) | (values > high), bounded),
        labels,
        design.outcome_type,
        name,
        names,
        tuple(schema.column_names),
        {setting: str(column) for setting, column in named.items()},
        levels=design.levels,
        horizon=design.horizon,
        outcome_columns=outcomes if len(outcomes) > 1 else (),
    )


def _named_like(outcomes: Sequence[str], names: Sequence[str]) -> list[str]:
    """The names that begin with the word that begins all of several outcomes' names, or likewise end."""

    def ends(name: str) -> set[tuple[int, str]]:
        words = re.findall(r"[^\W\d_]+|\d+", name.casefold()) or [""]
        return {(end, words[end]) for end in (0, -1) if words[end].isalpha()}

    shared = set.intersection(*map(ends, outcomes)) if len(outcomes) > 1 else set()
    return [name for name in names if ends(name) & shared]


def _nearest_in_arms(x: Floats, had: Sequence[str], arms: Sequence[Any] | None) -> tuple[tuple[str, ...], Ints]:
    """The arms, and each unit's nearest in each of them: (units, K). In its own arm that is itself."""
    found, keys = sorted({level_key(text): text for text in had}.values()), list(map(level_key, had))
    names = checks.names("arms", found if arms is None else arms)
    if not 2 <= len(found) <= MOST_ARMS or set(map(level_key, names)) != set(keys):
        raise AceError(
            f"The column of arms must hold 2 to {MOST_ARMS} values, just those of arms: {', '.join(found[:MOST_ARMS])}."
        )
    # The last column breaks ties, or alike units would all share one outcome.
    x = np.column_stack([Scaling.of(x, True)(x), 1e-6 * generator(0, 0, "donors").random(len(x))])
    members = (np.flatnonzero([key == level_key(name) for key in keys]) for name in names)
    return names, np.column_stack([rows[scipy.spatial.KDTree(x[rows]).query(x)[1]] for rows in members])


# The built-in problems beside the paper's. Covariates are independent standard normals, and the pool is the population.


Surface = Callable[[Floats], Floats]


def _normal(columns: int, rng: np.random.Generator, size: int) -> Floats:
    return rng.standard_normal((size, columns))


def _propensity(x: Floats) -> Floats:
    return np.asarray(expit(0.8 * x[:, 0] - 0.5))


def _synthetic(
    name: str,
    columns: int,
    control: Surface,
    effect: Surface,
    noise: float | tuple[float, ...] | Callable[[np.random.Generator, Floats], Floats],
    outcome_type: str = "continuous",
    **details: Any,
) -> Problem:
    """The surfaces take the covariates column by column: x[0] is the first."""

    def means(x: Floats) -> Floats:
        return np.column_stack([control(x.T), control(x.T) + effect(x.T)])

    return Problem(
        partial(_normal, columns), means, noise, _propensity, outcome_type=outcome_type, name=name, **details
    )


def _none(x: Floats) -> Floats:
    return np.zeros(x.shape[1])


def _skewed_noise(rng: np.random.Generator, x: Floats) -> Floats:
    """Seven outcomes in ten are zero, and the rest log-normal. The mean is taken off, to be added back."""
    shape = (len(x), 2)
    multiplier = (rng.random(shape) < 0.3) * rng.lognormal(-0.5, 1.0, shape) / 0.3
    return (multiplier - 1) * np.exp(0.3 * x[:, :1]) * [1.0, 1.3]


SYNTHETIC = (
    _synthetic("linear", 5, lambda x: x[0] + 0.7 * x[1] - 0.5 * x[2] + 0.3 * x[3], lambda x: 1 + _none(x), 1.0),
    _synthetic(
        "rough",
        2,
        lambda x: np.abs(np.sin(3 * x[0])) + np.sqrt(np.abs(x[1])),
        lambda x: np.abs(x[0] - x[1]) ** 0.5,
        0.1,
    ),
    _synthetic("stepped", 3, lambda x: 1.0 * (x[0] > 0) + 1.0 * (x[1] > 0.5), lambda x: 1.0 * (x[2] > 0), 0.3),
    _synthetic("no-effect", 4, lambda x: np.sin(2 * x[0]) + 0.5 * x[1] ** 2, _none, 0.5),
    _synthetic("unequal-noise", 3, lambda x: x[0] + np.cos(x[1]), lambda x: 0.5 + 0.5 * x[0], (0.5, 1.5)),
    _synthetic("irrelevant", 30, lambda x: 1.5 * x[0] + np.sin(2 * x[1]), lambda x: 1 + 0.5 * x[0], 0.7),
    _synthetic(
        "binary", 4, lambda x: 0.7 * expit(1.5 * x[0] - 0.5), lambda x: 0.15 + 0.1 * np.tanh(x[1]), 0.0, "binary"
    ),
    _synthetic(
        "count",
        4,
        lambda x: np.exp(0.5 + 0.6 * x[0]),
        lambda x: -0.3 * np.exp(0.5 + 0.6 * x[0]),
        0.0,
        "count",
        dispersion=0.7,
    ),
    _synthetic("ordinal", 4, lambda x: 1.5 * x[0] - x[1], lambda x: 0.8 + _none(x), 0.0, "ordinal", levels=range(1, 6)),
    _synthetic(
        "time-to-event",
        4,
        lambda x: np.exp(0.7 * x[0]),
        lambda x: 0.4 * np.exp(0.7 * x[0]),
        0.0,
        "time-to-event",
        horizon=1.5,
        dispersion=0.6,
    ),
    _synthetic("skewed", 3, lambda x: np.exp(0.3 * x[0]), lambda x: 0.3 * np.exp(0.3 * x[0]), _skewed_noise),
    _synthetic("interactions", 6, lambda x: x[0] * x[1] + np.tanh(2 * x[2]), lambda x: 0.5 + x[3] * (x[4] > 0), 0.5),
    _synthetic(
        "heavy-tails",
        3,
        lambda x: np.exp(0.5 * x[0]) - x[1],
        lambda x: np.maximum(x[2], 0),
        lambda rng, x: 0.5 * rng.standard_t(3, (len(x), 2)),
    ),
    _synthetic("subgroup", 8, lambda x: 0.4 * x.sum(axis=0), lambda x: 3.0 * (x[0] > 1), 0.5),
)

"""Finds problems: built in by name, in a user's table, or in a user's Python module."""

import importlib
import runpy
import sys
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ace_py.decisions import checks
from ace_py.decisions.design import Design
from ace_py.decisions.records import Units
from ace_py.errors import AceError
from ace_py.maths.arrays import Floats
from ace_py.simulation.arms import FAMILIES, written_arms
from ace_py.simulation.franke import franke
from ace_py.simulation.problem import AnyProblem, Problem, TableProblem
from ace_py.simulation.synthetic import SYNTHETIC
from ace_py.tables.cells import as_key
from ace_py.tables.codes import read_numbers
from ace_py.tables.schema import Schema, read_extras
from ace_py.tables.table import as_table


def built_in() -> dict[str, Problem]:
    return {problem.name: problem for problem in (franke(), *SYNTHETIC)}


def as_problem(problem: Any) -> AnyProblem:
    if isinstance(problem, str):
        return named_problem(problem)
    if not isinstance(problem, Problem | TableProblem):
        kind = type(problem).__name__
        raise AceError(f"A problem is a name, an ace.Problem or what ace.table_problem gives, not a {kind}.")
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
        raise AceError(f"{name} is a {type(problem).__name__}, not an ace.Problem.")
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
    outcomes: Sequence[str],
    means: Sequence[str] | None = None,
    *,
    covariates: Sequence[str] | None = None,
    categorical: Collection[str] = (),
    propensity: str | None = None,
    weights: str | None = None,
    cost: str | None = None,
    outcome_type: str = "continuous",
    id: str = "id",
    missing: Sequence[float] | None = None,
    real: Sequence[float] | None = None,
    name: str = "table",
) -> TableProblem:
    """A problem from a table with an outcome column for each arm and, if known, a column of its means."""
    outcomes = checks.names("outcomes", outcomes)
    means = None if means is None else checks.names("means", means)
    if len(outcomes) < 2 or (means is not None and len(means) != len(outcomes)):
        raise AceError("Name an outcome column for each of two or more arms, and as many columns of means, if any.")
    named = {"propensity": propensity, "weights": weights, "cost": cost}
    named = {setting: column for setting, column in named.items() if column is not None}
    # The observed scenario reads every kind of column.
    settings: dict[str, Any] = {"covariates": covariates, "outcome_type": outcome_type, "id": id, **named}
    design = Design("observed", missing=missing, **settings)
    table = as_table(data, real=real, missing=design.missing)

    def columns(names: Sequence[str], valid: Callable[[Floats], Any], wanted: str) -> Floats:
        values = np.column_stack([read_numbers(table, name, design.missing) for name in names])
        for row, column in np.argwhere(~(valid if design.binary else np.isfinite)(values))[:1]:
            raise table.error(row, names[column], f"every unit needs {wanted if design.binary else 'a number'} here.")
        return values

    schema = Schema.of(table, design, categorical, [*outcomes, *(means or ())])
    names = tuple(covariate.name for covariate in schema.covariates)
    if leaked := set(map(as_key, names)) & set(map(as_key, [*outcomes, *(means or ())])):
        raise AceError(f"{min(leaked)!r} holds outcomes or their means, so it cannot be a covariate too.")
    schema, values = schema.read(table)
    schema.check_filled(table, values)
    return TableProblem(
        Units(schema.encode(values), **read_extras(table, design)),
        columns(outcomes, lambda values: np.isin(values, (0, 1)), "0 or 1"),
        None if means is None else columns(means, lambda values: (values >= 0) & (values <= 1), "a chance from 0 to 1"),
        tuple(design.arms) if len(outcomes) == 2 else outcomes,
        design.outcome_type,
        name,
        names,
        tuple(schema.column_names),
        {setting: str(column) for setting, column in named.items()},
    )

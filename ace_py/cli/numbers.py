"""The commands that hand a study's numbers to other software, and check them against R."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, is_dataclass
from itertools import product
from typing import Any

import click
import numpy as np

from ace_py.cli.options import json_option, print_columns, print_csv, print_table, say, study_argument
from ace_py.cli.study import on_study, optional_file
from ace_py.study import numbers, queries
from ace_py.study.study import Study
from ace_py.tables.table import Table


@on_study(print_csv)
def hyperparameters(study: Study) -> Any:
    """Print the fitted hyperparameters, by name and in the data's units. Prints CSV."""
    return list(_flat(study.hyperparameters()))


def _flat(values: Any, *names: str) -> Iterator[dict[str, Any]]:
    values = asdict(values) if is_dataclass(values) and not isinstance(values, type) else values
    if isinstance(values, Mapping):
        for name, value in values.items():
            yield from _flat(value, *names, name)
    else:
        yield {"name": "/".join(names), "value": values}


@on_study(print_columns)
@optional_file
def covariance(study: Study, table: Table | None) -> Any:
    """Print the posterior covariance of the expected outcomes of FILE's units, or the population's. Prints CSV."""
    ids, matrix = study.read(numbers.covariance, table)
    cells = list(product(ids, study.design.arms))
    columns = {f"{id}:{arm}": column for (id, arm), column in zip(cells, matrix.T, strict=True)}
    return {"id": [id for id, _ in cells], "arm": [arm for _, arm in cells], **columns}


@on_study(print_columns)
@optional_file
@click.option("--count", default=1000, show_default=True, help="The number of draws.")
@click.option("--seed", default=0, show_default=True)
def draws(study: Study, table: Table | None, count: int, seed: int) -> Any:
    """Draw each arm's expected outcome for FILE's units, or the population's, from the posterior. Prints CSV."""
    ids, found = study.read(queries.draws, count, table, seed)
    means = {f"mean_{arm}": found[..., place].ravel() for place, arm in enumerate(study.design.arms)}
    return {"draw": np.arange(1, count + 1).repeat(len(ids)), "id": ids * count, **means}


@click.command()
@study_argument
@json_option
def validate(path: str, as_json: bool) -> None:
    """Compute the study's numbers again in R. Exits with status 1 if any disagree."""
    rows = Study.open(path).validate().to_dict("records")
    print_table(rows, as_json)
    if failed := [row["quantity"] for row in rows if row["agrees"] is False]:
        say(f"Python and R disagree on: {'; '.join(failed)}.")
        raise SystemExit(1)
    checked = sum(row["agrees"] is not None for row in rows)
    say(f"Python and R agree on {checked} quantities, and {len(rows) - checked} were not checked.")

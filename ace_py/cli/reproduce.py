"""`ace reproduce`."""

from pathlib import Path
from typing import Any

import click

from ace_py.cli.output import json_option, print_table, say
from ace_py.cli.simulation_options import jobs_option
from ace_py.simulation.reproduce import reproduce as run_reproduction

_ERRORS = ("bias", "paper_bias", "rmse", "rmse_se", "paper_rmse", "rerun_rmse", "rerun_rmse_se")
_TOTALS = ("mean", "mean_se", "rerun_mean", "rerun_mean_se")


@click.command()
@click.option("--replications", type=click.IntRange(min=2), default=50, show_default=True)
@click.option("--seed", type=int, default=1, show_default=True)
@click.option(
    "--figures",
    type=click.Path(file_okay=False, path_type=Path),
    default="ace-reproduce",
    show_default=True,
    help="The folder for Figures 2 to 4.",
)
@jobs_option
@json_option
def reproduce(replications: int, seed: int, figures: Path, jobs: int | None, as_json: bool) -> None:
    """Rerun the paper's tables and figures, with its model and settings."""
    from ace_py.plots.paper import FIGURES
    from ace_py.plots.style import save

    figures.mkdir(parents=True, exist_ok=True)
    reproduction = run_reproduction(replications, seed, jobs, progress=True)
    records = reproduction.records()
    if as_json:
        print_table(records, as_json)
    else:
        _show(
            "Table 3, x 1000", [record for record in records if record["paper_scenario"] in ("1", "2A")], _ERRORS, 1000
        )
        _show("Table 4, x 1000", [record for record in records if record["paper_scenario"] == "2B"], _ERRORS, 1000)
        _show("Figure 4", [record for record in records if record["paper_scenario"] == "3"], _TOTALS, 1)
        say("The rerun is of the authors' scripts. The paper's ACE in Scenario 1 is our imse.")
    for name, draw in FIGURES.items():
        save(draw(reproduction), figures / name, dpi=120)
    say(f"Figures 2 to 4 are in {figures}.")


def _show(title: str, records: list[dict[str, Any]], figures: tuple[str, ...], scale: float) -> None:
    click.echo(title)
    print_table(
        [
            {"scenario": record["paper_scenario"], "estimand": record["estimand"], "method": record["method"]}
            | {name: round(scale * record[name], 2) if name in record else None for name in figures}
            | {"verdict": record.get("verdict")}
            for record in records
        ]
    )
    click.echo()

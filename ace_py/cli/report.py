"""`ace report`."""

import click

from ace_py.cli.options import level_option, study_argument
from ace_py.cli.output import say
from ace_py.study.study import Study


@click.command()
@study_argument
@click.option("-o", "--output", metavar="FILE", help="Default: the study's name, ending in .html.")
@click.option("--title", help="Default: the study's name.")
@click.option("--individuals", is_flag=True, help="List each unit's id, arm and outcome, and the reasons for changes.")
@level_option
def report(path: str, output: str | None, title: str | None, individuals: bool, level: float) -> None:
    """Write one HTML page for a board or a co-author. It replaces an earlier report, but no other file."""
    from ace_py.reports.page import report as write_report

    say(f"Wrote {write_report(Study.open(path), output, level=level, title=title, individuals=individuals)}.")

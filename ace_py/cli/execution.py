"""The command that runs a study's whole loop."""

import signal
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any

import click

from ace_py.cli.options import json_option, print_json, say, study_argument
from ace_py.errors import AceError
from ace_py.simulation.dask_backend import connected
from ace_py.study.study import Study

FAILED, REFUSED, INTERRUPTED = 1, 2, 130


@click.command()
@study_argument
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
@click.option("--runs", type=int, help="Stop when the study has this many runs in all. Default: its budget.")
@click.option("--width", type=float, help="Stop when every interval is this narrow.")
@click.option("--confidence", type=float, help="Stop when the leading arm has this chance of being the best.")
@click.option("--jobs", type=int, help="Runs at once. Default: 1, or one for each thread of a Dask cluster.")
@click.option("--timeout", type=float, metavar="SECONDS", help="Kill a run that takes longer, and log it as failed.")
@click.option("--retry", is_flag=True, help="Make the failed runs again.")
@click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler, on whose workers the command runs.")
@json_option
def execute(path: str, command: tuple[str, ...], scheduler: str | None, as_json: bool, **options: Any) -> None:
    """Run a command for each unit and arm that the study chooses. The last line that it prints is the outcome.

    In COMMAND, {arm}, {id} and each {covariate} stand for the run's own, and {arm} is required. No shell is
    involved. To resume, give the same line again. Exits with status 1 if it stops because one run after another
    failed.

    \b
    ace execute solvers.ace --runs 100 -- ./bench {arm} {size}
    """
    study = Study.open(path)
    with ExitStack() as stack:
        # The runs have sessions of their own, so nothing else would end them with this process.
        for number in (each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")):
            if signal.getsignal(number) == signal.SIG_DFL:
                stack.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        client = None if scheduler is None else stack.enter_context(connected(None, scheduler))
        try:
            result = study.execute(command, client=client, **options)
        except KeyboardInterrupt:
            say("Interrupted. Every finished run is stored, and the same line resumes.")
            raise click.exceptions.Exit(INTERRUPTED) from None
        except AceError as error:
            say(f"Error: {error}")
            raise click.exceptions.Exit(REFUSED) from None
    if as_json:
        print_json([asdict(result) | {"failures": [failure._asdict() for failure in result.failures]}])
    else:
        click.echo(result)
    if result.stopped == "failures":
        raise click.exceptions.Exit(FAILED)

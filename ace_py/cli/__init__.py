"""The `ace` command."""

import gc
import io
import os
import sys
import warnings
from contextlib import suppress
from importlib import import_module
from typing import Any

import click

from ace_py.errors import AceError, AceWarning
from ace_py.progress import above_progress
from ace_py.version import __version__

# Each command is the function of its own name in the module beside it, which is imported only when it runs.
TASKS = {
    "Start": {"demo": "demo", "plan": "simulation", "init": "study"},
    "Run a study": {
        "execute": "execution",
        **dict.fromkeys(["ask", "tell", "status", "add", "add-history", "extend-pool"], "study"),
        "pending": "protocol",
    },
    "Get the answer": {
        **dict.fromkeys(["estimate", "ranking", "effects", "policy", "policy-value", "report"], "study"),
        **dict.fromkeys(["interim", "data"], "protocol"),
    },
    "Correct or change a study": {
        "amend": "study",
        **dict.fromkeys(
            ["fail", "discontinue", "withdraw", "exclude", "reinstate", "close-arm", "add-arm", "close"], "protocol"
        ),
    },
    "Audit a study": {
        **dict.fromkeys(["log", "verify", "scores"], "study"),
        **dict.fromkeys(["validate", "hyperparameters", "covariance", "draws"], "numbers"),
    },
    "Compare and test methods": {
        **dict.fromkeys(["simulate", "reproduce"], "simulation"),
        **dict.fromkeys(["check", "baseline", "regress"], "testing"),
    },
}
COMMANDS = {name: module for commands in TASKS.values() for name, module in commands.items()}


class Refusal(click.ClickException):
    exit_code = 2


STORED_BUT_NOT_SHOWN = 3


def _stored_but_not_shown(error: BaseException) -> click.exceptions.Exit:
    with suppress(OSError):
        click.echo(
            f"Error: The change was stored, but its result could not be printed ({str(error) or 'interrupted'}). "
            "Do not ask for new units in its place: `ace pending` lists those that were enrolled, and so does the "
            "same call with the same --key.",
            err=True,
        )
    # Python flushes both streams as it ends, and a second failure would replace the exit status.
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, AttributeError):
            descriptor = stream.fileno()
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    return click.exceptions.Exit(STORED_BUT_NOT_SHOWN)


def _imported(module: str) -> Any:
    if (name := f"ace_py.{module}") not in sys.modules:
        # Imports leave no garbage, and searching them for it would take a sixth of a short command's time.
        gc.disable()
        import_module(name)
        gc.freeze()
        gc.enable()
    return sys.modules[name]


class LazyGroup(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        # Files are read as UTF-8 by default, so everything is written so, whatever the locale.
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        return super().main(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(_imported(f"cli.{COMMANDS[cmd_name]}"), cmd_name.replace("-", "_"))
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for task, names in TASKS.items():
            helps = {name: getattr(self.get_command(ctx, name), "help", "") for name in names}
            with formatter.section(task):
                formatter.write_dl([(name.ljust(width), text.partition(".")[0] + ".") for name, text in helps.items()])

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("always", AceWarning)
            warnings.showwarning = lambda message, *_, **__: above_progress(f"Note: {message}")
            files = _imported("study.journal").FileJournal
            writes = files.writes
            try:
                return super().invoke(ctx)
            except (Exception, KeyboardInterrupt) as error:
                if files.writes > writes and not isinstance(error, click.exceptions.Exit):
                    raise _stored_but_not_shown(error) from None
                # click ends quietly when a reader such as `head` has had enough.
                if isinstance(error, AceError | OSError) and not isinstance(error, BrokenPipeError):
                    raise Refusal(str(error)) from None
                raise


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="ace")
def main() -> None:
    """Choose whom to test next and under which arm, to learn a causal effect from the fewest units."""

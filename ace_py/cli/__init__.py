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
from ace_py.study.journal import FileJournal
from ace_py.version import __version__

# Each command is the function of its own name in this module, imported only when it runs. Help lists them in order.
COMMANDS = {
    "demo": "demo",
    **dict.fromkeys(["init", "ask", "tell", "add", "add-history", "amend", "extend-pool"], "study"),
    "execute": "execution",
    **dict.fromkeys(
        ["discontinue", "withdraw", "exclude", "reinstate", "close-arm", "add-arm", "close", "pending", "data"],
        "protocol",
    ),
    **dict.fromkeys(["status", "estimate", "effects", "policy", "policy-value", "scores", "log", "verify"], "study"),
    "ranking": "study",
    "interim": "protocol",
    "report": "study",
    **dict.fromkeys(["hyperparameters", "covariance", "draws", "validate"], "numbers"),
    **dict.fromkeys(["simulate", "reproduce", "plan"], "simulation"),
    **dict.fromkeys(["check", "baseline", "regress"], "testing"),
}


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
        if (name := f"ace_py.cli.{COMMANDS[cmd_name]}") not in sys.modules:
            # Imports leave no garbage, and searching them for it would take a sixth of a short command's time.
            gc.disable()
            import_module(name)
            gc.freeze()
            gc.enable()
        command: click.Command = getattr(sys.modules[name], cmd_name.replace("-", "_"))
        # In the list of commands, click would cut the first sentence short to fit one line.
        command.short_help = (command.help or "").partition(".")[0] + "."
        return command

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("always", AceWarning)
            warnings.showwarning = lambda message, *_, **__: above_progress(f"Note: {message}")
            writes = FileJournal.writes
            try:
                return super().invoke(ctx)
            except (Exception, KeyboardInterrupt) as error:
                if FileJournal.writes > writes and not isinstance(error, click.exceptions.Exit):
                    raise _stored_but_not_shown(error) from None
                # click ends quietly when a reader such as `head` has had enough.
                if isinstance(error, AceError | OSError) and not isinstance(error, BrokenPipeError):
                    raise Refusal(str(error)) from None
                raise


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="ace")
def main() -> None:
    """Choose whom to test next and under which arm, to learn a causal effect from the fewest units."""

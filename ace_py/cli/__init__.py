"""The `ace` command."""

import io
import sys
import warnings
from importlib import import_module
from typing import Any

import click

from ace_py.errors import AceError, AceWarning
from ace_py.version import __version__

# Each command is the function of its own name in this module, imported only when it runs. Help lists them in order.
COMMANDS = {
    "demo": "demo",
    **dict.fromkeys(["init", "ask", "tell", "add", "withdraw", "amend", "extend-pool"], "study"),
    **dict.fromkeys(["status", "estimate", "effects", "policy", "scores", "log", "verify"], "study"),
    "report": "study",
    **dict.fromkeys(["hyperparameters", "covariance"], "numbers"),
    **dict.fromkeys(["simulate", "reproduce", "plan"], "simulation"),
    **dict.fromkeys(["check", "baseline", "regress"], "testing"),
}


class Refusal(click.ClickException):
    exit_code = 2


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
        module = import_module(f"ace_py.cli.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("always", AceWarning)
            warnings.showwarning = lambda message, *_, **__: click.echo(f"Note: {message}", err=True)
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                raise  # click ends quietly when a reader such as `head` has had enough.
            except (AceError, OSError) as error:
                raise Refusal(str(error)) from None


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="ace")
def main() -> None:
    """Choose whom to test next and under which arm, to learn a causal effect from the fewest units."""

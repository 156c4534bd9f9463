"""An option for each setting of a design, made from its declaration in `ace_py.settings`."""

from collections.abc import Callable, Collection
from typing import Any

import click

from ace_py.outcomes import OUTCOMES
from ace_py.settings import SETTINGS, shape_of

_READERS: dict[type, Any] = {int: click.INT, float: click.FLOAT, str: click.STRING}


def design_options(but: Collection[str] = ()) -> Callable[[click.Command], click.Command]:
    """Gives a command every setting for which it has no option of its own, `but` those that it cannot take."""

    def add(command: click.Command) -> click.Command:
        own = {*but, *(parameter.name for parameter in command.params)}
        command.params += [_option(name) for name in SETTINGS if name not in own]
        return command

    return add


def _option(name: str) -> click.Option:
    setting, (form, item) = SETTINGS[name], shape_of(name)
    default = ",".join(setting.default) if isinstance(setting.default, tuple) else setting.default
    flags = [f"--{name.replace('_', '-')}"]
    text = setting.metadata["meaning"] + ("" if default is None else f"  [default: {default}]")
    if name == "outcome_type":
        return click.Option(flags, type=click.Choice(list(OUTCOMES)), help=text)
    if form == "one":
        return click.Option(flags, type=_READERS[item], help=text)
    words = "A,B" if item is str else "1,2"
    example = words if form == "list" else "A=X,B=Y" if item is str else "A=1,B=5"

    def read(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> Any:
        parts = [part.strip() for text in texts for part in text.split(",") if part.strip()]
        try:
            if form == "list":
                return tuple(map(item, parts)) if texts else None
            return {key.strip(): item(value.strip()) for key, value in (part.rsplit("=", 1) for part in parts)} or None
        except ValueError:
            raise click.BadParameter(f"give values with commas between them, as in {example}.") from None

    return click.Option(flags, metavar=example, multiple=True, callback=read, help=text)

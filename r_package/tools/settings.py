"""Writes R/settings.R from the declarations in `ace_py.design.settings`. `make docs-r` runs it."""

import textwrap
from pathlib import Path

from ace_py.design.settings import SETTINGS, shape_of

TARGET = Path(__file__).parents[1] / "R" / "settings.R"
HEAD = """# Written by tools/settings.py from ace_py/design/settings.py. Do not edit by hand.

#' The settings of a design
#'
#' [ace_study()], [ace_plan()], [ace_simulate()] and [ace_regress()] take these. A setting that is left out has its
#' default, and one that could have no effect is refused with the reason.
#'
"""


def source() -> str:
    lines, shapes = [], []
    for name, setting in SETTINGS.items():
        form, item = shape_of(name)
        shape = "names" if (form, item) == ("list", str) else form
        default = setting.default if isinstance(setting.default, tuple) else [setting.default]
        words = [f"@param {name}", setting.metadata["meaning"], "It is a named vector." * (form == "pairs")]
        if setting.default is not None:
            words.append(f"By default, {' and '.join(f'`{value!r}`' for value in default)}.".replace("'", '"'))
        lines += textwrap.wrap(" ".join(filter(None, words)), 120, initial_indent="#' ", subsequent_indent="#'   ")
        shapes.append(f'  {name} = "{shape}"')
    tail = ["#' @name ace_settings", "NULL", "", "setting_shapes <- c(", ",\n".join(shapes), ")", ""]
    return HEAD + "\n".join(lines + tail)


if __name__ == "__main__":
    TARGET.write_text(source(), encoding="utf-8")

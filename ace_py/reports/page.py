"""Writes the report."""

import os
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from ace_py import checks
from ace_py.errors import AceError
from ace_py.plots.findings import Findings
from ace_py.progress import working
from ace_py.reports import numbers
from ace_py.reports.analysis import analysis
from ace_py.reports.blind import blind_sections
from ace_py.reports.paired import paired_sections
from ace_py.reports.sections import log_section, sections
from ace_py.study.study import Study
from ace_py.tables.export import write_whole
from ace_py.version import __version__

OPENING = b'<!DOCTYPE html>\n<html lang="en" data-generator="ace report">'
"""How a report starts, and so how an earlier one is told from any other file."""
BLIND_LABEL = b'<p class="label">Blinded report</p>'


@working("Writing the report")
def report(
    study: Study,
    path: str | os.PathLike[str] | None = None,
    *,
    level: float | None = None,
    title: str | None = None,
    individuals: bool = False,
    blind: bool = False,
    by: str | Sequence[str] = (),
    scale: str | None = None,
) -> Path:
    """Write one self-contained HTML page at `path`, by default beside the study's file.

    It replaces an earlier report, but no other file, and a blind report only with another.
    Only with `individuals` does it list each unit's id, arm and
    outcome, and the reasons for withdrawals and corrections. Intervals are at `level`, but a primary
    analysis keeps the design's, which is the default. `title` heads the page.
    A `blind` report pools the arms, and has no estimate. `by` names covariates whose subgroups are shown, on `scale`.

    Returns
    -------
    Path
        The page's.

    Examples
    --------
    >>> ace.report(study, "trial.html", blind=True).name
    'trial.html'
    """
    for option, value in (("individuals", individuals), ("blind", blind)):
        if value not in (True, False):
            raise AceError(f"{option} must be true or false, not {value!r}.")
    found = Findings(study, level)
    if blind and (individuals or level not in (None, study.design.level)):
        raise AceError("A blind report lists no units and has no intervals, so leave out individuals and level.")
    by = checks.names("by", [by] if isinstance(by, str) else by)
    if blind and (by or scale is not None):
        raise AceError("A blind report has no estimates for subgroups, so leave out by and scale.")
    if scale is not None and not by:
        raise AceError("scale is that of the subgroups, so it needs by.")
    if blind and found.data.repeats:
        raise AceError("In paired runs every unit has every arm, so there is nothing to blind.")
    target = _target(study, path, blind)
    environment = Environment(
        loader=PackageLoader("ace_py.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"count": numbers.count, "share": numbers.share, "number": numbers.number}
    name = title or (study.path.stem if study.path else "Untitled study")
    if blind:
        template, shown = "blind.html", blind_sections(found)
    else:
        template, parts = ("paired.html", paired_sections) if found.data.repeats else ("page.html", sections)
        shown = {"design": found.design, "level": f"{100 * found.level:g}%", "log": log_section(found, individuals)}
        shown |= {"analysis": analysis(found, by, scale)} | parts(found, individuals)
    page = environment.get_template(template).render(title=name, version=__version__, **shown)
    write_whole(target, OPENING + page.encode(errors="replace"))
    return target


def _target(study: Study, path: str | os.PathLike[str] | None, blind: bool) -> Path:
    if path is None:
        if study.path is None:
            raise AceError("This study is in memory, so give the report a path.")
        path = study.path.with_name(study.path.stem + ("-blind.html" if blind else ".html"))
    target = Path(path).expanduser()
    if target.is_dir():
        raise AceError(f"{target} is a folder. Name a file for the report.")
    if not target.parent.is_dir():
        raise AceError(f"There is no folder {target.parent} for the report.")
    if target.is_file():
        with target.open("rb") as file:
            if file.read(len(OPENING)) not in (OPENING, b""):
                raise AceError(f"{target} is not an earlier report, so it is left alone. Choose another name.")
            if not blind and BLIND_LABEL in file.read():
                raise AceError(
                    f"{target} is a blind report, and its readers must not find the arms there. Choose another name."
                )
    return target

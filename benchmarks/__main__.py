"""Measures the named sections, or all of them, and rewrites them in docs/performance.md or docs/accuracy.md."""

import os
import platform
import re
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import click

ROOT = Path(__file__).parents[1]
PAGES = {"speed": ("performance.md", "Performance", "bench"), "accuracy": ("accuracy.md", "Accuracy", "accuracy")}
FIRST = ("paper", "ihdp", "coverage", "authors", "reproduce", "fitting", "scoring", "scale")
INPUTS = (
    "Some sections need the authors' scripts in `ACE_AUTHORS_DIR`, or the public data of\n"
    "[the reference](reference.md#benchmark-data) in `ACE_DATA_DIR`."
)


def _machine() -> str:
    information = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", information.read_text()) if information.exists() else None
    libraries = ", ".join(f"{name} {version(name)}" for name in ("NumPy", "SciPy"))
    processor = named[1] if named else platform.machine()
    return f"{processor}, {os.cpu_count()} cores, Python {platform.python_version()}, {libraries}"


def _load() -> str:
    load = os.getloadavg()[1]
    note = f"Other work shared the machine (load average {load:.0f}), "
    note += "so CPU times and their ratios may differ on a quiet one.\n\n"
    return note if load > 1.5 * (os.cpu_count() or 1) else ""


@click.command()
@click.argument("kind", type=click.Choice(list(PAGES)))
@click.argument("names", nargs=-1)
def main(kind: str, names: tuple[str, ...]) -> None:
    file, title, target = PAGES[kind]
    page = ROOT / "docs" / file
    known = [path.stem for path in (ROOT / "benchmarks" / kind).glob("[a-z]*.py") if "\nTITLE" in path.read_text()]
    known.sort(key=lambda name: (FIRST.index(name) if name in FIRST else len(FIRST), name))
    for name in names or known:
        module = import_module(f"benchmarks.{kind}.{name}")
        measured = f"## {module.TITLE}\n\n{module.section().strip()}\n\n{_load() if kind == 'speed' else ''}"
        click.echo(measured)
        parts = re.split(r"<!-- (\w+) -->\n", page.read_text() if page.exists() else "")
        sections = dict(zip(parts[1::2], parts[2::2], strict=True)) | {name: measured}
        head = (
            f"# {title}\n\n`make {target}` measures every figure here and writes this page; `make {target} ONLY=name` "
            f"does one section, named as in `benchmarks/{kind}`.\n{INPUTS}\n"
            f"Measured on: {_machine()}.\n\n"
        )
        body = "".join(f"<!-- {key} -->\n{sections[key].strip()}\n\n" for key in known if key in sections)
        page.write_text(head + body.strip() + "\n")


main()

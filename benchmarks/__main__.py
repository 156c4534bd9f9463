"""Measures the named sections, or all of them, and rewrites them in docs/performance.md or docs/accuracy.md."""

import os
import platform
import re
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import click

from benchmarks.runner import ROOT, SECTIONS, TINY

PAGES = {"speed": ("performance.md", "Performance", "bench"), "accuracy": ("accuracy.md", "Accuracy", "accuracy")}
HEAD = """# {title}

`make {target}` measures every figure here and writes this page. `make {target} ONLY=name` does one section, and
`make {target} ONLY=--list` gives the names. With `ACE_BENCH_TINY=1` it runs at a tiny size and writes nothing.
Some sections need the authors' scripts in `ACE_AUTHORS_DIR`, or the public data of
[the source's page](reference/source.md#benchmark-data) in `ACE_DATA_DIR`.
Measured on: {machine}.

"""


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


def _write(kind: str, name: str, measured: str) -> None:
    """A new section goes last, and one that no benchmark measures is dropped."""
    file, title, target = PAGES[kind]
    page = ROOT / "docs" / file
    parts = re.split(r"<!-- (\w+) -->\n", page.read_text() if page.exists() else "")
    sections = dict(zip(parts[1::2], parts[2::2], strict=True)) | {name: measured}
    body = "\n".join(f"<!-- {key} -->\n{text.strip()}\n" for key, text in sections.items() if key in SECTIONS)
    page.write_text(HEAD.format(title=title, target=target, machine=_machine()) + body)


@click.command()
@click.argument("kind", type=click.Choice(list(PAGES)))
@click.argument("names", nargs=-1)
@click.option("--list", "lists", is_flag=True, help="Give each section's name and title, and measure nothing.")
def main(kind: str, names: tuple[str, ...], lists: bool) -> None:
    for path in sorted((ROOT / "benchmarks" / kind).glob("*.py")):
        import_module(f"benchmarks.{kind}.{path.stem}")
    if unknown := [name for name in names if name not in SECTIONS]:
        raise click.UsageError(f"No section is called {unknown[0]!r}. The names are {', '.join(SECTIONS)}.")
    for name in names or SECTIONS:
        title, measure = SECTIONS[name]
        if lists:
            click.echo(f"{name}: {title}")
            continue
        click.echo(measured := f"## {title}\n\n{measure().strip()}\n\n{_load() if kind == 'speed' else ''}")
        if not TINY:
            _write(kind, name, measured)


if __name__ == "__main__":
    main()

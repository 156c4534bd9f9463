"""Measures the named sections, or all of them, and rewrites them in docs/performance.md or docs/accuracy.md.

Several processes may each measure other sections at once. With LOKY_MAX_CPU_COUNT=1, replications use one core.
"""

import fcntl
import os
import platform
import re
import sys
import traceback
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from time import monotonic

import click

from benchmarks.runner import ROOT, SECTIONS, TINY

PAGES = {"speed": ("performance.md", "Performance", "bench"), "accuracy": ("accuracy.md", "Accuracy", "accuracy")}
HEAD = """# {title}

`make {target}` measures every figure here and writes this page. `make {target} ONLY=name` does one section, and
`make {target} ONLY=--list` gives the names. With `ACE_BENCH_TINY=1` it runs at a tiny size and writes nothing.
Some sections need the authors' scripts in `ACE_AUTHORS_DIR`, or the public data of
[the source's page](reference/source.md#benchmark-data) in `ACE_DATA_DIR`.
Measured on: {machine}.
Intervals are at 95%, and a figure after ± is one Monte Carlo standard error, unless a section says otherwise.

"""
ORDER = {
    "speed": ["authors", "calls", "hard_calls"],
    "accuracy": [
        *("paired_plain", "paired_others", "paired_reference", "paired_stopping", "paired_sampling"),
        *("paired_forms", "paired_added", "paired_simulators", "one_arm", "large_units"),
        *("best_arm", "best_arm_stopping"),
        *("paper", "ihdp", "hard", "units", "history", "batches", "budget", "bart"),
        *("coverage", "efficient", "outcome_types", "draws", "robustness", "allocation", "members", "platform_trial"),
        *("looks", "primary", "randomised", "visits", "compliers", "policy"),
        *("bandits", "contextual", "regret", "planning", "regression", "large", "low_rank"),
    ],
}
"""The sections that lead each page: the savings, then the intervals, the bandits, the tools and the shortcuts."""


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
    """A new section goes last unless `ORDER` places it, and one that no benchmark measures is dropped."""
    file, title, target = PAGES[kind]
    with (ROOT / "docs" / file).open("a+", encoding="utf-8") as stream:
        fcntl.flock(stream, fcntl.LOCK_EX)  # Until it is closed, so that no other process's section is lost.
        stream.seek(0)
        parts = re.split(r"<!-- (\w+) -->\n", stream.read())
        sections = dict(zip(parts[1::2], parts[2::2], strict=True)) | {name: measured}
        keys = [key for key in dict.fromkeys([*ORDER[kind], *sections]) if key in sections and key in SECTIONS]
        body = "\n".join(f"<!-- {key} -->\n{sections[key].strip()}\n" for key in keys)
        text = HEAD.format(title=title, target=target, machine=_machine()) + body
        stream.truncate(0)
        stream.write(text)


@click.command()
@click.argument("kind", type=click.Choice(list(PAGES)))
@click.argument("names", nargs=-1)
@click.option("--list", "lists", is_flag=True, help="Give each section's name and title, and measure nothing.")
def main(kind: str, names: tuple[str, ...], lists: bool) -> None:
    for path in sorted((ROOT / "benchmarks" / kind).glob("*.py")):
        import_module(f"benchmarks.{kind}.{path.stem}")
    if unknown := [name for name in names if name not in SECTIONS]:
        raise click.UsageError(f"No section is called {unknown[0]!r}. The names are {', '.join(SECTIONS)}.")
    failed = []
    for name in names or SECTIONS:
        title, measure = SECTIONS[name]
        if lists:
            click.echo(f"{name}: {title}")
            continue
        began = monotonic()
        try:
            measured = f"## {title}\n\n{measure().strip()}\n\n{_load() if kind == 'speed' else ''}"
        except Exception:  # A run takes an hour, so one section must not cost the rest.
            traceback.print_exc()
            failed.append(name)
            continue
        click.echo(measured)
        click.echo(f"{name} took {monotonic() - began:.0f} s.", err=True)
        if not TINY:
            _write(kind, name, measured)
    if failed:
        sys.exit(f"These sections failed, and were left as they were: {' '.join(failed)}")


if __name__ == "__main__":
    main()

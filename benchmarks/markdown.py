"""Markdown for the generated pages."""

from collections.abc import Iterable, Sequence
from statistics import fmean, stdev


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def mean_and_error(values: Sequence[float], form: str) -> str:
    """The mean of the replications' values, ± its Monte Carlo standard error."""
    return f"{fmean(values):{form}} ± {stdev(map(float, values)) / len(values) ** 0.5:{form}}"

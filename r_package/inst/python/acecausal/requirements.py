"""Finds what a user's own Python lacks. It must run with nothing installed."""

import re
from importlib import metadata


def unmet(requirements: list[str]) -> list[str]:
    """Those of the requirements, each written `name>=version`, that are absent or too old."""
    return [requirement for requirement in requirements if not _met(*requirement.split(">="))]


def _met(name: str, least: str) -> bool:
    try:
        return _release(metadata.version(name)) >= _release(least)
    except metadata.PackageNotFoundError:
        return False


def _release(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)]

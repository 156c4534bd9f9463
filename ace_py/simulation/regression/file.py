"""The baseline file: JSON with a line for each replication. Reading it imports and runs nothing that it names."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ace_py.errors import AceError
from ace_py.simulation.regression.outcomes import Outcome
from ace_py.simulation.summary import Tabular
from ace_py.storage.atomic import write_whole
from ace_py.tables import limits

FORMAT, VERSION = "ace-baseline", 2
_IGNORED_IN_1 = ("covariates", "weights", "cost", "id", "missing")
"""A case of version 1 may hold these settings, and a propensity's column, although it was run without them."""


@dataclass(frozen=True)
class Recorded:
    """A case as it was run."""

    name: str
    problem: str
    built_in: bool
    scenario: str
    n: int
    seed: int
    settings: dict[str, Any]
    """Only those that were given, so that a change of default is tested too."""
    method: str
    worlds: str
    """`Experiment.fingerprint`."""
    replications: list[Outcome]


@dataclass(frozen=True, repr=False)
class Baseline(Tabular):
    """The result of `baseline`."""

    suite: str
    seed: int
    versions: dict[str, str]
    cases: list[Recorded]
    version: int = VERSION

    def settings_of(self, case: Recorded) -> dict[str, Any]:
        """The settings with which the case was run."""
        ignored = (*_IGNORED_IN_1, *["propensity"] * isinstance(case.settings.get("propensity"), str))
        return {name: value for name, value in case.settings.items() if self.version > 1 or name not in ignored}

    def records(self) -> list[dict[str, Any]]:
        """A record for each case."""
        return [
            {"case": case.name, "method": case.method, "n": case.n, **_figures(case.replications), "seed": case.seed}
            for case in self.cases
        ]

    def write(self, path: Path) -> None:
        """An earlier baseline stays whole until the new one is."""
        write_whole(path, "".join(self._text()).encode("ascii"))

    def _text(self) -> Iterator[str]:
        yield _opened({"format": FORMAT, "version": VERSION, **vars(self)}, "cases")
        for position, case in enumerate(self.cases):
            yield ",\n" * bool(position) + _opened(vars(case), "replications")
            yield ",\n".join(json.dumps(each.fields(), separators=(",", ":")) for each in case.replications) + "]}"
        yield "]}\n"


def read_baseline(path: str | os.PathLike[str]) -> Baseline:
    try:
        limits.check_limit(Path(path).stat().st_size, limits.FILE_BYTES, f"bytes in {path}")
        stored = json.loads(Path(path).read_bytes())
        if stored.pop("format") != FORMAT:
            raise ValueError
        if (version := stored["version"]) not in range(1, VERSION + 1):
            raise AceError(
                f"{path} is a baseline of format {version}, and this ACE reads up to {VERSION}. Upgrade ACE."
            )
        return Baseline(**stored | {"versions": dict(stored["versions"]), "cases": list(map(_case, stored["cases"]))})
    except OSError as error:
        raise AceError(f"Cannot read {path}: {error.strerror}.") from None
    except AceError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise AceError(f"{path} is not a baseline, or is damaged.") from None


def _case(stored: dict[str, Any]) -> Recorded:
    stored["replications"] = [Outcome(**fields) for fields in stored["replications"]]
    case = Recorded(**stored)
    done = [outcome for outcome in case.replications if outcome.failed is None]
    shapes = {(len(o.error), len(o.width), len(o.covered), o.regret is None, len(o.decisions())) for o in done}
    texts = all(isinstance(text, str) for text in (case.name, case.problem, case.scenario))
    numbers = [number for o in done for number in (*o.error, *o.covered, o.regret or 0)]
    if len(shapes) != 1 or not (texts and isinstance(case.settings, dict) and np.isfinite(numbers).all()):
        raise ValueError
    np.array([outcome.numbers() for outcome in done])  # Raises on a width that is no number.
    return case


def _opened(fields: dict[str, Any], last: str) -> str:
    """An object up to the opening bracket of its `last` field."""
    return json.dumps(fields | {last: []}).removesuffix("]}") + "\n"


def _figures(outcomes: list[Outcome]) -> dict[str, Any]:
    done = [outcome for outcome in outcomes if outcome.failed is None]
    estimated = bool(done[0].error)
    return {
        "rmse": float(np.mean(np.square([outcome.error for outcome in done])) ** 0.5) if estimated else None,
        "coverage": float(np.mean([outcome.covered for outcome in done])) if estimated else None,
        "regret": None if done[0].regret is None else float(np.mean([outcome.regret or 0 for outcome in done])),
        "replications": len(done),
        "failed": len(outcomes) - len(done),
    }

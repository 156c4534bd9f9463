"""Keeps finished replications in a file of JSON lines: the settings first, then a line for each task."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ace_py.decisions.effect import Effect
from ace_py.decisions.plug_ins import PLUG_INS, difference
from ace_py.errors import AceError
from ace_py.simulation.replication import Look, Replication
from ace_py.version import __version__

FORMAT = "ace-replications"

Task = tuple[int, int]
"""An experiment's position, and the number of the task's first replication."""


class Checkpoint:
    """Made only if the file is new, or was begun under these same settings."""

    def __init__(self, path: str | os.PathLike[str], experiments: list[dict[str, Any]]) -> None:
        self.path = Path(path)
        self.saved: dict[Task, list[Replication]] = {}
        header = {"format": FORMAT, "ace": __version__, "experiments": json.loads(_line(experiments))}
        if (found := _header(self.path)) is None:
            self._append(header)
            return
        if cause := _difference("the settings", found, header):
            raise self.refusal(cause)
        with self.path.open("rb+") as file:
            end = len(file.readline())
            for number, line in enumerate(file, 2):
                if not line.endswith(b"\n"):
                    file.truncate(end)  # The run was stopped in the middle of this line.
                    break
                end += len(line)
                try:
                    entry = json.loads(line)
                    self.saved[entry["experiment"], entry["first"]] = list(map(_replication, entry["replications"]))
                except (ValueError, LookupError, TypeError, AttributeError):
                    raise self.refusal(f"line {number} is damaged") from None

    def save(self, task: Task, replications: list[Replication]) -> None:
        self._append({"experiment": task[0], "first": task[1], "replications": list(map(asdict, replications))})

    def refusal(self, cause: str) -> AceError:
        return AceError(f"Cannot resume from {self.path}: {cause}. Name another file to start afresh.")

    def _append(self, entry: dict[str, Any]) -> None:
        try:
            with self.path.open("a", encoding="ascii") as file:
                file.write(_line(entry))
        except OSError as error:
            raise AceError(f"Cannot write {self.path}: {error.strerror}.") from None


def saved_seed(path: str | os.PathLike[str] | None) -> Any:
    """So that a run which drew its own seed can be resumed by the same command."""
    header = None if path is None else _header(Path(path))
    return header and header["experiments"][0]["seed"]


def _header(path: Path) -> dict[str, Any] | None:
    try:
        with path.open("rb") as file:
            line = file.readline()
        if not line:
            return None
        header = dict(json.loads(line))
        if header["format"] == FORMAT and "seed" in header["experiments"][0] and line.endswith(b"\n"):
            return header
    except FileNotFoundError:
        return None
    except (OSError, ValueError, LookupError, TypeError):
        pass
    raise AceError(f"{path} is not a file of saved replications. Name a new file to resume from.")


def _difference(name: str, then: Any, now: Any) -> str | None:
    if then == now:
        return None
    if isinstance(then, dict) and isinstance(now, dict):
        if name in PLUG_INS and "plug_in" in then and "plug_in" in now:
            differs = difference(then, now)
            return differs and f"{name} was {differs}"
        return next(filter(None, (_difference(key, then.get(key), now.get(key)) for key in now | then)), None)
    if name == "experiments":
        if len(then) != len(now):
            return f"it holds {len(then)} methods or cases, not {len(now)}"
        return next(filter(None, (_difference("a method", *pair) for pair in zip(then, now, strict=True))), None)
    return "the problem's units or outcomes differ" if name == "worlds" else f"{name} was {then!r}, and is now {now!r}"


def _line(entry: Any) -> str:
    return json.dumps(entry, separators=(",", ":"), default=lambda array: array.tolist()) + "\n"


def _replication(fields: dict[str, Any]) -> Replication:
    looks = [
        Look(
            look["n"],
            np.array(look["truth"]),
            {name: [Effect(**effect) for effect in effects] for name, effects in look["effects"].items()},
            {name: np.array(truth) for name, truth in look["truths"].items()},
        )
        for look in fields["looks"]
    ]
    arrays = {name: np.array(value) for name, value in fields.items() if isinstance(value, list) and name != "looks"}
    fields.update(arrays, looks=looks)
    return Replication(**fields)

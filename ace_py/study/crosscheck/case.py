"""Hands a case to the reference in R. The case is numbers and our own words, so no user's text reaches R's parser."""

import csv
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from math import nan
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import numpy as np

from ace_py.errors import AceError
from ace_py.gp.linalg import Ints
from ace_py.limits import check_limit
from ace_py.progress import working

Part = dict[str, Any]
"""A `kind`, its inputs, the study's own numbers in `ours`, and the reason for anything that is `unchecked`."""

MOST_OUTCOMES = 2000
"""The reference forms whole matrices, and takes minutes beyond this."""
MOST_IN_DETAIL = 300
"""Outcomes up to which R also retraces the fit, and many decisions."""
LEVEL = 0.95
SOME = 200
"""Units at which predictions and scores are compared."""

_PACKAGE = Path(__file__).parents[2]
# A wheel carries the reference inside the package. In a checkout, and in the R package, it lies beside it.
REFERENCE = _PACKAGE / "r_reference" if (_PACKAGE / "r_reference").is_dir() else _PACKAGE.parent / "r_reference"
_SCRIPT = """
invisible(compiler::enableJIT(0)) # Compiling would take longer than it saves.
folders <- commandArgs(TRUE)
for (file in list.files(folders[1], "[.]R$", full.names = TRUE)) source(file)
write.csv(validate_case(folders[2]), file.path(folders[2], "found.csv"), row.names = FALSE)
"""


@dataclass
class ReferenceCase:
    """What R is to compute, by name; and the reason for each thing that it is not."""

    parts: dict[str, Part] = field(default_factory=dict)
    unchecked: dict[str, str] = field(default_factory=dict)

    def add(self, name: str, make: Callable[..., Part], *arguments: Any) -> None:
        """Parts whose names differ only after a # share their rows."""
        with self.noting(name.partition(" #")[0]):
            self.parts[name] = deepcopy(make(*arguments))  # A replay goes on changing its arrays.
            self.unchecked |= self.parts[name].pop("unchecked", {})

    @contextmanager
    def noting(self, name: str) -> Iterator[None]:
        """Reports a refusal to the user, as the reason why this was not checked."""
        try:
            yield
        except AceError as refusal:
            self.unchecked[name] = str(refusal)

    def notes(self) -> dict[str, str]:
        return {name: f"not checked: {reason}" for name, reason in self.unchecked.items()}


def check_size(count: int, most: int = MOST_OUTCOMES, what: str = "outcomes") -> None:
    check_limit(count, most, f"{what} for the reference in R")


def some(rows: Ints) -> Ints:
    return rows[:: len(rows) // SOME + 1]


def write_case(parts: Mapping[str, Any], folder: str | Path) -> None:
    """`case.R` holds the nested names and the shapes, and `numbers` their values, exactly."""
    with open(Path(folder, "numbers"), "wb") as numbers:
        Path(folder, "case.R").write_text(_as_r(parts, numbers) + "\n", encoding="ascii")


def _as_r(value: Any, numbers: IO[bytes]) -> str:
    if isinstance(value, Mapping):
        items = (f"`{name}` = {_as_r(item, numbers)}" for name, item in value.items() if item is not None)
        return "list(\n" + ",\n".join(items) + ")"
    if isinstance(value, str):
        return f'"{value}"'
    array = np.atleast_1d(np.asarray(value, "<f8"))
    numbers.write(array.tobytes(order="F"))
    return f"take({', '.join(map(str, array.shape))})"


@working("Checking in R")
def run_reference(case: ReferenceCase) -> list[dict[str, Any]]:
    """A row for each quantity: its `difference` from R's, the `tolerance`, whether it `agrees`, and a `note`."""
    rscript = shutil.which("Rscript") or shutil.which("Rscript", path=Path(sys.executable).parent)
    if rscript is None:
        raise AceError(
            "This check needs R, and Rscript is not on the PATH. Install R 4.1 or later from r-project.org, "
            "or add its bin folder to the PATH. No R package is needed."
        )
    with TemporaryDirectory() as folder:
        write_case(case.parts, folder)
        script = Path(folder, "run.R")
        script.write_text(_SCRIPT, encoding="ascii")
        command = [rscript, "--vanilla", str(script), str(REFERENCE), folder]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode:
            raise AceError(f"The reference, which needs R 4.1 or later, failed in {rscript}: {done.stderr.strip()}")
        with open(Path(folder, "found.csv"), encoding="utf-8", newline="") as found:
            rows = [
                {"quantity": row["quantity"]}
                | {name: float(row[name].replace("NA", "nan")) for name in ("difference", "tolerance")}
                | {"agrees": row["agrees"] == "TRUE", "note": row.get("note", "")}
                for row in csv.DictReader(found)
            ]
    blank = {"difference": nan, "tolerance": nan, "agrees": None}
    return rows + [{"quantity": name, **blank, "note": note} for name, note in case.notes().items()]

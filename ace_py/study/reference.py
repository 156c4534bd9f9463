"""Hands a case to the reference in R. The case is numbers alone, so none of a user's text reaches R's parser."""

import csv
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import numpy as np

from ace_py.errors import AceError
from ace_py.progress import working

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the reference inside the package. In a checkout, and in the R package, it lies beside it.
REFERENCE = _PACKAGE / "r_reference" if (_PACKAGE / "r_reference").is_dir() else _PACKAGE.parent / "r_reference"
_SCRIPT = """
folders <- commandArgs(TRUE)
for (file in list.files(folders[1], "[.]R$", full.names = TRUE)) source(file)
write.csv(validate_case(folders[2]), file.path(folders[2], "found.csv"), row.names = FALSE)
"""


def write_case(case: Mapping[str, Any], folder: str | Path) -> None:
    """`case.R` holds the nested names and the shapes, and `numbers` their values, exactly."""
    with open(Path(folder, "numbers"), "wb") as numbers:
        Path(folder, "case.R").write_text(_as_r(case, numbers) + "\n", encoding="ascii")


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
def run_reference(case: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A row for each quantity: its `difference` from R's, the `tolerance`, and whether it `agrees`."""
    rscript = shutil.which("Rscript") or shutil.which("Rscript", path=Path(sys.executable).parent)
    if rscript is None:
        raise AceError(
            "This check needs R, and Rscript is not on the PATH. Install R 4.1 or later from r-project.org, "
            "or add its bin folder to the PATH. No R package is needed."
        )
    with TemporaryDirectory() as folder:
        write_case(case, folder)
        script = Path(folder, "run.R")
        script.write_text(_SCRIPT, encoding="ascii")
        command = [rscript, "--vanilla", str(script), str(REFERENCE), folder]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode:
            raise AceError(f"The reference, which needs R 4.1 or later, failed in {rscript}: {done.stderr.strip()}")
        with open(Path(folder, "found.csv"), encoding="utf-8", newline="") as found:
            return [
                row
                | {name: float(row[name].replace("NA", "nan")) for name in ("difference", "tolerance")}
                | {"agrees": row["agrees"] == "TRUE"}
                for row in csv.DictReader(found)
            ]

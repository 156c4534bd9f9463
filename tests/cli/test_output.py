import os
import subprocess
import sys
from pathlib import Path

import pytest

import ace_py as ace

ARM = "50 \N{GREEK SMALL LETTER MU}g"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("output")
    study = ace.Study(ace.Design("bandit", better="higher", arms=["none", ARM]), seed=1, path=folder / "s.ace")
    study.tell(study.ask(20).assign(outcome=range(20)))
    return folder


@pytest.mark.parametrize(
    ("command", "stream", "status"),
    [
        (["log", "s.ace"], "stdout", 0),
        (["status", "s.ace"], "stdout", 0),
        (["estimate", "s.ace"], "stdout", 0),
        (["status", ARM], "stderr", 2),
        ([ARM], "stderr", 2),
    ],
)
def test_output_is_utf_8_in_any_locale(folder, command, stream, status):
    environment = {**os.environ, "PYTHONIOENCODING": "cp1252", "PYTHONPATH": str(Path(ace.__file__).parents[1])}
    done = subprocess.run([sys.executable, "-m", "ace_py", *command], capture_output=True, cwd=folder, env=environment)
    assert done.returncode == status and ARM in getattr(done, stream).decode("utf-8")

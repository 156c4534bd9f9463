"""Every public docstring is in NumPy's style and on the site, and its example runs."""

import doctest
import inspect
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ace_py as ace

ROOT = Path(__file__).parents[1]
NAMES = {name: getattr(ace, name) for name in ace.__all__ if name != "__version__"}
METHODS = {
    f"Study.{name}": method
    for name, method in inspect.getmembers(ace.Study, inspect.isroutine)
    if not name.startswith("_") and name not in ("run", "read")  # Those two serve the front ends.
}
PUBLIC = NAMES | METHODS
CALLS = [name for name, public in PUBLIC.items() if inspect.isroutine(public)]
GOES_ON_FROM = dict.fromkeys([*METHODS, "report"], "Study") | dict.fromkeys(
    ["regress", "assert_no_regression"], "baseline"
)


def docstring(name):
    return inspect.getdoc(PUBLIC[name])


@pytest.mark.parametrize("name", [name for name in PUBLIC if ">>>" in docstring(name)])
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = "\n\n".join(docstring(each) for each in (GOES_ON_FROM.get(name), name) if each)
    example = doctest.DocTestParser().get_doctest(text, {"ace": ace, "np": np, "pd": pd}, name, None, 0)
    said = []
    assert not doctest.DocTestRunner(verbose=False).run(example, out=said.append).failed, "".join(said)


def test_every_call_has_an_example_and_says_what_it_returns():
    assert [name for name in CALLS if "Examples\n--------\n>>>" not in docstring(name)] == []
    returning = [name for name in CALLS if inspect.signature(PUBLIC[name]).return_annotation is not None]
    assert [name for name in returning if "Returns\n-------\n" not in docstring(name)] == []


def test_the_site_has_every_public_name():
    pages = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs/reference").glob("*.rst"))
    listed = re.findall(r"^\.\. auto(?:class|exception|function):: (\w+)[(\n]", pages, flags=re.MULTILINE)
    assert sorted(listed) == sorted(NAMES)


def test_the_citation_names_this_version():
    assert f"\nversion: {ace.__version__}\n" in (ROOT / "CITATION.cff").read_text(encoding="utf-8")

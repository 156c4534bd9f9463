"""What keeps the source easy to find one's way in."""

import ast
import inspect
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
from click.testing import CliRunner

import ace_py as ace
from ace_py import errors
from ace_py.cli import COMMANDS, main
from ace_py.design.scenarios import SCENARIOS
from ace_py.outcomes import OUTCOMES

ROOT = Path(ace.__file__).parents[1]
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_text(encoding="utf-8"))
    for path in (ROOT / "ace_py").rglob("*.py")
    if path.stem != "__init__"
}
TYPES = {type(family).__name__ for family in OUTCOMES.values()}


def test_no_import_leads_back_to_its_own_module():
    imports = {
        module: {
            name
            for node in ast.walk(tree)
            if isinstance(node, ast.ImportFrom)
            for name in (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))
        }
        & TREES.keys()
        for module, tree in TREES.items()
    }
    assert len(list(TopologicalSorter(imports).static_order())) == len(TREES)


def test_no_two_classes_share_a_name():
    names = Counter(node.name for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize(
    ("names", "keys"),
    [(set(SCENARIOS), ["value"]), ({*OUTCOMES, *TYPES, "Probit", "PROBIT", "BINARY"}, ["id", "attr", "value"])],
    ids=["scenario", "outcome"],
)
def test_at_most_four_files_branch_on_a_name(names, keys):
    def tests(tree):
        for node in ast.walk(tree):
            if isinstance(node, ast.If | ast.IfExp):
                yield node.test
            elif isinstance(node, ast.Compare) or getattr(getattr(node, "func", None), "id", "") == "isinstance":
                yield node

    def branches(tree):
        # A variable or a dictionary's key may be called count, and is not the type of outcome.
        plain = {node.slice for node in ast.walk(tree) if isinstance(node, ast.Subscript)}
        plain |= {node for node in ast.walk(tree) if "count" in (getattr(node, "id", ""), getattr(node, "attr", ""))}
        parts = (part for test in tests(tree) for part in ast.walk(test) if part not in plain)
        return any(getattr(part, key, None) in names for part in parts for key in keys)

    # The check against R must know which of R's functions stands for which.
    assert len([module for module, tree in TREES.items() if branches(tree) and "crosscheck" not in module]) <= 4


def test_editors_see_every_public_name_where_it_really_is():
    tree = ast.parse(Path(ace.__file__).read_text())
    typed = {a.name: node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) for a in node.names}
    for name in set(ace.__all__) - {"__version__"}:
        assert typed[name] == getattr(ace, name).__module__


@pytest.mark.parametrize("name", [name for name in ace.__all__ if name[0] != "_" and not hasattr(errors, name)])
def test_a_public_docstring_names_every_argument(name):
    public = getattr(ace, name)
    methods = [each for key, each in inspect.getmembers(public, inspect.isroutine) if not key.startswith("_")]
    for each in [public, *(methods if name == "Study" else [])]:
        words = set(re.findall(r"\w+", inspect.getdoc(each) or ""))
        described = {"self", "args", "kwargs", *(["real"] if each in methods else [])}
        assert words
        assert {key for key in inspect.signature(each).parameters if key[0] != "_"} - words - described == set()


def test_the_plots_need_no_import_of_their_own(monkeypatch):
    monkeypatch.delitem(vars(ace), "plots", raising=False)
    assert callable(ace.plots.subgroups)


def test_the_list_of_commands_cuts_no_description_short():
    lines = CliRunner().invoke(main, "--help").output.splitlines()
    assert set(COMMANDS) <= {line.split()[0] for line in lines if line.startswith("  ")}
    assert lines.index("Run a study:") < lines.index("Get the answer:")
    assert [line for line in lines[1:] if line.endswith("...")] == []


def test_the_manual_maps_every_part_of_the_package():
    page = (ROOT / "docs/reference/source.md").read_text(encoding="utf-8")
    table = page.split("| Folder | Job |")[1].split("\n\n")[0]
    mapped = {Path(name).stem for name in re.findall(r"`(.+?)`", table)}
    assert {module.split(".")[1] for module in TREES} - mapped == {"__main__"}

"""Three things that the source must not do. Each has a detector, which is first shown to find examples."""

import ast
import inspect
from importlib import import_module
from pathlib import Path

import pytest

import ace_py as ace
from ace_py.design.scenarios import SCENARIOS
from ace_py.design.settings import MODELS
from ace_py.estimators.registry import ESTIMATORS
from ace_py.gp.prior import Model

PACKAGE = Path(ace.__file__).parent
FILES = {path.relative_to(PACKAGE).as_posix(): path for path in sorted(PACKAGE.rglob("*.py"))}
MODULES = [import_module(f"ace_py.{file[:-3].replace('/', '.')}") for file in FILES if "__" not in file]
BASES = (ace.Estimator, ace.Allocator, Model)
NAMES = {*ESTIMATORS, *MODELS, *(method for scenario in SCENARIOS.values() for method in scenario.methods)}
BUILT_IN = {
    name
    for module in MODULES
    for name, value in vars(module).items()
    for kind in [value if isinstance(value, type) else type(value)]
    if (set(kind.__mro__[1:]) & set(BASES) and not inspect.isabstract(kind))
    or (isinstance(value, tuple | set | frozenset) and len(value) > 1 and set(map(str, value)) <= NAMES)
}
"""The built-in estimators, methods and models: their classes, and the constants that hold one or list their names."""


def word(node):
    """The last part of `a.b.c`."""
    return getattr(node, "id", None) or getattr(node, "attr", None)


def members(node):
    """The node; or the members of a literal collection or a union."""
    if isinstance(node, ast.BinOp):
        return [*members(node.left), *members(node.right)]
    return [each for part in node.elts for each in members(part)] if hasattr(node, "elts") else [node]


def branches_on_identity(node):
    """Asks which estimator, method or model it has, where it should ask what that can do."""
    if isinstance(node, ast.Compare):
        tested = [node.left, *node.comparators]
    elif isinstance(node, ast.MatchValue | ast.MatchClass):
        tested = [getattr(node, "cls", None) or node.value]
    elif isinstance(node, ast.Call) and word(node.func) in ("isinstance", "issubclass", "startswith", "endswith"):
        tested = node.args[-1:]
    else:
        return False
    parts = [part for each in tested for part in members(each)]
    # A setting is called "model" too, and a scale "difference".
    names = (
        NAMES if any("estimator" in (word(each) or "") for each in ast.walk(node)) else NAMES - {"model", "difference"}
    )
    return any(part.value in names if isinstance(part, ast.Constant) else word(part) in BUILT_IN for part in parts)


def steers_by_any_refusal(node):
    """Carries on after an `AceError` of whatever type, which would hide bad input as well as the expected case."""
    if isinstance(node, ast.ExceptHandler):
        return "AceError" in map(word, members(node.type)) and not isinstance(node.body[-1], ast.Raise)
    return isinstance(node, ast.Call) and word(node.func) == "suppress" and "AceError" in map(word, node.args)


def patches(node):
    """Alters a module or a class, or reaches into a frozen object other than `self`."""
    if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load) and node.attr != "__doc__":
        owner = node.value
        return isinstance(owner, ast.Name) and any(
            inspect.ismodule(each := vars(module).get(owner.id)) or inspect.isclass(each)
            for module in MODULES
            if module.__file__ == getattr(node, "file", module.__file__)
        )
    if isinstance(node, ast.Call) and word(node.func) in ("__setattr__", "patch"):
        return word(node.args[0]) != "self"
    writes = isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load)
    if writes or (isinstance(node, ast.Attribute) and node.attr in ("update", "pop", "setdefault")):
        held = ast.unparse(node.value)
        is_namespace = held.startswith(("vars(", "globals(", "sys.modules")) or held.endswith(".__dict__")
        return is_namespace and held not in ("vars(self)", "self.__dict__")
    return False


def found(detector, text, file=None):
    nodes = list(ast.walk(ast.parse(text)))
    for node in nodes if file else ():
        node.file = str(file)
    return [f"{node.lineno}: {ast.unparse(node).splitlines()[0]}" for node in nodes if detector(node)]


EXAMPLES = {
    branches_on_identity: (
        [
            "chosen.name == 'aipw'",
            "estimator == 'difference'",
            "design.method in ('ace', 'imse')",
            "'paper' != design.model",
            "isinstance(model, JointGP | None)",
            "type(allocator) is Minimisation",
            "chosen is AIPW",
            "(chosen, outcome) == (registry.AIPW, primary)",
            "name.startswith('thompson')",
            "match name:\n case 'ancova': pass",
        ],
        ["isinstance(estimator, Estimator)", "estimator.anytime", "'model' in settings", "on.scale == 'difference'"],
    ),
    steers_by_any_refusal: (
        [
            "try: f()\nexcept AceError: x = None",
            "try: f()\nexcept (OSError, ace.AceError): pass",
            "with suppress(AceError): f()",
        ],
        ["try: f()\nexcept AceError as e: raise AceError(f'In f: {e}')", "with suppress(TooFewOutcomes): f()"],
    ),
    patches: (
        [
            "vars(design).update(floor=0)",
            "vars(design)['floor'] = 0",
            "design.__dict__['floor'] = 0",
            "object.__setattr__(design, 'floor', 0)",
            "Design.floor = 0",
            "limits.ENROLLED += 1",
            "mock.patch('ace_py.limits.ENROLLED', 1)",
        ],
        ["vars(self).update(floor=0)", "state.fit = None", "vars(design)['floor']"],
    ),
}
KNOWN = {
    branches_on_identity: {
        "cli/study.py": 1,  # It says why the usual check by AIPW is absent.
        "design/primary.py": 2,  # A stored design names its estimator, and looks hold their level only under some.
        "models/joint.py": 1,  # A subclass must not be described, or stored, as the built-in.
        "models/separate.py": 1,
        "plots/findings.py": 1,  # Which estimator stands beside the main one.
        "simulation/plan.py": 1,  # Two rows must not share a label.
    },
    steers_by_any_refusal: {  # Each shows the refusal to the user, in the place of what was refused.
        "plots/simulations.py": 1,
        "reports/analysis.py": 2,
        "reports/pictures.py": 1,
        "study/crosscheck/case.py": 1,
        "testing/baseline.py": 1,
    },
    patches: {"study/journal.py": 1},  # A count of writes, by which a command that fails says that it was stored.
}
"""The most that each file may have."""
TRANSLATORS = ("study/upgrade.py", "study/crosscheck/")
"""An old journal names its method, and the check against R must know which of R's functions stands for which."""


@pytest.mark.parametrize("detector", EXAMPLES)
def test_the_detector_tells_bad_code_from_good(detector):
    bad, good = EXAMPLES[detector]
    assert [text for text in bad + good if found(detector, text)] == bad


@pytest.mark.parametrize("detector", EXAMPLES)
def test_the_source_has_no_others(detector):
    extra = []
    for name, path in FILES.items():
        lines = found(detector, path.read_bytes(), path)
        is_exempt = detector is branches_on_identity and name.startswith(TRANSLATORS)
        if len(lines) > KNOWN[detector].get(name, 0) and not is_exempt:
            extra += [f"{name}:{line}" for line in lines]
    assert not extra, "\n".join(extra)

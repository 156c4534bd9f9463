"""What a file records of a plug-in: enough to tell it from another, and nothing that could be run."""

import ast
import dis
import hashlib
import linecache
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from ace_py.errors import Unavailable
from ace_py.wording import function

PLUG_INS = ("method", "model", "propensity", "outcome_type", "estimand")
"""The settings that may be a user's own function or object."""

_OURS = str(Path(__file__).parent / "_")[:-1]
_LIBRARIES = (_OURS, "<frozen", *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")))
_VOLATILE = ("_version", "fit_time", "score_time")
"""Parts of the names under which scikit-learn notes things that change no prediction."""
_SOURCE = "source code"


def plug_in_name(plug_in: Any) -> str:
    return str(getattr(plug_in, "__name__", type(plug_in).__name__))


def record_of(plug_in: Any) -> dict[str, Any]:
    """Its name, and a digest of each of its parts: the code, and the values that it holds or refers to."""
    if isinstance(plug_in, AbsentPlugIn):
        return plug_in.record
    texts = defaultdict(list)
    try:
        for part, text in _parts(plug_in, "", ()):
            texts[part.strip(". ") or "kind"].append(text)
    except Exception:  # It holds an object that cannot be read. The parts before that one still count.
        texts = defaultdict(list, list(texts.items())[:-1])
    digests = {part: hashlib.sha256(ascii(each).encode()).hexdigest()[:12] for part, each in texts.items()}
    return {"plug_in": plug_in_name(plug_in), "fingerprint": digests}


def difference(then: Mapping[str, Any], now: Mapping[str, Any]) -> str | None:
    """How two records differ. A part that only one has says nothing: another version made it, or had no source."""
    if then["plug_in"] != now["plug_in"]:
        return f"{then['plug_in']!r}, not {now['plug_in']!r}"
    old, new = then.get("fingerprint", {}), now.get("fingerprint", {})
    part = next((part for part in old if new.get(part, old[part]) != old[part]), None)
    return part and f"another {then['plug_in']!r}, which differs in its {part}"


class AbsentPlugIn:
    """Stands in for a plug-in that a stored study names, so that the study can be read and told without it."""

    standardises = True

    def __init__(self, setting: str, record: dict[str, Any]) -> None:
        self._setting, self.record, self.__name__ = setting, record, record["plug_in"]

    def __call__(self, *arguments: Any) -> Any:
        raise Unavailable(
            f"This study's {self._setting} is the plug-in {self.__name__!r}. "
            f"Pass it again: {function('Study.open')}(path, {self._setting}=...)."
        )

    def __getattr__(self, name: str) -> Any:
        if name in ("fit", "prior", "guess") and self._setting == "model":
            return self
        raise AttributeError(name)


def _parts(value: Any, part: str, within: tuple[int, ...]) -> Iterator[tuple[str, str]]:
    """Texts that describe a value, each with the name of the part that it belongs to."""
    if id(value) in within:
        return
    within, kind = (*within, id(value)), type(value)
    if isinstance(declared := getattr(value, "fingerprint", None), str):
        yield part, declared
    elif isinstance(value, str | bytes | None):
        yield part, repr(value)
    elif isinstance(value, int | float | np.number | np.bool_):
        yield part, f"{float(value):.6g}" if isinstance(value, float | np.floating) else str(value)
    elif isinstance(value, FunctionType):
        yield from _function(value, part, within)
    elif isinstance(value, MethodType):
        yield from _named({"function": value.__func__, "object": value.__self__}, part, within)
    elif isinstance(value, partial):
        yield part, f"partial {len(value.args)} {sorted(value.keywords)}"
        yield from _named({"function": value.func, "arguments": value.args, **value.keywords}, part, within)
    elif isinstance(value, type):
        yield part, value.__name__
        members = {name: member for base in value.__mro__[::-1] for name, member in vars(base).items()}
        if any(isinstance(member, FunctionType) and _is_users(member) for member in members.values()):
            own = {
                name: getattr(member, "fget", getattr(member, "__func__", member)) for name, member in members.items()
            }
            written = {name: each for name, each in own.items() if name in ("__call__",) or not name.startswith("__")}
            yield from _named(written, f"{part}.class", within)
    elif isinstance(value, Mapping | list | tuple | set | frozenset) or hasattr(kind, "__array__"):
        # A collection is one part. An empty one has none, since it is most often a cache or a log.
        for inner, text in _items(value, within):
            yield part + f".{_SOURCE}" * inner.endswith(_SOURCE), text
    elif kind.__module__.partition(".")[0] in {*sys.stdlib_module_names, "numpy"} and kind is not SimpleNamespace:
        yield part, plug_in_name(value)  # Modules, loggers and random generators, whose state is not the plug-in's.
        yield from _named({"function": value.__wrapped__} if hasattr(value, "__wrapped__") else {}, part, within)
    else:
        yield part, "fitted" * hasattr(value, "classes_")
        yield from _parts(kind, part, within)
        yield from _named(_state(value), part, within)


def _state(value: Any) -> Mapping[str, Any]:
    """An object's attributes, less the private ones that are yet to be set."""
    state = getattr(value, "__dict__", None) or value.__getstate__()
    if not isinstance(state, Mapping):
        return {"state": state}
    return {name: each for name, each in state.items() if each is not None or not name.startswith("_")}


def _named(values: Mapping[Any, Any], part: str, within: tuple[int, ...]) -> Iterator[tuple[str, str]]:
    for name in sorted(values, key=str):
        if not any(word in str(name) for word in _VOLATILE):
            yield from _parts(values[name], f"{part}.{name}", within)


def _items(values: Any, within: tuple[int, ...]) -> Iterator[tuple[str, str]]:
    if isinstance(values, Mapping):
        yield from (
            (part, text if part.endswith(_SOURCE) else part + text) for part, text in _named(values, "", within)
        )
    elif isinstance(values, list | tuple | set | frozenset):
        for value in values if isinstance(values, list | tuple) else sorted(values, key=str):
            yield from _parts(value, "", within)
    elif (array := np.asarray(values)).dtype.kind in "fiub":
        # Single precision, so that a model which is fitted again on another processor is the same model.
        with np.errstate(over="ignore"):
            yield "", hashlib.sha256(array.astype("<f4").tobytes()).hexdigest()
    else:
        yield from _items([array[name] for name in array.dtype.names or ()] or array.ravel().tolist(), within)


def _is_users(function: FunctionType) -> bool:
    """A library's function is known by its name, so that the library can be upgraded. A lambda has no name."""
    file = function.__code__.co_filename
    return not file.startswith(_LIBRARIES) or (function.__name__ == "<lambda>" and not file.startswith(_OURS))


def _function(function: FunctionType, part: str, within: tuple[int, ...]) -> Iterator[tuple[str, str]]:
    code = function.__code__
    used = dict(zip(code.co_freevars, map(_contents, function.__closure__ or ()), strict=True))
    if not _is_users(function):
        yield part, function.__name__
        yield from _named(used, part, within)
        return
    steps = [step for step in _instructions(code) if step.opcode in dis.hasname]
    yield part, "function"
    yield f"{part}.code", " ".join(sorted({step.argval for step in steps}))  # These are known without the source too.
    yield from ((f"{part}.{_SOURCE}", text) for text in _source(code))
    read = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"} & function.__globals__.keys()
    used |= {name: function.__globals__[name] for name in read}
    yield from _named(used | {"defaults": (function.__defaults__, function.__kwdefaults__)}, part, within)


def _source(code: CodeType) -> list[str]:
    """Its body without comments, docstrings or layout; or nothing, if it was typed where no source is kept."""
    linecache.checkcache(code.co_filename)
    try:
        nodes = ast.walk(ast.parse("".join(linecache.getlines(code.co_filename))))
    except SyntaxError:
        return []
    found: list[list[Any]] = []
    for node in nodes:
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            if code.co_firstlineno == min([node.lineno, *(each.lineno for each in node.decorator_list)]):
                found.append(node.body[bool(ast.get_docstring(node)) :])
        # Several lambdas may share a line. This one is the innermost whose body begins where one of its steps does.
        elif isinstance(node, ast.Lambda) and (code.co_name, code.co_firstlineno) == ("<lambda>", node.lineno):
            places = {(each.lineno, each.col_offset) for each in ast.walk(node.body) if isinstance(each, ast.expr)}
            if places & {(line, column) for line, _, column, _ in code.co_positions()}:
                found.append([node.body])
    return [ast.unparse(each) for body in found[-1:] for each in body]


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable has no value yet.
        return ()


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    for step in dis.get_instructions(code):
        yield from _instructions(step.argval) if isinstance(step.argval, CodeType) else [step]

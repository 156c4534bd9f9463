"""One call that checks a plug-in."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ace_py.errors import AceError
from ace_py.maths.joint import JointGP
from ace_py.maths.linalg import one_thread
from ace_py.simulation.conformance import acquisitions, kernels, models
from ace_py.simulation.conformance.trial import Broken, NotApplicable, Trial
from ace_py.simulation.summary import Tabular


@dataclass(frozen=True, repr=False)
class Conformance(Tabular):
    """The result of `check_plug_in`. It is true if nothing failed, so it can be asserted."""

    results: list[dict[str, Any]]

    def records(self) -> list[dict[str, Any]]:
        """`part`, `invariant`, `result` (passed, failed or skipped) and `detail`."""
        return self.results

    @property
    def passed(self) -> bool:
        return all(record["result"] != "failed" for record in self.results)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        failures_first = sorted(self.results, key=lambda record: record["result"] != "failed")
        return "\n".join("{result}: the {part} {invariant}. {detail}".format(**row).strip() for row in failures_first)


def check_plug_in(method: Any = None, *, kernel: Any = None, model: Any = None, scenario: str = "pool") -> Conformance:
    """Run an acquisition (as used in `scenario`), a radial kernel or a model through the invariants that ours obey."""
    results = []
    for name, plug_in in {"method": method, "kernel": kernel}.items():
        if plug_in is not None and not callable(plug_in):
            raise AceError(f"The {name} to check must be a function, not {plug_in!r}.")
    if method is not None:
        results += _checked("method", acquisitions.INVARIANTS, _trial(method=method, scenario=scenario))
    if kernel is not None:
        results += _checked("kernel", kernels.INVARIANTS, kernel)
        if Conformance(results[-len(kernels.INVARIANTS) :]):
            results += _checked("model with this kernel", models.INVARIANTS, _trial(model=JointGP(kernel)))
    if model is not None:
        results += _checked("model", models.INVARIANTS, _trial(model=model))
    if not results:
        raise AceError("Give a method, a kernel or a model to check.")
    return Conformance(results)


def _trial(**settings: Any) -> Trial:
    trial = Trial.of(**settings)
    trial.engine()  # Bad settings are refused, not reported as broken invariants.
    return trial


def _checked(part: str, invariants: Iterable[Callable[[Any], None]], subject: Any) -> list[dict[str, Any]]:
    records = []
    for invariant in invariants:
        try:
            with one_thread():
                invariant(subject)
            result, detail = "passed", ""
        except NotApplicable as reason:
            result, detail = "skipped", str(reason)
        except Exception as error:
            named = "" if isinstance(error, Broken | AceError) else f"{type(error).__name__}: "
            result, detail = "failed", f"{named}{error}"
        records.append(
            {"part": part, "invariant": invariant.__name__.replace("_", " "), "result": result, "detail": detail}
        )
    return records

"""`Study.execute` for R. A run goes to R as JSON, and comes back so, whether to this session or to a new one."""

import json
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ace_py.errors import WorkerLost
from ace_py.simulation.dask_backend import connected
from ace_py.study.runners import Function, Program, Unit
from ace_py.study.study import Study
from acecausal.calls import Abandoned
from acecausal.results import Columns, parts, to_r


def execute(study: Study, task: Any, scheduler: str | None = None, **options: Any) -> dict[str, Any]:
    with nullcontext() if scheduler is None else connected(None, scheduler) as client:
        result = study.execute(task, client=client, **options)
    failures = Columns({name: [getattr(each, name) for each in result.failures] for name in ("id", "arm", "message")})
    tables = {"estimates": Columns.of(list(map(parts, result.estimates))), "failures": failures}
    return parts(result) | tables | {"text": str(result)}


def in_session(run: Callable[[str], str]) -> Function:
    def call(unit: Unit, arm: str) -> Any:
        if not (reply := run(_request(unit, arm))):
            raise Abandoned()
        return _value(json.loads(reply))

    return call


@dataclass(frozen=True)
class InNewSession(Program):
    """The `arguments` start R, and are followed by the name of a file that holds the run."""

    def __call__(self, unit: Unit, arm: str) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "run.json")).write_text(_request(unit, arm))
            return _value(self.run([*self.arguments, str(path)]))


def _request(unit: Unit, arm: str) -> str:
    return json.dumps({"unit": to_r(unit), "arm": arm})


def _value(reply: Any) -> Any:
    if not isinstance(reply, dict) or "value" not in reply:
        raise WorkerLost(reply["failure"] if isinstance(reply, dict) else f"R ended with no result. {reply}")
    return reply["value"]

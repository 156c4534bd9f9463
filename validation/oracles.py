"""The sources of R's runs: our reference, the authors' scripts, and recordings of those."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from ace_py.errors import AceError
from ace_py.gp.linalg import Floats
from ace_py.gp.process import WEIGHTS
from ace_py.paper.franke import franke, paper_sizes
from validation import session
from validation.runs import Case, Run

RECORDINGS = Path(__file__).parent / "recorded"
COMMIT = "ba25327c996b7d45c9d9c9eb3d996e625c6cbfda"
CHECKSUMS = {
    "Simulation.R": "c28c40ebdaa5ac723347c7b2d536e1274777d1e1dbc04181fc328e11e90a2577",
    "2d_example.R": "726c27f3de39aeff082c16c7436a0a6f8f76e0c1840be8cb4ea7c4a691b96efa",
}
FUNCTIONS = {
    ("arrivals", "imse"): "Simulation1_VR",
    ("arrivals", "alc"): "Simulation1_ALC",
    ("pool", "random"): "Simulation_random",
    ("pool", "ace"): "Simulation2_VR",
    ("pool", "alc"): "Simulation2_ALC",
    ("pool", "space-filling"): "Simulation_space_filling",
    ("observed", "random"): "Simulation_random",
    ("observed", "ace"): "Simulation2_VR",
    ("observed", "alc"): "Simulation2_ALC",
    ("targeting", "random"): "Simulation3_random",
    ("targeting", "greedy"): "Simulation3_greedy",
    ("targeting", "ucb"): "Simulation3_UCB",
}


def paper_case(scenario: str, method: str, estimand: str = "ate") -> Case:
    n, warmup, pool = paper_sizes(scenario, estimand)
    arrivals = scenario == "arrivals"
    units = n if arrivals or method == "random" else pool
    return Case(scenario, method, n, units, warmup, estimand, refit_every=10 if arrivals else 1)


def shortened(case: Case, n: int, warmup: int, pool: int) -> Case:
    units = n if case.units == case.n else pool
    return replace(case, n=n, warmup=warmup, units=units, refit_every=min(case.refit_every, 4))


def _seeded(cases: Sequence[Case]) -> list[Case]:
    """Each case meets units of its own."""
    return [replace(case, seed=seed) for seed, case in enumerate(cases, start=1)]


class Oracle(ABC):
    """`quick` runs are cut to a few steps on a small pool and population."""

    name: str

    def __init__(self, quick: bool = False) -> None:
        self.quick = quick
        self.notes: list[str] = []
        """What the reader of the results should know."""

    @abstractmethod
    def cases(self) -> list[Case]: ...

    @abstractmethod
    def history(self, case: Case) -> dict[str, Any]: ...

    def run(self, case: Case) -> Run:
        return Run.from_r(case, self.history(case))

    @property
    def population(self) -> Floats:
        points = franke().population
        assert points is not None
        return points[:: 5 if self.quick else 1]


class Reference(Oracle):
    """r_reference/, on what the scripts lack as well: Eq. 9 in Scenario 1, noise, and all of Table 2."""

    name = "reference"

    def cases(self) -> list[Case]:
        cases = [paper_case("arrivals", method) for method in ("ace", "imse", "alc")]
        cases += [paper_case("pool", method) for method in ("ace", "imse", "alc")]
        cases += [paper_case("observed", "ace", estimand) for estimand in WEIGHTS]
        cases += [paper_case("observed", "alc"), paper_case("targeting", "greedy"), paper_case("targeting", "ucb")]
        sizes = (28, 22, 45) if self.quick else (70, 20, 200)
        cases = [replace(shortened(case, *sizes), refit_every=3, c=0.5) for case in cases]
        return _seeded([replace(case, noise=0.05 * (index % 2 == 0)) for index, case in enumerate(cases)])

    def history(self, case: Case) -> dict[str, Any]:
        history: dict[str, Any] = session.call("watch_reference", asdict(case), self.population)
        return history


class Authors(Oracle):
    """The unmodified scripts in a checkout, on the paper's experiments."""

    name = "authors"

    def __init__(self, checkout: Path, quick: bool = False) -> None:
        super().__init__(quick)
        self.script = str(checkout / "Simulation.R")
        if not Path(self.script).is_file():
            raise AceError(f"{checkout} has no Simulation.R. Name a checkout of github.com/difan1996/Causal-design.")
        for name, checksum in CHECKSUMS.items():
            file = checkout / name
            if not file.is_file() or hashlib.sha256(file.read_bytes()).hexdigest() != checksum:
                self.notes.append(f"The checksum of {name} differs from that at the known commit, {COMMIT}.")
        self._has_mined = session.installed("mined")
        if not self._has_mined:
            self.notes.append("Simulation_space_filling was skipped: it needs the R package mined, from CRAN.")

    def cases(self) -> list[Case]:
        cases = [paper_case(scenario, method) for scenario, method in FUNCTIONS]
        cases += [paper_case("observed", method, target) for method in ("random", "ace") for target in ("atte", "ato")]
        cases += [paper_case("observed", "alc", "atte"), replace(paper_case("pool", "ace"), noise=0.05)]
        if self.quick:
            cases = [shortened(case, 30, 24, 45) for case in cases]
        return [case for case in _seeded(cases) if self._has_mined or case.method != "space-filling"]

    def history(self, case: Case) -> dict[str, Any]:
        function = FUNCTIONS[case.scenario, case.method]
        history: dict[str, Any] = session.call("watch_script", self.script, function, asdict(case), self.population)
        return history


class Recorded(Oracle):
    """Quick runs of the authors' scripts, from files. It needs no R."""

    name = "recorded"

    def cases(self) -> list[Case]:
        return [Case(**json.loads(file.read_text())["case"]) for file in sorted(RECORDINGS.glob("*.json"))]

    def history(self, case: Case) -> dict[str, Any]:
        history: dict[str, Any] = json.loads((RECORDINGS / f"{case.name}.json").read_text())["history"]
        return history


def record(oracle: Oracle, case: Case, folder: Path) -> None:
    content = {"made_with": session.versions(), "case": asdict(case), "history": oracle.history(case)}
    text = json.dumps(content, default=np.ndarray.tolist, separators=(",", ":"))
    (folder / f"{case.name}.json").write_text(text + "\n")

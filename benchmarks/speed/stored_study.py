"""What a stored study costs: starting `ace ask`, and growth with the journal and the pool."""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import ace_py as ace
from benchmarks.markdown import table

TITLE = "Stored studies"


def _pool(size: int) -> dict[str, object]:
    rng = np.random.default_rng(0)
    numbers = {f"x{column}": rng.normal(size=size) for column in range(4)}
    return {"id": np.arange(size), **numbers, "site": rng.choice(["north", "south", "east"], size)}


def _run(study: ace.Study, units: int, batch: int) -> None:
    rng = np.random.default_rng(1)
    for _ in range(units // batch):
        asked = study.ask(batch)
        study.tell(asked.assign(outcome=rng.normal(size=batch) + (asked.arm == "treatment")))


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _best(work: Callable[[], object], repeats: int = 3) -> float:
    return min(_seconds(work) for _ in range(repeats))


def _python(*arguments: str) -> float:
    return _seconds(lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True))


def _start_up(folder: Path) -> list[tuple[str, float, float]]:
    """An ask between refits, and one that refits."""
    rows = []
    for name, batch in (("", 1), (", refitting", 200)):
        path = folder / f"start{batch}.ace"
        _run(ace.Study(ace.Design("pool"), pool=_pool(10_000), seed=1, path=path), 200, batch)
        pairs = [
            (
                _python("-m", "ace_py", "ask", str(shutil.copy(path, folder / "copy.ace"))),
                _python("-c", "import numpy, scipy.linalg, pandas"),
            )
            for _ in range(5)
        ]
        work = f"`ace ask`: 200 units, a pool of 10,000{name}; beside importing NumPy, `scipy.linalg` and pandas"
        rows.append((work, *np.min(pairs, axis=0)))
    return rows


def _journal(folder: Path, units: int) -> float:
    path = folder / f"journal{units}.ace"
    _run(ace.Study(ace.Design("bandit", better="higher"), seed=1, path=path), units, 100)
    return _best(lambda: ace.Study.open(path).ask())


def _creation(folder: Path, size: int) -> tuple[float, float]:
    path, pool = folder / f"pool{size}.ace", _pool(size)
    create = partial(ace.Study, ace.Design("pool"), pool=pool, seed=1, path=path)
    return _best(lambda: (path.unlink(missing_ok=True), create())), _best(lambda: ace.Study.open(path).ask())


def section() -> str:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        large, small = _creation(folder, 2_000_000), _creation(folder, 200_000)
        rows = [
            *_start_up(folder),
            ("Open and ask: a bandit of 5,000 units; beside 500", _journal(folder, 5000), _journal(folder, 500)),
            ("Create: a pool of 2 million; beside 200,000", large[0], small[0]),
            ("Open and ask: a pool of 2 million; beside 200,000", large[1], small[1]),
        ]
    return "Wall time, the best of 3 to 5 runs. Pools have four numbers and one category.\n\n" + table(
        ["Work", "Seconds", "Beside", "Ratio"],
        [(work, f"{ours:.3f}", f"{other:.3f}", f"{ours / other:.1f}x") for work, ours, other in rows],
    )

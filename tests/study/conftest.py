import numpy as np
import pandas as pd
import pytest

import ace_py as ace


@pytest.fixture(scope="session")
def people():
    def make(count=40, seed=0, prefix="p"):
        rng = np.random.default_rng(seed)
        return pd.DataFrame(
            {
                "id": [f"{prefix}{number}" for number in range(count)],
                "age": rng.integers(20, 80, count),
                "site": rng.choice(["North", "South", "East"], count),
                "smoker": rng.random(count) < 0.4,
            }
        )

    return make


@pytest.fixture(scope="session")
def results():
    """Outcomes with an effect of 2, that depend on the id and the arm alone."""

    def measure(batch):
        numbers = [int(id.lstrip("pq")) for id in batch["id"]]
        arms = batch["arm"] if "arm" in batch else [("control", "treatment")[number % 2] for number in numbers]
        outcomes = [np.sin(7.0 * number) + 2 * (arm != "control") for number, arm in zip(numbers, arms, strict=True)]
        return pd.DataFrame({"id": batch["id"], "arm": arms, "outcome": outcomes})

    return measure


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trial.ace"


@pytest.fixture
def running(people, results, path):
    """A stored pool study with 14 outcomes and 2 pending units."""
    study = ace.Study(ace.Design("pool"), pool=people(), seed=1, path=path)
    study.tell(results(study.ask(14)))
    study.ask(2)
    return study

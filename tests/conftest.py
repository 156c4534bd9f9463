import os

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import ace_py as ace

# Seeded, so that a failure repeats, and without deadlines, which would make these timed tests.
settings.register_profile(
    "ace", derandomize=True, deadline=None, max_examples=25, stateful_step_count=25, database=None
)
# `make test-long` searches far longer, from new random numbers each time.
settings.register_profile(
    "long", deadline=None, max_examples=300, stateful_step_count=40, database=None, print_blob=True
)
settings.load_profile(os.environ.get("ACE_HYPOTHESIS", "ace"))

HOSTILE = ("<script>alert(1)</script>", r"$5 or $\frac{ & 北京")


def _people(n, sites):
    rng = np.random.default_rng(0)
    age = np.where(np.arange(n) % 9 == 4, np.nan, rng.normal(50, 10, n))
    ids = [f"<i>{number}" for number in range(n)]
    return pd.DataFrame({"id": ids, "age $x$": age, "score": rng.normal(size=n), "<b>site": rng.choice(sites, n)})


@pytest.fixture(scope="session")
def run_study():
    """Runs `n` units. The outcome is `effect` times the arm's number, plus the score and noise."""

    def run(design, n, *, effect=2.0, noise=0.5, covariates=True, **options):
        rng, people = np.random.default_rng(1), _people(120 if design.chooses else n, ["North", *HOSTILE])
        study = ace.Study(design, pool=people if design.chooses else None, **{"seed": 5, **options})
        for start in range(0, n, 10):
            size = min(10, n - start)
            arrives = covariates and not design.chooses
            asked = study.ask(arrivals=people[start : start + size]) if arrives else study.ask(size)
            arms = asked["arm"] if design.assigns else np.resize(design.arms, size)
            score = people.set_index("id")["score"][asked["id"]].to_numpy() if covariates else 0
            outcome = effect * pd.Index(design.arms).get_indexer(arms) + noise * (2 * score + rng.normal(size=size))
            study.tell(
                asked.assign(arm=arms, outcome=1.0 * (outcome > 1) if design.outcome_type == "binary" else outcome)
            )
        return study

    return run


@pytest.fixture(scope="session")
def eventful(run_study, tmp_path_factory):
    """A stored study with markup in every text, a correction, a withdrawal and a pending unit; and its report."""
    path = tmp_path_factory.mktemp("eventful") / "trial.ace"
    study = run_study(ace.Design("pool", arms=HOSTILE), 40, path=path, seed=982451653918273)
    gone, _ = study.ask(2)["id"]
    study.withdraw(gone, "<img src=x onerror=alert(2)>")
    study.amend(study.log()["id"].dropna().iloc[0], 1.25, "Typed '</td>' & {{ 7 * 7 }}")
    return study, ace.report(study, title="</title><h2>Trial", individuals=True)

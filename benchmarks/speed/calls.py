"""The public calls of a study: at a usual size and ten times that, and in the cases that are hardest for each."""

import shutil
import warnings
from functools import partial

import numpy as np
import pandas as pd

import ace_py as ace
from ace_py.study.replay import replay
from benchmarks.markdown import table
from benchmarks.runner import least_seconds, scratch, section, sized, timed


def people(size, columns=5, seed=0):
    """A table of ids and normal covariates."""
    x = np.random.default_rng(seed).normal(size=(size, columns))
    return pd.DataFrame(x).add_prefix("x").assign(id=range(size))


def results(asked, units, effect=0.3):
    """Outcomes for a batch, with a curve, a product, an effect that varies, and noise."""
    own, rng = units.iloc[asked.id.astype(int)], np.random.default_rng(int(asked.id.iloc[0]))
    mean = np.sin(own.x0) + own.x1 * own.x2 / 2 + (asked.arm == "treatment").to_numpy() * effect * (1 + own.x1)
    return asked.assign(outcome=mean.to_numpy() + rng.normal(size=len(own)))


def arrived(design, units, batch, effect=0.3, path=None):
    """A study in which all these units have arrived and have outcomes."""
    study = ace.Study(design, seed=1, path=path)
    for start in range(0, len(units), batch):
        study.tell(results(study.ask(arrivals=units[start : start + batch]), units, effect))
    return study


def _afresh(study, call, repeats=1):
    """The least CPU seconds of a call on a copy of the study, which has read its journal and has no fit to reuse."""
    copies = [ace.Study.load(study.dump()) for _ in range(repeats)]
    return min(timed(call, each)[0] for each in copies if each.engine)


def cluster_trial(members):
    units = people(members).assign(school=[f"s{place % 60}" for place in range(members)])
    study = arrived(ace.Design("arrivals", cluster="school"), units, members)
    return _afresh(study, ace.Study.estimates, 2)


def large_batch(pool, sizes):
    study = ace.Study(ace.Design("pool"), pool=(units := people(pool)), seed=1)
    study.tell(results(study.ask(8), units))
    study.tell(results(study.ask(50), units))
    return [_afresh(study, partial(ace.Study.ask, n=size)) for size in sizes]


def many_strata(size, strata):
    rng, arms = np.random.default_rng(0), list("abcdefgh")
    units = people(size).assign(site=[f"site {each}" for each in rng.integers(strata, size=size)])
    design = ace.Design("arrivals", arms=arms, method="blocks", strata=["site"], outcome_type="binary")
    study = ace.Study(design, seed=1)
    study.tell(study.ask(arrivals=units).assign(outcome=units.x0 + rng.normal(size=size) > 0.5))
    return _afresh(study, lambda each: each.estimate("b - a"))


def contextual_bandit(size, model):
    """The first ask after a batch may refit, so the second is timed."""
    units = people(size + 2)
    with scratch() as folder:
        design = ace.Design("bandit", better="higher", model=model)
        study = arrived(design, units[:size], max(size // 10, 10), path=folder / "study.ace")
        study.tell(results(study.ask(arrivals=units[size:-1]), units))
        copies = [shutil.copy(study.path, folder / f"{copy}.ace") for copy in range(3)]
        return least_seconds(lambda: ace.Study.open(copies.pop()).ask(arrivals=units[-1:]))


def new_pool(size):
    pool = people(size, 4).assign(site=np.random.default_rng(0).choice(["north", "south", "east"], size))
    with scratch() as folder:
        return timed(ace.Study, ace.Design("pool"), pool=pool, seed=1, path=folder / "study.ace")[0]


def draws(size):
    return _afresh(arrived(ace.Design("arrivals", method="random"), people(size), size), lambda each: each.draws(1000))


def one_replay(size):
    """Of the default design, in batches of 20."""
    study = arrived(ace.Design("arrivals"), people(size), 20)
    return study.read(lambda state: timed(replay, state.journal.entries, state.first_design, 2)[0])


@section("hard_calls", "The hardest calls")
def hard_calls():
    members, pool, batch, units = sized(6000, 1200), sized(100_000, 500), sized(1000, 20), sized(2000, 40)
    strata, created, drawn = sized((2500, 119), (200, 3)), sized(2_000_000, 100), sized(1500, 30)
    with warnings.catch_warnings(action="ignore", category=ace.AceWarning):
        rows = [
            (
                f"`estimates()`, {members:,} in 60 clusters; beside a tenth",
                *map(cluster_trial, (members, members // 10)),
            ),
            (f"`ask({batch})` from a pool of {pool:,}; beside a twentieth", *large_batch(pool, (batch, batch // 20))),
            ("`estimate()` with eight arms, {:,} binary outcomes and {} strata".format(*strata), many_strata(*strata)),
            *(
                (f"Open and ask, {name} bandit of {units:,}; beside a tenth", *map(each, (units, sized(200, 20))))
                for name, each in (
                    ("a contextual", partial(contextual_bandit, model="joint")),
                    ("a linear", partial(contextual_bandit, model="linear")),
                )
            ),
            (f"Storing a pool of {created:,}, with four numbers and a category", new_pool(created)),
            (f"1,000 `draws` at {drawn:,} units", draws(drawn)),
            (f"One replay of the randomisation test, at {units:,} units", one_replay(units)),
        ]
    return (
        "These are CPU seconds, with five normal covariates and the defaults unless a row says otherwise.\n\n"
        + table(
            ["Call", "Seconds", "Beside", "Ratio"],
            [
                [name, f"{own:.3g}", *([f"{other[0]:.3g}", f"{own / other[0]:.1f}x"] if other else ["", ""])]
                for name, own, *other in rows
            ],
        )
    )


CALLS = {
    "ask(10)": lambda study: study.ask(10),
    "scores()": ace.Study.scores,
    "estimate()": ace.Study.estimate,
    "estimate(estimator='aipw')": lambda study: study.estimate(estimator="aipw"),
    "estimate(estimator='ancova')": lambda study: study.estimate(estimator="ancova"),
    "arm_values()": ace.Study.arm_values,
    "unit_effects()": ace.Study.unit_effects,
    "policy()": lambda study: study.policy(better="higher"),
    "draws(1000)": lambda study: study.draws(1000),
    "randomisation_test(2)": lambda study: study.randomisation_test(2, jobs=1),
    "status()": ace.Study.status,
    "data()": ace.Study.data,
    "log()": ace.Study.log,
    "verify()": ace.Study.verify,
    "Study.load(dump())": lambda study: ace.Study.load(study.dump()).engine,
}


@section("calls", "Every call")
def every_call():
    sizes, seconds = sized((100, 1000), (20, 40)), []
    for size in sizes:
        study = ace.Study(ace.Design("pool"), pool=(units := people(10 * size)), seed=1)
        for _ in range(10):
            study.tell(results(study.ask(size // 10), units))
        seconds.append([_afresh(study, call, 1 + (size == sizes[0])) for call in CALLS.values()])
    rows = sorted(zip(CALLS, *seconds, strict=True), key=lambda row: -row[-1])
    return (
        "These are CPU seconds for one call on a study with the defaults, five covariates, and a pool of ten times its "
        "outcomes. The study has just been opened, so no call reuses another's fit.\n\n"
        + table(
            ["Call", *(f"{size:,} outcomes" for size in sizes)],
            [[f"`{name}`", *(f"{each:.3f}" for each in own)] for name, *own in rows],
        )
    )

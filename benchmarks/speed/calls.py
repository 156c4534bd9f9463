"""Every public call through Python, the command line and R, at a usual size and at ten times that."""

import compileall
import inspect
import os
import shlex
import shutil
import subprocess
import warnings
from contextlib import chdir
from time import process_time
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd

import ace_py as ace
from ace_py.gp.linalg import one_thread
from benchmarks.markdown import table
from benchmarks.peers import RSCRIPT, r_numbers
from benchmarks.runner import ROOT, process_cost, scratch, section, sized
from benchmarks.workloads import people, results

SIZES = sized((50, 500), (40,))
"""Outcomes. A pool has ten times as many units."""
TABLES = ("pool", "told", "more", "added", "history")
OUTCOMES = {
    "binary": ({}, lambda y, u: {"outcome": y > 0}),
    "count": ({}, lambda y, u: {"outcome": np.floor(u * np.exp(1 + y / 2)), "exposure": u}),
    "ordinal": ({"levels": range(5)}, lambda y, u: {"outcome": np.digitize(y, [-1, 0, 1, 2])}),
    "time-to-event": ({"horizon": 2}, lambda y, u: {"outcome": np.fmin(np.exp(y), 4 * u), "event": np.exp(y) < 4 * u}),
}
"""For each type, its settings, and its columns from a normal and a uniform number."""


class Call(NamedTuple):
    """One call in each language. `kind` is the study that it opens, of which `ace` is given the copy s.ace."""

    python: str
    shell: str | None
    r: str | None
    kind: str | None = None


def method(call, shell=None, kind="pool", r=None):
    """A method of `Study`. Its arguments are written so that R reads them too, and the command's follow the path."""
    name, arguments = call[:-1].split("(", 1)
    r = r or f"ace_{name}(study{arguments and ', '}{arguments})"
    return Call(f"study.{call}", shell and "{} s.ace {}".format(*shell.partition(" ")[::2]), r, kind)


def _everyday(kind, ask=("ask(10)", "ask -n 10"), answer=("estimate()", "estimate")):
    return [method(*ask, kind), method(*answer, kind)]


ARRIVE = "ask(arrivals=more)", "ask --arrivals more.csv"
CALLS = [
    Call("ace.read_table('pool.csv')", None, "ace_read_table('pool.csv')"),
    Call(
        "ace.Study(ace.Design('pool'), pool=pool, path='s.ace')",
        "init s.ace --scenario pool --pool pool.csv",
        "ace_study('pool', pool, path='s.ace')",
    ),
    Call(
        "ace.plan(pool, effect=0.5, noise=1, n=size, replications=4, seed=1, jobs=1)",
        "plan --pool pool.csv --effect 0.5 --noise 1 -n {size} --replications 4 --seed 1 --jobs 1",
        "ace_plan(pool, effect=0.5, noise=1, n=size, replications=4, seed=1, jobs=1)",
    ),
    Call(
        "ace.simulate('franke', 'arrivals', n=size, replications=2, seed=1, jobs=1)",
        "simulate franke --scenario arrivals -n {size} --replications 2 --seed 1 --jobs 1",
        "ace_simulate('franke', 'arrivals', n=size, replications=2, seed=1, jobs=1)",
    ),
    *(
        Call("ace.report(study, 'out.html')", "report s.ace -o out.html", "ace_report(study, 'out.html')", kind)
        for kind in ("pool", "paired")
    ),
    Call("ace.Study.load(study.dump()).entries", None, "ace_pending(ace_load(ace_dump(study)))", "pool"),
    *(call for kind in ("pool", "paired") for call in _everyday(kind)),
    *(call for kind in ("arrivals", *OUTCOMES) for call in _everyday(kind, ARRIVE)),
    *_everyday("bandit", ARRIVE, ("arm_beliefs()", None)),
    *_everyday("best-arm", answer=("ranking()", "ranking")),
    *(method("verify()", "verify", kind) for kind in ("pool", "paired")),
    method(
        "execute(['printf', '%.0s%s', '{arm}', '{x0}'], size + 10)",
        "execute --runs {later} -- printf %.0s%s {{arm}} {{x0}}",
        "paired",
        "ace_execute(study, c('printf', '%.0s%s', '{arm}', '{x0}'), size + 10)",
    ),
    method("interim()", "interim", "arrivals"),
    method("add_arm('new')", "add-arm new", "best-arm"),
    method("close_arm('a')", "close-arm a", "best-arm"),
    method("tell(told)", "tell told.csv"),
    method("add(added)", "add added.csv"),
    method("add_history(history)", "add-history history.csv"),
    method("extend_pool(more)", "extend-pool more.csv"),
    *(method(f"{name}(awaited)", name + " {awaited}") for name in ("withdraw", "discontinue", "fail")),
    method("exclude(done, 'Ineligible')", "exclude {done} --reason Ineligible"),
    method("reinstate(gone)", "reinstate {gone}"),
    method("amend(done, 0.5, 'Mistyped')", "amend {done} 0.5 --reason Mistyped"),
    method("close(confirm=True)", "close --confirm", r="ace_close(study, confirm=TRUE)"),
    method("estimates()"),
    method("estimate(estimator='aipw')", "estimate --estimator aipw"),
    method("arm_values()", "estimate --arm-values"),
    method("randomisation_test(2, jobs=1)", "estimate --test --draws 2 --jobs 1"),
    method("unit_effects()", "effects"),
    method("draws(100)", "draws --count 100"),
    method("covariance(more)", "covariance more.csv"),
    method("policy_value()", "policy-value"),
    *(
        method(f"{name}()", name)
        for name in ("policy", "hyperparameters", "scores", "status", "pending", "data", "log")
    ),
    Call("study.validate()", None, None, "pool"),  # Nearly all of it is R's work, whichever language asks.
    *map(method, ("covariates()", "population()", "at(2)", "dump()")),
]
IN_R = """
given <- commandArgs(TRUE)
Sys.setenv(RETICULATE_PYTHON = given[1])
cat(seconds({library(acecausal, lib.loc = given[2]); ace_study("pool", data.frame(id = 1:3, age = 4:6))}), "")
for (folder in given[-(1:2)]) {
  setwd(folder)
  values <- c(read.csv("values.csv"), lapply(setNames(nm = TABLES), \\(name) read.csv(paste0(name, ".csv"))))
  for (call in asplit(as.matrix(read.csv("calls.csv", colClasses = "character")), 1)) {
    unlink(c("s.ace", "out.html"))
    if (nzchar(call["kind"])) file.copy(paste0(call["kind"], ".ace"), "s.ace")
    cat(if (!nzchar(call["r"])) NaN else seconds(suppressWarnings({
      values$study <- if (nzchar(call["kind"])) ace_open("s.ace")
      eval(str2lang(call["r"]), values)
    })), "")
  }
}
""".replace("TABLES", f"c{TABLES}")


def _store_studies(size):
    """Writes a study of each kind and the `TABLES`. Returns all that the calls name."""
    units, batch, rng = people(10 * size + 10), size // 10, np.random.default_rng(0)
    pool, more = units[:-10], units[-10:]
    for kind, (settings, columns) in {"arrivals": ({}, None), "bandit": ({}, None), **OUTCOMES}.items():
        settings = {"budget": 2 * size, "interims": [0.5]} if kind == "arrivals" else settings
        scenario, typed = "bandit" if kind == "bandit" else "arrivals", {"outcome_type": kind} if columns else {}
        study = ace.Study(ace.Design(scenario, better="higher", **settings, **typed), seed=1, path=f"{kind}.ace")
        for start in range(0, size, batch):
            told = results(study.ask(arrivals=units[start : start + batch]), units)
            study.tell(told.assign(**columns(told.outcome, rng.uniform(0.2, 1, batch))) if columns else told)
    chosen = {
        "paired": ace.Design("paired"),
        "best-arm": ace.Design("paired", method="best-arm", arms=[*"abcd", "treatment"], better="higher"),
        "pool": ace.Design("pool", better="higher"),
    }
    for kind, design in chosen.items():
        study = ace.Study(design, pool=pool, seed=1, path=f"{kind}.ace")
        for _ in range(5):
            study.tell(done := results(study.ask(2 * batch), units))
    told = results(study.ask(10), units)
    study.withdraw(gone := int(told.id.iloc[-1]))
    added = results(more.assign(arm=["control", "treatment"] * 5), units)
    history = results((earlier := people(10 * size, seed=1)).assign(arm="control"), earlier).drop(columns="id")
    tables = dict(zip(TABLES, (pool, told, more, added, history), strict=True))
    values = {"size": size, "later": size + 10, "awaited": int(told.id[0]), "done": int(done.id[0]), "gone": gone}
    for name, frame in (tables | {"values": pd.DataFrame([values]), "calls": pd.DataFrame(CALLS)}).items():
        frame.to_csv(f"{name}.csv", index=False)
    return tables | values


def _lay_out(call):
    for name in {"s.ace", "out.html"} & set(os.listdir()):
        os.remove(name)
    if call.kind:
        shutil.copy(f"{call.kind}.ace", "s.ace")


def _in_python(call, values):
    """With the time of any program that the call runs."""
    _lay_out(call)
    start = process_time() + sum(os.times()[2:4])
    eval(call.python, values | {"ace": ace, "study": call.kind and ace.Study.open("s.ace")})
    return process_time() + sum(os.times()[2:4]) - start


def _in_shell(call, values):
    _lay_out(call)
    return process_cost("-m", "ace_py", *shlex.split(call.shell.format(**values)))[0] if call.shell else np.nan


@section("calls", "Every call")
def every_call():
    public = {name for name, _ in inspect.getmembers(ace.Study, inspect.isfunction) if not name.startswith("_")}
    untimed = public - {"run", "read"} - {call.python.partition("(")[0].removeprefix("study.") for call in CALLS}
    assert not untimed, untimed
    python, shell = [], []
    environment = {"PYTHONPATH": str(ROOT), "PATH": os.pathsep.join([os.environ["PATH"], str(RSCRIPT.parent)])}
    with scratch() as folder, patch.dict(os.environ, environment), warnings.catch_warnings(), one_thread():
        warnings.simplefilter("ignore", ace.AceWarning)
        install = [RSCRIPT.with_name("R"), "CMD", "INSTALL", "--no-docs", "--no-test-load", "-l", folder, "r_package"]
        subprocess.run(install, cwd=ROOT, check=True, capture_output=True)
        for source in (ROOT / "ace_py", folder):  # As installing it, or its first use, would.
            compileall.compile_dir(source, quiet=1)
        places = [folder / str(size) for size in SIZES]
        for size, place in zip(SIZES, places, strict=True):
            place.mkdir()
            with chdir(place):
                values = _store_studies(size)
                # A session pays for a call's imports once, so in Python and R the first size is run twice.
                python += [[_in_python(call, values) for call in CALLS] for _ in range(1 + (not python))]
                shell += [[_in_shell(call, values) for call in CALLS]]
        r_start, *r = r_numbers(IN_R, RSCRIPT.with_name("python"), folder, places[0], *places)
        start = process_cost("-c", "import ace_py, pandas; ace_py.Study")[0]
    seconds = np.vstack([python[1:], shell, np.reshape(r, (-1, len(CALLS)))[1:]]).T
    rows = [
        [f"`{CALLS[row].python}`", CALLS[row].kind or "", *(f"{each:.3f}".replace("nan", "") for each in seconds[row])]
        for row in np.argsort(-seconds[:, len(SIZES) - 1], kind="stable")
    ]
    columns = [f"{way}, {size:,}" for way in ("Python", "`ace`", "R") for size in SIZES]
    return (
        "These are CPU seconds on one thread to open a stored study and make one call, with the dearest first. Each "
        "column gives the number of outcomes, which is also `size`. There are five covariates, a pool has ten times "
        "as many units, and `more`, `told` and `added` have ten rows. A study named after a type of outcome takes "
        "arrivals. `validate` is timed once, since it runs R in every case. `regress`, `baseline` and `reproduce` are "
        "made of simulations, and are left out. A command's time includes starting Python. A session pays for that "
        f"once: {start:.2f} s in Python, and {r_start:.2f} s in R, apart from reticulate's search for Python.\n\n"
        + table(["Call", "Study", *columns], rows)
    )

"""The whole loop, on a function or a command."""

import json
import math
import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import ace_py as ace
from ace_py.cli import main
from ace_py.errors import UnevenLoss
from ace_py.study import execution
from benchmarks.kills import survive_executing

pytestmark = pytest.mark.filterwarnings("ignore::ace_py.AceWarning")
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals")
PYTHON = [sys.executable, "-S", "-c"]


def new(size=60, scenario="pool", path=None, **settings):
    pool = {"id": range(size), "size": [(7 * id) % 50 for id in range(size)]}
    return ace.Study(ace.Design(scenario, **settings), pool=pool, seed=1, path=path)


def bench(unit, arm):
    return unit["size"] / 10 + (arm == "treatment") * (2 + math.sin(7 * unit["id"]))


def eventually(condition):
    for _ in range(3000):
        if condition():
            return True
        time.sleep(0.02)
    return False


def has_ended(pid):
    status = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True, check=False).stdout
    return status.strip()[:1] in ("", "Z")


@pytest.mark.parametrize("scenario", ["pool", "paired"])
def test_it_is_the_loop_of_ask_and_tell(scenario, path):
    study, by_hand = new(scenario=scenario, path=path), new(scenario=scenario)
    result = study.execute(bench, runs=24)
    for _ in range(24):
        run = by_hand.ask()
        by_hand.tell(run.assign(outcome=bench({"id": run.id[0], "size": (7 * run.id[0]) % 50}, run.arm[0])))
    columns = ["id", "arm", "outcome"]
    assert study.data()[columns].equals(by_hand.data()[columns])
    assert (result.stopped, result.made, result.runs, result.failures) == ("runs", 24, 24, ())
    assert result.estimates[0].value == by_hand.estimate().value
    assert study.verify()


def test_runs_is_the_studys_total_and_by_default_its_budget():
    study = new(budget=12)
    assert [study.execute(bench, runs).made for runs in (5, 5, 8, None, 3)] == [5, 0, 3, 4, 0]


@pytest.mark.parametrize(("scenario", "runs"), [("pool", 7), ("paired", 14)])
def test_it_stops_when_the_pool_is_used_up(scenario, runs):
    result = new(7, scenario).execute(bench, runs=100)
    assert (result.stopped, result.made) == ("pool", runs)


@pytest.mark.parametrize("scenario", ["pool", "paired"])
def test_an_interrupted_call_resumes_with_its_pending_run(scenario, path):
    calls = []

    def interrupted(unit, arm):
        calls.append((unit["id"], arm))
        if len(calls) == 4:
            raise KeyboardInterrupt
        return bench(unit, arm)

    with pytest.raises(KeyboardInterrupt):
        new(scenario=scenario, path=path).execute(interrupted, runs=10)
    study = ace.Study.open(path)
    assert (study.status().outcomes, len(study.pending())) == (3, 1)
    assert study.execute(interrupted, runs=10).made == 7
    assert calls[3] == calls[4] and len(set(calls)) == len(calls) - 1 == 10


def test_a_study_without_noise_verifies_however_often_it_resumes(path):
    pool = {"id": range(600), "size": np.random.default_rng(0).integers(0, 100, 600)}
    ace.Study(ace.Design("paired"), pool=pool, seed=1, path=path)
    for runs in range(30, 62, 4):
        ace.Study.open(path).execute(lambda unit, arm: unit["size"] + len(arm) / 10, runs)
    assert ace.Study.open(path).verify()


def test_pending_runs_past_the_total_wait():
    study = new()
    study.ask(6)
    assert study.execute(bench, runs=4).made == 4
    assert len(study.pending()) == 2


def test_a_unit_holds_plain_values():
    pool = {"name": ["a", "b"], "n": [3, 4], "x": [1, 0.5], "fast": [False, True], "site": ["A b", None]}
    seen = {}
    study = ace.Study(ace.Design("pool", id="name"), pool=pool)
    study.execute(lambda unit, arm: len(seen.setdefault(unit["name"], unit)), runs=2)
    assert repr(seen["a"]) == repr({"name": "a", "n": 3, "x": 1.0, "fast": False, "site": "A b"})
    assert seen["b"]["site"] is None


@pytest.mark.parametrize(
    ("value", "settings", "words"),
    [
        (ZeroDivisionError("by zero"), {}, "ZeroDivisionError: by zero"),
        (SystemExit(3), {}, "SystemExit: 3"),
        *((value, {}, "is no outcome") for value in (None, math.nan, "NA", {}, object(), {"outcome": None})),
        (math.inf, {}, "infinite"),
        ("fast", {}, "not a number"),
        *((value, {}, "outcome_type='binary'") for value in (True, np.False_, "no")),
        ("3,4", {}, "not a number"),
        ("2,263", {}, "decimals or thousands"),
        ([1, 2], {}, "Give one value"),
        ({"seconds": 1}, {}, "no column 'outcome'"),
        (2, {"outcome_type": "binary"}, "not binary"),
        (-1, {"outcome_type": "count"}, "whole number"),
        (-99, {"missing": [-99]}, "is no outcome"),
        ({"outcome": 1, "memory": "much"}, {"secondary": {"memory": "continuous"}}, "'memory'"),
    ],
)
def test_what_is_no_outcome_is_a_logged_failure(value, settings, words):
    def function(unit, arm):
        if unit["id"] == 2 and isinstance(value, BaseException):
            raise value
        return value if unit["id"] == 2 else unit["id"] % 2

    study = new(4, **settings)
    with pytest.warns(ace.AceWarning, match="1 of 4 runs failed"):
        (failure,) = study.execute(function, runs=4).failures
    assert failure.id == 2 and words in failure.message
    assert (study.status().outcomes, study.status().failed, len(study.pending())) == (3, 1, 0)
    assert failure.message in study.log().query("event == 'fail'").iloc[0].tolist()


@pytest.mark.parametrize("settings", [{}, {"missing": [-99]}])
def test_numbers_from_code_are_not_taken_for_missing_codes(settings):
    values, study = [*np.linspace(30, 31, 12), 999, -1, -999], new(**settings)
    given = iter(values)
    assert study.execute(lambda unit, arm: next(given), runs=15).failures == ()
    assert study.data().outcome.tolist() == values


def test_a_dictionary_fills_several_columns():
    study = new(outcome="time", outcome_type="time-to-event", horizon=9, secondary={"memory": "continuous"})
    with pytest.warns(ace.AceWarning, match="not stored.*host"):
        study.execute(lambda unit, arm: {"time": 4, "event": False, "memory": unit["size"], "host": "a"}, runs=3)
    assert study.data().memory.equals(study.data()["size"])
    assert study.execute(bench, runs=3).made == 0, "a censored run was made again"


def test_a_typo_stops_early_and_its_runs_can_be_made_again():
    study = new()
    with pytest.warns(ace.AceWarning, match="no more were started.*retry=True.*KeyError"):
        result = study.execute(lambda unit, arm: unit["sise"], runs=50)
    assert (result.stopped, result.made) == ("failures", 5)
    again = study.execute(bench, runs=10, retry=True)
    assert (again.made, again.failures, study.status().outcomes) == (10, (), 10)
    assert study.data().id[:5].tolist() == [failure.id for failure in result.failures]
    assert study.verify()


def test_failures_that_begin_later_stop_it_too_but_retried_ones_do_not():
    study, values = new(), iter([1.0, 2.0])
    assert study.execute(lambda unit, arm: next(values), runs=50).made == 22
    bad = set(study.data().id[2:])
    result = study.execute(lambda unit, arm: None if unit["id"] in bad else 1.0, runs=25, retry=True)
    assert (result.stopped, result.made, len(result.failures)) == ("runs", 23, 20)


@pytest.mark.parametrize("scenario", ["pool", "paired"])
def test_failures_on_one_arm_get_a_note(scenario):
    result = new(200, scenario, method="random").execute(
        lambda unit, arm: None if arm == "treatment" and unit["id"] % 2 else bench(unit, arm), runs=120
    )
    assert any(isinstance(note, UnevenLoss) for note in result.estimates[0].notes)


@pytest.mark.parametrize(("scenario", "runs"), [("pool", 24), ("paired", 48)])
def test_a_width_stops_at_the_second_look_at_the_earliest(scenario, runs):
    study = new(scenario=scenario)
    result = study.execute(bench, width=1000)
    assert (result.stopped, result.runs, study.data().id.nunique()) == ("width", runs, 24)
    assert study.execute(bench, width=1000).made == 0


def test_a_width_must_hold_at_two_looks_in_a_row():
    study, widths = new(200, method="random"), {}
    for runs in (20, 24, 29, 35, 42, 51, 62, 75, 90):
        (effect,) = study.execute(bench, runs).estimates
        widths[runs] = effect.upper - effect.lower
    target = 1.001 * widths[51]
    second = next(now for before, now in pairwise(widths) if max(widths[before], widths[now]) <= target)
    assert widths[24] > target and new(200, method="random").execute(bench, width=target).runs == second


def test_a_width_is_looked_at_sparsely(monkeypatch):
    looks, estimates = [], execution._estimates
    monkeypatch.setattr(execution, "_estimates", lambda state: looks.append(state.data.step) or estimates(state))
    assert new(method="random").execute(bench, runs=45, width=1e-3).stopped == "runs"
    assert looks == [20, 24, 29, 35, 42, 45]


@pytest.mark.parametrize("scenario", ["pool", "paired"])
def test_an_interval_of_no_width_stops_nothing(scenario):
    assert new(26, scenario).execute(lambda unit, arm: 3.0, width=1).stopped == "pool"


def test_confidence_stops_when_the_leader_is_sure_and_not_before():
    def race(gap, runs):
        study = new(200, "paired", method="best-arm", arms=["a", "b", "c"], better="lower", tolerance=1e-3)
        result = study.execute(
            lambda unit, arm: unit["size"] + math.sin(unit["id"] * ord(arm)) - gap * (arm == "b"), runs, confidence=0.99
        )
        return result, study.ranking().iloc[0]

    result, leader = race(5, 200)
    assert (result.stopped, leader.arm) == ("confidence", "b") and leader.chance_best >= 0.99 and result.runs >= 20
    result, leader = race(0, 30)
    assert result.stopped == "runs" and leader.chance_best < 0.99


def test_whole_clusters_and_cohorts_are_run():
    pool = {"id": range(30), "size": range(30), "rack": [id // 3 for id in range(30)]}
    study = ace.Study(ace.Design("pool", cluster="rack"), pool=pool, seed=1)
    assert study.execute(bench, runs=11).made == 12
    cohorts = new(method="cohort")
    assert cohorts.execute(bench, runs=30).made == 30
    assert cohorts.log().event[2:23].tolist() == ["assign"] * 20 + ["tell"]


@pytest.mark.parametrize(
    ("function", "options", "words"),
    [
        (bench, {"runs": None}, "say when to stop"),
        (bench, {"runs": 0}, "runs must"),
        (bench, {"width": 0}, "width must"),
        (bench, {"confidence": 0.95}, "best-arm"),
        (bench, {"jobs": 0}, "jobs must"),
        (bench, {"timeout": 0}, "timeout must"),
        (bench, {"retry": "no"}, "retry must"),
        (bench, {"client": "cluster"}, "client must"),
        (threading.Lock().acquire, {"jobs": 2}, "cannot be sent"),
        ("./bench {arm}", {}, "as a list"),
        (["./no-such-bench", "{arm}"], {}, "no program"),
        ([*PYTHON, "print({sise})"], {}, "{sise}, which is not one of arm, id, size"),
        ([*PYTHON, "print({size})"], {}, "has no {arm}"),
        ([*PYTHON, "print({size})", "{{arm}}"], {}, "has no {arm}"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(function, options, words):
    study = new()
    before = study.entries
    with pytest.raises(ace.AceError, match=words):
        study.execute(function, **{"runs": 5} | options)
    assert study.entries == before


def test_other_studies_are_refused():
    closed = new()
    closed.close()
    for study, options, words in [
        (ace.Study(ace.Design("arrivals")), {"runs": 5}, "'arrivals' scenario"),
        (new(scenario="observed"), {"runs": 5}, "'observed' scenario"),
        (new(budget=40, interims=[0.5], better="higher"), {}, "planned looks"),
        (closed, {"runs": 5}, "closed"),
    ]:
        with pytest.raises(ace.AceError, match=words):
            study.execute(bench, **options)


@pytest.mark.parametrize("stored", [False, True])
def test_a_second_executor_is_refused(stored, path):
    study = new(path=path if stored else None)
    second = ace.Study.open(path) if stored else study
    (failure,) = study.execute(lambda unit, arm: second.execute(bench, runs=3), runs=1).failures
    assert "being executed already" in failure.message
    assert second.execute(bench, runs=3).made == 2


def test_a_fault_of_the_file_is_no_failure_of_the_run(path):
    study = new(path=path)

    def damage(unit, arm):
        with sqlite3.connect(path) as database:
            database.execute("PRAGMA application_id = 1")
        return 1.0

    with pytest.raises(ace.AceError, match="not an ACE study"):
        study.execute(damage, runs=3)


def test_workers_do_not_wait_for_a_slow_run_and_a_crash_costs_one(tmp_path):
    study, folder = new(8), str(tmp_path)
    slow, crashing = study.ask(2).id.tolist()

    def function(unit, arm):
        Path(folder, str(unit["id"])).touch()
        if unit["id"] == crashing:
            os._exit(7)
        for _ in range(3000 * (unit["id"] == slow)):
            time.sleep(0.02 * (len(os.listdir(folder)) < 8))
        return len(os.listdir(folder))

    (failure,) = study.execute(function, runs=8, jobs=2).failures
    assert failure.id == crashing and "died. Exit status 7" in failure.message
    assert study.data().outcome[0] == 8


@posix
@pytest.mark.parametrize("kind", ["function", "command"])
def test_a_time_out_kills_the_run_and_its_children(kind, tmp_path):
    script = ["sh", "-c", 'if [ "$1" = 0 ]; then sleep 600 & echo $! > "$0"; wait; fi; echo 1', str(tmp_path / "pid")]

    def function(unit, arm):
        return float(subprocess.check_output([*script, str(unit["id"])]))

    study, command = new(3), [*script, "{id}", "{arm}"]
    (failure,) = study.execute(function if kind == "function" else command, runs=3, timeout=1.5).failures
    assert (failure.id, failure.message, study.status().outcomes) == (0, "Timed out after 1.5 seconds.", 2)
    assert eventually(lambda: has_ended(int((tmp_path / "pid").read_text())))


def test_a_units_text_is_one_argument_and_is_never_expanded():
    texts = ["a b; echo 1", "$HOME `x` *", "{arm} \"'", "北京 >out"]
    study = ace.Study(ace.Design("pool"), pool={"id": texts, "n": [1, 2, 3, 4]})
    code = "import sys; print('starting'); print(len({{1: sys.argv[1]}}[1]) + 100 * len(sys.argv) + {n} / 8, '\\n')"
    study.execute([*PYTHON, code, "{id}", "{Arm}"], runs=4, jobs=2)
    data = study.data()
    assert data.outcome.tolist() == (data.id.str.len() + 300 + data.n / 8).tolist()


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("import sys; print(1); sys.exit('no licence')", "Exit status 1. no licence"),
        ("pass", "Nothing was printed."),
        ("print(1); print('done')", "'done' is no outcome"),
        ("print('{{1')", "JSONDecodeError"),
    ],
)
def test_a_command_fails_with_its_message(code, words):
    assert words in new().execute([*PYTHON, code, "{arm}"], runs=1).failures[0].message


def test_dask_makes_the_runs():
    distributed = pytest.importorskip("distributed")
    with distributed.Client(n_workers=1, threads_per_worker=2, processes=False, dashboard_address=None) as client:
        study = new(10)

        def function(unit, arm):
            return distributed.get_worker().state.nthreads / unit["id"]

        (failure,) = study.execute(function, runs=10, client=client).failures
        assert "ZeroDivisionError" in failure.message
        assert study.data().dropna(subset="outcome").eval("outcome * id").round(9).tolist() == [2] * 9
        assert new().execute([*PYTHON, "print({size})", "{arm}"], runs=2, client=client, timeout=60).failures == ()
        with pytest.raises(ace.AceError, match="needs a command"):
            study.execute(function, runs=10, client=client, timeout=5)


def test_the_command_line_runs_and_resumes(path):
    new(path=path, secondary={"memory": "continuous"})

    def run(*options, code):
        command = [*PYTHON, code, "--runs", "{arm}"]
        return CliRunner().invoke(main, ["execute", str(path), "--runs", "6", *options, "--", *command])

    assert run(code="print({sise})").exit_code == 2
    broken = run(code="print(sise)")
    assert broken.exit_code == 1 and "NameError" in broken.stderr and "5 failed" in broken.stdout
    done = run("--retry", "--json", code="""print('{{"outcome": {size}, "memory": {id}}}')""")
    (result,) = json.loads(done.stdout)
    assert (done.exit_code, result["stopped"], result["made"], result["failures"]) == (0, "runs", 6, [])
    data = ace.Study.open(path).data()
    assert data.outcome.tolist() == data["size"].tolist() and data.memory.tolist() == data.id.tolist()


@posix
def test_a_terminated_command_ends_its_runs_and_leaves_them_pending(path, tmp_path):
    study, pid = new(path=path), tmp_path / "pid"
    command = ["sh", "-c", 'echo $$ > "$0"; exec sleep 600', str(pid), "{arm}"]
    with subprocess.Popen([sys.executable, "-m", "ace_py", "execute", path, "--runs", "3", "--", *command]) as process:
        try:
            assert eventually(lambda: pid.exists() and pid.read_text())
            with pytest.raises(ace.AceError, match="being executed already"):
                study.execute(bench, runs=3)
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 130 and has_ended(int(pid.read_text()))
    assert (len(study.pending()), study.status().failed) == (1, 0)


@posix
def test_kills_lose_nothing(tmp_path):
    assert survive_executing(2, tmp_path)["killed"] == 2

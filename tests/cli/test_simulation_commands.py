import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from ace_py.cli import main

SMALL = "-n 12 --replications 3 --seed 1"
TABLE = "table.csv --outcomes y0,y1 --means mu0,mu1"
MINE = """
import ace_py as ace

def means(x):
    return x[:, :1] + [0, 1]

problem = ace.Problem(lambda rng, size: rng.normal(size=(size, 2)), means, 0.5, pool_size=30, name="mine")

def widest(posterior, context):
    return posterior.variance

def unlucky(posterior, context):
    return 1 / 0 if posterior.x[0, 0] > 0 else posterior.variance

def lopsided(posterior, context):
    return posterior.variance * [1, 2]
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(MINE)
    x, *noise = np.random.default_rng(0).normal(size=(3, 40))
    table = pd.DataFrame({"id": range(40), "x": x, "mu0": x, "mu1": x + 2, "y0": x + noise[0], "y1": x + 2 + noise[1]})
    table.to_csv("table.csv", index=False)
    table[["id", "x"]].to_csv("pool.csv", index=False)


def run(command, status=0):
    result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def records(command, status=0):
    return json.loads(run(f"{command} --json", status).stdout)


def test_simulate_prints_the_documented_keys():
    found = records(f"simulate {TABLE} {SMALL} --jobs 1")
    assert [(record["method"], record["truth"]) for record in found] == [
        (m, pytest.approx(2)) for m in ("ace", "random")
    ]
    assert found[0].keys() >= {"scenario", "estimand", "method", "bias", "rmse", "coverage", "mean"}


def test_a_tables_covariates_are_listed():
    assert "Covariates: x, mu0, mu1." in run(f"simulate table.csv --outcomes y0,y1 {SMALL} --jobs 1").stderr


def test_a_python_problem_and_plug_in_work_with_several_jobs():
    one, two = (records(f"simulate mine.py --methods mine:widest,ace {SMALL} --jobs {jobs}") for jobs in (1, 2))
    assert one == two
    assert [record["failed"] for record in two] == [0, 0]


def test_a_failed_replication_is_named_with_its_seed():
    result = run("simulate mine.py --methods mine:unlucky -n 12 --replications 8 --seed 7 --jobs 1")
    assert "'unlucky' on 'mine' with seed 7 failed: number" in result.stderr


def test_the_same_command_resumes_a_run_that_drew_its_seed():
    command = "simulate mine.py -n 12 --replications 2 --jobs 1 --resume saved.jsonl"
    assert records(command) == records(command)
    assert "floor was" in run(f"{command} --floor 0", 2).stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("simulate frank", "Choose from franke"),
        ("simulate franke --methods best", "Unknown method"),
        ("simulate franke --methods mine:absent", "defines nothing called 'absent'"),
        ("simulate franke -n 501", "only 500 units"),
        ("simulate franke --outcomes a,b", "is for a table"),
        ("simulate franke --jobs 0", "jobs must be"),
        ("simulate franke --scheduler ''", "must be an address"),
        ("simulate franke --resume table.csv", "not a file of saved replications"),
        ("simulate franke --resume absent/saved", "Cannot write"),
        ("simulate absent.py", "Cannot load"),
        ("simulate absent.csv --outcomes y0,y1", "Cannot read"),
        ("simulate table.csv", "--outcomes"),
        ("simulate table.csv --outcomes y0,y2", "no column 'y2'"),
        ("reproduce --replications 1", "--replications"),
        ("baseline b.json --suite none", "is empty"),
        ("baseline b.json --method best", "Unknown method"),
        ("baseline b.json -n 20", "Add --problem"),
        ("baseline absent/b.json", "Cannot write"),
        ("regress absent.json", "Cannot read"),
        ("regress table.csv", "not a baseline"),
        ("plan --pool pool.csv --effect 1", "Give a pilot"),
        ("plan --pool pool.csv --effect 1 --noise 1 -n many", "not a valid integer"),
        ("check", "Give a method"),
    ],
)
def test_bad_input_exits_with_status_2(command, message):
    result = run(command, 2)
    assert message in result.stderr
    assert not result.stdout


@pytest.mark.slow
def test_reproduce_gives_every_cell_beside_the_papers_and_draws_the_figures():
    found = records("reproduce --replications 2 --jobs 1")
    cell = next(record for record in found if (record["scenario"], record["method"]) == ("pool", "ace"))
    assert (len(found), cell["n"], cell["paper_rmse"]) == (19, 100, 0.00111)
    assert cell["rmse"] < 0.01
    assert sorted(path.name for path in Path("ace-reproduce").iterdir()) == [f"figure-{n}.png" for n in (2, 3, 4)]


def test_regress_passes_an_unchanged_method_and_exits_with_1_on_a_worse_one():
    run("baseline b.json --suite none --problem gaussian:0,1 --scenarios bandit -n 40 --replications 10 --jobs 1")
    assert run("regress b.json --jobs 1").stdout.startswith("No decision changed")
    assert not list(Path().glob("*.png"))
    assert run("regress b.json --exact").stdout.endswith("Verdict: unchanged.\n")
    assert "decisions moved" in run("regress b.json --exact --coins 1 --jobs 1", 1).stdout
    found = records("regress b.json --method random --jobs 1 --plot forest.svg", 1)
    assert Path("forest.svg").exists()
    assert [record["figure"] for record in found if record["verdict"] == "worse"] == ["regret"]


def test_own_problems_tables_and_plug_ins_are_passed_again():
    own = f"--problem mine.py --problem {TABLE} --jobs 1"
    stored = records(f"baseline b.json --suite none {own} --method mine:widest -n 12 --replications 2")
    assert [(record["case"], record["method"]) for record in stored] == [
        ("mine pool", "widest"),
        ("table pool", "widest"),
    ]
    assert "own problem 'mine'" in run("regress b.json --method mine:widest", 2).stderr
    assert "'widest'" in run(f"regress b.json {own}", 2).stderr
    assert run(f"regress b.json {own} --method mine:widest").stdout.startswith("No decision changed in 4")


def test_check_exits_with_1_on_a_broken_invariant():
    run("check --method mine:widest")
    found = records("check --method mine:lopsided", 1)
    assert "treats the arms alike" in [record["invariant"] for record in found if record["result"] == "failed"]


def test_plan_reads_a_pilot_and_draws_its_curves():
    rows = (f"{n},{('control', 'treatment')[n % 2]},{n % 2 + n * 7 % 5}\n" for n in range(20))
    Path("pilot.csv").write_text("id,arm,outcome\n" + "".join(rows))
    result = run("plan --pool pool.csv --pilot pilot.csv -n 20,30 --replications 2 --width 1 --seed 1 --jobs 1 --json")
    assert [(record["design"], record["n"]) for record in json.loads(result.stdout)[:3]] == [
        ("ace", 20),
        ("ace", 30),
        ("random", 20),
    ]
    assert "A pilot of 20" in result.stderr
    assert "For a width of 1, ace needs" in result.stderr
    assert Path("ace-plan.png").exists()

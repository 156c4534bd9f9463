import csv
import json
import shlex
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest
from click.testing import CliRunner

import ace_py as ace
from ace_py.cli import main
from ace_py.cli.study import init


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = (f"p{n},{20 + n * 7 % 50},{('North', 'South')[n % 2]}\n" for n in range(40))
    Path("people.csv").write_text("id,age,site\n" + "".join(rows))


def run(command, status=0):
    result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def rows(command):
    return list(csv.DictReader(run(command).stdout.splitlines()))


def record(command):
    return json.loads(run(f"{command} --json").stdout)[0]


def tell(batch):
    lines = (f"{row['id']},{n * 7 % 5 / 4 + 2 * (row['arm'] == 'treatment')}\n" for n, row in enumerate(batch))
    Path("results.csv").write_text("id,outcome\n" + "".join(lines))
    return run("tell s.ace results.csv")


def test_the_whole_life_of_a_study():
    created = run("init s.ace --scenario pool --pool people.csv --seed 1")
    assert "age: number" in created.stderr and "site: category (North, South)" in created.stderr
    batch = rows("ask s.ace -n 14")
    assert list(batch[0]) == ["id", "arm", "probability"]
    assert "Recorded 13 outcomes" in tell(batch[:13]).stderr
    assert "Nothing changed" in run("tell s.ace results.csv").stderr
    run(f"withdraw s.ace {batch[13]['id']} --reason 'moved away'")
    run(f"amend s.ace {batch[0]['id']} -0.25 --reason '=wrong sign'")
    Path("pilot.csv").write_text("id,arm,outcome,age,site\nq1,Control,0.5,33,south\n")
    assert record("add s.ace pilot.csv")["recorded"] == 1
    Path("more.csv").write_text("id,age,site\nq2,44,North\n")
    run("extend-pool s.ace more.csv")
    status = record("status s.ace --width 0.01")
    assert [status[name] for name in ("completed", "withdrawn", "available", "units_needed")] == [14, 1, 27, None]
    assert "14 completed" in run("status s.ace").stdout
    effect = record("estimate s.ace")
    assert 0 < effect["lower"] < 2 < effect["upper"] and effect["value"] == ace.Study.open("s.ace").estimate().value
    assert record("estimate s.ace --estimator aipw")["left_out"] == 1
    assert run("estimate s.ace").stdout.split()[:6] == ["contrast", "estimator", "value", "se", "lower", "upper"]
    assert [len(rows(f"{command} s.ace")) for command in ("scores", "effects")] == [27, 41]
    assert [row["arm"] for row in rows("policy s.ace more.csv --better higher")] == ["treatment"]
    amendment = next(row for row in rows("log s.ace") if row["event"] == "amend")
    assert (amendment["outcome"], amendment["reason"]) == ("-0.25", "'=wrong sign")
    assert record("verify s.ace")["recomputed"] == 14


def test_a_bandit_needs_no_files_but_its_results():
    run("init s.ace --scenario bandit --better higher --seed 1")
    for _ in range(4):
        tell(rows("ask s.ace -n 10"))
    assert record("estimate s.ace")["estimator"] == "aipw"
    assert record("estimate s.ace --arm-values")["contrast"] == "control"
    assert 0 < record("estimate s.ace --test --draws 9")["p_value"] <= 1


def test_estimate_says_why_the_design_based_check_is_missing():
    run("init s.ace --scenario pool --pool people.csv --floor 0")
    tell(rows("ask s.ace -n 8"))
    assert "With floor=0" in run("estimate s.ace").stderr


def test_the_first_arrivals_show_the_covariates():
    run("init s.ace --scenario arrivals --categorical age")
    assert "age: category" in run("ask s.ace --arrivals people.csv").stderr


def test_init_says_when_it_numbers_the_rows():
    Path("plain.csv").write_text("age,outcome\n30,\n40,\n")
    said = run("init s.ace --scenario pool --pool plain.csv").stderr
    assert "ids 1 to 2" in said and "Not covariates: outcome" in said


def test_init_reaches_every_setting_of_the_design():
    assert {field.name for field in fields(ace.Design)} <= {parameter.name for parameter in init.params}
    run("init s.ace --scenario arrivals --arms a,b,c --contrasts c-b --arm-costs a=1,b=2,c=3 --floor 0 --covariates ''")
    settings = {"arms": list("abc"), "contrasts": ["c-b"], "arm_costs": {"a": 1, "b": 2, "c": 3}}
    assert ace.Study.open("s.ace").design == ace.Design("arrivals", floor=0, covariates=[], **settings)


def test_escaped_ids_and_arms_come_back_as_the_same_units():
    ids = ["=1+1", "@home", "+44", "-x", "-5", "a;=b", "'); DROP TABLE journal; --"]
    with Path("odd.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "x"), *((id, n / 2) for n, id in enumerate(ids))])
    run("init s.ace --scenario pool --pool odd.csv --arms=-drug,+drug")
    header, *lines = run("ask s.ace -n 7").stdout.splitlines()
    assert not any(cell.startswith(("=", "@", "+", "-x", "-d")) for row in csv.reader(lines) for cell in row)
    Path("results.csv").write_text(f"{header},outcome\n" + "".join(f"{line},1\n" for line in lines))
    run("tell s.ace results.csv")
    assert sorted(ace.Study.open("s.ace").log().query("event == 'tell'").id) == sorted(ids)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("init s.ace --scenario arrivals", "never overwrites"),
        ("init t.ace --scenario pool", "needs a pool"),
        ("init t.ace --scenario bandit", "needs better"),
        ("init t.ace --scenario pool --pool people.csv --covariates age,height", "no column 'height'"),
        ("init absent/t.ace --scenario arrivals", "Cannot create"),
        ("ask s.ace -n 41", "Only 40 of the 41"),
        ("ask s.ace --arrivals people.csv", "chooses from its pool"),
        ("ask people.csv", "not an ACE study"),
        ("tell s.ace people.csv", "no column 'outcome'"),
        ("tell s.ace .", "Cannot read"),
        ("withdraw s.ace p1 nobody", "no unit with the id 'nobody'"),
        ("amend s.ace p1 2 --reason typo", "no outcome to amend"),
        ("estimate s.ace", "No outcome is known"),
        ("status s.ace --level 95", "level must lie between"),
    ],
)
def test_bad_input_exits_with_2_and_changes_nothing(command, message):
    run("init s.ace --scenario pool --pool people.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(command, status=2)
    assert message in result.stderr and not result.stdout
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_asking_and_telling_import_no_slow_library():
    run("init s.ace --scenario pool --pool people.csv")
    tell(rows("ask s.ace"))
    script = (
        "import sys; from ace_py.cli import main\n"
        "for call in (['ask', 's.ace'], ['tell', 's.ace', 'results.csv']): main(call, standalone_mode=False)\n"
        "sys.exit(' '.join({'pandas', 'scipy.stats', 'matplotlib', 'joblib'} & set(sys.modules)) or 0)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_missing_value_codes_are_declared_or_confirmed():
    Path("coded.csv").write_text(Path("people.csv").read_text() + "q1,999,North\nq2,-99,.a\n")
    assert "line 42, column 'age': 999" in run("init s.ace --scenario pool --pool coded.csv --missing -99", 2).stderr
    said = run("init s.ace --scenario pool --pool coded.csv --missing -99,999").stderr
    assert "age: number (20 to 69)" in said and "age: number (20 to 69)" in run("status s.ace").stdout
    said = run("init t.ace --scenario pool --pool coded.csv --missing -99 --real 999").stderr
    assert "age: number (20 to 999)" in said
    first, second, third = (row["id"] for row in rows("ask s.ace -n 3"))
    Path("results.csv").write_text(f"id,outcome\n{first},50\n{second},-99\n{third},9999\n")
    assert "--real 9999" in run("tell s.ace results.csv", 2).stderr
    assert record("tell s.ace results.csv --real 9999") == {"recorded": 2, "unchanged": 0, "empty": 1}
    assert "--real -999" in run(f"amend s.ace {first} -999 --reason typo", 2).stderr
    assert "Amended" in run(f"amend s.ace {first} -999 --reason typo --real -999").stderr


def test_a_pilot_that_fixes_the_covariates_lists_them():
    run("init s.ace --scenario arrivals --covariates age")
    run("init unnamed.ace --scenario arrivals")
    Path("pilot.csv").write_text("id,age,days_in_hospital,arm,outcome\nq1,30,4,control,1\n")
    assert "--covariates" in run("add unnamed.ace pilot.csv", 2).stderr
    assert "Covariates:\n  age: number (all 30)\nRecorded" in run("add s.ace pilot.csv").stderr
    assert "Covariates" not in run("add s.ace pilot.csv").stderr


def test_init_and_status_name_a_wild_value():
    Path("typo.csv").write_text(Path("people.csv").read_text() + "q1,72000,North\n")
    for said in (run("init s.ace --scenario pool --pool typo.csv").stderr, run("status s.ace").stdout):
        assert "age: number (20 to 72000)" in said and "so check them: age 72000 (unit q1)." in said

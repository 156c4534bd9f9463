import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import ace_py as ace
from ace_py.cli import demo, main

CHECKOUT = Path(__file__).parents[2]


def test_the_demo_runs_a_real_study_and_touches_no_existing_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ace-demo").mkdir()
    Path("ace-demo/report.html").write_text("mine")
    Path("ace-demo-2").write_text("also mine")
    result = CliRunner().invoke(main, ["demo", "--replications", "5", "--seed", "1", "--plot", "errors.png"])
    assert result.exit_code == 0, result.output
    assert [Path(name).read_text() for name in ("ace-demo/report.html", "ace-demo-2")] == ["mine", "also mine"]
    assert result.stdout.rstrip().endswith(Path("ace-demo-3/report.html").absolute().as_uri())
    assert Path("errors.png").read_bytes().startswith(b"\x89PNG")
    ours, random = (
        re.search(rf"{name} .* s +(\S+) to (\S+)", result.stdout).groups() for name in ("by ACE", "at random")
    )
    truth = float(re.search(r"would give (\S+) s", result.stdout)[1])
    assert float(ours[0]) <= truth <= float(ours[1]) < float(ours[0]) + (float(random[1]) - float(random[0])) / 2
    study = ace.Study.open("ace-demo-3/study.ace")
    assert study.verify()
    assert f"{study.estimate().value:.1f} mmHg" in result.stdout
    assert study.status().completed == demo.UNITS
    assert [re.split(r"\W+", text)[1] for text in study.status().covariates] == ["number"] * 2 + ["boolean", "category"]


def test_the_gain_is_the_ratio_of_the_simulated_errors_and_is_clear_of_chance():
    simulation = demo.compare(demo.made_up_people(), 20, seed=2)
    errors = {(row["method"], row["estimator"]): row["rmse"] for row in simulation.records()}
    ratio, lower, upper = demo.error_ratio(simulation, ("random", "difference"))
    assert ratio == pytest.approx(errors["ace", "model"] / errors["random", "difference"])
    assert lower < ratio < upper < 1


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_an_installed_copy_runs_the_demo_outside_the_checkout(source, tmp_path):
    """The dependencies are this environment's, and the package is the installed copy's alone."""
    pip, offline = [sys.executable, "-m", "pip"], ["--no-deps", "--no-index", "--no-build-isolation"]
    if source == "wheel":
        run(*pip, "wheel", *offline, "--wheel-dir", tmp_path, CHECKOUT)
        (package,) = tmp_path.glob("*.whl")
    elif (CHECKOUT / ".git").exists():
        package = f"git+{CHECKOUT.as_uri()}"
    else:
        pytest.skip("this copy is not a git checkout")
    site = tmp_path / "site"
    run(*pip, "install", *offline, "--no-compile", "--target", site, package)
    outside = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(site)}}
    assert str(site) in run(sys.executable, "-c", "import ace_py; print(ace_py.__file__)", **outside)
    run(site / "bin" / "ace", "demo", "--replications", "5", **outside)
    assert "data:image/svg+xml" in (tmp_path / "ace-demo" / "report.html").read_text(encoding="utf-8")

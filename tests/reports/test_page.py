import base64
import html
import re
import resource
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

import ace_py as ace
from ace_py import plots
from ace_py.cli import main
from ace_py.plots.style import save
from ace_py.reports import numbers, sections
from ace_py.study import estimates


def words(page, section=None):
    """What a reader sees, in the whole page or from one element to the end of its section."""
    markup = page.read_text(encoding="utf-8")
    markup = re.search(rf'id="{section}">(.*?)</section>', markup, re.S)[1] if section else markup
    markup = re.sub(r"<[^>]*>", " ", re.sub(r"<style>.*?</style>", "", markup, flags=re.S))
    return " ".join(html.unescape(markup).replace("\N{MINUS SIGN}", "-").split())


def pictures(page):
    sources = re.findall(r'src="data:image/svg\+xml;base64,([^"]*)"', page.read_text(encoding="utf-8"))
    return [ElementTree.fromstring(base64.b64decode(source)) for source in sources]


@pytest.mark.parametrize("estimator", ["model", "aipw"])
def test_each_estimate_is_the_studys_own_and_names_its_population(eventful, estimator):
    study, page = eventful
    effect, card = study.estimate(estimator=estimator), words(page, f"estimate-{estimator}")
    *shown, population = re.search(r"(\S+) (\S+) to (\S+) Applies to (.*?)\.", card).groups()
    assert list(map(float, shown)) == pytest.approx([effect.value, effect.lower, effect.upper], abs=0.051)
    assert population == effect.population
    about = {"model": "the pool of 120", "aipw": "the 42 randomised", "sequence": "the 42 randomised"}
    assert effect.population.startswith(about.get(estimator, "the 40 randomised"))


def test_the_headline_says_which_arm_is_higher(eventful):
    study, page = eventful
    assert f"higher under {study.design.arms[1]} than under {study.design.arms[0]}" in words(page, "result")
    assert "excludes zero" in words(page, "result")


def test_drop_outs_and_corrections_are_counted_and_explained(eventful):
    study, page = eventful
    shown = words(page, "drop-outs")
    for arm, counts in study.status().arms.items():
        assert f"{arm} {sum(counts.values())} {counts['completed']} {counts['pending']} {counts['withdrawn']}" in shown
    assert "All 42 40 1 1 (2%)" in shown
    assert "to 1.25 on" in shown
    assert "Typed '</td>' & {{ 7 * 7 }}" in shown


def test_users_text_stays_text_in_the_page_and_its_plots(eventful):
    study, page = eventful
    assert not re.search("<script|<img src=x|<b>|<i>[0-9]|<h2>Trial", page.read_text(encoding="utf-8"))
    labels = {text for picture in pictures(page) for text in picture.itertext()}
    assert {*study.design.arms, "age $x$", "<b>site"} <= labels


def test_a_report_has_no_row_for_a_person_unless_asked(eventful, tmp_path):
    study, _ = eventful
    log = study.log()
    private = {*log["id"].dropna(), *log["reason"].dropna(), *(f"{y:.12g}" for y in log["outcome"].dropna()[:-1])}

    def found(page):
        text = words(page) + " ".join(text for picture in pictures(page) for text in picture.itertext())
        return {item for item in private if item in text}

    page = ace.report(study, tmp_path / "board.html")
    assert found(page) == set()
    assert "Assigned 42 Outcome 40 Withdrawn 1 Amended 1" in words(page, "log")
    for flags, expected in (([], set()), (["--individuals"], private)):
        assert CliRunner().invoke(main, ["report", str(study.path), "-o", str(page), *flags]).exit_code == 0
        assert found(page) == expected
    with pytest.raises(ace.AceError, match="individuals must be true or false"):
        ace.report(study, page, individuals="no")


def test_a_full_disk_keeps_the_last_report_and_the_last_plot(run_study, tmp_path):
    study = run_study(ace.Design("pool"), 1)
    figure = plots.drop_outs(study).figure
    writers = (lambda: ace.report(study, tmp_path / "report.html"), lambda: save(figure, tmp_path / "plot.PNG"))
    for write in writers:
        write()
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        for write in writers:
            with pytest.raises(ace.AceError, match="Cannot write"):
                write()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(before) == 2 and {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_the_seed_is_nowhere(eventful):
    study, page = eventful
    everything = page.read_text(encoding="utf-8") + "".join(str(ElementTree.tostring(p)) for p in pictures(page))
    assert str(study.seed) not in everything
    assert f"{study.seed:x}" not in everything


def test_a_report_changes_neither_the_file_nor_the_next_decisions(run_study, tmp_path):
    reported, twin = (run_study(ace.Design("pool"), 20, path=tmp_path / name) for name in ("a.ace", "b.ace"))
    before = reported.path.read_bytes()
    result = CliRunner().invoke(main, ["report", str(reported.path), "--level", "0.8"])
    assert result.exit_code == 0, result.output
    assert "80% interval" in words(tmp_path / "a.html")
    assert ace.report(reported) == tmp_path / "a.html"
    assert "80% interval" not in words(tmp_path / "a.html")
    assert reported.path.read_bytes() == before
    assert reported.ask(5).equals(twin.ask(5))


def test_no_file_but_a_report_is_replaced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = ace.Study(ace.Design("arrivals"), path="study.html")
    (tmp_path / "link.html").symlink_to(study.path)
    (tmp_path / "mine.html").write_text("<!DOCTYPE html>\n<html>mine")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for output in ([], ["-o", "./study.html"], ["-o", "link.html"], ["-o", "mine.html"]):
        result = CliRunner().invoke(main, ["report", "study.html", *output])
        assert result.exit_code == 2
        assert "not an earlier report" in result.stderr
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.parametrize(("path", "cause"), [(None, "in memory"), (".", "is a folder"), ("no/such.html", "no folder")])
def test_a_bad_path_is_refused(path, cause):
    with pytest.raises(ace.AceError, match=cause):
        ace.report(ace.Study(ace.Design("arrivals")), path)


LINEAR = ace.Design("bandit", better="lower", model="linear")
CASES = {
    "many arms": (ace.Design("arrivals", arms=list("abcdef")), 60, {}, ["of the 5 comparisons", "The first 4"]),
    "binary": (ace.Design("arrivals", outcome_type="binary"), 40, {}, ["percentage points higher", "risk difference"]),
    "observed": (ace.Design("observed", estimand="att"), 20, {}, ["none was randomised", "chance of taking treatment"]),
    "targeting": (ace.Design("targeting", better="higher"), 20, {}, ["aimed at a high total effect"]),
    "no floor": (ace.Design("pool", model="paper", floor=0), 20, {"effect": -3}, ["With floor=0", "lower under"]),
    "bandit": (
        ace.Design("bandit", better="higher", arms=["a", "b", "c"]),
        60,
        {"covariates": False},
        ["c is the most likely to be best", "middle 80%"],
    ),
    "contextual": (ace.Design("bandit", better="higher"), 40, {}, ["treatment is the most likely", "by the model as"]),
    "linear": (LINEAR, 40, {}, ["control is the most likely to be best", "by the model as"]),
    "equal outcomes": (ace.Design("pool"), 20, {"effect": 0, "noise": 0}, ["too early to say", "unbounded"]),
    "one outcome": (ace.Design("pool"), 1, {}, ["no estimate yet"]),
    **{
        f"empty {scenario}": (ace.Design(scenario, better="higher"), 0, {}, ["no estimate yet"])
        for scenario in ("arrivals", "pool", "observed", "targeting", "bandit")
    },
}


@pytest.mark.parametrize(("design", "n", "options", "expected"), CASES.values(), ids=CASES)
def test_every_kind_of_study_has_a_report(run_study, tmp_path, design, n, options, expected):
    shown = words(ace.report(run_study(design, n, **options), tmp_path / "report.html"))
    assert [phrase for phrase in expected if phrase not in shown] == []
    assert not re.search(r"\b(nan|inf)\b", shown)


def test_units_of_unknown_arm_are_counted(run_study, tmp_path):
    study = run_study(ace.Design("observed"), 0)
    study.withdraw(study.ask(3)["id"][0])
    assert "Arm not yet known 3 0 2 1" in words(ace.report(study, tmp_path / "report.html"), "drop-outs")


def test_constant_and_empty_covariates_and_added_units_are_no_trouble(tmp_path):
    people = {"id": range(30), "batch": [1e18] * 30, "blank": [None] * 30, "dose": [1, 2, 3] * 10}
    study = ace.Study(ace.Design("arrivals"), seed=1)
    study.tell(study.ask(arrivals=people).assign(outcome=range(30)))
    study.add({"id": ["pilot"], "batch": [1e18], "blank": [None], "dose": [2], "arm": ["control"], "outcome": [4]})
    shown = words(ace.report(study, tmp_path / "report.html"))
    assert re.search(r"blank \(missing\) \d+ \(100%\) \d+ \(100%\) 31 \(100%\) 100% 0.00", shown)
    assert "It leaves out 1 outcome from outside the design, which it cannot compare fairly" in shown


def test_a_long_bandit_says_what_it_leaves_out(run_study, tmp_path, monkeypatch):
    monkeypatch.setattr(sections, "MOST_LOG_ROWS", 7)
    monkeypatch.setattr(estimates, "MODEL_BESIDE_A_BANDIT", 10)
    study = run_study(ace.Design("bandit", better="higher"), 20, covariates=False)
    shown = words(ace.report(study, tmp_path / "report.html", individuals=True))
    assert f"the last 7 of {study.entries}" in shown
    assert "without the Gaussian process" in shown


@pytest.mark.parametrize(
    ("value", "lower", "upper", "expected"),
    [
        (1234.567, 1200.1, 1269.0, ("1,235", "1,200 to 1,269")),
        (0.7, 0.0004, 1.4, ("0.70", "0.0004 to 1.40")),
        (2e-9, 1e-9, 3.5e-9, ("2.0e-09", "1.0e-09 to 3.5e-09")),
        (0.0, -float("inf"), float("inf"), ("0", None)),
    ],
)
def test_figures_have_the_digits_that_their_interval_warrants(value, lower, upper, expected):
    (shown,) = numbers.shown([ace.Effect("b - a", "ate", "model", value, 1, lower, upper, 0.95, 9, "all")])
    assert (shown.value, shown.interval and shown.interval.replace("\N{MINUS SIGN}", "-")) == (
        expected[0].replace("-", "\N{MINUS SIGN}"),
        expected[1],
    )


@pytest.mark.parametrize(
    ("ratio", "lower", "upper", "expected"),
    [(18.1, 1.56, float("inf"), ("18", "1.6 to ∞")), (5.62, 1.04, 30.4, ("5.6", "1.04 to 30"))],
)
def test_a_ratio_shows_on_which_side_of_one_it_ends(ratio, lower, upper, expected):
    (shown,) = numbers.shown(
        [ace.Effect("b - a", "ate", "aipw", ratio, 1, lower, upper, 0.95, 9, "all", scale="ratio")]
    )
    assert (shown.value, shown.interval) == expected


def test_the_page_warns_of_losses_that_fall_on_one_arm(tmp_path):
    study = ace.Study(ace.Design("arrivals", method="random"), seed=1)
    batch = study.ask(arrivals={"id": range(80)}).assign(outcome=range(80))
    study.tell(batch[(batch.arm == "control") | (batch.outcome % 2 == 0)])
    assert "Clearly more outcomes are missing" in ace.report(study, tmp_path / "r.html").read_text()

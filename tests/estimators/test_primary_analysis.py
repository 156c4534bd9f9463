"""The design's primary analysis: its estimator, scale and level, a margin, and looks that are timed by events."""

import json
from math import ceil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy import stats

import ace_py as ace
from ace_py.cli import main

RPACT = json.loads(Path(__file__).with_name("rpact.json").read_text())
TIMES = {"outcome_type": "time-to-event", "horizon": 12}
PLAIN = {"method": "blocks", "estimator": "difference", "better": "higher"}
POOL = {"id": range(60), "x": np.sin(np.arange(60))}


def enrolled(n, **settings):
    """A study, and whether each of its units is treated."""
    study = ace.Study(ace.Design("arrivals", **PLAIN | settings), seed=1)
    batch = study.ask(arrivals={"id": range(n), "sex": ["f", "m"] * (n // 2)})
    return study, np.asarray(batch["arm"] == "treatment")


def told(outcomes, n=120, **settings):
    """`outcomes` makes the table's columns from a generator and the treated units."""
    study, treated = enrolled(n, **settings)
    study.tell({"id": range(n), **outcomes(np.random.default_rng(2), treated)})
    return study


def scores(rng, treated):
    return {"outcome": 5 + rng.normal(size=len(treated))}


def cures(rng, treated):
    return {"outcome": 1 * (rng.random(len(treated)) < 0.7)}


def rare(rng, treated):
    return {
        "outcome": 1 * np.isin(np.arange(len(treated)), [*np.flatnonzero(treated)[:2], *np.flatnonzero(~treated)[:9]])
    }


def times(rng, treated):
    time = rng.exponential(10, len(treated))
    return {"outcome": np.minimum(time, 12), "event": 1 * (time < 12)}


def events_in_control(rng, treated):
    died = np.isin(np.arange(len(treated)), np.flatnonzero(~treated)[:3])
    return {"outcome": np.where(died, rng.uniform(0, 12, len(treated)), 12), "event": 1 * died}


def grades(rng, treated):
    return {"outcome": rng.integers(3, size=len(treated))}


def follow(study, time, events):
    """Tells every time as it stood on the day of this many events."""
    day = np.sort(time)[events - 1]
    study.tell({"id": range(len(time)), "outcome": np.minimum(time, day), "event": 1 * (time <= day)})


def planned(**arguments):
    quick = {"scenario": "arrivals", "method": "random", "replications": 2, "simulate_to": 20, "jobs": 1, "seed": 1}
    return ace.plan(POOL, **{"power": 0.9, "estimator": "difference"} | quick | arguments)


def test_every_answer_follows_the_design_unless_the_call_says_otherwise():
    both = lambda rng, treated: cures(rng, treated) | {"pain": rng.normal(size=len(treated))}  # noqa: E731
    shared = {"outcome_type": "binary", "secondary": {"pain": "continuous"}}
    study, usual = (
        told(both, estimator="ancova", scale="ratio", level=0.9, **shared),
        told(both, estimator=None, **shared),
    )
    study = ace.Study.load(study.dump())
    effect = study.estimate()
    assert effect == usual.estimate(None, 0.9, "ancova", scale="ratio") and effect.null_value == 1
    assert study.estimate(None, 0.95, "model", scale="difference") == usual.estimate()
    assert study.status().width == effect.upper - effect.lower and set(study.arm_values()["level"]) == {0.9}
    for table in (study.estimates(), study.estimates(by="sex")):
        assert list(table.iloc[0][["estimator", "scale", "level"]]) == ["ancova", "ratio", 0.9]
    assert study.estimate(outcome="pain").scale == "difference"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"estimator": "anova"}, "Unknown estimator"),
        ({"scale": "hazard-ratio"}, "needs a time-to-event outcome"),
        ({"level": 95}, "between 0 and 1"),
        ({"events": 100}, "events would have no effect"),
        (TIMES | {"events": 100, "scale": "survival"}, "events would have no effect"),
        (TIMES | {"scale": "hazard-ratio", "interims": 0.5, "budget": 100}, "interims needs events"),
        ({"estimator": "model", "interims": 0.5, "budget": 100}, "With interims, the estimator"),
        ({"estimator": "model", "margin": 1}, "favour non-inferiority"),
        ({"margin": 1, "better": None}, "margin needs better"),
        ({"margin": -1}, "margin must be"),
        ({"margin": 0}, "above 0"),
        ({"margin": 10, "outcome_type": "binary"}, "write 0.1"),
        ({"margin": 1.25, "scale": "ratio"}, "must be below 1"),
        (TIMES | {"margin": 0.8, "scale": "hazard-ratio"}, "must be above 1"),
        ({"weights": "w"}, "cannot be the primary"),
    ],
)
def test_an_analysis_that_could_not_be_made_is_refused_before_any_unit(settings, words):
    with pytest.raises(ace.AceError, match=words):
        ace.Study(ace.Design("arrivals", **PLAIN | settings))


def test_a_margin_needs_randomised_arms_and_no_population():
    with pytest.raises(ace.AceError, match="margin would have no effect"):
        ace.Design("observed", margin=1, better="higher")
    with pytest.raises(ace.AceError, match="give no population"):
        ace.Study(ace.Design("arrivals", margin=1, better="higher"), population=POOL)


@pytest.mark.parametrize(("better", "null"), [("higher", -0.5), ("lower", 0.5)])
def test_the_test_at_a_margin_is_the_shifted_t_test(better, null):
    study = told(scores, margin=0.5, better=better)
    effect, arms = study.estimate(), study.data().groupby("arm")["outcome"]
    expected = stats.ttest_ind(arms.get_group("treatment") - null, arms.get_group("control"), equal_var=False)
    assert effect.null_value == null and effect.p_value == pytest.approx(expected.pvalue, rel=0.01)
    assert effect.non_inferior == (abs(effect.lower if better == "higher" else effect.upper) < 0.5)
    reverse = study.estimate("control - treatment")
    assert (reverse.null_value, reverse.non_inferior) == (-null, effect.non_inferior)
    assert reverse.p_value == pytest.approx(effect.p_value) and effect.verdict in str(effect)
    assert study.estimate(scale="ratio").non_inferior is None


@pytest.mark.parametrize(
    ("outcomes", "settings"),
    [
        (scores, {"estimator": "aipw"}),
        (scores, {"estimator": "sequence"}),
        (scores, {"estimator": "sequence", "scale": "ratio"}),
        (cures, {"outcome_type": "binary", "scale": "ratio"}),
        (cures, {"outcome_type": "binary", "scale": "odds-ratio"}),
        (rare, {"outcome_type": "binary", "scale": "ratio"}),
        (rare, {"outcome_type": "binary", "scale": "odds-ratio"}),
        (grades, {"outcome_type": "ordinal", "levels": [0, 1, 2], "scale": "odds-ratio"}),
        (times, TIMES | {"scale": "survival"}),
        (times, TIMES | {"scale": "hazard-ratio"}),
        (events_in_control, TIMES | {"scale": "hazard-ratio"}),
    ],
)
def test_p_is_five_percent_where_the_margin_is_the_intervals_end(outcomes, settings, monkeypatch):
    monkeypatch.setattr("ace_py.design.primary.MOST_RATIO", 100)  # With few events, an end lies past the limit.
    study = told(outcomes, **settings)
    plain, benefit = study.estimate(), study.design.benefit
    is_above = plain.value > plain.null_value or not plain.lower
    end, better = plain.upper if is_above else plain.lower, "higher" if is_above == (benefit < 0) else "lower"
    effect = told(outcomes, **settings, margin=abs(end), better=better).estimate()
    assert effect.p_value == pytest.approx(0.05, rel=1e-3)
    assert (effect.value, effect.lower, effect.upper) == (plain.value, plain.lower, plain.upper)


def test_looks_test_against_the_margin():
    looks = {"interims": 0.5, "budget": 240}
    study = told(scores, margin=1, **looks)
    plain, look = study.estimate(), study.interim()
    assert look.decision == "efficacy" and look.z == pytest.approx(stats.norm.isf(plain.p_value / 2))
    assert "non-inferiority" in str(look) and study.estimate().non_inferior and study.verify()
    assert told(scores, **looks).interim().decision != "efficacy"
    # Between looks the interval is a repeated one, so it agrees with the look and not with the plain interval.
    narrow = told(scores, margin=-1.05 * plain.lower, **looks)
    assert narrow.estimate().non_inferior and narrow.interim().decision == "continue"
    assert not narrow.estimate().non_inferior


@pytest.mark.parametrize("case", RPACT["bounds"])
def test_looks_by_events_have_rpacts_bounds(case):
    *early, events = case["events"]
    study, treated = enrolled(200, **TIMES, events=events, interims=np.divide(early, events), level=case["level"])
    time, looks = np.random.default_rng(3).exponential(3, 200), []
    for count in case["events"]:
        follow(study, time, count)
        assert study.status().events == count
        looks.append(study.interim())
        died, at_risk = np.argsort(time)[:count], time >= np.sort(time)[:count, None]
        share = at_risk @ treated.astype(float) / at_risk.sum(axis=1)
        assert looks[-1].z == pytest.approx((share - treated[died]).sum() / np.sqrt(share @ (1 - share)))
    assert_allclose([look.information for look in looks], np.divide(case["events"], events))
    assert_allclose([look.efficacy_bound for look in looks], case["efficacy"], atol=1e-4)
    assert_allclose([look.futility_bound for look in looks[:-1]], case["futility"], atol=1e-4)
    assert looks[-1].final and not looks[-1].cut_short and study.verify()


def test_only_the_primary_analysis_allows_for_the_looks(tmp_path):
    study, treated = enrolled(200, **TIMES, events=120, interims=0.5)
    time = np.random.default_rng(4).exponential(np.where(treated, 16, 8))
    follow(study, time, 20)
    assert study.interim().decision == "continue"
    follow(study, time, 120)
    plain = ace.Study.load(study.dump()).estimate(estimator="ancova")
    assert study.interim().decision == "efficacy" and "no allowance" in plain.population
    effect = study.estimate()
    assert effect.lower < 0.5 < effect.upper < 1 and effect.population.endswith("allowing for the planned looks")
    page = ace.report(study, tmp_path / "page.html", level=0.8, by="sex").read_text()
    first = page[page.index('id="primary"') : page.index('id="result"')]
    assert f"{effect.lower:.2f} to {effect.upper:.2f}" in first and "95% interval" in first
    assert ace.plots.subgroups(study, by="sex").lines[-1].get_xdata() == pytest.approx(effect.value)
    assert "120 events" in page and "Main estimate" not in page


def test_closing_after_a_look_with_events_still_to_come_spends_only_their_share():
    study, _ = enrolled(200, **TIMES, events=120, interims=0.5)
    time = np.random.default_rng(3).exponential(3, 200)
    follow(study, time, 60)
    study.interim()
    follow(study, time, 90)
    study.close(confirm=True)
    with pytest.warns(ace.AceWarning, match="ended early"):
        look = study.interim()
    assert look.final and look.efficacy_bound == pytest.approx(RPACT["bounds"][0]["efficacy"][1], abs=1e-4)


@pytest.mark.parametrize("case", RPACT["survival"])
def test_events_and_units_are_rpacts(case):
    stated = {name: case[name] for name in ("effect", "margin", "ratio", "level", "interims")}
    aims = {"better": "higher"} if case["margin"] else {}
    plan = planned(**TIMES, **stated, **aims, scale="hazard-ratio", rate=0.6, censoring=1)
    assert plan.forecasts[2].units("power", 0.9) == pytest.approx(case["units"], rel=1e-5)
    assert plan.needed()[2]["events"] == ceil(case["events"])
    assert [each["events"] for each in plan.with_looks()[2::3]] == list(map(ceil, case["events_with_looks"]))


@pytest.mark.parametrize("case", RPACT["margins"])
@pytest.mark.parametrize("better", ["higher", "lower"])
def test_sizes_at_a_margin_are_rpacts(case, better):
    stated = {name: value for name, value in case.items() if name != "units"}
    if better == "lower":
        stated |= {"effect": -case["effect"]} | ({"rate": 1 - case["rate"]} if "rate" in case else {})
    assert planned(**stated, better=better).forecasts[2].units("power", 0.9) == pytest.approx(case["units"], abs=0.02)


def test_a_plan_with_a_margin_supposes_no_effect_and_simulates_aipw():
    plan = planned(noise=2, margin=0.5, better="higher", estimator=None, replications=10, simulate_to=60)
    assert list(plan.runs[0].replications[0].looks[0].effects) == ["aipw"] and "non-inferiority" in plan.supposition
    shifted = planned(noise=2, effect=0.5, estimator="aipw", replications=10, simulate_to=60)
    assert plan.needed()[0]["n"] == pytest.approx(shifted.needed()[0]["n"], rel=0.1)


@pytest.mark.parametrize(
    ("stated", "words"),
    [
        ({"scale": "hazard-ratio", "better": "lower"}, "this effect is a harm"),
        ({"scale": "hazard-ratio", "better": "higher", "margin": 1.2, "effect": 1.3}, "beyond the margin"),
        ({"scale": "hazard-ratio", "effect": -0.3}, "hazard ratio must be"),
        ({"scale": "hazard-ratio", "width": 1}, "no pilot, history or width"),
        ({"scale": "survival"}, "a difference or a hazard ratio"),
        ({"events": 100}, "leave events out"),
    ],
)
def test_what_a_plan_cannot_honour_is_refused(stated, words):
    with pytest.raises(ace.AceError, match=words):
        planned(**TIMES | {"effect": 0.7, "rate": 0.5} | stated)


def test_a_simulation_takes_the_estimator_and_tests_at_the_margin():
    table = pd.DataFrame(POOL).assign(y0=np.cos(np.arange(60)), y1=np.cos(np.arange(60)))
    quick = {"methods": "random", "n": 40, "replications": 10, "jobs": 1, "seed": 1, "estimator": "difference"}

    def record(**settings):
        return ace.simulate(ace.table_problem(table, ["y0", "y1"]), "arrivals", **quick | settings).records()[0]

    found = record(metrics="power", margin=2, better="higher")
    assert (found["estimator"], found["power"]) == ("difference", 1) and record(metrics="power")["power"] < 0.5
    for settings in ({"margin": 2, "better": "higher"}, {"scale": "ratio"}, {"estimators": "ancova"}):
        with pytest.raises(ace.AceError, match="would have no effect"):
            record(**settings)


def test_the_command_line_and_the_report_give_the_verdict(tmp_path):
    path = tmp_path / "s.ace"
    study = ace.Study(ace.Design("arrivals", **PLAIN, margin=1, level=0.9), path=path, seed=1)
    study.tell({"id": study.ask(arrivals=POOL)["id"], "outcome": np.cos(np.arange(60))})
    output = CliRunner().invoke(main, ["estimate", str(path)]).output
    assert "Non-inferiority is shown at the margin of -1." in output and "Level: 90%" in output
    assert "Non-inferiority is shown" in ace.report(study).read_text()

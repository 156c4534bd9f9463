"""Telling a study its times, counts, levels and secondary outcomes."""

import numpy as np
import pandas as pd
import pytest

import ace_py as ace
from ace_py.data.tables import Units
from ace_py.simulation.loop import start
from tests.helpers import record

TIME = {"outcome_type": "time-to-event", "horizon": 10}
PAIN = {"outcome_type": "ordinal", "levels": ["none", "mild", "severe"]}
COUNT = {"outcome_type": "count"}


def asked(n=4, **settings):
    study = ace.Study(ace.Design("arrivals", covariates=[], method="random", **settings), seed=1)
    return study, list(study.ask(n).id)


@pytest.mark.parametrize(
    ("settings", "columns", "problem"),
    [
        (TIME, {"outcome": [3, -2], "event": [1, 0]}, "row 2, column 'outcome': -2 is not"),
        (TIME, {"outcome": [3, 2], "event": [1, 2]}, "row 2, column 'event': 2 is not"),
        (TIME, {"outcome": [3, 2], "event": [1, None]}, "row 2, column 'event': an empty cell"),
        (TIME, {"outcome": [3, None], "event": [1, 1]}, "row 2, column 'outcome': the cell is empty"),
        (TIME, {"outcome": [3, 2], "cens": [1, 0]}, "no column 'event'"),
        (COUNT, {"outcome": [1, 2.5]}, "row 2, column 'outcome': 2.5 is not"),
        (COUNT, {"outcome": [1, 2], "exposure": [1, 0]}, "row 2, column 'exposure': 0 is not"),
        (COUNT, {"outcome": [1, 2], "person_years": [1, 3]}, "exposure='person_years'"),
        (COUNT | {"exposure": "years"}, {"outcome": [1, 2]}, "no column 'years'"),
        (PAIN, {"outcome": ["Mild", "awful"]}, "row 2, column 'outcome': 'awful' is not one of"),
        ({"secondary": {"falls": "count"}}, {"outcome": [1, 2], "falls": [0, -3]}, "row 2, column 'falls'"),
        ({"outcome": "os"}, {"os": [1, 2], "os_event": [0, 1]}, "event='os_event'"),
        (PAIN, {"outcome": pd.Categorical(["none", "mild"], ["mild", "none", "severe"], True)}, "another order"),
        *(
            ({"secondary": {"pain_score": "continuous"}}, {"outcome": [1, 2], name: [0, 3]}, f"there is '{name}'")
            for name in ("pian_score", "PainScore", "pain_scores", "pain_scor", "pain_skore")
        ),
        ({"secondary": {"pain": "continuous"}}, {"outcme": [1, 2], "pain": [0, 3]}, "rename it 'outcome'"),
        (COUNT, {"outcome": [1, 2], "exposrue": [1, 3]}, "rename it 'exposure'"),
        ({"outcome": "cd4"}, {"outcome": [1, 2]}, "no column 'cd4'"),
        *(({}, {"outcome": [30, 9], name: [1, 0]}, f"event='{name}'") for name in ("status", "died", "Dead", "cens")),
        ({"outcome": "os_days"}, {"os_days": [30, 9], "status": ["dead", "alive"]}, "time-to-event"),
    ],
)
def test_a_bad_table_is_refused_by_name_and_nothing_is_recorded(settings, columns, problem):
    study, ids = asked(2, **settings)
    entries = study.entries
    with pytest.raises(ace.AceError, match=problem):
        study.tell({"id": ids, **columns})
    assert study.entries == entries


@pytest.mark.parametrize(
    ("settings", "columns"),
    [
        ({}, {"outcome": [-1.5, 2], "died": [1, 0]}),
        ({}, {"outcome": [30, 9], "status": ["done", "queried"]}),
        ({"outcome": "weight", "outcome_type": "continuous"}, {"weight": [70, 81], "died": [1, 0]}),
        ({"outcome_type": "binary"}, {"outcome": [1, 0], "died": [1, 0]}),
        ({"secondary": {"died": "binary"}}, {"outcome": [30, 9], "died": [1, 0]}),
    ],
)
def test_a_flag_beside_what_is_no_time_passes(settings, columns):
    study, ids = asked(2, **settings)
    assert study.tell({"id": ids, **columns}).recorded == 2


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"outcome_type": "time-to-event"}, "needs a horizon"),
        ({"outcome_type": "ordinal"}, "needs its levels"),
        *((TIME | {"event": name}, "1 is no event") for name in ("censored", "CNSR", "os_cnsr", "isAlive")),
        (PAIN | {"levels": ["1", "10", "2"]}, "sorted as text"),
        (PAIN | {"levels": [0, 1, 9], "missing": [9]}, "both a level"),
        ({"outcome": "probability"}, "cannot be both"),
        ({"horizon": 3}, "horizon would have no effect"),
        (COUNT | {"levels": [1, 2]}, "levels would have no effect"),
        (TIME | {"horizon": 0}, "horizon must be"),
        (PAIN | {"levels": ["a", "A"]}, "twice"),
        ({"outcome": "cd4", "covariates": ["cd4"]}, "both a covariate and an outcome"),
        ({"outcome": "cd4", "secondary": {"CD4": "count"}}, "primary"),
        ({"secondary": {"pain": "nominal"}}, "Unknown type"),
        ({"secondary": {"pain": "binary:1"}}, "takes nothing"),
        (TIME | {"scenario": "bandit", "better": "higher"}, "estimated from whole arms"),
    ],
)
def test_a_design_that_makes_no_sense_is_refused(settings, reason):
    with pytest.raises(ace.AceError, match=reason):
        ace.Design(**{"scenario": "arrivals"} | settings)


def test_a_censored_time_is_updated_and_never_goes_back():
    study, (id, *_) = asked(outcome="days", event="died", **TIME)

    def tell(days, died):
        return study.tell({"id": [id], "days": [days], "died": [died]}).recorded

    assert [tell(3, "no"), tell(6, "no")] == [1, 1]
    with pytest.raises(ace.AceError, match="followed to 6, and its time cannot go back to 5"):
        tell(5, "yes")
    assert tell(6, "yes") == 1
    with pytest.raises(ace.AceError, match="already has the outcome 6, not 8"):
        tell(8, "no")
    study.amend(id, {"days": 5, "died": 0}, "a slip")
    assert list(study.log().event[-4:]) == ["tell", "update", "update", "amend"]
    assert list(study.log().had_event[-4:]) == [0, 0, 1, 0]
    assert list(ace.Study.load(study.dump()).data().loc[0, ["days", "died"]]) == [5, 0]


def test_events_alone_give_no_estimate_while_others_are_awaited():
    study, ids = asked(20, **TIME)
    study.tell({"id": ids[:10], "outcome": range(1, 11), "event": [1] * 10})
    with pytest.raises(ace.AceError, match="Every time told so far"):
        study.estimate()


def test_events_alone_give_no_estimate_when_the_others_were_withdrawn():
    study, ids = asked(20, **TIME)
    study.tell({"id": ids[:10], "outcome": range(1, 11), "event": [1] * 10})
    study.withdraw(ids[10:], "completed")
    with pytest.raises(ace.AceError, match="Every time told"):
        study.estimate()


@pytest.mark.parametrize(("name", "event"), [("outcome", "event"), ("os", "os_event")])
@pytest.mark.parametrize("remedy", ["tell", "withdraw"])
def test_later_events_give_no_estimate_until_the_censored_times_follow(name, event, remedy):
    study, ids = asked(80, **TIME, secondary={"os": "time-to-event"})
    time = np.random.default_rng(1).exponential(12, 80)

    def at(end):
        return pd.DataFrame({"id": ids, name: time.clip(max=end), event: time < end})

    def estimate():
        return study.estimate(outcome=name, scale="hazard-ratio", estimator="difference")

    study.tell(at(2))
    study.tell(at(5).sort_values(event))  # A whole table may list its events last.
    assert estimate().n == 80
    study.tell(at(15)[time < 15])
    for call in (estimate, study.close):
        with pytest.raises(ace.AceError, match=f"no later time for {sum(time >= 15)} units"):
            call()
    study.tell(at(15)) if remedy == "tell" else study.withdraw(list(at(15).id[time >= 15]), "lost")
    study.close(confirm=True)
    assert estimate().n == 80


def test_an_outcome_keeps_its_column_in_the_data():
    study, ids = asked(2, outcome="enrolled", outcome_type="binary")
    study.tell({"id": ids, "enrolled": [0, 1]})
    assert list(study.data().enrolled) == [0, 1]
    assert "ace_enrolled" in study.data()


def test_curves_are_of_concurrent_units():
    from ace_py import plots

    study, ids = asked(20, **TIME)
    study.tell({"id": ids, "outcome": [1] * 20, "event": [1] * 20})
    study.add_arm("new")
    study.tell({"id": study.ask(30).id, "outcome": [12] * 30, "event": [0] * 30})
    curves = [line for line in plots.survival_curves(study).lines if line.get_label() in study.design.arms]
    assert [min(line.get_ydata()) for line in curves] == [1, 1, 1]


def test_a_plan_with_no_table_takes_no_exposure():
    with pytest.raises(ace.AceError, match="columns of a pilot"):
        ace.plan({"id": [1, 2], "years": [1, 2]}, **COUNT, exposure="years", effect=1, rate=2)


def test_exposures_are_given_for_every_unit_or_for_none():
    for first, second in ({"exposure": [2]}, {}), ({}, {"exposure": [2]}):
        study, ids = asked(**COUNT)
        study.tell({"id": ids[:1], "outcome": [1], **first})
        with pytest.raises(ace.AceError, match="every unit, or of none"):
            study.tell({"id": ids[1:2], "outcome": [1], **second})


def test_outcomes_are_never_covariates_by_default():
    design = ace.Design("pool", outcome="days", secondary={"pain": "ordinal"}, **TIME)
    pool = {"id": [1, 2], "age": [30, 41], "days": [None] * 2, "event": [None] * 2, "pain": [None] * 2}
    assert list(ace.Study(design, pool=pool).covariates()) == ["age"]
    with pytest.raises(ace.AceError, match="measured after treatment"):
        ace.Study(design, pool=pool | {"pain": [1, 2]})


def test_secondary_outcomes_come_at_any_time_and_match_a_study_of_their_own():
    secondary = {"pain": "ordinal:none:mild:severe", "grade": "ordinal", "death": "time-to-event:5", "late": "binary"}
    (study, ids), rng = asked(40, secondary=secondary), np.random.default_rng(0)
    results = pd.DataFrame({"id": ids, "pain": rng.choice(PAIN["levels"], 40), "grade": rng.integers(3, 9, size=40)})
    study.tell(results.assign(death=rng.uniform(1, 9, 40), event=rng.random(40) < 0.6))
    assert study.status().pending == 40
    study.tell({"id": ids, "outcome": rng.standard_normal(40)})
    results.loc[0, "pain"] = "mild" if results.pain[0] == "none" else "none"
    with pytest.raises(ace.AceError, match="Use amend"):
        study.tell(results)
    study.amend(ids[0], {"pain": results.pain[0]}, "a slip")
    study.exclude(ids[1], "ineligible")
    own = asked(40, outcome="pain", **PAIN)[0]
    own.tell(results)
    own.exclude(ids[1], "ineligible")
    study = ace.Study.load(study.dump())
    for scale in ("difference", "odds-ratio"):
        assert study.estimate(outcome="pain", scale=scale).value == pytest.approx(own.estimate(scale=scale).value)
    with pytest.warns(ace.AceWarning, match="no estimate for 'late'"):
        rows = study.estimates(estimator="difference").set_index("outcome")
    assert list(rows.index) == ["outcome", "pain", "grade", "death"]
    least = rows.p_value[1:].idxmin()
    assert rows.p_holm[least] == pytest.approx(min(4 * rows.p_value[least], 1))
    assert np.isnan(rows.p_holm["outcome"])
    assert list(study.data().pain) == list(results.pain)


RESULTS = {
    "time-to-event": (TIME, lambda y, u: {"outcome": min(np.exp(2 + y), 20 * u), "event": np.exp(2 + y) < 20 * u}),
    "count": (COUNT, lambda y, u: {"outcome": int(np.exp(1 + y) * u), "exposure": u}),
    "ordinal": (PAIN | {"levels": range(3)}, lambda y, u: {"outcome": np.digitize(y, [-0.5, 0.5])}),
    "binary": ({"outcome_type": "binary"}, lambda y, u: {"outcome": y > 0}),
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_live_a_reopened_and_a_simulated_study_decide_alike(name):
    (settings, result), rng = RESULTS[name], np.random.default_rng(2)
    x, design = rng.standard_normal((60, 2)), ace.Design("pool", warmup=8, refit_growth=0.6, **settings)
    live = ace.Study(design, pool={"id": range(60), "a": x[:, 0], "b": x[:, 1]}, seed=3)
    simulated, censored = start(design, 3, Units(x), None), []
    for step in range(12):
        if step >= 4:  # The cached means must follow every change in the pseudo-outcomes.
            engines = (live.engine, ace.Study.load(live.dump()).engine, simulated)
            means = [engine._cache.at(np.arange(60), True)[0].mean for engine in engines]
            np.testing.assert_allclose(means[:2], means[1:], atol=1e-6)
        batch, decisions = live.ask(2), simulated.decide_all(None, 2)
        assert [(each.row, design.arms[each.arm]) for each in decisions] == list(zip(batch.id, batch.arm, strict=True))
        for row, arm, *_ in decisions:
            values = result(x[row, 0] + 0.5 * arm + 0.3 * rng.standard_normal(), rng.uniform(0.2, 1))
            live.tell({"id": [row]} | {column: [value] for column, value in values.items()})
            record(simulated.data, row, list(values.values()))
            censored += [] if values.get("event", True) else [(row, values["outcome"] + 2)]
        if step % 2 and censored:
            row, time = censored.pop(0)
            live.tell({"id": [row], "outcome": [time], "event": [1]})
            record(simulated.data, row, [time, 1])
    assert simulated.fit["count"] < 22 and (name != "time-to-event" or simulated.data.updates)
    assert live.verify().recomputed == 24


def test_a_secondary_outcome_is_compared_among_concurrent_units():
    study, ids = asked(24, arms=["control", "a", "b"], secondary={"pain": "ordinal"})
    study.close_arm("b", "harm")
    ids += list(study.ask(12).id)
    study.tell({"id": ids, "outcome": np.arange(36) % 5, "pain": np.arange(36) % 4})
    first = study.data()[:24]
    expected = np.sign(np.subtract.outer(*(first.pain[first.arm == arm].to_numpy() for arm in ("b", "control")))).mean()
    assert study.estimate("b - control", estimator="difference", outcome="pain").value == pytest.approx(expected)


@pytest.mark.parametrize(("name", "other"), [("sbp", "dbp"), ("weight", "height"), ("pain_6m", "pain_3m")])
def test_a_column_of_another_measure_gets_a_note_until_the_secondary_outcome_comes(name, other, recwarn):
    study, ids = asked(secondary={name: "continuous"})
    with pytest.warns(ace.AceWarning, match=f"No '{name}' has been told yet.*not read: {other}") as caught:
        assert study.tell({"id": ids[:1], "outcome": [1], other: [5]}).recorded == 1
    assert caught[0].filename == __file__
    study.tell({"id": ids[:1], name: [4]})
    study.tell({"id": ids[1:2], "outcome": [1], other: [5]})
    assert not recwarn


def test_a_count_that_is_told_only_above_zero_does_not_pass(recwarn):
    study, ids = asked(60, secondary={"falls": "count"})
    rng = np.random.default_rng(0)
    results = pd.DataFrame({"id": ids, "outcome": rng.normal(size=60), "falls": rng.poisson(0.8, 60)})
    with pytest.raises(ace.AceError, match="write 0 for a unit that had no events"):
        study.tell(results.assign(falls=results.falls.where(results.falls > 0)))
    study.tell(results[results.falls > 0][["id", "falls"]])
    with pytest.warns(ace.AceWarning, match="No 'falls' told so far is 0"):
        study.estimate(estimator="difference", outcome="falls")
    study.tell(results.assign(falls=results.falls.where((results.falls > 0) | (results.index < 30))))
    study.estimate(estimator="difference", outcome="falls")
    assert not recwarn

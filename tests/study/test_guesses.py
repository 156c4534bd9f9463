"""A guess only refuses, only what is ambiguous, and a setting turns it off."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import ace_py as ace
from ace_py.cli import main

IDS = list("abcdefgh")
TIMES = {"outcome_type": "time-to-event", "horizon": 365}


def waiting(path=None, **settings):
    study = ace.Study(ace.Design("arrivals", covariates=[], **settings), seed=1, path=path)
    study.ask(arrivals={"id": IDS})
    return study


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.mark.parametrize(
    ("outcome", "flag", "values"),
    [
        ("AVAL", "CNSR", [0, 1]),
        ("futime", "fustat", [0, 1]),
        ("los", "censored", ["yes", "no"]),
        ("x", "status", [1, 2]),
        ("x", "vitalStatus", ["Dead", "Alive"]),
        ("relapse", "relapse_event", [True, False]),
    ],
)
def test_a_censoring_flag_is_refused_until_the_type_is_stated(outcome, flag, values, path):
    table = {"id": IDS, outcome: range(10, 18), flag: values * 4}
    waiting(path, outcome=outcome)
    with pytest.raises(ace.AceError, match=f"'{flag}'.*censored times.*outcome_type='continuous'"):
        ace.Study.open(path).tell(table)
    stated = waiting(outcome=outcome, outcome_type="continuous")
    assert ace.Study.load(stated.dump()).tell(table).recorded == 8


@pytest.mark.parametrize(
    ("outcome", "other"),
    [
        ("stress", {"exposure": range(1, 9)}),
        ("outcome", {"event": ["Baseline", "Week 12"] * 4}),
        ("days", {"status": [1, 2, 3, 4] * 2}),
        ("days", {"smoking_status": [0, 1] * 4}),
    ],
)
def test_a_column_that_is_no_flag_is_passed_over(outcome, other):
    assert waiting(outcome=outcome).tell({"id": IDS, outcome: range(8), **other}).recorded == 8


@pytest.mark.parametrize("settings", [{}, {"outcome_type": "count"}])
def test_time_at_risk_is_not_passed_over(settings):
    with pytest.raises(ace.AceError, match="exposure='personYears'"):
        waiting(**settings).tell({"id": IDS, "outcome": range(8), "personYears": range(1, 9)})


@pytest.mark.filterwarnings("ignore:There is no id column")
@pytest.mark.parametrize(
    "column",
    [
        {"house_price": 200_000 + 7919 * np.arange(50)},
        {"viral_load": [*(20 + np.arange(44) % 21), 9e3, 2e4, 4e4, 5e4, 8e4, 1e5]},
        {"spend": [*(20.5 + np.arange(45)), 5e3, 6e3, 7e3, 8e3, 9e3]},
    ],
)
def test_large_and_lopsided_measurements_are_taken_as_they_are(column):
    ((name, values),) = column.items()
    assert ace.Study(ace.Design("pool"), pool=column).covariates()[name].tolist() == list(values)


def test_naming_the_covariates_admits_a_column_of_distinct_words():
    pool = {"id": range(16), "reagent": [f"ligand {letter}" for letter in "abcdefghijklmnop"]}
    with pytest.raises(ace.AceError, match=r"looks like a name.*covariates="):
        ace.Study(ace.Design("pool"), pool=pool)
    assert ace.Study(ace.Design("pool", covariates=["reagent"]), pool=pool).covariates().reagent.nunique() == 16


@pytest.mark.parametrize("missing", [[], {"outcome": []}])
def test_a_bandit_without_codes_takes_a_real_999(missing):
    def tell(**settings):
        study = ace.Study(ace.Design("bandit", better="higher", **settings), seed=1)
        study = ace.Study.load(study.dump())
        return study.tell({"id": study.ask(21).id, "outcome": [*range(20, 40), 999]})

    with pytest.raises(ace.AceError, match=r"999 looks like a code.*missing=\[\]"):
        tell()
    assert tell(missing=missing).recorded == 21


@pytest.mark.parametrize(
    ("options", "stored", "site"),
    [
        (["--missing", "UNK,-99"], ("UNK", -99), None),
        (["--missing", "age=UNK,-99", "--missing", "site="], {"age": ["UNK", -99], "site": []}, "UNK"),
    ],
)
def test_words_and_each_columns_codes_are_declared_on_the_command_line(options, stored, site, tmp_path, path):
    (tmp_path / "pool.csv").write_text("id,age,site\na,30,N\nb,unk,UNK\nc,-99,S\nd,50,N\n")
    start = ["init", path, "--scenario", "pool", "--pool", tmp_path / "pool.csv"]
    assert "missing=['unk']" in run(*start).stderr
    assert run(*start, *options).exit_code == 0
    study = ace.Study.open(path)
    assert study.design.missing == stored
    np.testing.assert_array_equal(study.covariates().age, [30, np.nan, np.nan, 50])
    assert study.covariates().site.dropna().get("b") == site


def test_an_empty_option_declares_that_there_are_no_codes(path):
    assert run("init", path, "--scenario", "bandit", "--better", "higher", "--missing", "").exit_code == 0
    assert ace.Study.open(path).design.missing == ()


def test_a_declared_word_leaves_an_outcome_pending():
    assert waiting(missing=["ND"]).tell({"id": IDS[:2], "outcome": [3, "ND"]}).empty == 1


def test_codes_for_a_column_that_is_never_read_are_refused():
    with pytest.raises(ace.AceError, match="column in missing: 'aeg'"):
        ace.Design("pool", covariates=["age"], missing={"aeg": [999]})
    with pytest.raises(ace.AceError, match="column in missing: 'aeg'"):
        ace.Study(ace.Design("pool", missing={"aeg": [999]}), pool={"id": IDS, "age": range(30, 38)})


def test_a_code_within_a_columns_range_must_be_declared_for_that_column():
    table = {"id": IDS, "outcome": [999, 30, 200, 450, 700, 820, 900, -99], "event": [0, 1, 1, 0, 1, 0, 0, 0]}
    study = waiting(missing=[-99, 999], **TIMES)
    with pytest.raises(ace.AceError, match=r"row 1.*999 is a code.*could be real.*missing=\{'outcome': \[999\]\}"):
        study.tell(table)
    assert study.tell(table, real=[999]).recorded == 7
    assert waiting(missing={"outcome": [-99]}, **TIMES).tell(table).recorded == 7
    assert waiting(missing={"outcome": [-99, 999]}, **TIMES).tell(table).recorded == 6
    with pytest.raises(ace.AceError, match="could be real"):
        waiting(missing=[999], outcome_type="time-to-event", horizon=1000).tell({k: v[:1] for k, v in table.items()})


def test_a_code_among_numbered_categories_must_be_declared_for_that_column():
    pool = {"id": range(120), "site": range(1, 121)}
    with pytest.raises(ace.AceError, match=r"'site': 99 is a code.*could be real"):
        ace.Study(ace.Design("pool", covariates=["site"], missing=[99]), pool=pool, categorical=["site"])


@pytest.mark.parametrize("unit", ["x10^3/uL", "×10³/µL", "10^9/L", "mL/min/1.73 m2", "/uL", "mm Hg", "kg"])  # noqa: RUF001
def test_numbers_with_any_unit_are_refused(unit):
    with pytest.raises(ace.AceError, match="unit of measure"):
        ace.Study(ace.Design("pool"), pool={"id": range(60), "wbc": [f"{4 + n % 15} {unit}" for n in range(60)]})


def test_a_count_study_takes_its_own_export(tmp_path):
    study = waiting(outcome_type="count")
    study.tell({"id": IDS[:4], "outcome": [0, 1, 2, 3]})
    study.data().fillna({"outcome": 2}).to_csv(tmp_path / "export.csv", index=False)
    assert study.tell(ace.read_table(tmp_path / "export.csv")).recorded == 4


@pytest.mark.parametrize("settings", [{}, {"exposure": "exposure"}])
def test_a_history_needs_no_exposures(settings):
    study = ace.Study(ace.Design("arrivals", covariates=["age"], outcome_type="count", **settings), seed=1)
    study.ask(arrivals={"id": IDS, "age": range(30, 38)})
    study.tell({"id": IDS, "outcome": range(8), "exposure": [0.5, 2] * 4})
    assert study.add_history({"age": np.arange(40) + 20.5, "outcome": np.arange(40) // 5}).units == 40


def test_a_history_that_comes_first_needs_its_covariates_named(path):
    history = pd.DataFrame({"age": range(40), "postcode": ["LS1", "YO2"] * 20, "outcome": np.sin(range(40))})
    with pytest.raises(ace.AceError, match="covariates named"):
        ace.Study(ace.Design("arrivals")).add_history(history)
    ace.Study(ace.Design("arrivals", covariates=["age"]), path=path).add_history(history)
    assert b"LS1" not in path.read_bytes()


@pytest.mark.parametrize("scenario", ["pool", "arrivals"])
@pytest.mark.parametrize("kind", [int, str])
def test_ids_come_back_in_the_type_that_was_given(scenario, kind, path):
    units = pd.DataFrame({"id": list(map(kind, range(101, 121))), "age": np.arange(20) * 1.5})
    study = ace.Study(ace.Design(scenario), pool=units if scenario == "pool" else None, seed=1, path=path)
    batch = study.ask(14) if scenario == "pool" else study.ask(arrivals=units)
    study.tell(batch.assign(outcome=np.sin(range(len(batch))))[:12])
    study = ace.Study.open(path)
    frames = [batch, study.data(), study.pending(), study.unit_effects(), study.unit_effects(units)]
    frames += [study.policy(better="higher"), study.log().dropna(subset="id"), pd.DataFrame({"id": study.ids})]
    frames += [
        each.reset_index()
        for each in (study.covariates(), study.population(), study.covariance().iloc[:, 0].rename("c"))
    ]
    for frame in frames + ([study.scores().reset_index()] if scenario == "pool" else []):
        assert len(frame.merge(units, on="id")) == len(frame) > 0


@pytest.mark.parametrize("settings", [{"outcome_type": "count"}, {"secondary": {"falls": "count"}}])
@pytest.mark.parametrize("name", ["pyears", "Beobachtungszeit"])
def test_a_count_passes_over_no_column_that_could_be_its_exposure(settings, name):
    results = {"id": IDS, "outcome": range(8), name: np.linspace(0.5, 4, 8)}
    results |= dict.fromkeys(settings.get("secondary", ()), range(8))
    with pytest.raises(ace.AceError, match=f"exposure='{name}'.*exposure=''"):
        waiting(**settings).tell(results)
    for exposure in (name, ""):
        study = ace.Study.load(waiting(**settings, exposure=exposure).dump())
        assert study.tell(results).recorded == 8
        assert study.data()[exposure or "exposure"].notna().all() == bool(exposure)


def test_a_count_takes_other_columns_that_could_be_no_exposure():
    others = {"nurse": list("abcdabcd"), "checked": [0, 1] * 4, "change": range(-4, 4), "probability": [0.5] * 8}
    assert waiting(outcome_type="count").tell({"id": IDS, "outcome": range(8), **others}).recorded == 8

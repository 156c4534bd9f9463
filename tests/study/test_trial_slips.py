"""Slips in setting up or telling a trial, each of which would give a wrong answer that looks right."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import ace_py as ace
from ace_py.cli import main
from ace_py.errors import NoAnswer
from ace_py.plots import consort

pytestmark = pytest.mark.filterwarnings("ignore::ace_py.AceWarning")
PLAIN = {"method": "blocks", "estimator": "difference", "better": "higher"}


def enrolled(n=80, **settings):
    """A study, a table of results for it, and whether each unit is in the last arm."""
    study = ace.Study(ace.Design("arrivals", **PLAIN | settings), seed=1)
    arms = study.ask(arrivals={"id": range(n), "sex": ["f", "m"] * (n // 2)}).arm
    results = pd.DataFrame({"id": range(n), "outcome": 10 + np.random.default_rng(0).normal(size=n)})
    return study, results, (arms == study.design.arms[-1]).to_numpy()


def with_losses(n=80):
    study, results, treated = enrolled(n, visits=["w20"])
    lost = treated & (results.outcome > 10.3)
    return study, results.assign(w20=results.outcome + np.sin(results.id), outcome=results.outcome.mask(lost)), lost


def page(study, tmp_path, **options):
    return " ".join(ace.report(study, tmp_path / "page.html", **options).read_text().split())


def test_a_visit_under_another_name_is_refused_until_it_is_told(tmp_path):
    study, results, lost = with_losses()
    with pytest.warns(ace.AceWarning, match="No 'w20' has been told yet.*week20"):
        study.tell(results.rename(columns={"w20": "week20"}))
    study.withdraw(list(results.id[lost]), "left")
    for answer in (study.estimate, study.arm_values, study.policy_value, lambda: study.estimates(by="sex")):
        with pytest.raises(NoAnswer, match="'w20' has never been told"):
            answer()
    with pytest.raises(ace.AceError, match="closed study would have no estimate"):
        study.close()
    assert "no outcome was predicted from them" in page(study, tmp_path)
    study.tell(results)
    assert f"({80 - lost.sum()} outcomes told and {lost.sum()} predicted" in study.estimate().population
    assert f"predicted {lost.sum()} missing outcomes" in page(study, tmp_path)


def test_a_visit_of_the_leavers_alone_is_refused_unless_they_are_excluded():
    study, results, lost = with_losses()
    study.tell(results.assign(w20=results.w20.where(lost)))
    with pytest.raises(NoAnswer, match="In 'treatment', no unit has both"):
        study.estimate()
    study.exclude(list(results.id[lost]), "no outcome")
    assert study.estimate().n == 80 - lost.sum()


def test_a_visit_that_only_the_other_arm_has_is_refused():
    study, results, _ = with_losses()
    study.tell(results.assign(w20=results.w20.where(study.data().arm == "control")))
    with pytest.raises(NoAnswer, match="In 'treatment', no unit has both"):
        study.estimate()


def test_the_methods_claim_no_prediction_from_too_few_units(tmp_path):
    study, results, lost = with_losses(16)
    study.tell(results)
    text = page(study, tmp_path)
    assert lost.any() and "no outcome was predicted from them" in text and "what the earlier visits say" not in text


def test_receipt_that_is_coded_as_adherence_is_refused():
    study, results, treated = enrolled(received="took")
    study.tell(results.assign(took=~treated | (results.id % 3 > 0)))
    with pytest.raises(NoAnswer, match="took what was assigned"):
        study.estimate(among="compliers")


def test_adherence_is_refused_where_the_treated_adhere_more_unless_it_is_confirmed(tmp_path):
    study = ace.Study(ace.Design("arrivals", **PLAIN, received="took"), seed=1, path=tmp_path / "trial.ace")
    batch = study.ask(arrivals={"id": range(80)})
    treated = batch.arm == "treatment"
    study.tell(batch.assign(outcome=np.sin(batch.id), took=treated | (batch.groupby("arm").cumcount() >= 12)))
    with pytest.raises(NoAnswer, match=r"70% of 'control' took the treatment.*confirm=True"):
        study.estimate(among="compliers")
    assert study.estimate(among="compliers", confirm=True).value == pytest.approx(study.estimate().value / 0.3)
    line = ["estimate", str(study.path), "--among", "compliers"]
    assert [CliRunner().invoke(main, line + more).exit_code for more in ([], ["--confirm"])] == [2, 0]
    with pytest.raises(ace.AceError, match="Only the effect among compliers"):
        study.estimate(confirm=True)


def test_a_slightly_lower_uptake_bounds_nothing_at_any_level():
    study, results, treated = enrolled(received="took")
    study.tell(results.assign(took=results.groupby(treated).cumcount() < np.where(treated, 17, 22)))
    effect = study.estimate(among="compliers", level=0.6)
    assert (effect.lower, effect.upper) == (-np.inf, np.inf) and "under 1%" in effect.population


def test_y_and_n_are_yes_and_no_except_among_numbers():
    study = enrolled(4, outcome_type="binary", received="took")[0]
    with pytest.raises(ace.AceError, match="'N' stands among other codes"):
        study.tell({"id": range(3), "outcome": ["1", "0", "N"]})
    study.tell({"id": range(4), "outcome": ["Y", "n", "N", ""], "took": ["N", "y", "yes", "N"]})
    np.testing.assert_array_equal(study.data()[["outcome", "took"]].T, [[1, 0, 0, np.nan], [0, 1, 1, 0]])


@pytest.mark.parametrize("comparator", ["control", "Placebo", "usual_care", "standard of care"])
def test_a_margin_refuses_a_comparator_that_is_not_first(comparator):
    settings = PLAIN | {"arms": ["drug", comparator]}
    with pytest.raises(ace.AceError, match="Put the comparator first"):
        ace.Design("arrivals", **settings, margin=1)
    assert ace.Design("arrivals", **settings).margin is None
    stated = ace.Design("arrivals", **settings, margin=1, contrasts=[("drug", comparator)])
    assert f"'drug' is no worse than {comparator!r}" in stated.primary_analysis


@pytest.mark.parametrize("arms", [["standard", "standard plus drug"], ["a", "gold"]])
def test_other_names_pass(arms):
    assert ace.Design("arrivals", **PLAIN, arms=arms, margin=1).margin == 1


@pytest.mark.parametrize(
    ("options", "amount"),
    [
        ("--margin 2", "2 units"),
        ("--margin 0.1 --outcome-type binary", "10 percentage points"),
        ("--margin 0.9 --scale ratio", "a factor of 0.9 in the ratio"),
    ],
)
def test_init_says_what_is_tested(options, amount, tmp_path):
    words = f"--scenario arrivals --arms a,b --better higher {options}".split()
    output = CliRunner().invoke(main, ["init", str(tmp_path / "s.ace"), *words]).output
    assert f"'b' is no worse than 'a', to within {amount} of 'outcome'" in output


def test_the_verdict_names_the_arms_and_needs_a_real_level():
    study, results, _ = enrolled(margin=1)
    study.tell(results)
    for contrast in (None, "control - treatment"):
        assert "'treatment' is no worse than 'control', to within 1 units" in study.estimate(contrast).verdict
    effect = study.estimate(level=0.05)
    assert effect.non_inferior is None and "no verdict" in str(effect)
    with pytest.raises(ace.AceError, match=r"at least 0\.5.*alpha"):
        ace.Design("arrivals", level=0.025)


@pytest.mark.parametrize(
    ("better", "margin", "advice"), [("higher", 0.1, 0.9), ("lower", 0.1, 1.1), ("lower", 10, 1.1)]
)
def test_a_percentage_is_no_ratio(better, margin, advice):
    with pytest.raises(ace.AceError, match=f"10%, write {advice}"):
        ace.Design("arrivals", scale="ratio", better=better, margin=margin)


def test_receipt_is_not_on_the_blind_page_and_a_comparator_does_not_refuse_treatment(tmp_path):
    study, results, treated = enrolled(received="swallowed")
    study.tell(results.assign(swallowed=treated))
    assert "swallowed" not in page(study, tmp_path, blind=True)
    blind, shown = (" ".join(text.get_text() for text in consort(study, blind=each).texts) for each in (True, False))
    assert "treatment" not in blind and "Did not" not in blind
    assert "Crossed to treatment" in shown and shown.count("Received treatment") == 1


def test_untold_times_hold_up_a_look_that_would_end_the_study():
    study, results, treated = enrolled(200, outcome_type="time-to-event", horizon=30, events=100, interims=[0.5])
    died = results.id % 4 == 0
    study.tell(results.assign(outcome=results.outcome.where(died, 20), event=died)[died | treated])
    with pytest.raises(ace.AceError, match=r"would end a comparison.*have no time"):
        study.interim()
    assert "look" not in set(study.log().event)
    assert study.interim(confirm=True).decision == "efficacy"

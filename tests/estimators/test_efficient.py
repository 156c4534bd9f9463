from itertools import product

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy import stats

import ace_py as ace
from ace_py.cli import main
from ace_py.estimators import calibration
from ace_py.gp.inference import Inference
from ace_py.gp.prior import Sample
from ace_py.gp.process import Process
from ace_py.inference.multiplicity import interaction_p_value

USELESS = ace.SeparateGP(
    {arm: ace.Hyperparameters(0, variance, [1e-6, 1e-6], 1) for arm, variance in (("control", 1), ("treatment", 2))}
)


def trial(n=80, effect=lambda x, male: 1.0, lost=None, path=None, **settings):
    rng = np.random.default_rng(4)
    study = ace.Study(ace.Design("arrivals", covariates=["x", "sex"], **settings), seed=2, path=path)
    for start in range(0, n, 40):
        x, male = rng.normal(size=40), rng.random(40) < 0.5
        table = {"id": np.arange(start, start + 40), "x": x, "sex": np.where(male, "m", "f")}
        batch = study.ask(arrivals=table | {"price": 1000 * (x > 0) + 0.1})
        treated = (batch["arm"] == "treatment").to_numpy()
        y = 10 + 2 * x + treated * effect(x, male) + rng.normal(size=40) / 2
        kept = rng.random(40) >= (lost(x, treated) if lost else 0)
        study.tell({"id": batch["id"][kept], "outcome": (1 * (y > 10.5) if "outcome_type" in settings else y)[kept]})
    return study


@pytest.fixture(scope="module")
def study():
    return trial(effect=lambda x, male: 2.0 * male)


@pytest.mark.parametrize("cluster", [None, np.arange(12) // 3])
def test_held_out_predictions_equal_those_of_a_refit(cluster):
    rng = np.random.default_rng(0)
    x, arm, y = rng.normal(size=(12, 2)), np.arange(12) % 2, rng.normal(size=12)
    fitted = Inference(ace.JointGP(), Sample(x, arm, y, 2))
    prior, group = fitted.process.prior, np.arange(12) if cluster is None else cluster
    refits = [
        Process(prior, Sample(x[kept], arm[kept], y[kept], 2)).mean(x[[unit]])[:, 0]
        for unit, kept in enumerate(group[:, None] != group)
    ]
    assert_allclose(fitted.held_out(cluster), refits, atol=1e-8)


def test_with_no_terms_the_correction_is_the_arms_mean_with_its_usual_error():
    residual, seen = np.random.default_rng(0).normal(size=20), 1.0 * (np.arange(20) < 8)
    found = calibration.calibrated(np.empty((20, 0)), seen, residual, np.ones(20), None)
    expected = residual[:8].mean(), stats.sem(residual[:8]), 7
    assert_allclose([found.value, np.linalg.norm(found.influence), found.df], expected)


def test_aipw_is_about_as_narrow_as_the_model(study):
    found = study.estimates().set_index("estimator")
    width = found.upper - found.lower
    assert width["aipw"] < 1.15 * width["model"] < 0.6 * width["difference"]
    assert width["aipw"] < width["sequence"] < 1.7 * width["aipw"]


@pytest.mark.filterwarnings("ignore::ace_py.AceWarning")
@pytest.mark.parametrize(
    "settings",
    [
        {"lost": lambda x, treated: 0.7 * treated * (x > 0)},
        {"cost": "price", "arm_costs": {"control": 1, "treatment": 100}},
    ],
)
def test_a_chance_that_follows_a_covariate_is_allowed_for_without_the_models_help(settings):
    study = trial(240, model=USELESS, **settings)
    ours, naive = (study.estimate(estimator=name) for name in ("aipw", "difference"))
    assert abs(ours.value - 1) < 3 * ours.se < abs(naive.value - 1)


def test_the_p_value_is_the_level_at_which_the_interval_reaches_no_effect():
    study = trial(40, lambda x, male: 0.6, method="random")
    for estimator, scale in [*product(["model", "aipw", "ancova"], ["difference", "ratio"]), ("sequence", None)]:
        p = study.estimate(estimator=estimator, scale=scale).p_value
        found = study.estimate(level=1 - p, estimator=estimator, scale=scale)
        assert found.lower == pytest.approx(float(scale == "ratio"), abs=1e-6)


def test_unadjusted_ratios_are_the_textbooks():
    study = trial(160, method="random", outcome_type="binary")
    (n0, p0), (n1, p1) = study.data().groupby("arm").outcome.agg(["size", "mean"]).to_numpy()
    ratio, odds = (study.estimate(estimator="difference", scale=scale) for scale in ("ratio", "odds-ratio"))
    assert_allclose([ratio.value, odds.value], [p1 / p0, p1 * (1 - p0) / (p0 * (1 - p1))])
    katz, woolf = (1 - p1) / (n1 * p1) + (1 - p0) / (n0 * p0), 1 / (n1 * p1 * (1 - p1)) + 1 / (n0 * p0 * (1 - p0))
    assert_allclose([ratio.se, odds.se], np.sqrt([katz, woolf]), rtol=0.05)
    assert ratio.lower * ratio.upper == pytest.approx(ratio.value**2)


def test_a_ratio_is_that_of_the_arms_values(study):
    control, treatment = study.arm_values().value
    assert study.estimate(estimator="aipw", scale="ratio").value == pytest.approx(treatment / control)
    with pytest.raises(ace.AceError, match="binary"):
        study.estimate(scale="odds-ratio")
    with pytest.raises(ace.AceError, match="above 0"):
        trial(40, lambda x, male: -20, method="random").estimate(scale="ratio")


@pytest.mark.parametrize("estimator", [None, "model", "ancova"])
def test_subgroups_keep_their_own_effects(study, estimator):
    found = study.estimates(estimator=estimator, by="sex")
    assert list(found.subgroup) == ["f", "m"] and found.n.sum() == 80
    assert (np.abs(found.value - [0, 2]) < 3 * found.se).all() and found.p_interaction[0] < 1e-4


def test_the_test_of_interaction_is_welchs():
    groups = np.random.default_rng(0).normal(size=(2, 9)) * [[1], [3]]
    effects = [ace.Effect("", "ate", "", y.mean(), stats.sem(y), 0, 0, 0.95, 9, "", df=8) for y in groups]
    assert interaction_p_value(effects) == pytest.approx(stats.ttest_ind(*groups, equal_var=False).pvalue)


def test_only_a_covariate_with_few_values_defines_subgroups(study):
    for by, reason in (("x", "80 values"), ("outcome", "Choose from x, sex")):
        with pytest.raises(ace.AceError, match=reason):
            study.estimates(by=by)


def test_the_command_line_and_the_report(tmp_path):
    path = str(trial(40, method="random", outcome_type="binary", path=tmp_path / "s.ace").path)
    done = CliRunner().invoke(main, ["estimate", path, "--by", "sex", "--scale", "odds-ratio"])
    assert done.exit_code == 0 and "p_interaction" in done.stdout
    refused = CliRunner().invoke(main, ["estimate", path, "--draws", "9"])
    assert refused.exit_code == 2 and "--test" in refused.stderr
    assert CliRunner().invoke(main, ["report", path, "--by", "sex", "--scale", "ratio"]).exit_code == 0
    page = (tmp_path / "s.html").read_text()
    assert all(words in page for words in ("Odds ratio", "p for interaction", "left each unit out", "Welch"))


def test_the_randomisation_test_stops_early_unless_the_draws_are_given():
    no_effect = trial(40, lambda x, male: 0, method="random")
    null = no_effect.randomisation_test()
    assert no_effect.randomisation_test(null.draws + 1).draws == null.draws + 1
    assert null.draws < 199 and null.p_value == 10 / null.draws and null.exact
    plain = trial(80, lambda x, male: 3, method="random")
    found, asked = plain.randomisation_test(), plain.randomisation_test(9)
    assert (found.draws, found.exact, asked.draws, asked.p_value) == (0, True, 9, 0.1) and found.p_value < 1e-5


@pytest.mark.parametrize("scale", ["ratio", "odds-ratio"])
def test_a_sequence_that_allows_every_difference_allows_every_ratio(scale):
    study = ace.Study(ace.Design("arrivals", outcome_type="binary", method="blocks"), seed=1)
    batch = study.ask(arrivals={"id": range(8)})
    study.tell(batch.assign(outcome=batch.groupby("arm").cumcount() % 2))
    difference, ratio = (study.estimate(estimator="sequence", scale=each) for each in ("difference", scale))
    assert (difference.lower, difference.upper, ratio.lower, ratio.upper) == (-1, 1, 0, np.inf)


def two_arms(control, treatment, outcome_type="binary"):
    study = ace.Study(ace.Design("arrivals", outcome_type=outcome_type, method="cohort"), seed=1)
    batch = study.ask(arrivals={"id": range(2 * len(control))}).sort_values(["arm", "id"])
    study.tell(batch.assign(outcome=[*control, *treatment]))
    return study


@pytest.mark.parametrize(("scale", "score_limit"), [("ratio", 0.241), ("odds-ratio", 0.185)])
def test_an_arm_with_no_events_has_a_score_interval(scale, score_limit):
    """The limits are Koopman's and Cornfield's, for 0 of 50 against 15 of 50."""
    study = two_arms(np.arange(50) % 10 < 3, np.zeros(50, bool))
    assert study.estimate(estimator="difference", scale=scale).upper == pytest.approx(score_limit, rel=0.1)
    for estimator in ("model", "aipw", "sequence"):
        found = study.estimate(estimator=estimator, scale=scale)
        reverse = study.estimate("control - treatment", estimator=estimator, scale=scale)
        assert found.lower < found.value < found.upper < 1 and found.p_value < 0.05
        assert reverse.lower == pytest.approx(1 / found.upper, rel=1e-3)
    p = study.estimate(estimator="aipw", scale=scale).p_value
    assert study.estimate(level=1 - p, estimator="aipw", scale=scale).upper == pytest.approx(1, rel=1e-4)


def test_a_mean_that_may_be_zero_gives_fiellers_interval_and_no_counts_a_refusal():
    found = two_arms([9, 11] * 5, [-2, 3] * 5, "continuous").estimate(estimator="difference", scale="ratio")
    assert found.lower == 0
    assert (0.5 - 10 * found.upper) ** 2 / (6.25 / 9 + found.upper**2 / 9) == pytest.approx(
        stats.t.ppf(0.975, found.df) ** 2, rel=1e-3
    )
    with pytest.raises(ace.AceError, match="Every outcome in 'treatment' is 0"):
        two_arms([1, 3] * 5, [0] * 10, "count").estimate(estimator="aipw", scale="ratio")


def test_an_interval_cannot_pass_for_a_standard_error_nor_a_setting_for_an_argument(study):
    with pytest.raises(ace.AceError, match="no interval"):
        study.estimate(estimator=lambda units: (2.0, 1.0, 3.0))
    assert study.estimate(estimator=lambda units: {"value": 2.0, "se": 1.0, "df": 3}).upper == pytest.approx(5.18245)
    with pytest.raises(ace.AceError, match="setting of the design"):
        study.estimate(estimand="ato")


def test_an_arms_risk_has_a_score_interval():
    study = ace.Study(ace.Design("arrivals", outcome_type="binary", method="blocks"), seed=1)
    batch = study.ask(arrivals={"id": range(200)})
    study.tell(batch.assign(outcome=batch.groupby("arm").cumcount() < 2))
    # Wilson's limits for 2 of 100 are 0.0055 and 0.070, and Wald's 0 and 0.047.
    limits = study.arm_values()
    assert limits.lower.between(0.003, 0.007).all() and limits.upper.between(0.065, 0.095).all()

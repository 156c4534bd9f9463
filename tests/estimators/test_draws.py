import numpy as np
import pytest
from click.testing import CliRunner
from scipy.stats import spearmanr

import ace_py as ace
from ace_py.cli import main
from ace_py.data.analysis_set import analysis_set
from ace_py.estimators.model import fitted_model
from ace_py.inference import draws as module

RNG = np.random.default_rng(0)
X = RNG.normal(size=(80, 2))
POOL = {"id": range(80), "a": X[:, 0], "b": X[:, 1]}


def run(design, n=40, pool=POOL, **options):
    study, rng = ace.Study(design, pool=pool, seed=1, **options), np.random.default_rng(1)
    for _ in range(n // 10):
        batch = study.ask(10)
        x, arm = X[batch.id.astype(int)], batch.arm.map(design.arms.index).to_numpy()
        y = np.sin(x[:, 0]) + arm * (0.5 + x[:, 1]) + 0.5 * rng.normal(size=10)
        study.tell(batch.assign(outcome=1.0 * (y > 0) if design.outcome_type == "binary" else y))
    return study


@pytest.fixture(scope="module")
def study():
    return run(ace.Design("pool"))


@pytest.mark.parametrize("settings", [{}, {"outcome_type": "binary"}, {"model": "paper"}, {"arms": list("abc")}])
def test_draws_are_as_wide_as_the_intervals(settings):
    study = run(ace.Design("pool", **settings))
    draws, effect = study.draws(2000), study.estimate(study.design.contrast_names[0])
    assert draws.shape == (2000, 80, len(study.design.arms))
    effects, half = draws[..., 1] - draws[..., 0], (effect.upper - effect.lower) / 2
    ends = np.quantile(effects.mean(axis=1), [0.025, 0.975])
    assert ends == pytest.approx([effect.lower, effect.upper], abs=0.03 * half)
    units = study.unit_effects().query("contrast == @effect.contrast")
    widths = np.ptp(np.quantile(effects, [0.025, 0.975], axis=0), axis=0)
    assert np.median(widths / (units.upper - units.lower)) == pytest.approx(1, abs=0.1)
    assert study.design.family.bounds[0] <= draws.min() <= draws.max() <= study.design.family.bounds[1]


@pytest.mark.parametrize("anchor_values", [1000, 80])
def test_draws_are_correlated_as_the_posterior_is(study, monkeypatch, anchor_values):
    monkeypatch.setattr(module, "ANCHOR_VALUES", anchor_values)
    covariance = study.covariance().to_numpy()
    sd = np.sqrt(covariance.diagonal())
    found = np.corrcoef(study.draws(3000).reshape(3000, -1).T)
    assert np.abs(found - covariance / sd / sd[:, None]).mean() < 0.06


def test_the_process_is_drawn_exactly_at_the_anchors_and_between_them_and_the_rest(study):
    model = fitted_model(analysis_set(study.design, study.engine.data))
    process, blocks, exact = model.inference.process, [slice(4), slice(4, 7), slice(7, 9)], model.covariance(X[:9])
    drawn = np.concatenate(list(module.latent_draws(process, model.points(X[:9]), blocks, 100_000, RNG)))
    drawn, sd, unit = drawn.reshape(18, -1), np.sqrt(exact.diagonal()), np.arange(18) // 2
    assert np.abs((drawn.mean(axis=1) - model.predict(X[:9]).ravel()) / sd).max() < 0.02
    promised = (np.minimum.outer(unit, unit) < 4) | (unit == unit[:, None])
    assert np.abs((np.cov(drawn) - exact) / sd / sd[:, None])[promised].max() < 0.02


def test_other_units_are_drawn_jointly_and_twins_alike(study):
    draws = study.draws(5, {"id": list("pqr"), "a": [0, 1, 0], "b": [2, -2, 2]})
    assert draws.shape == (5, 3, 2)
    assert np.array_equal(draws[:, 0], draws[:, 2])
    assert np.diff(draws[:, 0]).mean() > np.diff(draws[:, 1]).mean()
    assert np.array_equal(study.draws(2), study.draws(2))
    assert not np.array_equal(study.draws(2), study.draws(2, seed=1))
    with pytest.raises(ace.AceError, match="numbers in the draws"):
        study.draws(10**9)


def test_the_command_prints_the_same_draws(tmp_path):
    study = run(ace.Design("pool"), 20, path=tmp_path / "s.ace")
    lines = CliRunner().invoke(main, ["draws", str(study.path), "--count", "2"]).stdout.splitlines()
    assert lines[0] == "draw,id,mean_control,mean_treatment"
    assert list(map(float, lines[-1].split(","))) == pytest.approx([2, 79, *study.draws(2)[1, 79]])


def overlap(e):
    return e * (1 - e)


def test_a_function_of_the_propensity_is_an_estimand(tmp_path):
    pool = POOL | {"e": 1 / (1 + np.exp(-2 * X[:, 1] - 1))}
    named = run(ace.Design("pool", estimand="ato", propensity="e"), 20, pool).estimate()
    own = run(ace.Design("pool", estimand=overlap, propensity="e"), 20, pool, path=tmp_path / "s.ace")
    again = ace.Study.open(own.path, estimand=overlap).estimate()
    assert (again.value, again.se, again.estimand) == (named.value, named.se, "overlap(propensity)")
    with pytest.raises(ace.AceError, match="Pass it again"):
        ace.Study.open(own.path).estimate()
    with pytest.raises(ace.AceError, match="Pass the one"):
        ace.Study.open(own.path, estimand=lambda e: e)
    with pytest.raises(ace.AceError, match="weight of 0 or more"):
        ace.Study(ace.Design("pool", estimand=lambda e: e - 0.5, propensity="e"), pool=pool)


def terms(x, arm):
    ones = np.column_stack([np.ones(len(x)), x])
    return np.column_stack([ones, ones * np.reshape(arm, (-1, 1))])


def bayesian_line(x, arm, y, seed):
    covariance = np.linalg.inv(terms(x, arm).T @ terms(x, arm) / 0.3 + 0.1 * np.eye(2 + 2 * x.shape[1]))
    slopes = np.random.default_rng(seed).multivariate_normal(covariance @ terms(x, arm).T @ y / 0.3, covariance, 300)
    return lambda new: np.stack([slopes @ terms(new, arm).T for arm in (0, 1)], axis=2)


def test_a_model_of_draws_gives_the_scores_and_the_estimate():
    study = run(ace.Design("pool", model=ace.DrawsModel(bayesian_line), refit_growth=0), 20)
    data, scores = study.engine.data, study.scores().to_numpy()
    x = (X - X.mean(axis=0)) / X.std(axis=0)
    draws = bayesian_line(x[data.runs.row], data.runs.arm, data.response(data.completed), 20)(x)
    effect = np.diff(draws).mean(axis=(1, 2))
    assert (study.estimate().value, study.estimate().se) == pytest.approx((effect.mean(), effect.std(ddof=1)), rel=1e-3)
    noise = ((draws[:, data.runs.row, data.runs.arm] - data.response(data.completed)) ** 2).mean()
    drop = (np.tensordot(effect - effect.mean(), draws, 1) / 299) ** 2 / (draws.var(axis=0, ddof=1) + noise)
    assert scores == pytest.approx(drop[data.free[:80]], rel=1e-3, abs=1e-9)
    assert spearmanr(study.draws(1000).mean(axis=0).ravel(), draws.mean(axis=0).ravel()).statistic > 0.999
    assert study.verify()
    assert np.isfinite(study.estimate(estimator="aipw").se)


def test_a_sampler_that_draws_afresh_for_each_call_is_refused():
    model = ace.DrawsModel(lambda x, arm, y, seed: lambda new: RNG.normal(size=(50, len(new), 2)))
    with pytest.raises(ace.AceError, match="other draws"):
        run(ace.Design("pool", model=model), 20)


def gaussian(squared):
    return np.exp(-squared / 2), -np.exp(-squared / 2) / 2


def test_the_papers_model_takes_a_mean_and_a_kernel():
    def mean(x):
        return np.column_stack([x[:, 0], x[:, 0] + x[:, 1] ** 2])

    fixed = dict.fromkeys(("control", "treatment"), ace.Hyperparameters(0.5, 2.0, [1.0, 3.0], 0.3))
    study = run(ace.Design("pool", model=ace.SeparateGP(fixed, mean, gaussian)), 20)
    data, means = study.engine.data, []
    kernel = 2 * gaussian((((X[:, None] - X) / [1, 3]) ** 2).sum(axis=2))[0]
    for arm, prior in enumerate(0.5 + mean(X).T):
        (runs,) = np.nonzero(data.runs.arm == arm)
        rows = data.runs.row[runs]
        among = kernel[np.ix_(rows, rows)] + 0.3 * np.eye(len(rows))
        means.append(prior + kernel[:, rows] @ np.linalg.solve(among, data.response(runs) - prior[rows]))
    assert study.unit_effects().value.to_numpy() == pytest.approx(means[1] - means[0])
    assert study.estimate().value == pytest.approx((means[1] - means[0]).mean())


def test_the_likelihood_under_another_kernel_has_the_gradient_that_it_states():
    from scipy.optimize import approx_fprime

    from ace_py.models.kriging import ProfileLikelihood

    likelihood, point = ProfileLikelihood(X[:20], np.sin(X[:20, 0]), gaussian), np.array([0.2, 0.5, -2])
    numerical = approx_fprime(point, lambda at: likelihood(at)[0], 1e-7)
    assert likelihood(point)[1]()[0] == pytest.approx(numerical, rel=1e-4)


def test_a_known_mean_is_kept_beside_a_history():
    study = ace.Study(ace.Design("pool", model=ace.SeparateGP(mean=lambda x: x[:, :1] * [0, 50])), pool=POOL, seed=1)
    study.add_history({"a": X[:, 1] + 0.01, "b": X[:, 0], "outcome": X[:, 0]})
    batch = study.ask(20)
    x = X[batch.id.astype(int)]
    study.tell(batch.assign(outcome=x[:, 1] + 50 * x[:, 0] * (batch.arm == "treatment") + np.sin(range(20)) / 10))
    assert study.unit_effects().value.to_numpy() == pytest.approx(50 * X[:, 0], abs=2)

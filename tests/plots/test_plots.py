"""What is drawn is what the study or the simulation says."""

import io

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib import pyplot
from matplotlib.figure import Figure

import ace_py as ace
from ace_py import plots
from ace_py.cli import main
from ace_py.plots.style import plain


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def found(eventful):
    return plots.Findings(eventful[0])


@pytest.fixture(scope="module")
def simulation():
    return ace.simulate(ace.gaussian_arms([0, 1]), "bandit", n=100, replications=20, seed=1, jobs=1)


def line(ax, label):
    (match,) = [each for each in ax.lines if each.get_label() == label]
    return match.get_xydata()


def test_axes_are_made_when_none_are_given(eventful):
    pyplot.switch_backend("agg")
    assert plots.drop_outs(eventful[0]) is pyplot.gca()
    pyplot.close()


def test_each_point_over_time_is_what_the_study_said_then(eventful, found, ax):
    study, log = eventful[0], eventful[0].log()
    assert plots.estimate_over_time(found, ax) is ax
    points, told = line(ax, "Model"), log["entry"][log["event"] == "tell"].tolist()
    assert points[-1] == pytest.approx([40, study.estimate().value])
    outcomes, value = points[2]
    assert value == pytest.approx(study.at(told[int(outcomes) - 1]).estimate().value)


def test_balance_and_the_population_agree_with_pandas(run_study):
    study = run_study(ace.Design("pool", method="random"), 60)
    traits = {trait.name: trait for trait in plots.Findings(study).traits}
    pool = study.covariates()
    enrolled = study.log().query("event == 'assign'")[["id", "arm"]].join(pool, on="id")
    for name, column in {
        "age $x$": lambda units: units["age $x$"],
        "age $x$ (missing)": lambda units: units["age $x$"].isna(),
        "<b>site: North": lambda units: units["<b>site"] == "North",
    }.items():
        means, shift = column(enrolled).groupby(enrolled["arm"]).mean(), column(enrolled).mean() - column(pool).mean()
        assert traits[name].arms == pytest.approx(means[list(study.design.arms)].to_numpy())
        assert traits[name].between_arms == pytest.approx(np.ptp(means) / column(enrolled).std(ddof=0))
        assert traits[name].from_population == pytest.approx(shift / column(pool).std(ddof=0))
    assert "score (missing)" not in traits


def test_unit_effects_are_the_studys(eventful, found, ax):
    drawn = line(plots.unit_effects(found, ax), "Predicted effect")[:, 1]
    assert drawn == pytest.approx(np.sort(eventful[0].unit_effects()["value"]))


def test_the_covariate_that_moves_the_effect_is_the_one_drawn(ax):
    rng = np.random.default_rng(0)
    people = {"id": np.arange(60), "idle": rng.normal(size=60), "dose": rng.normal(size=60)}
    study = ace.Study(ace.Design("arrivals"), seed=1)
    asked = study.ask(arrivals=people)
    study.tell(asked.assign(outcome=people["idle"] + (asked["arm"] == "treatment") * people["dose"]))
    assert plots.effect_by_covariate(study, ax).get_xlabel() == "dose"
    with pytest.raises(ace.AceError, match="Choose from idle, dose"):
        plots.effect_by_covariate(study, ax, covariate="height")


@pytest.mark.parametrize("text", ["$a$", r"$\frac{$", r"a\$b", "_hidden", "<b>&", "100%"])
def test_a_label_is_drawn_as_typed(ax, text):
    ax.plot([0, 1], label=plain(text))
    ax.legend()
    with pyplot.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.StringIO(), format="svg")
    assert text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;") + "</text>" in svg.getvalue()


@pytest.mark.parametrize(("better", "worst"), [("higher", 0), ("lower", 1)])
@pytest.mark.parametrize("covariates", [False, True])
def test_a_live_bandits_regret_is_near_the_true_loss(run_study, ax, better, worst, covariates):
    design = ace.Design("bandit", better=better, method="uniform", model="linear")
    study = run_study(design, 200, noise=0.2, covariates=covariates)
    lost = 2.0 * study.status().arms[design.arms[worst]]["completed"]
    assert plots.regret(study, ax).lines[0].get_xydata()[-1] == pytest.approx([200, lost], rel=0.05)


def test_a_live_bandits_plots_show_the_better_arm_winning(run_study):
    found = plots.Findings(run_study(ace.Design("bandit", better="higher"), 100, covariates=False))
    shares, chances, intervals, densities = Figure().subplots(4)
    control, treatment = (part.get_paths()[0] for part in plots.arm_shares(found, shares).collections)
    assert treatment.contains_point((95, 0.5))
    assert not control.contains_point((95, 0.5))
    assert line(plots.best_arm_chance(found, chances), "treatment")[-1, 1] > 0.99
    (low, _), (high, _) = plots.arm_intervals(found, intervals).collections[0].get_segments()[1]
    x, density = line(plots.arm_densities(found, densities), "treatment").T
    assert np.trapezoid(density * ((low <= x) & (x <= high)), x) == pytest.approx(0.95, abs=0.01)


def test_simulated_curves_end_at_the_summarys_figures(simulation):
    regret, chance, errors = Figure().subplots(3)
    plots.regret(simulation, regret)
    plots.best_arm_chance(simulation, chance)
    plots.error_by_units(simulation, errors)
    assert len(regret.collections) == 2
    for record in simulation.records():
        assert line(regret, record["method"])[-1] == pytest.approx([100, record["regret"]])
        assert line(chance, record["method"])[-1] == pytest.approx([100, record["picks_best"]])
        assert line(errors, f"{record['method']}, aipw")[-1] == pytest.approx([100, record["rmse"]])


@pytest.mark.parametrize("problem", [["bernoulli:0.2,0.6"], ["linear", "--model", "linear", "--floor", "0"]])
def test_simulate_draws_a_bandit(tmp_path, problem):
    settings = ["--scenario", "bandit", "--better", "higher", "--methods", "ucb", "-n", "30", "--replications", "3"]
    result = CliRunner().invoke(main, ["simulate", *problem, *settings, "--jobs", "1", "--plot", f"{tmp_path}/b.png"])
    assert result.exit_code == 0, result.output
    assert pyplot.imread(tmp_path / "b.png").std() > 0.05


@pytest.mark.parametrize(("plot", "cause"), [("a.png", "--scenario bandit"), ("a.csv", ".png"), ("no/a.png", "folder")])
def test_a_plot_that_cannot_be_drawn_is_refused_before_the_run(plot, cause):
    result = CliRunner().invoke(main, ["simulate", "franke", "--plot", plot])
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr

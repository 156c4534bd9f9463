"""AIPW where the study assigns for precision: its width beside the model's and ANCOVA's, and its coverage."""

from dataclasses import dataclass, field, replace

import numpy as np

import ace_py as ace
from ace_py.estimators.registry import estimates
from ace_py.maths.linalg import one_thread
from ace_py.simulation.loop import advance, start, world_for
from ace_py.simulation.setup import design_for
from benchmarks.hard_problems import KEPT_ASIDE, hard_problem
from benchmarks.markdown import table
from benchmarks.real_data import ihdp, trials

TITLE = "The estimate that rests on the randomisation"
REPLICATIONS = {30: 150, 100: 150, 400: 15}
"""By size. The same studies serve every size that they reach."""
REAL_REPLICATIONS = {30: 30, 100: 30, 400: 3}
BATCH, SEED = 10, 7
USELESS = ace.SeparateGP(
    {arm: ace.Hyperparameters(0, variance, [1e-3] * 3, 1) for arm, variance in (("control", 1), ("treatment", 2))}
)
"""It predicts 0 for everyone."""


@dataclass
class Case:
    problem: object
    settings: dict = field(default_factory=dict)
    drift: float = 0.0
    lost: object = None
    """The chance of losing an outcome, from the covariates and the arm."""
    columns: object = None
    """The units' costs or weights, from the covariates."""
    most: int = 400


def _normal(rng, size):
    return rng.standard_normal((size, 3))


def _means(x):
    return 8 + (x[:, 0] + np.sin(2 * x[:, 1]))[:, None] + np.outer(1 + np.tanh(x[:, 0]), [0, 1])


def _risks(x):
    return 1 / (1 + np.exp(0.5 - x[:, :1] - np.outer(0.5 + x[:, 0], [0, 1])))


def _lost(x, arm):
    return 0.6 / (1 + np.exp(-2 * x[0])) if arm else 0.1


def wrong_on_purpose():
    plain, binary = ace.Problem(_normal, _means, 1.0), ace.Problem(_normal, _risks, outcome_type="binary")
    unequal = replace(plain, noise=lambda rng, x: rng.standard_normal((len(x), 2)) * np.exp(x[:, :1] / 2) * [0.5, 1.5])
    # Where the unit's own cost is small the cheaper arm is favoured, and the cost follows the first covariate.
    costs = {"cost": "cost", "arm_costs": {"control": 1, "treatment": 10}}
    costly = {"columns": lambda x: {"cost": 100 * (x[:, 0] > 0) + 0.1}}
    return {
        "a useless kernel": Case(plain, {"model": USELESS}),
        "noise by arm and covariate": Case(unequal),
        "drift of 3 sd": Case(plain, drift=3.0),
        "drop-out by covariate and arm": Case(plain, lost=_lost),
        "the same, with a useless kernel": Case(plain, {"model": USELESS}, lost=_lost),
        "costs that follow a covariate": Case(plain, costs, **costly),
        "the same, with a useless kernel ": Case(plain, costs | {"model": USELESS}, **costly),
        "weights that follow a covariate": Case(
            plain, {"weights": "w"}, columns=lambda x: {"weight": np.exp(x[:, 0] / 2)}
        ),
        "binary, with drop-out": Case(binary, lost=_lost),
    }


def real():
    hard = {
        f"{name} {kind}": hard_problem(name, kind)
        for name, kind in zip(("ihdp", "actg175", "ihdp"), KEPT_ASIDE, strict=True)
    }
    return {
        name: Case(problem, most=100 if name == "licorice_gargle" else 400)
        for name, problem in ({"ihdp": ihdp(1)} | trials() | hard).items()
    }


def study(case, index, sizes, method="ace"):
    """Yields the size, the design, the data, and each arm's true mean over the randomised units."""
    design = replace(design_for(case.problem, "arrivals", method=method), **case.settings)
    world, rng = world_for(case.problem, design, case.most, SEED, index), np.random.default_rng([SEED, index])
    units = replace(world.units, **case.columns(world.units.x)) if case.columns else world.units
    engine, drift = start(design, index, units, None), case.drift * np.minimum(np.arange(len(units)), 100) / 100

    def respond(row, arm):
        lost = case.lost and rng.random() < case.lost(units.x[row], arm)
        return arm, None if lost else world.outcomes[row, arm] + drift[row]

    for n in sizes:
        advance(engine, units, n, respond, BATCH)
        weights = None if units.weight is None else units.weight[:n]
        yield n, design, engine.data, np.average(world.means[:n] + drift[:n, None], 0, weights)


def measure(case, replications, with_ancova=False):
    """By size and name: whether the interval covered, and its half-width, in each replication."""
    found = {}

    def note(n, name, effect, truth):
        found.setdefault((n, name), []).append(
            (effect.lower <= truth <= effect.upper, (effect.upper - effect.lower) / 2)
        )

    for index in range(max(replications.values())):
        sizes = [n for n, count in replications.items() if index < count and n <= case.most]
        for n, design, data, (first, second) in study(case, index, sizes):
            for name in ("model", "aipw", "sequence"):
                note(n, name, *estimates(design, data, 0.95, name), second - first)
            truths = {} if with_ancova else {"ratio": second / first}
            if truths and design.outcome_type == "binary":
                truths["odds-ratio"] = second * (1 - first) / (first * (1 - second))
            for scale, truth in truths.items():
                note(n, scale, *estimates(design, data, 0.95, "aipw", scale=scale), truth)
            if truths and n >= 100:
                among = data.x[: data.size, 1] > 0
                weights = None if design.weights is None else data.weight[:n][among]
                truth = np.average(np.diff(case.problem.means(data.x[:n][among]))[:, 0], weights=weights)
                note(n, "subgroup", *estimates(design, data, 0.95, "aipw", among=among), truth)
        for n, design, data, (first, second) in study(case, index, sizes[1:], "random") if with_ancova else ():
            note(n, "ancova", *estimates(design, data, 0.95, "ancova"), second - first)
    return {key: np.array(values) for key, values in found.items()}


def _covered(found, n, name):
    return f"{found[n, name][:, 0].mean():.1%}" if (n, name) in found else ""


def _width(found, n, name, against):
    return f"{found[n, name][:, 1].mean() / found[n, against][:, 1].mean():.2f}" if (n, against) in found else ""


def _counts(replications):
    return ", ".join(
        f"{count} at {n} units (Monte Carlo error {100 * (0.0475 / count) ** 0.5:.1f} points)"
        for n, count in replications.items()
    )


def section():
    with one_thread():
        widths = {name: measure(case, REAL_REPLICATIONS, True) for name, case in real().items()}
        wrong = {name: measure(case, REPLICATIONS) for name, case in wrong_on_purpose().items()}
    pairs = ("aipw", "model"), ("aipw", "ancova"), ("sequence", "model")
    sharp = [
        (
            name,
            n,
            f"{found[n, 'aipw'][:, 1].mean():.3g}",
            *(_width(found, n, *pair) for pair in pairs),
            _covered(found, n, "aipw"),
        )
        for name, found in widths.items()
        for n in REAL_REPLICATIONS
        if (n, "aipw") in found
    ]
    names = "model", "aipw", "ratio", "odds-ratio", "subgroup"
    covers = [
        (name, n, *(_covered(found, n, each) for each in names)) for name, found in wrong.items() for n in REPLICATIONS
    ]
    return (
        f"Units arrive in batches of {BATCH}, under the default design. The first table gives the mean half-width of "
        "AIPW's 95% interval, and compares it with the model's in the same study and with ANCOVA's after a fair coin. "
        f"The replications number {_counts(REAL_REPLICATIONS)}.\n\n"
        + table(
            [
                "Problem",
                "Units",
                "Half-width",
                "Over the model's",
                "Over ANCOVA's",
                "Sequence over the model's",
                "Coverage",
            ],
            sharp,
        )
        + "\n\nThe second gives the coverage where something is wrong on purpose. There are three normal covariates, "
        "the first of which drives the outcome, the effect, and any loss, cost or weight. The useless kernel predicts "
        f"0 for everyone. The subgroup is half of the units. The replications number {_counts(REPLICATIONS)}.\n\n"
        + table(["Case", "Units", "Model", "AIPW", "Its ratio", "Its odds ratio", "In a subgroup"], covers)
    )

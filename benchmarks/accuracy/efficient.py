"""AIPW where the study assigns for precision: its width beside the model's and ANCOVA's, and its coverage."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

import ace_py as ace
from ace_py.gp.linalg import one_thread
from ace_py.inference.effects import estimates
from ace_py.simulation.loop import advance, start, world_for
from ace_py.simulation.setup import design_for
from benchmarks.hard_problems import KEPT_ASIDE, KINDS, hard_problems
from benchmarks.markdown import table
from benchmarks.real_data import ihdp, trials
from benchmarks.replications import columns, on_all_cores

TITLE = "The estimate that rests on the randomisation"
BATCHES = {30: 10, 100: 10, 400: 300}
"""The sizes at which each study is analysed, and the batches in which units arrive on the way to each."""
SEED = 7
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


def _rare(x):
    return 1 / (1 + np.exp(2 - x[:, :1] / 2 + [0, 1.5]))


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
        "drop-out, with a useless kernel": Case(plain, {"model": USELESS}, lost=_lost),
        "costs that follow a covariate": Case(plain, costs, **costly),
        "costs, with a useless kernel": Case(plain, costs | {"model": USELESS}, **costly),
        "weights that follow a covariate": Case(
            plain, {"weights": "w"}, columns=lambda x: {"weight": np.exp(x[:, 0] / 2)}
        ),
        "binary, with drop-out": Case(binary, lost=_lost),
        "binary and rare, with costs": Case(replace(binary, means=_rare), costs, most=100, **costly),
    }


WRONG = wrong_on_purpose()
HARD = {"hard, kept aside": KEPT_ASIDE, "hard, the others": tuple(kind for kind in KINDS if kind not in KEPT_ASIDE)}
REAL = ("ihdp", "actg175", "indo_rct", "licorice_gargle", *HARD)
CELLS = (*REAL, *WRONG)


@cache
def _cases(cell):
    """Those that the cell's replications take in turn."""
    if cell in WRONG:
        return [WRONG[cell]]
    if cell in HARD:
        most = 400 if HARD[cell] == KEPT_ASIDE else 100
        return [Case(each, most=most) for each in hard_problems(HARD[cell]).values()]
    return [Case(ihdp(1) if cell == "ihdp" else trials()[cell], most=100 if cell == "licorice_gargle" else 400)]


def _study(case, design, world, index):
    """At each size: the data, and every unit's true means and weight."""
    rng = np.random.default_rng([SEED, index])
    units = replace(world.units, **case.columns(world.units.x)) if case.columns else world.units
    engine, drift = start(design, index, units, None), case.drift * np.minimum(np.arange(len(units)), 100) / 100

    def respond(row, arm):
        lost = case.lost and rng.random() < case.lost(units.x[row], arm)
        return arm, None if lost else world.outcomes[row, arm] + drift[row]

    for n, batch in BATCHES.items():
        if n <= case.most:
            advance(engine, units, n, respond, batch)
            yield n, engine.data, world.means[:n] + drift[:n, None], engine.data.units.weight[:n]


def replication(cell, index):
    """One study. For each size and interval that was given: its half-width, and whether it covered."""
    case, found = _cases(cell)[index % len(_cases(cell))], {}
    design = replace(design_for(case.problem, "arrivals", method="ace"), **case.settings)
    world = world_for(case.problem, design, case.most, SEED, index)

    def note(name, truth, design, data, estimator, **options):
        with suppress(ace.AceError):
            (effect,) = estimates(design, data, 0.95, estimator, **options)
            found[f"{len(data.units)} {name} width"] = (effect.upper - effect.lower) / 2
            found[f"{len(data.units)} {name} covers"] = float(effect.lower <= truth <= effect.upper)

    with one_thread():
        for n, data, means, weights in _study(case, design, world, index):
            first, second = np.average(means, 0, weights)
            for name in ("model", "aipw", "sequence"):
                note(name, second - first, design, data, name)
            if cell in REAL:
                continue
            note("ratio", second / first, design, data, "aipw", scale="ratio")
            if design.outcome_type == "binary":
                truth = second * (1 - first) / (first * (1 - second))
                note("odds-ratio", truth, design, data, "aipw", scale="odds-ratio")
            if n >= 100:
                among = data.x[:n, 1] > 0
                truth = np.average(np.diff(means)[:, 0], weights=weights * among)
                note("subgroup", truth, design, data, "aipw", among=among)
        coin = design_for(case.problem, "arrivals", method="random")
        for n, data, means, _ in _study(case, coin, world, index) if cell in REAL else ():
            if n >= 100:
                note("ancova", np.diff(means).mean(), coin, data, "ancova")
    return found


def _covered(found, n, name):
    covers = found.get(f"{n} {name} covers")
    if covers is None:
        return ""
    refused = np.isnan(covers).sum()
    return f"{np.nanmean(covers):.1%}" + f" ({refused} refused)" * bool(refused)


def _widths(found, n):
    aipw, model, sequence = (found[f"{n} {name} width"] for name in ("aipw", "model", "sequence"))

    def over(other):
        finite = np.isfinite(aipw + other)
        return f"{aipw[finite].mean() / other[finite].mean():.2f}"

    ancova = found.get(f"{n} ancova width")
    return (
        f"{aipw[np.isfinite(aipw)].mean():.3g}",
        over(model),
        "" if ancova is None else over(ancova),
        f"{np.nanmedian(sequence) / np.nanmedian(model):.2f}",
        f"{np.isinf(aipw).sum()}, {np.isinf(sequence).sum()}",
    )


def section(run=on_all_cores):
    """`run(replication, cell)` gives a cell's results."""
    found = {cell: columns(run(replication, cell)) for cell in CELLS}
    rows = [(cell, n, found[cell]) for cell in CELLS for n in BATCHES if f"{n} aipw width" in found[cell]]
    sharp = [(cell, n, *_widths(each, n), _covered(each, n, "aipw")) for cell, n, each in rows if cell in REAL]
    names = "model", "aipw", "ratio", "odds-ratio", "subgroup"
    covers = [(cell, n, *(_covered(each, n, name) for name in names)) for cell, n, each in rows if cell in WRONG]
    count = min(len(each["100 aipw width"]) for each in found.values())
    against = ["Over the model's", "Over ANCOVA's", "Sequence over the model's", "Infinite: AIPW, sequence"]
    return (
        f"Each row has {count:,} studies, so a coverage of 95% has a Monte Carlo error of "
        f"{100 * (0.0475 / count) ** 0.5:.1f} points. Under the default design, the first 100 units arrive in batches "
        f"of {BATCHES[100]} and the other {BATCHES[400]} in one. The same studies serve every size.\n\n"
        "The first table gives the mean half-width of AIPW's 95% interval. It compares that with the model's in the "
        "same study, and with ANCOVA's on the same units after a fair coin. Infinite widths are counted, and left out "
        "of the means. The sequence is compared by medians. A row of hard problems takes three kinds and two "
        "tables in turn.\n\n"
        + table(["Problem", "Units", "Half-width", *against, "Coverage"], sharp)
        + "\n\nThe second gives the coverage where something is wrong on purpose. There are three normal covariates, "
        "the first of which drives the outcome, the effect, and any loss, cost or weight. The useless kernel predicts "
        "0 for everyone. The rare risks are about 13% and 3%. The subgroup is half of the units.\n\n"
        + table(["Case", "Units", "Model", "AIPW", "Its ratio", "Its odds ratio", "In a subgroup"], covers)
    )

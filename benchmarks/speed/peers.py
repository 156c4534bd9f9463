"""ACE beside other software: the authors' scripts, other Gaussian processes and MABWiser."""

import warnings
from functools import partial
from itertools import product
from time import sleep

import numpy as np
from threadpoolctl import threadpool_limits

import ace_py as ace
from ace_py.allocation import acquisitions
from ace_py.gp.posterior import Posterior
from ace_py.gp.prior import Sample
from ace_py.gp.process import Process, Target
from ace_py.models.joint import JointGP
from ace_py.models.kriging import LENGTHSCALE_BOUNDS
from ace_py.models.separate import SeparateGP
from ace_py.paper.franke import paper_sizes
from ace_py.paper.reproduce import PAPER
from benchmarks.engines import outcome
from benchmarks.markdown import table
from benchmarks.peers import (
    BANDIT_UNITS,
    MATCHES,
    authors_seconds,
    our_regret,
    peer_regret,
    r_numbers,
    spaced_arms,
)
from benchmarks.runner import least_seconds, scratch, section, simulated, sized, timed
from validation.fits import log_likelihood
from validation.oracles import FUNCTIONS, paper_case


@section("authors", "Beside the authors' scripts")
def authors():
    cells, rows = {"2A": ("pool", "ate", 4, 60), "2B, ATTE": ("observed", "atte", 2, 15)}, []
    for cell, (scenario, estimand, *counts) in cells.items():
        their_count, our_count = sized(counts, (1, 1))
        theirs = authors_seconds(paper_case(scenario, "ace", estimand), their_count)
        for model, label in {"joint": "defaults", "paper": '`model="paper"`'}.items():
            n = paper_sizes(scenario, estimand)[0]
            run = partial(simulated, "franke", scenario, n=n, estimand=estimand, model=model, jobs=1)
            run(replications=1)  # Imports are not timed, on either side.
            ours = timed(run, replications=our_count)[0] / our_count
            times = (f"{theirs:.2f} ({their_count})", f"{ours:.3f} ({our_count})")
            rows.append((cell, label, *times, f"{theirs / ours:.0f}x"))
    return (
        "CPU seconds on one thread for one replication at the paper's sizes, with its final estimate: `Simulation2_VR` "
        "from the checkout in `ACE_AUTHORS_DIR`, and `ace.simulate`. Brackets give the replications averaged."
        f"\n\n{table(['Cell', 'Our model', 'Scripts', 'ACE', 'Faster'], rows)}"
    )


@section("reproduce", "Reproducing the paper")
def reproduce():
    replications, theirs = sized(20), 0.0
    for (scenario, estimand), methods in PAPER.items():
        for method in methods:
            ran_as = "pool" if (scenario, method) == ("arrivals", "random") else scenario
            if (ran_as, method) in FUNCTIONS:
                theirs += replications * authors_seconds(paper_case(ran_as, method, estimand), 1)
    ours, reproduction = timed(ace.reproduce, replications, jobs=1)
    verdicts = [record["verdict"] for record in reproduction.records() if "verdict" in record]
    return (
        f"CPU minutes on one thread for {replications} replications of every cell; the default is 50. Ours is the "
        f"whole run, and the scripts' is one replication of each cell, times {replications}.\n\n"
        + table(["Scripts", "ACE", "Faster"], [[f"{theirs / 60:.0f}", f"{ours / 60:.1f}", f"{theirs / ours:.0f}x"]])
        + f"\n\nAgainst a rerun of the scripts, {verdicts.count('agrees')} of that run's {len(verdicts)} cells agree "
        f"with it, {verdicts.count('better')} are better and {verdicts.count('worse')} are worse."
    )


DATA_SETS = sized({50: 10, 200: 3, 800: 1}, {30: 1})
"""How many are averaged, at each size."""
SLOW_PEERS_UP_TO = 200
"""DiceKriging and BoTorch would take a minute at the largest size."""
DICE_KRIGING = """
set.seed(1)
for (file in commandArgs(TRUE)) {
  data <- as.matrix(read.table(file))
  cat(seconds(fit <- fit_arm(data[, -1], data[, 1])), sprintf("%.17g", fit$log_likelihood), "\\n")
}
"""


def _data(n, columns, seed):
    rng = np.random.default_rng(seed)
    x = rng.random((n, columns))
    return x, np.sin(4 * x @ (1 / np.arange(1, columns + 1))) + x[:, 0] * x[:, -1] + rng.normal(0, 0.1, n)


def _our_fit(x, y):
    sample = Sample(x, np.zeros(len(y), np.intp), y, 1)
    fitted = SeparateGP().fit(sample, None)
    return lambda: log_likelihood(SeparateGP(), fitted, sample, 0)


def _pylibkriging(x, y):
    import pylibkriging

    pylibkriging.Optim.set_theta_upper_factor(LENGTHSCALE_BOUNDS[1])
    return pylibkriging.Kriging(y, x, "matern5_2", noise="nugget").logLikelihood


def _scikit_learn(x, y):
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

    kernel = ConstantKernel() * Matern(np.ones(x.shape[1]), LENGTHSCALE_BOUNDS, nu=2.5) + WhiteKernel(0.1)
    with warnings.catch_warnings(action="ignore"):  # It warns of every lengthscale that ends at its bound.
        GaussianProcessRegressor(kernel, normalize_y=True).fit(x, y)
    return lambda: np.nan


def _botorch_fit(x, y):
    import torch
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from gpytorch.kernels import MaternKernel, ScaleKernel
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.set_num_threads(1)
    kernel = ScaleKernel(MaternKernel(ard_num_dims=x.shape[1]))
    model = SingleTaskGP(torch.tensor(x), torch.tensor(y[:, None]), covar_module=kernel)
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    return lambda: np.nan


def _measure(fit, data_sets):
    """Seconds and log-likelihood for each data set."""
    fit(*_data(20, 2, 0))  # Imports are not timed.
    sleep(0.5)  # Nor are BLAS's other threads, which spin for a while after their last work.
    results = []
    with threadpool_limits(1):
        for x, y in data_sets:
            seconds, likelihood = timed(fit, x, y)
            results.append((seconds, likelihood()))
    return np.array(results)


def _dice_kriging(data_sets):
    with scratch() as folder:
        files = [folder / str(index) for index in range(len(data_sets) + 1)]
        for file, (x, y) in zip(files, [_data(20, 2, 0), *data_sets], strict=True):
            np.savetxt(file, np.column_stack([y, x]))
        return np.reshape(r_numbers(DICE_KRIGING, *files), (-1, 2))[1:]


@section("fitting", "Fitting the paper's model")
def fitting():
    rows = []
    for (n, count), columns in product(DATA_SETS.items(), (2, 10)):
        data_sets = [_data(n, columns, seed) for seed in range(count)]
        ours, *peers = (_measure(fit, data_sets) for fit in (_our_fit, _pylibkriging, _scikit_learn))
        if n <= SLOW_PEERS_UP_TO:
            peers += [_dice_kriging(data_sets), _measure(_botorch_fit, data_sets)]
        seconds = [results[:, 0].mean() for results in (ours, *peers)]
        gain = np.min(ours[:, 1] - np.nanmax(peers, axis=0)[:, 1])
        lead = min(seconds[1:]) / seconds[0]
        times = [f"{1000 * value:.{int(value < 0.1)}f}" for value in seconds] + ["not run"] * (5 - len(seconds))
        rows.append((n, columns, *times, f"{lead:.1f}x", f"{gain:+.4f}"))
    header = ["n", "Covariates", "ACE", "pylibkriging", "scikit-learn", "DiceKriging", "BoTorch"]
    return (
        "Mean CPU milliseconds on one thread, over 10, 3 and 1 noisy data sets. The speed is compared with the "
        "fastest peer's, and the log-likelihood with the better of pylibkriging's and DiceKriging's on "
        "each data set. Those two fit the same model, with lengthscales of at most twice the range; scikit-learn and "
        "BoTorch fit their radial Matérn 5/2, so only their times compare."
        f"\n\n{table([*header, 'Faster', 'Least gain in log-likelihood'], rows)}"
    )


OUTCOMES, POPULATION, COLUMNS = 100, 100, 2
BOTORCH_BATCH = 250


def _our_scores(process, target, acquisition, candidates):
    return acquisition(Posterior(process, candidates, target), None)


def _botorch_scores(sample, population):
    """One GP for each arm, as in the paper. It scores in batches, which is faster than all at once."""
    import torch
    from botorch.acquisition.active_learning import qNegIntegratedPosteriorVariance
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.models.transforms import Normalize
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.set_num_threads(1)
    criteria = []
    for arm in range(sample.arms):
        rows = sample.arm == arm
        x, y = torch.tensor(sample.x[rows]), torch.tensor(sample.y[rows, None])
        model = SingleTaskGP(x, y, input_transform=Normalize(COLUMNS))
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        criteria.append(qNegIntegratedPosteriorVariance(model, torch.tensor(population)))

    def score(candidates):
        with torch.no_grad():
            return [
                criterion(part)
                for criterion in criteria
                for part in torch.tensor(candidates[:, None]).split(BOTORCH_BATCH)
            ]

    return score


@section("scoring", "Scoring candidates")
def scoring():
    rng = np.random.default_rng(1)
    x, population, arm = (
        rng.normal(size=(OUTCOMES, COLUMNS)),
        rng.normal(size=(POPULATION, COLUMNS)),
        np.arange(OUTCOMES) % 2,
    )
    sample = Sample(x, arm, outcome(x, arm) + rng.normal(0, 0.1, OUTCOMES), 2)
    process = Process(JointGP().prior(JointGP().fit(sample, None), sample), sample)
    target = Target(population, np.full(POPULATION, 1 / POPULATION), np.array([[-1.0, 1.0]]))
    peer, rows = _botorch_scores(sample, population), []
    with threadpool_limits(1):
        for size in sized((500, 10_000), (20,)):
            candidates = rng.normal(size=(size, COLUMNS))
            theirs = least_seconds(partial(peer, candidates), 2)
            for method in (acquisitions.imse, acquisitions.ace):
                ours = least_seconds(partial(_our_scores, process, target, method, candidates), 7)
                times = f"{1000 * ours:.2f}", f"{1000 * theirs:.0f}", f"{theirs / ours:.0f}x"
                rows.append([f"{size:,}", f"`{method.__name__}`", *times])
    return (
        f"CPU milliseconds on one thread to score both arms of every candidate, with "
        f"nothing cached about them: {OUTCOMES} "
        f"outcomes, {COLUMNS} covariates and a population of {POPULATION}. The peer is "
        "`qNegIntegratedPosteriorVariance` on a GP for each arm.\n\n"
        + table(["Candidates", "Method", "ACE", "BoTorch", "Faster"], rows)
    )


@section("bandits", "Bandits")
def bandits():
    replications, tries, compared, horizons = sized(1000), 2, [], []
    our_regret(spaced_arms("gaussian", 2), "thompson", 2, floor=0)  # Imports are not timed.
    for (family, method, policy), count in product(MATCHES, (2, 10)):
        problem = spaced_arms(family, count)
        theirs = min(timed(peer_regret, problem, policy, seed)[0] for seed in range(tries))
        ours = timed(our_regret, problem, method, replications, floor=0)[0] / replications
        microseconds = f"{1e6 * theirs / BANDIT_UNITS:.0f}", f"{1e6 * ours / BANDIT_UNITS:.3f}"
        compared.append([family, count, method, policy, *microseconds, f"{theirs / ours:.0f}x"])
    three, run = spaced_arms("gaussian", 3), partial(simulated, scenario="bandit", methods="thompson", jobs=1)
    for name, study in {
        "1,000 replications, 3 arms, no floor": partial(our_regret, three, "thompson", replications, floor=0),
        "100 replications, 3 arms, with the floor and AIPW": partial(run, three, replications=sized(100)),
        "One study, linear model, 5 covariates, with AIPW": partial(
            run, "linear", model="linear", better="higher", replications=1
        ),
    }.items():
        _, short, long = (timed(study, n=n)[0] for n in (50, BANDIT_UNITS, 10 * BANDIT_UNITS))
        horizons.append([name, f"{short:.2f}", f"{long:.2f}", f"{long / short:.1f}x"])
    beside = ["Outcomes", "Arms", "Method", "MABWiser's", "MABWiser, µs", "ACE, µs", "Faster"]
    growth = ["Thompson sampling", "1,000 units, s", "10,000 units, s", "Ratio"]
    return (
        f"CPU time for one unit of one replication, in studies of {BANDIT_UNITS:,} units. ACE runs {replications:,} "
        "replications with `floor=0`, so it computes no probabilities or estimates. MABWiser runs one replication at "
        f"a time, and the faster of {tries} counts.\n\n"
        f"{table(beside, compared)}\n\n{table(growth, horizons)}"
    )

"""A whole batch at once: exact counts, the ratio's chances for every unit, and balance on the model's covariance.

The ratio is a wheel of slots, each of which names an arm. The units are dealt to the slots and swapped between them
until the slots are alike. Only then is the wheel turned by a fair coin, so no search can alter any unit's chances.
"""

from collections.abc import Sequence

import numpy as np

from ace_py.allocation.base import Allocator, Proposal, Request
from ace_py.allocation.coin import TIE, generator, uniform
from ace_py.gp.linalg import Floats, Ints, one_thread
from ace_py.gp.process import Process
from ace_py.gp.scaling import Scaling

PART = 512
"""A larger batch is balanced in parts of at most this many units, so that its cost is linear."""
_CANDIDATES = 2048
"""The most that one part is chosen from."""


def wheel(ratio: Ints) -> Ints:
    """Each slot's arm. Every arm's slots are evenly spaced, and arms of one size take turns, so any run is in ratio."""
    starts = [((ratio[:arm] == size).sum() + 0.5) / (ratio == size).sum() for arm, size in enumerate(ratio)]
    places = np.concatenate([(np.arange(size) + start) / size for size, start in zip(ratio, starts, strict=True)])
    return np.repeat(np.arange(len(ratio)), ratio)[np.argsort(places, kind="stable")]


def arm_of_slot(ratio: Ints, slot: Ints | int, seed: int, step: int) -> Ints:
    """After the turn that the cohort's first decision draws."""
    arms = wheel(ratio)
    return np.asarray(arms[(slot + int(uniform(seed, step, "arm") * len(arms))) % len(arms)])


def balanced_slots(moment: Floats, slots: Ints, stratum: Ints, arms: Ints) -> Ints:
    """Greedy swaps within strata (Krieger, Azriel and Kapelner, 2019), from the dealt `slots` of the wheel `arms`.

    They lower sum_ij moment[i, j] W[slot i, slot j], which is the arms' expected squared error over every turn. Swaps
    are limited, since a small batch would otherwise always end in the same few splits, and leave nothing to test.
    """
    share = np.bincount(arms)[arms] / len(arms)
    turns = (np.arange(len(arms))[:, None] + np.arange(len(arms))) % len(arms)
    agree = (((arms[turns] == arms) / share**2).mean(axis=1))[(turns[0][:, None] - turns[0]) % len(arms)]
    moment = moment - moment.mean(axis=0)
    moment -= moment.mean(axis=1, keepdims=True)
    apart = moment.diagonal()[:, None] + moment.diagonal() - 2 * moment
    slots, barred = slots.copy(), np.where(stratum[:, None] == stratum, 0.0, np.inf)
    pull, tie = moment @ agree[slots], TIE * agree.max() * np.abs(moment.diagonal()).sum()
    for _ in range((len(slots) - 4) // 4):
        moved = (pull - pull[np.arange(len(slots)), slots, None])[:, slots]
        change = moved + moved.T + apart * (agree[0, 0] - agree[slots][:, slots]) + barred
        if (least := change.min()) >= -tie:
            break
        i, j = divmod(int((change <= least + tie).argmax()), len(slots))  # The first of equals, on every machine.
        pull += np.outer(moment[i] - moment[j], agree[slots[j]] - agree[slots[i]])
        slots[[i, j]] = slots[[j, i]]
    return slots


def second_moment(process: Process, x: Floats, score: Floats | None) -> Floats:
    """E[f f'] at these units, for f the expected outcome averaged over the arms, less its mean.

    Until the study has outcomes of its own, the model's prior is only a guess. A quadratic surface is then added to it,
    and a history's prognostic `score` is the best guess at f.
    """
    prior = process.prior
    points = prior.embed(x)
    moment = np.tensordot(prior.couplings.mean(axis=(1, 2)), prior.kernels(points, points, slice(None)), 1)
    mean = prior.mean_at(points).mean(axis=0)
    if process.residual.any():  # Units that are still awaited have taught the model nothing.
        whitened = process.whitened_cross(points).mean(axis=1)
        mean, moment = mean + process.residual @ whitened, moment - whitened.T @ whitened
    elif (z := Scaling.of(x)(x)).size:
        quadratic = (1 + z @ z.T / z.shape[1]) ** 2
        # Among few covariates the model's smooth part sees each interaction. Among many it sees hardly any.
        moment += quadratic * (min(z.shape[1] / 6, 4) * _spread(moment) / _spread(quadratic))
        if score is not None and np.ptp(score):
            mean = mean + score / score.std() * _spread(moment) ** 0.5
    return np.asarray(moment + np.outer(mean - mean.mean(), mean - mean.mean()))


def _spread(covariance: Floats) -> float:
    """The expected variance among the units."""
    return float(abs(covariance.diagonal().mean() - covariance.mean()))


class Cohort(Allocator):
    """The units of one request are one cohort."""

    takes = frozenset({"ratio", "strata"})
    fits = needs_batches = True
    counts_pending = False

    def propose(self, request: Request) -> Sequence[Proposal]:
        data, arms = request.data, wheel(request.ratio)
        with one_thread():
            rows = self._choose(request) if request.rows is None else np.array(request.rows, np.intp)
            process, x = request.posteriors.process(rows)
            rng, strata = request.rng(), np.unique(data.units.stratum[rows], return_inverse=True)[1]
            order = np.lexsort([rng.random(len(rows)), strata, rng.random(strata.max() + 1)[strata]])
            slots = np.empty(len(rows), np.intp)
            slots[order] = np.arange(len(rows)) % len(arms)
            for part in np.array_split(order, -(-len(rows) // PART)):
                score = None if data.units.score is None else data.x[rows[part], -1]
                slots[part] = balanced_slots(second_moment(process, x[part], score), slots[part], strata[part], arms)
        drawn, shares = arm_of_slot(request.ratio, slots, request.seed, data.step).tolist(), request.shares
        return [
            Proposal(row, shares, arm=arm, record={"slot": slot})
            for row, arm, slot in zip(rows.tolist(), drawn, slots.tolist(), strict=True)
        ]

    def scores(self, request: Request, rows: Ints) -> Floats:
        return np.tile(request.shares, (len(rows), 1))

    def _choose(self, request: Request) -> Ints:
        """Kernel herding (Chen, Welling and Smola, 2010): each unit in turn makes the cohort most like the target."""
        free = np.flatnonzero(request.data.free)
        if request.count >= len(free):
            return free
        free = free[generator(request.seed, request.data.step, "units").random(len(free)).argsort()]
        target, parts = request.posteriors.at(free[:1], True)[0].target, -(-request.count // PART)
        chosen = []
        for part in range(parts):
            rows = free[part::parts][:_CANDIDATES]
            process, x = request.posteriors.process(rows)
            prior, points = process.prior, process.prior.embed(x)
            wanted = prior.similarity(points, prior.embed(target.x)) @ target.weights
            gap = prior.between_arms(points).trace() / (2 * len(prior.mean)) - wanted
            tie = TIE * np.abs(wanted).max()
            for _ in range(part, request.count, parts):
                best = int((gap <= gap.min() + tie).argmax())
                chosen.append(rows[best])
                gap += prior.similarity(points[best : best + 1], points)[0] - wanted
                gap[best] = np.inf
        return np.sort(chosen)

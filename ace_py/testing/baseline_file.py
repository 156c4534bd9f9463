"""The baseline file: JSON with a line for each replication. Reading it imports and runs nothing that it names."""

import json
import os
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ace_py import limits
from ace_py.design.design import MOST_RACED
from ace_py.errors import AceError, NoAnswer, Unavailable
from ace_py.simulation.experiment import Experiment, Results
from ace_py.simulation.loop import Replication, world_for
from ace_py.simulation.metrics import detected
from ace_py.simulation.results import Tabular
from ace_py.simulation.workers import Failure
from ace_py.tables.export import write_whole

DIGITS = 9
DECISIONS, ESTIMATES, WIDTHS, TRUTH = "decisions", "estimates", "widths", "truth"
NO_EFFECT = 1e-9
"""In standard errors. Finding an effect below this is a false alarm, which counts against coverage."""
ARM_MARKS = string.digits + string.ascii_letters + "".join(map(chr, range(0x100, 0x100 + MOST_RACED)))


@dataclass(frozen=True)
class StoredReplication:
    """Lists have an entry for each contrast. `units` and `arms` are in the order of the decisions."""

    error: list[float] = field(default_factory=list)
    width: list[float | None] = field(default_factory=list)
    """None for an unbounded interval."""
    covered: list[int] = field(default_factory=list)
    regret: float | None = None
    units: str = ""
    """Row numbers with spaces between. Empty where units arrive."""
    arms: str = ""
    """One of `ARM_MARKS` for each unit."""
    failed: str | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    """Those that were asked for, each averaged over the contrasts."""
    truth: list[float] = field(default_factory=list)
    """The population's effect. Versions 1 and 2 lack it."""
    planned: bool = False

    @property
    def widths(self) -> list[float]:
        return [np.inf if width is None else width for width in self.width]

    def fields(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value or isinstance(value, float)}

    def decisions(self) -> list[tuple[int, int]]:
        """Each unit and its arm."""
        arms = list(map(ARM_MARKS.index, self.arms))
        return list(zip(map(int, self.units.split()) if self.units else range(len(arms)), arms, strict=True))

    def numbers(self, with_truth: bool) -> dict[str, Sequence[float | None]]:
        """By what they are. Without the truth, the errors stand for the estimates."""
        estimates = [error + truth for error, truth in zip(self.error, self.truth, strict=False)]
        known = {TRUTH: self.truth, ESTIMATES: estimates} if with_truth else {ESTIMATES: self.error}
        metrics = {name: [value] for name, value in self.metrics.items()}
        return {**known, WIDTHS: self.widths, "coverage": self.covered, "regret": [self.regret], **metrics}


def stored_replications(experiment: Experiment, results: Results) -> list[StoredReplication]:
    return [
        StoredReplication(failed=result.message) if isinstance(result, Failure) else _outcome(experiment, index, result)
        for index, result in enumerate(results)
    ]


def _outcome(experiment: Experiment, index: int, replication: Replication) -> StoredReplication:
    design, look = experiment.design, replication.looks[-1]
    pairs = [pair for name, effects in look.effects.items() for pair in zip(effects, look.truth_of(name), strict=True)]
    if not all(np.isfinite(effect.value) for effect, _ in pairs):
        return StoredReplication(failed="The estimate is not a finite number.")
    regret = replication.regret.sum() if design.traits.counts_regret else None
    if design.allocator.seeks_best:
        regret = look.metrics["pick_regret"][0]
    if design.traits.counts_total_effect:
        # Against the best n of the pool, in the effect to be expected before a unit's arm is seen.
        world = world_for(experiment.problem, design, experiment.n, experiment.seed, index)
        assert world.units.propensity is not None
        gain = design.sign * world.units.propensity * (world.means[:, 1] - world.means[:, 0])
        regret = (np.sort(gain)[-experiment.n :] - np.sort(gain[replication.rows])).sum()
    metrics = {name: float(np.mean(values)) for name, values in look.metrics.items()}
    if negative := [name for name, value in metrics.items() if value < 0]:
        raise AceError(f"The metric {negative[0]!r} is below 0. A baseline compares losses, for which 0 is the best.")
    if "power" in experiment.metrics and (
        real := [detected(*pair) for pair in pairs if abs(pair[1]) > NO_EFFECT * np.nan_to_num(pair[0].se, posinf=0)]
    ):
        metrics["power"] = float(np.mean(real))
    # Every estimator's error is of the same thing, though its interval need only cover what it claims to.
    aims = [truth for _, truth in pairs] if design.traits.counts_regret else look.truth
    return StoredReplication(
        [_rounded(effect.value - aim) for (effect, _), aim in zip(pairs, aims, strict=False)],
        [_rounded(width) if np.isfinite(width := effect.upper - effect.lower) else None for effect, _ in pairs],
        [int(effect.lower <= truth <= effect.upper) for effect, truth in pairs],
        None if regret is None else _rounded(regret),
        " ".join(map(str, replication.rows)) if design.chooses else "",
        "".join(ARM_MARKS[arm] for arm in replication.arms),
        metrics={name: _rounded(value) for name, value in metrics.items()},
        truth=list(map(_rounded, look.truth)),
        planned=replication.planned,
    )


def _rounded(value: float) -> float:
    return float(f"{value:.{DIGITS}g}")


FORMAT, VERSION = "ace-baseline", 3
_IGNORED_IN_1 = ("covariates", "weights", "cost", "id", "missing")
"""A case of version 1 may hold these settings, and a propensity's column, although it was run without them."""


@dataclass(frozen=True)
class Recorded:
    """A case as it was run."""

    name: str
    problem: str
    built_in: bool
    scenario: str
    n: int
    seed: int
    settings: dict[str, Any]
    """Only those that were given, so that a change of default is tested too."""
    method: str
    worlds: str
    """`Experiment.fingerprint`."""
    replications: list[StoredReplication]
    conditions: dict[str, Any] = field(default_factory=dict)
    """Batch, delay, dropout and drift, where it had any."""
    estimator: str | dict[str, Any] | None = None
    """If one was given."""


@dataclass(frozen=True, repr=False)
class Baseline(Tabular):
    """The result of `baseline`."""

    suite: str
    seed: int
    versions: dict[str, str]
    cases: list[Recorded]
    version: int = VERSION
    metrics: dict[str, Any] = field(default_factory=dict)
    """Those that were asked for. A user's own has its `record_of`."""
    studies: dict[str, dict[str, list[Any]]] = field(default_factory=dict)
    """The answers of each scripted study."""

    def records(self) -> list[dict[str, Any]]:
        """A record for each case."""
        return [
            {"case": case.name, "method": case.method, "n": case.n, **_figures(case.replications), "seed": case.seed}
            for case in self.cases
        ]

    def write(self, path: Path) -> None:
        """An earlier baseline stays whole until the new one is."""
        write_whole(path, "".join(self._text()).encode("ascii"))

    def _text(self) -> Iterator[str]:
        head = {name: value for name, value in vars(self).items() if name != "studies"}
        yield _opened({"format": FORMAT, "version": VERSION, **head}, "cases")
        for position, case in enumerate(self.cases):
            yield ",\n" * bool(position) + _opened(vars(case), "replications")
            yield ",\n".join(_compact(each.fields()) for each in case.replications) + "]}"
        yield '], "studies": {' + ",".join(
            f"\n{_compact(name)}:{_compact(each)}" for name, each in self.studies.items()
        )
        yield "}}\n"


def read_baseline(path: str | os.PathLike[str]) -> Baseline:
    try:
        limits.check_limit(Path(path).stat().st_size, limits.FILE_BYTES, f"bytes in {path}")
        stored = json.loads(Path(path).read_bytes())
        if stored.pop("format") != FORMAT:
            raise ValueError
        if (version := stored["version"]) not in range(1, VERSION + 1):
            raise Unavailable(
                f"{path} is a baseline of format {version}, and this ACE reads up to {VERSION}. Upgrade ACE."
            )
        for case in stored["cases"] if version == 1 else ():
            ignored = (*_IGNORED_IN_1, *["propensity"] * isinstance(case["settings"].get("propensity"), str))
            case["settings"] = {name: value for name, value in case["settings"].items() if name not in ignored}
        stored["metrics"] = dict(stored.get("metrics", {}))
        stored["studies"] = {
            name: {
                label: [each if isinstance(each, str | None) else float(each) for each in values]
                for label, values in answers.items()
            }
            for name, answers in stored.get("studies", {}).items()
        }
        return Baseline(**stored | {"versions": dict(stored["versions"]), "cases": list(map(_case, stored["cases"]))})
    except OSError as error:
        raise AceError(f"Cannot read {path}: {error.strerror}.") from None
    except NoAnswer:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise AceError(f"{path} is not a baseline, or is damaged.") from None


def _case(stored: dict[str, Any]) -> Recorded:
    stored["replications"] = [StoredReplication(**fields) for fields in stored["replications"]]
    case = Recorded(**stored)
    done = [outcome for outcome in case.replications if outcome.failed is None]
    shapes = {
        (len(o.error), len(o.width), len(o.covered), len(o.truth), o.regret is None, len(o.decisions())) for o in done
    }
    texts = all(isinstance(text, str) for text in (case.name, case.problem, case.scenario))
    numbers = [number for o in done for number in (*o.error, *o.truth, *o.covered, o.regret or 0, *o.metrics.values())]
    if len(shapes) != 1 or not (
        texts and isinstance(case.settings, dict) and isinstance(case.conditions, dict) and np.isfinite(numbers).all()
    ):
        raise ValueError
    np.array([outcome.width for outcome in done], float)  # Raises on a width that is no number.
    return case


def _compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def _opened(fields: dict[str, Any], last: str) -> str:
    """An object up to the opening bracket of its `last` field."""
    return (
        json.dumps({name: value for name, value in fields.items() if name != last} | {last: []}).removesuffix("]}")
        + "\n"
    )


def _figures(outcomes: list[StoredReplication]) -> dict[str, Any]:
    done = [outcome for outcome in outcomes if outcome.failed is None]
    estimated = bool(done[0].error)
    return {
        "rmse": float(np.mean(np.square([outcome.error for outcome in done])) ** 0.5) if estimated else None,
        "coverage": float(np.mean([outcome.covered for outcome in done])) if estimated else None,
        "regret": None if done[0].regret is None else float(np.mean([outcome.regret or 0 for outcome in done])),
        **{name: float(np.mean([each.metrics.get(name, np.nan) for each in done])) for name in done[0].metrics},
        "replications": len(done),
        "failed": len(outcomes) - len(done),
    }

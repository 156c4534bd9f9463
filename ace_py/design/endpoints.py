"""A study's outcomes: each with its type, and the names that its columns have in the user's tables."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ace_py import checks
from ace_py.errors import AceError
from ace_py.limits import MAGNITUDE
from ace_py.outcomes import OUTCOMES, Outcome
from ace_py.wording import option

MOST_LEVELS, MOST_SECONDARY = 200, 100
DETAILS = ("levels", "horizon", "event", "exposure")
"""The settings that only some types of outcome take."""
_NO_EVENT = re.compile(r"(^|[\W_]|is)(censored|cnsr|alive|survived|event.?free)($|[\W_\d])", re.IGNORECASE)


class AnyNumbers(tuple[str, ...]):
    """Stands for the levels of a secondary ordinal outcome that has none listed."""


@dataclass(frozen=True)
class Endpoint:
    """`columns` are the user's names for the type's own."""

    family: Outcome
    columns: tuple[str, ...]
    required: bool = False
    """Whether the user named even the optional columns, which a table must then have."""

    @classmethod
    def of(cls, name: str, family: Outcome, details: Mapping[str, Any]) -> "Endpoint":
        if own := {key: details[key] for key in ("levels", "horizon") if key in family.settings and details.get(key)}:
            own = {key: tuple(value) if key == "levels" else value for key, value in own.items()}
            family = replace(family, **own)  # type: ignore[type-var]
        others = [details.get(column) or column for column in family.columns[1:]]
        return cls(family, (name, *others), any(map(details.get, family.optional)))

    @property
    def name(self) -> str:
        return self.columns[0]

    def settings(self) -> dict[str, Any]:
        """Those of a design whose primary outcome this is."""
        family = self.family
        own = {"levels": family.levels or AnyNumbers(), "horizon": family.horizon}
        own |= dict(zip(family.columns, self.columns, strict=True))
        details = {name: own[name] if name in family.settings else None for name in DETAILS}
        return {"outcome": self.name, "outcome_type": family.name, **details}

    @cached_property
    def in_words(self) -> bool:
        return not all(map(_is_number, self.family.levels))

    def shown(self, place: int, value: float | None) -> str | float | None:
        """A stored value of the column in this place, as the user gave it."""
        family = self.family
        if value is None or (value == 0 and family.columns[place] in family.optional):
            return None
        if not family.levels:
            return value
        return family.levels[int(value)] if self.in_words else float(family.levels[int(value)])


def checked_detail(name: str, value: Any) -> Any:
    """One of `DETAILS`, or the name of an outcome's column, in its plain form."""
    if isinstance(value, AnyNumbers) or (name == "exposure" and isinstance(value, str) and not value):
        return value
    if name == "levels":
        plain = value if isinstance(value, str) or not np.iterable(value) else map(_label, value)
        levels = checks.names("levels", plain)
        if isinstance(value, set | frozenset | Mapping) or not 2 <= len(levels) <= MOST_LEVELS:
            raise AceError(f"levels must list 2 to {MOST_LEVELS} levels in order, the lowest first.")
        numbers = [float(level) for level in levels] if all(map(_is_number, levels)) else []
        if list(levels) == sorted(levels) and numbers not in (sorted(numbers), sorted(numbers, reverse=True)):
            raise AceError(f"levels are sorted as text: {', '.join(levels)}. List them in order, the lowest first.")
        return levels
    if name == "horizon":
        return checks.number("horizon", value, MAGNITUDE, lowest=1 / MAGNITUDE)
    if not isinstance(value, str) or not value.strip():
        raise AceError(f"{name} must be the name of a column, not {value!r}.")
    return value.strip()


def checked_secondary(secondary: Any) -> dict[str, Any]:
    """{column: type}, or {column: {"type": type, ...}} with some of `DETAILS`.

    A type may also be written with its details, as in "ordinal:none:mild", "time-to-event:365:died" or "count:years".
    """
    if not isinstance(secondary, Mapping) or len(secondary) > MOST_SECONDARY:
        raise AceError(f"secondary must give the type of up to {MOST_SECONDARY} columns, as in {{'pain': 'ordinal'}}.")
    checked = {}
    for name, given in zip(checks.names("secondary", secondary), secondary.values(), strict=True):
        kind, *written = given.split(":") if isinstance(given, str) else [given]
        details = dict(given) if isinstance(given, Mapping) else {"type": kind}
        family = OUTCOMES[checks.one_of(f"type of the outcome {name!r}", details.pop("type", None), OUTCOMES)]
        parts = [written] if written and "levels" in family.settings else written
        details |= dict(zip(family.settings, parts, strict=False))
        if len(parts) > len(family.settings) or not details.keys() <= set(family.settings):
            takes = " and ".join(family.settings) or "nothing"
            raise AceError(f"The {family.name} outcome {name!r} takes {takes} besides its type, but has {given!r}.")
        if written and _is_number(details.get("horizon", "")):
            details["horizon"] = float(details["horizon"])
        details = {key: checked_detail(key, value) for key, value in details.items()}
        details = {key: list(value) if isinstance(value, tuple) else value for key, value in details.items()}
        checked[name] = {"type": family.name, **details} if details else family.name
    return checked


def endpoints_of(name: str, family: Outcome, details: Mapping[str, Any], secondary: Any) -> dict[str, Endpoint]:
    """The primary outcome, then the others. All share the design's horizon and exposure, unless they have their own.

    Its levels and its event go to the first outcome that needs them. A later outcome's event is in NAME_event.
    """
    found, taken = {}, set[str]()
    for each, (kind, own) in ({name: (family, {})} | _with_details(secondary)).items():
        later = {key: value for key, value in (("levels", ()), ("event", f"{each}_event")) if key in taken}
        found[each] = Endpoint.of(each, kind, {**details, **later, **own})
        taken |= set(kind.settings) - own.keys()
    return found


def takes(detail: str, family: Outcome, secondary: Any) -> bool:
    """Whether any outcome would read this setting of the design."""
    return detail in family.settings or any(
        detail in kind.settings and detail not in own for kind, own in _with_details(secondary).values()
    )


def check_endpoints(endpoints: Sequence[Endpoint], taken: Mapping[str, str], missing: checks.Missing | None) -> None:
    """`taken` gives the job of each column that has another. Counts may share an exposure."""
    jobs = {column.casefold(): job for column, job in taken.items()}
    for endpoint in endpoints:
        family = endpoint.family
        if "horizon" in family.settings and not np.isfinite(family.horizon):
            raise AceError(
                f"The time-to-event outcome {endpoint.name!r} needs a horizon: the time up to which the arms are "
                f"compared, in the outcome's own unit. Give {option('horizon')}."
            )
        for level in family.levels:
            codes = {str(code).casefold() for code in checks.codes_in(missing, endpoint.name)}
            if str(float(level) if _is_number(level) else level).casefold() in codes:
                raise AceError(
                    f"{level} is both a level of {endpoint.name!r} and a code for a missing value, so results at that "
                    "level would be lost. Take it out of levels, or out of missing."
                )
        for own, column in zip(family.columns, endpoint.columns, strict=True):
            if (
                own in family.flags
                and "=" not in column
                and _NO_EVENT.search(column.removesuffix(f"{endpoint.name}_event"))
            ):
                raise AceError(
                    f"The name {column!r} says that 1 is no event, but an event's column is 1 where the event came. "
                    f"Say which value marks the event, as in event='{column}=0'."
                )
            job = f"the {own}" if own != family.columns[0] else "an outcome"
            other = jobs.get(column.partition("=")[0].casefold())
            if other and not (own in family.optional and other in (job, "a covariate")):
                raise AceError(f"The column {column!r} cannot be both {other} and {job}.")
            if own not in family.flags:
                jobs[column.casefold()] = job


def _with_details(secondary: Any) -> dict[str, tuple[Outcome, dict[str, Any]]]:
    given = {name: {"type": each} if isinstance(each, str) else each for name, each in (secondary or {}).items()}
    return {name: (OUTCOMES[each["type"]], each) for name, each in given.items()}


def _label(level: Any) -> Any:
    """R gives 1.0 for 1."""
    return int(level) if isinstance(level, float) and level.is_integer() else level


def _is_number(text: str) -> bool:
    try:
        return bool(np.isfinite(float(text)))
    except ValueError:
        return False

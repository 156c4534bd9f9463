"""Turns the entries of earlier formats into today's as they are read, so that no other code knows of those formats."""

from collections.abc import Sequence
from typing import Any, Protocol

from ace_py.design.scenarios import SCENARIOS
from ace_py.inference.boundaries import ALPHA
from ace_py.outcomes import CONTINUOUS, outcome_named


class Stored(Protocol):
    """An entry of the journal."""

    version: str
    kind: str

    @property
    def fields(self) -> dict[str, Any]: ...


def upgrade(entry: Stored, earlier: Sequence[Stored]) -> tuple[str, dict[str, Any]] | None:
    """The kind and fields that the entry would have today, or None if it has them. The `earlier` ones are upgraded."""
    if not entry.version.startswith(("0.0.", "0.1.", "0.2.")):
        return None
    kind, fields = entry.kind, entry.fields
    if kind == "create":
        # Format 1 had one seed, which foretold every draw. Its past draws keep that seed, and later ones get their own.
        return kind, {"concealed": True} | fields | {"design": _design(fields["design"])}
    if kind == "assign":
        created = earlier[0].fields
        seed = {"seed": created["seed"]} if created["concealed"] and "seed" not in fields else {}
        # Format 2 did not divide an arm into parts. Parts count modulo their number, so this spreads them.
        part = {"part": fields["step"]} if created["design"].get("ratio") else {}
        own = {"own_rule": True} if isinstance(created["design"]["method"], dict) else {}  # Nothing says otherwise.
        return (kind, fields | seed | part | own) if seed or part or own else None
    if kind == "add" and "source" not in fields:
        # In format 1, a run of added units was one source. Sources 0 and 1 are the design and single units.
        last = next((each.fields["source"] for each in reversed(earlier) if each.kind == "add"), 1)
        return kind, fields | {"source": last + (earlier[-1].kind != "add")}
    if kind == "withdraw" and "keeps_outcome" not in fields:
        # In format 1, a withdrawal took any outcome out of the analysis.
        told = any(each.kind in ("tell", "add") and each.fields["row"] == fields["row"] for each in earlier)
        return ("exclude", fields) if told else None
    if kind == "look" and "comparisons" not in fields:
        return kind, fields | {"comparisons": _comparisons(fields, earlier[0].fields["design"]["contrasts"])}
    return None


def _comparisons(look: dict[str, Any], contrasts: Sequence[str]) -> list[dict[str, Any]]:
    """Format 2 tested every contrast against the same bounds, and logged only the one that looked best."""
    spent_all = look["final"] and look["alpha_spent"] > ALPHA * (1 - 1e-9)
    best = {name: look[name] for name in look.keys() - {"final", "alpha_spent", "by"}}
    best["spending_time"] = 1.0 if spent_all else look["information"]
    other = {"z": None, "decision": "futility" if look["final"] or look["decision"] == "futility" else "continue"}
    return [best if name == look["contrast"] else best | other | {"contrast": name} for name in contrasts]


def _design(design: dict[str, Any]) -> dict[str, Any]:
    """With a binary outcome, which a plug-in type may be, `ace` was the rule that is now called `neyman`."""
    kind = design.get("outcome_type", CONTINUOUS.name)
    free = "neyman" in SCENARIOS[design["scenario"]].methods and not any(
        map(design.get, ("ratio", "strata", "cluster"))
    )
    renamed = design["method"] == "ace" and free and (isinstance(kind, dict) or not outcome_named(kind).free_noise)
    return design | {"method": "neyman"} if renamed else design

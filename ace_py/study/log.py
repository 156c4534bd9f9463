"""The journal as rows that a person can read."""

from typing import Any

from ace_py.decisions.design import Design
from ace_py.study.roster import UNIT_KINDS
from ace_py.study.state import State


def log_columns(design: Design) -> list[str]:
    chances = ["probability", *(f"probability_{arm}" for arm in design.arms)] if design.assigns else []
    return [
        "entry",
        "time",
        "event",
        "id",
        "arm",
        *chances,
        "outcome",
        "previous_outcome",
        "reason",
        "units",
        "version",
    ]


def log_rows(state: State) -> list[dict[str, Any]]:
    """One row for each entry. The seed is left out: with it, a recruiter could foresee the next arm."""
    rows = []
    blank = dict.fromkeys(log_columns(state.design))
    for entry in state.journal.entries[: state.position]:
        fields = entry.fields
        row = blank | {"entry": entry.number, "time": entry.time, "event": entry.kind, "version": entry.version}
        if entry.kind in UNIT_KINDS:
            row["units"] = fields["count"]
        elif "row" in fields:
            enrolment = state.enrolments.get(fields["row"])
            row["id"] = fields["id"]
            row["arm"] = state.arm_name(fields.get("arm", enrolment and enrolment.arm))
            row["outcome"], row["previous_outcome"] = fields.get("outcome"), fields.get("previous")
            row["reason"] = fields.get("reason") or None
        if chances := fields.get("probabilities"):
            row["probability"] = chances[fields["arm"]]
            row |= {f"probability_{arm}": chance for arm, chance in zip(state.design.arms, chances, strict=True)}
        rows.append(row)
    return rows

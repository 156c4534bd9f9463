"""A study's own numbers, beside the inputs from which r_reference/study.R computes them again.

Arms and places are counted from 1, as in R. A decision's or a unit's row in the journal is counted from 0.
"""

from ace_py.errors import AceError
from ace_py.inference.effects import Contrasts
from ace_py.outcomes import Outcome
from ace_py.study.crosscheck.case import ReferenceCase
from ace_py.study.crosscheck.decisions import add_decisions
from ace_py.study.crosscheck.estimates import add_estimates
from ace_py.study.crosscheck.estimators import FAMILIES
from ace_py.study.crosscheck.journal import history_part, looks_part, units_part
from ace_py.study.events import State

_SETTINGS = """covariates estimand method model arms outcome_type outcome levels horizon event exposure secondary better
floor trim propensity id weights cost arm_costs contrasts warmup refit_growth c alpha epsilon floor_decay budget ratio
strata cluster interims missing level estimator scale""".split()  # noqa: SIM905
_ENTRIES = """create pool arrivals outside population history score assign tell update measure add amend look withdraw
exclude reinstate correct key close_arm add_arm close coding fail discontinue""".split()  # noqa: SIM905
"""What the reference knows of. Any other setting, or kind of entry, is named as not checked."""


def case_of(state: State) -> ReferenceCase:
    """Every part that applies to the study, and each thing that R cannot check with the reason."""
    design, data, case = state.design, state.data, ReferenceCase()
    if not len(data.runs):
        raise AceError("There is nothing for R to check, since no unit has been enrolled.")
    add_estimates(case, state)
    for number, name in enumerate(design.contrast_names if state.looks else [], 1):
        case.add("looks" + f", comparison {number}" * (len(design.contrasts) > 1), looks_part, state, name)
    if data.units.score is not None:
        case.add("history", history_part, state)
    for number, (arms, _) in enumerate(Contrasts.of(design).by_arms(data), 1):
        case.add(f"units analysed #{number}", units_part, state, arms)
    add_decisions(case, state)
    plug_ins = [name for name in ("estimand", "propensity") if not isinstance(getattr(design, name), str | None)]
    case.unchecked |= {f"the plug-in {name}": "R takes its results as given." for name in plug_ins}
    if any(type(family) not in (Outcome, *FAMILIES) for family in data.families):
        case.unchecked["the plug-in outcome type's responses"] = "R takes them as given."
    unknown = [
        f"the setting {name}" for name, own in design.values.items() if own is not None and name not in _SETTINGS
    ]
    unknown += [f"the journal's {each.kind} entries" for each in state.journal.entries if each.kind not in _ENTRIES]
    case.unchecked |= dict.fromkeys(unknown, "The reference lacks this, and no other row covers what it changes.")
    if data.x.shape[1]:
        case.unchecked["the coding of covariates"] = "R takes them from the study, as columns of numbers."
    if data.runs.randomised.any() and not design.traits.repeats:
        case.unchecked["the randomisation test"] = "It replays the design, which R does not."
    derived = "rankings" if design.traits.repeats else "draws and policies"
    case.unchecked[derived] = "R checks the posterior from which they come."
    return case

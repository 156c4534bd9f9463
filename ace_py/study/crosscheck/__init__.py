"""A study's own numbers, beside the inputs from which r_reference/study.R computes them again.

Arms and places are counted from 1, as in R. A decision's or a unit's row in the journal is counted from 0.
"""

from ace_py.errors import AceError
from ace_py.study.crosscheck.case import ReferenceCase
from ace_py.study.crosscheck.decisions import add_decisions
from ace_py.study.crosscheck.estimates import add_estimates
from ace_py.study.events import State


def case_of(state: State) -> ReferenceCase:
    """Every part that applies to the study, and each thing that R cannot check with the reason."""
    if not state.data.enrolled:
        raise AceError("There is nothing for R to check, since no unit has been enrolled.")
    case = ReferenceCase()
    add_estimates(case, state)
    add_decisions(case, state)
    return case

"""What each section of the page shows. The words are in the templates."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy

from ace_py import plots
from ace_py.data.analysis_set import analysis_set
from ace_py.estimators.model import fitted_model
from ace_py.estimators.visits import completed
from ace_py.inference.effects import Effect
from ace_py.plots.findings import Findings
from ace_py.plots.people import MOST_TRAITS
from ace_py.plug_ins import plug_in_name
from ace_py.reports.analysis import Section, or_reason, outcomes
from ace_py.reports.numbers import Shown, number, shown
from ace_py.reports.pictures import FLOW_INCHES, FLOW_ROWS, MOST_CONTRASTS, picture
from ace_py.reports.tables import outcome_rows
from ace_py.simulation.loop import total_effect
from ace_py.study import queries
from ace_py.study.estimates import among_compliers
from ace_py.study.history import summary

MOST_COVARIATES = 4
MOST_LOG_ROWS = 10_000


def sections(found: Findings, individuals: bool) -> dict[str, Any]:
    return {
        "own_rule": found.data.decisions.own_rule,
        "result": _result(found),
        "bandit": or_reason(_bandit, found) if found.is_bandit else None,
        "outcomes": outcomes(found),
        "over_time": _over_time(found),
        "by_arm": outcome_rows(found, [found.arms == arm for arm in range(found.data.arms)], [*found.design.endpoints]),
        "further": _further(found),
        "flow": _flow(found, individuals),
        "people": or_reason(_people, found),
        "variation": or_reason(_variation, found),
        "checks": or_reason(_checks, found),
        "methods": _methods(found),
    }


def _few(found: Findings) -> list[str]:
    return found.design.contrast_names[:MOST_CONTRASTS]


def _shown(found: Findings, effects: list[Effect]) -> list[Shown]:
    """A binary outcome's effects are in percentage points."""
    return shown(effects, 100 if found.design.family.in_points else 1)


def _estimate(estimator: str, found: Findings) -> Section:
    effects = found.effects(estimator)
    return {"effects": _shown(found, effects), "about": effects[0], "each": effects}


def _result(found: Findings) -> Section:
    design, data = found.design, found.data
    cards = {name: or_reason(partial(_estimate, name), found) for name in found.estimators}
    sides = [
        [design.arms[arm] for arm in np.flatnonzero(design.contrast_matrix[0] == side).tolist()] for side in (1, -1)
    ]
    is_pair = np.count_nonzero(design.contrast_matrix) == 2 and all(sides)
    gained = None
    if design.traits.counts_total_effect and not cards["model"]["reason"]:
        gained = total_effect(
            fitted_model(found.analysis).predict(data.x_of(data.completed)), data.runs.arm[data.completed]
        )
    return {
        "cards": cards,
        "main": cards[found.estimators[0]],
        "pair": [side[0] for side in sides] if is_pair else None,
        "sequence": or_reason(partial(_estimate, "sequence"), found),
        "total_effect": gained,
        "picture": picture("The estimates side by side", partial(plots.estimates, found), 2 * len(design.contrasts)),
    }


def _over_time(found: Findings) -> Section:
    main = found.estimators[0]
    moments = [moment for moment in found.history if main in moment.effects]
    return {
        "pictures": [picture(name, partial(plots.estimate_over_time, found, contrast=name)) for name in _few(found)],
        "rows": list(zip(moments, _shown(found, [moment.effects[main][0] for moment in moments]), strict=True)),
    }


def _bandit(found: Findings) -> Section:
    beliefs, arms = found.beliefs, len(found.design.arms)
    values = or_reason(lambda f: {"effects": shown(queries.arm_values(f.state, f.level))}, found)
    return {
        "leader": int(beliefs.chance_best.argmax()),
        "chance_best": beliefs.chance_best,
        "means": values,
        "shares": picture("Which arms were given", partial(plots.arm_shares, found)),
        "chances": picture("Which arm looked best", partial(plots.best_arm_chance, found)),
        "intervals": picture("Each arm's likely range", partial(plots.arm_intervals, found), max(arms, 11)),
        "densities": picture("The same, as curves", partial(plots.arm_densities, found)),
        "regret": picture("What learning has cost", partial(plots.regret, found)),
    }


def _further(found: Findings) -> Section:
    """The effect among compliers, and the policy's value, where the design allows each."""
    design, state, level = found.design, found.state, found.level

    def rows(find: Callable[[], list[Effect]]) -> Section:
        return or_reason(lambda _: {"rows": list(zip(each := find(), _shown(found, each), strict=True))}, found)

    learns = design.better and found.covariates and not (design.not_a_trial or design.family.pooled)
    return {
        "compliers": design.received and rows(lambda: among_compliers(state, level)),
        "policy": learns and rows(lambda: [queries.policy_gain(state, None, None, level)]),
    }


def _flow(found: Findings, reasons: bool) -> Section:
    data, stages = found.data, found.stages
    totals = stages.sum(axis=0).tolist()
    rows = list(zip([*found.design.arms, "Arm not yet known"], stages.tolist(), strict=True))
    rows = rows if stages[-1].any() else rows[:-1]
    return {
        "rows": rows,
        "totals": totals,
        "added": found.data.added,
        "left_pool": int(np.delete(data.units.withdrawn | data.units.excluded, data.runs.row).sum()),
        "missing": sum(totals[:3]) - len(data.completed),
        "changed_course": data.changed_course,
        "consort": picture(
            "The flow of units (CONSORT)", partial(plots.consort, found, reasons=reasons), FLOW_ROWS, FLOW_INCHES
        ),
        "picture": picture("Units by arm", partial(plots.drop_outs, found), data.arms),
    }


def _people(found: Findings) -> Section:
    found.need_units()
    traits, selected = found.traits, not np.array_equal(found.population, found.enrolled, equal_nan=True)
    names = [found.covariates[at].name for at in found.covariates_by_shift[:MOST_COVARIATES]] if selected else []
    rows = min(len(traits), MOST_TRAITS)
    return {
        "traits": traits,
        "population": len(found.population),
        "selected": selected,
        "balance": picture("The largest gaps between arms", partial(plots.balance, found), rows),
        "chosen": [picture(name, partial(plots.chosen_units, found, covariate=name)) for name in names],
    }


def _variation(found: Findings) -> Section:
    variation, contrasts, pictures = found.variation, _few(found), []
    for index, contrast in enumerate(contrasts):
        pictures.append(picture(f"{contrast}, unit by unit", partial(plots.unit_effects, found, contrast=contrast)))
        for at in variation.covariates_by_influence(index)[: MOST_COVARIATES - 1 if len(contrasts) == 1 else 1]:
            name = found.covariates[at].name
            draw = partial(plots.effect_by_covariate, found, contrast=contrast, covariate=name)
            pictures.append(picture(f"{contrast}, by {name}", draw))
    return {"pictures": pictures, "units": len(variation.values), "population": len(found.population)}


def _checks(found: Findings) -> Section:
    outcome, predicted, sd = found.left_out
    n, arms = len(outcome), found.analysis.observed.arm
    counts = np.bincount(arms)[arms]
    # The plain alternative is left out in the same way: the mean of the other outcomes in the unit's arm.
    plain = (np.bincount(arms, outcome)[arms] - outcome) / (counts - 1)
    errors = [float(np.sqrt(np.mean((outcome - guess) ** 2))) for guess in (predicted, plain)]
    inside = int(np.count_nonzero(np.abs(outcome - predicted) <= scipy.special.ndtri(0.5 + found.level / 2) * sd))
    return {
        "n": n,
        "errors": [number(error) for error in errors],
        "helps": errors[0] < 0.95 * errors[1],
        "inside": inside,
        "overconfident": scipy.special.bdtr(inside, n, found.level) < 0.01,
        "predictions": picture("Predictions against outcomes", partial(plots.leave_one_out, found)),
        "spread": picture("The size of the errors", partial(plots.prediction_errors, found)),
    }


def _methods(found: Findings) -> Section:
    design = found.design
    return {
        "covariates": [covariate.name for covariate in found.covariates],
        "model": design.model if isinstance(design.model, str) else plug_in_name(design.model),
        "described": design.outcome_model.for_estimates().description(),
        "estimated_propensity": design.estimates_propensity,
        "history": summary(found.state),
        "visits": design.visits
        and or_reason(lambda _: {"predicted": completed(analysis_set(design, found.data)).predicted}, found),
        "scored": found.data.units.score is not None,
        "pool": int(found.data.units.member.sum()),
        "settings": {name: value for name, value in design.settings().items() if value is not None},
    }


def log_section(found: Findings, individuals: bool) -> Section:
    """Unless asked for, no unit's row reaches the templates."""
    rows = queries.log_rows(found.state)
    listed = rows if individuals else []
    return {
        "entries": len(rows),
        "rows": listed[-MOST_LOG_ROWS:],
        "events": Counter(row["event"] for row in rows),
        "changes": [
            row
            for row in listed
            if row["event"] in ("amend", "correct", "discontinue", "withdraw", "exclude", "reinstate")
        ],
        "course": [row for row in rows if row["event"] in ("close_arm", "add_arm", "close")],
        "first": rows[0]["time"],
        "last": rows[-1]["time"],
        "checksum": found.state.journal.entries[-1].checksum,
    }

"""What a blinded report shows. Its template is given neither the design nor anything that is counted by arm."""

from functools import partial
from typing import Any

import numpy as np

from ace_py.data.data import STAGES
from ace_py.inference.monitoring import information_reached
from ace_py.plots.findings import Findings, traits
from ace_py.plots.people import consort
from ace_py.reports.pictures import FLOW_ROWS, picture
from ace_py.reports.tables import accrual, outcome_rows


def blind_sections(found: Findings) -> dict[str, Any]:
    data, entries, planned = found.data, found.state.journal.entries, found.design.events
    # Who took the treatment all but gives the arms away.
    names = [name for name in found.design.endpoints if name != found.design.received]
    return {
        "enrolled": len(data.runs),
        "planned_events": planned,
        "events": round(information_reached(found.design, data) * planned) if planned else None,
        "stages": dict(zip(STAGES, data.stage_counts().sum(axis=0).tolist(), strict=True)),
        "flow": picture("The flow of units", partial(consort, found, blind=True), FLOW_ROWS),
        "outcomes": outcome_rows(found, [np.ones(len(data.runs), bool)], names),
        "accrual": accrual(found, names),
        "traits": traits(found.covariates, [], found.enrolled, found.enrolled) if len(data.runs) else [],
        "entries": len(entries),
        "last": entries[-1].time,
        "checksum": entries[-1].checksum,
    }

"""What a blinded report shows. Its template is given neither the design nor anything that is counted by arm."""

from functools import partial
from typing import Any

import numpy as np

from ace_py.data.data import STAGES
from ace_py.plots.findings import Findings, traits
from ace_py.plots.people import consort
from ace_py.reports.pictures import FLOW_ROWS, picture
from ace_py.version import __version__


def blind_sections(found: Findings) -> dict[str, Any]:
    data, entries = found.data, found.state.journal.entries
    return {
        "version": __version__,
        "enrolled": len(data.runs),
        "stages": dict(zip(STAGES, data.stage_counts().sum(axis=0).tolist(), strict=True)),
        "flow": picture("The flow of units", partial(consort, found, blind=True), FLOW_ROWS),
        "outcomes": _outcomes(found),
        "traits": traits(found.covariates, [], found.enrolled, found.enrolled) if len(data.runs) else [],
        "entries": len(entries),
        "last": entries[-1].time,
        "checksum": entries[-1].checksum,
    }


def _outcomes(found: Findings) -> list[dict[str, Any]]:
    """Each column's mean and standard deviation; or its share, of each level or of yes."""
    data, summaries = found.data, []
    for outcome, endpoint in enumerate(found.design.endpoints.values()):
        family, results = endpoint.family, data.values(outcome=outcome)[data.known(outcome)]
        for place, values in enumerate(results.T if len(results) else ()):
            name, column, n = endpoint.columns[place], family.columns[place], len(values)
            if place == 0 and "horizon" in family.settings:
                name += " (time followed, with or without the event)"
            if family.levels:
                summaries += [
                    {"name": f"{name}: {level}", "n": n, "mean": np.mean(values == code), "sd": None}
                    for code, level in enumerate(family.levels)
                ]
            elif column not in family.optional or values.any():
                is_share = family.reads_truths or column in family.flags
                sd = None if is_share else values.std(ddof=1) if n > 1 else np.nan
                summaries.append({"name": name, "n": n, "mean": values.mean(), "sd": sd})
    return summaries

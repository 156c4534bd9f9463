"""One replication of Scenarios 2A and 2B, beside the authors' unmodified scripts."""

from time import process_time

import ace_py as ace
from ace_py.paper.franke import paper_sizes
from benchmarks.markdown import table
from benchmarks.r_peer import authors_seconds
from validation.oracles import paper_case

TITLE = "Beside the authors' scripts"
CELLS = {"2A": ("pool", "ate", 4, 60), "2B, ATTE": ("observed", "atte", 2, 15)}
"""The scenario and estimand, then how many replications are averaged: theirs, and ours."""
MODELS = {"joint": "defaults", "paper": '`model="paper"`'}


def _our_seconds(scenario, estimand, model, replications):
    def run(count):
        n = paper_sizes(scenario, estimand)[0]
        settings = {"estimand": estimand, "model": model, "methods": "ace", "seed": 1, "jobs": 1}
        ace.simulate("franke", scenario, n=n, replications=count, **settings)

    run(1)  # Imports are not timed, on either side.
    start = process_time()
    run(replications)
    return (process_time() - start) / replications


def section():
    rows = []
    for cell, (scenario, estimand, their_count, our_count) in CELLS.items():
        theirs = authors_seconds(paper_case(scenario, "ace", estimand), their_count)
        for model, label in MODELS.items():
            ours = _our_seconds(scenario, estimand, model, our_count)
            times = (f"{theirs:.2f} ({their_count})", f"{ours:.3f} ({our_count})")
            rows.append((cell, label, *times, f"{theirs / ours:.0f}x"))
    return (
        "CPU seconds on one thread for one replication at the paper's sizes, with its final estimate: `Simulation2_VR` "
        "from the checkout in `ACE_AUTHORS_DIR`, and `ace.simulate`. Brackets give the replications averaged."
        f"\n\n{table(['Cell', 'Our model', 'Scripts', 'ACE', 'Faster'], rows)}"
    )

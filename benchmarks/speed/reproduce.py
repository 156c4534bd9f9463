"""The whole of `ace reproduce`, beside the authors' unmodified scripts."""

from time import process_time

import ace_py as ace
from ace_py.paper.reproduce import PAPER
from benchmarks.markdown import table
from benchmarks.r_peer import authors_seconds
from validation.oracles import FUNCTIONS, paper_case

TITLE = "Reproducing the paper"
REPLICATIONS = 50


def section():
    theirs = 0.0
    for (scenario, estimand), methods in PAPER.items():
        for method in methods:
            ran_as = "pool" if (scenario, method) == ("arrivals", "random") else scenario
            if (ran_as, method) in FUNCTIONS:
                theirs += REPLICATIONS * authors_seconds(paper_case(ran_as, method, estimand), 1)
    start = process_time()
    records = ace.reproduce(REPLICATIONS, jobs=1).records()
    ours = process_time() - start
    verdicts = [record["verdict"] for record in records if "verdict" in record]
    return (
        f"CPU minutes on one thread. Ours is the whole run; the scripts' is one replication of each cell, "
        f"times {REPLICATIONS}.\n\n"
        + table(["Scripts", "ACE", "Faster"], [[f"{theirs / 60:.0f}", f"{ours / 60:.1f}", f"{theirs / ours:.0f}x"]])
        + f"\n\nAgainst a rerun of the scripts, {verdicts.count('agrees')} of that run's {len(verdicts)} cells agree "
        f"with it, {verdicts.count('better')} are better and {verdicts.count('worse')} are worse."
    )

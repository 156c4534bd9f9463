"""The randomisation test, beside version 0.1.0's."""

import os
import subprocess
import sys

from ace_py.inference.randomisation import DRAWS, LEAST_AS_EXTREME
from benchmarks.markdown import table
from benchmarks.runner import ROOT, scratch, section, sized

RELEASE = "a7093ea"
"""The commit of version 0.1.0."""
REPLAYS = sized({200: 12, 2000: 2}, {120: 1})
"""How many are timed, for each number of outcomes."""
TIMED = """
import sys, time, numpy as np, pandas as pd, ace_py as ace
n, replays, today = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3] == "today"
rng, study = np.random.default_rng(1), ace.Study(ace.Design("arrivals"), seed=1)
for first in range(0, n, 20):
    units = pd.DataFrame(rng.normal(size=(20, 5))).add_prefix("x").assign(id=range(first, first + 20))
    asked = study.ask(arrivals=units)
    study.tell(asked.assign(outcome=np.sin(units.x0) + 2 * (asked.arm == "treatment") + rng.normal(size=20)))
import joblib, scipy.stats, tqdm  # Imports are not timed.
start = time.process_time()
if today:  # Each does all that a test does but for the replays.
    assert study.randomisation_test(jobs=1).draws == 0
else:
    study.estimate(estimator="aipw")
middle = time.process_time()
assert study.randomisation_test(replays, **{"jobs": 1} if today else {}).draws == replays
print(middle - start, time.process_time() - middle)
"""


def _start(folder, *arguments):
    environment = os.environ | {"PYTHONPATH": str(folder), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", TIMED, *map(str, arguments)]
    return subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True)


def _cost(process, replays):
    """The seconds for a test without its replays, and for each replay."""
    fixed, whole = map(float, process.communicate()[0].split())
    return fixed, (whole - fixed) / replays


@section("randomisation", "The randomisation test")
def randomisation():
    # With no effect, the study's rank among the first k replays is uniform, which gives the chance of another.
    with_no_effect = sum(min(LEAST_AS_EXTREME / (made + 1), 1) for made in range(DRAWS))
    rows = []
    with scratch() as folder:
        archive = subprocess.run(["git", "archive", RELEASE, "ace_py"], cwd=ROOT, check=True, stdout=subprocess.PIPE)
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        for n, replays in REPLAYS.items():
            released, today = _start(folder, n, replays, "released"), _start(ROOT, n, replays, "today")
            # One more replay, with the study's own coins, checks that the test is exact.
            (old_fixed, old), (fixed, each) = _cost(released, replays), _cost(today, replays + 1)
            theirs = old_fixed + DRAWS * old
            ours = (fixed + count * each for count in (0, DRAWS + 1, with_no_effect + 1))
            tests = (f"{seconds:.2f} ({theirs / seconds:,.1f}x)" for seconds in ours)
            rows.append([f"{n:,}", replays, f"{old:.3f}", f"{each:.3f}", f"{theirs:.1f}", *tests])
    header = ["Outcomes", "Replays timed", "A replay, 0.1.0", "A replay", "The test, 0.1.0"]
    return (
        "These are CPU seconds in one process, for arrivals with 5 covariates that come in batches of 20. The two "
        "versions run at the same time. A plain effect, here of two standard deviations of the noise, needs no replay, "
        "and that test is timed whole. The other times are worked out from a test of a few replays. An effect that is "
        f"significant but not plain needs all {DRAWS} replays, which version 0.1.0 always makes. With no effect the "
        f"test stops after {with_no_effect:.0f} on average. Brackets give how much faster it is. By default, the "
        "replays of a slow test are also shared among all the cores.\n\n"
        + table([*header, "With a plain effect", "With a significant one", "With none"], rows)
    )

"""All the checks against one oracle."""

from collections.abc import Iterator

from tqdm import tqdm

from ace_py.gp.linalg import one_thread
from validation.bandits import check_bandits
from validation.checks import Check
from validation.fits import check_fits
from validation.oracles import Authors, Oracle, Reference
from validation.replay import check_choices, check_values
from validation.runs import Run
from validation.scripts import check_mirror, check_spread


def check_run(run: Run) -> Iterator[Check]:
    yield from check_values(run)
    yield from check_choices(run)
    yield from check_fits(run)
    if run.case.method == "space-filling":
        yield check_spread(run)


def check_oracle(oracle: Oracle) -> list[Check]:
    with one_thread():
        cases = tqdm(oracle.cases(), oracle.name, unit="run", leave=False, disable=None)
        checks = [check for case in cases for check in check_run(oracle.run(case))]
        if isinstance(oracle, Reference):
            checks += check_bandits(20 if oracle.quick else 120)
        if isinstance(oracle, Authors):
            checks += check_mirror(oracle.script)
    return checks

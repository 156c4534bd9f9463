import json
from dataclasses import replace

import pytest

import ace_py as ace

SMALL = {"n": 12, "replications": 6, "jobs": 1}
LINE = ace.Problem(lambda rng, size: rng.normal(size=(size, 2)), lambda x: x[:, :1] + [0, 1], 0.5, pool_size=30)


class Counted:
    """Counts the replications that it takes part in, and may interrupt one."""

    fingerprint = "counted"  # Its count is no part of what it is.

    def __init__(self, stop_at=None, sign=1):
        self.replications, self.stop_at, self.sign = 0, stop_at, sign

    def __call__(self, posterior, context):
        self.replications += context.step == SMALL["n"] - 1
        if self.replications == self.stop_at:
            raise KeyboardInterrupt
        return self.sign * posterior.variance


@pytest.fixture
def saved(tmp_path):
    """A run with a drawn seed, interrupted in its fifth replication."""
    path = tmp_path / "saved.jsonl"
    with pytest.raises(KeyboardInterrupt):
        ace.simulate(LINE, "pool", methods=Counted(stop_at=5), resume=path, **SMALL)
    return path


def test_an_interrupted_run_resumes_to_the_same_results(saved):
    method = Counted()
    resumed = ace.simulate(LINE, "pool", methods=method, resume=saved, **SMALL)
    assert method.replications == 2 + 1  # The two that were left, and one to check that nothing changed.
    assert resumed.records() == ace.simulate(LINE, "pool", methods=Counted(), seed=resumed.seed, **SMALL).records()
    assert len([json.loads(line) for line in saved.read_text().splitlines()]) == 1 + 6


def test_a_half_written_last_line_is_run_again(saved):
    saved.write_bytes(saved.read_bytes()[:-20])
    method = Counted()
    ace.simulate(LINE, "pool", methods=method, resume=saved, **SMALL)
    assert method.replications == 3 + 1
    assert len([json.loads(line) for line in saved.read_text().splitlines()]) == 1 + 6


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n": 13}, "n was 12, and is now 13"),
        ({"seed": 2**40}, "seed was"),
        ({"floor": 0}, "floor was 0.2"),
        ({"methods": "ace"}, "method was"),
        ({"methods": [Counted(), "ace"]}, "holds 1 methods"),
        ({"problem": replace(LINE, noise=0.6)}, "units or outcomes differ"),
        ({"methods": Counted(sign=-1)}, "now gives another result"),
    ],
)
def test_other_settings_or_code_are_refused_and_nothing_is_lost(saved, changes, message):
    before = saved.read_bytes()
    with pytest.raises(ace.AceError, match=f"Cannot resume.*{message}"):
        ace.simulate(**{"problem": LINE, "scenario": "pool", "methods": Counted(), "resume": saved, **SMALL, **changes})
    assert saved.read_bytes() == before


@pytest.mark.parametrize("text", ["id,age\n1,2", '{"format": "other"}\n', "[]\n"])
def test_some_other_file_is_left_alone(tmp_path, text):
    (path := tmp_path / "other").write_text(text)
    with pytest.raises(ace.AceError, match="not a file of saved replications"):
        ace.simulate(LINE, "pool", resume=path, seed=1, **SMALL)
    assert path.read_text() == text


def test_bandits_that_run_together_resume_too(tmp_path):
    first, second = (ace.simulate("gaussian:0,1", "bandit", resume=tmp_path / "s", **SMALL | {"n": 30}) for _ in "12")
    assert first.records() == second.records()
    assert (first.runs[0].curves().picks_best == second.runs[0].curves().picks_best).all()

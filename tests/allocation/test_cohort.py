"""A whole batch assigned at once."""

import hashlib
import json
import sqlite3
from collections import Counter
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import ace_py as ace
from ace_py.allocation import cohort
from ace_py.allocation.base import Proposal
from ace_py.allocation.engine import Engine
from ace_py.data.tables import Units
from ace_py.study.events import State
from tests.helpers import is_repeated, record, replay


def arms_of(x, seed, stratum=None, **settings):
    engine = Engine.start(ace.Design("arrivals", method="cohort", **settings), seed, Units(x, stratum=stratum))
    return np.array([decision.arm for decision in engine.decide_all(range(len(x)))])


def table(n, columns=3):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(n, columns))).add_prefix("x").assign(id=range(n))


@pytest.mark.parametrize(("ratio", "n"), [((1, 1), 60), ((1, 2), 31), ((3, 7), 24), ((2, 1, 1), 43), ((1, 1), 1100)])
def test_counts_are_exact_overall_and_in_each_stratum(ratio, n):
    rng, shares = np.random.default_rng(n), np.array(ratio) / sum(ratio)
    x, stratum = rng.normal(size=(n, 2)), rng.integers(5, size=n)
    for seed in range(1 if n > cohort.PART else 8):
        arms = arms_of(x, seed, stratum, ratio=ratio, arms=list("abc")[: len(ratio)], strata=["s"])
        for rows in [np.ones(n, bool), *(stratum == each for each in range(5))]:
            assert np.abs(np.bincount(arms[rows], minlength=len(ratio)) - rows.sum() * shares).max() < 1 - 1e-9


def test_every_unit_has_the_ratios_chance_however_odd_it_is():
    x = np.random.default_rng(0).exponential(size=(14, 2)) ** 2
    draws = np.array([arms_of(x, seed, ratio=(1, 2)) for seed in range(400)])
    assert np.abs(draws.mean(axis=0) - 2 / 3).max() < 3.5 * (2 / 9 / 400) ** 0.5
    assert len(set(map(bytes, draws))) > 100  # Enough different splits for a randomisation test.


def test_curves_and_interactions_are_balanced():
    x = np.random.default_rng(0).normal(size=(80, 3))
    terms = np.column_stack([x[:, 0], x[:, 1] ** 2, x[:, 0] * x[:, 2], np.sin(2 * x[:, 1])])
    gaps = np.array([(2 * arms_of(x, seed) - 1) @ terms / 40 for seed in range(100)])
    assert ((gaps**2).mean(axis=0) / (terms.var(axis=0) / 20) < [0.02, 0.15, 0.15, 0.5]).all()


def test_a_later_wave_is_balanced_on_what_earlier_outcomes_showed():
    x = np.random.default_rng(0).normal(size=(120, 40))

    def gap(seed, told):
        engine = Engine.start(ace.Design("arrivals", method="cohort"), seed, Units(x))
        for decision in engine.decide_all(range(80)) if told else ():
            record(engine.data, decision.row, 3 * x[decision.row, 0] + np.sin(50 * decision.row))
        return (2 * np.array([decision.arm for decision in engine.decide_all(range(80, 120))]) - 1) @ x[80:, 0]

    informed, blind = (np.mean([gap(seed, told) ** 2 for seed in range(8)]) for told in (True, False))
    assert informed < 0.25 * blind


def test_the_units_chosen_from_a_pool_are_like_it():
    pool = table(400)
    study = ace.Study(ace.Design("pool", method="cohort"), pool=pool, seed=1)
    batch = study.ask(40)
    chosen = pool.set_index("id").loc[batch["id"].astype(int)]
    assert Counter(batch["arm"]) == {"control": 20, "treatment": 20}
    assert (chosen.mean() - pool.mean()[chosen.columns]).abs().max() < 0.3 / 40**0.5
    assert not set(study.ask(360)["id"]) & set(batch["id"]) and study.verify().recomputed == 400


def test_the_randomisation_test_draws_each_cohort_whole_again(tmp_path):
    people, study = table(40), ace.Study(ace.Design("arrivals", method="cohort"), path=tmp_path / "a.ace")
    for wave in (people[:24], people[24:]):
        treated = study.ask(arrivals=wave)["arm"] == "treatment"
        study.tell(wave[["id"]].assign(outcome=wave.x0 + 50 * treated))
    study = ace.Study.open(tmp_path / "a.ace")
    data = study.engine.data
    assert is_repeated(study)
    for seed in range(5):
        other = replay(study, seed).runs.arm
        assert (other[:24].sum(), other[24:40].sum()) == (12, 8) and not np.array_equal(other, data.runs.arm)
    assert study.randomisation_test(draws=19).exact and study.verify().recomputed == 40


@pytest.mark.parametrize("part", ["arm_of_slot", "balanced_slots"])
def test_verify_finds_a_cohort_that_was_not_drawn_by_the_design(part, monkeypatch):
    study, honest = ace.Study(ace.Design("arrivals", method="cohort"), seed=1), getattr(cohort, part)

    def two_swapped(*arguments):
        found = honest(*arguments).copy()
        found[[np.flatnonzero(found == 0)[-1], np.flatnonzero(found == 1)[-1]]] = 1, 0
        return found

    with monkeypatch.context() as patch:
        patch.setattr(cohort, part, two_swapped)
        study.ask(arrivals=table(20))
    assert "was not drawn by the design" in study.verify().problem


def test_a_simulated_cohort_is_everyone_at_each_look():
    found = ace.simulate("linear", "arrivals", methods="cohort", ratio=(1, 2), n=30, looks=[21], replications=2, jobs=1)
    for replication in found.runs[0].replications:
        assert (sum(replication.looks[0].assigned[1]), replication.arms.sum()) == (14, 20)


@pytest.mark.parametrize("cluster", [None, "pair"])
def test_a_first_wave_is_balanced_on_what_a_history_showed(cluster):
    everyone = table(360, columns=30).eval("outcome = 3 * x0 + sin(50 * id)")
    history, wave = everyone[60:].drop(columns="id"), everyone[:60].drop(columns="outcome").eval("pair = id // 2")
    design = ace.Design("arrivals", method="cohort", cluster=cluster, covariates=list(history)[:-1])

    def gap(seed, informed):
        study = ace.Study(design, seed=seed)
        if informed:
            study.add_history(history)
        return wave.x0.groupby(study.ask(arrivals=wave)["arm"]).mean().diff().iloc[1]

    informed, blind = (np.mean([gap(seed, each) ** 2 for seed in range(6)]) for each in (True, False))
    assert informed < 0.25 * blind


def test_a_cohort_can_be_audited_from_the_file_alone(tmp_path):
    ace.Study(ace.Design("arrivals", method="cohort", ratio=(1, 2)), path=tmp_path / "a.ace").ask(arrivals=table(12))
    with closing(sqlite3.connect(tmp_path / "a.ace")) as file:
        entries = [json.loads(body) for (body,) in file.execute("SELECT body FROM journal WHERE kind = 'assign'")]
    digest = hashlib.sha256(f"{int(entries[0]['seed'], 16)}/0/arm".encode()).digest()
    turn = int((int.from_bytes(digest, "big") >> 203) / 2**53 * 3)
    assert entries[0]["together"] == 12
    assert [entry["arm"] for entry in entries] == [[1, 0, 1][(entry["slot"] + turn) % 3] for entry in entries]


def test_verify_checks_a_plug_ins_joint_draw():
    class Pairs(ace.Allocator):
        def propose(self, request):
            arms = request.rng().permutation(2).tolist()
            return [Proposal(row, np.full(2, 0.5), arm=arm) for row, arm in zip(request.rows, arms, strict=False)]

        def scores(self, request, rows):
            return np.ones((len(rows), 2))

    study = ace.Study(ace.Design("arrivals", method=Pairs()), seed=1)
    study.ask(arrivals=table(21))
    assert study.verify().recomputed == 21


def test_a_claim_of_a_joint_draw_hides_nothing_from_verify(monkeypatch):
    study, write = ace.Study(ace.Design("arrivals", method="minimisation"), seed=1), State.write_event
    with monkeypatch.context() as patch:
        patch.setattr(State, "write_event", lambda *arguments, **fields: write(*arguments, **fields, together=5))
        study.ask(arrivals=table(5))
    assert "logged as a joint draw" in study.verify().problem

import copy

import numpy as np
import pytest

import ace_py as ace
from ace_py.allocation.base import Ranking
from ace_py.allocation.coin import draw_arm
from ace_py.gp.posterior import Posterior
from ace_py.study import journal
from ace_py.study.journal import dump_entries, load_entries

LAST = 32


def forged(study, change):
    """The study with its entries changed, and checksums that hide it."""
    rewritten = journal.Journal()
    for entry in load_entries(study.dump()):
        fields = copy.deepcopy(entry.fields)
        change(entry.number, fields)
        rewritten.append(entry.kind, fields, entry.data)
    return ace.Study.load(dump_entries(rewritten.entries))


def test_an_honest_study_verifies(running):
    found = running.verify()
    assert found and (found.entries, found.decisions, found.recomputed) == (LAST, 16, 16)


def test_the_first_swapped_arm_is_reported(running):
    def swap(number, fields):
        if number in (9, 12):
            fields["arm"] = 1 - fields["arm"]

    found = forged(running, swap).verify()
    assert not found and found.failed_entry == 9 and "the seed draws" in str(found)


def lean(number, fields):
    if number == LAST:
        fields["probabilities"] = [0.35, 0.65]
        fields["arm"] = draw_arm(1, fields["step"], fields["probabilities"])


def test_probabilities_that_the_design_did_not_give_are_reported(running):
    found = forged(running, lean).verify()
    assert found.failed_entry == LAST and "but the design gives" in found.problem


def test_a_unit_that_the_design_did_not_choose_is_reported(running):
    id = running.scores().sum(axis=1).idxmin()

    def favour(number, fields):
        if number == LAST:
            fields.update(id=id, row=running.ids.index(id))

    assert "but the design chooses" in forged(running, favour).verify().problem


def test_an_outcome_changed_behind_a_decision_is_reported(running):
    def nudge(number, fields):
        if number == 20:
            fields["outcome"] += 0.001

    assert forged(running, nudge).verify().failed_entry == 31


def test_after_an_upgrade_old_draws_are_checked_and_the_study_goes_on(running, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(journal, "__version__", "0.3.0a1")
        old = forged(running, lean)
        swapped = forged(running, lambda number, fields: number == 9 and fields.update(arm=1 - fields["arm"]))
    old.ask(2)
    found = old.verify()
    assert found and (found.decisions, found.recomputed) == (18, 2)
    assert swapped.verify().failed_entry == 9


def test_an_open_handle_verifies_the_file_and_not_its_memory(running, path):
    path.write_bytes(path.read_bytes().replace(b'"step":3', b'"step":4'))
    with pytest.raises(ace.AceError, match="entry 6 does not match"):
        running.verify()


def noise_free(scenario, slope, reopen):
    """Such outcomes leave variances so small that rounding orders the candidates."""
    x = np.random.default_rng(0).random(200)
    study = ace.Study(ace.Design(scenario), pool={"id": range(200), "x": x}, seed=0)
    for _ in range(22):
        study = ace.Study.load(study.dump()) if reopen else study
        batch = study.ask(2)
        rows = batch.id.astype(int)
        arms = batch.get("arm", np.where(rows % 2, "treatment", "control"))
        study.tell(batch.assign(arm=arms, outcome=slope * (x[rows] + 2 * (arms == "treatment"))))
    return study


@pytest.mark.parametrize(("scenario", "slope"), [("pool", 1), ("pool", 0), ("observed", 0)])
def test_outcomes_without_noise_give_the_same_study_when_it_is_reopened(scenario, slope):
    straight, reopened = (noise_free(scenario, slope, reopen) for reopen in (False, True))
    assert straight.log().drop(columns="time").equals(reopened.log().drop(columns="time"))
    assert reopened.verify()


def test_a_study_without_noise_verifies_although_it_was_rounded_otherwise(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Ranking, "is_close", lambda _: False)
        study = noise_free("pool", 1, reopen=False)
    assert study.verify()


def test_a_study_verifies_although_the_replay_is_rounded_worse_than_it_knows(monkeypatch):
    study, exact = noise_free("pool", 1, reopen=False), Posterior.condition_on_candidate

    def rough(posterior, *arguments):
        exact(posterior, *arguments)
        posterior._with_target[..., ::2] *= 2

    monkeypatch.setattr(Posterior, "condition_on_candidate", rough)
    assert study.verify()


def test_identical_units_with_ordinary_noise_are_no_close_call():
    rng = np.random.default_rng(0)
    age = rng.integers(20, 28, 400)
    study = ace.Study(ace.Design("pool"), pool={"id": range(400), "age": age}, seed=0)
    batch = study.ask(200)
    study.tell(batch.assign(outcome=age[batch.id.astype(int)] + rng.normal(size=200)))
    contest = study.engine.repeatable_proposals()[0].ranking
    assert np.isclose(contest.unit_scores, contest.unit_scores.max(), rtol=1e-12).sum() > 1
    assert not contest.is_close()

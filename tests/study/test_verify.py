import copy

import pytest

import ace_py as ace
from ace_py.decisions.coin import draw_arm
from ace_py.storage import journal
from ace_py.storage.entry import dump_entries, load_entries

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
        patch.setattr(journal, "__version__", "0.0.1")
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

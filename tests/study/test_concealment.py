"""Nothing in a stored study foretells a draw, unless it was given a seed."""

import shutil

import pytest

import ace_py as ace
from tests.study.test_verify import forged


def copies(path, design, **options):
    ace.Study(design, path=path, **options)
    return ace.Study.open(path), ace.Study.open(shutil.copy(path, path.with_name("copy.ace")))


def test_two_copies_toss_different_coins_and_both_verify(path):
    first, second = copies(path, ace.Design("bandit", better="higher"))
    assert list(first.ask(80).arm) != list(second.ask(80).arm)
    assert first.seed is None
    assert ace.Study.open(path).verify().recomputed == second.verify().recomputed == 80


@pytest.mark.parametrize("scenario", ["pool", "observed"])
def test_two_copies_choose_different_units(path, people, results, scenario):
    first, second = copies(path, ace.Design(scenario), pool=people(60))
    batch = first.ask(16)
    assert list(batch.id) != list(second.ask(16).id)
    first.tell(results(batch))
    first.ask(3)
    assert ace.Study.open(path).verify().recomputed == 19


def test_a_given_seed_repeats(path):
    design = ace.Design("bandit", better="higher")
    first, second = copies(path, design, seed=3)
    assert first.ask(40).equals(second.ask(40))


def test_the_text_of_a_study_in_memory_foretells_no_draw():
    study = ace.Study(ace.Design("bandit", better="higher"))
    copy = ace.Study.load(study.dump())
    assert list(copy.ask(80).arm) != list(study.ask(80).arm) and study.verify()


def test_a_concealed_draw_is_checked(path):
    study = ace.Study(ace.Design("bandit", better="higher"), path=path)
    study.ask(10)
    swapped = forged(study, lambda number, fields: number == 9 and fields.update(arm=1 - fields["arm"]))
    assert swapped.verify().failed_entry == 9
    assert "no seed" in forged(study, lambda number, fields: number == 9 and fields.pop("seed")).verify().problem


def test_the_randomisation_test_replays_the_logged_draws(path, people, results):
    study = ace.Study(ace.Design("arrivals", method="minimisation"), path=path)
    study.tell(results(study.ask(arrivals=people(30))))
    assert ace.Study.open(path).randomisation_test(3).exact


def test_each_entry_names_who_made_it(path, monkeypatch):
    monkeypatch.setenv("ACE_USER", "statistician")
    study = ace.Study(ace.Design("bandit", better="higher"), path=path)
    monkeypatch.setenv("ACE_USER", "pharmacy")
    study.ask()
    assert list(study.log().by) == ["statistician", "pharmacy", "pharmacy"]

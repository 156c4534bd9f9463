import io
import re
import sys
import threading

import pytest

import ace_py as ace
from ace_py import progress


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self._written = threading.Condition()

    def isatty(self):
        return True

    def write(self, text):
        with self._written:
            self._written.notify_all()
            return super().write(text)

    def shows(self, pattern):
        with self._written:
            return bool(self._written.wait_for(lambda: re.search(pattern, self.getvalue()), 15))


def attach(monkeypatch, stream, quiet):
    for name in ("stderr", "__stderr__"):
        monkeypatch.setattr(sys, name, stream)
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet)
    monkeypatch.setattr(progress, "REDRAWN_SECONDS", 0.01)
    return stream


def test_a_slow_ask_and_verify_count_their_work(monkeypatch):
    terminal, awaited = attach(monkeypatch, Terminal(), 0), [r"Assigning: 2 of 3 \[\d\d:\d\d\]"]

    def slow(posterior, context):
        assert context.step < 2 or terminal.shows(awaited[-1])
        return posterior.variance

    study = ace.Study(ace.Design("pool", method=slow, warmup=0), pool={"id": range(9), "x": range(9)}, seed=1)
    study.ask(3)
    assert terminal.shows(awaited[-1])
    awaited.append(r"Verifying the journal: \d of 5")
    assert study.verify() and terminal.shows(awaited[-1])


def test_the_line_is_cleared_after_an_error(monkeypatch):
    terminal = attach(monkeypatch, Terminal(), 0)
    with pytest.raises(ZeroDivisionError), progress.working("Outer"), progress.working("Inner"):
        assert terminal.shows("Outer")
        raise ZeroDivisionError
    assert re.search(r"\r +\r$", terminal.getvalue())


def test_quick_work_shows_nothing(monkeypatch):
    terminal = attach(monkeypatch, Terminal(), 600)
    with progress.working("Quick"):
        pass
    assert terminal.getvalue() == ""


def test_nothing_is_drawn_away_from_a_terminal(monkeypatch):
    attach(monkeypatch, io.StringIO(), 0)
    before = set(threading.enumerate())
    with progress.working("Logged"):
        assert set(threading.enumerate()) == before

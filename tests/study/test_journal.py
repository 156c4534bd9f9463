import multiprocessing
import os
import resource
import shutil
import sqlite3
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path, PurePosixPath, PureWindowsPath

import pytest

import ace_py as ace
from ace_py.study import journal as storage
from ace_py.tables.export import write_whole
from benchmarks.kills import survive

POOL = {"id": range(300), "x": [(number * 37) % 101 for number in range(300)]}
NOBODY = 65534

FORMAT_1 = Path(__file__).parents[1] / "storage" / "format_1.ace"


@pytest.fixture
def study(tmp_path):
    return ace.Study(ace.Design("pool"), pool=POOL, seed=1, path=tmp_path / "a trial #1?%.ace")


def test_a_file_of_format_1_opens_verifies_and_goes_on(tmp_path):
    study = ace.Study.open(shutil.copy(FORMAT_1, tmp_path))
    status = study.status()
    assert (status.units, status.completed, status.pending, status.withdrawn, status.added) == (24, 12, 2, 1, 1)
    assert study.seed is None
    assert study.covariates().loc["007"].tolist() == [20, "None", "yes"]
    assert study.log().query("event == 'amend'").reason.tolist() == ["slipped decimal point"]
    study.ask(2)
    found = study.verify()
    assert found and (found.decisions, found.recomputed) == (16, 2)


def format_of(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


def test_a_file_of_format_1_is_marked_by_its_first_write_alone(tmp_path):
    path = Path(shutil.copy(FORMAT_1, tmp_path))
    before, study = path.read_bytes(), ace.Study.open(path)
    assert study.verify() and study.status() and study.estimate()
    with pytest.raises(ace.AceError):
        study.tell({"id": ["nobody"], "outcome": [1]})
    with storage.FileJournal(path).transaction(write=True):
        pass
    journal = storage.FileJournal(path)
    with files_limited_to(len(before)), pytest.raises(ace.AceError, match="disk is full"), journal.transaction(True):
        journal.append("pool", {}, bytes(100_000))
    assert path.read_bytes() == before and format_of(path) == 1
    study.ask()
    assert format_of(path) == 3


def test_new_files_and_dumps_are_format_3_and_later_formats_are_refused(study):
    lines = study.dump().splitlines(keepends=True)
    assert format_of(study.path) == 3 and {line[0] for line in lines} == {"3"}
    with pytest.raises(ace.AceError, match=r"in format 4.*Upgrade ACE"):
        ace.Study.load("".join("4" + line[1:] for line in lines))
    with closing(sqlite3.connect(study.path)) as database:
        database.execute("PRAGMA user_version = 4")
    with pytest.raises(ace.AceError, match=r"in format 4.*Upgrade ACE"):
        ace.Study.open(study.path)


def test_a_dump_of_format_1_loads_whole_and_can_be_continued():
    stored = ace.Study.open(FORMAT_1)
    text = "".join("1" + line[1:] for line in stored.dump().splitlines(keepends=True))
    loaded = ace.Study.load(text)
    assert loaded.log().equals(stored.log())
    loaded.ask()
    assert ace.Study.load(text + loaded.dump(stored.entries)).log().equals(loaded.log())


@pytest.mark.parametrize(
    ("path", "address"),
    [
        (PureWindowsPath(r"\\server\share\a trial.ace"), "file:////server/share/a%20trial.ace?mode=rw"),
        (PureWindowsPath(r"C:\trials\#1.ace"), "file:///C:/trials/%231.ace?mode=rw"),
        (PurePosixPath("/trials/é?.ace"), "file:///trials/%C3%A9%3F.ace?mode=rw"),
    ],
)
def test_the_address_of_a_file_names_no_host(path, address):
    assert storage._address(path) == address


def test_a_path_that_starts_like_a_network_path_opens(study):
    assert ace.Study.open(f"/{study.path}").entries == study.entries


def test_an_unknown_error_is_not_called_damage(study, monkeypatch):
    monkeypatch.setattr(storage, "_address", lambda path: f"{path.as_uri()}?mode=unheard")
    with pytest.raises(ace.AceError, match="no such access mode") as refusal:
        study.status()
    assert "damage" not in str(refusal.value).replace(str(study.path), "")


def test_a_file_is_replaced_wholly_or_not_at_all(tmp_path):
    target, link = tmp_path / "page.html", tmp_path / "link.html"
    write_whole(target, b"first")
    target.chmod(0o600)
    link.symlink_to(target)
    with files_limited_to(10), pytest.raises(ace.AceError, match="Cannot write"):
        write_whole(link, bytes(100))
    assert target.read_bytes() == b"first" and set(tmp_path.iterdir()) == {target, link}
    write_whole(link, b"second")
    assert target.read_bytes() == b"second" and link.is_symlink() and target.stat().st_mode & 0o777 == 0o600


def test_a_file_is_never_overwritten(study):
    before = study.path.read_bytes()
    with pytest.raises(ace.AceError, match="never overwrites"):
        ace.Study(ace.Design("arrivals"), path=study.path)
    with pytest.raises(ace.AceError, match="never overwrites"):
        storage.FileJournal.create(study.path, [])
    assert study.path.read_bytes() == before


def test_opening_a_missing_file_creates_nothing(tmp_path):
    with pytest.raises(ace.AceError, match="There is no study at"):
        ace.Study.open(tmp_path / "absent.ace")
    assert not list(tmp_path.iterdir())


def test_opening_imports_nothing_that_the_file_names(tmp_path, monkeypatch):
    def method(posterior, context):
        raise AssertionError

    method.__name__ = "planted"
    ace.Study(ace.Design("pool", method=method), pool=POOL, path=tmp_path / "s.ace")
    (tmp_path / "planted.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    assert ace.Study.open(tmp_path / "s.ace").status().method == "planted"


def test_the_file_refuses_changes_to_the_past(study):
    with closing(sqlite3.connect(study.path)) as database, pytest.raises(sqlite3.IntegrityError, match="append-only"):
        database.execute("DELETE FROM journal WHERE number = 2")


def test_values_stored_in_parts_come_back_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "PART_BYTES", 100)
    ace.Study(ace.Design("pool"), pool=POOL, path=tmp_path / "s.ace")
    assert ace.Study.open(tmp_path / "s.ace").covariates().x.tolist() == POOL["x"]


def test_a_handle_notices_that_its_file_was_replaced(study, tmp_path):
    backup = shutil.copy(study.path, tmp_path / "backup.ace")
    study.ask()
    os.replace(backup, study.path)
    with pytest.raises(ace.AceError, match="was replaced"):
        study.ask()


@contextmanager
def files_limited_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_is_a_clear_error_and_loses_nothing(study, tmp_path):
    twin = study.at(study.entries)
    with files_limited_to(study.path.stat().st_size), pytest.raises(ace.AceError, match="disk is full"):
        study.ask(60)
    with files_limited_to(5000), pytest.raises(ace.AceError, match="disk is full"):
        ace.Study(ace.Design("pool"), pool=POOL, path=tmp_path / "second.ace")
    assert study.ask(60).equals(twin.ask(60))
    assert list(tmp_path.iterdir()) == [study.path]


def test_a_failure_after_the_commit_does_not_claim_that_nothing_was_recorded(study, monkeypatch):
    commit, twin = storage.commit, study.at(study.entries)

    def commit_but_fail_to_sync_the_folder(database, entries):
        commit(database, entries)
        error = sqlite3.OperationalError("disk I/O error")
        error.sqlite_errorcode = sqlite3.SQLITE_IOERR_DIR_FSYNC
        raise error

    with monkeypatch.context() as patch, pytest.raises(ace.AceError, match="may have been recorded: check the log"):
        patch.setattr(storage, "commit", commit_but_fail_to_sync_the_folder)
        study.ask()
    assert study.log().id.iloc[-1] == twin.ask().id[0]
    assert study.ask().equals(twin.ask())


def test_a_read_only_file_can_be_read_but_not_asked(study):
    study.at(study.entries).ask()  # Imports what asking needs, while the user may still read it.
    user = os.geteuid()
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        path = Path(shutil.copy(study.path, folder))
        path.chmod(0o444)
        os.seteuid(user or NOBODY)  # Permissions do not bind root.
        try:
            protected = ace.Study.open(path)
            with pytest.raises(ace.AceError, match="read-only"):
                protected.ask()
            assert protected.entries == 2
        finally:
            os.seteuid(user)


def test_a_call_waits_for_a_lock_and_gives_up_in_the_end(study, monkeypatch):
    with closing(sqlite3.connect(study.path, isolation_level=None, check_same_thread=False)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with monkeypatch.context() as patch, pytest.raises(ace.AceError, match="locked by another program"):
            patch.setattr(storage, "LOCK_WAIT_SECONDS", 0)
            study.ask()
        threading.Timer(0.2, other.rollback).start()
        assert len(study.ask()) == 1


def ask_five_times(path, barrier, answers):
    study = ace.Study.open(path)
    barrier.wait()
    for _ in range(5):
        batch = study.ask(2)
        study.tell(batch.assign(outcome=batch.id.astype(int) % 7))
        answers.put(batch.id.tolist())


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_eight_processes_at_once_never_share_a_unit(study):
    context = multiprocessing.get_context("fork")
    barrier, answers = context.Barrier(8), context.SimpleQueue()
    processes = [context.Process(target=ask_five_times, args=(study.path, barrier, answers)) for _ in range(8)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 8
    assert len({id for _ in range(40) for id in answers.get()}) == 80
    assert study.verify().recomputed == study.status().completed == 80


def test_threads_can_share_one_handle(study):
    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(lambda _: study.ask().id[0], range(20)))) == 20


@pytest.mark.parametrize(("method", "kills"), [("ace", 8), ("cohort", 4)])
def test_killed_calls_lose_nothing(method, kills, tmp_path):
    assert survive(kills, tmp_path, method=method)["killed"] == kills

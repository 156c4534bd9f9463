"""The runner behind `make mutations`."""

import pytest
from click.testing import CliRunner

from benchmarks import mutations

FILE, OLD = "ace_py/version.py", "__version__ = "


def run(tmp_path, *arguments, old=OLD):
    bugs = {"seen": "true", "unseen": "true", "simulated": "false"}
    entry = '[[mutation]]\nname = "{0}"\nfile = "{1}"\nold = "{2}"\nnew = "{0} = {2}"\nlive = {3}\n'
    (tmp_path / "bugs.toml").write_text("".join(entry.format(name, FILE, old, live) for name, live in bugs.items()))
    return CliRunner().invoke(mutations.main, ["--file", str(tmp_path / "bugs.toml"), *arguments])


@pytest.fixture
def checks_that_read_the_file(monkeypatch):
    def verdict(check, folder):
        lines = (folder / FILE).read_text().splitlines()
        planted = {line.partition(" ")[0] for line in lines} & {"seen", "unseen", "simulated"}
        return "fails" if planted == {"seen"} or (planted and check == "regress") else mutations.ESCAPES

    monkeypatch.setattr(mutations, "verdict", verdict)


def test_each_bug_is_planted_alone_in_a_copy_and_those_that_escape_are_listed(tmp_path, checks_that_read_the_file):
    before, result = (mutations.ROOT / FILE).read_text(), run(tmp_path)
    assert "regress caught 3 of 3. Escaped: none." in result.stdout
    assert "validate caught 1 of 2. Escaped: unseen." in result.stdout
    assert result.exit_code == 1
    assert run(tmp_path, "seen", "--check", "validate").exit_code == 0
    assert (mutations.ROOT / FILE).read_text() == before


def test_a_bug_whose_text_has_gone_is_refused(tmp_path):
    result = run(tmp_path, old="no such text")
    assert result.exit_code == 2
    assert "exactly once" in result.stderr

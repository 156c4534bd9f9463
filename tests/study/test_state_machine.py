"""Random calls on a stored study, against a model made of sets and a twin that is never reopened."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import ace_py as ace

IDS = [f"p{number}" for number in range(16)]
OUTCOMES = st.integers(-20, 20).map(lambda number: number / 4)

pytestmark = pytest.mark.filterwarnings("ignore::ace_py.AceWarning")


class StoredStudy(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "trial.ace")
        design, pool = ace.Design("pool", warmup=2), {"id": IDS, "x": [(7 * n) % 16 + n / 9 for n in range(16)]}
        self.study = ace.Study(design, pool=pool, seed=5, path=self.path)
        self.twin = ace.Study(design, pool=pool, seed=5)
        self.asked, self.outcomes, self.withdrawn = [], {}, set()

    def both(self, allowed, call):
        if allowed:
            return call(self.study), call(self.twin)
        with pytest.raises(ace.AceError):
            call(self.study)
        return None

    @rule(n=st.integers(1, 6))
    def ask(self, n):
        free = set(IDS) - set(self.asked) - self.withdrawn
        if batches := self.both(n <= len(free), lambda study: study.ask(n)):
            assert batches[0].equals(batches[1])
            assert len(set(batches[0].id) & free) == n
            self.asked += list(batches[0].id)

    @precondition(lambda self: self.asked)
    @rule(data=st.data())
    def tell_some(self, data):
        self.tell(data.draw(st.dictionaries(st.sampled_from(IDS), OUTCOMES | st.none(), min_size=1, max_size=2)))

    @rule(data=st.data())
    def tell_all_pending(self, data):
        self.tell({id: data.draw(OUTCOMES) for id in self.asked if id not in {*self.outcomes, *self.withdrawn}})

    def tell(self, rows):
        given = {id: outcome for id, outcome in rows.items() if outcome is not None}
        allowed = all(
            self.outcomes[id] == outcome if id in self.outcomes else id in self.asked and id not in self.withdrawn
            for id, outcome in given.items()
        )
        if self.both(allowed, lambda study: study.tell({"id": list(rows), "outcome": list(rows.values())})):
            self.outcomes |= given

    @rule(id=st.sampled_from(IDS))
    def withdraw(self, id):
        assert self.both(True, lambda study: study.withdraw(id)) == (id not in self.withdrawn,) * 2
        self.withdrawn.add(id)

    @rule(data=st.data(), outcome=OUTCOMES)
    def amend(self, data, outcome):
        id = data.draw(st.sampled_from(self.asked or IDS))
        if self.both(id in self.outcomes and id not in self.withdrawn, lambda study: study.amend(id, outcome, "typo")):
            self.outcomes[id] = outcome

    @rule()
    def reopen(self):
        self.study = ace.Study.open(self.path)

    @invariant()
    def agrees_with_the_model(self):
        records = self.study.engine.records
        assert [IDS[row] for row in records.enrolled] == self.asked
        assert {IDS[row] for row in records.pending} == set(self.asked) - set(self.outcomes) - self.withdrawn
        fitted = {id: outcome for id, outcome in self.outcomes.items() if id not in self.withdrawn}
        assert {IDS[row]: records.outcome[row] for row in records.told} == fitted

    def teardown(self):
        with self.folder:
            assert self.study.verify().recomputed == len(self.asked)


TestStoredStudy = StoredStudy.TestCase
TestStoredStudy.settings = settings(max_examples=25, stateful_step_count=25, deadline=None, derandomize=True)

"""Random calls on a stored study, against a model made of sets and a twin that is never reopened."""

import tempfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

import ace_py as ace
from ace_py import outcomes
from ace_py.scenarios import SCENARIOS

IDS = [f"p{number}" for number in range(16)]
PEOPLE = {"id": IDS, "x": [(7 * n) % 16 + n / 9 for n in range(16)]}
OUTCOMES = {"continuous": st.integers(-20, 20).map(lambda number: number / 4), "binary": st.sampled_from([0.0, 1.0])}

pytestmark = pytest.mark.filterwarnings("ignore::ace_py.AceWarning")


class StoredStudy(RuleBasedStateMachine):
    def __init__(self, scenario, outcome_type):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "trial.ace")
        self.design = ace.Design(scenario, outcome_type=outcome_type, warmup=2, better="higher", covariates=["x"])
        pool = PEOPLE if self.design.chooses else None
        self.study = ace.Study(self.design, pool=pool, seed=5, path=self.path)
        self.twin = ace.Study(self.design, pool=pool, seed=5)
        self.possible = OUTCOMES[outcome_type]
        self.known = set(IDS if pool else ())
        self.asked, self.outcomes, self.withdrawn, self.decisions = [], {}, set(), 0

    def both(self, allowed, call):
        if allowed:
            return call(self.study), call(self.twin)
        with pytest.raises(ace.AceError):
            call(self.study)
        return None

    @rule(n=st.integers(1, 6))
    def ask(self, n):
        free = set(IDS) - set(self.asked) - self.withdrawn
        arrivals = pd.DataFrame(PEOPLE).query("id not in @self.known")[:n]
        if self.design.chooses:
            batches = self.both(n <= len(free), lambda study: study.ask(n))
        else:
            n, batches = len(arrivals), self.both(True, lambda study: study.ask(arrivals=arrivals))
        if batches:
            assert batches[0].equals(batches[1])
            assert len(set(batches[0].id) & free) == n
            self.asked += list(batches[0].id)
            self.known |= set(batches[0].id)
            self.decisions += n

    @rule(data=st.data(), place=st.integers(0, 15))
    def add(self, data, place):
        id, outcome = IDS[place], data.draw(self.possible)
        unit = {"id": [id], "x": [PEOPLE["x"][place]], "arm": self.arms([id]), "outcome": [outcome]}
        if id not in self.asked and self.both(id not in self.withdrawn, lambda study: study.add(unit)):
            self.asked.append(id)
            self.known.add(id)
            self.outcomes[id] = outcome

    def arms(self, ids):
        return [self.design.arms[IDS.index(id) % 2] for id in ids]

    @precondition(lambda self: self.asked)
    @rule(data=st.data())
    def tell_some(self, data):
        self.tell(
            data.draw(
                st.dictionaries(st.sampled_from(sorted(self.known)), self.possible | st.none(), min_size=1, max_size=2)
            )
        )

    @rule(data=st.data())
    def tell_all_pending(self, data):
        self.tell({id: data.draw(self.possible) for id in self.asked if id not in {*self.outcomes, *self.withdrawn}})

    def tell(self, rows):
        given = {id: outcome for id, outcome in rows.items() if outcome is not None}
        allowed = all(
            self.outcomes[id] == outcome if id in self.outcomes else id in self.asked for id, outcome in given.items()
        )
        table = {"id": list(rows), "outcome": list(rows.values())}
        table |= {} if self.design.assigns else {"arm": self.arms(rows)}
        if self.both(allowed, lambda study: study.tell(table)):
            self.outcomes |= given

    @rule(id=st.sampled_from(IDS))
    def withdraw(self, id):
        if counts := self.both(id in self.known, lambda study: study.withdraw(id)):
            assert counts == (id not in self.withdrawn,) * 2
            self.withdrawn.add(id)

    @rule(data=st.data())
    def amend(self, data):
        id, outcome = data.draw(st.sampled_from(self.asked or IDS)), data.draw(self.possible)
        if self.both(id in self.outcomes, lambda study: study.amend(id, outcome, "typo")):
            self.outcomes[id] = outcome

    @rule()
    def reopen(self):
        self.study = ace.Study.open(self.path)

    @invariant()
    def agrees_with_the_model(self):
        records, ids = self.study.engine.data, self.study.ids
        assert [ids[row] for row in records.enrolled] == self.asked
        assert {ids[row] for row in records.pending} == set(self.asked) - set(self.outcomes) - self.withdrawn
        assert {ids[row]: records.values[row, 0] for row in records.completed} == self.outcomes

    def teardown(self):
        with self.folder:
            assert self.study.verify().recomputed == self.decisions


@pytest.mark.parametrize("outcome_type", outcomes.OUTCOMES)
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_any_order_of_calls(scenario, outcome_type):
    share = settings(max_examples=settings.default.max_examples // 5)  # There are many machines.
    run_state_machine_as_test(lambda: StoredStudy(scenario, outcome_type), settings=share)

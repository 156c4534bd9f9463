"""Random calls on a stored study, against a model made of sets and a twin that is never reopened."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings, strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

import ace_py as ace
from ace_py.design.scenarios import SCENARIOS
from ace_py.study import summary

IDS = [f"p{number}" for number in range(24)]
X = {id: (7 * n) % 24 + n / 9 for n, id in enumerate(IDS)}
OUTCOMES = {
    "continuous": st.integers(-20, 20).map(lambda number: number / 4),
    "binary": st.sampled_from([0.0, 1.0]),
    "count": st.integers(0, 6).map(float),
    "ordinal": st.sampled_from([0.0, 1.0, 2.0]),
    "time-to-event": st.tuples(st.integers(1, 6), st.sampled_from([0, 0, 1])),
}
DESIGNS = [
    *(
        {"scenario": name, "outcome_type": kind}
        for name, scenario in SCENARIOS.items()
        for kind in ("continuous", "binary")
        if not scenario.repeats  # The model below gives a unit one run.
    ),
    {"scenario": "arrivals", "outcome_type": "count", "method": "blocks", "warmup": 0},
    {"scenario": "pool", "outcome_type": "ordinal", "levels": [0, 1, 2], "method": "cohort", "warmup": 0},
    {"scenario": "arrivals", "outcome_type": "time-to-event", "horizon": 4},
    {"scenario": "bandit", "outcome_type": "continuous", "covariates": []},
]

pytestmark = pytest.mark.filterwarnings("ignore::ace_py.AceWarning")


class StoredStudy(RuleBasedStateMachine):
    def __init__(self, options):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "trial.ace")
        self.design = ace.Design(**{"warmup": 2, "better": "higher", "covariates": ["x"]} | options)
        self.x = dict(X)
        pool = self.people(IDS) if self.design.chooses else None
        self.study = ace.Study(self.design, pool=pool, seed=5, path=self.path)
        self.twin = ace.Study(self.design, pool=pool, seed=5)
        self.possible = OUTCOMES[options["outcome_type"]]
        self.width = 2 if self.design.horizon else 1
        self.known = set(IDS if pool else ())
        self.asked, self.outcomes, self.withdrawn, self.excluded, self.decisions = [], {}, set(), set(), 0
        self.open_arms, self.keys, self.added, self.closed = list(self.design.arms), {}, set(), False

    def people(self, ids):
        return {"id": ids, "x": [self.x[id] for id in ids]}

    def cells(self, outcome):
        """A time comes with its event."""
        return dict(zip(self.design.outcome_columns, np.broadcast_to(outcome, self.width).tolist(), strict=False))

    def columns(self, outcomes):
        return {name: [self.cells(each)[name] for each in outcomes] for name in self.cells(None)}

    def can_follow(self, id, new):
        """Only a censored time can change, and it cannot go back."""
        old = self.outcomes.get(id, new)
        return old == new or (self.width == 2 and not old[1] and new[0] >= old[0])

    def both(self, allowed, call, changes=True):
        """A closed study refuses whatever would change it."""
        if allowed and not (self.closed and changes):
            return call(self.study), call(self.twin)
        with pytest.raises(ace.AceError):
            call(self.study)
        return None

    @property
    def gone(self):
        return self.withdrawn | self.excluded

    @rule(n=st.integers(1, 6), keyed=st.booleans())
    def ask(self, n, keyed):
        free = set(IDS) - set(self.asked) - self.gone
        arriving = [id for id in IDS if id not in self.known][:n]
        key = f"call {len(self.keys)}" if keyed else None
        if self.design.chooses:
            batches = self.both(n <= len(free), lambda study: study.ask(n, key=key))
        else:
            n, arrivals = len(arriving), self.people(arriving)
            batches = self.both(True, lambda study: study.ask(arrivals=arrivals, key=key), n or keyed)
        if batches:
            assert batches[0].equals(batches[1])
            assert len(set(batches[0].id) & free) == n
            assert set(batches[0].get("arm", [])) <= set(self.open_arms)
            self.asked += list(batches[0].id)
            self.known |= set(batches[0].id)
            self.decisions += n
            self.keys |= {key: batches[0]} if keyed else {}

    @precondition(lambda self: self.keys)
    @rule(data=st.data())
    def ask_again(self, data):
        key, first = data.draw(st.sampled_from(list(self.keys.items())))
        as_first_sent = {"id": list(first.id), "x": [X[id] for id in first.id]}
        arrivals = data.draw(st.sampled_from([as_first_sent, self.people(list(first.id))]))
        request = {"n": len(first)} if self.design.chooses else {"arrivals": arrivals}
        assert self.study.ask(**request, key=key).equals(first)

    @rule(data=st.data(), id=st.sampled_from(IDS))
    def add(self, data, id):
        outcome = data.draw(self.possible)
        unit = self.people([id]) | {"arm": self.arms([id])} | self.columns([outcome])
        if id not in self.asked and self.both(id not in self.gone, lambda study: study.add(unit)):
            self.asked.append(id)
            self.known.add(id)
            self.added.add(id)
            self.outcomes[id] = outcome

    def arms(self, ids):
        return [self.design.arms[IDS.index(id) % 2] for id in ids]

    @precondition(lambda self: self.asked)
    @rule(data=st.data())
    def tell_some(self, data):
        ids = st.sampled_from(sorted(self.known))
        self.tell(data.draw(st.dictionaries(ids, self.possible | st.none(), min_size=1, max_size=2)))

    @rule(data=st.data())
    def tell_all_pending(self, data):
        self.tell({id: data.draw(self.possible) for id in self.asked if id not in {*self.outcomes, *self.gone}})

    def tell(self, rows):
        given = {id: outcome for id, outcome in rows.items() if outcome is not None}
        allowed = all(id in self.asked and self.can_follow(id, outcome) for id, outcome in given.items())
        table = {"id": list(rows)} | self.columns(rows.values())
        table |= {} if self.design.assigns else {"arm": self.arms(rows)}
        if self.both(allowed, lambda study: study.tell(table), given.items() - self.outcomes.items()):
            self.outcomes |= given

    @rule(data=st.data(), call=st.sampled_from(["withdraw", "exclude", "reinstate"]))
    def change_standing(self, data, call):
        id = data.draw(st.sampled_from(self.asked or IDS) | st.sampled_from(sorted(self.gone) or IDS))
        joins = {"withdraw": self.withdrawn, "exclude": self.excluded}.get(call)
        changes = id in self.gone if joins is None else id not in joins
        if counts := self.both(id in self.known, lambda study: getattr(study, call)(id, "a reason"), changes):
            assert counts == (changes, changes)
            if joins is None:
                self.withdrawn.discard(id)
                self.excluded.discard(id)
            else:
                joins.add(id)

    @rule(data=st.data())
    def amend(self, data):
        id, outcome = data.draw(st.sampled_from(self.asked or IDS)), data.draw(self.possible)
        right = self.cells(outcome) if self.width > 1 else outcome
        if self.both(id in self.outcomes, lambda s: s.amend(id, right, "typo"), self.outcomes.get(id) != outcome):
            self.outcomes[id] = outcome

    @rule(data=st.data())
    def amend_covariate(self, data):
        id = data.draw(st.sampled_from(self.asked or IDS) | st.sampled_from(IDS))
        right, allowed = {"x": self.x[id] + 0.5}, id in self.known and self.design.covariates
        if self.both(allowed, lambda study: study.amend(id, covariates=right, reason="typo")):
            self.x[id] = right["x"]

    @precondition(lambda self: self.asked)
    @rule(data=st.data(), adds=st.booleans())
    def change_arms(self, data, adds):
        arm = f"new {self.study.entries}" if adds else data.draw(st.sampled_from(self.open_arms))
        allowed = self.design.assigns and (adds or len(self.open_arms) > 2)
        if self.both(allowed, lambda study: study.add_arm(arm) if adds else study.close_arm(arm)):
            (self.open_arms.append if adds else self.open_arms.remove)(arm)

    @precondition(lambda self: len(self.outcomes) > 10)
    @rule()
    def close(self):
        try:
            self.twin.close(confirm=True)
        except ace.AceError as refusal:
            assert self.design.horizon and "survival look too short" in str(refusal)
            self.both(False, lambda study: study.close(confirm=True))
        else:
            self.study.close(confirm=True)
            self.closed = True

    @rule()
    def reopen(self):
        self.study = ace.Study.open(self.path)

    @invariant()
    def agrees_with_the_model(self):
        data = self.study.engine.data
        ids = [self.study.ids[row] for row in data.runs.row]
        assert ids == self.asked
        assert {ids[run] for run in data.pending} == set(self.asked) - set(self.outcomes) - self.gone
        counted = {id: np.ravel(each).tolist() for id, each in self.outcomes.items() if id not in self.excluded}
        assert {ids[run]: list(data.result(run)[: self.width]) for run in data.completed} == counted
        assert data.outcome_counts.sum() == len(counted)

    def is_pending(self, id):
        """A unit censored before the horizon is still in follow-up, unless it was added or the study closed."""
        if id not in self.outcomes or self.width == 1:
            return id not in self.outcomes
        time, event = self.outcomes[id]
        return time < self.design.horizon and not (event or self.closed or id in self.added)

    def teardown(self):
        with self.folder:
            found, data = self.study.verify(), self.study.data()
            assert found and found.recomputed == self.decisions
            assert set(self.study.pending().id) == set(filter(self.is_pending, self.asked)) - self.gone
            assert list(data.get("x", [])) == [self.x[id] for id in self.asked if self.design.covariates]
            pd.testing.assert_frame_equal(data.drop(columns="enrolled"), self.twin.data().drop(columns="enrolled"))


@pytest.mark.parametrize("options", DESIGNS, ids=lambda options: "-".join(map(str, options.values())))
def test_any_order_of_calls(options, monkeypatch):
    monkeypatch.setattr(summary, "LEAST_UNITS", 1)
    share = settings(max_examples=settings.default.max_examples // 5)  # There are many machines.
    run_state_machine_as_test(lambda: StoredStudy(options), settings=share)

"""The shortlist of a large batch."""

import numpy as np

import ace_py as ace
from ace_py.allocation import acquisitions


def test_a_large_batch_is_scored_on_a_shortlist_and_is_made_alike_when_reopened(monkeypatch):
    for name, value in {"LARGE_BATCH": 12, "LARGE_POOL": 500, "BATCH_SHORTLIST": 400}.items():
        monkeypatch.setattr(acquisitions, name, value)
    x = np.random.default_rng(0).normal(size=1000)
    study = ace.Study(ace.Design("pool"), pool={"id": range(1000), "x": x}, seed=1)

    def scored():
        return len(study.engine.proposals()[0].ranking.rows)

    def tell(asked):
        study.tell(asked.assign(outcome=x[asked.id] + np.sin(asked.id)))

    tell(study.ask(10))
    assert scored() == 1000
    asked = study.ask(14)
    assert scored() == 400
    again = ace.Study.load(study.dump()).ask(3)
    assert study.ask(3).equals(again)
    assert study.verify()
    tell(asked)
    assert scored() == 1000

import numpy as np

import ace_py as ace
from ace_py.study import events


def test_a_fit_that_another_version_wrote_is_not_used(monkeypatch):
    rng = np.random.default_rng(0)
    study = ace.Study(ace.Design("pool"), pool={"id": range(40), "x": rng.random(40)}, seed=1)
    study.tell({"id": study.ask(12)["id"], "outcome": rng.random(12)})
    study.tell({"id": study.ask()["id"], "outcome": [0.5]})
    same = ace.Study.load(study.dump())
    same.ask()
    assert same.engine.fit["count"] == 12

    monkeypatch.setattr(events, "__version__", "9.0.0")
    later = ace.Study.load(study.dump())
    assert later.engine.fit is None
    later.ask()
    assert '"count":13' in later.dump(later.entries - 1).replace(" ", "")

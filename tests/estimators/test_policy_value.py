"""A policy's value, from units that did not teach it."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import ace_py as ace
from ace_py.cli import main
from ace_py.inference.policy import chosen_arms


def trial(effect, n=100, scenario="arrivals", path=None, sign=1, **settings):
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"id": range(n), "x": rng.normal(size=n), "village": np.arange(n) // 4})
    design = ace.Design(scenario, **{"method": "random", "better": "higher", "covariates": ["x"]} | settings)
    study = ace.Study(design, seed=1, path=path)
    batch = study.ask(arrivals=people)
    treated = batch.arm == design.arms[-1]
    study.tell(batch.assign(outcome=sign * (people.x + treated * effect(people.x) + 0.5 * rng.normal(size=n))))
    return study, people.x


@pytest.mark.parametrize("settings", [{}, {"cluster": "village"}, {"arms": ["a", "b", "c"]}])
@pytest.mark.parametrize("share", [None, 0.2])
def test_it_finds_the_gain_of_treating_those_who_benefit(share, settings):
    study, x = trial(lambda x: 2 * x, **settings)
    found, best = study.policy_value(share), np.sort(2 * x.clip(0))[-int((share or 1) * 100) :].sum() / 100
    assert 0 < found.lower < best < found.upper and found.n == 100
    assert share is None or found.population.endswith("treats 20%")


def test_if_lower_is_better_a_gain_is_negative():
    higher, lower = trial(lambda x: 2 * x)[0], trial(lambda x: 2 * x, sign=-1, better="lower")[0]
    assert lower.policy_value().value == pytest.approx(-higher.policy_value().value, rel=1e-3)


def test_a_unit_does_not_judge_the_choice_that_it_taught(monkeypatch):
    """This model treats only the treated units that it saw do well. Judged on those, it would seem to gain."""

    def memory(analysis):
        good = analysis.x[(analysis.arm == 1) & (analysis.y > 0), 0]
        return SimpleNamespace(predict=lambda x: np.column_stack([0 * x[:, 0], np.isin(x[:, 0], good) - 0.5]))

    monkeypatch.setattr("ace_py.inference.policy.fitted_model", memory)
    found = trial(lambda x: 0 * x)[0].policy_value()
    assert found.value == 0 and not found.population.endswith(" 0%")


def test_a_policy_that_treats_nobody_gains_exactly_nothing():
    found = trial(lambda x: 0 * x - 5)[0].policy_value()
    assert (found.value, found.lower, found.upper) == (0, 0, 0)


def test_ties_share_the_last_places():
    means = np.array([[0, 3.0], [0, 1], [0, 1], [0, -1]])
    assert chosen_arms(means, 0.5)[:, 1].tolist() == [1, 0.5, 0.5, 0]
    assert chosen_arms(means, 1)[:, 1].tolist() == [1, 1, 1, 0]


@pytest.mark.parametrize(
    ("settings", "share", "words"),
    [
        ({}, 20, "share"),
        ({"better": None}, None, "better"),
        ({"n": 8}, None, "5 randomised units"),
        ({"scenario": "bandit"}, None, "needs a randomised trial"),
        ({"weights": "village"}, None, "no weights"),
    ],
)
def test_what_cannot_be_honoured_is_refused(settings, share, words):
    study = trial(lambda x: x, **{"n": 30} | settings)[0]
    with pytest.raises(ace.AceError, match=words):
        study.policy_value(share)


def test_on_the_command_line(tmp_path):
    study = trial(lambda x: 2 * x, 40, path=tmp_path / "offers.ace")[0]
    result = CliRunner().invoke(main, ["policy-value", str(study.path), "--share", "0.3", "--json"])
    assert json.loads(result.stdout.strip("[]\n"))["value"] == pytest.approx(study.policy_value(0.3).value)

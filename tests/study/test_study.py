import copy
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

import ace_py as ace
from ace_py import limits
from ace_py.allocation import acquisitions


def test_memory_and_file_make_the_same_decisions(running, people, results):
    study = ace.Study(ace.Design("pool"), pool=people(), seed=1)
    study.tell(results(study.ask(14)))
    study.ask(2)
    pd.testing.assert_frame_equal(study.log().drop(columns="time"), running.log().drop(columns="time"))


def test_reading_changes_no_decision(running):
    untouched = running.at(running.entries)
    for read in (running.estimates, running.scores, running.status, running.unit_effects, running.verify):
        read()
    pd.testing.assert_frame_equal(running.ask(5), untouched.ask(5))


def test_the_estimate_finds_the_effect_and_the_default_estimator_comes_first(running):
    effect, table = running.estimate(), running.estimates()
    assert 0 < effect.lower < 2 < effect.upper
    assert table.value[0] == effect.value
    assert table.estimator[0] == "model" and "aipw" in set(table.estimator)
    assert running.estimates(estimator="aipw").estimator.tolist() == ["aipw"]
    assert running.unit_effects().value.mean() == pytest.approx(effect.value)


def test_confounded_estimators_are_not_offered_for_observed_arms(people, results):
    study = ace.Study(ace.Design("observed"), pool=people(), seed=1)
    batch = study.ask(12)
    assert batch.columns.tolist() == ["id"]
    with pytest.raises(ace.AceError, match="no column 'arm'"):
        study.tell(results(batch).drop(columns="arm"))
    study.tell(results(batch))
    assert study.estimates().estimator.tolist() == ["model"]
    assert study.scores().columns.tolist() == ["score"]


def test_scores_have_a_row_for_each_candidate(running):
    scores = running.scores()
    assert scores.columns.tolist() == ["control", "treatment"]
    assert set(scores.index) == set(running.ids) - set(running.log().id.dropna())


def test_an_assigned_arm_cannot_be_changed(running):
    id, arm, _ = running.ask().iloc[0]
    other = "control" if arm == "treatment" else "treatment"
    with pytest.raises(ace.AceError, match=f"was assigned to '{arm}', not '{other}'"):
        running.tell({"id": [id], "arm": [other], "outcome": [1]})
    running.tell({"id": [id], "arm": [f" {arm.upper()} "], "outcome": [1]})
    with pytest.raises(ace.AceError, match="was assigned to"):
        running.amend(id, arm=other, reason="swapped")


def test_an_observed_arm_can_be_amended(people):
    study = ace.Study(ace.Design("observed"), pool=people())
    id = study.ask().id[0]
    study.tell({"id": [id], "arm": ["control"], "outcome": [1]})
    study.amend(id, arm="treatment", reason="misread chart")
    assert study.engine.data.outcome_counts.tolist() == [0, 1]


def test_an_outcome_for_a_unit_never_asked_points_to_add(running):
    with pytest.raises(ace.AceError, match=r"has not been asked for\. Use add"):
        running.tell({"id": [running.scores().index[0]], "outcome": [1]})


def test_an_id_that_a_spreadsheet_changed_gets_a_hint():
    study = ace.Study(ace.Design("pool"), pool={"id": ["007"], "age": [1]})
    study.ask()
    with pytest.raises(ace.AceError, match="Did you mean '007'"):
        study.tell({"id": [7], "outcome": [1]})


def test_added_units_come_from_the_pool_or_bring_covariates(people, results):
    study = ace.Study(ace.Design("pool"), pool=people(), seed=1)
    outside = people(6, seed=1, prefix="q")
    with pytest.raises(ace.AceError, match="needs its covariates"):
        study.add(results(outside[["id"]]))
    pilot = pd.concat([results(people()[:4][["id"]]), results(outside[["id"]]).merge(outside)])
    assert study.add(pilot).recorded == 10
    with pytest.warns(ace.AceWarning, match="Nothing changed"):
        study.add(pilot)
    status = study.status()
    assert (status.added, status.available, study.estimate().n, len(study.population())) == (10, 36, 10, 40)
    with pytest.raises(ace.AceError, match="already has a unit 'p9'"):
        study.add({"id": ["p9"], "arm": ["control"], "outcome": [0], "age": [5], "site": ["East"], "smoker": [True]})


def test_the_pool_can_grow(running, people):
    more = people(5, seed=2, prefix="q").assign(site="West")
    with pytest.warns(ace.AceWarning, match="the category 'West'"):
        assert running.extend_pool(more) == 5
    assert running.extend_pool(more) == 0
    assert set(more.id) <= set(running.ask(29).id)
    assert running.verify()


def test_types_and_categories_may_first_show_in_a_later_arrival(results, path):
    study = ace.Study(ace.Design("arrivals", warmup=4), seed=1, path=path)
    rows = [("NA", "None", "NA")] + [(str(30 + n), "North", "yes") for n in range(7)] + [("41", "West", "unsure")] * 3
    with pytest.warns(ace.AceWarning, match="New in column"):
        for number, (age, site, smoker) in enumerate(rows):
            study.tell(results(study.ask(arrivals={"id": [f"p{number}"], "age": [age], "site": [site], "x": [smoker]})))
    reopened = ace.Study.open(path)
    covariates = reopened.covariates()
    assert covariates.iloc[0].isna().tolist() == [True, False, True]
    assert covariates.site["p0"] == "None" and covariates.iloc[-1].tolist() == [41, "West", "unsure"]
    assert reopened.verify().recomputed == len(rows)


def test_a_table_without_ids_gets_row_numbers(people):
    with pytest.warns(ace.AceWarning, match="ids 1 to 3"):
        study = ace.Study(ace.Design("pool"), pool=people(3).drop(columns="id"))
    assert study.ids == ["1", "2", "3"]


def test_ids_are_not_invented_once_the_study_has_real_ones(running, people):
    with pytest.raises(ace.AceError, match="no column 'id'"):
        running.extend_pool(people(3).drop(columns="id"))
    with pytest.raises(ace.AceError, match="no column 'patient'"):
        ace.Study(ace.Design("pool", id="patient"), pool=people())


def test_a_named_id_column_or_index_is_used_throughout(people):
    study = ace.Study(ace.Design("pool", id="patient"), pool=people().set_index("id").rename_axis("patient"))
    first, second = study.ask(2).id
    assert study.tell({"id": [first], "outcome": [1]}).recorded == 1
    assert study.tell({"Patient": [second], "outcome": [1]}).recorded == 1


def test_a_separate_population_is_what_the_estimate_is_about(people, results):
    study = ace.Study(ace.Design("pool"), pool=people(), population=people(7, 3, "q"), seed=1)
    study.tell(results(study.ask(12)))
    assert study.unit_effects().id.tolist() == study.population().index.tolist() == [f"q{n}" for n in range(7)]
    assert "7 units" in study.estimate().population


def test_a_bandit_without_covariates_numbers_its_units(results):
    study = ace.Study(ace.Design("bandit", arms=["control", "b", "c"], better="lower"), seed=1)
    for _ in range(6):
        study.tell(results(study.ask(10)))
    assert study.ids == [str(n) for n in range(1, 61)]
    assert study.status().arms["control"]["completed"] > 30
    assert study.estimate(("c", "control")).contrast == "c - control"
    assert set(study.policy().arm) == {"control"}
    with pytest.raises(ace.AceError, match="Name one contrast"):
        study.estimate()


def test_the_policy_gives_the_best_arm_for_new_covariates():
    x = np.linspace(-1, 1, 24)
    arm = np.arange(24) % 2
    study = ace.Study(ace.Design("bandit", better="higher", covariates=["x"]), seed=1)
    outcome = x * (2 * arm - 1) + 0.05 * np.sin(50 * x)
    study.add({"id": range(24), "x": x, "arm": np.array(["control", "treatment"])[arm], "outcome": outcome})
    assert study.policy({"x": [-0.8, 0.8]}).arm.tolist() == ["control", "treatment"]
    assert study.policy({"x": [-0.8, 0.8]}, better="lower").arm.tolist() == ["treatment", "control"]


def test_binary_outcomes_take_three_spellings_and_nothing_else(people):
    study = ace.Study(ace.Design("pool", outcome_type="binary"), pool=people(), seed=1)
    ids = study.ask(8).id
    for wrong in (2, 0.5, "maybe"):
        with pytest.raises(ace.AceError, match="A binary outcome is"):
            study.tell({"id": ids[:1], "outcome": [wrong]})
    study.tell({"id": ids, "outcome": [0, 1.0, "No", "YES", False, True, "false", "TRUE"]})
    assert study.log().outcome.dropna().tolist() == [0, 1] * 4


def test_status_says_how_far_a_width_is(running):
    now = running.status()
    effect = running.estimate()
    assert now.width == pytest.approx(effect.upper - effect.lower)
    assert running.status(width=now.width * 2).units_needed == 0
    assert 0 < running.status(width=now.width * 0.9).units_needed < running.status(width=now.width * 0.75).units_needed
    assert "more units than the pool has" in str(running.status(width=now.width / 100))


def test_costs_steer_the_choice_and_are_totalled(people, results):
    pool = people().assign(price=[1, 1000] * 20)
    design = ace.Design("pool", cost="price", arm_costs={"control": 1, "treatment": 2})
    study = ace.Study(design, pool=pool, seed=1)
    study.tell(results(study.ask(10)))
    price = pool.set_index("id").price
    assert 0 < np.count_nonzero(price[study.ask(15).id] == 1000) <= 5  # The dear half is run less, and not shunned.
    assigned = study.log().query("event == 'assign'")
    assert study.status().cost == price[assigned.id].sum() + 25 + (assigned.arm == "treatment").sum()
    assert "price" not in study.covariates()


def test_a_propensity_out_of_range_names_the_unit(people, path):
    with pytest.raises(ace.AceError, match=r"the propensity of unit 'p1' is 1\.3"):
        ace.Study(ace.Design("observed", propensity="e"), pool=people(2).assign(e=[0.5, 1.3]), path=path)
    with pytest.raises(ace.AceError, match="zero for every unit"):
        ace.Study(ace.Design("pool", weights="w"), pool=people().assign(w=0), path=path)
    assert not path.exists()


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt, ace.AceError])
def test_a_failure_part_way_through_a_batch_leaves_the_study_as_it_was(stored, error, people, results, path):
    fuse = []

    def method(posterior, context):
        if fuse and not fuse.pop():
            raise error
        return acquisitions.ace(posterior, context)

    study = ace.Study(ace.Design("pool", method=method), pool=people(), seed=1, path=path if stored else None)
    study.tell(results(study.ask(12)))
    before, twin = study.dump(), study.at(study.entries)
    fuse += [False, True, True]
    with pytest.raises(error):
        study.ask(5)
    assert study.dump() == before
    pd.testing.assert_frame_equal(study.ask(5), twin.ask(5))


def test_a_warning_raised_as_an_error_records_nothing(running, people):
    with warnings.catch_warnings(action="error"), pytest.raises(ace.AceWarning):
        running.extend_pool(people(1, prefix="q").assign(site="West"))
    assert len(running.ids) == 40


def test_a_plug_in_is_stored_by_name_and_must_be_passed_again(people, results, path):
    def anyone(posterior, context):
        return acquisitions.alc(posterior, context)

    batch = ace.Study(ace.Design("pool", method=anyone), pool=people(), path=path).ask(10)
    without = ace.Study.open(path)
    without.tell(results(batch))
    with pytest.raises(ace.AceError, match="Pass it again"):
        without.ask()
    ace.Study.open(path, method=anyone).ask()
    assert (without.verify().recomputed, ace.Study.open(path, method=anyone).verify().recomputed) == (0, 11)


def test_an_open_handle_applies_only_what_is_new(running, results, path):
    engine = running.engine
    revision = engine.data.revision
    batch = ace.Study.open(path).ask(2)
    with pytest.raises(ace.AceError):
        running.tell({"id": ["nobody"], "outcome": [1]})
    running.tell(results(batch))
    running.ask()
    assert engine.data.revision == revision._replace(runs=revision.runs + 3, completed=revision.completed + 2)
    assert running.engine is engine


@pytest.mark.parametrize("seed", [0, 2**31, 2**64 + 1, 10**400])
def test_seeds_of_any_size_are_exact(seed, people, path):
    ace.Study(ace.Design("pool"), pool=people(), seed=seed, path=path).ask()
    assert ace.Study.open(path).seed == seed


@pytest.mark.parametrize("n", [0, -1, 1.5, "2", True, float("nan"), float("inf")])
def test_n_must_be_a_whole_number(running, n):
    with pytest.raises(ace.AceError, match="n must be a whole number"):
        running.ask(n)


def test_a_study_is_rebuilt_from_its_text_in_pieces(running, results):
    text, seen = running.dump(), running.entries
    running.tell(results(running.ask(2)))
    addition = running.dump(since=seen)
    assert addition.count("\n") == 4
    rebuilt = ace.Study.load(text + addition)
    pd.testing.assert_frame_equal(rebuilt.ask(3), running.ask(3))
    for broken in (addition, text[:-90], "", "something else"):
        with pytest.raises(ace.AceError):
            ace.Study.load(broken)


def test_copies_in_memory_are_independent_and_stored_ones_share_the_file(running):
    memory = running.at(running.entries)
    copy.deepcopy(memory).ask()
    pickle.loads(pickle.dumps(running)).ask()
    assert (memory.entries, running.entries) == (32, 33)


def test_the_past_is_seen_as_it_stood(running):
    assert (running.at(16).status().pending, running.at(20).status().completed) == (14, 4)
    with pytest.raises(ace.AceError, match="from 2 to 32"):
        running.at(33)


def test_enrolment_past_the_limit_is_refused_at_once(running, monkeypatch):
    with pytest.raises(ace.AceError, match="past the limit"):
        ace.Study(ace.Design("bandit", better="higher")).ask(10**12)
    monkeypatch.setattr(limits, "LOW_RANK", 18)
    with pytest.raises(ace.AceError, match="19 is past the limit of 18"):
        running.ask(3)
    monkeypatch.setattr(limits, "ENROLLED", 1)
    with pytest.raises(ace.AceError, match="await an outcome: 4 is past the limit of 1"):
        running.ask(2)


def test_a_contrast_that_the_design_did_not_aim_at_can_be_estimated(people, results):
    study = ace.Study(ace.Design("pool", arms=["control", "b", "c"]), pool=people(), seed=1)
    study.tell(results(study.ask(30)))
    for estimator in ("model", "aipw"):
        b, c, between, back = (
            study.estimate(contrast, estimator=estimator) for contrast in ("b-control", "c-control", "c-b", "control-b")
        )
        assert between.contrast == "c - b" and between.value == pytest.approx(c.value - b.value)
        assert (back.lower, back.upper) == pytest.approx((-b.upper, -b.lower))
    assert study.engine.design.contrast_names == ["b - control", "c - control"]


def test_a_weighted_estimate_says_so(people, results):
    study = ace.Study(ace.Design("pool", weights="w"), pool=people().assign(w=range(40)), seed=1)
    study.tell(results(study.ask(10)))
    assert study.estimate().population == "the pool of 40 units, with the weights in 'w'"


def test_an_added_unit_whose_cost_is_not_given_costs_nothing(people, results):
    study = ace.Study(ace.Design("pool", cost="price"), pool=people().assign(price=100), seed=1)
    study.ask(2)
    pilot = people(3, prefix="q")
    study.add(pilot.assign(**results(pilot)))
    assert study.status().cost == 200


def test_a_pilot_without_covariates_does_not_leave_the_arrivals_with_none(people, results):
    study, pilot = ace.Study(ace.Design("arrivals")), results(people(4, prefix="q"))
    with pytest.raises(ace.AceError, match=r"first table.*no covariates"):
        study.add(pilot)
    study.ask(arrivals=people(4))
    assert list(study.covariates()) == ["age", "site", "smoker"]
    assert ace.Study(ace.Design("arrivals", covariates=[])).add(pilot).recorded == 4


def test_outcomes_as_large_as_the_limit_allows_make_the_same_decisions(people, results):
    batches = []
    for scale in (1, limits.MAGNITUDE / 4):
        study = ace.Study(ace.Design("pool"), pool=people(), seed=1)
        told = results(study.ask(14))
        study.tell(told.assign(outcome=told.outcome * scale))
        assert np.isfinite(study.estimates().se).all()
        batches.append(study.ask(5))
    pd.testing.assert_frame_equal(*batches)


def test_a_width_too_small_to_count_units_for_is_out_of_reach(people, results):
    study = ace.Study(ace.Design("arrivals"), seed=1)
    study.tell(results(study.ask(arrivals=people(10))))
    status = study.status(width=1e-200)
    assert (status.units_needed, status.note) == (None, "A width of 1e-200 is out of reach.")


def test_the_status_of_arrivals_names_the_covariates_to_come_and_no_pool(running):
    named, unnamed = (str(ace.Study(ace.Design("arrivals", covariates=names)).status()) for names in (["age"], None))
    assert "Covariates: age: no values yet." in named and "Covariates: not known yet." in unnamed
    assert "available" not in named and "24 available" in str(running.status())


def test_a_declared_category_that_is_no_covariate_is_refused_before_there_is_a_file(path):
    with pytest.raises(ace.AceError, match="'site' is declared categorical"):
        ace.Study(ace.Design("arrivals", covariates=["age"]), categorical=["site"], path=path)
    assert not path.exists()


@pytest.mark.parametrize(
    ("column", "setting"), [("Propensity", "propensity"), ("weights", "weights"), ("cost", "cost")]
)
def test_a_column_named_like_a_setting_is_not_ignored_in_silence(people, column, setting):
    pool = people().assign(**{column: 0.5})
    with pytest.warns(ace.AceWarning, match=rf"'{column}' .* is not used.*--{setting}"):
        ace.Study(ace.Design("observed"), pool=pool)
    with warnings.catch_warnings(action="error"):
        ace.Study(ace.Design("observed", **{setting: column}), pool=pool)


def test_an_observed_arm_without_its_outcome_is_not_dropped_in_silence(people):
    study = ace.Study(ace.Design("observed"), pool=people(), seed=1)
    with pytest.warns(ace.AceWarning, match="arm is recorded only with its outcome.*2"):
        study.tell(study.ask(3).assign(arm=["control", "treatment", ""], outcome=np.nan))


def test_a_refused_table_is_not_said_to_have_been_numbered():
    with warnings.catch_warnings(action="error"), pytest.raises(ace.AceError, match="second id"):
        ace.Study(ace.Design("pool"), pool={"mrn": ["a", "b"], "age": [30, 40]})


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda pool: ace.Study(ace.Design("arrivals")).ask(pool), r"ask\(arrivals=table\)"),
        (lambda pool: ace.Study(ace.Design("pool"), pool=pool).withdraw(pool), "ids, not a table"),
        (lambda pool: ace.Design("pool", model=ace.SeparateGP), r"SeparateGP\(\)"),
        (lambda pool: ace.Study(ace.Design("pool"), pool=pool, path=5), "name of a file"),
        (lambda pool: ace.Study(ace.Design("pool"), pool=pool, path=""), "name of a file"),
        (lambda pool: ace.Study.open(None), "name of a file"),
        (lambda pool: ace.read_table(pool), "name of a file"),
        (lambda pool: ace.Study.load(b"1"), "the text that"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_refused_with_the_remedy(people, slip, message):
    with pytest.raises(ace.AceError, match=message):
        slip(people())

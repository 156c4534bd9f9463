import numpy as np
import pytest

import ace_py as ace


class Fitted:
    """A classifier as scikit-learn leaves one: its classes are sorted, and the first has the chance 0.9."""

    def __init__(self, classes=(0, 1)):
        self.classes_ = np.array(classes)

    def predict_proba(self, x):
        return np.tile([0.9, 0.1], (len(x), 1))


def propensities(model, pool, **settings):
    design = ace.Design("observed", propensity=model, method=lambda _, context: context.propensity, **settings)
    return ace.Study(design, pool=pool, seed=1).scores().score


@pytest.mark.parametrize(
    ("classes", "expected"), [(["New", "old"], 0.9), ([0, 1], 0.1), ([False, True], 0.1), ([0.0, 1.0], 0.1)]
)
def test_a_fitted_classifier_gives_the_chance_of_the_second_arm(people, classes, expected):
    np.testing.assert_allclose(propensities(Fitted(classes), people(), arms=["old", "new"]), expected)


def test_classes_that_are_not_the_arms_are_refused():
    with pytest.raises(ace.AceError, match=r"classes 'drug', 'placebo'.*'treatment'"):
        ace.Design("observed", propensity=Fitted(["drug", "placebo"]))


def test_a_propensity_model_that_fails_is_told_what_it_was_given(people):
    with pytest.raises(ace.AceError, match=r"'<lambda>' failed on an array of 40 units and 5 columns.*IndexError"):
        propensities(lambda x: x["age"] / 100, people())


def test_a_classifier_fitted_to_the_covariates_in_another_order_is_refused(people):
    model = Fitted()
    model.feature_names_in_ = np.array(["smoker", "age"])
    with pytest.raises(ace.AceError, match="fitted to the columns smoker, age, but would be given age, smoker"):
        propensities(model, people(), covariates=["age", "smoker"])
    np.testing.assert_allclose(propensities(model, people(), covariates=["smoker", "age"]), 0.1)


FIXED = ace.Hyperparameters(mean=0, variance=1, lengthscales=[1, 20], noise=0.1)


@pytest.mark.parametrize(
    "settings",
    [{"propensity": lambda x: x[:, 1] / 100}, {"model": ace.SeparateGP(fixed={"control": FIXED, "treatment": FIXED})}],
)
def test_a_new_category_may_not_move_columns_that_are_known_by_position(settings):
    pool = {"id": ["a", "b"], "site": ["North", "South"], "age": [30, 60]}
    study = ace.Study(ace.Design("observed", **settings), pool=pool, seed=1)
    before = study.scores()
    with pytest.raises(ace.AceError, match=r"'site'.*by position"):
        study.extend_pool({"id": ["c"], "site": ["East"], "age": [40]})
    assert study.scores().equals(before)
    assert study.extend_pool({"id": ["c"], "site": ["south"], "age": [40]}) == 1


class Unfitted:
    def fit(self, x, arm):
        return self

    predict_proba = Fitted.predict_proba


def test_a_classifier_that_the_study_fits_takes_a_new_category_once_it_is_passed_again(people):
    text = ace.Study(ace.Design("observed", propensity=Unfitted()), pool=people(), seed=1).dump()
    western = people(2, prefix="q").assign(site="West")
    with pytest.raises(ace.AceError, match="Pass it again"):
        ace.Study.load(text).extend_pool(western)
    with pytest.warns(ace.AceWarning, match="the category 'West'"):
        assert ace.Study.load(text, propensity=Unfitted()).extend_pool(western) == 2

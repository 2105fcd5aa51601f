import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from helpers import QUICK, configured, failed_checks, people, run, table_settings, weights, without_rich_women
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from asm_jax import SupportMatchingClassifier

LABELLED, DEPLOYMENT, TEST = without_rich_women(people(2000, 0)), people(2000, 1), people(800, 2)
INPUTS = ["size", "tone", "noise", "town"]


def fitted(labelled=LABELLED, deployment=DEPLOYMENT, method="asm", settings=QUICK, **more):
    model = SupportMatchingClassifier(method, settings=settings)
    return model.fit(labelled[INPUTS], labelled.income, attribute=labelled.sex, X_deployment=deployment[INPUTS], **more)


def accuracy_on_rich_women(model):
    rows = TEST[(TEST.sex == "female") & (TEST.income == "high")]
    return model.score(rows[INPUTS], rows.income)


def test_the_estimator_is_the_command(tmp_path):
    model = fitted()
    run("table", "w", table_settings(tmp_path) | QUICK | {"report.baseline": False})
    model.save("saved/model")
    np.testing.assert_equal(weights("saved"), weights("w"))
    assert model.classes_.tolist() == ["high", "low"]
    assert model.transform(TEST[INPUTS]).shape == (len(TEST), 1)
    shares = [group["share"] for group in model.summary_["deployment_shares"]]
    np.testing.assert_allclose(shares, 0.25, atol=0.04)

    expected = model.predict_proba(TEST[INPUTS])
    for copy in (pickle.loads(pickle.dumps(model)), SupportMatchingClassifier.load("saved/model")):
        np.testing.assert_array_equal(copy.predict_proba(TEST[TEST.columns[::-1]]), expected)
        assert copy.summary_["deployment_shares"] == model.summary_["deployment_shares"]
    assert SupportMatchingClassifier.load("w").summary_["test"]["accuracy"] > 0.85
    command = [sys.executable, "-m", "asm_jax.predict", "--model=saved/model", "--input=test.csv", "--output=out.csv"]
    subprocess.run(command, check=True)
    np.testing.assert_allclose(pd.read_csv("out.csv").iloc[:, 1:], expected, atol=1e-6)
    assert not hasattr(clone(model), "classes_")


def test_a_pipeline_transforms_the_deployment_rows_too():
    def features(table):
        return table[INPUTS[:3]].to_numpy() * 100 + 5

    steps = [("scale", StandardScaler()), ("classify", SupportMatchingClassifier(settings=QUICK))]
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = Pipeline(steps, transform_input=["X_deployment"])
        pipeline.fit(
            features(LABELLED), LABELLED.income == "high", attribute=LABELLED.sex, X_deployment=features(DEPLOYMENT)
        )
    predictions = pipeline.predict(features(TEST))
    assert predictions.dtype == bool
    assert (predictions == (TEST.income == "high")).mean() > 0.9


def test_scikit_learns_own_checks_pass():
    # Their checks cannot pass an attribute or a deployment set, which only ERM can do without.
    drawn = {f"check_sample_weight_equivalence_on_{kind}_data": "weights are chances" for kind in ("dense", "sparse")}
    model = SupportMatchingClassifier("erm", settings={"steps": 50, "held_out": 0.0})
    check_estimator(model, expected_failed_checks=drawn, on_skip=None)


def quick(**settings):
    return SupportMatchingClassifier("erm", settings={"steps": 25, **settings})


@pytest.mark.parametrize("X", [LABELLED, LABELLED.set_axis(range(6), axis=1), LABELLED.to_numpy()])
def test_a_label_or_attribute_that_was_left_in_the_inputs_is_no_input(X):
    model = quick().fit(X, LABELLED.income.to_numpy(), attribute=LABELLED.sex.tolist())
    assert set(model.model_.network.encoding.columns) == set(model.model_.input_columns[:4])


HIGH = LABELLED.income == "high"


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (HIGH.astype("Int64").mask(HIGH.index == 3), [0, 1]),
        (HIGH.astype("boolean").mask(HIGH.index == 3), [False, True]),
        (HIGH.astype(float), [0.0, 1.0]),
        (HIGH.astype(int).astype(str), ["0", "1"]),
        (pl.from_pandas(HIGH), [False, True]),
        ([int(high) if row % 3 else high for row, high in enumerate(HIGH)], [0, 1]),
        (np.resize(list("AaBb"), len(HIGH)), ["A", "B", "a", "b"]),
        (LABELLED.income.astype(object).mask(HIGH.index == 3, -1), ["high", "low"]),
    ],
)
def test_predictions_have_the_labels_own_type(y, classes):
    model = quick(**{"data.na_is_blank": True}).fit(LABELLED[INPUTS], y)
    assert repr(model.classes_.tolist()) == repr(classes)
    assert model.predict(TEST[INPUTS]).dtype == np.array(classes).dtype


def test_rows_are_never_paired_against_their_index():
    shuffled = LABELLED.sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match="X and y have the same index in different orders"):
        quick().fit(shuffled[INPUTS], LABELLED.income)
    with pytest.raises(ValueError, match="X and y have the same index"):
        quick().fit(LABELLED[INPUTS][1:], shuffled.income[:-1])
    with pytest.raises(ValueError, match="X and attribute have the same index"):
        quick().fit(shuffled[INPUTS], shuffled.income, attribute=LABELLED.sex)
    with pytest.raises(ValueError, match="X and y have the same index"):
        quick().fit(LABELLED[INPUTS], LABELLED.income).score(shuffled[INPUTS], LABELLED.income)


def test_cross_validation_keeps_the_deployment_set_whole():
    deployment = DEPLOYMENT[: len(LABELLED)]
    given = {"attribute": LABELLED.sex, "X_deployment": deployment[INPUTS]}
    options = {"cv": 2, "error_score": "raise", "return_estimator": True}
    with pytest.raises(ValueError, match=r"Pass it as \(X_deployment,\)"):
        cross_validate(quick(), LABELLED[INPUTS], LABELLED.income, params=given, **options)
    given |= {"X_deployment": (deployment[INPUTS],), "deployment_attribute": (deployment.sex,)}
    for model in cross_validate(quick(), LABELLED[INPUTS], LABELLED.income, params=given, **options)["estimator"]:
        assert f"{len(deployment):,} of the rows of X_deployment" in model.summary_["notices"][-1]


def test_a_search_reaches_single_settings():
    search = GridSearchCV(quick(), {"settings__data.ignore": ["size", "noise"]}, cv=2)
    assert search.fit(LABELLED[INPUTS], LABELLED.income).best_estimator_.settings == {
        "steps": 25,
        "data.ignore": "noise",
    }
    assert search.estimator.settings == {"steps": 25}
    with pytest.raises(NotFittedError):
        quick().get_feature_names_out()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs X_deployment"),
        ({"X_deployment": DEPLOYMENT}, "needs attribute"),
        ({"X_deployment": DEPLOYMENT[:0], "attribute": LABELLED.sex}, "X_deployment is empty"),
        ({"X_deployment": DEPLOYMENT, "attribute": LABELLED.sex[:5]}, "attribute has 5 rows"),
        (
            {"X_deployment": DEPLOYMENT.drop(columns="tone"), "attribute": LABELLED.sex},
            "X_deployment has no column 'tone'",
        ),
    ],
)
def test_what_is_lacking_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        SupportMatchingClassifier().fit(LABELLED[INPUTS], LABELLED.income, **options)


def test_matching_can_do_without_pseudo_labels_but_then_knows_no_rates():
    settings = {"likelihood.pseudo_labels": False}
    assert not configured("table", settings).stop_gradient
    with pytest.raises(ValueError, match="choose balanced"):
        SupportMatchingClassifier(settings=settings, rates="deployment").fit(LABELLED[INPUTS], LABELLED.income)


@pytest.mark.parametrize(("column", "shift", "least"), [("noise", 1.0, 0.8), ("size", 1.5, 0.87)])
def test_drift_is_told_from_a_missing_group_and_the_model_suits_the_drifted_rows(column, shift, least):
    deployment, test = (people(2000, seed).eval(f"{column} = {column} + {shift}") for seed in (1, 2))
    with pytest.warns(UserWarning, match=f"has drifted.*column {column}"):
        model = fitted(deployment=deployment)
    by_group = (model.predict(test) == test.income).groupby([test.sex, test.income]).mean()
    assert by_group.mean() > least
    assert by_group["female", "high"] > 0.7


def test_a_group_that_the_deployment_set_lacks_is_not_vouched_for():
    with pytest.warns(UserWarning, match="no rows of female:high"):
        model = fitted(deployment=without_rich_women(DEPLOYMENT))
    group = model.summary_["estimated"]["groups"][0]
    assert (group["basis"], group["share_interval"][0]) == ("unknown", 0)
    poor_women = TEST.query("sex == 'female' and income == 'low'")
    with warnings.catch_warnings(action="ignore"):
        assert model.score(poor_women[INPUTS], poor_women.income) > 0.93


def test_a_problem_that_cannot_be_solved_is_called_so():
    with pytest.warns(UserWarning, match="Nothing says which of the two"):
        fitted(LABELLED.query("sex == 'female' or income == 'high'"), method="erm", settings={"steps": 100})


def test_a_handful_of_rows_does_no_worse_than_none():
    handful = people(100, 5).query("sex == 'female' and income == 'high'")[:4]
    model = fitted(pd.concat([LABELLED, handful]))
    assert not failed_checks(model.summary_)
    assert any("few labelled rows of female:high" in check["message"] for check in model.summary_["checks"])
    assert accuracy_on_rich_women(model) > accuracy_on_rich_women(fitted()) - 0.02 > 0.84


def test_recorded_deployment_attributes_fix_the_shares():
    deployment = (
        people(4000, 1).query("sex == 'male' or noise * 100 % 2 < 0.9").assign(tone=lambda t: t.noise.to_numpy()[::-1])
    )
    labelled = LABELLED.assign(tone=people(len(LABELLED), 7).noise)
    with pytest.warns(UserWarning, match="barely reveal the attribute"):
        model = fitted(labelled, deployment, deployment_attribute=deployment.sex)
    women = sum(group["share"] for group in model.summary_["deployment_shares"] if group["attribute"] == "female")
    assert women == pytest.approx((deployment.sex == "female").mean(), abs=1e-4)

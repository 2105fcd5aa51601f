"""Training a model of the user's own on what a run has learnt."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, people, run, table_settings, without_rich_women
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from asm_jax import SupportMatchingClassifier

LABELLED, DEPLOYMENT, TEST = without_rich_women(people(2000, 0)), people(2000, 1), people(800, 2)
RICH_WOMEN = TEST.query("sex == 'female' and income == 'high'")
INPUTS = ["size", "tone", "noise", "town"]
SERVER = """
import pickle, sys, pandas
model, rows = pickle.load(open("served.pickle", "rb"))
pandas.Series(model.predict(rows)).to_csv("served.csv", index=False)
assert not {"jax", "asm_jax"} & set(sys.modules)
"""


def fitted(final, inputs=lambda table: table[INPUTS]):
    model = SupportMatchingClassifier(settings=QUICK, final_estimator=final)
    return model.fit(inputs(LABELLED), LABELLED.income, attribute=LABELLED.sex, X_deployment=inputs(DEPLOYMENT))


def test_a_run_writes_each_deployment_rows_groups_and_a_weight_that_balances_them():
    deployment = people(4000, 1).query("income == 'low' or sex == 'male' or index % 4 == 0")
    deployment = deployment.assign(key=[f"k{row}" for row in deployment.index])
    settings = table_settings(".", LABELLED, deployment.drop(columns=["sex", "income"]))
    run("table", "w", settings | QUICK | {"data.id": "key", "report.baseline": False})
    found = pd.read_parquet("w/deployment_groups.parquet")
    assert found.row.tolist() == deployment.key.tolist()
    chances = found.filter(like="probability_").rename(columns=lambda name: name.removeprefix("probability_"))
    truth = (deployment.sex + ":" + deployment.income).to_numpy()
    np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-5)
    assert (chances.idxmax(axis=1) == truth).mean() > 0.88
    np.testing.assert_allclose(found.weight, (chances / chances.mean() / 4).sum(axis=1), rtol=1e-3)
    np.testing.assert_allclose(found[["weight_high", "weight_low"]].mean(), 0.5, atol=1e-4)
    assert found.weight[truth == "female:high"].mean() > 1.5 * found.weight[truth == "male:high"].mean()


@pytest.mark.parametrize(
    ("final", "inputs"),
    [
        (HistGradientBoostingClassifier(max_iter=30, max_depth=3), lambda table: table[INPUTS]),
        (LogisticRegression(), lambda table: table[INPUTS].assign(planet="Earth").to_numpy()),
        (make_pipeline(StandardScaler(), LinearSVC()), lambda table: table[INPUTS[:3]]),
    ],
)
def test_a_final_estimator_learns_the_missing_group_and_is_served_without_jax(final, inputs):
    model = fitted(final, inputs)
    assert model.score(inputs(RICH_WOMEN), RICH_WOMEN.income) > 0.85
    assert hasattr(model, "predict_proba") == hasattr(final, "predict_proba")
    assert len(model.deployment_groups_) == len(DEPLOYMENT)
    expected = pickle.loads(pickle.dumps(model)).predict(inputs(TEST))
    Path("served.pickle").write_bytes(pickle.dumps((model.final_estimator_, inputs(TEST))))
    subprocess.run([sys.executable, "-c", SERVER], check=True)
    assert pd.read_csv("served.csv").iloc[:, 0].tolist() == expected.tolist()
    with pytest.raises(ValueError, match="cannot hold final_estimator"):
        model.save("model")
    assert not Path("model").exists()


def test_a_classifier_without_weights_is_refused_before_training():
    with pytest.raises(ValueError, match="takes sample_weight; KNeighborsClassifier"):
        fitted(KNeighborsClassifier())


@pytest.mark.parametrize("settings", [{}, {"bags.balanced": False}])
def test_sample_weights_decide_between_rows_that_disagree(settings):
    table = people(1000, 0)
    X, y = pd.concat([table[INPUTS]] * 2), pd.concat([table.income == "high", table.income == "low"])
    for weights, low, high in (([5, 1], 0.85, 1), ([0, 1], 0, 0.15)):
        model = SupportMatchingClassifier("erm", settings={"steps": 200, **settings})
        model.fit(X, y, sample_weight=np.repeat(weights, len(table)))
        assert low < model.score(TEST[INPUTS], TEST.income == "high") <= high

"""A problem's floor and ceiling, from scikit-learn's logistic regression and boosted trees."""

import warnings
from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int
from ml_collections import ConfigDict
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from asm_jax.balancing.descriptors import columns
from asm_jax.data import splits
from asm_jax.data.sets import Dataset, DeploymentSet, Groups, LabelledSet
from asm_jax.models.pretrained import backbones, features
from benchmarks.scenarios import sets

FEWEST_ROWS = 5
INVERSE_PENALTIES = (1e-3, 1e-2, 1e-1, 1.0, 10.0)
WIDE, VERY_WIDE = 100, 320
"""Beyond so many columns the trees get coarser bins, and then principal components. That saves most of their time."""


def accuracies(predictions: Int[np.ndarray, " rows"], test: LabelledSet, groups: Groups) -> Float[np.ndarray, "a y"]:
    """Of each test group; NaN for one that is too small to score."""
    counts = groups.count(test)
    correct = np.bincount(groups.of(test), predictions == test.classes, len(groups)).reshape(groups.shape)
    return np.where(counts >= FEWEST_ROWS, correct / np.maximum(counts, 1), np.nan)


def floor_and_ceiling(dataset: Dataset, config: ConfigDict) -> dict[str, float]:
    """The floor ignores the deployment set, and may keep to the attribute values that have every class."""
    dataset = as_table(dataset, config) if config.encoder.backbone else dataset
    labelled, hidden, _ = sets(dataset)
    complete = dataset.problem.seen.all(1)[labelled.attributes]
    choices = [labelled, labelled.subset(complete)] if complete.any() and not complete.all() else [labelled]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        floor = max(_better_model(rows, dataset) for rows in choices)
        return {"floor": floor, "ceiling": _better_model(splits.joined(labelled, hidden), dataset)}


def as_table(dataset: Dataset, config: ConfigDict) -> Dataset:
    (_, hidden, test), name = sets(dataset), config.encoder.backbone
    others = splits.joined(hidden, test)
    problem = replace(dataset.problem, deployment=DeploymentSet.of(others.rows))
    problem, _ = features.of_problem(
        backbones.kind_of(name), backbones.pretrained(name), config.encoder.details, problem
    )
    others, first = replace(others, rows=problem.deployment.rows), np.arange(len(others)) < len(hidden)
    problem = replace(problem, deployment=problem.deployment.subset(first))
    return Dataset(problem, test=others.subset(~first), hidden=others.subset(first))


def _better_model(rows: LabelledSet, dataset: Dataset) -> float:
    (*_, test), groups, encoding = sets(dataset), dataset.problem.groups, dataset.problem.encoding
    weights = 1 / groups.count(rows)[rows.attributes, rows.classes]
    x, y, weights, test_x = rows.rows[:], rows.classes, weights / weights.mean(), test.rows[:]
    linear = _logistic(columns(encoding, x), y, weights).predict(columns(encoding, test_x))
    trees = HistGradientBoostingClassifier(
        max_bins=32 if x.shape[1] > WIDE else 255, early_stopping=len(y) > 1000, random_state=0
    )
    if x.shape[1] > VERY_WIDE:
        x, test_x = map(PCA(32, random_state=0).fit(x).transform, (x, test_x))
    predictions = linear, trees.fit(x, y, weights).predict(test_x)
    return max(float(np.nanmean(accuracies(predicted, test, groups))) for predicted in predictions)


def _logistic(
    x: Float[np.ndarray, "rows features"], y: Int[np.ndarray, " rows"], weights: Float[np.ndarray, " rows"]
) -> LogisticRegression:
    """Its penalty is weakened for as long as that helps on a held-out quarter."""
    held, model, best = np.arange(len(y)) % 4 == 3, LogisticRegression(warm_start=True, tol=1e-3), (np.inf, 1.0)
    for inverse in INVERSE_PENALTIES:
        model.set_params(C=inverse).fit(x[~held], y[~held], weights[~held])
        loss = log_loss(y[held], model.predict_proba(x[held]), sample_weight=weights[held], labels=model.classes_)
        if loss > best[0]:
            break
        best = loss, inverse
    return model.set_params(C=best[1], max_iter=300).fit(x, y, weights)

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, binomtest
from sklearn.metrics import accuracy_score, matthews_corrcoef, recall_score

from asm_jax.data.fingerprints import TrainedRows
from asm_jax.data.sets import Groups
from asm_jax.evaluation import metrics, suggestions
from asm_jax.evaluation.intervals import Rates
from asm_jax.evaluation.probe import attribute_probe
from asm_jax.evaluation.scoring import Outputs


def evaluate(predictions, classes, attributes, shape=(2, 2)):
    groups = Groups(tuple("abc"[: shape[0]]), tuple(range(shape[1])))
    return metrics.evaluate(*map(np.array, (predictions, classes, attributes)), groups, np.zeros(shape, bool))


def test_a_hand_worked_case():
    found = evaluate([0, 0, 1, 0, 0, 1, 1, 1, 1, 1], [0, 0, 1, 1, 0, 0, 0, 1, 1, 1], [0] * 4 + [1] * 6)
    assert found["accuracy"] == 0.7
    assert found["robust_accuracy"] == pytest.approx(4 / 6)
    assert found["worst_group_accuracy"] == pytest.approx(1 / 3)
    assert found["pr"] == pytest.approx({"min_ratio": (1 / 4) / (5 / 6), "max_difference": 5 / 6 - 1 / 4})
    assert found["tpr"] == pytest.approx({"min_ratio": 1 / 2, "max_difference": 1 / 2})
    assert found["tnr"] == pytest.approx({"min_ratio": 1 / 3, "max_difference": 2 / 3})


@given(st.integers(0, 999), st.integers(2, 3), st.integers(2, 3))
def test_figures_agree_with_scikit_learn(seed, attributes, classes):
    rng = np.random.default_rng(seed)
    a, y, guess = rng.integers([attributes, classes, classes], size=(400, 3)).T
    found = evaluate(guess, y, a, (attributes, classes))
    recalls = np.array([recall_score(y[a == v], guess[a == v], average=None) for v in range(attributes)])
    assert found["accuracy"] == pytest.approx(accuracy_score(y, guess))
    assert found["robust_accuracy"] == pytest.approx(min(accuracy_score(y[a == v], guess[a == v]) for v in set(a)))
    assert [group["accuracy"] for group in found["groups"]] == pytest.approx(recalls.ravel())
    positive = recalls[:, 1:] if classes == 2 else recalls
    assert found["tpr"]["min_ratio"] == pytest.approx((positive.min(0) / positive.max(0)).min())
    assert found["tpr"]["max_difference"] == pytest.approx(np.ptp(positive, axis=0).max())
    if attributes == classes == 2:
        assert found["hgr"] == pytest.approx(abs(matthews_corrcoef(a, guess)), abs=1e-9)


@given(st.integers(1, 500), st.floats(0, 1))
def test_wilson_intervals_agree_with_scipy(count, share):
    correct = round(share * count)
    expected = binomtest(correct, count).proportion_ci(method="wilson")
    found = Rates.counted(correct / count, count).interval()
    assert found[0] <= expected.low + 1e-9 and found[1] >= expected.high - 1e-9
    assert found == pytest.approx(tuple(expected), abs=1e-9) or min(correct, count - correct) <= 3


@pytest.mark.parametrize("count", [5, 20, 100])
def test_an_interval_holds_even_a_rate_near_one(count):
    hits, truths = np.arange(count + 1.0), np.linspace(0.5, 0.9999, 500)[:, None]
    low, high = Rates(hits, np.full(count + 1, count), np.ones(1), np.ones(1)).bounds()
    assert (binom.pmf(hits, count, truths) * ((low <= truths) & (truths <= high))).sum(1).min() > 0.92


def test_a_group_without_test_rows_has_no_figure_and_counts_for_nothing():
    found = evaluate([0, 1, 0, 1, 0], [0, 0, 0, 1, 1], [0, 0, 1, 1, 1], (3, 2))
    assert [group["accuracy"] for group in found["groups"]] == [0.5, None, 1, 0.5, None, None]
    assert found["worst_group_accuracy"] == found["robust_accuracy"] == 0.5
    assert found["tpr"] == {"min_ratio": None, "max_difference": None}
    json.dumps(found, allow_nan=False)


def test_clusters_are_matched_one_to_one():
    assert metrics.clustering_accuracy(np.array([2, 2, 0, 0, 1, 3]), np.array([0, 0, 1, 1, 1, 1])) == 4 / 6


def test_the_probe_finds_a_non_linear_leak_but_not_the_class():
    rng = np.random.default_rng(0)
    z, classes = rng.standard_normal((1600, 3)), rng.integers(2, size=1600)
    hidden_in_signs = (z[:, 0] * z[:, 1] > 0).astype(int)
    assert attribute_probe(z, classes, hidden_in_signs, rng)["accuracy"] > 0.9
    follows_class = classes ^ (rng.random(1600) < 0.2)
    assert attribute_probe(z + classes[:, None], classes, follows_class, rng)["accuracy"] < 0.6


def rare_and_overlapping(rng, rows=5000):
    """Group probabilities that are true, predictions, classes and attributes. The last group is a fiftieth."""
    shares, centres = np.array([[0.4, 0.3], [0.28, 0.02]]), np.array([[[0, 0], [0, 2.5]], [[4, 0], [4, 2.5]]])
    a, y = np.divmod(rng.choice(4, rows, p=shares.ravel()), 2)
    odds = shares[None] * np.exp(-((rng.normal(centres[a, y])[:, None, None] - centres[None]) ** 2).sum(3) / 2)
    balanced = (odds / shares[None]).sum(1)
    return odds / odds.sum((1, 2), keepdims=True), balanced / balanced.sum(1, keepdims=True), y, a


def test_suggested_rows_give_intervals_that_hold_and_beat_uniform_ones():
    rng, groups, missing = np.random.default_rng(0), Groups(("a", "b"), (0, 1)), np.arange(4).reshape(2, 2) == 3
    of_groups, of_classes, y, a = rare_and_overlapping(rng)
    pool = Outputs(of_classes.argmax(1), of_classes, y, a)
    truth, design = pool.scores(groups, missing), suggestions.design(of_groups, pool.predictions, missing, 200)
    draws = (design.draw(rng) for _ in range(60))
    found = [replace(pool.subset(rows), weights=weights).scores(groups, missing) for rows, weights in draws]
    for key in ("accuracy", "worst_group_accuracy", "group_mean_accuracy", "auc", "hgr"):
        assert np.mean([one["intervals"][key][0] <= truth[key] <= one["intervals"][key][1] for one in found]) > 0.9
    for key, kind in itertools.product(("pr", "tpr", "tnr"), ("min_ratio", "max_difference")):
        spans = np.array([one["intervals"][key][kind] for one in found if one[key][kind] is not None])
        assert np.mean((spans[:, 0] <= truth[key][kind]) & (truth[key][kind] <= spans[:, 1])) > 0.9
    assert np.mean([one["groups"][3]["count"] for one in found]) > 1.5 * 200 * truth["groups"][3]["share"]


@given(st.integers(0, 999), st.integers(1, 60), st.integers(1, 70))
def test_every_row_is_drawn_as_often_as_its_weight_says(seed, rows, count):
    rng = np.random.default_rng(seed)
    of_groups = rng.dirichlet(np.full(6, 0.1), rows).reshape(rows, 3, 2)
    design = suggestions.design(of_groups, of_groups.sum(1).argmax(1), rng.random((3, 2)) < 0.3, count)
    draws = [design.draw(rng) for _ in range(200)]
    assert all(len(set(one.positions)) == len(one.positions) == min(rows, count) for one in draws)
    np.testing.assert_allclose(
        np.bincount(np.ravel([one.positions for one in draws]), minlength=rows) / 200, design.chances, atol=0.17
    )
    np.testing.assert_allclose(draws[0].weights * design.chances[draws[0].positions], 1)


@given(st.integers(0, 999), st.integers(1, 40), st.integers(1, 3), st.integers(2, 3))
def test_every_figure_of_a_few_weighted_rows_lies_in_its_interval(seed, rows, attributes, classes):
    rng = np.random.default_rng(seed)
    probabilities, groups = (
        rng.dirichlet(np.ones(classes), rows),
        Groups(tuple("abc"[:attributes]), tuple(range(classes))),
    )
    truth = rng.integers(classes, size=rows), rng.integers(-1, attributes, rows)
    found = Outputs(probabilities.argmax(1), probabilities, *truth, rng.lognormal(size=rows)).scores(groups, None)
    json.dumps(found, allow_nan=False)
    figures = flatten_dict({key: found[key] for key in found["intervals"]})
    for key, interval in flatten_dict(found["intervals"]).items():
        assert figures[key] is interval is None or interval[0] - 1e-9 <= figures[key] <= interval[1] + 1e-9, key


def test_rows_that_equal_trained_ones_by_chance_are_scored():
    rng = np.random.default_rng(0)
    trained, fresh = rng.integers(1000, size=(2, 1500), dtype=np.uint32)
    known = TrainedRows(np.sort(trained), np.zeros(0, np.uint32))
    assert np.isin(fresh, trained).mean() > 0.7 and not known.among(fresh, np.arange(1500)).any()
    assert known.among(trained[:100], np.arange(100)).all()

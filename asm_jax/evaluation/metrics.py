"""Accuracy and fairness figures. Anything that has no rows to stand on is None, never 0, 1 or NaN."""

from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import chdtri

from asm_jax.data.sets import UNKNOWN, Groups
from asm_jax.evaluation import intervals
from asm_jax.evaluation.intervals import Interval, Rates

Figure = tuple[float | None, Interval | None]
NO_FIGURE = None, None


def hgr_correlation(joint: Float[np.ndarray, "first second"], rows: float) -> Figure:
    """The maximal correlation of two discrete variables: the second singular value of their normalised table.

    It moves by no more than the table does, whose squared error is about chi-squared over the number of rows.
    """
    freedom = max((joint.shape[0] - 1) * (joint.shape[1] - 1), 1)
    joint = joint[joint.sum(1) > 0][:, joint.sum(0) > 0]
    if len(joint) < 2:
        return NO_FIGURE
    values = np.linalg.svd(joint / np.sqrt(np.outer(joint.sum(1), joint.sum(0))), compute_uv=False)
    value = min(float(values[1]), 1.0) if len(values) > 1 else 0.0
    reach = float(np.sqrt(chdtri(freedom, intervals.ONE_SIDE) / rows))
    return value, (max(value - reach, 0.0), min(value + reach, 1.0))


def disparity(rates: Rates) -> dict[str, Figure]:
    """The lowest ratio and the largest difference of any rate between two attribute values."""
    columns = [column for values in rates.value.T if len(column := values[~np.isnan(values)]) > 1]
    if not columns:
        return dict.fromkeys(("min_ratio", "max_difference"), NO_FIGURE)
    ratios = [float(column.min() / column.max()) for column in columns if column.max()]
    of_ratio, of_difference = intervals.of_disparity(rates)
    return {
        "min_ratio": (min(ratios), of_ratio) if ratios else NO_FIGURE,
        "max_difference": (max(float(np.ptp(column)) for column in columns), of_difference),
    }


def _each(rates: Rates) -> list[Figure]:
    found = zip(*(values.ravel().tolist() for values in (rates.known, rates.value, *rates.bounds())), strict=True)
    return [(value, (low, high)) if known else NO_FIGURE for known, value, low, high in found]


def _least(rates: Rates) -> Figure:
    return (float(np.nanmin(rates.value)), intervals.of_least(rates)) if rates.known.any() else NO_FIGURE


def _mean(rates: Rates) -> Figure:
    return (float(np.nanmean(rates.value)), intervals.of_mean(rates)) if rates.known.any() else NO_FIGURE


def _part(figures: Any, part: int) -> Any:
    return {name: _part(one, part) for name, one in figures.items()} if isinstance(figures, dict) else figures[part]


def evaluate(
    predictions: Int[np.ndarray, " rows"],
    classes: Int[np.ndarray, " rows"],
    attributes: Int[np.ndarray, " rows"],
    groups: Groups,
    missing: Bool[np.ndarray, "attributes classes"] | None,
    weights: Float[np.ndarray, " rows"] | None = None,
) -> dict[str, Any]:
    """Rows without an attribute count towards the overall accuracy only. ``weights`` are sampling weights.

    A figure is of the groups that have rows; its interval allows for the others too.
    """
    weights = np.ones(len(classes)) if weights is None else weights / weights.mean(dtype=float)
    moments, known = np.stack([np.ones(len(weights)), weights, weights**2]), attributes != UNKNOWN

    def tally(chosen: Bool[np.ndarray, " rows"], columns: Int[np.ndarray, " rows"]) -> np.ndarray:
        cells = (attributes * len(groups.classes) + columns)[chosen]
        return np.array([np.bincount(cells, one[chosen], len(groups)) for one in moments], float).reshape(
            3, *groups.shape
        )

    def others(tallies: np.ndarray) -> np.ndarray:
        """Of the attribute's other classes."""
        return _rest(tallies.sum(2, keepdims=True), tallies)

    right = predictions == classes
    correct, missed = tally(known & right, classes), tally(known & ~right, classes)
    mistaken = tally(known & ~right, predictions)
    members, predicted = correct + missed, correct + mistaken
    # A row's chance to be drawn follows its prediction, and so does its weight.
    if_predicted, if_not = ((one[1] + 1) / (one[0] + 1) for one in (predicted, others(predicted)))
    recall = Rates.of(correct, missed, if_predicted, if_not)
    by_attribute = Rates.of(correct.sum(2), missed.sum(2), 1.0, 1.0)
    # With two classes the second is the positive one; with more, each is in turn.
    positive = np.s_[:, 1:] if len(groups.classes) == 2 else np.s_[:, :]
    figures = {
        "accuracy": _each(Rates.of(moments[:, right].sum(1), moments[:, ~right].sum(1), 1.0, 1.0))[0],
        "robust_accuracy": _least(by_attribute[groups.possible.any(1) | by_attribute.known]),
        "worst_group_accuracy": _least(recall[groups.possible | recall.known]),
        "group_mean_accuracy": _mean(recall[groups.possible | recall.known]),
        "attribute_accuracy": dict(zip(groups.attributes, _each(by_attribute), strict=True)),
        "pr": disparity(Rates.of(predicted, others(predicted), if_predicted, if_not)[positive]),
        "tpr": disparity(recall[positive]),
        "tnr": disparity(Rates.of(_rest(others(members), mistaken), mistaken, if_not, if_predicted)[positive]),
        "hgr": hgr_correlation(predicted[1], float(predicted[1].sum() ** 2 / max(predicted[2].sum(), 1e-12))),
    }
    shares = Rates.of(members, _rest(members.sum((1, 2), keepdims=True), members), 1.0, 1.0)
    return _part(figures, 0) | {
        "rows": len(classes),
        "intervals": _part(figures, 1),
        "groups": [
            {
                "attribute": groups.attributes[a],
                "class": groups.classes[y],
                "count": int(count),
                "accuracy": accuracy[0],
                "interval": accuracy[1],
                "share": share[0],
                "share_interval": share[1],
                "missing_from_train": None if missing is None else bool(missing[a, y]),
            }
            for ((a, y), count), accuracy, share in zip(
                np.ndenumerate(members[0]), _each(recall), _each(shares), strict=True
            )
        ],
    }


def _rest(whole: np.ndarray, part: np.ndarray) -> np.ndarray:
    """The difference of two tallies. Where no row is left, no rounding error is either."""
    return np.where(whole[:1] > part[:1], np.maximum(whole - part, 0), 0)


def auc(
    probabilities: Float[np.ndarray, "rows classes"],
    classes: Int[np.ndarray, " rows"],
    weights: Float[np.ndarray, " rows"] | None = None,
) -> Figure:
    """The area under the ROC curve; with more than two classes, the mean of each against the rest.

    Its variance is DeLong's, or Hanley and McNeil's if that is larger, as it is when few rows are out of order.
    """
    weights, present = np.ones(len(classes)) if weights is None else weights, np.unique(classes)
    if len(present) < 2:
        return NO_FIGURE
    areas, sizes, influences = [], [], np.zeros(len(classes))
    for label in present[1:] if probabilities.shape[1] == 2 else present:
        inside, (_, ranks) = classes == label, np.unique(probabilities[:, label], return_inverse=True)
        own, rest = (weights * side / (weights @ side) for side in (inside, ~inside))
        own_below, rest_below = ((np.cumsum(at := np.bincount(ranks, one)) - at / 2)[ranks] for one in (own, rest))
        areas.append(area := float(own @ rest_below))
        influences += own * (rest_below - area) + rest * (1 - own_below - area)
        first, second = 1 / (own @ own), 1 / (rest @ rest)
        sizes.append(first * second / (1 + ((first + second) / 2 - 1) * ((1 - area) / (2 - area) + area / (1 + area))))
    value, variance = float(np.clip(np.mean(areas), 0, 1)), float(np.square(influences / len(areas)).sum())
    rows = len(sizes) ** 2 / np.reciprocal(sizes).sum()
    if value * (1 - value) < variance * rows and variance > 1e-12:
        rows = value * (1 - value) / variance
    return value, Rates.counted(value, float(rows)).interval()


def clustering_accuracy(clusters: Int[np.ndarray, " rows"], groups: Int[np.ndarray, " rows"]) -> float:
    """Accuracy under the best one-to-one matching of clusters to groups."""
    from scipy.optimize import linear_sum_assignment

    table = np.zeros((clusters.max() + 1, groups.max() + 1), int)
    np.add.at(table, (clusters, groups), 1)
    return float(table[linear_sum_assignment(table, maximize=True)].sum() / len(groups))

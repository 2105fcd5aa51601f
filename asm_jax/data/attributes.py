"""Give labelled rows whose attribute was not recorded a likely one, so that their classes are not lost."""

import warnings
from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int

from asm_jax.data import splits
from asm_jax.data.sets import Problem, Rows

ROWS_A_GROUP = 2000
ROWS_A_PIECE = 2**12


def softmax_regression(
    x: Float[np.ndarray, "rows features"],
    targets: Int[np.ndarray, " rows"],
    count: int,
    weights: np.ndarray | None = None,
) -> tuple[Float[np.ndarray, "features count"], Float[np.ndarray, " count"]]:
    """A kernel and a bias. The penalty grows with the features, so that a wide table is not memorised."""
    from sklearn.linear_model import LogisticRegression

    kernel, bias = np.zeros((x.shape[1], count), np.float32), np.full(count, -1e3, np.float32)
    bias[present := np.unique(targets)] = 0
    if len(present) > 1:
        with warnings.catch_warnings(action="ignore"):
            model = LogisticRegression(C=min(1, 10 / x.shape[1]), max_iter=100).fit(x, targets, weights)
        # With two targets there is one row of weights, for the second.
        kernel[:, present[-len(model.coef_) :]], bias[present[-len(model.coef_) :]] = model.coef_.T, model.intercept_
    return kernel, bias


def completed(problem: Problem, rng: np.random.Generator) -> Problem:
    """Each attribute is drawn by its probability given the row and its class, so that groups keep their spread.

    Only groups that have recorded rows are drawn: a missing group stays missing.
    """
    if not (unknown := problem.without_attribute):
        return problem
    groups, known = problem.groups, problem.labelled
    sample = known.subset(splits.draw_per_group(groups.of(known), np.full(len(groups), ROWS_A_GROUP), rng))
    weights = groups.count(known).ravel()[groups.of(sample)] / groups.count(sample).ravel()[groups.of(sample)]

    def described(rows: Rows, classes: np.ndarray) -> Float[np.ndarray, "rows features"]:
        return np.hstack([problem.encoding.summary(rows[:])[0], np.eye(len(groups.classes))[classes]], dtype=np.float32)

    x = described(sample.rows, sample.classes)
    centre, scale = x.mean(0), np.maximum(x.std(0), np.median(x.std(0))) + 1e-6
    kernel, bias = softmax_regression((x - centre) / scale, sample.attributes, len(groups.attributes), weights)
    drawn, seen = [], problem.seen
    for piece in map(unknown.subset, np.array_split(np.arange(len(unknown)), len(unknown) // ROWS_A_PIECE + 1)):
        logits = (described(piece.rows, piece.classes) - centre) / scale @ kernel + bias
        drawn.append(np.where(seen.T[piece.classes], logits + rng.gumbel(size=logits.shape), -np.inf).argmax(1))
    guessed = replace(unknown, attributes=np.concatenate(drawn))
    return replace(problem, labelled=splits.joined(known, guessed), without_attribute=None)

"""The yardstick of every run: a logistic regression on the labelled rows, with equal weight on each group."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

from asm_jax.balancing import descriptors
from asm_jax.data import splits
from asm_jax.data.sets import Problem, Rows
from asm_jax.methods.linear import logistic

ROWS = 4000
PENALTIES = (3.0, 0.1, 0.003)
"""Over the number of rows, for inputs whose variances sum to one."""
STEPS = 30


def fit(problem: Problem, rng: np.random.Generator) -> Callable[[Rows], Float[np.ndarray, "rows classes"]]:
    """The penalty is weakened for as long as that helps on a fifth of the rows."""
    from scipy.special import log_softmax, softmax

    groups = problem.groups
    drawn = splits.draw_evenly(groups.of(problem.labelled), ROWS, rng)
    rows = problem.labelled.subset(rng.permutation(drawn))
    x = descriptors.of_rows(problem.encoding, rows.rows, descriptors.PLAIN)
    centre, scale = x.mean(0, keepdims=True), np.sqrt(x.var(0).sum()) + np.float32(1e-6)
    x = (x - centre) / scale
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights + 1e-12
    weights = weights / np.bincount(groups.of(rows), weights)[groups.of(rows)]
    targets = (np.eye(len(groups.classes))[rows.classes] * weights[:, None]).astype(np.float32)
    held, best, lowest = len(x) // 5, None, np.inf
    for penalty in PENALTIES:
        trial = logistic(x[held:], targets[held:], penalty / len(x), STEPS, best)
        if (loss := -(targets[:held] * log_softmax(x[:held] @ trial[:-1] + trial[-1:], 1)).sum()) >= lowest:
            break
        best, lowest, chosen = trial, loss, penalty
    fitted = logistic(x, targets, chosen / len(x), STEPS, best)

    def probabilities(others: Rows) -> Float[np.ndarray, "rows classes"]:
        if not len(others):
            return np.zeros((0, len(groups.classes)))
        described = descriptors.of_rows(problem.encoding, others, descriptors.PLAIN)
        return softmax((described - centre) / scale @ fitted[:-1] + fitted[-1:], 1)

    return probabilities

"""Seen groups whose labelled rows may have been picked by hand, and so be no fair sample of them."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Bool, Float

from asm_jax.balancing.calibration import expected_counts
from asm_jax.balancing.evidence import linked_classes
from asm_jax.data.sets import Problem

HANDFUL, FEW = 0.1, 0.6
"""Shares of the count that a group's attribute value and class suggest."""
MISMATCH = 1.3
"""Within this factor, a group is as common in one set as in the other."""


def scarce(
    problem: Problem, shares: Callable[[], Float[np.ndarray, " groups"]]
) -> Bool[np.ndarray, "attributes classes"]:
    """Groups with a handful of rows, or with few while the deployment set's ``shares`` show a surplus in their value.

    Where groups are missing, those are likelier to own a surplus. Groups that link the classes are left out.
    """
    counts = problem.groups.count(problem.labelled).astype(float)
    filled = expected_counts(counts)
    ratios = counts * filled.sum() / (filled.sum(1, keepdims=True) * filled.sum(0, keepdims=True))
    doubts = np.where(problem.seen & (ratios < HANDFUL), 1 / (ratios + 1e-9), 0)
    if not problem.missing.any() and not doubts.any() and (few := problem.seen & (ratios < FEW)).any():
        surplus = np.where(problem.seen, shares().reshape(counts.shape) * counts.sum() / np.maximum(counts, 1), 1)
        # Rows unlike the plain ones that were picked are taken for another class of their attribute value.
        doubts = few * surplus.max(1, keepdims=True)
    usual = problem.seen
    for group in np.argsort(-doubts, axis=None)[: np.count_nonzero(doubts > MISMATCH)]:
        fewer = usual & (np.arange(usual.size) != group).reshape(usual.shape)
        usual = fewer if linked_classes(fewer).sum() == linked_classes(usual).sum() else usual
    return problem.seen & ~usual

"""Do the two sets differ even in the groups that both have?

If not, deployment rows that are drawn by their posterior for a seen group are like that group's labelled rows.
"""

import numpy as np
from jaxtyping import Float

from asm_jax.core.bags import Membership, Pools
from asm_jax.data.sets import Problem

DRAWS = 2**13
FEW, HARDLY_ANY = 0.1, 0.03
"""Shares of the deployment set in seen groups: too few to be believed, and too few to be compared."""
UNLIKE = "few deployment rows resemble labelled ones"
OF_MEANS, OF_PRODUCTS = 0.15, 0.04
"""The differences that count, in standard deviations beyond sampling error."""
PAIRED_FEATURES = 160
MEDIAN_ERROR = 0.6745

Moments = tuple[Float[np.ndarray, "*features"], Float[np.ndarray, "*features"]]
"""Means and variances."""


def between_sets(
    problem: Problem, membership: Membership, familiar: Float[np.ndarray, " rows"], rng: np.random.Generator
) -> str:
    """Where they differ most, or nothing.

    ``familiar`` is how surely the inputs put each row, of the labelled set and then of the deployment set, in a seen
    group. Both sets are weighted by it, so that stray rows of missing groups do not pass for drift.
    """
    groups, deployed = problem.groups, Pools(membership)
    shares = membership.shares * (problem.seen.ravel() & deployed.filled)
    if shares.sum() < HARDLY_ANY:
        return UNLIKE
    labelled = Pools(Membership.hard(groups.of(problem.labelled), len(groups)))
    slots = rng.choice(len(groups), DRAWS, p=shares / shares.sum())
    samples = []
    sets = (problem.labelled.rows, labelled, 0), (problem.deployment.rows, deployed, len(problem.labelled))
    for rows, pools, start in sets:
        drawn, repeats = np.unique(pools.draw(slots, rng), return_counts=True)
        pieces = [problem.encoding.summary(rows.take(piece)) for piece in np.array_split(drawn, len(drawn) // 512 + 1)]
        values, labels = np.concatenate([piece[0] for piece in pieces], dtype=np.float32), pieces[0][1]
        weights = repeats * (familiar[start + drawn] + 1e-9)
        samples.append((values, (weights / weights.sum()).astype(np.float32)))
    error = np.sqrt(sum(weights @ weights for _, weights in samples))

    gaps = _gaps([_means(*sample) for sample in samples])
    if gaps.max() > OF_MEANS + _by_luck(gaps.size) * error:
        return f"most of all in {labels[gaps.argmax()]}"
    varied = np.argsort(-samples[0][0].var(0))[:PAIRED_FEATURES]
    gaps = _gaps([_products(values[:, varied], weights) for values, weights in samples])
    # Related rows make the errors larger than their number suggests, as the typical pair shows.
    if gaps.max() > OF_PRODUCTS + _by_luck(gaps.size) * max(error, np.median(gaps) / MEDIAN_ERROR):
        first, second = (labels[varied[position]] for position in np.unravel_index(gaps.argmax(), gaps.shape))
        return f"most of all in {first}" if first == second else f"most of all in how {first} goes with {second}"
    return UNLIKE if shares.sum() < FEW else ""


def _means(x: Float[np.ndarray, "rows features"], weights: Float[np.ndarray, " rows"]) -> Moments:
    return weights @ x, weights @ (x - (weights @ x)[None]) ** 2


def _products(x: Float[np.ndarray, "rows features"], weights: Float[np.ndarray, " rows"]) -> Moments:
    centred = (x - (weights @ x)[None]) * weights[:, None] ** 0.25
    first, second = centred * weights[:, None] ** 0.25, centred**2
    return (means := first.T @ first), np.maximum(second.T @ second - means**2, 0)


def _gaps(both: list[Moments]) -> Float[np.ndarray, "*features"]:
    (first, first_spread), (second, second_spread) = both
    return np.abs(first - second) / np.sqrt((first_spread + second_spread) / 2 + 1e-4)


def _by_luck(comparisons: int) -> float:
    """How many standard errors the largest of so many differences reaches."""
    return max(np.sqrt(2 * np.log(comparisons)), 3.5)

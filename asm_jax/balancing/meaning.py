"""Does a class look the same for every attribute value? Each value is tested against what the others say of it."""

import numpy as np
from jaxtyping import Bool, Float, Int

from asm_jax.balancing.evidence import ROWS_FOR_EFFECTS, design

FALSE_ALARMS = 0.01


def contradicted(
    x: Float[np.ndarray, "rows features"],
    groups: Int[np.ndarray, " labelled"],
    values: Float[np.ndarray, "rows attributes"],
    counts: Float[np.ndarray, "attributes classes"],
    missing: Bool[np.ndarray, "attributes classes"],
) -> Bool[np.ndarray, " attributes"]:
    """The labelled rows come first. ``values`` is each row's chance of each attribute value, and ``counts`` are of
    the labelled set that these rows were drawn from.

    A value is contradicted if its labelled classes lie the wrong way round, or if its deployment rows lie further
    from its missing classes than its labelled rows do.
    """
    from scipy.special import ndtri

    labelled, (attributes, classes) = len(groups), np.divmod(groups, counts.shape[1])
    members = (groups[:, None] == np.arange(counts.size)[None]).astype(np.float32)
    sizes, terms = members.sum(0), design(counts.shape)
    means = members.T @ x[:labelled] / np.maximum(sizes, 1)[:, None]
    scatter = (residuals := x[:labelled] - means[groups]).T @ residuals
    whitened = np.linalg.solve(scatter + (np.trace(scatter) / len(scatter) + 1e-6) * np.eye(len(scatter)), means.T).T
    standings = np.full((2, len(counts)), np.inf)
    for value in range(len(counts)):
        # Only a value with two classes or more tells how classes differ.
        teaching = (counts > 0) & ((counts > 0).sum(1, keepdims=True) > 1) & (np.arange(len(counts)) != value)[:, None]
        seen, lacking = (counts[value] > 0) & teaching.any(0), missing[value] & teaching.any(0)
        others = terms.T * (sizes / (sizes + ROWS_FOR_EFFECTS) * teaching.ravel())[None]
        effects = np.linalg.solve(others @ terms + 1e-3 * np.eye(len(others)), others @ whitened)[len(counts) :]
        if seen.sum() > 1:
            own = np.flatnonzero((attributes == value) & seen[classes])
            weights = 1 / sizes[groups[own]]
            centred = x[own] - np.average(x[own], 0, weights)[None]
            lead, variance = _mean((centred * (effects - effects[seen].mean(0)[None])[classes[own]]).sum(1), weights)
            standings[0, value] = lead / np.sqrt(variance)
        if seen.any() and lacking.any():
            towards = x @ (effects[lacking].mean(0) - np.average(effects, 0, counts[value] * seen)).astype(np.float32)
            before = _mean(towards[:labelled], values[:labelled, value] * counts.ravel()[groups] / sizes[groups])
            after = _mean(towards[labelled:], values[labelled:, value])
            standings[1, value] = (after[0] - before[0]) / np.sqrt(before[1] + after[1])
    return (standings < ndtri(FALSE_ALARMS / np.maximum(np.isfinite(standings).sum(1, keepdims=True), 1))).any(0)


def _mean(values: Float[np.ndarray, " rows"], weights: Float[np.ndarray, " rows"]) -> tuple[float, float]:
    """And its variance. One more row's worth of the whole spread keeps a handful of rows from seeming sure."""
    shares = (weights + 1e-12) / (weights + 1e-12).sum()
    mean = float(shares @ values)
    return mean, float(shares**2 @ (values - mean) ** 2 + (shares @ shares) ** 2 * values.var()) + 1e-30

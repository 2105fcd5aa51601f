"""From scores to probabilities: one softmax over every (set, group), fitted by likelihood.

    logit(set, g | x) = sum over k of w_k score_k(x, g) + b[set, g]

The cells (labelled, missing group) are masked. A labelled row costs the negative log-probability of its own cell,
and a deployment row that of all the deployment cells that it may be in.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int

from asm_jax.balancing.evidence import Scores, design, spreads

SAME_MIX, INDEPENDENCE, AS_EXPECTED = 20.0, 2.0, 100.0
"""Precisions of three Gaussian priors: that the seen groups have the same proportions in both sets, that attribute
and class are independent, and that the biases of one attribute value's missing groups differ as their expected
counts do."""
SMALL_WEIGHTS = 1.0
"""The precision of a fourth, on the weights of standardised scores. Groups that lie apart leave those free."""
LOWEST_LOGIT = -40
"""Below the largest. Subnormal numbers are slow."""


def expected_counts(counts: Float[np.ndarray, "attributes classes"]) -> Float[np.ndarray, "attributes classes"]:
    """The counts, with those that are zero filled in as if attribute and class were independent.

    >>> expected_counts(np.array([[10.0, 0.0], [30.0, 60.0]])).round().tolist()
    [[10.0, 20.0], [30.0, 60.0]]
    """
    filled = np.where(counts > 0, counts, counts[counts > 0].mean())
    for _ in range(100):
        filled = np.where(
            counts > 0, counts, filled.sum(1, keepdims=True) * filled.sum(0, keepdims=True) / filled.sum()
        )
    return filled


@dataclass(frozen=True)
class Calibration:
    weights: Float[np.ndarray, " scores"]
    biases: Float[np.ndarray, " groups"]
    """Of the deployment set's cells."""

    def posterior(self, scores: Scores, allowed: Bool[np.ndarray, "rows groups"]) -> Float[np.ndarray, "rows groups"]:
        logits = np.where(allowed, np.tensordot(self.weights, scores, 1).T + self.biases[None], -np.inf)
        odds = allowed * np.exp(np.maximum(logits - logits.max(1, keepdims=True), LOWEST_LOGIT))
        return odds / odds.sum(1, keepdims=True)

    @classmethod
    def fit(
        cls,
        scores: Scores,
        groups: Int[np.ndarray, " labelled"],
        allowed: Bool[np.ndarray, "deployment groups"],
        counts: Float[np.ndarray, "attributes classes"],
        steps: int,
        firmness: float = 1.0,
    ) -> Self:
        """The scores' rows are the labelled ones, then the deployment's. ``counts`` are of the whole labelled set.

        ``firmness`` multiplies the priors on the shares.
        """
        from scipy.optimize import minimize

        (kinds, size, rows), labelled = scores.shape, len(groups)
        seen, possible, may_be = counts.ravel() > 0, allowed.sum(0) > 0, np.ascontiguousarray(allowed.T, np.float32)
        missing, sampled = possible & ~seen, np.bincount(groups, minlength=size)
        expected = expected_counts(counts).ravel() * labelled / counts.sum()
        start = np.log([np.where(sampled > 0, sampled, 1), expected])
        same_mix, values = firmness * SAME_MIX * _centring(seen & possible), np.arange(size) // counts.shape[1]
        as_expected = AS_EXPECTED * _centring(missing, values)
        terms = design(counts.shape) * possible[:, None]
        independence = firmness * INDEPENDENCE * (np.diag(possible) - terms @ np.linalg.pinv(terms))
        # Each unknown is searched for in units that make the curvature about one.
        curvature = np.maximum(np.exp(start), 20) + np.outer([0, 8], np.diag(as_expected))
        unit = np.concatenate([1 / spreads(scores), np.sqrt(rows / 2 / curvature).ravel()])
        flat, own_scores = scores.reshape(kinds, -1), scores[:, groups, np.arange(labelled)].sum(1, dtype=float)

        def unpacked(position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            weights, changes = np.split(position * unit, [kinds])
            return weights, start + changes.reshape(2, size)

        def cost(position: np.ndarray) -> tuple[float, np.ndarray]:
            weights, biases = unpacked(position)
            logits = (weights.astype(np.float32) @ flat).reshape(size, rows)
            highest = logits.max(0)
            odds = np.exp(np.maximum(logits - highest[None], LOWEST_LOGIT))
            levels = np.maximum(biases - biases.max(), LOWEST_LOGIT)
            rates = (np.exp(levels) * [seen, possible]).astype(np.float32)
            everywhere = rates.sum(0) @ odds
            posterior = odds[:, labelled:] * may_be * rates[1][:, None]
            deployed = posterior.sum(0)
            posterior /= deployed[None]
            value = np.log(everywhere).sum(dtype=float) - np.log(deployed).sum(dtype=float)
            value += highest[:labelled].sum(dtype=float) - weights @ own_scores - sampled @ levels[0]

            found = posterior.sum(1, dtype=float) + 0.5
            pulls = same_mix @ np.log(found / expected), independence @ np.log(found), as_expected @ (biases - start)[1]
            value += (
                np.log(found / expected) @ pulls[0] + np.log(found) @ pulls[1] + (biases - start)[1] @ pulls[2]
            ) / 2
            per_row = ((pulls[0] + pulls[1]) / found).astype(np.float32)
            of_deployed = posterior * (per_row[:, None] - (per_row @ posterior)[None] - 1)
            odds /= everywhere[None]
            of_biases = rates * odds.sum(1)[None] + np.stack([-sampled, of_deployed.sum(1) + pulls[2]])
            odds *= rates.sum(0)[:, None]
            odds[:, labelled:] += of_deployed
            gradient = np.concatenate([flat @ odds.ravel() - own_scores, of_biases.ravel()]) * unit
            value += SMALL_WEIGHTS * position[:kinds] @ position[:kinds] / 2
            gradient[:kinds] += SMALL_WEIGHTS * position[:kinds]
            return value / rows, gradient / rows

        best = minimize(
            cost,
            np.concatenate([np.full(kinds, 0.3), np.zeros(2 * size)]),
            jac=True,
            method="L-BFGS-B",
            bounds=[(0, None)] * kinds + [(None, None)] * 2 * size,
            options={"maxiter": steps, "ftol": 1e-7},
        )
        weights, biases = unpacked(best.x)
        return cls(weights.astype(np.float32), biases[1].astype(np.float32))


def _centring(
    chosen: Bool[np.ndarray, " groups"], family: Int[np.ndarray, " groups"] | None = None
) -> Float[np.ndarray, "groups groups"]:
    """Takes off each chosen group the mean of the chosen ones in its family, and ignores the others."""
    peers = np.outer(chosen, chosen) & (True if family is None else np.equal.outer(family, family))
    return np.diag(chosen) - peers / np.maximum(peers.sum(1, keepdims=True), 1)

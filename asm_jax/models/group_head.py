"""Each group's probability from z and the attribute code, so that a saved model can look for a group's rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Bool, Float

from asm_jax.models.network import Codes

ITERATIONS = 50
PENALTY = 1.0
"""In rows."""


def _logits(
    inputs: Float[np.ndarray, "rows features"],
    kernel: Float[np.ndarray, "features attributes+classes"],
    bias: Float[np.ndarray, "attributes classes"],
) -> Float[np.ndarray, "rows attributes classes"]:
    of_attribute, of_class = np.split(inputs @ kernel, [len(bias)], axis=1)
    logits = of_attribute[:, :, None] + of_class[:, None] + bias[None]
    return logits - logits.max((1, 2), keepdims=True)


@dataclass(frozen=True)
class GroupHead:
    """A group's logit is its attribute's plus its class's, which carries over to groups that had no rows."""

    kernel: Float[np.ndarray, "features attributes+classes"]
    bias: Float[np.ndarray, "attributes classes"]

    def __call__(self, codes: Codes) -> Float[np.ndarray, "rows attributes classes"]:
        odds = np.exp(_logits(np.hstack(codes), self.kernel, self.bias))
        return odds / odds.sum((1, 2), keepdims=True)

    @classmethod
    def fit(
        cls,
        codes: Codes,
        targets: Float[np.ndarray, "rows attributes classes"],
        shown: Bool[np.ndarray, "attributes classes"],
    ) -> Self:
        """``shown`` are the groups that these rows could have been in."""
        from scipy.optimize import minimize

        features = np.hstack(codes)
        centre, scale = features.mean(0), features.std(0) + 1e-6
        inputs = np.column_stack([(features - centre) / scale, np.ones(len(features))]).astype(np.float32)
        absent, mass = np.where(shown, 0, -1e4).astype(np.float32), targets.sum((1, 2), keepdims=True)

        def parts(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            kernel, bias = np.split(flat.astype(np.float32), [-shown.size])
            return kernel.reshape(inputs.shape[1], -1), bias.reshape(shown.shape)

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            kernel, bias = parts(flat)
            logits = _logits(inputs, kernel, bias + absent)
            odds = np.exp(np.maximum(logits, -30))  # smaller numbers are slow
            totals = odds.sum((1, 2), keepdims=True)
            errors = odds / totals * mass - targets
            gradient = np.append(inputs.T @ np.hstack([errors.sum(2), errors.sum(1)]), errors.sum(0))
            loss = (mass * np.log(totals)).sum(dtype=float) - (targets * logits).sum(dtype=float)
            return loss + PENALTY / 2 * flat @ flat, gradient + PENALTY * flat

        start = np.zeros(inputs.shape[1] * sum(shown.shape) + shown.size)
        kernel, bias = parts(minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": ITERATIONS}).x)
        slopes = kernel[:-1] / scale[:, None]
        of_attribute, of_class = np.split(kernel[-1] - centre @ slopes, [len(bias)])
        return cls(slopes.astype(np.float32), (bias + of_attribute[:, None] + of_class[None]).astype(np.float32))

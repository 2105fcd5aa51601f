"""Ranking statistics (section 3.3; Han et al., 2020): rows whose codes peak in the same places share a cluster."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float


def same_ranking(codes: Float[Array, "*bags rows codes"], top: int) -> Bool[Array, "*bags rows rows"]:
    """Whether two rows' ``top`` largest entries, by magnitude, sit at the same set of indices.

    >>> same_ranking(jnp.array([[5.0, -4, 0], [-1, 2, 0.5], [3, 0, 1]]), top=2)[0].tolist()
    [True, True, False]
    """
    top = min(top, codes.shape[-1])
    chosen = jax.nn.one_hot(jax.lax.top_k(jnp.abs(codes), top)[1], codes.shape[-1]).sum(-2)
    return chosen @ chosen.mT == top


def pair_loss(
    logits: Float[Array, "*bags rows clusters"], same: Bool[Array, "*bags rows rows"]
) -> Float[Array, "*bags"]:
    """The mean over pairs of the binary cross-entropy of ``same``, predicted as softmax(logits_i) . softmax(logits_j).

    >>> logits = jnp.log(jnp.array([[0.75, 0.25], [0.75, 0.25]]))
    >>> pair_loss(logits, jnp.eye(2, dtype=bool))  # -(log(5/8) + log(3/8)) / 2
    Array(0.725, dtype=float32)
    """
    probabilities = jax.nn.softmax(logits)
    agreement = jnp.clip(probabilities @ probabilities.mT, 1e-7, 1 - 1e-7)
    return -jnp.log(jnp.where(same, agreement, 1 - agreement)).mean((-2, -1))

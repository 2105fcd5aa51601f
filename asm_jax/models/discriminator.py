"""Set discriminators (Appendix G): which set, or which attribute value, is this bag of encodings from?"""

import math
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from asm_jax.models.layers import MLP, dense

Rows = Float[Array, "bags bag_size features"]
Parts = Float[Array, "bags parts bag_size"]
"""Weights that sum to one over each part of a bag."""


class GatedAttention(nn.Module):
    size: int

    @nn.compact
    def __call__(self, h: Rows, parts: Parts) -> Parts:
        gated = jnp.tanh(dense(self.size)(h)) * nn.sigmoid(dense(self.size)(h))
        return jnp.broadcast_to(dense(1)(gated).mT, parts.shape)


class DotProductAttention(nn.Module):
    """Scaled dot-product attention whose one query is the bag's mean."""

    size: int

    @nn.compact
    def __call__(self, h: Rows, parts: Parts) -> Parts:
        # q . (K h) = (K'q) . h, so keys need not be computed row by row; their bias cancels in the softmax.
        query = dense(self.size)(parts @ h)
        scale = nn.initializers.variance_scaling(1.0, "fan_out", "uniform")
        direction = nn.Dense(h.shape[-1], use_bias=False, kernel_init=scale)(query)
        return direction @ h.mT / math.sqrt(self.size)


POOLINGS = {"gated": GatedAttention, "dot_product": DotProductAttention, "instance": None}


class SetDiscriminator(nn.Module):
    pooling: str
    row_widths: tuple[int, ...]
    bag_widths: tuple[int, ...]
    attention_size: int
    activation: str
    options: int = 1
    """How many logits a verdict has."""

    @nn.compact
    def __call__(
        self, z: Float[Array, "bags bag_size z"], within: Bool[Array, "bags parts bag_size"] | None = None
    ) -> tuple[Float[Array, "bags verdicts options"], Float[Array, "bags _ bag_size"]]:
        """A verdict on each bag, or on each part marked by ``within`` (without pooling, on each row); and attention."""
        h = MLP(self.row_widths, self.activation)(z)
        within = jnp.ones((len(z), 1, z.shape[1]), bool) if within is None else within
        weights = within / jnp.maximum(within.sum(2, keepdims=True), 1)
        if pooling := POOLINGS[self.pooling]:
            weights = nn.softmax(pooling(self.attention_size)(h, weights), where=within)
            h = weights @ h
            if pooling is DotProductAttention:
                h = dense(self.attention_size)(h)  # V is linear, so it can follow the weighted mean
        return dense(self.options)(MLP(self.bag_widths, self.activation)(h)), weights


def ensemble(settings: Mapping[str, Any], options: int = 1) -> nn.Module:
    """Independent discriminators as one module; weights and outputs gain a leading axis of members."""
    members, layers = settings["members"], ("pooling", "row_widths", "bag_widths", "attention_size", "activation")
    mapped = nn.vmap(
        SetDiscriminator, variable_axes={"params": 0}, split_rngs={"params": True}, in_axes=None, axis_size=members
    )
    return mapped(**{name: settings[name] for name in layers}, options=options)

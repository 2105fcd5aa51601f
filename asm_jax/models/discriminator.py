"""Set discriminators (Appendix G): which set did this bag of encodings come from?"""

import math
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from asm_jax.models.layers import MLP, dense


class GatedAttention(nn.Module):
    size: int

    @nn.compact
    def __call__(self, h: Float[Array, "bags bag_size features"]) -> Float[Array, "bags bag_size"]:
        gated = jnp.tanh(dense(self.size)(h)) * nn.sigmoid(dense(self.size)(h))
        return dense(1)(gated)[..., 0]


class DotProductAttention(nn.Module):
    """Scaled dot-product attention whose one query is the bag's mean."""

    size: int

    @nn.compact
    def __call__(self, h: Float[Array, "bags bag_size features"]) -> Float[Array, "bags bag_size"]:
        # q . (K h) = (K'q) . h, so keys need not be computed row by row; their bias cancels in the softmax.
        query = dense(self.size)(h.mean(1))
        scale = nn.initializers.variance_scaling(1.0, "fan_out", "uniform")
        direction = nn.Dense(h.shape[-1], use_bias=False, kernel_init=scale)(query)
        return (h @ direction[..., None])[..., 0] / math.sqrt(self.size)


POOLINGS = {"gated": GatedAttention, "dot_product": DotProductAttention, "instance": None}


class SetDiscriminator(nn.Module):
    pooling: str
    row_widths: tuple[int, ...]
    bag_widths: tuple[int, ...]
    attention_size: int
    activation: str

    @nn.compact
    def __call__(
        self, z: Float[Array, "bags bag_size z"]
    ) -> tuple[Float[Array, "bags verdicts"], Float[Array, "bags bag_size"]]:
        """Logits for "deployment", one a bag (without pooling, one a row), and the attention weights."""
        h = MLP(self.row_widths, self.activation)(z)
        if pooling := POOLINGS[self.pooling]:
            weights = nn.softmax(pooling(self.attention_size)(h))
            h = weights[:, None] @ h
            if pooling is DotProductAttention:
                h = dense(self.attention_size)(h)  # V is linear, so it can follow the weighted mean
        else:
            weights = jnp.full(z.shape[:2], 1 / z.shape[1])
        return dense(1)(MLP(self.bag_widths, self.activation)(h))[..., 0], weights


def ensemble(settings: Mapping[str, Any]) -> nn.Module:
    """Independent discriminators as one module; weights and outputs gain a leading axis of members."""
    members, layers = settings["members"], ("pooling", "row_widths", "bag_widths", "attention_size", "activation")
    mapped = nn.vmap(
        SetDiscriminator, variable_axes={"params": 0}, split_rngs={"params": True}, in_axes=None, axis_size=members
    )
    return mapped(**{name: settings[name] for name in layers})

"""Layers shared by the networks."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, Float

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {"relu": nn.relu, "gelu": nn.gelu, "silu": nn.silu, "selu": nn.selu}
NORMS = ("none", "layer", "group")
KEPT = "before activation"

# Flax's default, a truncated normal, takes much longer to compile.
KERNEL_INIT = nn.initializers.variance_scaling(1.0, "fan_in", "uniform")


class Features(NamedTuple):
    """What an encoder's layers hand to the two linear maps that end it."""

    for_z: Float[Array, "rows _"]
    for_code: Float[Array, "rows _"]


def dense(width: int, name: str | None = None) -> nn.Dense:
    return nn.Dense(width, kernel_init=KERNEL_INIT, name=name)


def activate(h: Float[Array, "*shape"], activation: str, norm: str = "none") -> Float[Array, "*shape"]:
    """Call from a compact method: the norm's parameters belong to the caller."""
    h = checkpoint_name(h, KEPT)
    if norm == "layer":
        h = nn.LayerNorm()(h)
    elif norm == "group":
        h = nn.GroupNorm(num_groups=1)(h)
    return ACTIVATIONS[activation](h)


class MLP(nn.Module):
    widths: Sequence[int]
    activation: str
    norm: str = "none"

    @nn.compact
    def __call__(self, h: Float[Array, "*rows inputs"]) -> Float[Array, "*rows outputs"]:
        for width in self.widths:
            h = activate(dense(width)(h), self.activation, self.norm)
        return h


class Classifier(nn.Module):
    widths: tuple[int, ...]
    outputs: int

    @nn.compact
    def __call__(self, h: Float[Array, "*rows inputs"]) -> Float[Array, "*rows outputs"]:
        return dense(self.outputs)(MLP(self.widths, "relu")(h))

    @nn.nowrap
    def logits(self, params: Any, h: Float[Array, "*rows inputs"]) -> Float[Array, "*rows outputs"]:
        return jnp.asarray(self.apply({"params": params}, h))


def to_patches(images: Float[Array, "rows height width channels"], size: int) -> Float[Array, "rows h w features"]:
    rows, height, width, _ = images.shape
    blocks = images.reshape(rows, height // size, size, width // size, -1)
    return blocks.swapaxes(2, 3).reshape(rows, height // size, width // size, -1)

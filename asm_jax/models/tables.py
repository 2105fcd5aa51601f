"""The encoder and decoder for tables."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from asm_jax.data.kinds.tables import TableEncoding
from asm_jax.models.architecture import Architecture
from asm_jax.models.layers import MLP, Features, dense

RAMP_RANGE = (-2.5, 4.0)
MAX_RAMPS = 16
RAMP_BUDGET = 256
"""Ramps for all numbers together: a wide table, such as embeddings, stays narrow enough not to overfit."""


def fitted(architecture: Architecture, encoding: TableEncoding) -> Architecture:
    return architecture


def encoder(architecture: Architecture, encoding: TableEncoding) -> nn.Module:
    return TableEncoder(architecture, encoding, name="trunk")


def decoder(architecture: Architecture, encoding: TableEncoding) -> nn.Module:
    return TableDecoder(architecture, encoding)


def has_large_maps(architecture: Architecture) -> bool:
    return False


class TableEncoder(nn.Module):
    architecture: Architecture
    encoding: TableEncoding

    @nn.compact
    def __call__(self, x: Float[Array, "rows columns"]) -> Features:
        arch = self.architecture
        numbers = x[:, : len(self.encoding.numbers)]
        features = [numbers, self.encoding.one_hot(x)]
        graded = np.array(self.encoding.graded, int)
        ramps = min(MAX_RAMPS, RAMP_BUDGET // max(len(graded), 1))
        if arch.design == "compact" and ramps > 1:
            numbers = numbers if len(graded) == len(self.encoding.numbers) else numbers[:, graded]
            # Piecewise-linear features, zero at the mean, let one hidden layer follow any curve in a number.
            starts, length = np.linspace(*RAMP_RANGE, ramps, endpoint=False, retstep=True, dtype=np.float32)
            rise = jnp.clip((numbers[..., None] - starts[None, None]) / length, 0, 1)
            features.append(jax.lax.collapse(rise - np.clip(-starts / length, 0, 1)[None, None], 1))
        h = MLP(arch.widths, arch.activation, arch.norm)(jnp.concatenate(features, -1, x.dtype))
        return Features(h, h)


class TableDecoder(nn.Module):
    """Returns the numbers, then the logits of every category."""

    architecture: Architecture
    encoding: TableEncoding

    @nn.compact
    def __call__(self, z: Float[Array, "rows z"], code: Float[Array, "rows code"]) -> Float[Array, "rows outputs"]:
        arch = self.architecture
        h = MLP(arch.widths[::-1], arch.activation, arch.norm)(jnp.concatenate([z, code], -1))
        return dense(len(self.encoding.numbers) + sum(self.encoding.cardinalities))(h)

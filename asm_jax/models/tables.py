"""The encoder and decoder for tables."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from asm_jax.data.encoding import TableEncoding
from asm_jax.models.architecture import Architecture
from asm_jax.models.layers import MLP, dense

RAMP_RANGE = (-2.5, 4.0)
MAX_RAMPS = 16
RAMP_BUDGET = 256
"""Ramps for all numbers together: a wide table, such as embeddings, stays narrow enough not to overfit."""


def category_layout(encoding: TableEncoding) -> tuple[np.ndarray, np.ndarray]:
    """For each one-hot feature, its categorical input and the code that it stands for."""
    sizes = np.array(encoding.cardinalities, int)
    inputs = np.repeat(np.arange(len(sizes)), sizes)
    return inputs, np.arange(sizes.sum()) - (np.cumsum(sizes) - sizes)[inputs]


def one_hot(x: Float[Array, "rows columns"], encoding: TableEncoding) -> Float[Array, "rows categories"]:
    inputs, codes = category_layout(encoding)
    # A product spreads each code over its features; a gather would be several times slower.
    spread = (np.arange(len(encoding.cardinalities))[:, None] == inputs[None]).astype(np.float32)
    spread_codes = jnp.matmul(x[:, len(encoding.numbers) :], spread, precision="highest")
    return (spread_codes == codes[None].astype(np.float32)).astype(x.dtype)


class TableEncoder(nn.Module):
    architecture: Architecture
    encoding: TableEncoding

    @nn.compact
    def __call__(self, x: Float[Array, "rows columns"]) -> Float[Array, "rows features"]:
        arch = self.architecture
        numbers = x[:, : len(self.encoding.numbers)]
        features = [numbers, one_hot(x, self.encoding)]
        graded = np.flatnonzero([not column.binary for column in self.encoding.numbers])
        ramps = min(MAX_RAMPS, RAMP_BUDGET // max(len(graded), 1))
        if arch.design == "compact" and ramps > 1:
            numbers = numbers if len(graded) == len(self.encoding.numbers) else numbers[:, graded]
            # Piecewise-linear features, zero at the mean, let one hidden layer follow any curve in a number.
            starts, length = np.linspace(*RAMP_RANGE, ramps, endpoint=False, retstep=True, dtype=np.float32)
            rise = jnp.clip((numbers[..., None] - starts[None, None]) / length, 0, 1)
            features.append(jax.lax.collapse(rise - np.clip(-starts / length, 0, 1)[None, None], 1))
        return MLP(arch.widths, arch.activation, arch.norm)(jnp.concatenate(features, -1, x.dtype))


class TableDecoder(nn.Module):
    """Returns the numbers, then the logits of every category."""

    architecture: Architecture
    encoding: TableEncoding

    @nn.compact
    def __call__(self, z: Float[Array, "rows z"], code: Float[Array, "rows code"]) -> Float[Array, "rows outputs"]:
        arch = self.architecture
        h = MLP(arch.widths[::-1], arch.activation, arch.norm)(jnp.concatenate([z, code], -1))
        return dense(len(self.encoding.numbers) + sum(self.encoding.cardinalities))(h)

"""DINOv2-small (Oquab et al., 2024), with layers named as in its weight file on the Hugging Face hub."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from asm_jax.models.layers import dense, to_patches
from asm_jax.models.pretrained.transformer import attention, feed_forward

PATCH, WIDTH, HEADS, LAYERS, TRAINED_GRID = 14, 384, 6, 12, 37
DETAILED_LAYER = 4


def cubic_weights(new: int, old: int) -> Float[np.ndarray, "new old"]:
    """PyTorch's bicubic resampling. `jax.image.resize` has another kernel, and treats the edges differently."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)[None]
    distance = np.abs(centres - taps)
    near, far = np.polyval([1.25, -2.25, 0, 1], distance), -0.75 * np.polyval([1, -5, 8, -4], distance)
    weights = np.zeros((new, old), np.float32)
    np.add.at(weights, (np.arange(new)[:, None], taps.clip(0, old - 1)), np.where(distance <= 1, near, far))
    return weights


class Dinov2(nn.Module):
    features = WIDTH

    @nn.compact
    def __call__(self, x: Float[Array, "rows size size channels"]) -> tuple[Float[Array, "rows features"], list[Array]]:
        """The pooled features, and maps from the middle of the network."""
        h, side = self._tokens(x), x.shape[1] // PATCH
        for layer in range(LAYERS):
            if layer == DETAILED_LAYER:
                patches = h[:, 1:].reshape(-1, side, side, WIDTH)
            # Only the class token is read in the end, so the last layer updates no other.
            h = self._layer(h, f"encoder.layer.{layer}", 1 if layer == LAYERS - 1 else h.shape[1])
        return nn.LayerNorm(name="layernorm")(h[:, 0]), [patches]

    def _tokens(self, x: Float[Array, "rows size size channels"]) -> Float[Array, "rows tokens features"]:
        patches = dense(WIDTH, "embeddings.patch_embeddings.projection")(to_patches(x, PATCH))
        first = self.param("embeddings.cls_token", nn.initializers.zeros, (1, 1, WIDTH))
        places = self.param("embeddings.position_embeddings", nn.initializers.zeros, (1, 1 + TRAINED_GRID**2, WIDTH))
        resample = cubic_weights(patches.shape[1], TRAINED_GRID).astype(x.dtype)
        grid = jnp.einsum("ia,jb,abf->ijf", resample, resample, places[0, 1:].reshape(TRAINED_GRID, TRAINED_GRID, -1))
        firsts = jnp.broadcast_to(first + places[:, :1], (x.shape[0], 1, WIDTH))
        return jnp.concatenate([firsts, jax.lax.collapse(patches + grid[None], 1, 3)], 1)

    def _layer(
        self, h: Float[Array, "rows tokens features"], name: str, kept: int
    ) -> Float[Array, "rows kept features"]:
        def scaled(update: Array, number: int) -> Array:
            return (
                update * self.param(f"{name}.layer_scale{number}.lambda1", nn.initializers.ones, (WIDTH,))[None, None]
            )

        normed = nn.LayerNorm(name=f"{name}.norm1")(h)
        attended = attention(
            normed[:, :kept], normed, HEADS, f"{name}.attention.attention", f"{name}.attention.output.dense"
        )
        h = h[:, :kept] + scaled(attended, 1)
        normed = nn.LayerNorm(name=f"{name}.norm2")(h)
        return h + scaled(feed_forward(normed, 4 * WIDTH, f"{name}.mlp.fc1", f"{name}.mlp.fc2"), 2)

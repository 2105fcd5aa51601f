"""BERT (Devlin et al., 2019) as a sentence encoder (Reimers and Gurevych, 2019), on several texts a row."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from asm_jax.models.pretrained.transformer import attention, feed_forward

SHORTEST = 4
"""A row has room for a text in every so many tokens."""


class Bert(nn.Module):
    """The fields have the names of the hub's config.json."""

    vocab_size: int
    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    intermediate_size: int
    max_position_embeddings: int
    type_vocab_size: int
    layer_norm_eps: float
    pools_first_token: bool = False

    @nn.compact
    def __call__(self, packed: Int[Array, "rows 3 tokens"]) -> Float[Array, "rows texts width"]:
        """A token is its id, its position in its text, and which of the row's texts that is, or -1."""
        ids, positions, texts = packed.swapaxes(0, 1)

        def table(name: str, size: int) -> Array:
            return self.param(f"embeddings.{name}_embeddings.weight", nn.initializers.zeros, (size, self.hidden_size))

        def normed(h: Array, name: str) -> Array:
            return nn.LayerNorm(self.layer_norm_eps, name=f"{name}.LayerNorm")(h)

        h = table("word", self.vocab_size)[ids] + table("position", self.max_position_embeddings)[positions]
        h = normed(h + table("token_type", self.type_vocab_size)[None, :1], "embeddings")
        apart = jnp.where(texts[:, None, :, None] == texts[:, None, None], 0, -1e9)
        for name in (f"encoder.layer.{layer}" for layer in range(self.num_hidden_layers)):
            output = f"{name}.attention.output"
            attended = attention(h, h, self.num_attention_heads, f"{name}.attention.self", f"{output}.dense", apart)
            h = normed(h + attended, output)
            fed = feed_forward(h, self.intermediate_size, f"{name}.intermediate.dense", f"{name}.output.dense")
            h = normed(h + fed, f"{name}.output")
        pooled = jnp.where(positions == 0, texts, -1) if self.pools_first_token else texts
        members = jax.nn.one_hot(pooled, ids.shape[1] // SHORTEST, axis=1)
        return members @ h / jnp.maximum(members.sum(2, keepdims=True), 1)

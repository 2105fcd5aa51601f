"""What DINOv2 and BERT share. Call from a compact method: layers are named as in the hub's weight files."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from asm_jax.models.layers import dense

Tokens = Float[Array, "rows _ width"]


def attention(
    asking: Tokens,
    answering: Tokens,
    heads: int,
    name: str,
    output: str,
    bias: Float[Array, "rows 1 _ _"] | None = None,
) -> Tokens:
    width = asking.shape[-1]
    query, key, value = (
        dense(width, f"{name}.{role}")(tokens).reshape(*tokens.shape[:2], heads, -1).swapaxes(1, 2)
        for role, tokens in (("query", asking), ("key", answering), ("value", answering))
    )
    logits = (query * (width // heads) ** -0.5) @ key.mT
    logits = logits if bias is None else logits + bias
    # Dividing after the product touches far fewer numbers than a softmax would.
    weights = jnp.exp(logits - jax.lax.stop_gradient(logits.max(-1, keepdims=True)))
    attended = (weights @ value) / weights.sum(-1, keepdims=True)
    return dense(width, output)(jax.lax.collapse(attended.swapaxes(1, 2), 2))


def feed_forward(h: Tokens, hidden: int, first: str, second: str) -> Tokens:
    inner = dense(hidden, first)(h)
    # GELU. nn.gelu takes erfc, which is slower.
    return dense(h.shape[-1], second)(inner * (0.5 + 0.5 * jax.lax.erf(inner * 0.5**0.5)))

"""The terms of Eq. 9: logits in, a value for each row or bag out.

D is a bag's logit for "deployment". L_recon depends on the kind of input, so each kind has its own.
"""

import jax
from jaxtyping import Array, Float, Int


def cross_entropy(logits: Float[Array, "*rows options"], labels: Int[Array, "*rows"]) -> Float[Array, "*rows"]:
    """L_sup: -log softmax(logits)[label]. A label of -1 costs nothing.

    >>> cross_entropy(jnp.log(jnp.array([[1.0, 3.0], [1.0, 3.0]])), jnp.array([0, -1]))  # -log(1/4), and nothing
    Array([ 1.386, -0.   ], dtype=float32)
    """
    return -(jax.nn.log_softmax(logits) * jax.nn.one_hot(labels, logits.shape[-1])).sum(-1)


def discrimination(labelled: Float[Array, "*bags"], deployment: Float[Array, "*bags"]) -> Float[Array, "*bags"]:
    """The discriminator's side of L_match: softplus(D(labelled)) + softplus(-D(deployment)).

    >>> discrimination(jnp.log(jnp.array([1 / 3])), jnp.log(jnp.array([4.0])))  # -log(3/4) - log(4/5)
    Array([0.511], dtype=float32)
    """
    return jax.nn.softplus(labelled) + jax.nn.softplus(-deployment)


def matching(labelled: Float[Array, "*bags"], deployment: Float[Array, "*bags"]) -> Float[Array, "*bags"]:
    """The encoder's side of L_match, in the non-saturating form: softplus(-D(labelled)) + softplus(D(deployment)).

    >>> matching(jnp.log(jnp.array([1 / 3])), jnp.log(jnp.array([4.0])))  # -log(1/4) - log(1/5)
    Array([2.996], dtype=float32)
    """
    return discrimination(deployment, labelled)

"""Matching within a class: can a bag's attribute value be told from its encodings, once its class is given?

The published game compares the two sets, and so aligns only the classes that lack a group. This one aligns them all.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from asm_jax.core.losses import cross_entropy
from asm_jax.core.state import Params, Scalar
from asm_jax.core.step import Game, Grouped

MASKED = -1e4
STRENGTH = 5.0
"""Puts this game's L_match on the scale of the published one, so that one weight suits both."""


class Verdicts(NamedTuple):
    log_probabilities: Float[Array, "members bags verdicts attributes"]
    usual: Float[Array, "members bags verdicts attributes"]
    """The mean probabilities of the verdicts on the same class, in the same bag."""
    attributes: Int[Array, "1 bags verdicts"]
    """The true ones."""
    shares: Float[Array, "1 bags verdicts"]
    """Of all the rows, times the emphasis."""

    def mean(self, values: Float[Array, "members bags verdicts"]) -> Scalar:
        return (self.shares * values).sum() / len(values)


@dataclass(frozen=True, eq=False)
class WithinClassGame(Game):
    """A labelled bag and its deployment partner are pooled, and their rows of each group form one smaller bag."""

    discriminate: Callable[..., Float[Array, "members bags verdicts groups"]]
    """Takes the weights, ``[bags, rows, z]`` and a mask ``[bags, parts, rows]``. Gives each part a logit a group."""
    emphasis: Float[np.ndarray, "attributes classes"] = field(kw_only=True)
    """How much each group's matching counts, from 0 for one without slots to 1."""
    by_row: bool = field(default=False, kw_only=True)
    """Whether the discriminator gives its verdicts on rows, and not on parts."""

    def matching_loss(self, discriminator: Params, z: Grouped) -> Scalar:
        """The divergence of each verdict from its class's usual one: zero if the encodings do not sway them."""
        verdicts = self._verdicts(discriminator, z)
        usual = jax.lax.stop_gradient(verdicts.usual)
        return STRENGTH * verdicts.mean((usual * (jnp.log(usual + 1e-12) - verdicts.log_probabilities)).sum(-1))

    def discrimination(self, discriminator: Params, z: Grouped) -> tuple[Scalar, Scalar, Scalar]:
        verdicts = self._verdicts(discriminator, z)
        cost = cross_entropy(verdicts.log_probabilities, verdicts.attributes)
        guessing = cross_entropy(jnp.log(verdicts.usual + 1e-12), verdicts.attributes)
        correct = verdicts.log_probabilities.argmax(-1) == verdicts.attributes
        return (
            verdicts.mean(cost),
            verdicts.mean(guessing),
            verdicts.mean(correct.astype(cost.dtype)) / verdicts.shares.sum(),
        )

    def _verdicts(self, discriminator: Params, encodings: Grouped) -> Verdicts:
        z, groups = (jnp.concatenate([both[0], both[1]], 1) for both in encodings)
        parts = jnp.broadcast_to(jnp.arange(self.emphasis.size), (len(z), self.emphasis.size))
        if self.emphasis.size > groups.shape[1]:
            parts = jax.vmap(lambda own: jnp.unique(own, size=len(own), fill_value=-1))(groups)
        within = parts[..., None] == groups[:, None]
        # Standardised, z cannot escape the discriminator by shrinking or drifting.
        logits = self.discriminate(discriminator, jax.nn.standardize(z, 1, epsilon=1e-2), within)

        judged, sizes = (groups, jnp.ones(groups.shape)) if self.by_row else (jnp.maximum(parts, 0), within.sum(2))
        weights = sizes * jnp.take(self.emphasis.ravel(), judged)
        attributes, classes = jnp.divmod(judged[None], self.emphasis.shape[1])
        of_class = jax.nn.one_hot(classes, self.emphasis.shape[1])[..., None, :]
        logits = (logits.reshape(*logits.shape[:3], *self.emphasis.shape) * of_class).sum(-1)
        options = jnp.asarray(self.emphasis.T > 0)[classes] | jax.nn.one_hot(attributes, len(self.emphasis), dtype=bool)
        log_probabilities = jax.nn.log_softmax(jnp.where(options, logits, MASKED))
        peers = (classes[..., None] == classes[..., None, :]) * weights[None, :, None]
        usual = peers / (peers.sum(-1, keepdims=True) + 1e-9) @ jnp.exp(log_probabilities)
        return Verdicts(log_probabilities, usual, attributes, weights[None] / groups.size)

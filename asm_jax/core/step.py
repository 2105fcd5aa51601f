"""Eq. 9, and the step of Algorithm 1, for any encoder and any discriminator."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from asm_jax.core import losses
from asm_jax.core.state import Metrics, Params, Scalar, TrainState, descend


class Grouped(NamedTuple):
    """Encodings with each row's group, for matching within a class."""

    z: Float[Array, "2 bags bag_size z"]
    groups: Int[Array, "2 bags bag_size"]


Encodings = Any
"""``[2, bags, bag_size, z]``: of the labelled bags, then of the deployment bags. Within a class, `Grouped`."""


class Pass(NamedTuple):
    """What the network makes of a batch."""

    z: Encodings
    terms: Metrics
    """Eq. 9's terms other than L_match, before weighting."""
    statistics: Params | None = None


@dataclass(frozen=True, eq=False)
class Game:
    """Support matching between the players "network" and "discriminator"."""

    forward: Callable[[Params, Any, Array | None], Pass]
    """Takes the network's weights, a batch, and a random key, which is None when the batch is only scored."""
    discriminate: Callable[[Params, Encodings], Float[Array, "2 ..."]]
    """Takes the discriminator's weights, and gives each set's logits for "deployment"."""
    optimisers: Mapping[str, optax.GradientTransformation]
    weights: Mapping[str, float]
    """Of each of the pass's terms, and of "adversarial", which is L_match."""
    stop_gradient: bool = True
    """Eq. 9's stop, on the deployment encodings."""
    pieces: int = 1
    axis: str | None = None
    """These two are as for `descend`."""

    def objective(self, terms: Metrics) -> Scalar:
        """Eq. 9: the weighted sum of its terms."""
        return jnp.stack([self.weights[name] * value for name, value in terms.items()]).sum()

    def matching_loss(self, discriminator: Params, z: Encodings) -> Scalar:
        if self.stop_gradient:
            z = jnp.stack([z[0], jax.lax.stop_gradient(z[1])])
        return losses.matching(*self.discriminate(discriminator, z)).mean()

    def discrimination(self, discriminator: Params, z: Encodings) -> tuple[Scalar, Scalar, Scalar]:
        """The discriminator's cost, the cost that it would have by guessing, and its accuracy."""
        labelled, deployment = self.discriminate(discriminator, z)
        accuracy = ((labelled < 0).mean() + (deployment > 0).mean()) / 2
        return losses.discrimination(labelled, deployment).mean(), jnp.log(4.0), accuracy

    def step(
        self, state: TrainState, batch: Any, fresh: Sequence[Any] = (), reuse: bool = True
    ) -> tuple[TrainState, Metrics]:
        """The network learns from the batch. The discriminator learns from it if ``reuse``, and from each fresh one."""
        if not (reuse or fresh):
            raise ValueError("Without reuse, the discriminator needs a fresh batch.")
        state, terms, z = self.update_network(state, batch)
        keys = jax.random.split(state.step_key(self.axis), len(fresh))
        drawn = [self.forward(state.params["network"], bags, key).z for bags, key in zip(fresh, keys, strict=True)]
        for encodings in [z, *drawn] if reuse else drawn:
            state, metrics = self.update_discriminator(state, encodings)
        return state.replace(step=state.step + 1), terms | metrics

    def update_network(self, state: TrainState, batch: Any) -> tuple[TrainState, Metrics, Encodings]:
        def loss(network: Params, piece: Any, key: Array) -> tuple[Scalar, Any]:
            z, terms, statistics = self.forward(network, piece, key)
            terms = terms | {"adversarial": self.matching_loss(state.params["discriminator"], z)}
            total = self.objective(terms)
            return total, ((terms | {"total": total}, _swapped(z)), statistics)  # pieces are joined along bags

        after, (terms, z) = descend(state, "network", self.optimisers["network"], loss, batch, self.pieces, self.axis)
        return after, terms, _swapped(z)

    def update_discriminator(self, state: TrainState, z: Encodings) -> tuple[TrainState, Metrics]:
        def loss(discriminator: Params, z: Encodings, key: Array) -> tuple[Scalar, Any]:
            cost, _, accuracy = self.discrimination(discriminator, z)
            return cost, ({"discriminator": cost, "discriminator_accuracy": accuracy}, {})

        return descend(state, "discriminator", self.optimisers["discriminator"], loss, z, axis=self.axis)

    def score(self, params: dict[str, Params], batch: Any) -> Scalar:
        """The paper's label-free score: Eq. 9, with the discriminator's lead over chance as L_match."""
        z, terms, _ = self.forward(params["network"], batch, None)
        cost, chance, _ = self.discrimination(params["discriminator"], z)
        return self.objective(terms | {"adversarial": jnp.maximum(chance - cost, 0)})


def _swapped(z: Encodings) -> Encodings:
    return jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), z)

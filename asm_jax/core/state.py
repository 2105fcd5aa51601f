"""The one train state, and the one way to update it."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Float, Int, UInt32

Params = dict[str, Any]
Scalar = Float[Array, ""]
Metrics = dict[str, Scalar]

STATISTICS = "statistics"
"""The entry of a player's weights that its forward pass updates, and no gradient does: BatchNorm's averages, say."""

Loss = Callable[[Params, Any, Array], tuple[Scalar, tuple[Any, Params]]]
"""From one player's weights, a batch and a random key, to the loss, any output, and new statistics or ``{}``."""


class TrainState(struct.PyTreeNode):
    step: Int[Any, ""]
    key: UInt32[Any, " key"]
    params: dict[str, Params]
    """For each player: "network", and any adversary."""
    optimisers: dict[str, optax.OptState]
    extras: dict[str, Any]
    """Whatever else a method carries from step to step."""
    best: Any = None
    """The weights that the loop has chosen so far. They stay on the host."""

    @classmethod
    def create(
        cls, params: dict[str, Params], optimisers: Mapping[str, optax.GradientTransformation], key: UInt32[Any, " key"]
    ) -> Self:
        """``key`` is two random words, as `jax.random.PRNGKey` gives."""
        states = {player: optimiser.init(_trained(params[player])) for player, optimiser in optimisers.items()}
        return cls(jnp.zeros((), jnp.int32), key, params, states, {})

    def step_key(self, axis: str | None = None) -> Array:
        """The same on every device, unless their axis is named."""
        key = jax.random.fold_in(jax.random.wrap_key_data(self.key, impl="threefry2x32"), self.step)
        return jax.random.fold_in(key, jax.lax.axis_index(axis)) if axis else key


def descend(
    state: TrainState,
    player: str,
    optimiser: optax.GradientTransformation,
    loss: Loss,
    batch: Any,
    pieces: int = 1,
    axis: str | None = None,
) -> tuple[TrainState, Any]:
    """One update of one player, and the loss's output. ``step``, and so the loss's key, is the caller's to advance.

    Gradients and statistics are averaged over ``pieces`` of the batch's first axis, and over the devices of ``axis``.
    """
    weights, trained = state.params[player], _trained(state.params[player])

    def gradient(piece: Any, key: Array) -> tuple[tuple[Params, Params], Any]:
        gradients, (output, statistics) = jax.grad(lambda some: loss(weights | some, piece, key), has_aux=True)(trained)
        return (gradients, statistics), output

    means, output = _accumulate(gradient, batch, state.step_key(axis), pieces)
    gradients, statistics = jax.lax.pmean(means, axis) if axis else means
    updates, moments = optimiser.update(gradients, state.optimisers[player], trained)
    updated = weights | dict(optax.apply_updates(trained, updates))  # type: ignore[arg-type]
    if statistics:
        updated[STATISTICS] = optax.tree.cast_like(statistics, weights[STATISTICS])
    state = state.replace(params=state.params | {player: updated}, optimisers=state.optimisers | {player: moments})
    return state, output


def _trained(weights: Params) -> Params:
    return {part: value for part, value in weights.items() if part != STATISTICS}


def _accumulate(
    function: Callable[[Any, Array], tuple[Any, Any]], batch: Any, key: Array, pieces: int
) -> tuple[Any, Any]:
    """The mean of the first result over pieces of the bags. Of the second, scalars are averaged and the rest joined."""
    if pieces == 1:
        return function(batch, key)

    def add(total: Any, piece: tuple[Any, Array]) -> tuple[Any, Any]:
        new, output = function(*piece)
        return jax.tree.map(lambda so_far, more: so_far + more / pieces, total, new), output

    stacked = jax.tree.map(lambda leaf: leaf.reshape(pieces, -1, *leaf.shape[1:]), batch)
    zeros = optax.tree.zeros_like(jax.eval_shape(function, batch, key)[0], jnp.float32)
    total, outputs = jax.lax.scan(add, zeros, (stacked, jax.random.split(key, pieces)))
    return total, jax.tree.map(lambda leaf: leaf.mean() if leaf.ndim == 1 else jax.lax.collapse(leaf, 0, 2), outputs)

"""Adversarial support matching (Algorithm 1)."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.tree_util import Partial
from jaxtyping import Array, Float
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from asm_jax.balancing.scheme import Balance
from asm_jax.core.losses import cross_entropy
from asm_jax.core.state import Metrics, Params, Scalar, TrainState
from asm_jax.core.step import Encodings, Game, Grouped, Pass
from asm_jax.core.within_class import WithinClassGame
from asm_jax.data.batches import Batch
from asm_jax.data.sets import Problem
from asm_jax.methods.linear import linear_heads
from asm_jax.methods.method import CODE, Method
from asm_jax.models.discriminator import ensemble
from asm_jax.models.network import Codes, Network
from asm_jax.training.devices import AXIS
from asm_jax.training.learner import Learner
from asm_jax.training.loop import Trainer
from asm_jax.training.optimiser import adam
from asm_jax.training.sampling import hold_out
from asm_jax.training.stage import Judge, Outcome, Stage

RULE = "held-out reconstruction, supervision and discriminator score"
MAX_Z_SIZE = 128
ROWS_TO_MATCH = 300
"""A group of this many rows is matched half as hard as a large one."""
SETTINGS = {
    "balancing": "likelihood",
    "stop_gradient": placeholder(bool),
    "within_class": placeholder(bool),
    "loss": {
        "reconstruction": 10.0,
        "pixels": "l2",
        "code_norm": 0.01,
        "adversarial": 0.03,
        "classes": 1.0,
        "attribute": 1.0,
    },
    "discriminator": {
        "pooling": "gated",
        "row_widths": (64,),
        "bag_widths": (64,),
        "attention_size": 32,
        "activation": "relu",
        "members": 1,
        "reset_probability": 0.0,
        "updates": 1,
        "fresh_bags": False,
        "learning_rate": 0.0,
    },
}


def train(problem: Problem, balance: Balance, network: Network, trainer: Trainer, config: ConfigDict) -> Outcome:
    outcome = trainer.run(stage(problem, balance, network, config))
    labelled = hold_out(problem, config.held_out, config.seed)[0].problem.labelled
    heads = linear_heads(replace(problem, labelled=labelled), balance, network, outcome.network, config.seed)
    return outcome.with_parts(heads)


def stage(problem: Problem, balance: Balance, network: Network, config: ConfigDict) -> Stage:
    settings, bags = config.discriminator, config.bags
    training, held_out = (
        part and part.sampler(bags.size, balance.wanted, balance.membership, balance.by_group, bags.balanced)
        for part in hold_out(problem, config.held_out, config.seed)
    )
    assert training
    learner = Learner.of(network, config, len(problem.labelled), config.steps, caution=balance.caution)
    slot_weights = training.slot_weights(balance.trust, balance.credence) if balance.teaches_classes else None
    matching = Matching.of(
        network, learner, config, slot_weights, _emphasis(problem, balance) if config.within_class else None
    )

    def draw(rng: np.random.Generator, count: int) -> tuple[Batch, ...]:
        return tuple(training.both(rng, count) for _ in range(settings.updates + settings.fresh_bags))

    return Stage(
        name="matching",
        steps=config.steps,
        bags=bags.count,
        draw=draw,
        step=Partial(Matching.step, matching),
        fresh=Partial(Matching.fresh, matching),
        optimisers=matching.game.optimisers,
        warm=learner.pretrained | balance.warm,
        judge=held_out and Judge(RULE, Partial(Matching.score, matching), held_out.both, start=0.5),
        steps_a_call=learner.steps_a_call,
        pieces=learner.pieces,
    )


def _emphasis(problem: Problem, balance: Balance) -> Float[np.ndarray, "attributes classes"]:
    """A few rows can be matched with another group's only by emptying z. So can a value with one class."""
    assert balance.membership
    found = balance.membership.shares.reshape(problem.groups.shape) * len(problem.deployment)
    rows = problem.groups.count(problem.labelled) + found
    rows = rows * (balance.wanted.sum(1, keepdims=True) > 1)
    return (balance.wanted * np.maximum(balance.credence * rows / (rows + ROWS_TO_MATCH), 1e-3)).astype(np.float32)


class Matching(NamedTuple):
    """All that the stage's programs read. What depends on the rows is an array, so other rows need no new program."""

    network: Network
    learner: Learner
    discriminator: dict[str, Any]
    """Its settings."""
    discriminator_optimiser: optax.GradientTransformation
    weights: dict[str, Any]
    """Of Eq. 9's terms, named as in the ``loss`` settings."""
    pixels: str | None
    """The error that reconstruction is measured by. With None, there is no decoder."""
    stop_gradient: bool
    slot_weights: Float[Any, "2 groups"] | None
    emphasis: Float[Any, "attributes classes"] | None
    """Without emphasis on groups, the game matches the sets."""

    @classmethod
    def of(
        cls,
        network: Network,
        learner: Learner,
        config: ConfigDict,
        slot_weights: Float[np.ndarray, "2 groups"] | None,
        emphasis: Float[np.ndarray, "attributes classes"] | None = None,
    ) -> "Matching":
        discriminator, weights = config.discriminator.to_dict(), config.loss.to_dict()
        optimiser = adam(discriminator.pop("learning_rate") or config.optimiser.learning_rate)
        pixels = weights.pop("pixels")
        return cls(
            network,
            learner,
            discriminator,
            optimiser,
            jax.tree.map(np.float32, weights),
            pixels if weights["reconstruction"] else None,
            config.stop_gradient,
            slot_weights,
            emphasis,
        )

    @property
    def game(self) -> Game:
        optimisers = {"network": self.learner.optimiser, "discriminator": self.discriminator_optimiser}
        rules = optimisers, self.weights, self.stop_gradient, self.learner.pieces, AXIS
        if self.emphasis is None:
            return Game(self.forward, self.name_set, *rules)
        by_row = self.discriminator["pooling"] == "instance"
        return WithinClassGame(self.forward, self.name_attribute, *rules, emphasis=self.emphasis, by_row=by_row)

    @property
    def members(self) -> nn.Module:
        return ensemble(self.discriminator, 1 if self.emphasis is None else self.emphasis.size)

    def fresh(self, key: Array) -> dict[str, Params]:
        parts = "class_head", "attribute_head", *(["decoder"] if self.pixels else [])
        return {"network": self.network.fresh(key, *parts), "discriminator": self.fresh_discriminator(key)}

    def fresh_discriminator(self, key: Array) -> Params:
        return self.members.init(key, jnp.zeros((1, 1, self.network.architecture.z_size)))["params"]

    def step(self, state: TrainState, batches: tuple[Batch, ...]) -> tuple[TrainState, Metrics]:
        after, metrics = self.game.step(state, batches[0], batches[1:], reuse=not self.discriminator["fresh_bags"])
        if self.discriminator["reset_probability"]:
            after = reset_members(
                after, self.fresh_discriminator, self.discriminator_optimiser, self.discriminator, state.step_key()
            )
        return after, metrics

    def score(self, players: dict[str, Params], batch: Batch) -> Scalar:
        return self.game.score(players, batch)

    def forward(self, params: Params, batch: Batch, key: Array | None) -> Pass:
        network, within_class = self.network, self.emphasis is not None
        (x, codes), statistics = self.learner.forward(params, batch, key)
        z = codes.z.reshape(2, *batch.labelled.slot.shape, -1)
        terms = supervision(network, params, codes, batch, self.slot_weights)
        terms["code_norm"] = (jnp.concatenate(codes, -1) ** 2).mean()
        if self.pixels:
            # Within a class, z should hold nothing but the class, so the decoder may not ask more of it.
            given = codes._replace(z=jax.lax.stop_gradient(codes.z)) if within_class else codes
            output = network.decode(params, given)
            terms["reconstruction"] = network.encoding.reconstruction(output, x, self.pixels).mean()
        # A stand-in is matched as what it is.
        own_groups = batch.labelled.attribute * network.classes + batch.labelled.slot % network.classes
        return Pass(
            Grouped(z, jnp.stack([own_groups, batch.deployment.slot])) if within_class else z, terms, statistics
        )

    def name_set(self, params: Params, z: Encodings) -> Float[Array, "2 members bags verdicts"]:
        logits, _ = self.members.apply({"params": params}, jax.lax.collapse(z, 0, 2))
        return jnp.stack(jnp.split(logits[..., 0], 2, axis=1))

    def name_attribute(self, params: Params, z: Array, within: Array) -> Float[Array, "members bags verdicts groups"]:
        return jnp.asarray(self.members.apply({"params": params}, z, within)[0])


def supervision(
    network: Network, params: Params, codes: Codes, batch: Batch, slot_weights: Float[np.ndarray, "2 groups"] | None
) -> Metrics:
    """L_sup of Eq. 9, for both heads. Without slot weights, as published: every labelled row counts, and no other."""
    slots = jnp.stack([batch.labelled.slot, batch.deployment.slot])
    attributes = jnp.stack([batch.labelled.attribute, batch.deployment.slot // network.classes])
    weights = jnp.zeros(slots.shape).at[0].set(2) if slot_weights is None else jax.vmap(jnp.take)(slot_weights, slots)
    costs = {
        "classes": cross_entropy(network.class_logits(params, codes.z), slots.ravel() % network.classes),
        "attribute": cross_entropy(network.attribute_logits(params, codes.code), attributes.ravel()),
    }
    return {name: (weights.ravel() * rows).mean() for name, rows in costs.items()}


def reset_members(
    state: TrainState,
    fresh: Callable[[Array], Params],
    optimiser: optax.GradientTransformation,
    settings: dict[str, Any],
    key: Array,
) -> TrainState:
    """Each member of the discriminator's ensemble may start afresh, with its share of the optimiser's state."""
    choice_key, weights_key = jax.random.split(key)
    chosen = jax.random.bernoulli(choice_key, settings["reset_probability"], (settings["members"],))
    current = state.params["discriminator"], state.optimisers["discriminator"]

    def pick(new: Array, old: Array) -> Array:
        # Adam's step count is the only leaf without an axis of members.
        return jnp.where(jnp.expand_dims(chosen, range(1, old.ndim)), new, old) if old.ndim else old

    def reset() -> tuple[Params, optax.OptState]:
        params = fresh(weights_key)
        return jax.tree.map(pick, (params, optimiser.init(params)), current)

    params, moments = jax.lax.cond(chosen.any(), reset, lambda: current)
    return state.replace(
        params=state.params | {"discriminator": params}, optimisers=state.optimisers | {"discriminator": moments}
    )


def attention(config: ConfigDict, players: dict[str, Params], bag: Float[Array, "rows z"]) -> Float[Array, " rows"]:
    params = players["discriminator"]
    options = params[max(name for name in params if name.startswith("Dense"))]["bias"].shape[-1]
    _, weights = ensemble(config.discriminator.to_dict(), options).apply({"params": params}, bag[None])
    return jnp.asarray(weights).mean((0, 1, 2))


def z_size(config: ConfigDict, classes: int) -> int:
    """Just enough to tell the classes apart: the attribute would hide in a spare dimension."""
    return min(classes - 1, MAX_Z_SIZE) if config.within_class else 0


METHOD = Method(
    "asm", train, SETTINGS, reads=CODE, balancing=None, needs_deployment=True, attention=attention, z_size=z_size
)

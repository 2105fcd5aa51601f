"""From a cost of a batch's codes to a stage. Augmentation, dropout and batch statistics are dealt with here, once."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.tree_util import Partial
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from asm_jax.core.state import Metrics, Params, Scalar, TrainState, descend
from asm_jax.data.batches import Bags, Batch, Draw
from asm_jax.data.encoding import as_input
from asm_jax.models.network import Codes, Network
from asm_jax.models.pretrained import backbones
from asm_jax.training.devices import AXIS
from asm_jax.training.optimiser import adamw
from asm_jax.training.stage import Judge, Stage


class Encoded(NamedTuple):
    """All the rows of a batch, labelled bags first."""

    x: Float[Array, "rows ..."]
    codes: Codes


Cost = Callable[[Params, Any, Any, Scalar], tuple[Scalar, Any]]
"""Takes the weights, the forward pass's output, the batch, and the share of the stage that has passed."""


def _encoded(
    network: Network, augment: Mapping[str, Any], params: Params, batch: Bags | Batch, key: Array | None
) -> tuple[Encoded, Params]:
    bags = batch if isinstance(batch, Batch) else [batch]
    rows = jax.tree.map(lambda *leaves: jax.lax.collapse(jnp.concatenate(leaves), 0, 2), *bags)
    x = as_input(rows.x if key is None else network.encoding.augment(rows.x, rows.noise, augment))
    codes, statistics = network.forward(params, x, key)
    return Encoded(x, codes), statistics


@functools.partial(
    jax.tree_util.register_dataclass,
    data_fields=["forward", "optimiser", "steps"],
    meta_fields=["steps_a_call", "pieces"],
    drop_fields=["pretrained"],
)
@dataclass(frozen=True)
class Learner:
    """How one network learns for the length of one stage."""

    forward: Callable[[Params, Any, Array | None], tuple[Any, Params]]
    """From weights and a batch, to an output and new statistics. It is given a random key only in training."""
    optimiser: optax.GradientTransformation
    steps: int | np.int32
    """As an array, it does not shape the programs."""
    steps_a_call: int = 1
    pieces: int = 1
    pretrained: Params = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        network: Network,
        config: ConfigDict,
        labelled_rows: int,
        steps: int,
        learning_rate: float = 0,
        caution: int = 1,
    ) -> Self:
        """The forward pass gives `Encoded` rows. By default, the rate is that of the ``optimiser`` settings."""
        forward = Partial(_encoded, network, config.augment.to_dict())
        pretrained = (
            {"backbone": backbones.pretrained(config.encoder.backbone)} if network.architecture.backbone else {}
        )
        rate = learning_rate or config.optimiser.learning_rate
        optimiser = adamw(config.optimiser, steps, labelled_rows, rate, has_backbone=bool(pretrained), caution=caution)
        return cls(forward, optimiser, np.int32(steps), network.steps_a_call, config.accumulate, pretrained)

    def update(self, state: TrainState, cost: Cost, batch: Any, player: str = "network") -> tuple[TrainState, Any]:
        """One step down the cost, and its second result."""

        def loss(params: Params, piece: Any, key: Array) -> tuple[Scalar, Any]:
            output, statistics = self.forward(params, piece, key)
            value, result = cost(params, output, piece, state.step / self.steps)
            return value, (result, statistics)

        return descend(state, player, self.optimiser, loss, batch, self.pieces, AXIS)

    def score(self, cost: Cost, players: dict[str, Params], batch: Any) -> Scalar:
        output, _ = self.forward(players["network"], batch, None)
        return cost(players["network"], output, batch, jnp.ones(()))[0]

    def judge(self, rule: str, cost: Cost, draw: Draw, start: float = 0.0) -> Judge:
        return Judge(rule, Partial(Learner.score, self, cost), draw, start)

    def stage(
        self, name: str, cost: Cost, fresh: Callable[[Array], Params], draw: Draw, bags: int, judge: Judge | None = None
    ) -> Stage:
        """A stage in which the network alone descends one cost, whose second result is its metrics."""
        return Stage(
            name=name,
            steps=int(self.steps),
            bags=bags,
            draw=draw,
            step=Partial(_step, self, cost),
            fresh=Partial(_alone, fresh),
            optimisers={"network": self.optimiser},
            warm=self.pretrained,
            judge=judge,
            steps_a_call=self.steps_a_call,
            pieces=self.pieces,
        )


def _step(learner: Learner, cost: Cost, state: TrainState, batch: Any) -> tuple[TrainState, Metrics]:
    return learner.update(state, cost, batch)


def _alone(fresh: Callable[[Array], Params], key: Array) -> dict[str, Params]:
    return {"network": fresh(key)}

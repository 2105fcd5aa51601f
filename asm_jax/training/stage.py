"""What the loop needs to know about a stage of training."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import optax
from flax import struct
from jaxtyping import Array, Float, Int

from asm_jax.core.state import Metrics, Params, Scalar, TrainState
from asm_jax.data.batches import Draw

Step = Callable[[TrainState, Any], tuple[TrainState, Metrics]]
"""Written for one device; ``devices.AXIS`` names the others. The loop counts the steps."""


@dataclass(frozen=True)
class Judge:
    """Chooses a stage's weights by a score on held-out rows; lower is better."""

    rule: str
    score: Callable[[dict[str, Params], Any], Scalar]
    """A function of all players' weights and a batch."""
    draw: Draw
    start: float = 0.0
    """The share of the stage that passes before weights may be chosen."""


class Selection(struct.PyTreeNode):
    """The latest weights whose held-out score was as good as any."""

    params: dict[str, Params]
    score: Float[np.ndarray, ""]
    step: Int[np.ndarray, ""]
    lowest_score: Float[np.ndarray, ""]


@dataclass(frozen=True)
class Stage:
    """``step``, ``fresh`` and the judge's score are compiled. `programs` says how another fit can reuse that code."""

    name: str
    """Seeds the stage's randomness, and names its checkpoints."""
    steps: int
    bags: int
    draw: Draw
    step: Step
    fresh: Callable[[Array], dict[str, Any]]
    """New weights for each player, from a key."""
    optimisers: Mapping[str, optax.GradientTransformation]
    warm: Mapping[str, Any] = field(default_factory=dict)
    """Parts that start from these weights, in every player who has them."""
    extras: dict[str, Any] = field(default_factory=dict)
    judge: Judge | None = None
    steps_a_call: int = 1
    """At most this many steps run in one call to the device."""
    pieces: int = 1
    """Each device's bags must divide into this many."""


@dataclass(frozen=True)
class Outcome:
    name: str
    params: dict[str, Params]
    steps: int
    chosen_step: int
    rule: str
    score: float | None
    steps_per_second: float | None
    """None if too few steps ran in this process to leave compilation out."""

    @property
    def network(self) -> Params:
        return self.params["network"]

    def with_parts(self, parts: Params) -> "Outcome":
        return replace(self, params={**self.params, "network": self.network | parts})

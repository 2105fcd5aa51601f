"""What a method is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from jaxtyping import Array, Float
from ml_collections import ConfigDict

from asm_jax.balancing.scheme import Balance
from asm_jax.core.state import Params
from asm_jax.data.sets import Problem
from asm_jax.models.network import Network
from asm_jax.training.loop import Trainer
from asm_jax.training.stage import Outcome

Train = Callable[[Problem, Balance, Network, Trainer, ConfigDict], Outcome]
CODE = ("encoder.code_size", "encoder.binarise")
"""Read by the methods that use the attribute code."""


@dataclass(frozen=True)
class Method:
    name: str
    train: Train
    """Runs its stages on the trainer. The outcome's network has an encoder and a class head."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The keys that it brings to the config, nested as there, with their defaults."""
    reads: tuple[str, ...] = ()
    """Others' keys, or whole sections of them, that it reads too."""
    positive: tuple[str, ...] = ()
    """Those of its keys that may not be 0."""
    balancing: str | None = "none"
    """The scheme whose balance it is given. None leaves the choice to the ``balancing`` setting."""
    needs_deployment: bool = False
    accumulates: bool = True
    """False if a row's weight depends on the whole batch."""
    passes: int = 1
    """How many times it trains for ``steps``, so that a comparison can give it an equal total."""
    attention: Callable[[ConfigDict, dict[str, Params], Float[Array, "rows z"]], Float[Array, " rows"]] | None = None
    """From its players' weights and a bag, how much it looks at each row. The report shows this."""
    z_size: Callable[[ConfigDict, int], int] = lambda config, classes: 0
    """For that many classes, unless ``encoder.z_size`` is set. 0 leaves it to the network."""

    def scheme(self, config: ConfigDict) -> str:
        return self.balancing or config.balancing

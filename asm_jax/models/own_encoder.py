"""A linen module of the user's own, in place of our encoder's layers."""

import inspect
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
from jaxtyping import Array, Float

from asm_jax.errors import UserError

Params = dict[str, Any]
PARTS = ("module", "statistics")
"""Where a network's weights hold the module's parameters, and its other collections, such as ``batch_stats``."""


@dataclass(frozen=True, eq=False)
class OwnEncoder:
    """Compared by identity, so that a module need not be hashable."""

    module: nn.Module

    def __post_init__(self) -> None:
        if not isinstance(self.module, nn.Module):
            raise UserError(f"The encoder must be an instance of a flax.linen module, not {self.module!r}.")

    def fresh(self, key: Array, x: Float[Array, "rows ..."]) -> tuple[Float[Array, "rows features"], Params]:
        features, variables = self.module.init_with_output(key, x, **self._mode(False))
        collections = dict(nn.unbox(variables))
        return jax.lax.collapse(features, 1), {"module": collections.pop("params", {}), "statistics": collections}

    def __call__(
        self, params: Params, x: Float[Array, "rows ..."], key: Array | None, precision: str
    ) -> tuple[Float[Array, "rows features"], Params]:
        """With a key, it trains: it may draw random numbers, and returns its new statistics."""
        weights, x = jax.tree.map(lambda leaf: leaf.astype(precision), (params.get("module", {}), x))
        statistics, training = params.get("statistics", {}), key is not None
        features, statistics = self.module.apply(
            {"params": weights, **statistics},
            x,
            # Any stream but "dropout" falls back on "params".
            rngs=None if key is None else dict(zip(("params", "dropout"), jax.random.split(key), strict=True)),
            mutable=list(statistics) if training else [],
            **self._mode(training),
        )
        return jax.lax.collapse(features, 1), dict(statistics)

    def _mode(self, training: bool) -> dict[str, Any]:
        spellings = {"train": training, "training": training, "deterministic": not training}
        taken = inspect.signature(self.module.__call__).parameters
        return {name: value for name, value in spellings.items() if name in taken}

"""The papers as pure functions of arrays, for a training loop of your own. Nothing here reads a config or a file."""

from asm_jax.core.bags import Membership, Pools, balanced_slots, substitute
from asm_jax.core.losses import cross_entropy, discrimination, matching
from asm_jax.core.ranking import pair_loss, same_ranking
from asm_jax.core.state import TrainState, descend
from asm_jax.core.step import Game, Grouped, Pass
from asm_jax.core.within_class import WithinClassGame

__all__ = [
    "Game",
    "Grouped",
    "Membership",
    "Pass",
    "Pools",
    "TrainState",
    "WithinClassGame",
    "balanced_slots",
    "cross_entropy",
    "descend",
    "discrimination",
    "matching",
    "pair_loss",
    "same_ranking",
    "substitute",
]

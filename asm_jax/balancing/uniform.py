"""No balancing: deployment bags are uniform draws."""

from ml_collections import ConfigDict

from asm_jax.balancing.scheme import Balance, Scheme
from asm_jax.data.sets import Problem
from asm_jax.models.network import Network
from asm_jax.training.loop import Trainer


def balance(problem: Problem, network: Network, trainer: Trainer, config: ConfigDict) -> Balance:
    return Balance(problem.groups.possible)


SCHEME = Scheme(balance)

"""ERM on only the attribute values that have every class, so that the attribute says nothing of the class."""

import numpy as np
from ml_collections import ConfigDict

from asm_jax.balancing.scheme import Balance
from asm_jax.data.sets import Problem
from asm_jax.errors import UserError
from asm_jax.methods import erm
from asm_jax.methods.method import Method
from asm_jax.models.network import Network
from asm_jax.training.loop import Trainer
from asm_jax.training.stage import Outcome


def train(problem: Problem, balance: Balance, network: Network, trainer: Trainer, config: ConfigDict) -> Outcome:
    complete = np.asarray(problem.seen.all(1))
    if not complete.any():
        raise UserError("method=within_attribute needs an attribute value with labelled rows of every class.")
    return trainer.run(erm.stage("within attribute", problem, network, config, values=complete))


METHOD = Method("within_attribute", train)

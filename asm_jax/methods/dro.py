"""Distributionally robust optimisation without groups (Hashimoto et al., 2018)."""

import jax
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from asm_jax.balancing.scheme import Balance
from asm_jax.core.state import Metrics, Params, Scalar
from asm_jax.data.batches import Bags
from asm_jax.data.sets import Problem
from asm_jax.methods import erm
from asm_jax.methods.method import Method
from asm_jax.models.network import Network
from asm_jax.training.learner import Encoded
from asm_jax.training.loop import Trainer
from asm_jax.training.stage import Outcome


def risk(costs: Float[Array, " rows"], threshold: float) -> Scalar:
    """The dual of their Eq. 5 with its variable fixed, as in the support-matching papers."""
    return (jax.nn.relu(costs - threshold) ** 2).mean()


def train(problem: Problem, balance: Balance, network: Network, trainer: Trainer, config: ConfigDict) -> Outcome:
    def cost(params: Params, rows: Encoded, bags: Bags, progress: Scalar) -> tuple[Scalar, Metrics]:
        costs = erm.row_costs(network, params, rows.codes.z, bags)
        return risk(costs, config.dro.threshold), {"classes": costs.mean()}

    return trainer.run(erm.stage("dro", problem, network, config, cost))


METHOD = Method("dro", train, {"dro": {"threshold": 0.3}})

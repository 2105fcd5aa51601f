"""Just train twice (Liu et al., 2021): stress the rows that a briefly trained network gets wrong."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from asm_jax.balancing.scheme import Balance
from asm_jax.core.state import Metrics, Params, Scalar
from asm_jax.data.batches import Bags
from asm_jax.data.sets import Problem
from asm_jax.methods import erm
from asm_jax.methods.method import Method
from asm_jax.models.network import Network
from asm_jax.models.trained import TrainedModel
from asm_jax.training import processes
from asm_jax.training.learner import Encoded
from asm_jax.training.loop import Trainer
from asm_jax.training.sampling import hold_out
from asm_jax.training.stage import Outcome


def train(problem: Problem, balance: Balance, network: Network, trainer: Trainer, config: ConfigDict) -> Outcome:
    first_steps = max(round(config.jtt.first_share * config.steps), 1)
    # The first network is meant to underfit, so its last weights are kept.
    first_stage = replace(erm.stage("jtt errors", problem, network, config, steps=first_steps), judge=None)
    first = TrainedModel(network, trainer.run(first_stage).network, problem.groups)
    labelled = hold_out(problem, config.held_out, config.seed)[0].problem.labelled
    wrong = processes.agreed(first.probabilities(labelled.rows).argmax(1) != labelled.classes)
    weights = np.where(wrong, config.jtt.error_weight, 1).astype(np.float32)

    def cost(params: Params, rows: Encoded, bags: Bags, progress: Scalar) -> tuple[Scalar, Metrics]:
        """Their upweighted loss, divided by the bags' total weight."""
        costs = erm.row_costs(network, params, rows.codes.z, bags)
        return jnp.average(costs, weights=jnp.take(weights, bags.row.ravel())), {"classes": costs.mean()}

    return trainer.run(erm.stage("jtt", problem, network, config, cost, max(config.steps - first_steps, 1)))


SETTINGS = {"jtt": {"first_share": 0.1, "error_weight": 4.0}}
METHOD = Method("jtt", train, SETTINGS, positive=("jtt.error_weight",), accumulates=False)

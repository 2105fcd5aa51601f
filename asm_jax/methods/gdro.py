"""Group DRO (Sagawa et al., 2020), over the groups that have labelled rows."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from ml_collections import ConfigDict

from asm_jax.balancing.scheme import Balance
from asm_jax.core.state import Metrics, Params, Scalar, TrainState
from asm_jax.data.batches import Bags
from asm_jax.data.sets import Problem
from asm_jax.methods import erm
from asm_jax.methods.method import Method
from asm_jax.models.network import Network
from asm_jax.training.devices import AXIS
from asm_jax.training.learner import Encoded, Learner
from asm_jax.training.loop import Trainer
from asm_jax.training.stage import Outcome


def group_costs(costs: Float[Array, " rows"], groups: Int[Array, " rows"], count: int) -> Float[Array, " groups"]:
    """Each group's mean over all devices, or 0 if it is not in the batch."""
    members = jax.nn.one_hot(groups, count)
    totals, sizes = jax.lax.psum((costs @ members, members.sum(0)), AXIS)
    return totals / jnp.maximum(sizes, 1)


def reweight(
    weights: Float[Array, " groups"], costs: Float[Array, " groups"], step_size: float
) -> Float[Array, " groups"]:
    """The exponentiated-gradient step of their Algorithm 1."""
    return jax.nn.softmax(jnp.log(weights) + step_size * costs)


def train(problem: Problem, balance: Balance, network: Network, trainer: Trainer, config: ConfigDict) -> Outcome:
    learner, seen = Learner.of(network, config, len(problem.labelled), config.steps), problem.seen.ravel()

    def step(state: TrainState, bags: Bags) -> tuple[TrainState, Metrics]:
        def cost(params: Params, rows: Encoded, bags: Bags, progress: Scalar) -> tuple[Scalar, tuple[Array, Array]]:
            costs = group_costs(erm.row_costs(network, params, rows.codes.z, bags), bags.slot.ravel(), len(seen))
            weights = reweight(state.extras["weights"], jax.lax.stop_gradient(costs), config.gdro.step_size)
            return weights @ costs, (weights, costs)

        state, (weights, costs) = learner.update(state, cost, bags)
        return state.replace(extras={"weights": weights}), {"classes": weights @ costs, "top_weight": weights.max()}

    extras = {"weights": (seen / seen.sum()).astype(np.float32)}
    return trainer.run(replace(erm.stage("gdro", problem, network, config), step=step, extras=extras))


METHOD = Method("gdro", train, {"gdro": {"step_size": 0.01}}, accumulates=False)

"""Learning from failure (Nam et al., 2020): stress the rows that a deliberately biased network gets wrong."""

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
from asm_jax.training.sampling import hold_out
from asm_jax.training.stage import Outcome

DECAY = 0.7
UNSEEN = -1.0


def generalised_cross_entropy(costs: Float[Array, " rows"], q: float) -> Float[Array, " rows"]:
    """(1 - p^q) / q, from -log p."""
    return -jnp.expm1(-q * costs) / q


def difficulty(
    averages: Float[Array, "2 all_rows"], classes: Int[Array, " all_rows"], rows: Int[Array, " rows"], count: int
) -> Float[Array, " rows"]:
    """Their Eq. 1, on the biased and the main network's average costs, each scaled by its class's largest."""
    largest = jax.ops.segment_max(averages.T, classes, count)
    biased, main = (averages.T[rows] / (largest[classes[rows]] + 1e-8)).T
    return biased / (biased + main + 1e-8)


def train(problem: Problem, balance: Balance, network: Network, trainer: Trainer, config: ConfigDict) -> Outcome:
    learner = Learner.of(network, config, len(problem.labelled), config.steps)
    classes = hold_out(problem, config.held_out, config.seed)[0].problem.labelled.classes

    def fresh(key: Array) -> dict[str, Params]:
        main, biased = jax.random.split(key)
        return {"network": network.fresh(main, "class_head"), "biased": network.fresh(biased, "class_head")}

    def biased_cost(
        params: Params, rows: Encoded, bags: Bags, progress: Scalar
    ) -> tuple[Scalar, Float[Array, " rows"]]:
        costs = erm.row_costs(network, params, rows.codes.z, bags)
        return generalised_cross_entropy(costs, config.lff.q).mean(), costs

    def step(state: TrainState, bags: Bags) -> tuple[TrainState, Metrics]:
        state, biased_costs = learner.update(state, biased_cost, bags, "biased")

        def cost(params: Params, encoded: Encoded, bags: Bags, progress: Scalar) -> tuple[Scalar, tuple[Array, Array]]:
            costs = erm.row_costs(network, params, encoded.codes.z, bags)
            latest = jax.lax.all_gather(
                jax.lax.stop_gradient(jnp.stack([biased_costs, costs])), AXIS, axis=1, tiled=True
            )
            rows, averages = jax.lax.all_gather(bags.row.ravel(), AXIS, tiled=True), state.extras["averages"]
            blended = jnp.where(averages[:, rows] == UNSEEN, latest, DECAY * averages[:, rows] + (1 - DECAY) * latest)
            # A row can be drawn twice; keeping its larger cost does not depend on the order.
            averages = averages.at[:, rows].set(0).at[:, rows].max(blended)
            weights = difficulty(averages, jnp.asarray(classes), bags.row.ravel(), network.classes)
            return (weights * costs).mean(), (averages, costs.mean())

        state, (averages, mean) = learner.update(state, cost, bags)
        return state.replace(extras={"averages": averages}), {"classes": mean, "biased": biased_costs.mean()}

    extras = {"averages": np.full((2, len(classes)), UNSEEN, np.float32)}
    optimisers = dict.fromkeys(("network", "biased"), learner.optimiser)
    base = erm.stage("lff", problem, network, config)
    return trainer.run(replace(base, step=step, fresh=fresh, optimisers=optimisers, extras=extras))


METHOD = Method("lff", train, {"lff": {"q": 0.7}}, positive=("lff.q",), accumulates=False)

"""Empirical risk minimisation, on balanced batches (Kamiran and Calders) unless ``bags.balanced`` is off."""

import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, Bool, Float
from ml_collections import ConfigDict

from asm_jax.balancing.scheme import Balance
from asm_jax.core.losses import cross_entropy
from asm_jax.core.state import Metrics, Params, Scalar
from asm_jax.data.batches import Bags
from asm_jax.data.sets import Problem
from asm_jax.methods.method import Method
from asm_jax.models.network import Network
from asm_jax.training.learner import Cost, Encoded, Learner
from asm_jax.training.loop import Trainer
from asm_jax.training.sampling import BagSampler, Part, hold_out
from asm_jax.training.stage import Outcome, Stage


def row_costs(network: Network, params: Params, z: Float[Array, "rows z"], bags: Bags) -> Float[Array, " rows"]:
    return cross_entropy(network.class_logits(params, z), bags.slot.ravel() % network.classes)


def _mean_cost(network: Network, params: Params, rows: Encoded, bags: Bags, progress: Scalar) -> tuple[Scalar, Metrics]:
    mean = row_costs(network, params, rows.codes.z, bags).mean()
    return mean, {"classes": mean}


def _fresh(network: Network, key: Array) -> Params:
    return network.fresh(key, "class_head")


def sampler(part: Part, config: ConfigDict) -> BagSampler:
    return part.sampler(config.bags.size, balanced=config.bags.balanced)


def stage(
    name: str,
    problem: Problem,
    network: Network,
    config: ConfigDict,
    cost: Cost | None = None,
    steps: int = 0,
    values: Bool[np.ndarray, " attributes"] | None = None,
) -> Stage:
    """What the baselines share: labelled bags, and weights chosen by held-out cross-entropy, whatever the cost.

    ``values`` keeps to some attribute values. The same rows are held out as without it.
    """
    mean_cost, fresh = Partial(_mean_cost, network), Partial(_fresh, network)
    training, held_out = hold_out(problem, config.held_out, config.seed)
    if values is not None:
        training, held_out = training.within(values), held_out and held_out.within(values)
    learner = Learner.of(network, config, len(problem.labelled), steps or config.steps)
    judge = held_out and learner.judge("held-out cross-entropy", mean_cost, sampler(held_out, config).labelled)
    return learner.stage(name, cost or mean_cost, fresh, sampler(training, config).labelled, config.bags.count, judge)


def train(problem: Problem, balance: Balance, network: Network, trainer: Trainer, config: ConfigDict) -> Outcome:
    return trainer.run(stage("erm", problem, network, config))


METHOD = Method("erm", train)

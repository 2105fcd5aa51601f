"""Compositional risk minimisation (Mahajan et al., 2025): an additive model, extrapolated to missing groups."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from ml_collections import ConfigDict

from asm_jax.balancing.scheme import Balance
from asm_jax.core.losses import cross_entropy
from asm_jax.core.state import Metrics, Params, Scalar
from asm_jax.data.batches import Bags, generator
from asm_jax.data.sets import Problem
from asm_jax.methods import erm
from asm_jax.methods.method import CODE, Method
from asm_jax.models import compilation
from asm_jax.models.network import Network
from asm_jax.models.rowwise import map_rows
from asm_jax.training.learner import Encoded, Learner
from asm_jax.training.loop import Trainer
from asm_jax.training.sampling import hold_out
from asm_jax.training.stage import Outcome

EXTRAPOLATION_BAGS = 512
MASKED = -1e4
BIAS_SPEED = 10.0
"""A group's bias has to move much further than any one weight, so it is stored at this fraction of its size."""


def extrapolated_bias(
    scores: Float[np.ndarray, "rows groups"],
    logits: Float[np.ndarray, "rows groups"],
    seen: Bool[np.ndarray, " groups"],
) -> Float[np.ndarray, " groups"]:
    """Their Eq. 11, where ``scores`` are negative energies and ``logits`` are those used in training."""
    from scipy.special import logsumexp

    return logsumexp(scores - logsumexp(logits[:, seen], axis=1, keepdims=True), axis=0) - np.log(len(scores))


def fit(name: str, problem: Problem, network: Network, trainer: Trainer, config: ConfigDict) -> Outcome:
    """The network gains ``group_bias``: adding it to the two heads gives logits for equally common groups."""

    def fresh(key: Array) -> Params:
        # Only the first table is used; checkpoints have two.
        return network.fresh(key, "class_head", "attribute_head") | {"biases": jnp.zeros((2, *problem.seen.shape))}

    def seen_logits(params: Params, heads: Float[Array, "rows attributes classes"]) -> Float[Array, "rows groups"]:
        return jnp.where(problem.seen[None], heads + BIAS_SPEED * params["biases"][:1], MASKED).reshape(len(heads), -1)

    def cost(params: Params, rows: Encoded, bags: Bags, progress: Scalar) -> tuple[Scalar, Metrics]:
        logits = seen_logits(params, network.group_logits(params, rows.codes))
        mean = cross_entropy(logits, bags.slot.ravel()).mean()
        return mean, {"group": mean}

    training, held_out = hold_out(problem, config.held_out, config.seed)
    learner, sampler = Learner.of(network, config, len(problem.labelled), config.steps), erm.sampler(training, config)
    judge = held_out and learner.judge(
        "held-out cross-entropy of the group", cost, erm.sampler(held_out, config).labelled
    )
    outcome = trainer.run(learner.stage(name, cost, fresh, sampler.labelled, config.bags.count, judge))

    def both(x: Array) -> tuple[Array, Array]:
        heads = network.group_logits(outcome.network, network.encode(outcome.network, x))
        return heads.reshape(len(x), -1), seen_logits(outcome.network, heads)

    drawn = sampler.labelled(generator(config.seed, "crm"), EXTRAPOLATION_BAGS).row.ravel()
    scores, logits = map_rows(compilation.jit(both), training.problem.labelled.rows.subset(drawn))
    bias = -extrapolated_bias(scores, logits, problem.seen.ravel()).reshape(problem.groups.shape)
    # An attribute value without labels has no energy to extrapolate from.
    known = problem.groups.possible & problem.seen.any(1, keepdims=True)
    return outcome.with_parts({"group_bias": np.where(known, bias, MASKED).astype(np.float32)})


def train(problem: Problem, balance: Balance, network: Network, trainer: Trainer, config: ConfigDict) -> Outcome:
    return fit("crm", problem, network, trainer, config)


METHOD = Method("crm", train, reads=CODE)

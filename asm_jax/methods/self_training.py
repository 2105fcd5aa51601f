"""Self-training: a teacher labels the deployment set, and a student learns from both sets with even groups."""

import jax.numpy as jnp
from jaxtyping import Array, Int
from ml_collections import ConfigDict

from asm_jax.balancing.scheme import Balance
from asm_jax.core.bags import Membership
from asm_jax.core.state import Metrics, Params, Scalar
from asm_jax.data.batches import Batch
from asm_jax.data.sets import Problem
from asm_jax.methods import crm, erm
from asm_jax.methods.method import CODE, Method
from asm_jax.models import compilation
from asm_jax.models.network import Network
from asm_jax.models.rowwise import map_rows
from asm_jax.training import processes
from asm_jax.training.learner import Encoded, Learner
from asm_jax.training.loop import Trainer
from asm_jax.training.sampling import BagSampler, Part, hold_out
from asm_jax.training.stage import Outcome


def train(problem: Problem, balance: Balance, network: Network, trainer: Trainer, config: ConfigDict) -> Outcome:
    # CRM is the group-balanced teacher: unlike ERM, it can name a missing group.
    teacher = crm.fit("teacher", problem, network, trainer, config).network

    def likeliest_group(x: Array) -> Int[Array, " rows"]:
        logits = network.group_logits(teacher, network.encode(teacher, x)) + teacher["group_bias"][None]
        return logits.reshape(len(x), -1).argmax(1)

    likeliest = processes.agreed(map_rows(compilation.jit(likeliest_group), problem.deployment.rows))
    guesses = Membership.hard(likeliest, len(problem.groups))

    def sampler(part: Part) -> BagSampler:
        return part.sampler(config.bags.size, problem.groups.possible, guesses, by_group=True)

    training, held_out = hold_out(problem, config.held_out, config.seed)
    weights = sampler(training).slot_weights()

    def cost(params: Params, rows: Encoded, batch: Batch, progress: Scalar) -> tuple[Scalar, Metrics]:
        labelled, deployment = (
            (jnp.take(set_weights, bags.slot.ravel()) * erm.row_costs(network, params, z, bags)).mean()
            for set_weights, z, bags in zip(weights, jnp.split(rows.codes.z, 2), batch, strict=True)
        )
        return (labelled + deployment) / 2, {"classes": labelled, "pseudo_classes": deployment}

    def fresh(key: Array) -> Params:
        return network.fresh(key, "class_head")

    learner = Learner.of(network, config, len(problem.labelled), config.steps)
    judge = held_out and learner.judge("held-out cross-entropy, with guessed labels", cost, sampler(held_out).both)
    return trainer.run(learner.stage("student", cost, fresh, sampler(training).both, config.bags.count, judge))


METHOD = Method("self_training", train, reads=CODE, needs_deployment=True, passes=2)

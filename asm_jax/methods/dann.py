"""Domain-adversarial training (Ganin et al., 2016), between the labelled and the deployment set."""

from dataclasses import replace

import jax.numpy as jnp
from ml_collections import ConfigDict

from asm_jax.balancing.scheme import Balance
from asm_jax.core.losses import discrimination
from asm_jax.core.state import Metrics, Params, Scalar
from asm_jax.data.batches import Batch
from asm_jax.data.sets import Problem
from asm_jax.methods import adversary, erm
from asm_jax.methods.method import Method
from asm_jax.models.network import Network
from asm_jax.training.learner import Encoded
from asm_jax.training.loop import Trainer
from asm_jax.training.sampling import hold_out
from asm_jax.training.stage import Outcome


def ramp(progress: Scalar) -> Scalar:
    """Their schedule, 2 / (1 + exp(-10 p)) - 1."""
    return jnp.tanh(5 * progress)


def train(problem: Problem, balance: Balance, network: Network, trainer: Trainer, config: ConfigDict) -> Outcome:
    def cost(params: Params, rows: Encoded, batch: Batch, progress: Scalar) -> tuple[Scalar, Metrics]:
        z = rows.codes.z
        classes = erm.row_costs(network, params, z[: len(z) // 2], batch.labelled).mean()
        verdicts = adversary.logits(params, adversary.reverse_gradient(z, ramp(progress)), 1)
        domain = discrimination(*jnp.split(verdicts, 2)).mean() / 2
        return classes + config.dann.weight * domain, {"classes": classes, "domain": domain}

    training, _ = hold_out(problem, config.held_out, config.seed)
    stage = replace(erm.stage("dann", problem, network, config, cost), draw=erm.sampler(training, config).both)
    return trainer.run(adversary.added(stage, network, 1))


METHOD = Method("dann", train, {"dann": {"weight": 0.1}}, needs_deployment=True)

"""The start of the published clustering stage (section 3.3): an auto-encoder of both sets, and its codes."""

from dataclasses import replace

import numpy as np
from jaxtyping import Int
from ml_collections import ConfigDict

from asm_jax.balancing.scheme import Balance
from asm_jax.core.bags import Membership
from asm_jax.core.state import Metrics, Params, Scalar
from asm_jax.data.batches import Batch
from asm_jax.data.kinds.tables import plain_numbers
from asm_jax.data.sets import Problem, Rows
from asm_jax.models.network import Network
from asm_jax.models.trained import encode_rows
from asm_jax.training.learner import Encoded, Learner
from asm_jax.training.loop import Trainer
from asm_jax.training.sampling import hold_out

BAGS = 4
READS = ("clustering.pretrain_steps", "clustering.rows", "clustering.learning_rate", "loss.pixels")


def pretrain(problem: Problem, network: Network, trainer: Trainer, config: ConfigDict) -> tuple[Params, Problem]:
    """The weights, and the problem with every row replaced by its code."""
    settings = config.clustering

    def cost(params: Params, rows: Encoded, batch: Batch, progress: Scalar) -> tuple[Scalar, Metrics]:
        error = network.encoding.reconstruction(network.decode(params, rows.codes), rows.x, config.loss.pixels).mean()
        return error, {"reconstruction": error}

    training, _ = hold_out(problem, config.held_out, config.seed)
    draw = training.sampler(-(-settings.rows // (2 * BAGS)), balanced=False).both
    learner = Learner.of(network, config, len(problem.labelled), settings.pretrain_steps, settings.learning_rate)
    params = trainer.run(
        learner.stage("auto-encoder", cost, lambda key: network.fresh(key, "decoder"), draw, BAGS)
    ).network

    def codes(rows: Rows) -> Rows:
        return Rows.of(np.concatenate(encode_rows(network, params, rows), axis=1))

    labelled = replace(problem.labelled, rows=codes(problem.labelled.rows))
    deployment = replace(problem.deployment, rows=codes(problem.deployment.rows))
    encoding = plain_numbers(labelled.rows.source.shape[1])
    return params, replace(problem, encoding=encoding, labelled=labelled, deployment=deployment)


def cluster_count(problem: Problem, config: ConfigDict) -> int:
    return config.clusters or int(problem.groups.possible.sum())


def by_cluster(problem: Problem, clusters: Int[np.ndarray, " rows"], params: Params, config: ConfigDict) -> Balance:
    membership = Membership.hard(clusters, cluster_count(problem, config))
    return Balance(problem.groups.possible, membership, warm=params if config.clustering.warm_start else {})

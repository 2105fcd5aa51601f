"""Deployment bags balanced over clusters that a head learns from ranking statistics (section 3.3)."""

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from ml_collections import ConfigDict

from asm_jax.balancing import auto_encoder
from asm_jax.balancing.auto_encoder import BAGS
from asm_jax.balancing.scheme import Balance, Scheme
from asm_jax.core.losses import cross_entropy
from asm_jax.core.ranking import pair_loss, same_ranking
from asm_jax.core.state import Metrics, Params, Scalar
from asm_jax.data.batches import Batch
from asm_jax.data.sets import Problem
from asm_jax.models import compilation
from asm_jax.models.layers import Classifier
from asm_jax.models.network import Network
from asm_jax.models.rowwise import map_rows
from asm_jax.training.learner import Learner
from asm_jax.training.loop import Trainer
from asm_jax.training.optimiser import adamw
from asm_jax.training.sampling import hold_out

HEAD_WIDTH = 256
SETTINGS = {
    "clusters": 0,
    "clustering": {
        "pretrain_steps": 800,
        "steps": 1500,
        "rows": 128,
        "top": 5,
        "learning_rate": 3e-3,
        "warm_start": False,
    },
}
READS = (*auto_encoder.READS, "clustering.steps", "clustering.top")


def balance(problem: Problem, network: Network, trainer: Trainer, config: ConfigDict) -> Balance:
    params, coded = auto_encoder.pretrain(problem, network, trainer, config)
    clusters = cluster(coded, trainer, config, auto_encoder.cluster_count(problem, config), np.cumsum(problem.seen) - 1)
    return auto_encoder.by_cluster(problem, clusters, params, config)


def cluster(
    coded: Problem,
    trainer: Trainer,
    config: ConfigDict,
    outputs: int,
    cluster_of_group: Int[np.ndarray, " groups"],
    combine: Callable[[Array], Array] = lambda logits: logits,
) -> Int[np.ndarray, " rows"]:
    """Train a head on frozen codes, and return each deployment row's cluster.

    Labelled rows are taught their group's cluster, singly and in pairs. Deployment rows learn from ranking statistics.
    """
    settings, head = config.clustering, Classifier((HEAD_WIDTH,), outputs)

    def logits(params: Params, codes: Float[Array, "*rows codes"]) -> Float[Array, "*rows clusters"]:
        return combine(head.logits(params, codes))

    def forward(params: Params, batch: Batch, key: Array | None) -> tuple[list[Array], Params]:
        return [logits(params, bags.x) for bags in batch], {}

    def cost(params: Params, both: list[Array], batch: Batch, progress: Scalar) -> tuple[Scalar, Metrics]:
        taught = jnp.take(cluster_of_group, batch.labelled.slot)
        together = taught[..., None] == taught[..., None, :]
        supervised = cross_entropy(both[0], taught).mean() + pair_loss(both[0], together).mean()
        pairs = pair_loss(both[1], same_ranking(batch.deployment.x, settings.top)).mean()
        return supervised + pairs, {"supervised": supervised, "pairs": pairs}

    def fresh(key: Array) -> Params:
        return head.init(key, jnp.zeros((1, *coded.encoding.shape)))["params"]

    training, _ = hold_out(coded, config.held_out, config.seed)
    # Balanced draws would swell a rare group's cluster with the rows of a common group that it overlaps.
    draw = training.sampler(-(-settings.rows // BAGS), balanced=False).both
    optimiser = adamw(config.optimiser, settings.steps, len(coded.labelled), settings.learning_rate)
    learner = Learner(forward, optimiser, settings.steps, coded.encoding.steps_a_call, config.accumulate)
    params = trainer.run(learner.stage("clustering", cost, fresh, draw, BAGS)).network
    return map_rows(partial(compilation.jit(logits), params), coded.deployment.rows).argmax(1)


SCHEME = Scheme(balance, SETTINGS, READS)

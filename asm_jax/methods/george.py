"""GEORGE (Sohoni et al., 2020) as adapted in Appendix I: two-head clustering, then group DRO on both sets."""

from dataclasses import replace
from functools import partial

import numpy as np
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from asm_jax.balancing import auto_encoder, ranking
from asm_jax.balancing.scheme import Balance
from asm_jax.data import splits
from asm_jax.data.sets import LabelledSet, Problem
from asm_jax.methods import gdro
from asm_jax.methods.method import CODE, Method
from asm_jax.models.network import Network
from asm_jax.training import processes
from asm_jax.training.loop import Trainer
from asm_jax.training.sampling import hold_out
from asm_jax.training.stage import Outcome


def joint_logits(logits: Float[Array, "*rows heads"], attributes: int) -> Float[Array, "*rows groups"]:
    """Eq. 37: the softmax of these is the outer product of the attribute head's and the class head's."""
    return (logits[..., :attributes, None] + logits[..., None, attributes:]).reshape(*logits.shape[:-1], -1)


def train(problem: Problem, balance: Balance, network: Network, trainer: Trainer, config: ConfigDict) -> Outcome:
    attributes, classes = problem.groups.shape
    _, coded = auto_encoder.pretrain(problem, network, trainer, config)
    combine = partial(joint_logits, attributes=attributes)
    groups = ranking.cluster(coded, trainer, config, attributes + classes, np.arange(attributes * classes), combine)
    groups = processes.agreed(groups)
    guessed = LabelledSet(problem.deployment.rows, groups % classes, groups // classes)
    training, _ = hold_out(problem, config.held_out, config.seed)  # the run is measured on the other rows
    both = replace(problem, labelled=splits.joined(training.problem.labelled, guessed))
    return gdro.train(both, balance, network, trainer, config)


METHOD = Method("george", train, reads=(*ranking.READS, "gdro", *CODE), needs_deployment=True, accumulates=False)

"""What an exported model keeps of its run, besides the weights."""

from dataclasses import replace

import numpy as np

from asm_jax.core.bags import Membership
from asm_jax.data import drift
from asm_jax.data.batches import generator
from asm_jax.data.fingerprints import TrainedRows
from asm_jax.data.sets import Problem
from asm_jax.evaluation import deployment_groups
from asm_jax.models import importance
from asm_jax.models.group_head import GroupHead
from asm_jax.models.memory import Memory
from asm_jax.models.trained import TrainedModel, encode_rows

SAMPLE_ROWS = 4096
HEAD_VALUES = 2**20


def completed(
    model: TrainedModel,
    given: Problem,
    trained: TrainedModel,
    problem: Problem,
    posterior: Membership | None,
    seed: int,
) -> TrainedModel:
    """``model`` reads the rows of ``given``. ``trained`` is the same model for ``problem``, as the method saw it."""
    sample = problem.deployment.rows.subset(generator(seed, "checks").permutation(len(given.deployment))[:SAMPLE_ROWS])
    memory = Memory(
        given.naming,
        len(given.deployment),
        given.missing,
        _group_head(trained, problem, posterior, generator(seed, "group head")),
        drift.reference(given.encoding, given.deployment.rows, given.labelled.rows),
        TrainedRows.of(given, model.oracle),
    )
    return replace(
        model, importance=importance.of_columns(trained.probabilities, given.encoding, sample), memory=memory
    )


def _group_head(
    trained: TrainedModel, problem: Problem, posterior: Membership | None, rng: np.random.Generator
) -> GroupHead:
    """It imitates the run's estimate of the deployment rows' groups. A run without one has only the labelled rows."""
    groups = problem.groups
    rows, shown = (problem.deployment.rows, groups.possible) if posterior else (problem.labelled.rows, problem.seen)
    chosen = rng.permutation(len(rows))[: min(SAMPLE_ROWS, HEAD_VALUES // len(groups))]
    members = (posterior or Membership.hard(groups.of(problem.labelled), len(groups))).subset(chosen)
    targets = deployment_groups.probabilities(members).reshape(-1, *groups.shape)
    return GroupHead.fit(encode_rows(trained.network, trained.params, rows.subset(chosen)), targets, shown)

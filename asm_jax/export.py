"""What an exported model keeps of its run, besides the weights."""

from dataclasses import replace

from asm_jax.core.bags import Membership
from asm_jax.data.batches import generator
from asm_jax.data.sets import Problem
from asm_jax.models import importance
from asm_jax.models.trained import TrainedModel

SAMPLE_ROWS = 4096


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
    return replace(model, importance=importance.of_columns(trained.probabilities, given.encoding, sample))

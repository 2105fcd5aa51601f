"""The two schemes that need no training."""

import numpy as np
from jaxtyping import Float, Int

from asm_jax.balancing.result import Balance, teaches_classes
from asm_jax.data.bags import Membership
from asm_jax.data.batches import generator
from asm_jax.data.sets import LabelledSet
from asm_jax.training.job import Job

TEMPERATURE = 0.1


def none(job: Job) -> Balance:
    return Balance(job.problem.groups.possible)


def oracle(job: Job, hidden: LabelledSet) -> Balance:
    groups = job.problem.groups
    members = groups.of(hidden)
    if job.config.label_noise:
        members = confused(members, hidden.rows[:], job.config.label_noise, generator(job.config.seed, "label noise"))
    membership = Membership.hard(members, len(groups))
    return Balance(groups.possible, membership, by_group=True, teaches_classes=teaches_classes(job.config))


def confused(
    groups: Int[np.ndarray, " rows"],
    features: Float[np.ndarray, "rows features"],
    share: float,
    rng: np.random.Generator,
) -> Int[np.ndarray, " rows"]:
    """Eq. 38: a share of the rows move to another group, the likelier the more they resemble its centroid."""
    unit = features / np.linalg.norm(features, axis=1, keepdims=True)
    present = np.unique(groups)
    centroids = np.stack([unit[groups == group].mean(0) for group in present])
    moved = rng.permutation(len(groups))[: round(share * len(groups))]
    logits = np.where(groups[moved, None] == present[None], -np.inf, unit[moved] @ centroids.T / TEMPERATURE)
    noisy = groups.copy()
    noisy[moved] = present[(logits + rng.gumbel(size=logits.shape)).argmax(1)]
    return noisy

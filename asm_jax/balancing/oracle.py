"""Deployment bags balanced by the hidden labels."""

import numpy as np
from jaxtyping import Float, Int
from ml_collections import ConfigDict

from asm_jax.balancing.scheme import Balance, Scheme, teaches_classes
from asm_jax.core.bags import Membership
from asm_jax.data.batches import generator
from asm_jax.data.sets import LabelledSet, Problem
from asm_jax.models.network import Network
from asm_jax.training.loop import Trainer

TEMPERATURE = 0.1


def balance(
    problem: Problem, network: Network, trainer: Trainer, config: ConfigDict, *, hidden: LabelledSet
) -> Balance:
    groups = problem.groups
    members = groups.of(hidden)
    if config.label_noise:
        members = confused(members, hidden.rows[:], config.label_noise, generator(config.seed, "label noise"))
    membership = Membership.hard(members, len(groups))
    return Balance(groups.possible, membership, by_group=True, teaches_classes=teaches_classes(config))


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


SCHEME = Scheme(balance, {"label_noise": 0.0}, reads=("hidden_labels",))

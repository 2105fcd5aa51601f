"""A problem's training and held-out rows, and bags of either."""

from dataclasses import dataclass, replace
from typing import final

import numpy as np
from jaxtyping import Bool, Float, Int

from asm_jax.core.bags import Membership, Pools, balanced_slots, substitute
from asm_jax.data import splits
from asm_jax.data.batches import Bags, Batch, generator
from asm_jax.data.sets import DeploymentSet, LabelledSet, Problem

MAX_HELD_OUT = 5000
GUESSED = 0.5
"""What a deployment row is worth, against a labelled one."""
FEW_ROWS = 2
"""A group of this many rows teaches half as much as a large one: at full weight they would be memorised."""
LEAST_WEIGHT = 1 / 8
"""However far one set's rows of a group outnumber the other's, both are heard."""


@final
class BagSampler:
    """Bags in which the ``wanted`` groups have equal slots.

    Deployment slots are filled from ``membership``. If its pools are the groups of the grid, a
    deployment bag has the same slots as its labelled partner; otherwise its clusters get equal slots.
    Without a membership, deployment rows are drawn uniformly.
    """

    def __init__(
        self,
        problem: Problem,
        size: int,
        wanted: Bool[np.ndarray, "attributes classes"],
        membership: Membership | None = None,
        by_group: bool = False,
        balanced: bool = True,
    ) -> None:
        self.problem, self.size, self.wanted, self.by_group, self.balanced = problem, size, wanted, by_group, balanced
        self.seen = problem.seen
        self._groups = problem.groups.of(problem.labelled)
        self._weights = weights = problem.labelled.weights
        members = Membership.hard(self._groups, len(problem.groups))
        self._labelled_pools = Pools(members if weights is None else replace(members, weights=weights[:, None]))
        self.pools = Pools(membership or Membership.hard(np.zeros(len(problem.deployment), int), 1))

    def slot_weights(
        self, trust: int = 1, credence: Float[np.ndarray, "attributes classes"] | float = 1.0
    ) -> Float[np.ndarray, "2 groups"]:
        """How much slots count as labels. A group's rows in both sets share a weight of two; stand-ins have none."""
        rows = np.stack([np.bincount(self._groups, minlength=self.seen.size), trust * GUESSED * self.pools.totals])
        shares = 2 * rows / (rows.sum(0, keepdims=True) + FEW_ROWS)
        return (np.maximum(shares, LEAST_WEIGHT * (rows >= 1)) * np.ravel(credence)[None]).astype(np.float32)

    def labelled(self, rng: np.random.Generator, bags: int) -> Bags:
        return self._labelled(balanced_slots(self.wanted, bags, self.size, rng), rng)

    def both(self, rng: np.random.Generator, bags: int) -> Batch:
        slots = balanced_slots(self.wanted, bags, self.size, rng)
        labelled = self._labelled(slots, rng)
        filled = self.pools.filled
        if not self.by_group:
            slots = balanced_slots(filled[None], bags, self.size, rng)
        elif not filled[slots].all():
            stand_ins = balanced_slots(filled.reshape(self.wanted.shape), bags, self.size, rng)
            slots = np.where(filled[slots], slots, stand_ins)
        return Batch(labelled, self._gather(self.problem.deployment, self.pools.draw(slots, rng), slots, rng))

    def _labelled(self, slots: Int[np.ndarray, "bags size"], rng: np.random.Generator) -> Bags:
        if self.balanced:
            rows = self._labelled_pools.draw(substitute(slots, self.seen, rng), rng)
        else:
            chances = None if self._weights is None else self._weights / self._weights.sum()
            rows = rng.choice(len(self._groups), slots.shape, p=chances)
            slots = self._groups[rows]
        return self._gather(self.problem.labelled, rows, slots, rng)

    def _gather(
        self,
        source: LabelledSet | DeploymentSet,
        rows: Int[np.ndarray, "bags size"],
        slots: Int[np.ndarray, "bags size"],
        rng: np.random.Generator,
    ) -> Bags:
        noise = rng.random((*rows.shape, self.problem.encoding.noise_size), np.float32)
        integers = (values.astype(np.int32) for values in (rows, slots, source.attributes[rows]))
        return Bags(source.rows.subset(rows), noise, *integers)


@final
@dataclass(frozen=True)
class Part:
    """The training rows of both sets, or the held-out ones."""

    problem: Problem
    deployment_positions: Int[np.ndarray, " rows"]

    def within(self, values: Bool[np.ndarray, " attributes"]) -> "Part":
        labelled = self.problem.labelled
        return replace(self, problem=replace(self.problem, labelled=labelled.subset(values[labelled.attributes])))

    def sampler(
        self,
        size: int,
        wanted: Bool[np.ndarray, "attributes classes"] | None = None,
        membership: Membership | None = None,
        by_group: bool = False,
        balanced: bool = True,
    ) -> BagSampler:
        """``membership`` covers the whole deployment set. By default, the seen groups are wanted."""
        own = membership and membership.subset(self.deployment_positions)
        return BagSampler(self.problem, size, self.problem.seen if wanted is None else wanted, own, by_group, balanced)


def hold_out(problem: Problem, share: float, seed: int) -> tuple[Part, Part | None]:
    """Training rows, and any held-out ones. Both have every seen group, so a group's only row is in both."""
    rng = generator(seed, "held-out rows")

    def split(groups: Int[np.ndarray, " rows"]) -> tuple[np.ndarray, np.ndarray]:
        counts = np.bincount(groups)
        held = splits.draw_per_group(groups, np.minimum(np.ceil(share * counts), MAX_HELD_OUT), rng)
        return np.delete(np.arange(len(groups)), held[counts[groups[held]] > 1]), held

    labelled, deployment = split(problem.groups.of(problem.labelled)), split(np.zeros(len(problem.deployment), int))
    training, held_out = (
        Part(replace(problem, labelled=problem.labelled.subset(i), deployment=problem.deployment.subset(j)), j)
        for i, j in zip(labelled, deployment, strict=True)
    )
    return training, held_out if share else None

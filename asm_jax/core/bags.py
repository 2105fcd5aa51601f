"""Balanced bags (section 3.2): first a group for every slot, then a row for every slot.

Group ``g`` is ``attribute * classes + class``.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int

MAX_POOLS_A_ROW = 16
"""A row keeps only its likeliest pools, so memory does not grow with rows times groups."""
NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class Membership:
    """Each row's weights over pools, which are groups or clusters."""

    pools: Int[np.ndarray, "rows kept"]
    weights: Float[np.ndarray, "rows kept"]
    count: int

    @classmethod
    def hard(cls, pools: Int[np.ndarray, " rows"], count: int) -> Self:
        return cls(pools[:, None], np.ones((len(pools), 1), np.float32), count)

    @classmethod
    def soft(cls, weights: Float[np.ndarray, "rows pools"]) -> Self:
        likeliest = np.argsort(-weights, axis=1)[:, :MAX_POOLS_A_ROW]
        return cls(likeliest.astype(np.int16), np.take_along_axis(weights, likeliest, 1), weights.shape[1])

    @classmethod
    def joined(cls, parts: list["Membership"]) -> Self:
        pools, weights = zip(*((part.pools, part.weights) for part in parts), strict=True)
        return cls(np.concatenate(pools), np.concatenate(weights), parts[0].count)

    def subset(self, positions: Int[np.ndarray, " chosen"]) -> "Membership":
        return Membership(self.pools[positions], self.weights[positions], self.count)

    def restricted(self, allowed: Bool[np.ndarray, " pools"]) -> "Membership":
        return Membership(self.pools, self.weights * allowed[self.pools], self.count)

    def weights_in(self, pool: int) -> Float[np.ndarray, " rows"]:
        return (self.weights * (self.pools == pool)).sum(1)

    @property
    def likeliest(self) -> Int[np.ndarray, " rows"]:
        return self.pools[:, 0].astype(int)

    @property
    def shares(self) -> Float[np.ndarray, " pools"]:
        totals = np.bincount(self.pools.ravel(), self.weights.ravel(), minlength=self.count)
        return totals / totals.sum()


class Pools:
    """Draws rows from a pool with probability proportional to their weights in it."""

    def __init__(self, membership: Membership) -> None:
        rows, columns = np.nonzero(membership.weights > NEGLIGIBLE)
        order = np.argsort(membership.pools[rows, columns], kind="stable")
        rows, columns = rows[order], columns[order]
        pools, weights = membership.pools[rows, columns], membership.weights[rows, columns].astype(float)
        totals = np.bincount(pools, weights, minlength=membership.count)
        probabilities = weights / totals[pools]
        before = np.cumsum(probabilities) - probabilities
        self.totals, self.filled = totals, totals > 0
        self._rows = rows
        # An entry's pool number, plus the probability of the entries before it in that pool.
        self._edges = pools + np.minimum(before - before[np.searchsorted(pools, pools)], 1 - NEGLIGIBLE)

    def draw(self, slots: Int[np.ndarray, "*slots"], rng: np.random.Generator) -> Int[np.ndarray, "*slots"]:
        """A row from each slot's pool, with replacement."""
        if not self.filled[slots].all():
            raise ValueError(f"Pools {np.unique(slots[~self.filled[slots]]).tolist()} have no rows to draw.")
        # float32 fractions cannot round up to the next pool when they are added in float64.
        positions = slots + rng.random(slots.shape, np.float32).astype(float)
        return self._rows[np.searchsorted(self._edges, positions, side="right") - 1]


def balanced_slots(
    wanted: Bool[np.ndarray, "attributes classes"], bags: int, size: int, rng: np.random.Generator
) -> Int[np.ndarray, "bags size"]:
    """A group for every slot: classes equally often, and the wanted attributes equally often in each.

    Slots are dealt to the classes in turn, and a class's slots to its attributes in turn, both in
    a random order. That is exact when the size allows. Otherwise counts differ by at most one and
    are equal in expectation, which is the approximate scheme for problems with many groups.

    >>> sorted(balanced_slots(np.ones((2, 2), bool), 1, 8, np.random.default_rng(0))[0].tolist())
    [0, 0, 1, 1, 2, 2, 3, 3]
    """
    present = np.flatnonzero(wanted.any(0))
    rounds, turns = np.divmod(np.arange(size), len(present))
    classes = rng.permuted(np.tile(present, (bags, 1)), axis=1)[:, turns]
    choices = wanted.sum(0)[classes]
    first = (rng.random((bags, len(present)))[:, turns] * choices).astype(int)
    return _nth_group(wanted, classes, (first + rounds[None]) % choices)


def substitute(
    slots: Int[np.ndarray, "*slots"], seen: Bool[np.ndarray, "attributes classes"], rng: np.random.Generator
) -> Int[np.ndarray, "*slots"]:
    """Rule 3: a missing group's slot goes to the same class, with an attribute drawn from those it has.

    >>> substitute(np.arange(4), np.array([[True, False], [True, True]]), np.random.default_rng(0)).tolist()
    [0, 3, 2, 3]
    """
    classes = slots % seen.shape[1]
    return np.where(seen.ravel()[slots], slots, _nth_group(seen, classes, rng.integers(seen.sum(0)[classes])))


def slot_shares(wanted: Bool[np.ndarray, "attributes classes"]) -> Float[np.ndarray, "attributes classes"]:
    """The share of slots that `balanced_slots` gives each group."""
    return wanted / np.maximum(wanted.sum(0, keepdims=True), 1) / wanted.any(0).sum()


def _nth_group(allowed: np.ndarray, classes: np.ndarray, rank: np.ndarray) -> np.ndarray:
    allowed_first = np.argsort(~allowed, axis=0, kind="stable")
    return allowed_first[rank, classes] * allowed.shape[1] + classes

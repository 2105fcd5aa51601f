"""Scores for every group of every row, each from a fit that has not seen that row.

A group's mean is taken to be an effect of its attribute value, plus one of its class, plus a remainder: the
interaction. That gives a missing group a mean too, and linear discriminants give each of the three parts a score.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int

from asm_jax.balancing.views import Matrix

FOLDS = 4
PARTS, CLASS, INTERACTION = 3, 1, 2
"""Each view and ridge gives three scores, of which the attribute's is the first."""
RIDGES = (0.01, 1.0)
"""As shares of the mean variance."""
ROWS_FOR_EFFECTS, ROWS_FOR_INTERACTION = 100, 20
"""A group of so many rows counts half as much as a large one towards the effects, and keeps half its interaction."""
DISTRUST = 20.0
"""Interactions count this many times as noise, since a missing group's own is unknown."""

Scores = Float[np.ndarray, "scores groups rows"]
Folds = Int[np.ndarray, " rows"]


def design(shape: tuple[int, int]) -> Float[np.ndarray, "groups effects"]:
    """Which attribute value and which class each group has, one-hot."""
    attributes, classes = np.indices(shape).reshape(2, -1)
    return np.hstack([np.eye(shape[0])[attributes], np.eye(shape[1])[classes]])


def spreads(scores: Scores) -> Float[np.ndarray, " scores"]:
    """The scale of each. An interaction takes that of the effects: its own may be no more than a rounding error."""
    own = np.array([np.sqrt(score.var(0).mean()) + 1e-6 for score in scores])
    parts = own[: len(own) // PARTS * PARTS].reshape(-1, PARTS)
    parts[:, INTERACTION] = parts.max(1)
    return own


def linked_classes(seen: Bool[np.ndarray, "attributes classes"]) -> Bool[np.ndarray, " classes"]:
    """The classes that a chain of shared attribute values joins to the first."""
    linked = seen.T.astype(int) @ seen > 0
    reached = linked[0]
    for _ in linked:
        reached = linked[reached].any(0)
    return reached


@dataclass(frozen=True)
class Discriminants:
    """Of one view."""

    directions: Float[np.ndarray, "folds scores groups features"]
    offsets: Float[np.ndarray, "folds scores groups"]

    @classmethod
    def fit(
        cls,
        x: Float[np.ndarray, "rows features"],
        folds: Folds,
        members: Float[np.ndarray, "rows groups"],
        seen: Bool[np.ndarray, "attributes classes"],
    ) -> Self:
        """``members`` is each row's weight in each group."""
        even = members @ (1 / (members.sum(0) + ROWS_FOR_EFFECTS))
        centre = even @ x / even.sum()
        parts = [_moments(x[rows] - centre, members[rows]) for rows in _rows_of(np.where(even > 0, folds, -1))]
        mass, sums, squares = (sum(moment) for moment in zip(*parts, strict=True))
        fits = [_solve(mass - own[0], sums - own[1], squares - own[2], seen) for own in parts]
        directions, offsets = (np.stack(part, dtype=np.float32) for part in zip(*fits, strict=True))
        return cls(directions, offsets - directions @ centre)

    def towards(self, other: "Discriminants", share: float) -> "Discriminants":
        pairs = (self.directions, other.directions), (self.offsets, other.offsets)
        return Discriminants(*((1 - share) * own + share * others for own, others in pairs))

    def of_classes(self, groups: slice) -> Float[np.ndarray, "groups features"]:
        """With the largest ridge."""
        return self.directions[:, CLASS - PARTS, groups].mean(0)

    def discounting(self, lean: Float[np.ndarray, " features"], groups: slice) -> "Discriminants":
        """Rows that lie ``lean`` further on are divided between these groups as others were before."""
        gains, offsets = self.directions[:, :, groups] @ lean.astype(np.float32), self.offsets.copy()
        offsets[:, :, groups] -= gains - gains.mean(2, keepdims=True)
        return Discriminants(self.directions, offsets)

    def __call__(self, x: Float[np.ndarray, "rows features"], folds: Folds) -> Scores:
        scores = np.empty((*self.offsets.shape[1:], len(x)), np.float32)
        for rows, directions, offsets in zip(_rows_of(folds), self.directions, self.offsets, strict=True):
            products = directions.reshape(-1, x.shape[1]) @ x[rows].T
            scores[..., rows] = products.reshape(*offsets.shape, len(rows)) + offsets[..., None]
        return scores


def _rows_of(folds: Folds) -> list[Int[np.ndarray, " _"]]:
    return [np.flatnonzero(folds == fold) for fold in range(FOLDS)]


def _moments(x: Matrix, weights: Matrix) -> Sequence[np.ndarray]:
    scaled = x * np.sqrt(weights.sum(1, keepdims=True))
    return [moment.astype(float) for moment in (weights.sum(0), weights.T @ x, scaled.T @ scaled)]


def _solve(
    mass: Float[np.ndarray, " groups"], sums: Matrix, squares: Matrix, seen: Bool[np.ndarray, "attributes classes"]
) -> tuple[Float[np.ndarray, "scores groups features"], Float[np.ndarray, "scores groups"]]:
    """For each ridge: the attribute's, the class's and the interaction's share of a Gaussian log-density."""
    from scipy.linalg import cho_factor, cho_solve

    terms, values, total = design(seen.shape), len(seen), mass.sum() + 1e-9
    means = sums / (mass[:, None] + 1e-9)
    weighted = terms.T * (mass / (mass + ROWS_FOR_EFFECTS))
    effects = np.linalg.solve(weighted @ terms + 1e-3 * np.eye(terms.shape[1]), weighted @ means)
    interactions = (means - terms @ effects) * (mass / (mass + ROWS_FOR_INTERACTION))[:, None]
    measured = mass * seen.ravel()
    noise = (squares - means.T @ sums) / total + DISTRUST * (interactions.T * measured) @ interactions / total
    ridge = (np.trace(squares) / total * 1e-3 + np.trace(noise) + 1e-9) / len(noise) * np.eye(len(noise))
    directions = []
    for share in RIDGES:
        factor = cho_factor(noise + share * ridge, check_finite=False)
        solved = cho_solve(factor, np.vstack([effects, interactions]).T, check_finite=False).T
        of_values, of_classes, of_groups = np.split(solved, [values, len(effects)])
        directions += [terms[:, :values] @ of_values, terms[:, values:] @ of_classes, of_groups]
    # Each part is scored about where the ones before it leave the mean, so the class is judged within the value.
    parts = np.stack([terms[:, :values] @ effects[:values], terms[:, values:] @ effects[values:], interactions])
    stacked, midpoints = np.stack(directions), np.tile(parts.cumsum(0) - parts / 2, (len(RIDGES), 1, 1))
    return stacked, -(stacked * midpoints).sum(2)


@dataclass(frozen=True)
class Contrast:
    """How much a row looks as if it came from the deployment set, which speaks for every missing group."""

    directions: Float[np.ndarray, "folds features"]
    offsets: Float[np.ndarray, " folds"]

    @classmethod
    def fit(cls, x: Float[np.ndarray, "rows features"], folds: Folds, deployed: Bool[np.ndarray, " rows"]) -> Self:
        """A ridge regression."""
        centre, target = x.mean(0), (deployed - deployed.mean()).astype(np.float32)
        parts = [(x[rows] - centre, target[rows]) for rows in _rows_of(folds)]
        squares, sums = np.stack([own.T @ own for own, _ in parts]), np.stack([own.T @ t for own, t in parts])
        total = squares.sum(0) + (np.trace(squares.sum(0)) / x.shape[1] + 1e-9) * np.eye(x.shape[1])
        directions = np.linalg.solve(total[None] - squares, (sums.sum(0)[None] - sums)[..., None])[..., 0]
        return cls(directions.astype(np.float32), -directions @ centre)

    def __call__(self, x: Float[np.ndarray, "rows features"], folds: Folds) -> Float[np.ndarray, " rows"]:
        return ((x @ self.directions.T + self.offsets[None])[np.arange(len(x)), folds]).astype(np.float32)

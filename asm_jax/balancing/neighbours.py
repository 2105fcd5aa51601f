"""Rows that lie close together are often of one group. They vote, so far as the labelled rows bear that out."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Float, Int

NEIGHBOURS, HOPS = 8, 10
CHUNK_ROWS = 64
MOST_TRUST = 0.95
KEPT_VARIANCE = 0.98
RIDGE = 10.0
"""As a multiple of the mean variance: only the few directions in which groups spread most are shortened."""
Posterior = Float[np.ndarray, "deployment groups"]


@dataclass(frozen=True)
class Neighbours:
    links: Any
    """A sparse matrix of each deployment row's voters: labelled rows, then deployment rows."""
    known: Bool[np.ndarray, "labelled groups"]
    trust: float
    families: Int[np.ndarray, " rows"]
    """Numbers the clumps that join every row to its nearest. Near copies of a row are in its clump."""

    @classmethod
    def fit(cls, x: Float[np.ndarray, "rows features"], known: Bool[np.ndarray, "labelled groups"]) -> Self:
        """The labelled rows come first."""
        from scipy.sparse import csr_array

        labelled, members = len(known), known.astype(np.float32)
        scatter = x[:labelled] - members @ (members.T @ x[:labelled] / np.maximum(members.sum(0), 1)[:, None])
        variances, axes = np.linalg.eigh(scatter.T @ scatter)
        nearest = _nearest(_widest(x @ (axes / np.sqrt(variances + RIDGE * variances.mean() + 1e-6)[None])))
        starts = np.arange(len(x) + 1) * nearest.shape[1]
        links = csr_array((np.ones(nearest.size, np.float32), nearest.ravel(), starts), (len(x), len(x)))
        trust = MOST_TRUST * _agreement(links[:labelled, :labelled] @ members, members)
        # Links both ways keep a few central rows from outvoting the rest.
        mutual = (links + links.T)[labelled:]
        return cls(mutual.multiply(1 / mutual.sum(1)[:, None]).tocsr(), known, trust, _families(nearest))

    def smoothed(self, posterior: Posterior, allowed: Bool[np.ndarray, "deployment groups"]) -> Posterior:
        """The groups keep their shares: only seen groups have labelled voters, who would starve the missing ones."""
        votes, labelled = np.vstack([self.known, posterior], dtype=np.float32), len(self.known)
        for _ in range(HOPS):
            votes[labelled:] = ((1 - self.trust) * posterior + self.trust * (self.links @ votes)) * allowed
        return _with_totals(votes[labelled:], posterior.sum(0))


def _families(nearest: Int[np.ndarray, "rows neighbours"]) -> Int[np.ndarray, " rows"]:
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    rows = np.arange(len(nearest))
    return connected_components(csr_array((np.ones(len(rows)), (rows, nearest[:, 0])), (len(rows), len(rows))))[1]


def _agreement(votes: Float[np.ndarray, "labelled groups"], members: Float[np.ndarray, "labelled groups"]) -> float:
    """How often labelled neighbours name a row's own group, from 0 for chance to 1 for always. Groups count equally."""
    cast, right, chance = votes.sum(1) @ members, (votes * members).sum(0), members.mean(0)
    usable = (cast > 0) & (chance < 1)
    leads = (right[usable] / cast[usable] - chance[usable]) / (1 - chance[usable])
    return max(float(leads.sum()) / max(len(leads), 1), 0.0)


def _with_totals(posterior: Posterior, totals: Float[np.ndarray, " groups"]) -> Posterior:
    """Sinkhorn's scaling of the groups, towards the given numbers of rows."""
    unscaled, factors = posterior.astype(float), np.ones(len(totals))
    for _ in range(20):
        factors = totals / ((1 / (unscaled @ factors)) @ unscaled + 1e-100)
    scaled = unscaled * factors[None]
    return (scaled / scaled.sum(1, keepdims=True)).astype(np.float32)


def _widest(x: Float[np.ndarray, "rows features"]) -> Float[np.ndarray, "rows fewer"]:
    order = np.argsort(-(variances := x.var(0)))
    return x[:, order[: np.searchsorted(variances[order].cumsum(), KEPT_VARIANCE * variances.sum()) + 1]]


def _nearest(x: Float[np.ndarray, "rows features"]) -> Int[np.ndarray, "rows neighbours"]:
    nearest = np.empty((len(x), min(NEIGHBOURS, len(x) - 1)), int)
    # One product gives half the squared distance, negated, but for a term that is the same along a row.
    own, others = (np.column_stack([x, last]) for last in (np.ones(len(x), x.dtype), -(x**2).sum(1) / 2))
    for start in range(0, len(x), CHUNK_ROWS):
        closeness = own[start : start + CHUNK_ROWS] @ others.T
        rows = np.arange(len(closeness))
        taken = start + rows
        for rank in range(nearest.shape[1]):  # several times faster than a partial sort
            closeness[rows, taken] = -np.inf
            taken = nearest[start + rows, rank] = closeness.argmax(1)
    return nearest

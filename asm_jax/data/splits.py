"""Random splits, and the removal of groups that makes a benchmark."""

import bisect
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from asm_jax.data.encoding import Encoding
from asm_jax.data.sets import Dataset, DeploymentSet, Groups, LabelledSet, Problem, Rows


def random_parts(count: int, shares: Sequence[float], rng: np.random.Generator) -> list[Int[np.ndarray, " _"]]:
    """Positions of one part for each share, and of the remainder."""
    return np.split(rng.permutation(count), np.round(np.cumsum(shares) * count).astype(int))


def thin(
    rows: LabelledSet, groups: Groups, kept: Float[np.ndarray, "attributes classes"], rng: np.random.Generator
) -> LabelledSet:
    """Keep the given share of each group."""
    return rows.subset(draw_per_group(groups.of(rows), np.round(kept * groups.count(rows)).ravel(), rng))


def equalise(rows: LabelledSet, groups: Groups, rng: np.random.Generator) -> LabelledSet:
    """Cut every group to the size of the smallest."""
    return rows.subset(draw_per_group(groups.of(rows), np.full(len(groups), groups.count(rows).min()), rng))


def draw_per_group(
    membership: Int[np.ndarray, " rows"], counts: np.ndarray, rng: np.random.Generator
) -> Int[np.ndarray, " drawn"]:
    """Sorted positions of ``counts[g]`` random rows of each group ``g``."""
    shuffled = rng.permutation(len(membership))
    order = shuffled[np.argsort(membership[shuffled], kind="stable")]
    ordered = membership[order]
    rank = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    return np.sort(order[rank < counts[ordered]])


def draw_evenly(
    membership: Int[np.ndarray, " rows"], size: int, rng: np.random.Generator, least: int = 4
) -> Int[np.ndarray, " drawn"]:
    """About ``size`` positions. Only the largest groups are cut, and none below ``least``."""
    counts = np.bincount(membership)
    most = bisect.bisect(range(size), size, key=lambda cap: np.minimum(counts, cap).sum())
    return draw_per_group(membership, np.full(len(counts), max(most, least)), rng)


def without(rows: LabelledSet, groups: Groups, missing: str) -> LabelledSet:
    return rows.subset(~groups.select(missing, "data.missing")[rows.attributes, rows.classes])


def joined(first: LabelledSet, second: LabelledSet) -> LabelledSet:
    if first.rows.source is second.rows.source:
        rows = Rows(first.rows.source, np.concatenate([first.rows.index, second.rows.index]))
    else:
        rows = Rows.of(np.concatenate([first.rows[:], second.rows[:]]))
    both = first, second
    weights = np.concatenate([np.ones(len(one)) if one.weights is None else one.weights for one in both])
    classes, attributes = np.concatenate([[one.classes, one.attributes] for one in both], axis=1)
    return LabelledSet(rows, classes, attributes, None if first.weights is second.weights is None else weights)


def at_random(
    groups: Groups, encoding: Encoding, everyone: LabelledSet, missing: str, rng: np.random.Generator
) -> Dataset:
    """40% labelled, less the missing groups; 40% for deployment; 20% for testing."""
    labelled, deployment, test = map(everyone.subset, random_parts(len(everyone), [0.4, 0.4], rng))
    return benchmark(groups, encoding, without(labelled, groups, missing), deployment, test)


def benchmark(
    groups: Groups, encoding: Encoding, labelled: LabelledSet, deployment: LabelledSet, test: LabelledSet
) -> Dataset:
    """Take the deployment set's labels out of the problem."""
    problem = Problem(groups, encoding, labelled, DeploymentSet.of(deployment.rows))
    return Dataset(problem, test=test, hidden=deployment)

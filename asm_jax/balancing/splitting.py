"""Split missing groups that the group model has merged, to guide a restart.

The likelihood barely depends on how rows divide between the missing groups. As in GEORGE, the inputs' own clusters
can decide; here they count only if they differ as the labelled classes do.
"""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Int

from asm_jax.data.sets import Problem
from asm_jax.data.splits import draw_per_group
from asm_jax.models.rowwise import map_rows

NO_GUESS = -1
ROWS_A_GROUP = 500
RESEMBLANCE = 2 / 3
"""The least cosine between a cluster's offset and its class's. No split of one MNIST digit resembles a pair so well."""


def guess_classes(
    problem: Problem, likeliest: Int[np.ndarray, " rows"], rng: np.random.Generator
) -> Int[np.ndarray, " rows"]:
    """A class, or NO_GUESS, for each deployment row whose likeliest group is a missing one."""
    guesses = np.full(len(likeliest), NO_GUESS)
    classes, rows = np.flatnonzero(problem.missing.any(0)), np.flatnonzero(problem.missing.flat[likeliest])
    if not (outlines := problem.encoding.outlines) or len(rows) < len(classes):
        return guesses
    from sklearn.cluster import KMeans

    # In float32, the order in which threads add up could move a row, and a resumed run would differ.
    looks = map_rows(outlines, problem.deployment.rows.subset(rows)).astype(float)
    expected = _centred(_class_looks(problem, outlines, rng)[classes])
    clusters = KMeans(len(classes), init=looks.mean(0) + expected, n_init=1, random_state=0).fit(looks)
    resemblance = (_unit(_centred(clusters.cluster_centers_)) * _unit(expected)).sum(1)
    guesses[rows] = np.where(resemblance > RESEMBLANCE, classes, NO_GUESS)[clusters.labels_]
    return guesses


def _class_looks(
    problem: Problem, outlines: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator
) -> Float[np.ndarray, "classes features"]:
    """The classes' part of the labelled outlines, fitted as a class's look plus an attribute value's."""
    groups, (attributes, classes) = problem.groups, problem.groups.shape
    sample = problem.labelled.subset(
        draw_per_group(groups.of(problem.labelled), np.full(len(groups), ROWS_A_GROUP), rng)
    )
    design = np.hstack([np.eye(classes)[sample.classes], np.eye(attributes)[sample.attributes]])
    return np.linalg.lstsq(design, map_rows(outlines, sample.rows))[0][:classes]


def _centred(vectors: Float[np.ndarray, "rows features"]) -> Float[np.ndarray, "rows features"]:
    return vectors - vectors.mean(0)


def _unit(vectors: Float[np.ndarray, "rows features"]) -> Float[np.ndarray, "rows features"]:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)

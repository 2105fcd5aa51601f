"""A frozen backbone's features. Those of decoded image files are computed once, and kept beside them."""

import functools
import hashlib
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, UInt8

from asm_jax.data.encoding import as_input
from asm_jax.data.files import image_cache
from asm_jax.data.kinds.tables import plain_numbers
from asm_jax.data.sets import Problem, Rows
from asm_jax.models import compilation
from asm_jax.models.backbones import Backbone, feature_count
from asm_jax.models.rowwise import chunks, map_rows


@functools.partial(compilation.jit, static_argnums=0)
def _features(kind: str, weights: Any, x: UInt8[Array, "rows size size channels"]) -> Float[Any, "rows features"]:
    return Backbone(kind).apply({"params": weights}, as_input(x))


def digest(weights: Any) -> str:
    total = hashlib.sha256()
    for leaf in jax.tree.leaves(weights):
        total.update(np.ascontiguousarray(leaf).data)
    return total.hexdigest()[:32]


def of_rows(kind: str, weights: Any, rows: Rows) -> Rows:
    function = functools.partial(_features, kind, jax.device_put(weights))
    images = image_cache.file_of(rows.source)
    if images is None:
        return Rows.of(map_rows(function, rows))
    path = images.with_stem(f"{images.stem}-{digest(weights)}")
    shape = len(rows.source), feature_count(kind)
    return Rows(
        image_cache.cached_array(path, shape, np.float32, chunks(function, rows.source), "Features"), rows.index
    )


def of_problem(kind: str, weights: Any, problem: Problem) -> Problem:
    """The same problem as a table."""
    return replace(
        problem,
        encoding=plain_numbers(feature_count(kind), "feature "),
        labelled=replace(problem.labelled, rows=of_rows(kind, weights, problem.labelled.rows)),
        deployment=replace(problem.deployment, rows=of_rows(kind, weights, problem.deployment.rows)),
    )

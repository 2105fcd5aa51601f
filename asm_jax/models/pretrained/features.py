"""A frozen backbone's features. Those of decoded image files are computed once, and kept beside them."""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, UInt8

from asm_jax.data.encoding import as_input
from asm_jax.data.files import image_cache
from asm_jax.data.kinds.tables import plain_numbers
from asm_jax.data.sets import Problem, Rows
from asm_jax.models import compilation
from asm_jax.models.pretrained.backbones import Backbone, feature_count, with_details
from asm_jax.models.rowwise import chunks, map_rows

SAMPLE_VALUES = 2**25
"""The principal components come from images whose maps hold about this many numbers."""
ROWS_A_COMPONENT = 8
"""With fewer, a component describes the sample and not the next image."""


@functools.partial(compilation.jit, static_argnums=0)
def _features(backbone: Backbone, weights: Any, x: UInt8[Array, "rows size size 3"]) -> Float[Any, "rows features"]:
    return backbone.apply({"params": weights}, as_input(x))


_with_details = compilation.jit(with_details)


@dataclass(unsafe_hash=True)
class _Weights:
    """Equal if they are the same arrays in memory, which takes no reading of them."""

    addresses: tuple[int, ...]
    tree: Any = field(compare=False)

    @functools.cached_property
    def digest(self) -> str:
        total = hashlib.sha256()
        for leaf in jax.tree.leaves(self.tree):
            total.update(np.ascontiguousarray(leaf).data)
        return total.hexdigest()[:32]

    @functools.cached_property
    def on_device(self) -> Any:
        return jax.device_put(self.tree)


@functools.lru_cache(maxsize=1)
def _first_seen(weights: _Weights) -> _Weights:
    return weights


def _known(weights: Any) -> _Weights:
    leaves, structure = jax.tree.flatten(weights)
    return _first_seen(_Weights(tuple(map(id, leaves)), jax.tree.unflatten(structure, leaves)))


def digest(weights: Any) -> str:
    return _known(weights).digest


def of_rows(backbone: Backbone, weights: Any, rows: Rows) -> Rows:
    known = _known(weights)

    def function(x: UInt8[np.ndarray, "rows size size 3"]) -> Float[Array, "rows features"]:
        return _features(backbone, known.on_device, x)

    images = image_cache.file_of(rows.source)
    if images is None:
        return Rows.of(map_rows(function, rows))
    path = images.with_stem(f"{images.stem}-{known.digest}{'-maps' * backbone.gives_maps}")
    pixels = jax.ShapeDtypeStruct((1, *rows.source.shape[1:]), np.float32)
    shape = len(rows.source), jax.eval_shape(backbone.apply, {"params": weights}, pixels).shape[1]
    return Rows(
        image_cache.cached_array(path, shape, np.float32, chunks(function, rows.source), "Features"), rows.index
    )


def of_problem(
    kind: str, weights: Any, details: int, problem: Problem, agreed: Callable[[Any], Any] = lambda value: value
) -> tuple[Problem, dict[str, Any]]:
    """The same problem as a table; and the weights that turn the backbone's maps into ``details``.

    Rounding can turn a principal component round, so the processes of a job use those that are ``agreed``.
    """
    backbone, pooled = Backbone(kind, gives_maps=details > 0), feature_count(kind)
    sets = {name: rows for name in ("labelled", "deployment", "without_attribute") if (rows := getattr(problem, name))}
    found = {name: of_rows(backbone, weights, rows.rows) for name, rows in sets.items()}
    parts = {}
    if details:
        parts["details"] = agreed(_components([found["labelled"], found["deployment"]], pooled, details))
        reduce = functools.partial(_with_details, jax.device_put(parts["details"]))
        found = {name: Rows.of(map_rows(reduce, rows)) for name, rows in found.items()}
    changed: dict[str, Any] = {name: replace(sets[name], rows=rows) for name, rows in found.items()}
    return replace(problem, encoding=plain_numbers(pooled + details, "feature "), **changed), parts


def _components(sets: list[Rows], pooled: int, count: int) -> dict[str, np.ndarray]:
    """A linear map to the principal components of the standardised maps, with a mean variance of 1.

    Both sets give as many rows, or the components would tell them apart.
    """
    from sklearn.utils.extmath import randomized_svd

    each = min(SAMPLE_VALUES // (2 * sets[0].source.shape[1]), *map(len, sets))
    sample = np.concatenate([rows.take(np.linspace(0, len(rows) - 1, each).astype(int))[:, pooled:] for rows in sets])
    centre, spread = sample.mean(0), sample.std(0) + np.float32(1e-3)
    kept = min(count, max(len(sample) // ROWS_A_COMPONENT, 1))
    _, sizes, axes = randomized_svd((sample - centre) / spread, kept, n_iter=2, random_state=0)
    scale = np.sqrt((sizes**2).mean() / len(sample)) or 1
    kernel = np.pad(axes.T / spread[:, None] / scale, ((0, 0), (0, count - kept))).astype(np.float32)
    return {"kernel": kernel, "bias": -centre @ kernel}

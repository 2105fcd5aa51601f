"""A linen module's parameters, from a weight file with PyTorch's names and axes."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import numpy as np

BATCH_NORM_EPSILON = 1e-5


def converted(module: nn.Module, inputs: jax.ShapeDtypeStruct, saved: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Raises KeyError or ValueError if they do not fit."""
    shapes = jax.eval_shape(lambda x: module.init(jax.random.key(0), x), inputs)["params"]

    def take(path: tuple[Any, ...], wanted: jax.ShapeDtypeStruct) -> np.ndarray:
        return np.ascontiguousarray(_parameter(saved, *(part.key for part in path)).reshape(wanted.shape), np.float32)

    return jax.tree.map_with_path(take, shapes)


def _parameter(saved: Mapping[str, np.ndarray], layer: str, part: str = "") -> np.ndarray:
    if not part:
        return saved[layer]
    weight = saved[f"{layer}.weight"]
    if part == "kernel":
        return weight.transpose(*range(2, weight.ndim), 1, 0)
    bias = saved[f"{layer}.bias"]
    if f"{layer}.running_var" in saved:
        weight = weight / np.sqrt(saved[f"{layer}.running_var"] + BATCH_NORM_EPSILON)
        bias = bias - weight * saved[f"{layer}.running_mean"]
    return weight if part == "scale" else bias

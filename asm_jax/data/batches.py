"""The bags of a training step, the random numbers behind them, and their stream through grain."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped


class Bags(NamedTuple):
    """Made on the host, and read on the device."""

    x: Shaped[Any, "bags bag_size ..."]
    """Unread `Rows` until the training loop has picked out this process's bags."""
    noise: Float[Any, "bags bag_size noise"]
    """Uniform numbers for augmentation. Drawn on the host, they do not depend on the device count."""
    row: Int[Any, "bags bag_size"]
    slot: Int[Any, "bags bag_size"]
    """The group or cluster that the slot stands for."""
    attribute: Int[Any, "bags bag_size"]
    """The row's own attribute, or UNKNOWN."""


class Batch(NamedTuple):
    labelled: Bags
    deployment: Bags


Draw = Callable[[np.random.Generator, int], Any]
"""Returns a pytree of arrays whose first axis has the given number of bags."""


def generator(seed: int, purpose: str, index: int = 0) -> np.random.Generator:
    """An independent stream of random numbers for each seed, purpose and index."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), index])


@contextmanager
def stream(element: Callable[[int], Any], start: int, stop: int) -> Iterator[Iterator[Any]]:
    """``element(i)`` for each index in turn, computed ahead by a background thread.

    One grain element is all the bags of a call to the device: per-row elements are far slower.
    """
    import grain

    dataset = grain.MapDataset.range(start, stop).map(element)
    elements = iter(dataset.to_iter_dataset(grain.ReadOptions(num_threads=1, prefetch_buffer_size=2)))
    try:
        yield elements
    finally:
        elements.close()

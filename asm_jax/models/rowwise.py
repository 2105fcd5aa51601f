"""Run a jitted function over any number of rows, compiling it for one shape only."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from asm_jax.data.sets import Rows

CHUNK_VALUES = 2**19
CHUNK_ROWS = (16, 2048)


def chunks(function: Callable[..., Any], *inputs: Rows | np.ndarray) -> Iterator[Any]:
    """The function's NumPy outputs for each chunk of rows. The last chunk is padded, then cut."""
    row_values = math.prod(inputs[0][:1].shape[1:])
    values = CHUNK_VALUES * (1 if jax.default_backend() == "cpu" else 16)  # what suits a cache starves an accelerator
    size = int(np.clip(2 ** math.floor(math.log2(values / row_values)), *CHUNK_ROWS))
    for start in range(0, max(len(inputs[0]), 1), size):
        pieces = [rows[start : start + size] for rows in inputs]
        count = len(pieces[0])
        if count < size:
            pieces = [np.pad(piece, [(0, size - count)] + [(0, 0)] * (piece.ndim - 1)) for piece in pieces]
        yield jax.tree.map(lambda output, count=count: np.asarray(output)[:count], function(*pieces))


def map_rows(function: Callable[..., Any], *inputs: Rows | np.ndarray) -> Any:
    return jax.tree.map(lambda *outputs: np.concatenate(outputs), *chunks(function, *inputs))

"""Fixed numbers that describe a row, for the estimate of the groups. Nothing here is learnt."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float, UInt8

from asm_jax.data.encoding import Encoding, ImageEncoding, TableEncoding
from asm_jax.data.sets import Rows

CHUNK_VALUES = 2**18
RAMP_RANGE, MAX_RAMPS, RAMP_BUDGET = (-2, 3), 8, 128
CELLS, DIRECTIONS, MAX_SIDE = 8, 6, 64
PIXELS_A_SIDE = 12


def columns(encoding: TableEncoding, x: Float[np.ndarray, "rows columns"]) -> Float[np.ndarray, "rows features"]:
    """The numbers, and the categories one-hot."""
    numbers, codes = np.split(x, [len(encoding.numbers)], axis=1)
    one_hot = (codes[:, [column]] == np.arange(size) for column, size in enumerate(encoding.cardinalities))
    return np.hstack([numbers, *one_hot], dtype=np.float32)


def of_table(encoding: TableEncoding, x: Float[np.ndarray, "rows columns"]) -> Float[np.ndarray, "rows features"]:
    """The columns and, if the numbers are few, ramps that let each have a curved effect."""
    numbers, parts = x[:, : len(encoding.numbers)], [columns(encoding, x)]
    if (ramps := min(MAX_RAMPS, RAMP_BUDGET // max(numbers.shape[1], 1))) > 1:
        starts, length = np.linspace(*RAMP_RANGE, ramps, endpoint=False, retstep=True)
        parts.append(np.clip((numbers[..., None] - starts) / length, 0, 1).reshape(len(x), -1))
    return np.hstack(parts, dtype=np.float32)


def of_images(encoding: ImageEncoding, x: UInt8[np.ndarray, "rows size size 3"]) -> Float[np.ndarray, "rows features"]:
    """How much edge runs in each direction in each cell of a grid, and then the mean colour."""
    side = min(encoding.size, MAX_SIDE)
    pixels = np.moveaxis(x, 3, 1) / np.float32(255)
    if side < encoding.size:
        pixels = _shrunk(pixels, side)
    padded = np.pad(pixels, [(0, 0), (0, 0), (1, 1), (1, 1)], "edge")
    down, across = padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1], padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]
    # Doubled angles make an edge the same from dark to light as from light to dark, in any colour.
    xx, yy, xy = (across * across).sum(1), (down * down).sum(1), (across * down).sum(1)
    scale = (xx + yy + 1e-8) ** -0.75
    cosine, sine = (xx - yy) * scale, 2 * xy * scale
    angles = np.linspace(0, 2 * np.pi, DIRECTIONS, endpoint=False, dtype=np.float32)
    cells = [_shrunk(np.maximum(cosine * np.cos(a) + sine * np.sin(a), 0) ** 2, min(CELLS, side)) for a in angles]
    edges = np.stack(cells, 1).reshape(len(x), -1)
    colour = pixels.mean((2, 3))
    hue = colour / (np.linalg.norm(colour, axis=1, keepdims=True) + 1e-3)
    return np.hstack([np.sqrt(edges / (edges.sum(1, keepdims=True) + 1e-8)), hue / 2, colour.mean(1)[:, None] / 2])


def _shrunk(maps: Float[np.ndarray, "*maps size size"], side: int) -> Float[np.ndarray, "*maps side side"]:
    centres = (np.arange(maps.shape[-1]) + 0.5) * side / maps.shape[-1] - 0.5
    tent = np.maximum(1 - np.abs(centres[None] - np.arange(side)[:, None]), 0).astype(np.float32)
    tent /= tent.sum(1, keepdims=True)
    return tent @ maps @ tent.T


def pixels(encoding: ImageEncoding, x: UInt8[np.ndarray, "rows size size 3"]) -> Float[np.ndarray, "rows features"]:
    return _shrunk(np.moveaxis(x, 3, 1) / np.float32(255), min(encoding.size, PIXELS_A_SIDE)).reshape(len(x), -1)


Kinds = dict[str, Callable[[Any, Any], np.ndarray]]
TELLING: Kinds = {"table": of_table, "image": of_images}
PLAIN: Kinds = {"table": columns, "image": pixels}
"""As an ordinary model would see the rows."""


def of_rows(encoding: Encoding, rows: Rows, kinds: Kinds = TELLING) -> Float[np.ndarray, "rows features"]:
    step = max(CHUNK_VALUES // int(np.prod(encoding.shape)), 1)
    starts = range(0, len(rows), step)
    return np.concatenate([kinds[encoding.kind](encoding, rows[start : start + step]) for start in starts])

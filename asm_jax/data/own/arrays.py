"""Inputs that are already in memory: DataFrames, 2-D arrays and NHWC images."""

from typing import Any

import numpy as np
import pyarrow as pa
from jaxtyping import Shaped, UInt8
from PIL import Image

from asm_jax.data import columns
from asm_jax.data.encoding import Encoding, ImageEncoding, row_shape
from asm_jax.data.files.image_cache import fit_image
from asm_jax.data.files.table_files import Table, from_frame
from asm_jax.errors import UserError


def is_frame(inputs: Any) -> bool:
    return hasattr(inputs, "columns")


def as_table(inputs: Any, origin: str, names: list[str] | None = None) -> Table:
    """An array's columns take the given names, or else x0, x1 and so on."""
    if is_frame(inputs):
        return from_frame(inputs, origin) if hasattr(inputs, "items") else Table(pa.table(inputs), origin)
    names = names or [f"x{position}" for position in range(inputs.shape[1])]
    return Table(pa.table(list(np.ascontiguousarray(inputs.T)), names), origin)


def fit_images(
    images: Shaped[np.ndarray, "..."], encoding: ImageEncoding, origin: str
) -> UInt8[np.ndarray, "images size size channels"]:
    if images.ndim == 3:
        images = images[..., None]
    if images.ndim != 4 or images.shape[-1] not in (1, 3, 4):
        raise UserError(f"{origin} has the shape {images.shape}; images are [rows, height, width, 1, 3 or 4 channels].")
    if images.dtype == np.uint8 and images.shape[1:] == row_shape(encoding) and not encoding.crop:
        return images
    low, high = images.min(initial=0), images.max(initial=0)
    if not 0 <= low <= high <= 255:
        raise UserError(f"{origin} has pixels from {low} to {high}; give them from 0 to 255, or as floats from 0 to 1.")
    scale = 255 if images.dtype.kind in "fb" and high < 2 else 1
    fitted = np.empty((len(images), *row_shape(encoding)), np.uint8)
    for position, image in enumerate(images):
        pixels = np.clip(np.rint(image * np.float32(scale)), 0, 255).astype(np.uint8)
        fitted[position] = fit_image(Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels), encoding)
    return fitted


def encode(inputs: Any, encoding: Encoding, origin: str, names: list[str] | None = None) -> np.ndarray:
    if isinstance(encoding, ImageEncoding):
        return fit_images(np.asarray(inputs), encoding, origin)
    return columns.encode(as_table(inputs, origin, names), encoding)

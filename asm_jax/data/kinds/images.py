"""Images, as a kind of input."""

import base64
import io
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Shaped, UInt8
from PIL import Image

SMALL = 32
"""Up to this size, a step is so quick that a call to the device for each would show."""
SHEAR = 1.5
"""Shear and rotation, relative to the change of scale."""


def picture(image: Shaped[np.ndarray, "size size 3"]) -> str:
    """A stored or a decoded image, as a data URL."""
    pixels = image if image.dtype == np.uint8 else np.rint(np.clip(image, 0, 1) * 255).astype(np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "png")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


@dataclass(frozen=True)
class ImageEncoding:
    """Rows are square uint8 RGB images."""

    size: int
    crop: float = 0.0
    """The side of a square cut from the middle, as a share of the original's shorter side. 0 keeps the whole image."""
    crop_centre: float = 0.5
    """How far down the original the square's centre lies."""
    white: float = 255.0
    """The value of full brightness in 8-bit files and arrays: 1 for masks."""
    deep_white: float = 65535.0
    """The same in deeper ones: 4,095 for 12-bit data."""
    deep_black: float = 0.0

    kind: ClassVar = "image"
    noun: ClassVar = "images"
    settings: ClassVar = (
        *("encoder.backbone", "encoder.strides", "encoder.colour_blind", "optimiser.colour_penalty"),
        *("augment.warp", "augment.shift", "augment.flip", "loss.pixels"),
        *("data.image_size", "data.crop", "data.crop_centre"),
    )
    channels: ClassVar = 3
    dtype: ClassVar = np.uint8
    noise_size: ClassVar = 7
    columns: ClassVar[tuple[str, ...]] = ()
    sources: ClassVar[tuple[str, ...]] = ()
    texts: ClassVar[tuple[str, ...]] = ()
    picture: ClassVar = staticmethod(picture)

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "ImageEncoding":
        return cls(**fields)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.size, self.size, self.channels

    @property
    def steps_a_call(self) -> int:
        return 10 if self.size <= SMALL else 1

    @property
    def form(self) -> Hashable:
        return self.shape

    def exact(self, x: UInt8[np.ndarray, "rows size size channels"]) -> UInt8[np.ndarray, "rows size size channels"]:
        return x

    def features(self, x: Float[Array, "rows size size channels"]) -> Float[Array, "rows size size channels"]:
        return x

    def augment(
        self, x: UInt8[Array, "rows size size channels"], noise: Float[Array, "rows 7"], settings: Mapping[str, Any]
    ) -> UInt8[Array, "rows size size channels"]:
        """An affine map, and perhaps a flip. Colours are never changed: they may be the attribute."""
        warp, shift, flip = settings["warp"], settings["shift"], settings["flip"]
        if not (warp or shift or flip):
            return x
        rows, size, _, channels = x.shape
        tall, wide, lean, tilt, down, across, mirror = (2 * noise.T - 1)[..., None, None]
        middle = (size - 1) / 2
        grid = jnp.arange(size, dtype=jnp.float32) - middle
        v, u = grid[None, :, None], grid[None, None, :]
        if flip:
            u = jnp.where(mirror < 0, -u, u)

        def nearest(along: Array, other: Array, scale: Array, shear: Array, move: Array) -> Array:
            position = along + warp * (scale * along + SHEAR * shear * other) + shift * size * move
            return jnp.clip(jnp.round(position + middle), 0, size - 1).astype(jnp.int32)

        source = nearest(v, u, tall, lean, down) * size + nearest(u, v, wide, tilt, across)
        # Packing a pixel into one integer makes this a single scalar gather.
        packed = jnp.asarray(sum(x[..., c].astype(jnp.uint32) << 8 * c for c in range(channels))).reshape(rows, -1)
        moved = jnp.take_along_axis(packed, source.reshape(rows, -1), 1, mode="promise_in_bounds")
        return jnp.stack([(moved >> 8 * c).astype(jnp.uint8) for c in range(channels)], -1).reshape(x.shape)

    def reconstruction(
        self, output: Float[Array, "rows size size channels"], x: Float[Array, "rows size size channels"], pixels: str
    ) -> Float[Array, " rows"]:
        """L_recon of Eq. 9: the mean absolute (``l1``) or squared error of the pixels."""
        error = (output - x).reshape(len(x), -1)
        return (jnp.abs(error) if pixels == "l1" else error**2).mean(1)

    def summary(
        self, x: UInt8[np.ndarray, "rows size size channels"]
    ) -> tuple[Float[np.ndarray, "rows features"], list[str]]:
        pixels = x.reshape(len(x), -1, self.channels).astype(np.float32) / 255
        edges = np.abs(np.diff(pixels.mean(2), axis=1)).mean(1)
        features = [pixels.mean((1, 2)), pixels.min((1, 2)), pixels.max((1, 2)), pixels.std((1, 2)), edges]
        labels = ["brightness", "black level", "white level", "contrast", "sharpness"]
        return np.column_stack([*features, pixels.mean(1)]), labels + ["colour"] * self.channels

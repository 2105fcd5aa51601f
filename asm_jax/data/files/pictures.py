"""Turn an image, from a file or an array, into the square of 8-bit RGB pixels that the networks read."""

import functools
import io
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Shaped, UInt8
from PIL import Image, ImageOps, UnidentifiedImageError

from asm_jax.data.kinds.images import ImageEncoding
from asm_jax.errors import UserError

LARGEST_NATURAL_SIZE = 64
NO_PICTURES = ("BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF")
"""Pillow recognises these formats, but does not decode them itself."""
DIM = 64
"""8-bit images that all stay below this are masks, or were cut down from more bits."""
OTHER_RANGE, ENOUGH_TO_TELL = 8, 5

Read = Callable[[str], bytes]


class Peak(NamedTuple):
    """An image's brightest value, and its darkest."""

    deep: bool
    value: float
    darkest: float


@functools.cache
def suffixes() -> dict[str, str]:
    """Of the formats that can be read."""
    from pi_heif import register_heif_opener

    register_heif_opener()
    known = Image.registered_extensions().items()
    return {suffix: kind for suffix, kind in known if kind in Image.OPEN and kind not in NO_PICTURES}


def is_image(folder: Path, name: str) -> bool:
    """By its suffix, so that a damaged image is not passed over; or else by its content."""
    if name[name.rfind(".") :].lower() in suffixes():  # a path for each file would take most of a listing's time
        return True
    try:
        Image.open(folder / name, formats=["JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP", "HEIF"]).close()
    except UnidentifiedImageError:
        return False
    return True


@contextmanager
def opened(name: str, read: Read) -> Iterator[Image.Image]:
    suffixes()
    try:
        with Image.open(io.BytesIO(read(name))) as image:
            yield image
    except Exception as error:  # Pillow and zipfile have no common base class for damaged input
        cause = "it is damaged, or in an unknown format" if isinstance(error, UnidentifiedImageError) else error
        raise UserError(f"Cannot read the image {name}: {cause}.") from error


def _each(function: Callable[[Image.Image], object], names: Sequence[str], read: Read, side: int) -> list:
    def apply(name: str) -> object:
        with opened(name, read) as image:
            image.draft(None, (side, side))  # a large JPEG decodes much faster at a reduced scale
            return function(ImageOps.exif_transpose(image))

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(apply, names))


def decode_all(names: Sequence[str], read: Read, encoding: ImageEncoding) -> UInt8[np.ndarray, "images size size 3"]:
    side = int(4 * encoding.size / (encoding.crop or 1))
    return np.stack(_each(lambda image: fit_image(image, encoding), names, read, side))


def _is_deep(image: Image.Image) -> bool:
    return image.mode[0] in "IF"


def _flat(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _to_8_bits(pixels: Shaped[np.ndarray, "..."], white: float, black: float = 0.0) -> UInt8[np.ndarray, "..."]:
    return np.clip((np.nan_to_num(pixels.astype(float)) - black) * (256 / (white - black)), 0, 255).astype(np.uint8)


def _in_range(image: Image.Image, encoding: ImageEncoding) -> Image.Image:
    if _is_deep(image):
        return Image.fromarray(_to_8_bits(np.asarray(image), encoding.deep_white, encoding.deep_black))
    if encoding.white != ImageEncoding.white:
        return Image.fromarray(_to_8_bits(np.asarray(_flat(image)), encoding.white))
    return image


def thumbnails(names: Sequence[str], read: Read, encoding: ImageEncoding, side: int) -> list[bytes]:
    """JPEG files for a person to look at: each image whole, and in its own proportions."""

    def thumbnail(image: Image.Image) -> bytes:
        file = io.BytesIO()
        ImageOps.contain(_flat(_in_range(image, encoding)), (side, side)).save(file, "jpeg", quality=85)
        return file.getvalue()

    return _each(thumbnail, names, read, side)


def fit_image(image: Image.Image, encoding: ImageEncoding) -> UInt8[np.ndarray, "size size 3"]:
    image, box = _in_range(image, encoding), None
    if side := min(image.size) * encoding.crop:
        left = (image.width - side) / 2
        top = min(max(encoding.crop_centre * image.height - side / 2, 0), image.height - side)
        box = left, top, left + side, top + side
    return np.asarray(_flat(image).resize((encoding.size,) * 2, Image.Resampling.BILINEAR, box))


def natural_size(side: int) -> int:
    """The size to train on, for images whose longer side is usually this."""
    return min(-(-side // 16) * 16, LARGEST_NATURAL_SIZE)


def file_peaks(names: Sequence[str], read: Read) -> list[Peak]:
    def peak(image: Image.Image) -> Peak:
        pixels = np.asarray(image if _is_deep(image) else _flat(image))
        return Peak(_is_deep(image), float(np.nanmax(pixels)), float(np.nanmin(pixels)))

    return _each(peak, names, read, LARGEST_NATURAL_SIZE)


def _whites(peaks: Sequence[Peak], fewest: int = 1) -> dict[str, float]:
    """A few images with a stuck pixel must not darken all the others."""
    whites = {}
    for name, deep in (("white", False), ("deep_white", True)):
        values = [peak.value for peak in peaks if peak.deep == deep and peak.value > 0]
        if len(values) >= fewest:
            whites[name] = float(np.quantile(values, 0.99, method="lower"))
    return whites


def ranged(encoding: ImageEncoding, peaks: Sequence[Peak]) -> tuple[ImageEncoding, list[str]]:
    """The encoding for images with these peaks, and notices."""
    whites: dict[str, Any] = {
        name: white for name, white in _whites(peaks).items() if name == "deep_white" or white < DIM
    }
    notices = [f"Pixels of {white:g} and above count as white." for white in whites.values()]
    if "deep_white" in whites:
        black = float(np.quantile([peak.darkest for peak in peaks if peak.deep], 0.01, method="higher"))
        # Zero stays black, unless that would lose much: a thermal camera's values lie far above it, a scan's below.
        if black < 0 or whites["deep_white"] / 2 < black < whites["deep_white"]:
            whites["deep_black"] = black
            notices.append(f"Pixels of {black:g} and below count as black.")
    return replace(encoding, **whites), notices


def refuse_other_range(encoding: ImageEncoding, peaks: Sequence[Peak], origin: str) -> None:
    for name, found in _whites(peaks, ENOUGH_TO_TELL).items():
        usual = getattr(encoding, name)
        # A mask of 0 and 1 is the same mask at any brightness.
        if found < usual / OTHER_RANGE or found > usual * OTHER_RANGE > OTHER_RANGE:
            raise UserError(f"The pixels of {origin} reach {found:g}, but white was {usual:g} in training. Scale them.")


def checked_array(images: Shaped[np.ndarray, "..."], origin: str) -> Shaped[np.ndarray, "images height width channels"]:
    images = images[..., None] if images.ndim == 3 else images
    if images.ndim != 4 or images.shape[-1] not in (1, 3, 4) or images.dtype.kind not in "biuf":
        raise UserError(f"{origin} has the shape {images.shape}; images are [rows, height, width, 1, 3 or 4 channels].")
    low, high = images.min(initial=0), images.max(initial=0)
    if not 0 <= low <= high < np.inf:
        raise UserError(f"{origin} has pixels from {low} to {high}; give them from 0 to 255, or as floats from 0 to 1.")
    if images.dtype.kind in "fb" and high < 2:
        return np.stack([np.minimum(np.rint(image * np.float32(255)), 255).astype(np.uint8) for image in images])
    return images


def _deep_array(images: Shaped[np.ndarray, "..."], encoding: ImageEncoding | None) -> bool:
    """An array does not say how many bits it uses. A dark one is deep if training's were."""
    trained_deep = encoding is not None and encoding.deep_white != ImageEncoding.deep_white
    return images.dtype != np.uint8 and (trained_deep or images.max() > 255)


def array_peaks(images: Shaped[np.ndarray, "..."], encoding: ImageEncoding | None = None) -> list[Peak]:
    deep = _deep_array(images, encoding)
    return [Peak(deep, float(image[..., :3].max()), float(image[..., :3].min())) for image in images]


def fit_array(images: Shaped[np.ndarray, "..."], encoding: ImageEncoding) -> UInt8[np.ndarray, "images size size 3"]:
    plain = not encoding.crop and encoding.white == ImageEncoding.white
    if plain and images.dtype == np.uint8 and images.shape[1:] == encoding.shape:
        return images
    deep = _deep_array(images, encoding)
    fitted = np.empty((len(images), *encoding.shape), np.uint8)
    for position, image in enumerate(images):
        pixels = (
            _to_8_bits(image, encoding.deep_white, encoding.deep_black)
            if deep
            else np.rint(image * np.float32(1)).astype(np.uint8)
        )
        picture = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
        fitted[position] = fit_image(picture, replace(encoding, white=ImageEncoding.white) if deep else encoding)
    return fitted

"""Decode image files once, in parallel, into a memory-mapped uint8 array."""

import hashlib
import io
import os
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock
from jaxtyping import Shaped, UInt8
from PIL import Image, ImageOps, UnidentifiedImageError

from asm_jax import progress
from asm_jax.data.encoding import ImageEncoding, row_shape
from asm_jax.data.files.storage import cache_folder, replacing
from asm_jax.errors import UserError

CHUNK = 256
LARGEST_NATURAL_SIZE = 64


def file_stamp(path: Path) -> tuple[str, int, int]:
    status = path.stat()
    return str(path.resolve()), status.st_size, status.st_mtime_ns


def _folder() -> Path:
    return (cache_folder() / "images").resolve()


def cached_images(
    names: Sequence[str], read: Callable[[str], bytes], encoding: ImageEncoding, stamp: object
) -> UInt8[np.ndarray, "images size size channels"]:
    """The named images. ``stamp`` must change whenever their content does."""
    digest = hashlib.sha256(repr((list(names), encoding, stamp)).encode()).hexdigest()[:32]
    pieces = (decode_all(names[start : start + CHUNK], read, encoding) for start in range(0, len(names), CHUNK))
    shape = len(names), *row_shape(encoding)
    return cached_array(_folder() / f"{digest}.npy", shape, np.uint8, pieces, "Decoding images")


def stored_images(
    location: Path, names: Sequence[str], encoding: ImageEncoding
) -> UInt8[np.ndarray, "images size size channels"]:
    """The named files of a folder or of a zip."""
    if location.is_dir():
        stamps = [file_stamp(location / name) for name in names]
        return cached_images(names, lambda name: (location / name).read_bytes(), encoding, stamps)
    with zipfile.ZipFile(location) as archive:
        return cached_images(names, archive.read, encoding, file_stamp(location))


def cached_array(
    path: Path, shape: tuple[int, ...], kind: type, pieces: Iterable[np.ndarray], title: str
) -> Shaped[np.ndarray, "rows ..."]:
    """Map the file, after writing the pieces to it if it does not exist."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            with replacing(path) as partial, partial.open("wb") as file, progress.bar(title, shape[0]) as report:
                header = {"descr": np.dtype(kind).str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
                done = 0
                for piece in pieces:
                    file.write(piece.tobytes())
                    report(done := done + len(piece))
    return np.load(path, mmap_mode="r")


def file_of(images: Shaped[np.ndarray, "rows ..."]) -> Path | None:
    """The cache's file, if the array is the whole of one."""
    whole = isinstance(images, np.memmap) and not isinstance(images.base, np.ndarray)
    path = Path(getattr(images, "filename", None) or "")
    return path if whole and path.parent == _folder() else None


@contextmanager
def opened(name: str, read: Callable[[str], bytes]) -> Iterator[Image.Image]:
    try:
        with Image.open(io.BytesIO(read(name))) as image:
            yield image
    except Exception as error:  # Pillow and zipfile have no common base class for damaged input
        cause = "it is damaged, or in an unknown format" if isinstance(error, UnidentifiedImageError) else error
        raise UserError(f"Cannot read the image {name}: {cause}.") from error


def decode_all(
    names: Sequence[str], read: Callable[[str], bytes], encoding: ImageEncoding
) -> UInt8[np.ndarray, "images size size channels"]:
    def decode(name: str) -> np.ndarray:
        with opened(name, read) as image:
            # A large JPEG decodes much faster at a reduced scale.
            image.draft(None, (int(4 * encoding.size / (encoding.crop or 1)),) * 2)
            return fit_image(ImageOps.exif_transpose(image), encoding)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return np.stack(list(pool.map(decode, names)))


def fit_image(image: Image.Image, encoding: ImageEncoding) -> UInt8[np.ndarray, "size size channels"]:
    if image.mode in ("I", "F"):
        raise ValueError("its 32-bit pixels have no fixed range; save it with 8 or 16 bits")
    if image.mode.startswith("I;16"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    box = None
    if side := min(image.size) * encoding.crop:
        left, top = (
            (image.width - side) / 2,
            min(max(encoding.crop_centre * image.height - side / 2, 0), image.height - side),
        )
        box = left, top, left + side, top + side
    return np.asarray(image.convert("RGB").resize((encoding.size,) * 2, Image.Resampling.BILINEAR, box))


def natural_size(side: int) -> int:
    """The size to train on, for images whose longer side is usually this."""
    return min(-(-side // 16) * 16, LARGEST_NATURAL_SIZE)

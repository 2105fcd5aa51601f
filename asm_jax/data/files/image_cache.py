"""Decode image files once, in parallel, into a memory-mapped uint8 array."""

import contextlib
import hashlib
import zipfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Shaped, UInt8

from asm_jax import progress
from asm_jax.data.files.locks import locked
from asm_jax.data.files.pictures import decode_all
from asm_jax.data.files.storage import cache_folder, replacing
from asm_jax.data.kinds.images import ImageEncoding

CHUNK = 256


def file_stamp(path: Path) -> tuple[str, int, int]:
    status = path.stat()
    return str(path.resolve()), status.st_size, status.st_mtime_ns


def _folder() -> Path:
    return (cache_folder() / "images").resolve()


def _place(names: Sequence[str], encoding: ImageEncoding, stamp: object) -> Path:
    return _folder() / f"{hashlib.sha256(repr((list(names), encoding, stamp)).encode()).hexdigest()[:32]}.npy"


def cached_images(
    names: Sequence[str], read: Callable[[str], bytes], encoding: ImageEncoding, stamp: object
) -> UInt8[np.ndarray, "images size size channels"]:
    """The named images. ``stamp`` must change whenever their content does."""
    pieces = (decode_all(names[start : start + CHUNK], read, encoding) for start in range(0, len(names), CHUNK))
    shape = len(names), *encoding.shape
    return cached_array(_place(names, encoding, stamp), shape, np.uint8, pieces, "Decoding images")


def stored_images(
    location: Path, names: Sequence[str], encoding: ImageEncoding
) -> UInt8[np.ndarray, "images size size channels"]:
    """The named files of a folder or of a zip."""
    if location.is_dir():
        stamps = [file_stamp(location / name) for name in names]
        return cached_images(names, lambda name: (location / name).read_bytes(), encoding, stamps)
    with zipfile.ZipFile(location) as archive:
        return cached_images(names, archive.read, encoding, file_stamp(location))


def kept_images(
    folder: Path, names: Sequence[str], encoding: ImageEncoding
) -> UInt8[np.ndarray, "images size size channels"] | None:
    """The same for a folder, but only if they have been decoded before."""
    kept = _place(names, encoding, [file_stamp(folder / name) for name in names]).exists()
    return stored_images(folder, names, encoding) if kept else None


def cached_array(
    path: Path, shape: tuple[int, ...], kind: type, pieces: Iterable[np.ndarray], title: str
) -> Shaped[np.ndarray, "rows ..."]:
    """Map the file, after writing the pieces to it if it is absent or damaged."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with locked(path.with_suffix(".lock"), wait=True):
        with contextlib.suppress(FileNotFoundError, ValueError, EOFError):
            return np.load(path, mmap_mode="r")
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

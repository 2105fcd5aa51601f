"""Coloured MNIST, from the official idx files or from TensorFlow Datasets."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from asm_jax.data.benchmarks import coloured
from asm_jax.data.files import tfds
from asm_jax.data.files.downloads import fetch
from asm_jax.data.files.storage import data_folder
from asm_jax.data.kinds.images import ImageEncoding
from asm_jax.data.sets import Dataset
from asm_jax.errors import UserError

SIDE = 28
URL = "https://storage.googleapis.com/cvdf-datasets/mnist"
CHECKSUMS = {
    "train-images-idx3-ubyte.gz": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte.gz": "md5:d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte.gz": "md5:9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte.gz": "md5:ec29112dd5afa0611ce80d1b7f02629c",
}


def load(data: ConfigDict, rng: np.random.Generator) -> Dataset:
    groups = coloured.groups_of(data)
    train, test = (
        coloured.paint(np.pad((grey > 127) * np.uint8(255), ((0, 0), (2, 2), (2, 2))), digits.astype(int), groups, rng)
        for grey, digits in (_from_records if data.tfds else _from_idx)(data)
    )
    return coloured.split(train, test, groups, data, rng)


def _from_records(data: ConfigDict) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for name in ("train", "test"):
        split = tfds.Split(data.tfds, name)
        digits = split.table["label"].to_numpy(zero_copy_only=False)
        if not np.isin(digits, list("0123456789")).all():
            raise UserError(f"The labels of {split.origin} are not MNIST's, 0 to 9.")
        yield split.images(ImageEncoding(SIDE))[..., 0], digits


def _from_idx(data: ConfigDict) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    paths = fetch(data_folder(data, "mnist"), data.mirror or URL, CHECKSUMS)
    for image_path, label_path in (paths[:2], paths[2:]):
        grey, digits = read_idx(image_path, axes=3), read_idx(label_path, axes=1)
        if len(grey) != len(digits):
            raise UserError(f"{image_path} has {len(grey)} images, but {label_path} has {len(digits)} labels.")
        yield grey, digits


def read_idx(path: Path, axes: int) -> np.ndarray:
    try:
        content = gzip.decompress(path.read_bytes())
        if content[:4] != bytes([0, 0, 8, axes]):
            raise ValueError("wrong magic number")
        shape = np.frombuffer(content, ">u4", count=axes, offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + 4 * axes).reshape(shape)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise UserError(f"{path} is not a whole gzipped idx file ({error}). Delete it to download it again.") from error

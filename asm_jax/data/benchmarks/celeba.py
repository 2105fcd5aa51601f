"""CelebA: smiling, by gender. Its licence allows no automatic download."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from asm_jax.data import splits
from asm_jax.data.files import tfds
from asm_jax.data.files.image_cache import stored_images
from asm_jax.data.files.storage import data_folder
from asm_jax.data.kinds.images import ImageEncoding
from asm_jax.data.sets import Dataset, Groups, LabelledSet, Rows
from asm_jax.errors import UserError

GROUPS = Groups(("female", "male"), ("not_smiling", "smiling"))
IMAGES = "img_align_celeba"
ATTRIBUTES = "list_attr_celeba.txt"


def load(data: ConfigDict, rng: np.random.Generator) -> Dataset:
    GROUPS.select(data.missing, "data.missing")  # refuse a typo before decoding anything
    encoding = ImageEncoding(data.image_size or 64, data.crop, data.crop_centre)
    everyone = _from_records(data.tfds, encoding) if data.tfds else _from_files(data_folder(data, "celeba"), encoding)
    return splits.at_random(GROUPS, encoding, everyone, data.missing, rng)


def _from_records(dataset: str, encoding: ImageEncoding) -> LabelledSet:
    split = tfds.Split(dataset, "all")
    smiling, male = (np.array(split.table[f"attributes/{name}"], int) for name in ("Smiling", "Male"))
    return LabelledSet(Rows.of(split.images(encoding)), smiling, male)


def _from_files(folder: Path, encoding: ImageEncoding) -> LabelledSet:
    if not (folder / ATTRIBUTES).exists() or not any((folder / name).exists() for name in (IMAGES, f"{IMAGES}.zip")):
        raise UserError(
            f"Put {ATTRIBUTES} and {IMAGES}.zip (or the unpacked folder {IMAGES}) in {folder}. "
            "Get them from https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html, for non-commercial research."
        )
    table = read_attributes(folder / ATTRIBUTES)
    images = read_images(folder, list(table.index), encoding)
    return LabelledSet(Rows.of(images), table["Smiling"].to_numpy(int), table["Male"].to_numpy(int))


def read_attributes(path: Path) -> pd.DataFrame:
    """Booleans, indexed by file name."""
    try:
        table = pd.read_csv(path, sep=r"\s+", skiprows=1)
        if table.empty or not {"Smiling", "Male"} <= set(table) or not table.isin([-1, 1]).all(axis=None):
            raise ValueError("expected a count, a header with Male and Smiling, then file names with -1 or 1")
    except ValueError as error:
        raise UserError(f"{path} is not CelebA's attribute list: {error}.") from error
    return table == 1


def read_images(folder: Path, names: list[str], encoding: ImageEncoding) -> np.ndarray:
    unpacked, packed = folder / IMAGES, folder / f"{IMAGES}.zip"
    try:
        if unpacked.is_dir():
            return stored_images(unpacked, names, encoding)
        return stored_images(packed, [f"{IMAGES}/{name}" for name in names], encoding)
    except (FileNotFoundError, zipfile.BadZipFile) as error:
        raise UserError(f"The CelebA images in {folder} are incomplete: {error}") from error

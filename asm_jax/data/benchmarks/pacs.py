"""PACS: seven kinds of object, by four styles of picture. Its terms allow no automatic download."""

import numpy as np
from ml_collections import ConfigDict

from asm_jax.data import splits
from asm_jax.data.benchmarks import group_folders
from asm_jax.data.files.storage import data_folder
from asm_jax.data.sets import Dataset
from asm_jax.errors import UserError

DOMAINS = ("art_painting", "cartoon", "photo", "sketch")


def load(data: ConfigDict, rng: np.random.Generator) -> Dataset:
    folder = data_folder(data, "pacs")
    if not folder.is_dir():
        raise UserError(f"Put PACS in {folder}, as <domain>/<class>/ folders or as pacs.zip.")
    packed = folder / "pacs.zip"
    return splits.at_random(
        *group_folders.read(packed if packed.exists() else folder, DOMAINS, data), data.missing, rng
    )

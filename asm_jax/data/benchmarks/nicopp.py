"""NICO++, track 1: 60 kinds of object, by six contexts."""

import numpy as np
from ml_collections import ConfigDict

from asm_jax.data import splits
from asm_jax.data.benchmarks import group_folders
from asm_jax.data.files.storage import data_folder
from asm_jax.data.sets import Dataset, LabelledSet
from asm_jax.errors import UserError

CONTEXTS = ("autumn", "dim", "grass", "outdoor", "rock", "water")
IMAGES = "track_1/public_dg_0416/train"
SET_ASIDE = 75
"""Of each group: a third for deployment, and the rest for testing. A group with no more than this is missing."""


def load(data: ConfigDict, rng: np.random.Generator) -> Dataset:
    folder = data_folder(data, "nicopp")
    if not (folder / IMAGES).is_dir():
        raise UserError(f"Unpack NICO++'s track 1 in {folder}, so that it has {IMAGES}/<context>/<class>/.")
    groups, encoding, everyone = group_folders.read(folder / IMAGES, CONTEXTS, data)

    def drawn_and_rest(rows: LabelledSet, counts: np.ndarray) -> tuple[LabelledSet, LabelledSet]:
        chosen = splits.draw_per_group(groups.of(rows), counts, rng)
        return rows.subset(chosen), rows.subset(np.setdiff1d(np.arange(len(rows)), chosen))

    aside, labelled = drawn_and_rest(everyone, np.full(len(groups), SET_ASIDE))
    deployment, test = drawn_and_rest(aside, np.ceil(groups.count(aside).ravel() / 3))
    return splits.benchmark(groups, encoding, splits.without(labelled, groups, data.missing), deployment, test)

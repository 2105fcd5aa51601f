"""The table of data sources."""

import importlib
from typing import NamedTuple

from ml_collections import ConfigDict

from asm_jax.data.batches import generator
from asm_jax.data.sets import Dataset


class Source(NamedTuple):
    module: str
    """Has ``load(data, rng)``. It is imported on demand, to keep start-up short."""
    reads: tuple[str, ...]


_COLOURED = ("missing", "colours", "digits", "deployment_share", "labelled_kept", "deployment_kept")
_IMAGES = ("image_size", "crop", "crop_centre")
_OWN = (
    "labelled",
    "deployment",
    "test",
    "label",
    "attribute",
    "missing",
    "impossible",
    "unlabelled_attributes",
    "na_is_blank",
    "exact_spelling",
    "tfds",
)
SOURCES = {
    "digits": Source("benchmarks.digits", _COLOURED),
    "mnist": Source("benchmarks.mnist", (*_COLOURED, "mirror", "tfds")),
    "celeba": Source("benchmarks.celeba", ("missing", "tfds", *_IMAGES)),
    "pacs": Source("benchmarks.pacs", ("missing", *_IMAGES)),
    "nicopp": Source("benchmarks.nicopp", ("missing", *_IMAGES)),
    "adult": Source("benchmarks.adult", ("missing", "mirror")),
    "acs": Source("benchmarks.acs", ("missing",)),
    "table": Source("own.tables", (*_OWN, "numeric", "categorical", "ignore", "id", "decimal", "day_first")),
    "images": Source("own.images", (*_OWN, *_IMAGES)),
}


def load(config: ConfigDict) -> Dataset:
    module = importlib.import_module(f"asm_jax.data.{SOURCES[config.data.source].module}")
    return module.load(config.data, generator(config.seed, "split"))

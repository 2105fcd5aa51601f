"""The table of data sources."""

import importlib
from typing import NamedTuple

from ml_collections import ConfigDict

from asm_jax.data.batches import generator
from asm_jax.data.encoding import Encoding
from asm_jax.data.sets import Dataset


class Source(NamedTuple):
    module: str
    """Has ``load(data, rng)``. It is imported on demand, to keep start-up short."""
    reads: tuple[str, ...]
    infers_encoding: bool = False
    """If so, its ``load`` can be given an ``encoding`` to use in place of the one that it would infer."""


_COLOURED = ("missing", "root", "colours", "digits", "deployment_share", "labelled_kept", "deployment_kept")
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
    "celeba": Source("benchmarks.celeba", ("missing", "root", "tfds", *_IMAGES)),
    "pacs": Source("benchmarks.pacs", ("missing", "root", *_IMAGES)),
    "nicopp": Source("benchmarks.nicopp", ("missing", "root", *_IMAGES)),
    "adult": Source("benchmarks.adult", ("missing", "root", "mirror")),
    "acs": Source("benchmarks.acs", ("missing", "root")),
    "table": Source("own.tables", (*_OWN, "numeric", "categorical", "ignore", "id", "decimal", "day_first"), True),
    "images": Source("own.images", (*_OWN, *_IMAGES), True),
}


def load(config: ConfigDict, encoding: Encoding | None = None) -> Dataset:
    """``encoding`` is that of the run that is being resumed. ``data.source`` may be a ``load`` of the user's own."""
    data, rng = config.data, generator(config.seed, "split")
    if callable(data.source):
        return data.source(data, rng)
    source = SOURCES[data.source]
    module = importlib.import_module(f"asm_jax.data.{source.module}")
    return module.load(data, rng, encoding=encoding) if encoding and source.infers_encoding else module.load(data, rng)

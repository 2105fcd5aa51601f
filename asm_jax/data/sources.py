"""The table of data sources."""

import importlib
from typing import NamedTuple

from ml_collections import ConfigDict

from asm_jax.data.batches import generator
from asm_jax.data.encoding import Encoding
from asm_jax.data.kinds.text import Embed
from asm_jax.data.sets import Dataset


class Source(NamedTuple):
    module: str
    """Has ``load(data, rng)``. It is imported on demand, to keep start-up short."""
    reads: tuple[str, ...]
    takes: tuple[str, ...] = ()
    """What else its ``load`` takes: an ``encoding`` in place of the one that it would infer, ``embed`` for text, or
    the ``most_rows`` of a deployment file that it may hold."""


MOST_ROWS = 300_000
"""A default run draws about 100,000 deployment rows, so more would add nothing."""
_COLOURED = ("missing", "root", "colours", "digits", "deployment_share", "labelled_kept", "deployment_kept")
_IMAGES = ("image_size", "crop", "crop_centre")
_COLUMNS = ("numeric", "categorical", "text", "ignore", "id", "decimal", "day_first")
_OWN = (
    "labelled",
    "deployment",
    "test",
    "answers",
    "label",
    "attribute",
    "attribute_edges",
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
    "dialogue_acts": Source("benchmarks.dialogue_acts", ("missing", "root"), ("embed",)),
    "table": Source("own.tables", (*_OWN, *_COLUMNS), ("encoding", "embed", "most_rows")),
    "images": Source("own.images", (*_OWN, *_IMAGES), ("encoding",)),
}


def load(
    config: ConfigDict, encoding: Encoding | None = None, embed: Embed | None = None, most_rows: int | None = None
) -> Dataset:
    """``data.source`` may be a ``load`` of the user's own.

    ``encoding`` and ``most_rows`` are those of the run that is being resumed. 0 rows is no limit.
    """
    data, rng = config.data, generator(config.seed, "split")
    if callable(data.source):
        return data.source(data, rng)
    source = SOURCES[data.source]
    module = importlib.import_module(f"asm_jax.data.{source.module}")
    given = {"encoding": encoding, "embed": embed, "most_rows": MOST_ROWS if most_rows is None else most_rows}
    return module.load(data, rng, **{name: given[name] for name in source.takes})

"""The kinds of input. An encoding says how a user's inputs became rows, and is saved with a model.

Methods, balancing and metrics never ask which kind they have. A new kind also needs its readers, and an entry in the
tables of `drift`, `fingerprints`, `inputs` and `models.network`. Each kind gives:

    shape, dtype     of a stored row
    form             all that a network's programs depend on: no names, means or spreads
    settings         the keys that other kinds do not read
    features         rows as an encoder of the user's own sees them
    augment          random changes that keep class and attribute, from `noise_size` uniform numbers a row
    reconstruction   the error of a decoder's output
    summary          named features whose means show drift
    steps_a_call     how many training steps it takes to pay for a call to the device
    columns, sources the columns that a model's importance is measured for, and the one behind each of a row's values
    texts            the columns that need a sentence encoder
    exact            the part of some rows that comes out the same on any machine
    picture          a row as the report shows it, or None
"""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
from jaxtyping import Array, Float, Shaped

from asm_jax.data.kinds.images import ImageEncoding
from asm_jax.data.kinds.tables import TableEncoding

Encoding = ImageEncoding | TableEncoding
KINDS: dict[str, type[Encoding]] = {ImageEncoding.kind: ImageEncoding, TableEncoding.kind: TableEncoding}


def as_input(x: Shaped[Array, "rows ..."]) -> Float[Array, "rows ..."]:
    """Stored bytes stand for 0 to 1."""
    return x / np.float32(255) if x.dtype == np.uint8 else x


def to_json(encoding: Encoding) -> dict[str, Any]:
    return {"kind": encoding.kind, **asdict(encoding)}


def from_json(saved: Mapping[str, Any]) -> Encoding:
    return KINDS[saved["kind"]].from_json({name: value for name, value in saved.items() if name != "kind"})

"""Columns of free text. A sentence encoder turns them into vectors."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool

from asm_jax.data.files.table import Table, is_text
from asm_jax.data.kinds import categories, numerals
from asm_jax.data.kinds.numbers import FEW_VALUES
from asm_jax.data.kinds.vectors import Vectors

WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{2,3}|\s[^\s\pL]?\pL"
"""Some scripts have no spaces between words."""
PHRASE, SENTENCE = 3, 6
"""In words. A name is shorter than a phrase."""
SAMPLE = 5000


class Embedded(NamedTuple):
    vectors: Vectors
    cut: Bool[np.ndarray, " texts"]
    """Whether the encoder read only a text's beginning."""


Embed = Callable[[Sequence[str]], Embedded]


def recognises(column: pa.Array) -> bool:
    """Sentences are text; and so are phrases, unless they repeat as categories do."""
    if not is_text(column):
        return False
    cells = numerals.filled(column.take(np.arange(0, len(column), len(column) // SAMPLE + 1))).drop_null()
    if (
        pc.count_distinct(cells).as_py() <= FEW_VALUES
        or not pc.any(pc.match_substring_regex(cells, r"[^\d.,-]")).as_py()
    ):
        return False
    counts = Counter(cells.to_pylist())
    words = pc.mean(pc.count_substring_regex(pc.binary_join_element_wise("", cells, " "), WORD)).as_py()
    repeated = sum(count for _, count in counts.most_common(categories.MOST) if count > 2)
    return words >= SENTENCE or (words >= PHRASE and repeated < 0.8 * len(cells))


def read(table: Table, name: str, embed: Embed | None) -> Embedded:
    assert embed, "texts need a sentence encoder: load the data through asm_jax.experiment.load"
    if pa.types.is_nested((column := table[name]).type):
        raise table.refuse(name, 0, "is a list or a record, and not text.")
    text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    encoded = pc.if_else(numerals.filled(text).is_valid(), text, None).dictionary_encode()
    vectors, cut = embed(encoded.dictionary.to_pylist())
    rows = encoded.indices.fill_null(len(vectors)).to_numpy()
    return Embedded(np.pad(vectors, ((0, 1), (0, 0)), constant_values=np.nan)[rows], np.append(cut, False)[rows])


def wordless(column: pa.Array) -> Bool[np.ndarray, " rows"]:
    return np.asarray(pc.match_substring_regex(column.cast(pa.string()), r"^\PL*\d\PL*$").fill_null(False))


def cells(column: pa.Array) -> list[str]:
    return column.cast(pa.string()).fill_null("").to_pylist()


def digest(column: pa.Array) -> str:
    return hashlib.sha256("\0".join(cells(column)).encode()).hexdigest()

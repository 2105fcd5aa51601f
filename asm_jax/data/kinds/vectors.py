"""Columns of vectors, such as embeddings. A vector's values share one scale, which keeps its distances."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Float

from asm_jax.data.files.table import Table, first_true, is_text
from asm_jax.data.kinds import numbers, numerals
from asm_jax.data.kinds.numbers import NumberColumn

NAME = "vector"
"""Of the column that a bare array of vectors becomes."""
LONGEST = 2**14
WRITTEN = r"^\s*[\[{]\s*[-+.\d][-+.\deE]*([,\s]+[-+.\deE]+){2,}\s*[\]}]\s*$"
"""As a list or an array is written to a CSV file. Two numbers would be an interval."""

Vectors = Float[np.ndarray, "rows size"]
"""A blank row is all NaN."""


def _is_list(column: pa.Array) -> bool:
    return hasattr(column.type, "value_type") and numbers.is_typed(pa.nulls(0, column.type.value_type))


def recognises(column: pa.Array) -> bool:
    if not is_text(column):
        return _is_list(column)
    cells = numerals.filled(column[: numbers.GLANCE]).drop_null()
    written = pc.all(pc.match_substring_regex(cells, WRITTEN)).as_py()
    return bool(written) and len(pc.count_substring_regex(cells, r"[-+.\d][-+.\deE]*").unique()) == 1


def read(table: Table, name: str, size: int | None = None) -> Vectors:
    column = table[name]
    if is_text(column):
        cells = numerals.filled(column)
        if (row := first_true(pc.invert(pc.match_substring_regex(cells, WRITTEN)))) is not None:
            raise table.refuse(name, row, "is not a list of numbers.")
        column = pc.split_pattern_regex(pc.utf8_trim(cells, "[]{} \n"), r"[,\s]+")
    elif not _is_list(column):
        raise table.refuse(name, 0, "is not a list of numbers.")
    sizes = pc.list_value_length(column).fill_null(0).to_numpy()
    size = size or int(np.bincount(sizes)[1:].argmax() + 1 if sizes.any() else 1)
    if (wrong := (sizes != size) & (sizes != 0)).any():
        raise table.refuse(name, int(wrong.argmax()), f"has {sizes[wrong.argmax()]:,} values, and not {size:,}.")
    if size > LONGEST:
        raise table.refuse(name, int(sizes.argmax()), f"has {size:,} values; the limit is {LONGEST:,}.")
    vectors = np.full((len(column), size), np.nan, np.float32)
    try:
        values = column.flatten().cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid as error:
        raise table.refuse(name, 0, f"or a later cell is not a list of numbers: {error}.") from error
    vectors[sizes != 0] = values.reshape(-1, size)
    if (broken := ~(np.isfinite(vectors).all(1) | np.isnan(vectors).all(1))).any():
        raise table.refuse(name, int(broken.argmax()), "has blank or infinite values among the others.")
    return vectors


def as_column(vectors: Vectors) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(pa.array(np.asarray(vectors, np.float32).ravel()), vectors.shape[1])


def lengths(vectors: Vectors) -> numbers.Values:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).astype(float)


def fit(name: str, sets: Sequence[Vectors], part: str = numbers.VECTOR) -> list[NumberColumn]:
    """An input for each value. The first also holds the blanks, and the usual range of the vectors' lengths."""
    facts = numbers.of_sets(name, [lengths(vectors) for vectors in sets])
    sample = np.concatenate([vectors[:: len(vectors) // 10_000 + 1] for vectors in sets])
    sample = np.nan_to_num(sample[~np.isnan(sample[:, 0])] if not np.isnan(sample[:, 0]).all() else sample)
    scale = float(np.sqrt(sample.var(0, dtype=float).mean())) or 1.0
    first, *others = (NumberColumn(name, centre, scale, part=part) for centre in sample.mean(0, float).tolist())
    assert facts.low is not None and facts.high is not None
    # Lengths can all be 1, so their own spread is no guide to what is usual.
    first = replace(first, low=min(facts.low, facts.centre / 2), high=max(facts.high, facts.centre * 2), least=0.0)
    return [replace(first, has_blanks=facts.has_blanks, blank_share=facts.blank_share), *others]

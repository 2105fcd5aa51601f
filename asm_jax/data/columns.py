"""Decide what each column of a table is, and encode its cells."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow.compute as pc
from jaxtyping import Float

from asm_jax.data import cells
from asm_jax.data.encoding import TableEncoding, row_shape
from asm_jax.data.files.table_files import Table
from asm_jax.data.kinds.categories import CategoryColumn
from asm_jax.data.kinds.numbers import NumberColumn
from asm_jax.data.names import name_key, value_key
from asm_jax.errors import UserError

MAX_COLUMNS = 4096
MAX_CATEGORIES = 10_000
CATEGORIES_A_COLUMN = 200
FEW_VALUES = 20
TAIL = 3.0
"""Scaled numbers are close to linear up to here, and logarithmic beyond."""
ID_NAME = re.compile(r"(?i:(.*[\W_])?id|index|unnamed: \d+|__index_level_\d+__)|.*[a-z](Id|ID)")


def reason_to_skip(table: Table, name: str, numeric: bool) -> str | None:
    """An identifier would tell the model which set a row is from, and nothing else."""
    if not name:
        return "no name"
    if numeric:
        values = cells.numbers(table, name)
        count = len(np.unique(values))
        unique_integers = count == len(table) > FEW_VALUES and (values == np.round(values)).all()
        identifier = unique_integers and (
            ID_NAME.fullmatch(name) or (np.diff(values) > 0).all() or np.ptp(values) < 10 * len(table)
        )
    else:
        count = len(set(map(value_key, cells.distinct(table, name)[0])))
        identifier = count > max(len(table) / 2, FEW_VALUES)
    return "constant" if count == 1 else "like an ID" if identifier else None


def holds_numbers(table: Table, name: str) -> bool:
    column = table[name]
    if not cells.is_text(column):
        return cells.is_numeric(column)
    values = cells.filled_text(column.unique()).drop_null()
    like = pc.sum(pc.match_substring_regex(values, f"{cells.NUMBER}|{cells.NUMBER_LIKE}")).as_py() or 0
    # Among many numbers a stray word is a mistake to report; among a few, such as 1, 2 and "3+", it is a category.
    return like == len(values) or (like > FEW_VALUES and like > 0.8 * len(values))


def infer_encoding(
    labelled: Table, deployment: Table, names: Sequence[str], numeric: Collection[str], categorical: Collection[str]
) -> tuple[TableEncoding, list[str]]:
    """The encoding of the named columns, and lines that tell the user about it."""
    if len(names) > MAX_COLUMNS:
        raise UserError(f"{labelled.origin} has {len(names):,} input columns; the limit is {MAX_COLUMNS:,}.")
    forced = {name_key(name): name in numeric for name in (*numeric, *categorical)}
    numbers: list[str] = []
    categories: list[str] = []
    skipped = []
    for name in names:
        is_number = forced[name_key(name)] if name_key(name) in forced else not name or holds_numbers(labelled, name)
        if name_key(name) not in forced and (reason := reason_to_skip(labelled, name, is_number)):
            skipped.append(f"{name or 'a column'} ({reason})")
        else:
            (numbers if is_number else categories).append(name)
    if not numbers and not categories:
        raise UserError(f"{labelled.origin} has no usable input column. Left out: {_some(skipped) or 'none'}.")
    kinds = {"Numbers": numbers, "Categories": categories, "Left out": skipped}
    return fit_encoding([labelled, deployment], numbers, categories), [
        f"{kind}: {_some(chosen)}." for kind, chosen in kinds.items() if chosen
    ]


def _some(names: list[str], limit: int = 60) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def fit_encoding(tables: Sequence[Table], numbers: Sequence[str], categories: Sequence[str]) -> TableEncoding:
    """Columns are sorted by name, so their order in a file changes nothing."""
    encoding = TableEncoding(
        tuple(_fit_number(tables, name) for name in sorted(numbers, key=name_key)),
        tuple(_fit_category(tables, name) for name in sorted(categories, key=name_key)),
    )
    if (total := sum(len(column.categories) for column in encoding.categoricals)) > MAX_CATEGORIES:
        raise UserError(f"The columns have {total:,} categories in all; the limit is {MAX_CATEGORIES:,}. Ignore some.")
    return encoding


def _fit_number(tables: Sequence[Table], name: str) -> NumberColumn:
    values = np.concatenate([cells.numbers(table, name) for table in tables])
    filled = values[~np.isnan(values)]
    low, median, high = np.quantile(filled, [0.1, 0.5, 0.9]) if len(filled) else (0, 0, 1)
    # For a normal column, that range is 2.56 standard deviations; unlike them, it ignores outliers.
    return NumberColumn(name, float(median), float((high - low) / 2.56 or filled.std() or 1), len(filled) < len(values))


def _fit_category(tables: Sequence[Table], name: str) -> CategoryColumn:
    counts: Counter[str] = Counter()
    for table in tables:
        values, positions = cells.distinct(table, name)
        for value, count in zip(values, np.bincount(positions), strict=True):
            counts[value_key(value)] += count
    return CategoryColumn(name, tuple(sorted(counts, key=lambda key: (-counts[key], key))[:CATEGORIES_A_COLUMN]))


def encode(table: Table, encoding: TableEncoding) -> Float[np.ndarray, "rows columns"]:
    encoded = np.empty((*row_shape(encoding), len(table)), np.float32)
    blank_position = len(encoding.columns)
    for position, number in enumerate(encoding.numbers):
        scaled = np.clip((cells.numbers(table, number.name) - number.centre) / (TAIL * number.scale), -1e3, 1e3)
        blank = np.isnan(scaled)
        encoded[position] = np.where(blank, 0, TAIL * np.arcsinh(scaled))
        if number.has_blanks:
            encoded[blank_position] = blank
            blank_position += 1
    for position, column in enumerate(encoding.categoricals, len(encoding.numbers)):
        values, positions = cells.distinct(table, column.name)
        codes = {category: code for code, category in enumerate(column.categories)}
        encoded[position] = np.array([codes.get(value_key(value), -1) for value in values], np.float32)[positions]
    return np.ascontiguousarray(encoded.T)

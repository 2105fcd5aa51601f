"""The inputs that releases up to 0.2 made of a user's table. An unfinished run's checkpoints fit no others."""

import re

import numpy as np
import pyarrow as pa
from ml_collections import ConfigDict

from asm_jax.data.files.table import is_text
from asm_jax.data.kinds import numbers, numerals
from asm_jax.data.kinds.categories import CategoryColumn, counts
from asm_jax.data.kinds.numbers import NumberColumn
from asm_jax.data.kinds.tables import TableEncoding
from asm_jax.data.names import first_format_key, listed, name_key
from asm_jax.data.own.tables import read_set

ID_NAME = re.compile(r"(?i:(.*[\W_])?id|index|unnamed: \d+|__index_level_\d+__)|.*[a-z](Id|ID)")


def encoding(data: ConfigDict) -> TableEncoding:
    others = [data.label, *listed(data.attribute)]
    labelled = read_set(data, "labelled", others)
    tables = labelled, read_set(data, "deployment", labelled.names)
    excluded = {"", *map(name_key, (*others, data.id, *listed(data.ignore)))}
    forced = {name_key(name): key == "numeric" for key in ("numeric", "categorical") for name in listed(data[key])}
    found: list[NumberColumn] = []
    categories = []
    for name in sorted((name for name in labelled.names if name_key(name) not in excluded), key=name_key):
        stated = name_key(name) in forced
        if forced.get(name_key(name), _held_numbers(labelled[name])):
            if stated or not _skipped(name, numbers.read(labelled, name).values):
                found.append(_number(name, np.concatenate([numbers.read(table, name).values for table in tables])))
        elif 1 < len(own := counts(labelled, name, first_format_key)) <= max(len(labelled) / 2, 20) or stated:
            both = own + counts(tables[1], name, first_format_key)
            categories.append(CategoryColumn(name, tuple(sorted(both, key=lambda key: (-both[key], key))[:200])))
    return TableEncoding(tuple(found), tuple(categories))


def _held_numbers(column: pa.Array) -> bool:
    if not is_text(column):
        return numbers.is_typed(column) and column.type != pa.bool_()
    cells = numerals.filled(column.unique()).drop_null().to_pylist()
    return all(re.match(numerals.PLAIN, cell.replace(",", ".")) for cell in cells)


def _skipped(name: str, values: numbers.Values) -> bool:
    count = len(np.unique(values))
    distinct = count == len(values) > 20 and (values == np.round(values)).all()
    like_id = distinct and (ID_NAME.fullmatch(name) or (np.diff(values) > 0).all() or np.ptp(values) < 10 * count)
    return count == 1 or bool(like_id)


def _number(name: str, values: numbers.Values) -> NumberColumn:
    filled = values[~np.isnan(values)]
    low, median, high = np.quantile(filled, [0.1, 0.5, 0.9]) if len(filled) else (0, 0, 1)
    return NumberColumn(name, float(median), float((high - low) / 2.56 or filled.std() or 1), len(filled) < len(values))

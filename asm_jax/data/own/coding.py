"""Read classes and attribute values in the terms of a grid of groups that is already fixed."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Int

from asm_jax.data.files.table import Table
from asm_jax.data.kinds.numerals import NO_NUMBER
from asm_jax.data.names import exact_key, some, value_key
from asm_jax.data.own.assembly import JOINER
from asm_jax.data.own.labels import Labels
from asm_jax.data.own.ranges import Ranges
from asm_jax.data.sets import UNKNOWN, Groups

FOREIGN = -2
"""A value that is neither blank nor in the grid."""
BLANKS = {*NO_NUMBER, "-1"}
"""Unless the grid has such a value. scikit-learn marks an unlabelled row with -1."""


def _coder(known: Sequence[Any]) -> Callable[[Sequence[Any]], int]:
    """From a row's cells to a position. The exact spelling decides between values that are otherwise alike."""

    def spelled(cells: Sequence[Any], key: Callable[[object], str]) -> tuple[str, ...]:
        return tuple(key(part) for cell in cells for part in (cell.split(JOINER) if isinstance(cell, str) else [cell]))

    codes = {key: {spelled([value], key): code for code, value in enumerate(known)} for key in (exact_key, value_key)}

    def code(cells: Sequence[Any]) -> int:
        found = (of_key.get(spelled(cells, key)) for key, of_key in codes.items())
        otherwise = UNKNOWN if BLANKS & set(map(value_key, cells)) else FOREIGN
        return next((one for one in found if one is not None), otherwise)

    return code


def any_classes(groups: Groups, table: Table, name: str) -> Int[np.ndarray, " rows"]:
    """`UNKNOWN` where a cell is blank, and `FOREIGN` for a new value."""
    values, positions = table.distinct(name)
    code = _coder(groups.classes)
    return np.array([code([value]) for value in values], int)[positions]


def classes(groups: Groups, table: Table, name: str) -> Int[np.ndarray, " rows"]:
    """A new value is refused."""
    codes = any_classes(groups, table, name)
    if (foreign := codes == FOREIGN).any():
        problem = f"is none of the classes: {some(groups.classes, 20)}. Correct it, or leave it blank."
        raise table.refuse(name, int(foreign.argmax()), problem)
    return codes


def attributes(groups: Groups, table: Table, names: Sequence[str]) -> Int[np.ndarray, " rows"]:
    """`UNKNOWN` where a cell is blank or the table has none of the columns, and `FOREIGN` for a new value."""
    if not any(name in table for name in names):
        return np.full(len(table), UNKNOWN)
    columns = []
    for place, name in enumerate(names):
        values, positions = table.distinct(name)
        parts = (value.split(JOINER) for value in groups.attributes)
        if ranges := Ranges.named([own[place] for own in parts if len(own) == len(names)]):
            values = _in_ranges(Labels(table.origin, name, values, positions, table=table), ranges)
        columns.append((values, positions))
    sizes = [len(values) for values, _ in columns]
    joint, rows = np.unique(np.ravel_multi_index([positions for _, positions in columns], sizes), return_inverse=True)
    cells = ([values[i] for i in own] for (values, _), own in zip(columns, np.unravel_index(joint, sizes), strict=True))
    return np.array(list(map(_coder(groups.attributes), zip(*cells, strict=True))), int)[rows]


def _in_ranges(column: Labels, ranges: Ranges) -> list[Any]:
    """A cell may hold a measurement, or the name of its range."""
    named = set(map(value_key, ranges.names))
    measured = replace(column, values=[None if value_key(value) in named else value for value in column.values])
    names = [*ranges.names, None]
    return [names[position] or value for position, value in zip(ranges.holding(measured), column.values, strict=True)]

"""Read a column's cells as numbers or as categories."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Float, Int

from asm_jax.data.files.table_files import Table

NOT_AVAILABLE = ("na", "n/a", "#n/a", "nan", "null", "?", "<na>")
NO_NUMBER = ("", "-", ".", "none", *NOT_AVAILABLE)
NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
NUMBER_LIKE = (
    r"^[-+\x{2212}(]?[\p{Sc}\s\x{a0}]*[-+\x{2212}]?"
    r"[\d.,'\x{2019}\s\x{a0}\x{202f}]*\d\.?(e[-+]?\d+)?"
    r"[\s\x{a0}]*[%\p{Sc})-]?$"
)
"""Also with a currency, a percent sign or grouped digits: a number to a person, so never quietly a category."""


def is_text(column: pa.Array) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def is_numeric(column: pa.Array) -> bool:
    return pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or pa.types.is_decimal(column.type)


def distinct(table: Table, name: str) -> tuple[list[Any], Int[np.ndarray, " rows"]]:
    """The column's values, and each row's position among them."""
    column = table[name]
    if pa.types.is_nested(column.type):
        raise table.refuse(name, 0, "is a list or a record. Give each of its values a column, or ignore the column.")
    if pa.types.is_dictionary(column.type) or pa.types.is_null(column.type):
        column = column.cast(getattr(column.type, "value_type", pa.string()))
    encoded = column.dictionary_encode(null_encoding="encode")
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def filled_text(column: pa.Array) -> pa.Array:
    """Trimmed and in lower case, with null wherever a number would be blank."""
    text = pc.utf8_lower(pc.utf8_trim_whitespace(column.cast(pa.string())))
    return pc.if_else(pc.is_in(text, pa.array(NO_NUMBER)), None, text)


def numbers(table: Table, name: str) -> Float[np.ndarray, " rows"]:
    """NaN where blank."""
    column = table[name]
    if not (is_numeric(column) or pa.types.is_boolean(column.type)):
        column = _parse(table, name)
    values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if (huge := np.abs(values) > 1e150).any():
        raise table.refuse(name, int(huge.argmax()), "is infinite or too large. Replace it, or leave the cell blank.")
    return values


def _parse(table: Table, name: str) -> pa.Array:
    if not table.semicolons:
        try:
            return table[name].cast(pa.float64()) if is_text(table[name]) else _parse_carefully(table, name)
        except pa.ArrowInvalid:
            pass  # blanks, spaces or decimal commas
    return _parse_carefully(table, name)


def _parse_carefully(table: Table, name: str) -> pa.Array:
    text = filled_text(table[name])
    grouping = "." if table.semicolons else ","
    marked = pc.match_substring(text, grouping)
    could_be_thousands = pc.match_substring_regex(text, rf"^[-+]?[1-9]\d{{0,2}}[{grouping}]\d{{3}}$")
    if pc.any(marked).as_py() and pc.sum(marked) == pc.sum(could_be_thousands):
        problem = "could be thousands or a decimal. Save the numbers without grouped digits, and with a decimal point."
        raise table.refuse(name, pc.index(marked, True).as_py(), problem)
    pointed = pc.replace_substring(text, ",", ".")
    if (wrong := pc.index(pc.match_substring_regex(pointed, NUMBER), False).as_py()) >= 0:
        raise table.refuse(name, wrong, "is not a plain number. Correct it, or list the column as categorical.")
    if (
        pc.any(pc.match_substring(text, ".")).as_py()
        and (comma := pc.index(pc.match_substring(text, ","), True).as_py()) >= 0
    ):
        raise table.refuse(name, comma, "has a comma, but other numbers in the column have a point.")
    return pointed.cast(pa.float64())

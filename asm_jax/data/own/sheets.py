"""The sheet that `suggest` writes and a person fills in, as it comes back from a spreadsheet."""

import contextlib
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Float, Int

from asm_jax.data.files import table_files
from asm_jax.data.files.table import UNSTATED, Conventions, Table, is_text
from asm_jax.data.kinds import numbers
from asm_jax.data.kinds.numerals import PLAIN
from asm_jax.data.names import name_key
from asm_jax.errors import UserError

ROW = "row_under_header"
"""In the file that the row was drawn from, counted from 1."""
WEIGHT = "suggestion_weight"
"""How many of that file's rows it stands for."""
FORMULA = r"(\s*[-+=@](?s:.)|[\t\r])"


def inert(cells: pa.Array) -> pa.Array:
    """Text for a spreadsheet: an apostrophe goes before anything that it would run as a formula.

    A negative number is none, whatever its decimal mark.
    """
    text = cells.cast(pa.string())
    formula = pc.and_not(
        pc.match_substring_regex(text, f"^{FORMULA}"),
        pc.match_substring_regex(pc.replace_substring(text, ",", ""), PLAIN, ignore_case=True),
    )
    return pc.if_else(formula, pc.binary_join_element_wise("'", text, ""), text)


def as_drawn(table: Table) -> Table:
    """A sheet without the apostrophes of `inert`, and with its own columns' names. Other tables stay as they are."""
    names = [key if (key := name_key(name).replace(" ", "_")) in (ROW, WEIGHT) else name for name in table.names]
    if ROW not in names and WEIGHT not in names:
        return table

    def bare(cells: pa.Array) -> pa.Array:
        return pc.replace_substring_regex(cells, f"^'{FORMULA}", r"\1") if is_text(cells) else cells

    columns = [bare(table.column(position)) for position in range(len(table.names))]
    sheet = replace(table, arrow=pa.table(columns, bare(pa.array(names)).to_pylist()))
    # As text, the weights would pass for a sign of the decimal mark in the user's columns.
    with contextlib.suppress(UserError):  # for `weights` to report
        values = pa.array(numbers.read(sheet, WEIGHT).values, from_pandas=True)
        sheet = replace(sheet, arrow=sheet.arrow.set_column(sheet.position(WEIGHT), WEIGHT, values))
    return sheet


def read(path: Path, expected: Collection[str], conventions: Conventions = UNSTATED) -> Table:
    return as_drawn(table_files.read(path, expected, conventions))


def row_numbers(table: Table) -> Int[np.ndarray, " rows"]:
    """A sheet's rows in the file that they were drawn from, and 0 where blank; any other table's own."""
    return np.nan_to_num(numbers.read(table, ROW).values).astype(int) if ROW in table else table.row_numbers


def weights(table: Table, name: str = "") -> Float[np.ndarray, " rows"] | None:
    """From the named column, or else a sheet's own."""
    if not (name or WEIGHT in table):
        if ROW in table:
            raise UserError(
                f"{table.origin} has lost its column {WEIGHT}, without which suggested rows give wrong figures. "
                "Copy it back, or draw the sheet again with the same --seed."
            )
        return None
    values = numbers.read(table, name or WEIGHT).values
    if not (fine := values >= 0).all():
        problem = "is no weight. Every row needs one of 0 or more; score rows that were not drawn on their own."
        raise table.refuse(name or WEIGHT, int(fine.argmin()), problem)
    return values

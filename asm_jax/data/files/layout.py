"""Tell a sheet's data from what people put around it: titles above, and empty rows and totals below."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool

from asm_jax.data.files.table import Table, first_true, is_text, joined
from asm_jax.data.kinds import numbers, numerals
from asm_jax.data.names import name_key, value_key
from asm_jax.errors import UserError

FORMATS = "Parquet, a workbook, JSON Lines, or CSV in UTF-8, Windows-1252 or UTF-16 with a byte-order mark"
HEADER_WITHIN = 20
TOTAL = re.compile(r"((grand|overall) )?(totals?|sum)( *:)?")
FEWEST_ADDENDS = 3


def header(rows: Sequence[Sequence[object]], expected: Collection[str]) -> tuple[tuple[int, int, int], int]:
    """How well the likeliest header fits, and its position: the first of the rows with most of the expected names."""
    keys = set(map(name_key, expected))
    found = [{name_key(str(cell)) for cell in row} for row in rows[:HEADER_WITHIN]]
    return max(((len(keys & names), len(names - {""}), -position), position) for position, names in enumerate(found))


def _unless_spaces(text: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(pc.utf8_trim_whitespace(text), ""), None, text)


def empty_rows(table: Table, filled: Callable[[pa.Array], pa.Array] = _unless_spaces) -> Bool[np.ndarray, " rows"]:
    """``filled`` puts a null in place of any text that counts as blank."""
    empty = np.ones(len(table), bool)
    for column in map(table.column, range(len(table.names))):
        empty &= (filled(column) if is_text(column) else column).is_null().to_numpy(zero_copy_only=False)
        if not empty.any():
            break
    return empty


def trimmed(pieces: Iterable[Table]) -> Iterator[Table]:
    """The same rows, but for empty ones and totals at the very end. The last piece with data is held until then."""
    held: list[Table] = []
    whole = True
    for piece in pieces:
        _refuse_second_header(piece)
        if held and not empty_rows(piece).all():
            yield from held
            held, whole = [], False
        held.append(piece)
    last = _without_empty_end(joined(held))
    if len(last) and _is_totals(last, whole):
        notice = f"The last row of {last.origin} holds totals, and is left out."
        last = replace(_without_empty_end(_head(last, len(last) - 1)), notices=(notice,))
    yield last


def _head(table: Table, count: int) -> Table:
    return replace(table, arrow=table.arrow[:count], lines=table.row_numbers[:count])


def _without_empty_end(table: Table) -> Table:
    return _head(table, np.flatnonzero(~empty_rows(table)).max(initial=-1) + 1)


def _refuse_second_header(table: Table) -> None:
    named = [position for position, name in enumerate(table.names) if name and not name[0].isdigit()][-3:]
    if len(named) > 1 and all(is_text(table.column(position)) for position in named):
        same = pa.repeat(True, len(table))
        for position in named:
            same = pc.and_(same, pc.equal(table.column(position), table.arrow.column_names[position]))
        if (row := first_true(same)) is not None:
            raise UserError(f"{table.origin}, row {table.row_numbers[row]} repeats the header. Remove it.")


def _is_totals(table: Table, whole: bool) -> bool:
    """Whether the last row says so and looks it, or has just one word and every number is its column's sum."""
    last = {name: value_key(table.column(position)[-1].as_py()) for position, name in enumerate(table.names)}
    words = [cell for cell in last.values() if cell not in numerals.NO_NUMBER and not re.search(r"\d", cell)]
    if len(words) > 1 or len(table) <= FEWEST_ADDENDS:
        return False
    labelled = bool(words and TOTAL.fullmatch(words[0]))
    if not whole:
        return labelled and "" in last.values()
    sums = []
    for name in (name for name, cell in last.items() if name and re.search(r"\d", cell)):
        try:
            *above, total = values = numbers.read(table, name).values
        except UserError:
            continue
        if not np.isclose(total, np.nansum(above), rtol=1e-4):
            if not labelled:
                return False
        elif np.count_nonzero(np.nan_to_num(values)) > FEWEST_ADDENDS and abs(total) > np.nanmax(np.abs(above)):
            sums.append(name)
    if not labelled:
        return len(sums) > 1
    column = next(name for name, cell in last.items() if cell == words[0])
    return bool(sums) or ("" in last.values() and list(map(value_key, table[column].to_pylist())).count(words[0]) == 1)

"""The one form that every container of rows takes: named Arrow columns of plain types."""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Int

from asm_jax.data.names import name_key
from asm_jax.errors import UserError


@dataclass(frozen=True)
class Conventions:
    """What the user has said about files that do not show it themselves."""

    decimal: str = ""
    day_first: bool | None = None


UNSTATED = Conventions()


@dataclass(frozen=True)
class Table:
    """Columns are found by their exact name, or else whatever its letter case and spacing."""

    arrow: pa.Table
    origin: str
    lines: Int[np.ndarray, " rows"] | None = None
    """Each row's number under the header, counting empty lines. By default 1, 2, 3 and so on."""
    delimiter: str = ""
    conventions: Conventions = UNSTATED
    notices: tuple[str, ...] = ()
    omits_blanks: bool = False
    """Whether a column may be absent just because it is blank in these rows, as in JSON."""
    sampled_from: int = 0
    """The number of rows in the file, if these are a random few."""
    part_of: "Table | None" = None
    """The table whose other columns show how numbers are written, if this has only one of them."""
    memo: dict[str, Any] = field(default_factory=dict, init=False, repr=False)
    """For what a kind of column has learnt about the whole table."""

    def __len__(self) -> int:
        return self.arrow.num_rows

    @cached_property
    def names(self) -> list[str]:
        return [name.strip() for name in self.arrow.column_names]

    @property
    def row_numbers(self) -> Int[np.ndarray, " rows"]:
        return np.arange(1, len(self) + 1) if self.lines is None else self.lines

    def row_names(self, column: str) -> pa.Array:
        """What the user calls the rows: by this column, if one is named, or else by their numbers."""
        return self[column].cast(pa.string()).fill_null("") if column else pa.array(self.row_numbers)

    @cached_property
    def _by_key(self) -> dict[str, list[int]]:
        positions = defaultdict(list)
        for position, name in enumerate(self.names):
            positions[name_key(name)].append(position)
        return dict(positions)

    def __contains__(self, name: str) -> bool:
        return name_key(name) in self._by_key

    def position(self, name: str) -> int:
        if name not in self:
            near = difflib.get_close_matches(name, self.names, n=1, cutoff=0)
            raise UserError(
                f"{self.origin} has no column {name!r}." + (f" The nearest is {near[0]!r}." if near else "")
            )
        alike = self._by_key[name_key(name)]
        found = [position for position in alike if self.names[position] == name.strip()] or alike
        if len(found) > 1:
            raise UserError(f"{self.origin} has two columns named {self.names[found[1]]!r}. Rename one.")
        return found[0]

    def __getitem__(self, name: str) -> pa.Array:
        return self.column(self.position(name))

    def column(self, position: int) -> pa.Array:
        column = self.arrow.column(position)
        return plain(column.chunk(0) if column.num_chunks == 1 else column.combine_chunks())

    def distinct(self, name: str) -> tuple[list[Any], Int[np.ndarray, " rows"]]:
        """The column's values, and each row's position among them."""
        column = self[name]
        if pa.types.is_nested(column.type):
            raise self.refuse(name, 0, "is a list or a record. Give each of its values a column, or ignore the column.")
        encoded = column.dictionary_encode(null_encoding="encode")
        values = encoded.dictionary
        if pa.types.is_float32(values.type):  # by way of text, 0.1 stays 0.1
            values = values.cast(pa.string()).cast(pa.float64())
        return values.to_pylist(), encoded.indices.to_numpy()

    def take(self, positions: Int[np.ndarray, " chosen"]) -> "Table":
        columns = [self.column(position).take(positions) for position in range(len(self.names))]
        return replace(self, arrow=pa.table(columns, self.names), lines=self.row_numbers[positions])

    def only(self, name: str, cells: pa.Array, positions: Int[np.ndarray, " chosen"]) -> "Table":
        """Some cells of one column, from these rows."""
        return replace(self, arrow=pa.table({name: cells}), lines=self.row_numbers[positions], part_of=self)

    def with_blanks(self, names: Iterable[str]) -> "Table":
        """With a blank column for each of these that it lacks."""
        table = self
        for name in (name for name in names if name not in table):
            table = replace(table, arrow=table.arrow.append_column(name, pa.nulls(len(table))))
        return table

    def sample(self, most: int) -> "Table":
        return self.take(np.arange(0, len(self), len(self) // most + 1))

    def refuse(self, name: str, position: int, problem: str) -> UserError:
        value = repr(self[name][position].as_py())[:80]
        return UserError(f"{self.origin}, row {self.row_numbers[position]}, column {name!r}: {value} {problem}")


def plain(column: pa.Array) -> pa.Array:
    """Without the ways of storing a value that do not change it. All text is of the type ``string``."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return plain(column.dictionary).take(column.indices)
    if isinstance(kind, pa.BaseExtensionType):
        return from_values(column.to_pandas() if kind.extension_name.startswith("pandas") else column.to_pylist())
    if pa.types.is_float16(kind):
        return column.cast(pa.float32())
    if pa.types.is_large_string(kind) or pa.types.is_string_view(kind) or pa.types.is_null(kind):
        return column.cast(pa.string())
    if "binary" in str(kind) and not pa.types.is_nested(kind):
        values = column.to_pylist()
        readable = all(value.decode(errors="surrogateescape").isprintable() for value in values if value)
        return pa.array([value and (value.decode() if readable else value.hex()) for value in values], pa.string())
    return column


def is_text(column: pa.Array) -> bool:
    return pa.types.is_string(column.type)


def first_true(marks: pa.Array) -> int | None:
    return position if (position := pc.index(marks, True).as_py()) >= 0 else None


def from_values(values: Any) -> pa.Array:
    """A list, an array or a pandas column. Mixed types, and those that Arrow lacks, become their text in a file."""
    import pandas as pd

    column = pd.Series(
        values,
        dtype=object
        if isinstance(values, list) or (values.dtype.kind in "OU" and isinstance(values, np.ndarray))
        else None,
    )
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy()
        return from_values(column.cat.categories).take(pa.array(codes, mask=codes < 0))
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    kinds = set(map(type, column.dropna())) if column.dtype == object else set()
    if len(kinds) < 2 or kinds == {int, float}:
        try:
            converted = pa.array(column, from_pandas=True)
            if not isinstance(converted.type, pa.BaseExtensionType):
                return plain(converted.combine_chunks() if isinstance(converted, pa.ChunkedArray) else converted)
        except (pa.ArrowException, OverflowError, UnicodeError):
            pass
    texts = [str(value).encode(errors="replace") for value in column]  # half of an emoji is no UTF-8
    return pa.array(texts, pa.string(), mask=column.isna().to_numpy())


def table_of(columns: Mapping[str, pa.Array], origin: str) -> Table:
    return Table(pa.table(columns), origin)


def from_frame(frame: Any, origin: str) -> Table:
    """A DataFrame of pandas, or of any library that speaks Arrow."""
    if not hasattr(frame, "iloc"):
        return Table(pa.table(frame), origin)
    return Table(pa.table([from_values(column) for _, column in frame.items()], list(map(str, frame.columns))), origin)


def joined(parts: Sequence[Table]) -> Table:
    """Pieces of one file. A column that some lack is blank there, and one whose types cannot be united is text."""
    tables = [part.arrow for part in parts]
    if any(table.schema != tables[0].schema for table in tables):
        names = list(dict.fromkeys(name for part in parts for name in part.names))
        tables = [pa.table([_united(parts, name) for name in names], names)]
    return replace(parts[0], arrow=pa.concat_tables(tables), lines=np.concatenate([part.row_numbers for part in parts]))


def _united(parts: Sequence[Table], name: str) -> pa.ChunkedArray:
    pieces = [part[name] if name in part.names else pa.nulls(len(part)) for part in parts]
    tables = [pa.table([pa.nulls(len(piece)) if piece.null_count == len(piece) else piece], [name]) for piece in pieces]
    try:
        return pa.concat_tables(tables, promote_options="permissive")[0]
    except pa.ArrowException:
        return pa.chunked_array([piece.cast(pa.string()) for piece in pieces])

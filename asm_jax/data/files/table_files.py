"""Read a file of any format as a `Table`, whole or in pieces."""

import itertools
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from asm_jax.data.files import delimited, layout
from asm_jax.data.files.table import UNSTATED, Conventions, Table, from_values, joined
from asm_jax.data.kinds import numerals, vectors
from asm_jax.data.names import name_key, some
from asm_jax.errors import UserError

PARQUET = (".parquet", ".pq", ".parq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON_LINES = (".jsonl", ".ndjson", ".json")
COMPRESSED = (".gz", ".gzip", ".bz2", ".zst", ".xz", ".zip", ".snappy")
ARRAY = ".npy"
PIECE_ROWS = 2**16
PARQUET_BUFFER = 2**18
"""In bytes a column. Without one, a whole row group is held, which may be the whole file."""
DAMAGE = (pa.ArrowException, OSError, EOFError, UnicodeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


def read(path: Path, expected: Collection[str], conventions: Conventions = UNSTATED) -> Table:
    """A whole file, without its empty rows."""
    path, array = _with_array(path)
    return _whole(list(_pieces(path, expected, None)), path, array, conventions)


def read_if_short(path: Path, expected: Collection[str], conventions: Conventions, most: int) -> Table | None:
    """None as soon as there are more rows, unless the file is a workbook, which cannot stream."""
    path, array = _with_array(path)
    parts = []
    for part in _pieces(path, expected, None):
        parts.append(part)
        if sum(map(len, parts)) > most and path.suffix.lower() not in WORKBOOKS:
            return None
    return _whole(parts, path, array, conventions)


def _whole(parts: list[Table], path: Path, array: Path | None, conventions: Conventions) -> Table:
    table = replace(joined(parts), conventions=conventions)
    (table,) = _beside(layout.trimmed([table]) if _is_sheet(path) else [table], array)
    if (empty := layout.empty_rows(table, numerals.filled)).all():
        raise UserError(f"{path} is empty: it has a header and no rows.")
    return table.take(np.flatnonzero(~empty)) if empty.any() else table


def pieces(
    path: Path, wanted: Collection[str], conventions: Conventions = UNSTATED, whole: bool = False
) -> Iterator[Table]:
    """At least one piece, with the wanted columns, or all if ``whole``. Empty rows among the others are kept."""
    path, array = _with_array(path)
    parts = (replace(part, conventions=conventions) for part in _pieces(path, wanted, None if whole else wanted))
    return _beside(layout.trimmed(parts) if _is_sheet(path) else parts, array)


def _with_array(path: Path) -> tuple[Path, Path | None]:
    """``labels.csv,vectors.npy`` is a table with one more column."""
    table, comma, array = str(path).rpartition(",")
    joins = comma and path.suffix.lower() == ARRAY and not path.exists()
    return (Path(table), Path(array).expanduser()) if joins else (path, None)


def _beside(tables: Iterable[Table], path: Path | None) -> Iterator[Table]:
    if path is None:
        yield from tables
        return
    array, done = _array(path), 0
    for table in tables:
        if (done := done + len(table)) <= len(array):
            column = vectors.as_column(array[done - len(table) : done])
            yield replace(table, arrow=table.arrow.append_column(vectors.NAME, column))
    if done != len(array):
        raise UserError(f"{path} has {len(array):,} rows, but the table beside it has {done:,}.")


def _array(path: Path) -> np.ndarray:
    try:
        array = np.load(path, mmap_mode="r")
    except (OSError, ValueError, EOFError) as error:
        raise UserError(f"Cannot read {path} as a NumPy array of numbers: {error}") from error
    if array.ndim != 2 or not array.size or array.dtype.kind not in "biuf":
        raise UserError(f"{path} must hold a row of numbers for each vector; it is {array.shape} of {array.dtype}.")
    return array


def _format(path: Path) -> str:
    """The suffix before any of a compression."""
    return (Path(path.stem) if path.suffix.lower() in COMPRESSED else path).suffix.lower()


def _is_parquet(path: Path) -> bool:
    return path.is_dir() or _format(path) in PARQUET


def _is_json(path: Path) -> bool:
    return _format(path) in JSON_LINES


def _is_sheet(path: Path) -> bool:
    return not (_is_parquet(path) or path.suffix.lower() == ARRAY or _is_json(path))


def _pieces(path: Path, expected: Collection[str], wanted: Collection[str] | None) -> Iterator[Table]:
    """A sheet's header is the row that has most of the ``expected`` names."""
    if not path.exists():
        raise UserError(f"There is no file {path}.")
    try:
        if path.suffix.lower() in WORKBOOKS:
            yield _workbook(path, expected)
        elif _is_sheet(path):
            yield from delimited.pieces(path, expected)
        else:
            first = 1
            for arrow in _batches(path, wanted):
                yield Table(
                    arrow, str(path), np.arange(first, first := first + len(arrow)), omits_blanks=_is_json(path)
                )
    except DAMAGE as error:
        raise UserError(f"Cannot read {path}: {str(error)[:300].rstrip('.')}. A table is {layout.FORMATS}.") from error


def _batches(path: Path, wanted: Collection[str] | None) -> Iterator[pa.Table]:
    if path.suffix.lower() == ARRAY:
        array = _array(path)
        starts = range(0, len(array), PIECE_ROWS // 8)
        return (pa.table({vectors.NAME: vectors.as_column(array[start:][: starts.step])}) for start in starts)
    return _parquet(path, wanted) if _is_parquet(path) else _records(path)


def _parquet(path: Path, wanted: Collection[str] | None) -> Iterator[pa.Table]:
    from pyarrow.parquet import ParquetFile, read_schema

    for part, constants in _parts(path) if path.is_dir() else [(str(path), {})]:
        if any(b"pandas." in b"".join((field.metadata or {}).values()) for field in read_schema(part)):
            import pandas.core.arrays.arrow.extension_types  # noqa: F401  # or a period would be a bare number
        with ParquetFile(part, pre_buffer=False, buffer_size=PARQUET_BUFFER) as file:
            keys, names = set(map(name_key, wanted or ())), file.schema_arrow.names
            # With a column absent, all are kept, so that the error can suggest the nearest.
            complete = wanted and keys <= set(map(name_key, [*names, *constants]))
            columns = [name for name in names if name_key(name) in keys] if complete else None
            batches = (pa.table(batch) for batch in file.iter_batches(PIECE_ROWS, columns=columns))
            for table in batches if file.metadata.num_rows else [file.schema_arrow.empty_table()]:
                for name in constants.keys() - set(names):
                    table = table.append_column(name, pa.repeat(constants[name], len(table)))
                yield table


def _parts(folder: Path) -> list[tuple[str, dict[str, object]]]:
    """The files, with part 2 before part 10, and the columns that folders such as ``year=2024`` stand for."""
    import pyarrow.dataset as ds

    if (folder / "_delta_log").exists():
        raise UserError(f"{folder} is a Delta table, whose files include deleted rows. Export it as plain Parquet.")
    fragments = ds.dataset(folder, format="parquet", partitioning="hive").get_fragments()
    parts = [(fragment.path, ds.get_partition_keys(fragment.partition_expression)) for fragment in fragments]
    if not parts:
        raise UserError(f"{folder} is empty: it has no Parquet files.")
    return sorted(parts, key=lambda part: re.sub(r"\d+", lambda number: number[0].zfill(20), part[0]))


def _records(path: Path) -> Iterator[pa.Table]:
    names: dict[str, None] = {}
    with delimited.open_text(path) as file:
        first = file.readline()
        whole = first.lstrip().startswith("[")  # one array of objects
        lines = (
            (n, line)
            for n, line in enumerate(itertools.chain([first + file.read() if whole else first], file), 1)
            if line.strip()
        )
        while records := [row for line in itertools.islice(lines, PIECE_ROWS) for row in _objects(path, *line)]:
            names |= dict.fromkeys(itertools.chain.from_iterable(records))
            yield pa.table({name: from_values([record.get(name) for record in records]) for name in names})
    if not names:
        raise UserError(f"{path} is empty.")


def _objects(path: Path, number: int, line: str) -> list[dict[str, object]]:
    try:
        parsed = json.loads(line)
    except ValueError:
        parsed = None
    objects = parsed if isinstance(parsed, list) else [parsed]
    if not all(isinstance(one, dict) for one in objects):
        raise UserError(f"{path}, line {number} is not a whole JSON object. JSON Lines has one on each line.")
    return objects


def _workbook(path: Path, expected: Collection[str]) -> Table:
    """The one sheet that has the most of the expected columns."""
    from python_calamine import CalamineError, load_workbook

    try:
        with load_workbook(path) as book:
            sheets = {name: _cells(book, name, path.suffix.lower() != ".ods") for name in book.sheet_names}
    except CalamineError as error:
        raise UserError(f"Cannot read {path} as a workbook: {error}.") from error
    headers = {name: layout.header(rows, expected) for name, rows in sheets.items() if rows}
    if not headers:
        raise UserError(f"{path} is empty.")
    most = max(fit[0] for fit, _ in headers.values())
    best, *others = (name for name, (fit, _) in headers.items() if fit[0] == most)
    if others and most:
        raise UserError(f"{path} has the table on several sheets: {some([best, *others])}. Save one on its own.")
    columns = [list(map(_cell, column)) for column in zip(*sheets[best][headers[best][1] :], strict=True)]
    names = ["" if column[0] is None else str(column[0]) for column in columns]
    return Table(pa.table([from_values(column[1:]) for column in columns], names), str(path))


def _cells(book: Any, name: str, merges: bool) -> list[list[object]]:
    """A cell that is merged over several rows belongs to each."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _cell(value: object) -> object:
    """Workbooks keep every number as a float, and a blank as empty text."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return None if value == "" else value

"""Read CSV, TSV and Parquet files in pieces. Text files give every cell as text."""

import csv
import difflib
import io
import itertools
import lzma
import zipfile
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from asm_jax.data.names import name_key
from asm_jax.errors import UserError

DELIMITERS = ",;\t|"
HEADER_WITHIN = 20
PIECE_BYTES, PIECE_ROWS = 2**23, 2**16


@dataclass(frozen=True)
class Table:
    """Columns are found by name, whatever its letter case and spacing."""

    cells: pa.Table
    origin: str
    semicolons: bool = False
    """Such files come from places that write a comma in 1,5 and a point in 1.500."""
    first_row: int = 1

    def __len__(self) -> int:
        return self.cells.num_rows

    def __post_init__(self) -> None:
        positions: dict[str, int] = {}
        for position, name in enumerate(self.cells.column_names):
            if positions.setdefault(name_key(name), position) != position and name_key(name):
                raise UserError(f"{self.origin} has two columns named {name.strip()!r}. Rename one.")
        object.__setattr__(self, "_positions", positions)

    @property
    def names(self) -> list[str]:
        return [name.strip() for name in self.cells.column_names]

    def __contains__(self, name: str) -> bool:
        return name_key(name) in vars(self)["_positions"]

    def __getitem__(self, name: str) -> pa.Array:
        if name not in self:
            near = difflib.get_close_matches(name, self.names, n=1, cutoff=0)
            raise UserError(
                f"{self.origin} has no column {name!r}." + (f" The nearest is {near[0]!r}." if near else "")
            )
        return self.cells.column(vars(self)["_positions"][name_key(name)]).combine_chunks()

    def refuse(self, name: str, position: int, problem: str) -> UserError:
        value = self[name][position].as_py()
        return UserError(f"{self.origin}, row {self.first_row + position}, column {name!r}: {value!r} {problem}")


def from_frame(frame: Any, origin: str) -> Table:
    """A pandas DataFrame. A column that mixes types is read as text, as it would be from a file."""

    def convert(column: Any) -> pa.Array:
        try:
            return pa.array(column, from_pandas=True)
        except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError):
            return pa.array(column.astype("string"))

    return Table(pa.table([convert(column) for _, column in frame.items()], list(map(str, frame.columns))), origin)


def read(path: Path, expected: Collection[str]) -> Table:
    parts = list(pieces(path, expected))
    if not any(map(len, parts)):
        raise UserError(f"{path} is empty: it has a header and no rows.")
    return Table(pa.concat_tables(part.cells for part in parts), str(path), parts[0].semicolons)


def pieces(path: Path, expected: Collection[str], only_expected: bool = False) -> Iterator[Table]:
    """At least one piece. The header of a text file is the line that has most of the ``expected`` names."""
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    try:
        delimiter = ""
        if path.suffix.lower() in (".parquet", ".pq"):
            tables = _parquet(path, expected if only_expected else None)
        else:
            skipped, delimiter, names = _find_header(path, expected)
            tables = _text(path, skipped, delimiter, names)
        first_row = 1
        for cells in tables:
            yield Table(cells, str(path), delimiter == ";", first_row)
            first_row += cells.num_rows
    except (pa.ArrowException, OSError, EOFError, UnicodeError, csv.Error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise UserError(f"Cannot read {path} as Parquet or as UTF-8 CSV: {str(error)[:300]}") from error


def _parquet(path: Path, wanted: Collection[str] | None) -> Iterable[pa.Table]:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path, pre_buffer=False) as file:
        keys, names = set(map(name_key, wanted or ())), file.schema_arrow.names
        # With a column absent, all are kept, so that the error can suggest the nearest.
        columns = (
            [name for name in names if name_key(name) in keys] if wanted and keys <= set(map(name_key, names)) else None
        )
        if not file.metadata.num_rows:
            yield file.schema_arrow.empty_table()
        for batch in file.iter_batches(PIECE_ROWS, columns=columns):
            yield pa.Table.from_batches([batch])


def _open(path: Path) -> IO[bytes]:
    if path.suffix.lower() == ".zip":
        archive = zipfile.ZipFile(path)
        members = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(members) != 1:
            raise UserError(f"{path} holds {len(members)} files; it must hold one table.")
        return archive.open(members[0])
    return lzma.open(path) if path.suffix.lower() == ".xz" else pa.input_stream(path)


def _find_header(path: Path, expected: Collection[str]) -> tuple[int, str, list[str]]:
    with io.TextIOWrapper(_open(path), encoding="utf-8-sig", newline="") as file:
        lines = list(itertools.islice(file, HEADER_WITHIN))
    if not "".join(lines).strip():
        raise UserError(f"{path} is empty.")
    keys, candidates = set(map(name_key, expected)), []
    for delimiter in DELIMITERS:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        for names in reader:
            found = set(map(name_key, names))
            fit = len(keys & found), len(found - {""}), -reader.line_num
            candidates.append((fit, reader.line_num, delimiter, names))
    return max(candidates)[1:]


def _text(path: Path, skipped: int, delimiter: str, names: list[str]) -> Iterable[pa.Table]:
    def blank_line(row: Any) -> str:
        return "error" if row.text.strip(f" \t\x1a{delimiter}") else "skip"

    positions = list(map(str, range(len(names))))
    with _open(path) as file:
        # The header is read as a first row, so that a file without any other is no error.
        reader = pyarrow.csv.open_csv(
            file,
            pyarrow.csv.ReadOptions(
                skip_rows=skipped - 1 - "".join(names).count("\n"),
                column_names=positions,
                block_size=PIECE_BYTES,
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, invalid_row_handler=blank_line),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.string())),
        )
        for number, batch in enumerate(reader):
            cells = pa.Table.from_batches([batch]).slice(int(number == 0))
            yield _without_empty_rows(cells).rename_columns(names)


def _without_empty_rows(cells: pa.Table) -> pa.Table:
    empty = pa.repeat(True, cells.num_rows)
    for column in cells.columns:
        empty = pc.and_(empty, pc.equal(pc.utf8_trim_whitespace(column), ""))
        if not pc.any(empty).as_py():
            return cells
    return cells.filter(pc.invert(empty))

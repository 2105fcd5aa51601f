"""Read text that is separated by commas, semicolons, tabs or bars. Every cell is given as text."""

import csv
import io
import itertools
import lzma
import re
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from asm_jax.data.files import layout
from asm_jax.data.files.storage import HIDDEN
from asm_jax.data.files.table import Table
from asm_jax.errors import UserError

DELIMITERS = ",;\t|"
ENCODINGS = {"utf_8": "utf-8-sig", "utf_16": "utf-16", "cp1252": "cp1252"}
"""In order of preference, with the codec that drops a byte-order mark."""
PIECE_CHARACTERS = 2**23
LONGEST_CELL = 2**24
NUMERIC = re.compile(r"\W*\d[\d\W]*")


def _open_bytes(path: Path) -> IO[bytes]:
    if path.suffix.lower() == ".zip":
        archive = zipfile.ZipFile(path)
        members = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith(HIDDEN)]
        if len(members) != 1:
            raise UserError(f"{path} holds {len(members)} files; it must hold one table.")
        return archive.open(members[0])
    return lzma.open(path) if path.suffix.lower() == ".xz" else io.BufferedReader(pa.input_stream(path))


def open_text(path: Path) -> IO[str]:
    with _open_bytes(path) as file:
        # Only a part that is not ASCII says anything about the encoding.
        blocks = iter(lambda: file.read(2**20) + file.readline(), b"")
        sample = next((block for block in blocks if not block.isascii()), b"")
    codec = "utf-8"
    if sample:
        from charset_normalizer import from_bytes

        matches = from_bytes(sample + b" " * (len(sample) % 2), cp_isolation=list(ENCODINGS), threshold=np.inf)
        readable = {name for match in matches for name in match.could_be_from_charset}
        codec = next((ENCODINGS[name] for name in ENCODINGS if name in readable), codec)
    return io.TextIOWrapper(_open_bytes(path), codec, newline="")


def pieces(path: Path, expected: Collection[str]) -> Iterator[Table]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    with open_text(path) as file:
        lines = list(itertools.islice(file, layout.HEADER_WITHIN))
        if "\0" in "".join(lines[:1]):
            raise UserError(f"{path} is not a table in {layout.FORMATS}.")
        header_lines, delimiter, names = _header(lines, expected, path)
        lines, line, row = lines[header_lines:], header_lines + 1, 1
        while (lines := lines + file.readlines(PIECE_CHARACTERS)) or row == 1:
            if (columns := _one_row_a_line(lines, delimiter, len(names))) is not None:
                filled, used = np.ones(len(lines), bool), len(lines)
            else:
                columns, filled, used = _any_rows(lines, file, delimiter, len(names), f"{path}, line", line)
            yield Table(pa.table(columns, names), str(path), row + np.flatnonzero(filled), delimiter)
            lines, line, row = [], line + used, row + max(len(filled), 1)


def _header(lines: list[str], expected: Collection[str], path: Path) -> tuple[int, str, list[str]]:
    """The number of lines up to the header's end, the delimiter and the names."""
    if not "".join(lines).strip():
        raise UserError(f"{path} is empty.")
    candidates = []
    for delimiter in DELIMITERS:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        rows = [(names, reader.line_num) for names in reader]
        score, position = layout.header([names for names, _ in rows], expected)
        candidates.append((score, rows[position][1], delimiter, rows[position][0]))
    _, count, delimiter, names = max(candidates, key=lambda candidate: candidate[0])
    start = count - 1 - sum(len(re.findall("\r\n?|\n", name)) for name in names)
    if count - start > 1 and _swallows(lines[max(start, 0) : count], names, delimiter):
        raise UserError(f"{path}, line {max(start, 0) + 1}: a quote in the header is not closed.")
    return count, delimiter, names


def _one_row_a_line(lines: list[str], delimiter: str, width: int) -> list[pa.ChunkedArray] | None:
    """The usual case, which Arrow reads many times faster. None if any line is not exactly one row."""
    # A quote that is still open at the end swallows this added row, and so shows in the count.
    text = "".join(lines).rstrip("\r\n") + '\n""' + delimiter * (width - 1) + "\n"
    if ' "' in text and re.search(f'(?m)(?:^|[\r{re.escape(delimiter)}]) +"', text):
        return None  # Arrow would keep a quote that follows a space
    content, names = text.encode(), list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(content),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(content) + 1, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    return table[:-1].columns if len(table) == len(lines) + 1 else None


def _any_rows(
    lines: list[str], rest: IO[str], delimiter: str, width: int, place: str, first_line: int
) -> tuple[list[pa.Array], np.ndarray, int]:
    """Columns; whether each record is a row or an empty line; and how many lines that took, from ``rest`` too."""

    def remembered() -> Iterator[str]:
        for line in iter(rest.readline, ""):
            lines.append(line)
            yield line

    reader = csv.reader(itertools.chain(lines.copy(), remembered()), delimiter=delimiter, skipinitialspace=True)
    cells: list[str] = []
    filled = []
    while (start := reader.line_num) < len(lines):
        try:
            row = next(reader)
        except csv.Error:  # longer than any cell
            row = None
        if row is None or (reader.line_num > start + 1 and _swallows(lines[start : reader.line_num], row, delimiter)):
            raise UserError(
                f"{place} {first_line + start}: a quote opens here and is not closed before the next rows. Remove or "
                "close it. If this really is one cell of several lines, save the table as Parquet or as a workbook."
            )
        blank = not "".join(row).strip(" \t\x1a")
        if not blank and (len(row) < width or "".join(row[width:]).strip()):
            raise UserError(f"{place} {first_line + start}: the header has {width} cells, but this row has {len(row)}.")
        filled.append(not blank or len(row) > 1 or width == 1)
        if filled[-1]:
            cells += [""] * width if blank else row[:width]
    return [pa.array(cells[position::width], pa.string()) for position in range(width)], np.array(filled), len(lines)


def _swallows(lines: list[str], row: list[str], delimiter: str) -> bool:
    """Whether a record of several lines comes from a stray quote: it is malformed, or its lines are rows themselves."""
    tight = (re.sub(f'" +(?=[{re.escape(delimiter)}\r\n]|$)', '"', line) for line in lines)
    try:
        next(csv.reader(tight, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    if (width := len(row)) == 1:
        return False
    # Prose has commas too, but with a space after them, which this row's own delimiters may lack.
    spaced = next(csv.reader(lines, delimiter=delimiter)) != row
    split = [re.split(re.escape(delimiter) + ("" if spaced else "(?! )"), line) for line in lines if line.strip()]
    opened = next(position for position, cell in enumerate(row) if "\n" in cell or "\r" in cell)
    numeric = [i if i < opened else i - width for i, cell in enumerate(row) if i != opened and NUMERIC.fullmatch(cell)]
    if numeric:
        # Nor has it numbers where the row has them. The first line begins as the row does, and the last ends so.
        before, after = [i for i in numeric if i >= 0], [i for i in numeric if i < 0]
        telling = [after or before, *[numeric] * (len(split) - 2), before or after]
        alike = [
            len(cells) >= width and any(NUMERIC.fullmatch(cells[i]) for i in own)
            for cells, own in zip(split, telling, strict=False)
        ]
        return sum(alike) > len(split) / 2
    return len(split[0]) >= width and sum(len(cells) == width for cells in split[1:]) >= 0.8 * len(split[1:])

"""Stream inputs through a trained model into a CSV file."""

import functools
import itertools
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

import jax
import numpy as np
import pyarrow as pa
import pyarrow.csv
from jaxtyping import Int

from asm_jax.data.files import pictures, table_files
from asm_jax.data.files.delimited import DELIMITERS
from asm_jax.data.files.image_cache import CHUNK
from asm_jax.data.files.storage import replace_file, replacing
from asm_jax.data.files.table import UNSTATED, Conventions, Table
from asm_jax.data.kinds.images import ImageEncoding
from asm_jax.data.kinds.tables import TableEncoding
from asm_jax.data.names import name_key
from asm_jax.data.own.images import list_images
from asm_jax.data.own.sheets import inert
from asm_jax.data.reading import Reader
from asm_jax.errors import UserError
from asm_jax.models import importance
from asm_jax.models.pretrained.embedding_cache import Embedder
from asm_jax.models.rowwise import map_rows
from asm_jax.models.trained import TrainedModel

DEPENDS = "The model depends on it. To predict anyway, name it in {}."


@dataclass(frozen=True)
class Source:
    path: Path
    id_column: str = ""
    accepted: Sequence[str] = ()
    """Columns that are used even if they are nothing like training's."""
    conventions: Conventions = UNSTATED


class Piece(NamedTuple):
    encoded: np.ndarray
    copied: dict[str, pa.Array]
    lines: Int[np.ndarray, " rows"]


def reader(model: TrainedModel, encoding: TableEncoding) -> Reader:
    @functools.cache
    def measured() -> dict[str, float]:
        return model.importance or importance.of_columns(model.probabilities, encoding, importance.typical(encoding))

    return Reader(encoding, Embedder(model.sentences, remembers=False) if model.sentences else None, measured)


def write(model: TrainedModel, source: Source, output: Path, rates: str = "balanced") -> tuple[int, list[str]]:
    """Return the number of rows, and notices. If anything fails, an earlier output file is left as it was."""
    function, encoding = model.probability_function(rates), model.network.encoding
    labels = inert(pa.array([str(label) for label in model.groups.classes]))
    names = ["prediction", *(f"probability_{label}" for label in model.groups.classes)]
    if source.id_column in names:
        raise UserError(f"The ID column cannot be named {source.id_column!r}, like a column of the output.")
    notices: list[str] = []
    pieces = PIECES[encoding.kind](model, encoding, source, notices)
    _refuse_overwriting_data(output, source.path, list(encoding.columns) or ["path"])
    count = last_line = 0
    with replacing(output) as partial, partial.open("wb") as file:
        for number, (encoded, copied, lines) in enumerate(pieces):
            probabilities = map_rows(function, encoded)
            columns = [labels.take(probabilities.argmax(1)), *probabilities.T, *map(inert, copied.values())]
            table = pa.table(columns, inert(pa.array([*names, *copied])).to_pylist())
            if number == 0:
                pyarrow.csv.write_csv(table[:0], file)
            _write_rows(file, table, np.diff(lines, prepend=last_line) - 1)
            count, last_line = count + len(lines), lines.max(initial=last_line)
    if empty := last_line - count:
        notices.append(f"{source.path} has {empty:,} empty lines among its rows, and so has the output, to line up.")
    return count, notices


def _write_rows(file: IO[bytes], table: pa.Table, gaps: Int[np.ndarray, " rows"]) -> None:
    """The input's empty lines are repeated, so that rows line up whether a program shows them or skips them."""
    for start, stop in itertools.pairwise(sorted({0, *np.flatnonzero(gaps).tolist(), len(table)})):
        file.write(b"\n" * gaps[start])
        pyarrow.csv.write_csv(table[start:stop], file, pyarrow.csv.WriteOptions(include_header=False))


def _refuse_overwriting_data(output: Path, source: Path, inputs: list[str]) -> None:
    if output.suffix.lower() != ".csv" or output.is_dir():
        raise UserError(f"The output is a CSV file, so its name must end in .csv; {output} is not one.")
    if not output.is_file():
        return
    if source.exists() and output.samefile(source):
        raise UserError(f"The output would overwrite the input, {source}.")
    with output.open(errors="replace") as file:
        header, *rows = [line.lower() for line in itertools.islice(filter(str.strip, file), 3)] or [""]
    table = any(mark in line for mark in DELIMITERS for line in (header, *rows)) or name_key(header) in map(
        name_key, inputs
    )
    if rows and table and not re.match(r"\W*prediction\W+probability_", header):
        raise UserError(f"The output would overwrite {output}, which holds data and not predictions.")


def write_serving(model: TrainedModel, output: Path, rates: str) -> str:
    """Write a `jax.export` file, and beside it a note of the JAX that made it. Return a line for the user."""
    note = output.with_name(f"{output.name}.json")
    if output.is_dir() or (output.exists() and output.stat().st_size and not _is_export(output)):
        raise UserError(f"The output would overwrite {output}, which is not a serving file.")
    if note.exists() and b'"opens_in"' not in note.read_bytes():
        raise UserError(f"The note on the output would overwrite {note}.")
    opens_in = "a JAX at most three weeks older or six months newer"
    replace_file(output, model.serving_artefact(rates))
    replace_file(note, json.dumps({"jax": jax.__version__, "opens_in": opens_in}, indent=1).encode())
    return f"Wrote {output} with JAX {jax.__version__}. It opens in {opens_in}; keep the model, to export it again."


def _is_export(path: Path) -> bool:
    try:
        return jax.export.deserialize(bytearray(path.read_bytes())).fun_name != ""
    except Exception:  # flatbuffers raises whatever the bytes lead it to
        return False


def _copied(table: Table, name: str) -> pa.Array:
    if pa.types.is_nested((column := table[name]).type):
        raise table.refuse(name, 0, "is a list or a record, and so no ID.")
    return column


def _rows(model: TrainedModel, encoding: TableEncoding, source: Source, notices: list[str]) -> Iterator[Piece]:
    rows = reader(model, encoding)
    copied = [source.id_column] if source.id_column else []
    for table in table_files.pieces(source.path, encoding.columns + copied, source.conventions):
        yield Piece(rows.encode(table), {name: _copied(table, name) for name in copied}, table.row_numbers)
    rows.refuse_misfits(DEPENDS.format("--accept"), source.accepted)
    notices += rows.notices()


def _images(model: TrainedModel, encoding: ImageEncoding, source: Source, notices: list[str]) -> Iterator[Piece]:
    """A folder's order is not obvious, so each image's path is always copied."""
    listing = list_images(source.path, notices)
    pictures.refuse_other_range(encoding, listing.peaks(), str(source.path))
    copied, lines = {"path": pa.array(listing.names)}, listing.lines
    if source.id_column not in ("", "path"):
        copied[source.id_column] = _copied(table_files.read(source.path, ["path"]), source.id_column)
    for start in range(0, len(listing.names), CHUNK):
        chosen = slice(start, start + CHUNK)
        images = pictures.decode_all(listing.names[chosen], listing.read, encoding)
        yield Piece(images, {name: column[chosen] for name, column in copied.items()}, lines[chosen])


PIECES: dict[str, Callable[..., Iterator[Piece]]] = {ImageEncoding.kind: _images, TableEncoding.kind: _rows}

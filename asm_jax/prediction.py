"""Stream inputs through a trained model into a CSV file."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from asm_jax.data import columns
from asm_jax.data.cells import NUMBER
from asm_jax.data.encoding import ImageEncoding, TableEncoding
from asm_jax.data.files import table_files
from asm_jax.data.files.image_cache import CHUNK, decode_all
from asm_jax.data.files.storage import replacing
from asm_jax.data.own.images import list_images
from asm_jax.errors import UserError
from asm_jax.models.rowwise import map_rows
from asm_jax.models.trained import TrainedModel

Piece = tuple[np.ndarray, dict[str, pa.Array]]
"""Encoded rows, and the columns to copy."""


def write(model: TrainedModel, source: Path, output: Path, id_column: str = "", rates: str = "balanced") -> int:
    """Return the number of rows. If anything fails, an earlier output file is left as it was."""
    if output.suffix.lower() != ".csv" or output.is_dir():
        raise UserError(f"The output is a CSV file, so its name must end in .csv; {output} is not one.")
    if output.exists() and source.exists() and output.samefile(source):
        raise UserError(f"The output would overwrite the input, {source}.")
    function, encoding = model.probability_function(rates), model.network.encoding
    labels = inert(pa.array([str(label) for label in model.groups.classes]))
    names = ["prediction", *(f"probability_{label}" for label in model.groups.classes)]
    if id_column in names:
        raise UserError(f"The ID column cannot be named {id_column!r}, like a column of the output.")
    pieces = (
        _images(source, encoding, id_column)
        if isinstance(encoding, ImageEncoding)
        else _rows(source, encoding, id_column)
    )
    count = 0
    with replacing(output) as partial, partial.open("wb") as file:
        for number, (encoded, copied) in enumerate(pieces):
            probabilities = map_rows(function, encoded)
            cells = [labels.take(probabilities.argmax(1)), *probabilities.T, *map(inert, copied.values())]
            table = pa.table(cells, inert(pa.array([*names, *copied])).to_pylist())
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=number == 0))
            count += len(encoded)
    return count


def inert(cells: pa.Array) -> pa.Array:
    """Text for a spreadsheet: an apostrophe goes before anything that it would run as a formula."""
    text = cells.cast(pa.string())
    formula = pc.and_not(
        pc.match_substring_regex(text, r"^(\s*[-+=@](?s:.)|[\t\r])"),
        pc.match_substring_regex(text, NUMBER, ignore_case=True),
    )
    return pc.if_else(formula, pc.binary_join_element_wise("'", text, ""), text)


def _rows(source: Path, encoding: TableEncoding, id_column: str) -> Iterator[Piece]:
    copied = [id_column] if id_column else []
    for table in table_files.pieces(source, encoding.columns + copied, only_expected=True):
        yield columns.encode(table, encoding), {name: table[name] for name in copied}


def _images(source: Path, encoding: ImageEncoding, id_column: str) -> Iterator[Piece]:
    """A folder's order is not obvious, so each image's path is always copied."""
    listing = list_images(source, [])
    copied = {"path": pa.array(listing.names)}
    if id_column not in ("", "path"):
        copied[id_column] = table_files.read(source, ["path", id_column])[id_column]
    for start, stop in itertools.pairwise(range(0, len(listing.names) + CHUNK, CHUNK)):
        images = decode_all(listing.names[start:stop], listing.read, encoding)
        yield images, {name: cells[start:stop] for name, cells in copied.items()}

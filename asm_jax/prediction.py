"""Stream inputs through a trained model into a CSV file."""

import itertools
import json
import re
from pathlib import Path
from typing import IO

import jax
import numpy as np
import pyarrow as pa
import pyarrow.csv
from jaxtyping import Int

from asm_jax import inputs
from asm_jax.data.files.storage import replace_file, replacing
from asm_jax.data.files.table import Table
from asm_jax.data.own.sheets import inert
from asm_jax.errors import UserError
from asm_jax.evaluation.scoring import decisions
from asm_jax.models.rowwise import map_rows
from asm_jax.models.trained import TrainedModel


def write(
    model: TrainedModel,
    source: inputs.Source,
    output: Path,
    id_column: str = "",
    rates: str = "balanced",
    threshold: float | None = None,
) -> tuple[int, list[str]]:
    """Return the number of rows, and notices. If anything fails, an earlier output file is left as it was."""
    function = model.probability_function(rates)
    labels = inert(pa.array([str(label) for label in model.groups.classes]))
    names = ["prediction", *(f"probability_{label}" for label in model.groups.classes)]
    if id_column in names:
        raise UserError(f"The ID column cannot be named {id_column!r}, like a column of the output.")
    given = inputs.opened(model, source)
    # A folder's order is not obvious, so each image's path is always copied.
    copied = list(dict.fromkeys(filter(None, ["" if model.network.encoding.columns else "path", id_column])))
    _refuse_overwriting_data(output, source.path)
    count = last_line = 0
    with replacing(output) as partial, partial.open("wb") as file:
        for number, piece in enumerate(given.pieces(copied)):
            probabilities, lines = map_rows(function, given.encode(piece)), piece.row_numbers
            cells = (inert(_copied(piece, name)) for name in copied)
            columns = [labels.take(decisions(probabilities, threshold)), *probabilities.T, *cells]
            table = pa.table(columns, inert(pa.array([*names, *copied])).to_pylist())
            if number == 0:
                pyarrow.csv.write_csv(table[:0], file)
            _write_rows(file, table, np.diff(lines, prepend=last_line) - 1)
            count, last_line = count + len(lines), lines.max(initial=last_line)
        notices = given.notices()
    if empty := last_line - count:
        notices.append(f"{source.path} has {empty:,} empty lines among its rows, and so has the output, to line up.")
    return count, notices


def _write_rows(file: IO[bytes], table: pa.Table, gaps: Int[np.ndarray, " rows"]) -> None:
    """The input's empty lines are repeated, so that rows line up whether a program shows them or skips them."""
    for start, stop in itertools.pairwise(sorted({0, *np.flatnonzero(gaps).tolist(), len(table)})):
        file.write(b"\n" * gaps[start])
        pyarrow.csv.write_csv(table[start:stop], file, pyarrow.csv.WriteOptions(include_header=False))


def _refuse_overwriting_data(output: Path, source: Path) -> None:
    if output.suffix.lower() != ".csv" or output.is_dir():
        raise UserError(f"The output is a CSV file, so its name must end in .csv; {output} is not one.")
    if not output.is_file():
        return
    if source.exists() and output.samefile(source):
        raise UserError(f"The output would overwrite the input, {source}.")
    with output.open(errors="replace") as file:
        header, *rows = [line.lower() for line in itertools.islice(filter(str.strip, file), 3)] or [""]
    if rows and not re.match(r"\W*prediction\W+probability_", header):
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

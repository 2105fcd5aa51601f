"""Write the sheet of rows that are worth labelling."""

import base64
import io
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from asm_jax import inputs
from asm_jax.data.batches import generator
from asm_jax.data.files import excerpts, pictures
from asm_jax.data.files.storage import replace_file
from asm_jax.data.files.table import Table
from asm_jax.data.names import name_key
from asm_jax.data.own import coding, sheets
from asm_jax.data.sets import UNKNOWN, Naming, Thinned
from asm_jax.errors import UserError
from asm_jax.evaluation import pages, suggestions
from asm_jax.models.trained import TrainedModel

THUMBNAIL = 224
CONTACT_SHEET = 'id="contact-sheet"'


class Written(NamedTuple):
    rows: int
    contact_sheet: Path | None
    notices: list[str]


def write(model: TrainedModel, source: inputs.Source, naming: Naming, count: int, output: Path, seed: int) -> Written:
    if output.suffix.lower() != ".csv" or output.is_dir():
        raise UserError(f"The sheet is a CSV file, so its name must end in .csv; {output} is not one.")
    if output.exists() and source.path.exists() and output.samefile(source.path):
        raise UserError(f"The sheet would overwrite the input, {source.path}.")
    file, rng = inputs.opened(model, source, remembers=True), generator(seed, "suggest")
    if clash := {*map(name_key, file.needed)} & {*map(name_key, [naming.label, *naming.attributes])}:
        raise UserError(
            f"{clash.pop()!r} is an input. Give the sheet's columns other names by --label and --attribute."
        )
    page = output.with_suffix(".html") if isinstance(file, inputs.ImageFiles) else None
    _refuse_answered(output, [naming.label])
    if page:
        pages.refuse_overwriting(page, CONTACT_SHEET, "a contact sheet")
    parts = excerpts.numbered(file.pieces(whole=True))
    sample, total = excerpts.thinned(parts, suggestions.candidates(model, count), rng)
    pool, thinned = sample.rows, Thinned(sample.places, total)
    has_attribute = all(name in pool for name in naming.attributes)
    recorded = coding.attributes(model.groups, pool, naming.attributes) if has_attribute else None
    rows, notices = file.stored(pool), file.notices()
    drawn = suggestions.suggest(model, rows, count, rng, recorded, thinned)
    chosen = pool.take(drawn.positions)
    columns = _columns(chosen, file.identities(chosen), naming, drawn.weights)
    prefilled = recorded is not None and (recorded != UNKNOWN).all()
    _refuse_answered(output, [naming.label, *(() if prefilled else naming.attributes)], columns)
    if page and isinstance(file, inputs.ImageFiles):
        replace_file(page, _contact_sheet(model, file, chosen["path"].to_pylist(), output).encode(errors="replace"))
    replace_file(output, _as_csv(columns, chosen.delimiter))
    if len(chosen) < count:
        notices.append(f"{source.path} has only {len(chosen):,} rows that did not train the model.")
    if not model.memory:
        notices.append(
            "This model is from before 0.4.0, and cannot tell attribute values apart, so the draw is nearer a uniform "
            "one. The weights hold all the same."
        )
    return Written(len(chosen), page, notices)


def _columns(rows: Table, identities: dict[str, pa.Array], naming: Naming, weights: np.ndarray) -> dict[str, pa.Array]:
    """Nothing of the model's guess is shown, since it would sway the labeller. Nor is any label that the rows have."""
    own = identities | dict.fromkeys([naming.label, *naming.attributes], pa.nulls(len(rows), pa.string()))
    own |= {name: rows[name] for name in naming.attributes if name in rows}
    taken = {"", *map(name_key, [*own, sheets.WEIGHT])}
    shown = {name: rows.column(position) for position, name in enumerate(rows.names) if name_key(name) not in taken}
    # With two decimals, no spreadsheet and no reader takes the mark for one of thousands.
    mark = "," if rows.delimiter == ";" else "."
    return own | shown | {sheets.WEIGHT: pa.array([f"{weight:.2f}".replace(".", mark) for weight in weights])}


def _as_text(cells: pa.Array) -> pa.Array:
    if pa.types.is_duration(cells.type):
        return pa.array(
            [None if one is None else f"{one.total_seconds():.15g} s" for one in cells.to_pylist()], pa.string()
        )
    if pa.types.is_nested(cells.type):
        return pa.array([None if one is None else str(one) for one in cells.to_pylist()], pa.string())
    return cells


def _as_csv(columns: dict[str, pa.Array], delimiter: str) -> bytes:
    """Semicolons stay, as the user's spreadsheet expects them. Excel reads UTF-8 only after a byte-order mark."""
    names = sheets.inert(pa.array(list(columns))).to_pylist()
    table, file = pa.table([sheets.inert(_as_text(cells)) for cells in columns.values()], names), io.BytesIO()
    pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(delimiter=";" if delimiter == ";" else ","))
    return "\N{BYTE ORDER MARK}".encode() + file.getvalue()


def _refuse_answered(output: Path, blank: list[str], columns: Iterable[str] | None = None) -> None:
    """Only a sheet that nobody has filled in, or added a column to, may be replaced."""
    if not (output.exists() and output.stat().st_size):
        return
    try:
        old = sheets.read(output, [sheets.WEIGHT, *blank])
        untouched = sheets.WEIGHT in old and not any(any(map(str.strip, old[name].to_pylist())) for name in blank)
        if untouched and set(old.names) <= set(columns or old.names):
            return
    except UserError:
        pass
    raise UserError(f"The sheet would overwrite {output}, which holds answers or other data. Choose another --output.")


def _contact_sheet(model: TrainedModel, file: inputs.ImageFiles, names: list[str], sheet: Path) -> str:
    thumbnails = pictures.thumbnails(names, file.listing.read, file.encoding, THUMBNAIL)
    shown = [(Path(name).name, base64.b64encode(one).decode()) for name, one in zip(names, thumbnails, strict=True)]
    title = f"Images to label in {sheet.name}"
    return pages.render("contact_sheet.html", title=title, oracle=model.oracle, pictures=shown, groups=model.groups)

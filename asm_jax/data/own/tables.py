"""A user's own tables."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from asm_jax.data import columns, reading
from asm_jax.data.files import table_files, tfds
from asm_jax.data.files.table import Conventions, Table
from asm_jax.data.kinds.tables import TableEncoding
from asm_jax.data.names import listed, name_key, some
from asm_jax.data.own.assembly import OwnSet, assemble
from asm_jax.data.own.labels import Labels, require_classes
from asm_jax.data.sets import Dataset, Rows
from asm_jax.errors import UserError

COMPARED_ROWS = 5000
NEARLY_ALL = 0.97
"""A missing group can make most of a deployment set unlike the labelled one, but not this much of it."""
ADVICE = "Write it alike in both sets, list it in data.ignore, or keep it by data.numeric or data.categorical."


def require(data: ConfigDict, *keys: str) -> None:
    if absent := [f"--config.data.{key}" for key in keys if not data[key].strip()]:
        raise UserError(f"This config needs {', '.join(absent)}.")


def conventions(data: ConfigDict) -> Conventions:
    return Conventions(data.decimal, data.day_first)


def load(data: ConfigDict, rng: np.random.Generator, encoding: TableEncoding | None = None) -> Dataset:
    """``encoding`` is that of a run that is being resumed."""
    require(data, "labelled", "deployment", "label", "attribute")
    attributes = listed(data.attribute)
    splits = tfds.splits(data) if data.tfds else {}

    def read(key: str, expected: list[str]) -> Table:
        if splits:
            return replace(splits[key].table, conventions=conventions(data))
        return table_files.read(Path(data[key]).expanduser(), expected, conventions(data))

    labelled = read("labelled", [data.label, *attributes])
    labels = Labels.read(labelled, data.label, data.na_is_blank)
    require_classes(labels)
    values = read_attributes(labelled, attributes, data, optional=False)
    deployment = read("deployment", labelled.names)
    not_inputs = [data.label, *attributes, data.id]
    try:
        inferred, notices = choose_encoding(labelled, deployment, data, not_inputs, [labels, *values])
    except UserError:
        if encoding is None:
            raise
        inferred = None
    if encoding is not None and encoding != inferred:
        notices = ["The columns are read as they were when this run began."]
    chosen = encoding or inferred
    assert chosen is not None

    if splits and (others := splits["labelled"].not_columns):
        notices.append(f"These features are not one plain number or text, and are left out: {', '.join(others)}.")
    if data.label in deployment:
        notices.append(f"{deployment.origin} has the label column {data.label!r}; it is ignored.")
    if extra := [
        name for name in deployment.names if name and name not in labelled and name_key(name) != name_key(data.id)
    ]:
        notices.append(f"Only {deployment.origin} has these columns, which are ignored: {some(extra)}.")

    def own(table: Table, labels: Labels | None, values: list[Labels]) -> OwnSet:
        notices.extend(table.notices)
        return OwnSet(Rows.of(reading.encode(table, chosen)), table.origin, labels, values)

    def own_test(table: Table) -> OwnSet:
        rows, found = _checked(table, chosen, data)
        notices.extend(found)
        labels = Labels.read(table, data.label, data.na_is_blank)
        return OwnSet(Rows.of(rows), table.origin, labels, read_attributes(table, attributes, data))

    sets = own(labelled, labels, values), own(deployment, None, read_attributes(deployment, attributes, data))
    dataset = assemble(chosen, *sets, own_test(read("test", labelled.names)) if data.test else None, data, notices)
    ids = deployment[data.id] if data.id else None
    return replace(
        dataset,
        header=tuple(sorted(map(name_key, labelled.names))),
        row_name=lambda row: f"row {deployment.row_numbers[row]}" if ids is None else str(ids[row].as_py()),
        row_cells=lambda row: {name: deployment[name][row].as_py() for name in chosen.columns[:12]},
    )


def read_attributes(table: Table, names: list[str], data: ConfigDict, optional: bool = True) -> list[Labels]:
    if optional and not any(name in table for name in names):
        return []
    return [Labels.read(table, name, data.na_is_blank) for name in names]


def _named(table: Table, names: Sequence[str]) -> set[str]:
    """As the table spells them. An unknown name is refused."""
    return {table.names[table.position(name)] for name in names}


def choose_encoding(
    labelled: Table, deployment: Table, data: ConfigDict, not_inputs: Sequence[str], answers: Sequence[Labels]
) -> tuple[TableEncoding, list[str]]:
    """No column is an input that holds the ``answers``: the labels and the attribute."""
    numeric, categorical = (_named(labelled, listed(data[key])) for key in ("numeric", "categorical"))
    if both := numeric & categorical:
        raise UserError(f"The column {both.pop()!r} is listed as both numeric and categorical.")
    ignored = _named(labelled, listed(data.ignore) + [name for name in not_inputs if name and name in labelled])
    candidates = {name: position for position, name in enumerate(labelled.names) if name not in ignored}
    copies = [name for name, position in candidates.items() if any(one.are_in(labelled, position) for one in answers)]
    names = [name for name in candidates if name not in copies]
    encoding, notices = columns.infer_encoding([labelled, deployment], names, numeric, categorical)
    if copies:
        notices.append(f"These columns repeat the label or the attribute, and are left out: {some(copies)}.")
    _checked(deployment.sample(COMPARED_ROWS), columns.refitted(encoding, labelled.sample(COMPARED_ROWS)), data)
    return encoding, notices


def _checked(table: Table, encoding: TableEncoding, data: ConfigDict) -> tuple[np.ndarray, list[str]]:
    """The encoded rows and notices, unless a column is nothing like the one that the encoding was fitted to."""
    reader = reading.Reader(encoding)
    rows = reader.encode(table)
    kept = {name_key(name) for key in ("numeric", "categorical") for name in listed(data[key])}
    reader.refuse_misfits(ADVICE, [name for name in encoding.columns if name_key(name) in kept], NEARLY_ALL)
    return rows, reader.notices()

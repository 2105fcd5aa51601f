"""A user's own tables."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from asm_jax.data import columns
from asm_jax.data.encoding import TableEncoding
from asm_jax.data.files import table_files, tfds
from asm_jax.data.files.table_files import Table
from asm_jax.data.names import listed, name_key
from asm_jax.data.own.labels import Labels, OwnSet, assemble
from asm_jax.data.sets import Dataset, Rows
from asm_jax.errors import UserError


def require(data: ConfigDict, *keys: str) -> None:
    if absent := [f"--config.data.{key}" for key in keys if not data[key].strip()]:
        raise UserError(f"This config needs {', '.join(absent)}.")


def load(data: ConfigDict, rng: np.random.Generator) -> Dataset:
    require(data, "labelled", "deployment", "label", "attribute")
    attributes = listed(data.attribute)
    splits = tfds.splits(data) if data.tfds else {}

    def read(key: str, expected: list[str]) -> Table:
        return splits[key].table if splits else table_files.read(Path(data[key]).expanduser(), expected)

    labelled = read("labelled", [data.label, *attributes])
    labels = Labels.read(labelled, data.label, data.na_is_blank)
    values = read_attributes(labelled, attributes, data, optional=False)
    deployment = read("deployment", labelled.names)
    test = read("test", labelled.names) if data.test else None

    encoding, notices = choose_encoding(labelled, deployment, data, [data.label, *attributes, data.id])
    if splits and (others := splits["labelled"].not_columns):
        notices.append(f"These features are not one plain number or text, and are left out: {', '.join(others)}.")
    if data.label in deployment:
        notices.append(f"{deployment.origin} has the label column {data.label!r}; it is ignored.")
    if extra := [
        name for name in deployment.names if name and name not in labelled and name_key(name) != name_key(data.id)
    ]:
        notices.append(f"Only {deployment.origin} has these columns, which are ignored: {', '.join(extra)}.")

    def own(table: Table, labels: Labels | None, values: list[Labels]) -> OwnSet:
        return OwnSet(Rows.of(columns.encode(table, encoding)), table.origin, labels, values)

    dataset = assemble(
        encoding,
        own(labelled, labels, values),
        own(deployment, None, read_attributes(deployment, attributes, data)),
        own(test, Labels.read(test, data.label, data.na_is_blank), read_attributes(test, attributes, data))
        if test
        else None,
        data,
        notices,
    )
    ids = deployment[data.id] if data.id else None
    shown = encoding.columns
    return replace(
        dataset,
        row_name=(lambda row: str(ids[row].as_py())) if ids is not None else dataset.row_name,
        row_cells=lambda row: {name: deployment[name][row].as_py() for name in shown[:12]},
    )


def read_attributes(table: Table, names: list[str], data: ConfigDict, optional: bool = True) -> list[Labels]:
    if optional and not any(name in table for name in names):
        return []
    return [Labels.read(table, name, data.na_is_blank) for name in names]


def choose_encoding(
    labelled: Table, deployment: Table, data: ConfigDict, not_inputs: list[str]
) -> tuple[TableEncoding, list[str]]:
    numeric, categorical, ignored = (listed(data[key]) for key in ("numeric", "categorical", "ignore"))
    for name in (*numeric, *categorical, *ignored):
        labelled[name]  # an unknown name is refused
    if both := set(map(name_key, numeric)) & set(map(name_key, categorical)):
        raise UserError(f"The column {both.pop()!r} is listed as both numeric and categorical.")
    excluded = {name_key(name) for name in (*not_inputs, *ignored) if name}
    names = [name for name in labelled.names if name_key(name) not in excluded]
    return columns.infer_encoding(labelled, deployment, names, numeric, categorical)

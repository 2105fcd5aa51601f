"""A user's own tables."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from asm_jax.data import columns, reading
from asm_jax.data.files import table_files, tfds
from asm_jax.data.files.table import Conventions, Table
from asm_jax.data.kinds import text
from asm_jax.data.kinds.tables import TableEncoding
from asm_jax.data.kinds.text import Embed
from asm_jax.data.names import listed, name_key, some
from asm_jax.data.own import answers, attribute_search, sheets
from asm_jax.data.own.assembly import OwnSet, assemble
from asm_jax.data.own.labels import Labels, require_classes
from asm_jax.data.own.large import LargeFile
from asm_jax.data.sets import Dataset, Naming, Rows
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


def read_set(data: ConfigDict, key: str, expected: list[str]) -> Table:
    if data.tfds:
        return replace(tfds.Split(data.tfds, data[key]).table, conventions=conventions(data))
    return table_files.read(Path(data[key]).expanduser(), expected, conventions(data))


def _read_deployment(
    data: ConfigDict, expected: list[str], most_rows: int, rng: np.random.Generator
) -> tuple[Table, LargeFile | None]:
    if most_rows and not data.tfds:
        source = Path(data.deployment).expanduser(), expected, conventions(data)
        if table := table_files.read_if_short(*source, most_rows):
            return table, None
        pieces = functools.partial(table_files.pieces, *source, whole=True)
        file = LargeFile.sampled(pieces, listed(data.attribute), most_rows, rng)
        if file.total > most_rows:  # or most of its rows were empty
            return file.sample.rows, file
    return read_set(data, "deployment", expected), None


def load(
    data: ConfigDict,
    rng: np.random.Generator,
    encoding: TableEncoding | None = None,
    embed: Embed | None = None,
    most_rows: int = 0,
) -> Dataset:
    """``encoding`` is that of a run that is being resumed. A deployment file of over ``most_rows`` is sampled."""
    require(data, "labelled", "deployment", "label")
    attributes = listed(data.attribute)
    splits = tfds.splits(data) if data.tfds else {}
    read = functools.partial(read_set, data)
    labelled = read("labelled", [data.label, *attributes])
    labels = Labels.read(labelled, data.label, data.na_is_blank)
    require_classes(labels)
    values = read_attributes(labelled, attributes, data, optional=False)
    deployment, file = _read_deployment(data, labelled.names, most_rows, rng)
    not_inputs = [data.label, *attributes, data.id]
    if not attributes:
        raise missing_attribute(labelled, deployment, data, not_inputs, labels, embed)
    if encoding:
        chosen, notices = encoding, ["The columns are read as they were when this run began."]
    else:
        chosen, notices = choose_encoding(labelled, deployment, data, not_inputs, [labels, *values], embed)

    if splits and (others := splits["labelled"].not_columns):
        notices.append(f"These features are not one plain number or text, and are left out: {', '.join(others)}.")
    if data.label in deployment:
        notices.append(f"{deployment.origin} has the label column {data.label!r}; it is ignored.")
    if extra := [
        name for name in deployment.names if name and name not in labelled and name_key(name) != name_key(data.id)
    ]:
        notices.append(f"Only {deployment.origin} has these columns, which are ignored: {some(extra)}.")

    def own(table: Table, labels: Labels | None, values: list[Labels]) -> OwnSet:
        told = [] if table.sampled_from else notices  # the whole file's come later
        return OwnSet(encoded(table, chosen, embed, told), table.origin, labels, values)

    def own_test(table: Table) -> OwnSet:
        rows, found = _checked(table, chosen, data, embed)
        notices.extend(found)
        labels = Labels.read(table, data.label, data.na_is_blank)
        return OwnSet(
            Rows.of(rows), table.origin, labels, read_attributes(table, attributes, data), sheets.weights(table)
        )

    sets = own(labelled, labels, values), own(deployment, None, read_attributes(deployment, attributes, data))
    test = sheets.as_drawn(read("test", labelled.names)) if data.test else None
    dataset = assemble(
        chosen, *sets, own_test(test) if test else None, data, notices, Naming(data.label, tuple(attributes))
    )
    if file:
        dataset, deployment = file.surveyed(dataset, data, embed)
    names = deployment.row_names(data.id)
    texts = (text.digest(table[name]) for table in filter(None, (labelled, deployment, test)) for name in chosen.texts)
    dataset = replace(
        dataset,
        header=(*sorted(map(name_key, labelled.names)), *texts, *dataset.header),
        row_names=lambda rows: names.take(rows).to_pylist(),
    )
    encode = functools.partial(reading.encode, encoding=chosen, embed=embed)
    return answers.of_table(dataset, deployment, data, encode) if data.answers else dataset


def read_attributes(table: Table, names: list[str], data: ConfigDict, optional: bool = True) -> list[Labels]:
    if optional and not any(name in table for name in names):
        return []
    return [Labels.read(table, name, data.na_is_blank) for name in names]


def _named(table: Table, names: Sequence[str]) -> set[str]:
    """As the table spells them. An unknown name is refused."""
    return {table.names[table.position(name)] for name in names}


def _candidates(labelled: Table, data: ConfigDict, not_inputs: Sequence[str]) -> dict[str, int]:
    ignored = _named(labelled, listed(data.ignore) + [name for name in not_inputs if name and name in labelled])
    return {name: position for position, name in enumerate(labelled.names) if name not in ignored}


def _stated(labelled: Table, data: ConfigDict, labels: Labels) -> columns.Stated:
    kinds = {key: _named(labelled, listed(data[key])) for key in ("numeric", "categorical", "text")}
    for (first, one), (second, other) in itertools.combinations(kinds.items(), 2):
        if both := one & other:
            raise UserError(f"The column {both.pop()!r} is listed as both {first} and {second}.")
    return columns.Stated(kinds["numeric"], kinds["categorical"], kinds["text"], labels.positions)


def choose_encoding(
    labelled: Table,
    deployment: Table,
    data: ConfigDict,
    not_inputs: Sequence[str],
    targets: Sequence[Labels],
    embed: Embed | None,
) -> tuple[TableEncoding, list[str]]:
    """No column is an input that holds the ``targets``: the labels and the attribute."""
    candidates = _candidates(labelled, data, not_inputs)
    if sheets.WEIGHT in candidates and sheets.WEIGHT not in deployment:
        raise UserError(
            f"{labelled.origin} has the column {sheets.WEIGHT} of a sheet from suggest. Such rows are no fair sample "
            "of their groups, so keep them out of the labelled set, and give the sheet as data.answers."
        )
    copies = [name for name, position in candidates.items() if any(one.are_in(labelled, position) for one in targets)]
    names = [name for name in candidates if name not in copies]
    stated = _stated(labelled, data, targets[0])
    encoding, notices = columns.infer_encoding([labelled, deployment], names, stated, embed)
    if copies:
        notices.append(f"These columns repeat the label or the attribute, and are left out: {some(copies)}.")
    _checked(deployment.sample(COMPARED_ROWS), columns.refitted(encoding, labelled.sample(COMPARED_ROWS)), data, embed)
    return encoding, notices


def missing_attribute(
    labelled: Table, deployment: Table, data: ConfigDict, not_inputs: list[str], labels: Labels, embed: Embed | None
) -> attribute_search.NoAttribute:
    """The error for a run without an attribute, which names the columns that could be it."""
    names = [name for name in _candidates(labelled, data, not_inputs) if name]
    stated = _stated(labelled, data, labels)
    shared = [name for name in names if name in deployment]
    encoding, _ = columns.infer_encoding([labelled, deployment], shared, stated, embed)
    return attribute_search.refusal(labelled, deployment, labels, names, encoding, embed)


def encoded(table: Table, encoding: TableEncoding, embed: Embed | None, notices: list[str]) -> Rows:
    """One of the sets that the encoding was fitted to."""
    reader = reading.Reader(encoding, embed)
    rows = reader.encode(table)
    notices += reader.notices([reading.CUT])
    return Rows.of(rows)


def _checked(
    table: Table, encoding: TableEncoding, data: ConfigDict, embed: Embed | None
) -> tuple[np.ndarray, list[str]]:
    """The encoded rows and notices, unless a column is nothing like the one that the encoding was fitted to."""
    reader = reading.Reader(encoding, embed)
    rows = reader.encode(table)
    reader.refuse_misfits(ADVICE, listed(data.numeric) + listed(data.categorical), NEARLY_ALL)
    return rows, reader.notices()

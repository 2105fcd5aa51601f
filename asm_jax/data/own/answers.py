"""Give deployment rows the classes and attributes that a person has since filled in.

A row that was picked by its inputs is no fair sample of its group, so it never joins the labelled set.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int
from ml_collections import ConfigDict

from asm_jax.data import reading
from asm_jax.data.files.table import Conventions, Table
from asm_jax.data.kinds.categories import UNSEEN
from asm_jax.data.kinds.tables import TableEncoding
from asm_jax.data.kinds.text import Embed
from asm_jax.data.names import listed, some, value_key
from asm_jax.data.own import coding, sheets
from asm_jax.data.own.assembly import refuse_impossible
from asm_jax.data.sets import UNKNOWN, Dataset, DeploymentSet, Groups, Naming, Problem, Rows, Thinned
from asm_jax.errors import UserError

ABSENT = -1
SAME = 1e-3
"""The distance between two encodings of one row."""
ROUNDED, REWORDED = 0.02, 0.5
"""How far a spreadsheet may move a scaled number, and each value of a text's vector."""
ENOUGH_COLUMNS = 6
"""With so many, a row is still recognised if one cell has been changed."""

Encoded = Float[np.ndarray, "rows inputs"]


@dataclass(frozen=True)
class Answers:
    """The rows of a table that have a class or an attribute."""

    table: Table
    classes: Int[np.ndarray, " rows"]
    attributes: Int[np.ndarray, " rows"]

    @classmethod
    def of(cls, table: Table, groups: Groups, naming: Naming) -> Self:
        classes = coding.classes(groups, table, naming.label)
        attributes = coding.attributes(groups, table, naming.attributes)
        if (foreign := attributes == coding.FOREIGN).any():
            problem = (
                f"is not among the attribute's values: {some(groups.attributes, 20)}. Correct it, or declare it in "
                "data.unlabelled_attributes."
            )
            raise table.refuse(naming.attributes[0], int(foreign.argmax()), problem)
        filled = np.flatnonzero((classes != UNKNOWN) | (attributes != UNKNOWN))
        return cls(table.take(filled), classes[filled], attributes[filled])

    def place(self, row: int) -> str:
        return f"{self.table.origin}, row {self.table.row_numbers[row]}"


def read(data: ConfigDict, groups: Groups, naming: Naming, inputs: Sequence[str]) -> list[Answers]:
    """``data.answers`` is a file, or one for each round."""
    names = [data.answers] if Path(data.answers).expanduser().is_file() else listed(data.answers)
    expected, conventions = [naming.label, *naming.attributes, *inputs], Conventions(data.decimal, data.day_first)
    return [Answers.of(sheets.read(Path(name).expanduser(), expected, conventions), groups, naming) for name in names]


def given(dataset: Dataset, rounds: Sequence[Answers], positions: Sequence[Int[np.ndarray, " _"]]) -> Dataset:
    """``positions`` are each round's rows in the deployment set. An answered attribute replaces a recorded one."""
    groups, deployment = dataset.problem.groups, dataset.problem.deployment
    found = np.full((2, len(deployment)), UNKNOWN)
    places: dict[int, str] = {}
    for answers, own in zip(rounds, positions, strict=True):
        for row, (position, new) in enumerate(
            zip(own, np.stack([answers.classes, answers.attributes], 1), strict=True)
        ):
            old = found[:, position]
            if ((old != new) & (old != UNKNOWN) & (new != UNKNOWN)).any():
                raise UserError(f"{places[position]} and {answers.place(row)} answer one row differently. Keep one.")
            found[:, position], places[position] = np.maximum(old, new), answers.place(row)
    classes, attributes = found[0], np.where(found[1] == UNKNOWN, deployment.attributes, found[1])
    answered = classes != UNKNOWN
    if (impossible := answered & (attributes != UNKNOWN) & ~groups.possible[attributes, classes]).any():
        raise UserError(f"{places[int(impossible.argmax())]} is in a group that data.impossible names.")
    origins = some(answers.table.origin for answers in rounds)
    refuse_impossible(groups, found[1], origins)
    notice = (
        f"{answered.sum():,} deployment rows have an answer from {origins}."
        if answered.any()
        else f"No class is filled in in {origins}, so no row has an answer."
    )
    deployment = DeploymentSet(deployment.rows, attributes, classes if answered.any() else None)
    return replace(dataset, problem=replace(dataset.problem, deployment=deployment), notices=(*dataset.notices, notice))


def extended(dataset: Dataset, rows: Rows) -> Dataset:
    """``rows`` are the deployment set's, and then answered ones that its file lacks. Those have no name."""
    old = dataset.problem.deployment
    deployment = DeploymentSet(rows, np.pad(old.attributes, (0, len(rows) - len(old)), constant_values=UNKNOWN))

    def row_names(positions: Int[np.ndarray, " rows"]) -> list:
        names = dataset.row_names(np.minimum(positions, len(old) - 1))
        return [name if position < len(old) else None for name, position in zip(names, positions, strict=True)]

    notice = f"{len(rows) - len(old):,} answered rows are not in the deployment set, and are added to it."
    if thinned := dataset.problem.thinned:
        total = thinned.total + len(rows) - len(old)
        thinned = Thinned(np.append(thinned.positions, np.arange(thinned.total, total)), total)
    problem = replace(dataset.problem, deployment=deployment, thinned=thinned)
    return replace(dataset, problem=problem, row_names=row_names, notices=(*dataset.notices, notice))


def of_table(dataset: Dataset, deployment: Table, data: ConfigDict, encode: Callable[[Table], Encoded]) -> Dataset:
    """An answer's row is found by its ID; by its number, if the cells there agree; or else by its cells."""
    problem = dataset.problem
    encoding, rows = problem.encoding, problem.deployment.rows.source
    assert isinstance(encoding, TableEncoding)
    rounds, positions = read(data, problem.groups, problem.naming, deployment.names), []
    for table in (answers.table for answers in rounds):
        by_id, by_number = _by_id(table, deployment, data.id), _by_number(table, deployment)
        found = np.where(by_id == ABSENT, by_number, by_id)
        if not any(name in table for name in encoding.columns):
            if (found == ABSENT).any():
                raise UserError(
                    f"{table.origin}, row {table.row_numbers[found.argmin()]} does not say which row of "
                    f"{deployment.origin} it answers. It needs the inputs, {sheets.ROW}, or the column of data.id."
                )
        elif len(table):
            x = encode(table)
            found[(by_id == ABSENT) & ~_agree(x, rows[found], encoding)] = ABSENT
            found = _by_cells(x, rows, found)
            if (new := found == ABSENT).any():
                found[new] = len(rows) + np.arange(new.sum())
                rows = np.concatenate([rows, x[new]])
        positions.append(found)
    return given(extended(dataset, Rows.of(rows)) if len(rows) > len(deployment) else dataset, rounds, positions)


class Search:
    """Picks from each piece of a file all the rows that `of_table` could take an answer to mean, and few others."""

    def __init__(self, problem: Problem, columns: Sequence[str], data: ConfigDict, embed: Embed | None) -> None:
        encoding = problem.encoding
        assert isinstance(encoding, TableEncoding)
        tables = [one.table for one in read(data, problem.groups, problem.naming, columns) if len(one.table)]
        self._id = data.id
        ids = (one for table in tables if data.id and data.id in table for one in table[data.id].to_pylist())
        self._wanted = dict.fromkeys(set(map(value_key, ids)) - {""}, 2)  # a second row shows that an ID is shared
        self._numbers = [number for table in tables if sheets.ROW in table for number in sheets.row_numbers(table)]
        with_cells = (table for table in tables if any(name in table for name in encoding.columns))
        encoded = (reading.encode(table, encoding, embed) for table in with_cells)
        self._unmatched = np.concatenate([np.zeros((0, *encoding.shape), np.float32), *encoded])

    def __call__(self, piece: Table, x: Encoded) -> Int[np.ndarray, " found"]:
        found = np.isin(piece.row_numbers, self._numbers)
        for position, key in enumerate(map(value_key, piece[self._id].to_pylist()) if self._wanted else ()):
            if self._wanted.get(key):
                found[position], self._wanted[key] = True, self._wanted[key] - 1
        alike = _by_cells(self._unmatched, x, np.full(len(self._unmatched), ABSENT))
        found[alike[alike != ABSENT]], self._unmatched = True, self._unmatched[alike == ABSENT]
        return np.flatnonzero(found)


def _by_id(table: Table, deployment: Table, name: str) -> Int[np.ndarray, " rows"]:
    """An ID that several rows share names none of them."""
    if not (name and name in table):
        return np.full(len(table), ABSENT)
    known: dict[str, int] = {"": ABSENT}
    for position, key in enumerate(map(value_key, deployment[name].to_pylist())):
        known[key] = ABSENT if key in known else position
    return np.array([known.get(value_key(value), ABSENT) for value in table[name].to_pylist()], int)


def _by_number(table: Table, deployment: Table) -> Int[np.ndarray, " rows"]:
    if sheets.ROW not in table:
        return np.full(len(table), ABSENT)
    wanted, present = sheets.row_numbers(table), deployment.row_numbers
    positions = np.minimum(np.searchsorted(present, wanted), len(present) - 1)
    return np.where(present[positions] == wanted, positions, ABSENT)


def _agree(sheet: Encoded, original: Encoded, encoding: TableEncoding) -> Bool[np.ndarray, " rows"]:
    """A spreadsheet rounds numbers, drops letters that it cannot save, and turns a category such as 1-5 into a date."""
    sources, count = np.array(encoding.sources), len(encoding.numbers)
    vectors = {column.name for column in encoding.numbers if column.is_of_vector}
    gaps = (sheet - original) ** 2
    gaps[:, count:] *= sheet[:, count:] != UNSEEN
    altered = [
        gaps[:, sources == name].mean(1) > (REWORDED if name in vectors else ROUNDED) ** 2 for name in encoding.columns
    ]
    return np.sum(altered, 0) <= (len(altered) >= ENOUGH_COLUMNS)


def _by_cells(sheet: Encoded, rows: Encoded, found: Int[np.ndarray, " rows"]) -> Int[np.ndarray, " rows"]:
    """Fill in the absent positions. Rows that are alike in every input take a deployment row each."""
    if (found != ABSENT).all():
        return found
    direction = np.random.default_rng(0).standard_normal(rows.shape[1], np.float32)
    direction /= np.linalg.norm(direction)
    order = np.argsort(along := rows @ direction, kind="stable")
    windows = np.searchsorted(along[order], (sheet @ direction)[:, None] + np.array([[-SAME, SAME]]))
    found, free = found.copy(), np.ones(len(rows), bool)
    free[found[found != ABSENT]] = False
    for row in np.flatnonzero(found == ABSENT):
        near = order[slice(*windows[row])]
        if len(same := near[free[near] & (np.linalg.norm(rows[near] - sheet[[row]], axis=1) < SAME)]):
            found[row], free[same[0]] = same[0], False
    return found

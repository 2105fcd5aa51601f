"""Turn a user's own labels and attribute values into a grid of groups, and their rows into a data set."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from jaxtyping import Int
from ml_collections import ConfigDict

from asm_jax.data import cells, splits
from asm_jax.data.encoding import Encoding
from asm_jax.data.files.table_files import Table
from asm_jax.data.names import listed, value_key
from asm_jax.data.sets import UNKNOWN, Dataset, DeploymentSet, Groups, LabelledSet, Problem, Rows, require_two_classes
from asm_jax.errors import UserError

MAX_GROUPS = 2000
JOINER = "/"


@dataclass(frozen=True)
class Labels:
    """One column of labels or attribute values."""

    values: list[Any]
    """None is a blank."""
    positions: Int[np.ndarray, " rows"]
    exact: bool = False
    """Whether the values are distinct and in order already, and must stay as they are."""

    @classmethod
    def of(cls, values: Sequence[Any]) -> Self:
        places: dict[Any, int] = {}
        positions = [places.setdefault(value, len(places)) for value in values]
        return cls(list(places), np.array(positions, int))

    @classmethod
    def read(cls, table: Table, name: str, na_is_blank: bool | None) -> Self:
        values, positions = cells.distinct(table, name)
        marks = [value_key(value) in cells.NOT_AVAILABLE for value in values]
        if any(marks) and na_is_blank is None:
            others = (value_key(value) for value, mark in zip(values, marks, strict=True) if not mark)
            if not all(key in ("", "true", "false") or key.lstrip("-").isdecimal() for key in others):
                problem = "could be a value or a blank. Set data.na_is_blank to True or False."
                raise table.refuse(name, int(np.argmax(positions == marks.index(True))), problem)
        blank = na_is_blank is not False
        return cls([None if mark and blank else value for value, mark in zip(values, marks, strict=True)], positions)

    def codes(self, vocabulary: Sequence[Any], absent: int = UNKNOWN) -> Int[np.ndarray, " rows"]:
        if self.exact:
            return np.where(self.positions < len(vocabulary), self.positions, UNKNOWN)
        known = {"": UNKNOWN} | {value_key(value): code for code, value in enumerate(vocabulary)}
        return np.array([known.get(value_key(value), absent) for value in self.values], int)[self.positions]


@dataclass(frozen=True)
class OwnSet:
    rows: Rows
    origin: str
    labels: Labels | None = None
    attributes: list[Labels] = field(default_factory=list)


def vocabulary(*columns: Labels) -> tuple[Any, ...]:
    """The distinct values in order, each in its commonest spelling."""
    if columns[0].exact:
        return tuple(value for value in columns[0].values if value is not None)
    spellings: Counter[Any] = Counter()
    for column in columns:
        for value, count in zip(column.values, np.bincount(column.positions), strict=True):
            spellings[value.strip() if isinstance(value, str) else value] += count
    chosen = {value_key(value): value for value, _ in reversed(spellings.most_common()) if value_key(value)}
    if all(key.removeprefix("-").isdecimal() for key in chosen):
        return tuple(_plain(chosen[key], int(key)) for key in sorted(chosen, key=int))
    return tuple(value if isinstance(value := chosen[key], bool | float) else str(value) for key in sorted(chosen))


def _plain(spelling: Any, number: int) -> Any:
    """A code such as 007 keeps its zeros."""
    return spelling if isinstance(spelling, str) and spelling.startswith("0") and number else number


def assemble(
    encoding: Encoding, labelled: OwnSet, deployment: OwnSet, test: OwnSet | None, data: ConfigDict, notices: list[str]
) -> Dataset:
    """The test set has no say in the grid."""
    assert labelled.labels is not None
    declared = [entry.split(JOINER, len(labelled.attributes) - 1) for entry in listed(data.unlabelled_attributes)]
    if any(len(entry) != len(labelled.attributes) for entry in declared):
        raise UserError(
            f"Each of data.unlabelled_attributes needs a value for every attribute column, joined by {JOINER}."
        )
    values = [
        vocabulary(column, *deployment.attributes[i : i + 1], Labels.of([entry[i] for entry in declared]))
        for i, column in enumerate(labelled.attributes)
    ]
    classes = vocabulary(labelled.labels)
    if not classes or not all(values):
        raise UserError(f"Every {'attribute' if classes else 'label'} in {labelled.origin} is blank.")
    require_two_classes(classes)
    if len(classes) * (count := math.prod(map(len, values))) > MAX_GROUPS:
        raise UserError(
            f"{labelled.origin} has {len(classes):,} classes and {count:,} attribute values; the limit is "
            f"{MAX_GROUPS:,} groups. If either is a measurement, cut it into ranges."
        )
    groups = Groups(tuple(JOINER.join(map(str, parts)) for parts in itertools.product(*values)), classes)
    groups = replace(
        groups, impossible=tuple(np.flatnonzero(groups.select(data.impossible, "data.impossible")).tolist())
    )

    def attributes(rows: OwnSet) -> Int[np.ndarray, " rows"]:
        if not rows.attributes:
            return np.full(len(rows.rows), UNKNOWN)
        codes = np.stack([column.codes(known) for column, known in zip(rows.attributes, values, strict=True)])
        joint = np.ravel_multi_index(tuple(codes), tuple(map(len, values)), mode="clip")
        return np.where((codes == UNKNOWN).any(0), UNKNOWN, joint)

    def note(count: np.integer, rows: OwnSet, what: str) -> None:
        notices.extend([f"{count:,} of the rows of {rows.origin} {what}."] if count else [])

    training = LabelledSet(labelled.rows, labelled.labels.codes(classes), attributes(labelled))
    blank = (training.classes == UNKNOWN) | (training.attributes == UNKNOWN)
    note(blank.sum(), labelled, "have a blank label or attribute, and are not used")
    kept = splits.without(training.subset(~blank), groups, data.missing)
    note((~blank).sum() - len(kept), labelled, "are in data.missing, and are not used")
    problem = Problem(groups, encoding, kept, DeploymentSet(deployment.rows, attributes(deployment)))
    note((problem.deployment.attributes != UNKNOWN).sum(), deployment, "have an attribute, which balancing uses")
    if (contradiction := problem.seen & ~groups.possible).any():
        raise UserError(f"data.impossible names {groups.name(int(contradiction.argmax()))}, which has labelled rows.")
    if test is None or test.labels is None:
        return Dataset(problem, notices=tuple(notices))

    testing = LabelledSet(test.rows, test.labels.codes(classes, absent=len(classes)), attributes(test))
    if (foreign := testing.classes == len(classes)).any():
        value = test.labels.values[test.labels.positions[foreign.argmax()]]
        raise UserError(f"{test.origin} has the class {value!r}, which {labelled.origin} lacks.")
    note((testing.classes == UNKNOWN).sum(), test, "have a blank label, and are not scored")
    testing = testing.subset(testing.classes != UNKNOWN)
    what = (
        "have a blank or undeclared attribute (see data.unlabelled_attributes), and count in the overall accuracy only"
    )
    note((testing.attributes == UNKNOWN).sum(), test, what)
    return Dataset(problem, test=testing, notices=tuple(notices))

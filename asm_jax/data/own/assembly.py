"""Turn a user's own labels and attribute values into a grid of groups, and their rows into a data set."""

import itertools
import math
from dataclasses import dataclass, field, replace

import numpy as np
from jaxtyping import Int
from ml_collections import ConfigDict

from asm_jax.data import splits
from asm_jax.data.encoding import Encoding
from asm_jax.data.names import listed
from asm_jax.data.own.labels import Labels, Vocabulary, refuse_other_spelling, require_classes
from asm_jax.data.sets import UNKNOWN, Dataset, DeploymentSet, Groups, LabelledSet, Problem, Rows, require_two_classes
from asm_jax.errors import UserError

MAX_GROUPS = 2000
JOINER = "/"


@dataclass(frozen=True)
class OwnSet:
    rows: Rows
    origin: str
    labels: Labels | None = None
    attributes: list[Labels] = field(default_factory=list)


def _attribute_values(labelled: OwnSet, deployment: OwnSet, test: OwnSet | None, data: ConfigDict) -> list[Vocabulary]:
    """Of each attribute column. The test set has no say in them."""
    entries = [entry.split(JOINER, len(labelled.attributes) - 1) for entry in listed(data.unlabelled_attributes)]
    if any(len(entry) != len(labelled.attributes) for entry in entries):
        raise UserError(
            f"Each of data.unlabelled_attributes needs a value for every attribute column, joined by {JOINER}."
        )
    found = []
    for i, column in enumerate(labelled.attributes):
        declared = Labels.of("data.unlabelled_attributes", [entry[i] for entry in entries])
        found.append(Vocabulary.of([column, *deployment.attributes[i : i + 1], declared], data.exact_spelling))
        if not column.counts():
            raise UserError(f"Every attribute in {labelled.origin} is blank.")
        for other in deployment.attributes[i : i + 1]:
            refuse_other_spelling(column, other, declared, found[-1].key)
        for other in test.attributes[i : i + 1] if test else ():
            refuse_other_spelling(column, other, Labels.of("", found[-1].values), found[-1].key)
    return found


def _grid(classes: Vocabulary, values: list[Vocabulary], origin: str, impossible: str) -> Groups:
    if not classes.values:
        raise UserError(f"Every label in {origin} is blank.")
    require_two_classes(classes.values)
    if len(classes.values) * (count := math.prod(len(one.values) for one in values)) > MAX_GROUPS:
        raise UserError(
            f"{origin} has {len(classes.values):,} classes and {count:,} attribute values; the limit is "
            f"{MAX_GROUPS:,} groups. If either is a measurement, cut it into ranges."
        )
    names = (JOINER.join(map(str, parts)) for parts in itertools.product(*(one.values for one in values)))
    groups = Groups(tuple(names), classes.values)
    return replace(groups, impossible=tuple(np.flatnonzero(groups.select(impossible, "data.impossible")).tolist()))


def assemble(
    encoding: Encoding, labelled: OwnSet, deployment: OwnSet, test: OwnSet | None, data: ConfigDict, notices: list[str]
) -> Dataset:
    assert labelled.labels is not None
    require_classes(labelled.labels)
    classes = Vocabulary.of([labelled.labels], data.exact_spelling)
    values = _attribute_values(labelled, deployment, test, data)
    groups = _grid(classes, values, labelled.origin, data.impossible)
    notices = [*notices, *(notice for one in (classes, *values) for notice in one.notices)]

    def attributes(rows: OwnSet) -> Int[np.ndarray, " rows"]:
        if not rows.attributes:
            return np.full(len(rows.rows), UNKNOWN)
        codes = np.stack([known.codes(column) for column, known in zip(rows.attributes, values, strict=True)])
        joint = np.ravel_multi_index(tuple(codes), tuple(len(known.values) for known in values), mode="clip")
        return np.where((codes == UNKNOWN).any(0), UNKNOWN, joint)

    def note(count: np.integer, rows: OwnSet, what: str) -> None:
        notices.extend([f"{count:,} of the rows of {rows.origin} {what}."] if count else [])

    training = LabelledSet(labelled.rows, classes.codes(labelled.labels), attributes(labelled))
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

    testing = LabelledSet(test.rows, classes.codes(test.labels, absent=len(groups.classes)), attributes(test))
    if (foreign := testing.classes == len(groups.classes)).any():
        value = test.labels.values[test.labels.positions[foreign.argmax()]]
        raise UserError(f"{test.origin} has the class {value!r}, which {labelled.origin} lacks.")
    note((testing.classes == UNKNOWN).sum(), test, "have a blank label, and are not scored")
    testing = testing.subset(testing.classes != UNKNOWN)
    what = (
        "have a blank or undeclared attribute (see data.unlabelled_attributes), and count in the overall accuracy only"
    )
    note((testing.attributes == UNKNOWN).sum(), test, what)
    return Dataset(problem, test=testing, notices=tuple(notices))

"""Turn a user's own labels and attribute values into a grid of groups, and their rows into a data set."""

import itertools
import math
from dataclasses import dataclass, field, replace

import numpy as np
from jaxtyping import Float, Int
from ml_collections import ConfigDict

from asm_jax.data import splits
from asm_jax.data.encoding import Encoding
from asm_jax.data.kinds.numbers import FEW_VALUES
from asm_jax.data.names import listed
from asm_jax.data.own.labels import Labels, Vocabulary, refuse_other_spelling, require_classes
from asm_jax.data.own.ranges import Ranges, is_continuous
from asm_jax.data.sets import (
    UNKNOWN,
    Dataset,
    DeploymentSet,
    Groups,
    LabelledSet,
    Naming,
    Problem,
    Rows,
    require_two_classes,
)
from asm_jax.errors import UserError

MAX_GROUPS = 2000
JOINER = "/"
RECORDED = "have an attribute, which balancing uses"


@dataclass(frozen=True)
class OwnSet:
    rows: Rows
    origin: str
    labels: Labels | None = None
    attributes: list[Labels] = field(default_factory=list)
    weights: Float[np.ndarray, " rows"] | None = None


def _in_ranges(sets: list[OwnSet], edges: str, notices: list[str]) -> list[OwnSet]:
    """The labelled set comes first. The deployment set, which has every group, decides the cuts if it can."""
    recorded = zip(sets[0].attributes, sets[1].attributes or sets[0].attributes, strict=True)
    widest = [max(both, key=lambda column: len(column.counts()) > FEW_VALUES) for both in map(reversed, recorded)]
    continuous = [i for i, column in enumerate(widest) if edges != "none" and is_continuous(column, edges)]
    if edges not in ("", "none") and len(continuous) != 1:
        raise UserError(f"data.attribute_edges needs one attribute of numbers, and there are {len(continuous)}.")
    for i in continuous:
        ranges = Ranges.of(widest[i], listed(edges))
        notices.append(
            f"{sets[0].attributes[i].origin} is cut into ranges: {'; '.join(ranges.names)}. "
            "data.attribute_edges sets others, or none."
        )
        sets = [
            replace(own, attributes=[ranges.cut(one) if j == i else one for j, one in enumerate(own.attributes)])
            for own in sets
        ]
    return sets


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
        if column.ordered:
            continue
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


def refuse_impossible(groups: Groups, attributes: Int[np.ndarray, " rows"], origin: str) -> None:
    """A row whose attribute value can have no class could be in no group."""
    if len(found := np.intersect1d(attributes, np.flatnonzero(~groups.possible.any(1)))):
        value = groups.attributes[found[0]]
        raise UserError(f"data.impossible names every class of {value!r}, but {origin} has rows with that value.")


def assemble(
    encoding: Encoding,
    labelled: OwnSet,
    deployment: OwnSet,
    test: OwnSet | None,
    data: ConfigDict,
    notices: list[str],
    naming: Naming,
) -> Dataset:
    labels = labelled.labels
    assert labels is not None
    require_classes(labels)
    classes = Vocabulary.of([labels], data.exact_spelling)
    notices = list(notices)
    labelled, deployment, *tests = _in_ranges(
        [labelled, deployment, *filter(None, [test])], data.attribute_edges, notices
    )
    test = next(iter(tests), None)
    values = _attribute_values(labelled, deployment, test, data)
    groups = _grid(classes, values, labelled.origin, data.impossible)
    notices += [notice for one in (classes, *values) for notice in one.notices]

    def attributes(rows: OwnSet) -> Int[np.ndarray, " rows"]:
        if not rows.attributes:
            return np.full(len(rows.rows), UNKNOWN)
        codes = np.stack([known.codes(column) for column, known in zip(rows.attributes, values, strict=True)])
        joint = np.ravel_multi_index(tuple(codes), tuple(len(known.values) for known in values), mode="clip")
        return np.where((codes == UNKNOWN).any(0), UNKNOWN, joint)

    def note(count: np.integer, rows: OwnSet, what: str) -> None:
        notices.extend([f"{count:,} of the rows of {rows.origin} {what}."] if count else [])

    training = LabelledSet(labelled.rows, classes.codes(labels), attributes(labelled), labelled.weights)
    note((training.classes == UNKNOWN).sum(), labelled, "have a blank label, and are not used")
    training = training.subset((training.classes != UNKNOWN) & (labelled.weights is None or labelled.weights > 0))
    recorded = training.attributes != UNKNOWN
    note((~recorded).sum(), labelled, "have no attribute; each gets a likely one, so that its class is used")
    if len(lacking := np.setdiff1d(training.classes, training.classes[recorded])):
        raise UserError(f"No row of the class {groups.classes[lacking[0]]!r} has an attribute. Every class needs some.")
    kept = splits.without(training.subset(recorded), groups, data.missing)
    note(recorded.sum() - len(kept), labelled, "are in data.missing, and are not used")
    unlabelled = DeploymentSet(deployment.rows, attributes(deployment))
    problem = Problem(groups, encoding, kept, unlabelled, training.subset(~recorded) or None, naming)
    note((problem.deployment.attributes != UNKNOWN).sum(), deployment, RECORDED)
    if (contradiction := problem.seen & ~groups.possible).any():
        raise UserError(f"data.impossible names {groups.name(int(contradiction.argmax()))}, which has labelled rows.")
    refuse_impossible(groups, unlabelled.attributes, deployment.origin)
    if test is None or test.labels is None:
        return Dataset(problem, notices=tuple(notices))

    testing = LabelledSet(
        test.rows, classes.codes(test.labels, absent=len(groups.classes)), attributes(test), test.weights
    )
    if (foreign := testing.classes == len(groups.classes)).any():
        value = test.labels.values[test.labels.positions[foreign.argmax()]]
        raise UserError(f"{test.origin} has the class {value!r}, which {labelled.origin} lacks.")
    note((testing.classes == UNKNOWN).sum(), test, "have a blank label, and are not scored")
    testing = testing.subset((testing.classes != UNKNOWN) & (test.weights is None or test.weights > 0))
    what = (
        "have a blank or undeclared attribute (see data.unlabelled_attributes), and count in the overall accuracy only"
    )
    note((testing.attributes == UNKNOWN).sum(), test, what)
    return Dataset(problem, test=testing, notices=tuple(notices))

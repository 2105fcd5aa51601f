"""Changes that tell a problem more about its deployment set, or spoil it on purpose."""

from dataclasses import replace

import numpy as np

from asm_jax.balancing.descriptors import columns
from asm_jax.data import splits
from asm_jax.data.sets import Dataset, DeploymentSet, LabelledSet, Rows
from benchmarks.scenarios import Change, Rng, rebuilt, sets


def recorded(dataset: Dataset, rng: Rng) -> Dataset:
    """The deployment rows keep their attribute."""
    _, hidden, _ = sets(dataset)
    return replace(dataset, problem=replace(dataset.problem, deployment=DeploymentSet(hidden.rows, hidden.attributes)))


def with_labels(count: int, easiest: bool) -> Change:
    """Deployment rows of the missing groups move to the labelled set: any, or those that are most plainly members."""

    def change(dataset: Dataset, rng: Rng) -> Dataset:
        from sklearn.linear_model import LogisticRegression

        labelled, hidden, test = sets(dataset)
        member = dataset.problem.missing[hidden.attributes, hidden.classes]
        x, order = columns(dataset.problem.encoding, hidden.rows[:]), rng.permutation(len(hidden))
        if easiest:
            order = np.argsort(-LogisticRegression(C=0.1, max_iter=300).fit(x, member).decision_function(x))
        moved = np.isin(np.arange(len(hidden)), order[member[order]][:count])
        return rebuilt(dataset, splits.joined(labelled, hidden.subset(moved)), hidden.subset(~moved), test)

    return change


def coinciding(dataset: Dataset, rng: Rng) -> Dataset:
    """Of four groups, the one opposite the missing one goes too."""
    (labelled, *others), ((attribute, label),) = sets(dataset), np.argwhere(dataset.problem.missing)
    return rebuilt(dataset, labelled.subset((labelled.attributes == attribute) | (labelled.classes == label)), *others)


def other_meaning(dataset: Dataset, rng: Rng) -> Dataset:
    """For an attribute value that lacks a group, the classes mean the opposite of what they do elsewhere."""
    value = dataset.problem.missing.any(1).argmax()
    return rebuilt(dataset, *(_reversed_classes(rows, value, dataset) for rows in sets(dataset)))


def swapped_labels(dataset: Dataset, rng: Rng) -> Dataset:
    """The best-labelled attribute value has its classes the wrong way round, in the labelled set alone."""
    labelled, *others = sets(dataset)
    return rebuilt(dataset, _reversed_classes(labelled, np.bincount(labelled.attributes).argmax(), dataset), *others)


def _reversed_classes(rows: LabelledSet, value: np.integer, dataset: Dataset) -> LabelledSet:
    last = len(dataset.problem.groups.classes) - 1
    return replace(rows, classes=np.where(rows.attributes == value, last - rows.classes, rows.classes))


def shuffled_columns(dataset: Dataset, rng: Rng) -> Dataset:
    """After labelling, half of the columns no longer belong to their rows. Every mean and spread stays as it was."""
    labelled, *others = sets(dataset)
    moved = rng.random(dataset.problem.encoding.shape) < 0.5

    def shuffled(rows: LabelledSet) -> LabelledSet:
        return replace(rows, rows=Rows.of(np.where(moved[None], rows.rows[rng.permutation(len(rows))], rows.rows[:])))

    return rebuilt(dataset, labelled, *map(shuffled, others))


def random_classes(dataset: Dataset, rng: Rng) -> Dataset:
    """Within an attribute value, the class has nothing to do with the inputs."""

    def shuffled(rows: LabelledSet) -> LabelledSet:
        classes = rows.classes.copy()
        for value in np.unique(rows.attributes):
            classes[rows.attributes == value] = rng.permutation(classes[rows.attributes == value])
        return replace(rows, classes=classes)

    return rebuilt(dataset, *map(shuffled, sets(dataset)))

"""Changes that tell a problem more about its deployment set."""

from dataclasses import replace

import numpy as np

from asm_jax.data import splits
from asm_jax.data.sets import Dataset, DeploymentSet
from benchmarks.scenarios import Change, Rng, rebuilt, sets
from benchmarks.suite.references import one_hot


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
        x, order = one_hot(dataset.problem.encoding, hidden.rows[:]), rng.permutation(len(hidden))
        if easiest:
            order = np.argsort(-LogisticRegression(C=0.1, max_iter=300).fit(x, member).decision_function(x))
        moved = np.isin(np.arange(len(hidden)), order[member[order]][:count])
        return rebuilt(dataset, splits.joined(labelled, hidden.subset(moved)), hidden.subset(~moved), test)

    return change

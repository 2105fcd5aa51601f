"""Fit a scikit-learn classifier of the user's to both sets, with balancing weights.

What comes out is made of scikit-learn's parts alone, so it is served without JAX or this package.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import sklearn
from jaxtyping import Float, Int
from sklearn.base import clone, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from asm_jax.core.bags import Membership
from asm_jax.data.files.table import Table
from asm_jax.data.kinds import numbers
from asm_jax.data.kinds.tables import TableEncoding
from asm_jax.data.sets import Problem
from asm_jax.errors import UserError
from asm_jax.evaluation import deployment_groups

NEGLIGIBLE = 0.01
"""A deployment row is no example of a class for which it would weigh less than this."""


def _last_step(estimator: Any) -> tuple[str, Any]:
    """The prefix of its parameters' names, and the classifier."""
    if not isinstance(estimator, Pipeline):
        return "", estimator
    prefix, step = _last_step(estimator.steps[-1][1])
    return f"{estimator.steps[-1][0]}__{prefix}", step


def check(estimator: Any) -> None:
    _, step = _last_step(estimator)
    if not (hasattr(step, "fit") and is_classifier(step) and has_fit_parameter(step, "sample_weight")):
        raise UserError(f"final_estimator must be a classifier whose fit takes sample_weight; {step!r} is not one.")


@dataclass(frozen=True)
class Columns:
    """Turns a table, however it is spelled, into the one that the classifier was fitted to."""

    encoding: TableEncoding
    names: tuple[str, ...]
    """Of all the columns that the user gave."""
    spellings: dict[str, np.ndarray]
    """Each category as it stood in training, and then NaN."""
    named: bool

    @classmethod
    def of(cls, encoding: TableEncoding, tables: list[Table], named: bool) -> Self:
        spellings = {}
        for column in encoding.categoricals:
            spellings[column.name] = found = np.full(len(column.categories) + 1, np.nan, object)
            for table in reversed(tables):
                values, positions = table.distinct(column.name)
                for value in (values[position] for position in np.argsort(np.bincount(positions))):
                    if (code := column.code(value)) >= 0 and value is not None and value == value:
                        found[code] = value
        return cls(encoding, tuple(tables[0].names), spellings, named)

    @property
    def numbers(self) -> list[str]:
        """A date's parts and a vector's values are columns of their own: ``joined_month``, ``text_0``."""
        names, seen = [], dict.fromkeys(self.encoding.columns, 0)
        for column in self.encoding.numbers:
            suffix = seen[column.name] if column.is_of_vector else column.part
            names.append(f"{column.name}_{suffix}" if column.part else column.name)
            seen[column.name] += 1
        return names

    def frame(self, table: Table, encoded: Float[np.ndarray, "rows inputs"]) -> pd.DataFrame:
        """Columns that are no input stay in their places, blank."""
        found: dict[str, Any] = dict.fromkeys(self.names, np.full(len(table), np.nan))
        inputs = iter(encoded.T)
        for name, column, scaled in zip(self.numbers, self.encoding.numbers, inputs, strict=False):
            read = not column.part and name in table
            found[name] = numbers.read(table, name, column).values if read else column.unscaled(scaled)
        for category, codes in zip(self.encoding.categoricals, inputs, strict=False):
            found[category.name] = pd.Series(self.spellings[category.name][codes.astype(int)], dtype=object)
        return pd.DataFrame(found)

    def as_given(self, frame: pd.DataFrame) -> Any:
        return frame if self.named else frame.to_numpy()

    def preparation(self, estimator: Any) -> ColumnTransformer:
        order = list(dict.fromkeys([*self.names, *self.numbers]))
        quantities, categories = (
            names if self.named else [order.index(name) for name in names]
            for names in (self.numbers, list(self.spellings))
        )
        blanks = [] if get_tags(estimator).input_tags.allow_nan else [SimpleImputer(add_indicator=True)]
        steps = [
            ("numbers", make_pipeline(*blanks, StandardScaler()) if blanks else "passthrough", quantities),
            ("categories", OneHotEncoder(handle_unknown="ignore", sparse_output=False), categories),
        ]
        return ColumnTransformer(steps)


class Examples(NamedTuple):
    positions: tuple[Int[np.ndarray, " labelled"], Int[np.ndarray, " deployment"]]
    """In the two tables."""
    classes: Int[np.ndarray, " rows"]
    weights: Float[np.ndarray, " rows"]


def examples(problem: Problem, membership: Membership, balanced: bool) -> Examples:
    """The labelled rows, and each deployment row once for each class that it may have.

    As in the bags, the sets that have a group share its weight equally.
    """
    groups, labelled = problem.groups, problem.labelled
    members, own = groups.of(labelled), np.ones(len(labelled)) if labelled.weights is None else labelled.weights
    masses = np.stack([np.bincount(members, own, len(groups)), deployment_groups.shares(membership)])
    wanted = (masses > 0) / np.maximum((masses > 0).sum(0, keepdims=True), 1) * (1 if balanced else masses[1:])
    masses[1] *= len(problem.deployment)
    weights = np.divide(wanted, masses, np.zeros_like(masses), where=masses > 0)
    weights *= (len(labelled) + len(problem.deployment)) / wanted.sum()
    by_class = (deployment_groups.probabilities(membership) * weights[1:]).reshape(-1, *groups.shape).sum(1)
    rows, classes = np.nonzero(by_class > NEGLIGIBLE * by_class.sum(1, keepdims=True))

    return Examples(
        (labelled.rows.index, rows),
        np.concatenate([labelled.classes, classes]),
        np.concatenate([own * weights[0, members], by_class[rows, classes]]),
    )


def fit(estimator: Any, columns: Columns, frames: list[pd.DataFrame], given: Examples, labels: np.ndarray) -> Pipeline:
    """A pipeline of the user's gets the columns as they are."""
    if not isinstance(estimator := clone(estimator), Pipeline):
        estimator = Pipeline([("columns", columns.preparation(estimator)), ("classifier", estimator)])
    rows = pd.concat(map(pd.DataFrame.take, frames, given.positions), ignore_index=True)
    weights = {f"{_last_step(estimator)[0]}sample_weight": given.weights}
    with sklearn.config_context(enable_metadata_routing=False):
        return estimator.fit(columns.as_given(rows), labels[given.classes], **weights)

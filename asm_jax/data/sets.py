"""The three sets of a problem, and the grid of groups that they share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from asm_jax.data.encoding import Encoding
from asm_jax.data.names import listed, name_key
from asm_jax.errors import UserError

UNKNOWN = -1
"""The attribute, or the answer, of a row that has none recorded."""
NO_ATTRIBUTE = "0"
"""The value of every row, if a baseline is fitted without an attribute."""


def require_two_classes(classes: tuple[Any, ...]) -> None:
    if len(classes) == 1:
        raise UserError(f"The labelled set has only one class, {classes[0]!r}; a classifier needs two or more.")


@dataclass(frozen=True)
class Groups:
    """The attribute-by-class grid. Group ``g`` is ``attribute * len(classes) + class``."""

    attributes: tuple[str, ...]
    classes: tuple[Any, ...]
    impossible: tuple[int, ...] = ()

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.attributes), len(self.classes)

    @property
    def possible(self) -> Bool[np.ndarray, "attributes classes"]:
        return ~np.isin(np.arange(len(self)), self.impossible).reshape(self.shape)

    def __len__(self) -> int:
        return len(self.attributes) * len(self.classes)

    def name(self, group: int) -> str:
        attribute, label = divmod(group, len(self.classes))
        return f"{self.attributes[attribute]}:{self.classes[label]}"

    def of(self, rows: "LabelledSet") -> Int[np.ndarray, " rows"]:
        return rows.attributes * len(self.classes) + rows.classes

    def count(self, rows: "LabelledSet") -> Int[np.ndarray, "attributes classes"]:
        groups = self.of(rows)[rows.attributes != UNKNOWN]
        return np.bincount(groups, minlength=len(self)).reshape(self.shape)

    def allowed(
        self, attributes: Int[np.ndarray, " rows"], classes: Int[np.ndarray, " rows"] | None = None
    ) -> Bool[np.ndarray, "rows attributes classes"]:
        """The possible groups that agree with what is known of each row. A negative number says nothing."""
        allowed = np.tile(self.possible, (len(attributes), 1, 1))
        for told, of_groups in zip((attributes, classes), np.indices(self.shape), strict=True):
            if told is not None:
                allowed &= (told[:, None, None] <= UNKNOWN) | (told[:, None, None] == of_groups[None])
        return allowed

    def select(self, pairs: str, key: str) -> Bool[np.ndarray, "attributes classes"]:
        """Mark the groups in ``attribute:class,...``, where ``*`` is every class."""
        grid = np.arange(len(self)).reshape(self.shape)
        names: dict[str, Any] = {self.name(group): group for group in range(len(self))}
        names |= {f"{attribute}:*": row for attribute, row in zip(self.attributes, grid, strict=True)}
        loose = {name_key(name): groups for name, groups in names.items()}
        chosen = np.zeros(len(self), bool)
        for pair in listed(pairs):
            if name_key(pair) not in loose:
                raise UserError(
                    f"{key} names {pair!r}, which is not an attribute:class pair. Attributes: "
                    f"{', '.join(self.attributes[:20])}. Classes: {', '.join(map(str, self.classes[:20]))}."
                )
            chosen[names.get(pair, loose[name_key(pair)])] = True
        return chosen.reshape(self.shape)


@dataclass(frozen=True)
class Rows:
    """Some rows of an array that may be memory-mapped; nothing is read until it is taken."""

    source: Shaped[np.ndarray, "stored ..."]
    index: Int[np.ndarray, "*rows"]

    @classmethod
    def of(cls, source: Shaped[np.ndarray, "rows ..."]) -> Self:
        return cls(source, np.arange(len(source)))

    def __len__(self) -> int:
        return len(self.index)

    def take(self, positions: Int[np.ndarray, "..."] | slice) -> Shaped[np.ndarray, "..."]:
        return np.asarray(self.source).take(self.index[positions], axis=0)

    __getitem__ = take

    def subset(self, positions: Shaped[np.ndarray, "*chosen"]) -> "Rows":
        return Rows(self.source, self.index[positions])


@dataclass(frozen=True)
class LabelledSet:
    rows: Rows
    classes: Int[np.ndarray, " rows"]
    attributes: Int[np.ndarray, " rows"]
    weights: Float[np.ndarray, " rows"] | None = None
    """How much each row counts among the others of its group, if not all alike."""

    def __len__(self) -> int:
        return len(self.rows)

    def subset(self, positions: Shaped[np.ndarray, " chosen"]) -> "LabelledSet":
        weights = None if self.weights is None else self.weights[positions]
        return LabelledSet(self.rows.subset(positions), self.classes[positions], self.attributes[positions], weights)


@dataclass(frozen=True)
class DeploymentSet:
    """Unlabelled rows. A benchmark's hidden labels deliberately have no place here."""

    rows: Rows
    attributes: Int[np.ndarray, " rows"]
    answers: Int[np.ndarray, " rows"] | None = None
    """The classes that a user has given on purpose, and `UNKNOWN` for the other rows."""

    @classmethod
    def of(cls, rows: Rows) -> Self:
        return cls(rows, np.full(len(rows), UNKNOWN))

    def __len__(self) -> int:
        return len(self.rows)

    def subset(self, positions: Shaped[np.ndarray, " chosen"]) -> "DeploymentSet":
        answers = None if self.answers is None else self.answers[positions]
        return DeploymentSet(self.rows.subset(positions), self.attributes[positions], answers)

    @property
    def is_answered(self) -> Bool[np.ndarray, " rows"]:
        return np.zeros(len(self), bool) if self.answers is None else self.answers != UNKNOWN

    @property
    def answered(self) -> LabelledSet:
        answers, positions = (
            np.zeros(0, int) if self.answers is None else self.answers,
            np.flatnonzero(self.is_answered),
        )
        return LabelledSet(self.rows.subset(positions), answers[positions], self.attributes[positions])


class Thinned(NamedTuple):
    """A uniform sample of a pool."""

    positions: Int[np.ndarray, " kept"]
    total: int

    @classmethod
    def of(cls, total: int, most: int, rng: np.random.Generator) -> "Thinned":
        return cls(np.sort(rng.permutation(total)[:most]), total)


@dataclass(frozen=True)
class Naming:
    """The user's columns for the class and the attribute."""

    label: str = "label"
    attributes: tuple[str, ...] = ("attribute",)

    def renamed(self, label: str, attribute: str) -> "Naming":
        """By those of these settings that are not empty."""
        return Naming(label or self.label, tuple(listed(attribute)) or self.attributes)


@dataclass(frozen=True)
class Problem:
    """Everything that label-free training may read."""

    groups: Groups
    encoding: Encoding
    labelled: LabelledSet
    deployment: DeploymentSet
    without_attribute: LabelledSet | None = None
    """Further labelled rows. Each gets a likely attribute before any method sees the problem."""
    naming: Naming = Naming()
    thinned: Thinned | None = None
    """Which of a large file's rows the deployment set holds."""

    @property
    def deployment_count(self) -> int:
        """Of all the rows that the user gave."""
        return self.thinned.total if self.thinned else len(self.deployment)

    @property
    def seen(self) -> Bool[np.ndarray, "attributes classes"]:
        return self.groups.count(self.labelled) > 0

    @property
    def missing(self) -> Bool[np.ndarray, "attributes classes"]:
        return self.groups.possible & ~self.seen


@dataclass(frozen=True)
class Dataset:
    """A problem, with the labels that only evaluation and oracles may read."""

    problem: Problem
    test: LabelledSet | None = None
    hidden: LabelledSet | None = None
    """The deployment rows with their true labels, on benchmark data."""
    notices: tuple[str, ...] = ()
    header: tuple[str, ...] = ()
    """Every column that the user's labelled table offers, whether or not it became an input; and hashes of data."""
    row_names: Callable[[Int[np.ndarray, " rows"]], Any] = lambda rows: rows + 1
    """What the user calls these deployment rows: numbers from 1, or texts."""
    all_rows: Callable[[], Iterator[tuple[Any, DeploymentSet]]] | None = None
    """If the deployment set is thinned, its whole file in pieces, each with its rows' names.

    An attribute below `UNKNOWN` is in a range so rare that it has no group.
    """

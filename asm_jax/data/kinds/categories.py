"""Columns of categories."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Int

from asm_jax.data.files.table import Table
from asm_jax.data.names import NOT_AVAILABLE, YES_AND_NO, exact_key, first_format_key, rival_codes, value_key

MOST = 200
UNSEEN = -1


def loose_key(value: object) -> str:
    """Every way to write a blank is one category, since containers turn them into each other."""
    return "" if (key := value_key(value)) in NOT_AVAILABLE else key


@dataclass(frozen=True)
class CategoryColumn:
    name: str
    categories: tuple[str, ...]
    """Commonest first. Any other value has the code -1, which sets no input."""
    blank_share: float | None = None
    """In the training set that has most, the rows that were blank or too rare to keep. None in a model of format 1."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "categories", tuple(self.categories))  # JSON gives a list

    @cached_property
    def _alike(self) -> dict[str, dict[str, int]]:
        codes: dict[str, dict[str, int]] = defaultdict(dict)
        for code, category in enumerate(self.categories):
            codes[loose_key(category)][category] = code
        if set(codes) - {""} <= set(YES_AND_NO):  # such a column may come back as True and False
            codes |= {YES_AND_NO[key]: alike for key, alike in codes.items() if key}
        return dict(codes)

    def code(self, value: object) -> int:
        """The exact spelling decides only between categories that are otherwise alike."""
        if self.blank_share is None and (old := first_format_key(value)) in self.categories:
            return self.categories.index(old)
        key = loose_key(value)
        alike = self._alike.get(key, {})
        if len(alike) == 1:
            return next(iter(alike.values()))
        return alike.get(exact_key(value) if key else value_key(value), UNSEEN)

    def read(self, table: Table) -> tuple[Int[np.ndarray, " rows"], Bool[np.ndarray, " rows"]]:
        """Each row's code, and whether it is blank or unseen."""
        values, positions = table.distinct(self.name)
        codes = np.array([self.code(value) for value in values], int)
        blank = np.array([code == UNSEEN or not loose_key(self.categories[code]) for code in codes], bool)
        return codes[positions], blank[positions]


def counts(table: Table, name: str, key: Callable[[object], str] = exact_key) -> Counter[str]:
    """Of the exact spellings, by default."""
    values, positions = table.distinct(name)
    found: Counter[str] = Counter()
    for value, count in zip(values, np.bincount(positions).tolist(), strict=True):
        found[key(value)] += count
    return found


def fit(name: str, sets: Sequence[Counter[str]], fewest_rows: int = 1) -> CategoryColumn:
    # Spellings are rivals only within one file: another may simply be in capitals.
    exact = any(rival_codes(key for key, count in found.items() if count >= fewest_rows) for found in sets)
    of_sets: list[Counter[str]] = [Counter() for _ in sets]
    for found, own in zip(sets, of_sets, strict=True):
        for spelling, count in found.items():
            key = loose_key(spelling)
            own[spelling if exact and key else key] += count
    totals = sum(of_sets, Counter[str]())
    kept = sorted((key for key in totals if totals[key] >= fewest_rows), key=lambda key: (-totals[key], key))[:MOST]
    return CategoryColumn(
        name, tuple(kept), max(1 - sum(own[key] for key in kept if key) / own.total() for own in of_sets)
    )

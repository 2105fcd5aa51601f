"""A user's own column of labels or attribute values, and the distinct values that it stands for."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from jaxtyping import Int

from asm_jax.data.files.table import Table
from asm_jax.data.kinds.numerals import NO_NUMBER
from asm_jax.data.names import TRUTHS, YES_AND_NO, exact_key, rival_codes, some, value_key
from asm_jax.data.sets import UNKNOWN, require_two_classes
from asm_jax.errors import UserError

MAYBE_BLANK = set(NO_NUMBER) - {"", "none"}
NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")
MANY_FRACTIONS, MANY_CLASSES, ROWS_A_CLASS = 20, 100, 10


@dataclass(frozen=True)
class Labels:
    source: str
    name: str
    values: list[Any]
    """None is a blank."""
    positions: Int[np.ndarray, " rows"]
    typed: bool = False
    """Whether the values are a program's own objects, which it wants back as they are."""
    ordered: bool = False
    """Whether the values are all that there can be, and in order, as ranges are."""
    table: Table | None = None
    """That they were read from."""

    @property
    def origin(self) -> str:
        return f"{self.source}, column {self.name!r}" if self.name else self.source

    @classmethod
    def of(cls, source: str, values: Sequence[str]) -> Self:
        distinct, positions = np.unique(np.array(values, str), return_inverse=True)
        return cls(source, "", distinct.tolist(), positions)

    @classmethod
    def read(cls, table: Table, name: str, na_is_blank: bool | None) -> Self:
        values, positions = table.distinct(name)
        keys = list(map(value_key, values))
        words = {key for key in keys if key and key not in NO_NUMBER and not NUMBER.fullmatch(key)}
        # scikit-learn marks an unlabelled row with -1, which among numbers is a class; so is - beside +.
        marks = {*MAYBE_BLANK, "-1" if words else "none"} - ({"-", "--"} if "+" in words else set())
        marked = [key in marks for key in keys]
        if any(marked) and na_is_blank is None and words:
            problem = "could be a value or a blank. Set data.na_is_blank to True or False."
            raise table.refuse(name, int(np.argmax(positions == marked.index(True))), problem)
        blank = [not key or (mark and na_is_blank is not False) for key, mark in zip(keys, marked, strict=True)]
        kept = [None if is_blank else value for value, is_blank in zip(values, blank, strict=True)]
        return cls(table.origin, name, kept, positions, table=table)

    def as_given(self, objects: Sequence[Any]) -> Self:
        """The same labels, as the objects that the column was made from."""
        _, firsts = np.unique(self.positions, return_index=True)
        given = (objects[row] for row in firsts)
        plain = (one.item() if isinstance(one, np.generic) else one for one in given)
        values = [None if old is None else new for old, new in zip(self.values, plain, strict=True)]
        return replace(self, values=values, typed=True)

    def counts(self) -> list[tuple[Any, int]]:
        counts = np.bincount(self.positions, minlength=len(self.values)).tolist()
        pairs = zip(self.values, counts, strict=True)
        return [(value, count) for value, count in pairs if value is not None and count]

    def are_in(self, table: Table, position: int) -> bool:
        """Whether the table's column is a copy of these."""
        column = table.column(position)
        keys = list(map(value_key, self.values))
        for rows in (column[:8], column):
            cells = zip(rows.to_pylist(), self.positions, strict=False)
            if not all(keys[own] in ("", value_key(cell)) for cell, own in cells):
                return False
        return len(column) > MANY_FRACTIONS and len(set(keys) - {""}) > 1


@dataclass(frozen=True)
class Vocabulary:
    """Distinct values in order, each in its commonest spelling."""

    values: tuple[Any, ...]
    key: Callable[[object], str]
    notices: tuple[str, ...]

    @classmethod
    def of(cls, columns: Sequence[Labels], exact: bool | None) -> Self:
        first = columns[0]
        if exact is None and (rivals := rival_codes(first.values)):
            if not first.typed:
                advice = "Set data.exact_spelling to True if they are different values, or to False if they are one."
                raise UserError(f"{first.origin} has both {' and '.join(map(repr, rivals[:2]))}. {advice}")
            exact = True
        if not (exact or first.typed) and len(pairs := _abbreviated(first)) > 1:
            advice = "Spell them alike, or set data.exact_spelling to True if they are different values."
            raise UserError(f"{first.origin} has {some(pairs)}. {advice}")
        key = exact_key if exact else value_key
        spellings: dict[str, Counter[tuple[type, Any]]] = {}
        for value, count in (pair for column in columns for pair in column.counts()):
            spelling = value.strip() if isinstance(value, str) and not first.typed else value
            spellings.setdefault(key(value), Counter())[type(spelling), spelling] += count
        spellings.pop("", None)
        chosen = {name: found.most_common(1)[0][0][1] for name, found in spellings.items()}
        merged = [
            " = ".join(texts) for found in spellings.values() if len(texts := sorted({str(v) for _, v in found})) > 1
        ]
        notices = (f"In {first.origin}, these are one value: {some(merged)}.",) if merged else ()
        if first.ordered:
            return cls(tuple(value for value in first.values if key(value) in chosen), key, ())
        return cls(_in_own_order(chosen) if first.typed else _as_in_a_file(chosen), key, notices)

    def codes(self, labels: Labels, absent: int = UNKNOWN) -> Int[np.ndarray, " rows"]:
        known = {"": UNKNOWN} | {self.key(value): code for code, value in enumerate(self.values)}
        return np.array([known.get(self.key(value), absent) for value in labels.values], int)[labels.positions]


def _abbreviated(labels: Labels) -> list[str]:
    """Such as M beside Male, or 1 beside yes."""
    found = {value_key(value): value for value, _ in labels.counts()}
    short = {key: (key[0], YES_AND_NO.get(key)) for key in found if key.isalpha() and len(key) > 1}
    return [f"both {found[key]!r} and {found[one]!r}" for key, ones in short.items() for one in ones if one in found]


def _in_own_order(chosen: dict[str, Any]) -> tuple[Any, ...]:
    values = [value if isinstance(value, str | int | float) else str(value) for value in chosen.values()]
    return tuple(sorted(values, key=lambda value: (isinstance(value, str), value)))


def _as_in_a_file(chosen: dict[str, Any]) -> tuple[Any, ...]:
    if all(key.removeprefix("-").isdecimal() for key in chosen):
        return tuple(_whole(chosen[key], int(key)) for key in sorted(chosen, key=lambda key: (int(key), key)))
    return tuple(value if isinstance(value := chosen[key], bool | float) else str(value) for key in sorted(chosen))


def _whole(spelling: Any, number: int) -> Any:
    """True stays True, and a code such as 007 keeps its zeros."""
    padded = isinstance(spelling, str) and re.match(r"0\d", spelling)
    return spelling if padded or str(spelling).lower() in TRUTHS else number


def require_classes(labels: Labels) -> None:
    """Two or more; and many only if they are numbered without gaps, or named, and most have some rows."""
    counts = labels.counts()
    require_two_classes(tuple(value for value, _ in counts))
    if len(counts) <= MANY_FRACTIONS:
        return
    keys = [value_key(value) for value, _ in counts]
    numbers = np.array([float(key) for key in keys]) if all(map(NUMBER.fullmatch, keys)) else np.arange(len(keys))
    sparse = np.ptp(numbers) >= len(numbers) or np.median([count for _, count in counts]) < ROWS_A_CLASS
    if (numbers % 1).any() or (len(counts) > MANY_CLASSES and sparse):
        raise UserError(
            f"{labels.origin} has {len(counts):,} different values, like a measurement or an ID and not like classes. "
            "Cut it into ranges; or if these are classes, give them names, and each ten rows or more."
        )


def refuse_other_spelling(labelled: Labels, other: Labels, declared: Labels, key: Callable[[object], str]) -> None:
    """A value that only the other set has is a new one, unless it seems to stand for one of the labelled set's."""
    known, theirs, expected = ({key(value): value for value, _ in one.counts()} for one in (labelled, other, declared))
    new = [name for name in theirs if name not in known and name not in expected]
    # By chance, a set lacks a value only if few of its rows were to be expected.
    ratio = sum(count for _, count in other.counts()) / len(labelled.positions)
    lacking = {key(value) for value, count in labelled.counts() if count * ratio >= ROWS_A_CLASS} - set(theirs)
    initials = any(a.isalpha() and b.isalpha() and (a == b[0] or b == a[0]) for a in new for b in known)
    if initials or 0 < len(lacking) <= len(new):
        raise UserError(
            f"{labelled.origin} has {some(map(repr, known.values()))}, but {other.origin} has "
            f"{some(map(repr, theirs.values()))}. Spell them alike, or list values that really are new in "
            "data.unlabelled_attributes."
        )

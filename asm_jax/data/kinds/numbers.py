"""Columns of numbers, and of truth values, which are 0 and 1."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Float

from asm_jax.data.files.table import Table, first_true, is_text
from asm_jax.data.kinds import numerals
from asm_jax.data.names import YES_AND_NO, rival_codes

TAIL = 3.0
"""Scaled numbers are close to linear up to here, and logarithmic beyond."""
FEW_VALUES = 20
FEW_UNITS = 3
GLANCE = 200
"""So many rows nearly always show the decimal mark."""
MULTIPLES = ("k", "m", "mm", "mn", "b", "bn", "million", "billion", "thousand")
PADDED = r"^\s*(0\d+|\+\d{10,})\s*$"
CODE = r"^(\pL+[-.]?\d[\w.-]*|\d+(\.\d+){2,}|\+?[\d()]+([- ][\d()]+){2,})$"
"""Such as V57, 1.2.3 and 555-123-4567."""
NOT_A_NUMBER = "is not a number. Correct it, or train with the column in data.categorical."
VECTOR, TEXT = "vector", "text"

Values = Float[np.ndarray, " rows"]
"""NaN where blank."""


@dataclass(frozen=True)
class NumberColumn:
    name: str
    centre: float
    scale: float
    has_blanks: bool = False
    """Whether a further categorical input says that the cell was blank."""
    binary: bool = False
    """Whether it holds only 0 and 1, or False and True."""
    unit: str = ""
    part: str = ""
    """`VECTOR` or `TEXT` for each value of those; or one of `dates.PARTS`."""
    day_first: bool | None = None
    """How the training files wrote dates such as 01/02/2024, if they did."""
    blank_share: float | None = None
    zero_share: float | None = None
    low: float | None = None
    high: float | None = None
    least: float | None = None
    """With ``low`` and ``high``, the usual range: the smallest usual size of a value that is not 0."""

    def scaled(self, values: Values) -> Values:
        scaled = np.clip((values - self.centre) / (TAIL * self.scale), -1e3, 1e3)
        return np.where(np.isnan(scaled), 0, TAIL * np.arcsinh(scaled))

    def unscaled(self, scaled: Values) -> Values:
        return self.centre + TAIL * self.scale * np.sinh(scaled.astype(float) / TAIL)

    @property
    def is_of_vector(self) -> bool:
        return self.part in (VECTOR, TEXT)

    @property
    def usual_size(self) -> float:
        return abs(self.centre) + self.scale

    def outside(self, values: Values) -> Bool[np.ndarray, " rows"]:
        if self.low is None or self.high is None:  # a model of format 1
            return np.abs(values - self.centre) > 5 * self.scale
        return (values < self.low) | (values > self.high)

    def tiny(self, values: Values) -> Bool[np.ndarray, " rows"]:
        """If the range includes 0, values in a larger unit stay inside it."""
        return (np.abs(values) < (self.usual_size / 100 if self.least is None else self.least)) & (values != 0)


class Numbers(NamedTuple):
    values: Values
    unit: str = ""


def fit(name: str, values: Values, unit: str = "") -> NumberColumn:
    filled = values[~np.isnan(values)]
    ordered = np.sort(filled) if len(filled) else [0.0]  # several quantiles are found faster after a sort
    lowest, low, median, high, highest = np.quantile(ordered, [0.001, 0.1, 0.5, 0.9, 0.999])
    # For a normal column, that range is 2.56 standard deviations; unlike them, it ignores outliers.
    scale = float((high - low) / 2.56 or (filled.std() if len(filled) else 0) or 1)
    sizes = np.abs(filled[filled != 0])
    binary = bool((filled[filled != 0] == 1).all())
    column = NumberColumn(name, float(median), 1.0 if binary else scale, len(filled) < len(values), binary, unit)
    return replace(
        column,
        blank_share=1 - len(filled) / len(values),
        zero_share=1 - len(sizes) / max(len(filled), 1),
        low=float(lowest - scale / 2),
        high=float(highest + scale / 2),
        least=float(np.quantile(sizes, 0.01) / 2) if len(sizes) else 0.0,
    )


def of_sets(name: str, sets: Sequence[Values], unit: str = "") -> NumberColumn:
    """New rows may be like either set's, so the usual shares of blanks and zeros are the larger ones."""
    blanks = max(np.isnan(values).mean() for values in sets)
    zeros = max((values == 0).sum() / ((~np.isnan(values)).sum() or 1) for values in sets)
    return replace(fit(name, np.concatenate(sets), unit), blank_share=float(blanks), zero_share=float(zeros))


def is_typed(column: pa.Array) -> bool:
    kind = column.type
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind) or kind == pa.bool_()


def _are_padded_codes(texts: pa.ChunkedArray) -> bool:
    """Postcodes and telephone numbers have a fixed width. Hours are shorter, and padded amounts have zeros to spare."""
    cells = numerals.filled(texts.combine_chunks()).drop_null()
    widths = np.asarray(pc.utf8_length(cells))
    padded = np.asarray(pc.match_substring_regex(cells, PADDED))
    width = np.median(widths[padded])
    amounts = (
        pc.mean(pc.starts_with(cells, "00").cast(pa.int8())).as_py() > 0.5 and len(cells.unique()) > len(cells) / 4
    )
    common = (entry["values"] for entry in cells.value_counts().to_pylist() if entry["counts"] > 2)
    fixed = width > 2 and (np.abs(widths - width) <= (width > 9)).mean() > 0.9 and not amounts
    return bool(fixed or (padded.mean() > 0.05 and rival_codes(common)))


def _may_be_codes(texts: pa.ChunkedArray) -> bool:
    """Not if most cells are words or fractions, which a sample shows."""
    sample = texts.take(np.arange(0, len(texts), len(texts) // GLANCE + 1))
    return 2 * (pc.sum(pc.match_substring_regex(sample, r"^(-?\d+\.\d*[1-9]|[A-Za-z ]{5,})$")).as_py() or 0) <= len(
        sample
    )


def recognises(columns: Sequence[pa.Array]) -> bool:
    """Whether a column, as each set has it, is meant as numbers. A mistake among many is for `read` to report."""
    if not all(is_typed(column) or is_text(column) for column in columns):
        return False
    texts = pa.chunked_array(filter(is_text, columns), pa.string())
    if _may_be_codes(texts) and pc.any(pc.match_substring_regex(texts, PADDED)).as_py() and _are_padded_codes(texts):
        return False
    with contextlib.suppress(pa.ArrowInvalid):
        for some in (texts[:GLANCE], texts):  # a cast that fails is slow
            some.cast(pa.float64())
        return True
    cells = numerals.filled(texts.unique()).drop_null()
    found = numerals.split(cells)
    readable = pc.count(found.digits).as_py() + (FEW_VALUES + 1) * is_typed(columns[0])
    units = set(found.units.filter(found.digits.is_valid()).to_pylist()) - {""} if found.units else set()
    strays = cells.filter(found.unreadable)
    # Codes repeat. Among measurements, which seldom do, one is a mistake.
    measured = readable > max(len(texts) / 4, 20 * len(strays))
    if len(units) > FEW_UNITS or (pc.any(pc.match_substring_regex(strays, CODE)).as_py() and not measured):
        return False
    # Among a few numbers, such as 1, 2 and "3+", a stray word is one more category.
    return (not len(strays) and len(units) < 2) or readable > max(FEW_VALUES, 4 * len(strays))


def read(table: Table, name: str, known: NumberColumn | None = None) -> Numbers:
    """``known`` is the column as it was in training."""
    column, unit = table[name], ""
    if is_text(column):
        column, unit = _parse(table, name, known)
    elif not is_typed(column):
        raise table.refuse(name, first_true(column.is_valid()) or 0, NOT_A_NUMBER)
    elif pa.types.is_decimal(column.type):  # Arrow's own cast does not give the nearest float
        column = column.cast(pa.string())
    values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if (huge := np.abs(values) > 1e150).any():
        raise table.refuse(name, int(huge.argmax()), "is infinite or too large. Replace it, or leave the cell blank.")
    return Numbers(values, unit)


def _parse(table: Table, name: str, known: NumberColumn | None) -> tuple[pa.Array, str]:
    text = table[name]
    with contextlib.suppress(pa.ArrowInvalid):  # the usual case, many times faster
        plain = pc.if_else(pc.equal(text, ""), None, text).cast(pa.float64())
        if numerals.marks_that_fit(text[:GLANCE]) == {"."} or not pc.any(pc.match_substring(text, ".")).as_py():
            return plain, ""
    if known and known.binary:
        word = pc.index_in(numerals.filled(text), pa.array(list(YES_AND_NO)))
        text = pc.coalesce(pa.array(list(YES_AND_NO.values())).take(word), text)
    digits, units, unreadable = numerals.split(text)
    if (row := first_true(unreadable)) is not None:
        raise table.refuse(name, row, NOT_A_NUMBER)
    unit = _unit(table, name, digits, units, known.unit if known else "") if units else ""
    return numerals.values(digits, _decimal_mark(table, name, digits, unit, known)), unit


def _unit(table: Table, name: str, digits: pa.Array, units: pa.Array, usual: str) -> str:
    counts = sorted(units.drop_null().value_counts().to_pylist(), key=lambda entry: -entry["counts"])
    unit = usual or next((entry["values"] for entry in counts if entry["values"]), "")
    # A bare 175 beside 180 cm is in centimetres, but 800 beside 5k is not in thousands.
    mixed = unit in MULTIPLES and pc.any(pc.equal(units, unit)).as_py()
    bare = pc.and_(pc.equal(units, ""), pc.or_(pa.scalar(not mixed), pc.equal(digits, "0")))
    if (row := first_true(pc.and_not(pc.not_equal(units, unit), bare))) is not None:
        others = "training's were" if usual else "others are"
        raise table.refuse(name, row, f"is not in {unit}, as {others}. Give all in one unit.")
    return unit


def _decimal_mark(table: Table, name: str, digits: pa.Array, unit: str, known: NumberColumn | None) -> str:
    """By the column itself, then the user's word, the rest of the file, the sizes in training, and custom."""
    fitting = numerals.marks_that_fit(digits)
    if not fitting:
        comma = first_true(pc.invert(numerals.valid(digits, "."))) or 0
        raise table.refuse(name, comma, "has a decimal comma, but other numbers in the column have a point.")
    marked = pc.match_substring_regex(digits, "[.,]")
    if len(fitting) == 1 or (row := first_true(marked)) is None:
        return min(fitting)
    if mark := table.conventions.decimal or _mark_of_file(table.part_of or table):
        return mark
    commas = pc.any(pc.match_substring(digits, ",")).as_py()
    if table.delimiter == "," and not commas:
        return "."
    if known:
        sizes = {mark: np.median(np.abs(numerals.values(digits.filter(marked), mark))) for mark in fitting}
        return min(sizes, key=lambda mark: abs(np.log(sizes[mark] / known.usual_size)))
    if table.delimiter != ";" and (re.fullmatch(r"[$£₹]", unit) if commas else pc.all(marked).as_py()):
        return "."
    raise table.refuse(name, row, "could be thousands or a decimal. Set data.decimal to the decimal mark, . or ,")


def _mark_of_file(table: Table) -> str:
    """The decimal mark, if the columns of numbers show one and agree."""
    if "decimal mark" not in table.memo:
        shown = set()
        for column in filter(is_text, map(table.column, range(len(table.names)))):
            if pc.count(numerals.split(column[:GLANCE]).digits).as_py() or not column[:GLANCE].unique()[1:]:
                digits, _, unreadable = numerals.split(column.unique())
                fitting = numerals.marks_that_fit(digits)
                if len(fitting) == 1 and pc.sum(unreadable).as_py() <= 1:  # one may be the word Total
                    shown |= fitting
        table.memo["decimal mark"] = shown.pop() if len(shown) == 1 else ""
    return table.memo["decimal mark"]

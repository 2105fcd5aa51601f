"""Columns of dates and of durations. They become numbers: the time itself, and a date's calendar parts."""

import contextlib
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from asm_jax.data.files.table import Table, first_true, is_text
from asm_jax.data.kinds import numbers, numerals
from asm_jax.data.kinds.numbers import NumberColumn, Values

DAY = 86_400
NEAR = 20 * 365 * DAY
SPREADSHEET_1970 = 25_569
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
YEAR_FIRST = r"^(\d{4})[-/.:年] ?(\d\d?)[-/.:月] ?(\d\d?)日?"
COMPACT = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(?:\.0+)?$"
YEAR_LAST = r"^(?P<first>\d\d?)[-/.] ?(?P<second>\d\d?)[-/.] ?(?P<year>\d{4})\b"
SHORT_YEAR = rf"^(\d\d?/\d\d?/|\d\d-\d\d-|\d\d\.\d\d\.|\d\d?[- ]{MONTH}[- ])"
"""All before a year of two digits. 1.2.13 is a version."""
DAY_AND_MONTH = r"^([0-3]?\d[-/.] ?(0?\d|1[0-2])|(0?\d|1[0-2])[-/.] ?[0-3]?\d)[-/.] ?"
DATE = "|".join(
    [
        YEAR_FIRST,
        COMPACT,
        rf"{DAY_AND_MONTH}\d{{4}}\b",
        rf"^\d\d?[- ]{MONTH}[- ]\d\d\b",
        r"^(0?[1-9]|1[0-2])/(19|20)\d\d$",
        r"^(19|20)\d\d([-/](0[1-9]|1[0-2])|-?q[1-4]|\d{4}t\d{4}.*)$",
        rf"^(\pL+,? )?(\d\d?(st|nd|rd|th)?[-./ ]*)?{MONTH}[-.,/ ]*(\d\d?(st|nd|rd|th)?[-,/ ]+)?"
        rf"([\d:]+ (utc |gmt )?)?\d{{4}}\b",
    ]
)
UNITS = {"d(?:ays?)?": DAY, "h(?:ours?|rs?)?": 3600, "m(?:in(?:ute)?s?)?": 60, "s(?:ec(?:ond)?s?)?": 1}
DURATION = (
    "^(?P<sign>-?)p?"
    + "".join(rf"t?(?:(?P<of_{seconds}>\d+(?:\.\d+)?) ?{unit},? ?)?" for unit, seconds in UNITS.items())
    + r"(?:\+?(?P<hours>\d+):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?)?$"
)
"""Such as 1:30:00, 2:30 pm, 1h 30min, PT1H30M and 2 days 01:30:00."""
NEITHER = r"^(-?\d{1,7}(\.\d+)?|\D*)$"
"""Short numbers and plain words, which are told from dates and durations many times faster than by their patterns."""


def _dates(seconds: Values, unit: str) -> np.ndarray:
    return np.nan_to_num(np.floor(seconds / DAY)).astype(int).astype("M8[D]").astype(f"M8[{unit}]")


PARTS: dict[str, Callable[[Values], Values]] = {
    "duration": lambda seconds: seconds,
    "time": lambda seconds: seconds / DAY,
    "month": lambda seconds: _dates(seconds, "M").astype(int) % 12 + 1 + 0 * seconds,
    "day": lambda seconds: (_dates(seconds, "D") - _dates(seconds, "M")).astype(int) + 1 + 0 * seconds,
    "weekday": lambda seconds: (np.floor(seconds / DAY) + 3) % 7,
    "hour": lambda seconds: seconds % DAY / 3600,
}
"""From seconds, which for dates count from 1970 in UTC. Monday is 0."""
DATE_PARTS = tuple(PARTS)[1:]


class Dates(NamedTuple):
    seconds: Values
    day_first: bool | None = None
    """None if no cell is written in a way that needs it."""
    assumed: bool = False
    """Whether nothing in the column, nor the user, said so."""


def _is_date(column: pa.Array) -> bool:
    return pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)


def _is_duration(column: pa.Array) -> bool:
    return pa.types.is_duration(column.type) or pa.types.is_time(column.type)


def _looks_like(column: pa.Array, pattern: str, tidy: Callable[[pa.Array], pa.Array] = numerals.filled) -> bool:
    """A mistake among many is for the reader to report."""
    if not (is_text(column) or numbers.is_typed(column)):
        return False
    for some in (column.drop_null()[: 10 * numbers.GLANCE], column):
        cells = some.unique().cast(pa.string())
        if pc.all(pc.match_substring_regex(cells, NEITHER)).as_py() and pc.count(numerals.filled(cells)).as_py() > 1:
            return False
        cells = tidy(cells).drop_null()
        alike = len(cells.filter(pc.and_(*(pc.match_substring_regex(cells, one) for one in (pattern, r"\d")))))
        if len(cells) > 1 and not alike:
            return False
    only_digits = pc.all(pc.match_substring_regex(cells, numerals.PLAIN)).as_py()
    return 0 < alike == len(cells) or (alike > max(numbers.FEW_VALUES, 0.8 * len(cells)) and not only_digits)


def recognises_dates(column: pa.Array) -> bool:
    return _is_date(column) or _looks_like(column, DATE, _tidied)


def recognises_durations(column: pa.Array) -> bool:
    """With one unit throughout, as in ``90 min``, they are plain numbers."""
    if not (is_text(column) and _looks_like(column, DURATION)):
        return _is_duration(column)
    _, units, unreadable = numerals.split(column.unique())
    return pc.any(unreadable).as_py() or (units is not None and pc.count_distinct(units).as_py() > 1)


def fit(name: str, sets: Sequence[Values], parts: Sequence[str], day_first: bool | None = None) -> list[NumberColumn]:
    """The first of the parts also says when the cell was blank."""
    columns = [numbers.of_sets(name, list(map(PARTS[part], sets))) for part in parts]
    return [
        replace(column, part=part, day_first=day_first, has_blanks=column.has_blanks and part == parts[0])
        for column, part in zip(columns, parts, strict=True)
    ]


def _seconds(column: pa.Array) -> Values:
    values = column.to_numpy(zero_copy_only=False)
    start = np.datetime64(0, "s") if values.dtype.kind == "M" else np.timedelta64(0, "s")
    return (values.astype(f"{values.dtype.kind}8[us]") - start) / np.timedelta64(1, "s")


def shown_order(table: Table, name: str) -> bool | None:
    """Whether the day comes first, if a number above 12 shows it."""
    if not is_text(table[name]):
        return None
    found = pc.extract_regex(_tidied(table[name]), YEAR_LAST)
    day_first, month_first = (
        first_true(pc.greater(pc.struct_field(found, part).cast(pa.int8()), 12)) for part in ("first", "second")
    )
    if day_first is not None and month_first is not None:
        problem = f"has the month first, but row {table.row_numbers[day_first]} has the day first. Write all one way."
        raise table.refuse(name, month_first, problem)
    return None if day_first is month_first is None else month_first is None


def _tidied(text: pa.Array) -> pa.Array:
    """With null for blanks, a space before the time, and full years: 69 is 1969 and 68 is 2068, as in C."""
    cells = numerals.filled(pc.replace_substring_regex(text, r"^0000-00-00.*", ""))
    cells = pc.replace_substring_regex(cells, r"([/a-z]\d{4}):(\d\d:)", r"\1 \2")
    cells = pc.replace_substring_regex(cells, rf"{SHORT_YEAR}(69|[7-9]\d)\b", r"\119\2")
    return pc.replace_substring_regex(cells, rf"{SHORT_YEAR}(\d\d)\b", r"\120\2")


def read_dates(table: Table, name: str, usual_order: bool | None = None, near: float | None = None) -> Dates:
    """``near`` is a typical date of training, in seconds."""
    column = table[name]
    with contextlib.suppress(pa.ArrowInvalid):  # the usual cases, many times faster
        if _is_date(column) or is_text(column):
            return Dates(_seconds(column if _is_date(column) else column.cast(pa.timestamp("us"))))
    problem = "is not a date. Correct it, or train with the column in data.categorical."
    if not (is_text(column) or numbers.is_typed(column)):
        raise table.refuse(name, first_true(column.is_valid()) or 0, problem)
    encoded = _tidied(column.cast(pa.string())).dictionary_encode()
    cells = encoded.dictionary
    if near is not None and (counted := _counted(cells, near)) is not None:
        return Dates(_by_row(table, name, counted, encoded.indices, problem))
    found = pc.extract_regex(cells, YEAR_LAST)
    day_first, assumed = None, False
    if pc.count(found).as_py():
        stated = shown_order(table, name), table.conventions.day_first
        day_first = next((order for order in (*stated, usual_order) if order is not None), None)
        assumed = stated == (None, None)
        differ = pc.not_equal(*(pc.struct_field(found, part).cast(pa.int8()) for part in ("first", "second")))
        if day_first is None and (row := first_true(differ.take(encoded.indices))) is not None:
            advice = "Say which with data.day_first=True or False (in predict, --day-first or --no-day-first)."
            raise table.refuse(name, row, f"could have the day or the month first. {advice}")
    for pattern, order in ((YEAR_LAST, "321" if day_first else "312"), (YEAR_FIRST, "123"), (COMPACT, "123")):
        cells = pc.replace_substring_regex(cells, pattern, "-".join(f"\\{group}" for group in order))
    seconds = _parse_dates(pc.if_else(pc.match_substring_regex(cells, DATE), pc.utf8_upper(cells), None))
    return Dates(_by_row(table, name, seconds, encoded.indices, problem), day_first, assumed and day_first is not None)


def _counted(cells: pa.Array, near: float) -> Values | None:
    """Bare numbers, if as a spreadsheet's days or as some unit since 1970 they fall near training's dates."""
    if not pc.all(pc.match_substring_regex(cells, numerals.PLAIN)).as_py() or _looks_like(cells, COMPACT):
        return None
    values = np.asarray(cells.cast(pa.float64()))
    readings = ((values - SPREADSHEET_1970) * DAY, *(values / 1000**power for power in range(4)))
    return next((seconds.round(3) for seconds in readings if abs(np.median(seconds) - near) < NEAR), None)


def _parse_dates(cells: pa.Array) -> Values:
    """A fixed format is quick. A cell that fits none is read on its own, since a guessed one can misread it."""
    import pandas as pd

    text, seconds = cells.to_pandas(), np.full(len(cells), np.nan)
    for style in ("ISO8601", "%Y-%m-%d %I:%M %p", "%Y-%m-%d %I:%M:%S %p", "mixed"):
        if (left := np.isnan(seconds) & text.notna().to_numpy()).any():
            with warnings.catch_warnings(action="ignore"):
                parsed = pd.to_datetime(text[left], format=style, utc=True, errors="coerce")
            seconds[left] = _seconds(pa.array(parsed))
    return seconds


def read_durations(table: Table, name: str) -> Values:
    """A time of day is the time since midnight."""
    column = table[name]
    if pa.types.is_duration(column.type):
        return _seconds(column)
    problem = "is not a duration such as 1:30:00 or 1h 30min. Correct it, or train with the column in data.categorical."
    if pa.types.is_nested(column.type):
        raise table.refuse(name, 0, problem)
    encoded = numerals.filled(column.cast(pa.string())).dictionary_encode()
    cells = encoded.dictionary
    found = pc.extract_regex(pc.if_else(pc.match_substring_regex(cells, r"\d"), cells, None), DURATION)

    def number(part: str) -> Values:
        text = pc.binary_join_element_wise("0", pc.struct_field(found, part), "")
        return text.cast(pa.float64()).to_numpy(zero_copy_only=False)

    half, sign = (pc.struct_field(found, part).to_numpy(zero_copy_only=False) for part in ("half", "sign"))
    hours = np.where(half == "", number("hours"), number("hours") % 12 + 12 * (half == "pm"))
    clock = 3600 * hours + 60 * number("minutes") + number("seconds")
    span = sum(seconds * number(f"of_{seconds}") for seconds in UNITS.values())
    # In "-1 days +23:00:00", only the days are negative.
    negative = np.where(span > 0, clock - span, -clock)
    return _by_row(table, name, np.where(sign == "-", negative, span + clock), encoded.indices, problem)


def _by_row(table: Table, name: str, distinct: Values, positions: pa.Array, problem: str) -> Values:
    values = pa.array(distinct).take(positions)
    if (row := first_true(pc.is_nan(values))) is not None:
        raise table.refuse(name, row, problem)
    return values.to_numpy(zero_copy_only=False)

"""Decide what each column of a table is."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Int

from asm_jax.data.files.table import Table
from asm_jax.data.kinds import categories, dates, identifiers, numbers, text, vectors
from asm_jax.data.kinds.categories import CategoryColumn
from asm_jax.data.kinds.numbers import NumberColumn
from asm_jax.data.kinds.tables import TableEncoding
from asm_jax.data.names import name_key, some
from asm_jax.errors import UserError

MAX_COLUMNS = 4096
MAX_CATEGORIES = 10_000
FEWEST_ROWS = 5
"""A value in fewer rows teaches nothing, and could name a person. It never reaches the model."""
PERIODS_APART = 0.5
"""A part of a date that differs this much between the sets says which set a row is from."""
NAMES_SHOWN = 60
TEXT_ADVICE = "If one is free text, list it in data.text."

Column = NumberColumn | CategoryColumn


class LeftOut(Exception):
    """The column is no input, for this reason."""


@dataclass(frozen=True)
class Stated:
    """The columns whose kind the user has given, and the labelled rows' classes."""

    numeric: Collection[str] = ()
    categorical: Collection[str] = ()
    text: Collection[str] = ()
    classes: Int[np.ndarray, " rows"] | None = None


def infer_encoding(
    tables: Sequence[Table], names: Sequence[str], stated: Stated, embed: text.Embed | None = None
) -> tuple[TableEncoding, list[str]]:
    """The encoding of the named columns of the labelled and the deployment set, and lines that tell of it."""
    if len(names) > MAX_COLUMNS:
        raise UserError(f"{tables[0].origin} has {len(names):,} input columns; the limit is {MAX_COLUMNS:,}.")
    columns: list[Column] = []
    told: dict[str, list[str]] = defaultdict(list)
    refusals = []
    texts = []
    for name in names:
        try:
            if name in stated.text or (name not in (*stated.numeric, *stated.categorical) and _is_text(tables, name)):
                texts.append(name)
                continue
            # A column that is no input anyway need not be in the deployment set.
            kind, inputs = _infer([table if name in table else tables[0] for table in tables], name, stated)
            tables[1].position(name)
        except LeftOut as reason:
            told["Left out"].append(f"{name or 'a column'} ({reason})")
        except UserError as error:
            refusals.append(str(error))
        else:
            columns += inputs
            parts = [column.part for column in inputs if isinstance(column, NumberColumn) and kind == "Dates"]
            told[kind].append(f"{name} ({', '.join(parts)})" if parts else name)
    if refusals:
        raise UserError(together(refusals))
    for name in texts:  # last, since it takes long
        columns += vectors.fit(name, [text.read(table, name, embed).vectors for table in tables], numbers.TEXT)
        told["Text"].append(name)
    if not columns:
        left_out = some(told["Left out"], NAMES_SHOWN) or "none"
        raise UserError(f"{tables[0].origin} has no usable input column. Left out: {left_out}. {TEXT_ADVICE}")
    order = "Numbers", "Dates", "Durations", "Categories", "Vectors", "Text", "Left out"
    return _sorted(columns), [f"{kind}: {some(told[kind], NAMES_SHOWN)}." for kind in order if told[kind]]


def together(refusals: Sequence[str], limit: int = 20) -> str:
    """All at once, so that mending a file takes one round."""
    return " ".join(refusals[:limit]) + (f" And {len(refusals) - limit:,} more." if len(refusals) > limit else "")


def _is_text(tables: Sequence[Table], name: str) -> bool:
    if not name:
        return False
    column = tables[0][name]
    return text.recognises(column) and not (dates.recognises_dates(column) or dates.recognises_durations(column))


def _infer(tables: Sequence[Table], name: str, stated: Stated) -> tuple[str, Sequence[Column]]:
    forced = name in stated.numeric
    if name in stated.categorical:
        return "Categories", [_categories(tables, name, forced=True)]
    if not name:
        raise LeftOut("no name")
    first = tables[0][name]
    if not forced and first.null_count == len(first):
        raise LeftOut("constant")
    if vectors.recognises(first):
        labelled = vectors.read(tables[0], name)
        return "Vectors", vectors.fit(name, [labelled, vectors.read(tables[1], name, labelled.shape[1])])
    if dates.recognises_dates(first) and not (forced and numbers.recognises([first])):
        return "Dates", _dates(tables, name, forced)
    if dates.recognises_durations(first):
        return "Durations", dates.fit(name, [dates.read_durations(table, name) for table in tables], ["duration"])
    # Codes in the deployment set make codes of all; but dates there are a mismatch, for the reader to report.
    alike = [table[name] for table in tables if not dates.recognises_dates(table[name])]
    if not (forced or numbers.recognises(alike)):
        return "Categories", [_categories(tables, name)]
    column, sets = _numbers(tables, name)
    if not forced:
        if (sets[0] == sets[0][0]).all() or np.isnan(sets[0]).all():
            raise LeftOut("constant")
        if identifiers.are_numbers(name, sets[0], sets[1], stated.classes, tables[1].sampled_from):
            raise LeftOut("like an ID")
        # Like a year: of one size in both sets, and so in one unit, but with no value in common.
        if (
            identifiers.are_disjoint(*sets)
            and abs(np.nanmedian(sets[0]) - np.nanmedian(sets[1])) < abs(column.centre) / 10
        ):
            raise LeftOut("the sets cover different ranges")
        if identifiers.is_code(name, sets[0]):
            return "Categories", [_categories(tables, name)]
    return "Numbers", [column]


def _numbers(tables: Sequence[Table], name: str) -> tuple[NumberColumn, list[numbers.Values]]:
    values, unit = numbers.read(tables[0], name)
    known = numbers.fit(name, values[:: len(values) // 1000 + 1], unit)
    sets = [values, *(numbers.read(table, name, known).values for table in tables[1:])]
    return numbers.of_sets(name, sets, unit), sets


def _dates(tables: Sequence[Table], name: str, forced: bool) -> list[NumberColumn]:
    shown = (order for table in tables if (order := dates.shown_order(table, name)) is not None)
    usual = next(shown, tables[0].conventions.day_first)
    labelled = dates.read_dates(tables[0], name, usual).seconds
    sets = [labelled, dates.read_dates(tables[1], name, usual, float(np.nanmedian(labelled))).seconds]
    by_part = {part: [dates.PARTS[part](seconds) for seconds in sets] for part in dates.DATE_PARTS}
    varying = [part for part, (own, _) in by_part.items() if len(np.unique(own[~np.isnan(own)])) > 1]
    parts = [part for part in varying if forced or identifiers.distance(*by_part[part]) < PERIODS_APART]
    if not parts:
        raise LeftOut("the sets cover different times" if varying else "constant")
    return dates.fit(name, sets, parts, usual)


def _categories(tables: Sequence[Table], name: str, forced: bool = False) -> CategoryColumn:
    labelled = categories.counts(tables[0], name)
    if not forced and identifiers.are_words(labelled):
        raise LeftOut("like an ID")
    column = categories.fit(name, [labelled, *(categories.counts(table, name) for table in tables[1:])], FEWEST_ROWS)
    if not any(column.categories):
        raise LeftOut(f"no value is in {FEWEST_ROWS} rows")
    if not forced and len(set(map(column.code, labelled))) == 1:
        raise LeftOut("constant")
    return column


def fit_encoding(table: Table, numeric: Sequence[str], categorical: Sequence[str]) -> TableEncoding:
    """For public data, whose kinds are known and whose rare values are no secret."""
    return _sorted(
        [numbers.fit(name, *numbers.read(table, name)) for name in numeric]
        + [categories.fit(name, [categories.counts(table, name)]) for name in categorical]
    )


def refitted(encoding: TableEncoding, table: Table) -> TableEncoding:
    """The same numbers and categories, as this table alone has them."""
    plain = (column for column in encoding.numbers if not column.part)
    counts = {column.name: categories.counts(table, column.name) for column in encoding.categoricals}
    return TableEncoding(
        tuple(numbers.fit(one.name, numbers.read(table, one.name, one).values, one.unit) for one in plain),
        tuple(categories.fit(name, [found], FEWEST_ROWS) for name, found in counts.items()),
    )


def _sorted(columns: Sequence[Column]) -> TableEncoding:
    """By name, so that their order in a file changes nothing."""
    columns = sorted(columns, key=lambda column: (name_key(column.name), column.name))
    encoding = TableEncoding(
        tuple(column for column in columns if isinstance(column, NumberColumn)),
        tuple(column for column in columns if isinstance(column, CategoryColumn)),
    )
    if (total := sum(len(column.categories) for column in encoding.categoricals)) > MAX_CATEGORIES:
        raise UserError(f"The columns have {total:,} categories in all; the limit is {MAX_CATEGORIES:,}. Ignore some.")
    return encoding

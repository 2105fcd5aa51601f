"""Encode a table's rows as a model reads them, and count the cells that are unlike training's."""

import itertools
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float

from asm_jax.data import drift
from asm_jax.data.columns import together
from asm_jax.data.files.table import Table
from asm_jax.data.kinds import categories, dates, numbers, text, vectors
from asm_jax.data.kinds.categories import CategoryColumn
from asm_jax.data.kinds.numbers import NumberColumn, Values
from asm_jax.data.kinds.tables import TableEncoding
from asm_jax.data.names import name_key, some
from asm_jax.errors import UserError

BLANK = "are blank"
ZERO = "are 0, as if blanks had been filled in"
WORDLESS = "have no word in them"
UNSEEN = "are blank or were not seen in training"
OUTSIDE = "are outside the range seen in training, as if in other units"
TINY = "are far smaller than in training, as if in other units"
LATER = "are outside the period seen in training, and count as its nearest end"
CUT = "are longer than the sentence encoder reads, so only their beginnings count"
WHOLESALE = {BLANK: 0.9, ZERO: 0.9, WORDLESS: 0.9, UNSEEN: 0.9, OUTSIDE: 0.6, TINY: 0.6, LATER: math.inf, CUT: math.inf}
"""Above this share, it is the column that is wrong and not some of its cells."""
SELDOM_ZERO = 0.2
"""Above this share, some group may well have nothing else."""
USUAL_OUTLIERS, USUAL_TINY = 0.005, 0.05
DAMNING = 14.0
"""In nats: a chance of one in a million."""
ASSUMED_ROWS = 2000
"""Behind the usual shares, if a model does not say."""
MATTERS = 0.02
"""Of probability, moved between classes by shuffling the column."""


@dataclass
class Misfit:
    """One way in which a column's cells can be unlike training's."""

    column: str
    cause: str
    usual_share: float
    count: int = 0
    cells: int = 0
    example: str = ""

    def surprise(self, usual: float, usual_rows: int) -> float:
        share = self.count / max(self.cells, 1)
        return float(drift.surprise(share, self.cells, usual, usual_rows)) if share > usual else 0.0

    def is_notable(self, tests: int, usual_rows: int) -> bool:
        """Among many tests, some are unlucky; and training's own share is an estimate, and a low one."""
        if self.cause == CUT:  # a fact, and no sign of a change
            return self.count > 0
        sure = self.surprise(self.usual_share, usual_rows) > math.log(tests / drift.FALSE_ALARMS)
        return sure and self.count > 2 * self.usual_share * self.cells

    def is_wholesale(self, usual_rows: int, least_share: float = 0.0) -> bool:
        """A few rows are never enough to tell. A column that was mostly so in training must have lost half the rest."""
        most = self.count >= max(WHOLESALE[self.cause], least_share, (1 + self.usual_share) / 2) * max(self.cells, 1)
        return most and self.surprise(max(self.usual_share, 0.05), usual_rows) > DAMNING

    def __str__(self) -> str:
        return f"column {self.column!r}: {self.count:,} of {self.cells:,} cells {self.cause}{self.example}."


class Reader:
    """For one input, which may come in pieces. ``importance`` is asked only if something does not fit."""

    def __init__(
        self,
        encoding: TableEncoding,
        embed: text.Embed | None = None,
        importance: Callable[[], Mapping[str, float]] | None = None,
        usual_rows: int = ASSUMED_ROWS,
    ) -> None:
        self.encoding, self._embed, self._importance, self._usual_rows = encoding, embed, importance, usual_rows
        self.misfits: dict[tuple[str, str], Misfit] = {}
        self._notices: dict[str, None] = {}
        self._day_first: dict[str, bool] = {}
        self._origin = ""

    def encode(self, table: Table) -> Float[np.ndarray, "rows inputs"]:
        self._origin = table.origin
        self._notices |= dict.fromkeys(table.notices)
        table = self._with_omitted(table) if table.omits_blanks else table
        self._require_columns(table)
        encoded = np.empty((*self.encoding.shape, len(table)), np.float32)
        blanks = iter(encoded[len(self.encoding.numbers) + len(self.encoding.categoricals) :])
        inputs, refusals = iter(encoded), []
        for _, parts in itertools.groupby(self.encoding.numbers, lambda column: column.name):
            try:
                for column, values in self._numbers(table, list(parts)):
                    next(inputs)[:] = column.scaled(values)
                    if column.has_blanks:
                        next(blanks)[:] = np.isnan(values)
            except UserError as error:
                refusals.append(str(error))
        if refusals:
            raise UserError(together(refusals))
        for category in self.encoding.categoricals:
            next(inputs)[:] = self._codes(table, category)
        return np.ascontiguousarray(encoded.T)

    def _with_omitted(self, table: Table) -> Table:
        blanks = {column.name: column.blank_share for column in reversed(self.encoding.numbers)}
        blanks |= {column.name: column.blank_share for column in self.encoding.categoricals}
        return table.with_blanks(name for name, share in blanks.items() if share)

    def _require_columns(self, table: Table) -> None:
        names = self.encoding.columns
        if len(absent := [name for name in names if name not in table]) > 1:
            raise UserError(f"{table.origin} has no columns {some(map(repr, absent))}. It has {some(table.names)}.")
        found = {table.position(name): name for name in sorted(names, key=set(table.names).__contains__)}
        if len(found) < len(names):  # one was taken for its twin in another letter case
            raise UserError(f"{table.origin} has no column {min(set(names) - set(found.values()))!r}.")

    def _numbers(self, table: Table, parts: list[NumberColumn]) -> list[tuple[NumberColumn, Values]]:
        first = parts[0]
        if first.is_of_vector:
            return list(zip(parts, self._vectors(table, first, len(parts)).T.copy(), strict=True))
        if first.part in dates.DATE_PARTS:
            values = self._dates(table, first)
        elif first.part:
            values = dates.read_durations(table, first.name)
        else:
            values = numbers.read(table, first.name, first).values
        blank = np.isnan(values)
        usual = 0.5 * first.has_blanks if first.blank_share is None else first.blank_share
        self._count(table, Misfit(first.name, BLANK, usual), blank, len(table))
        if first.part in dates.DATE_PARTS:
            return [(part, self._within_period(table, part, dates.PARTS[part.part](values))) for part in parts]
        if first.zero_share is not None and first.zero_share < SELDOM_ZERO and not first.binary:
            self._count(table, Misfit(first.name, ZERO, first.zero_share + USUAL_OUTLIERS), values == 0, len(table))
        outside = first.outside(values)
        telling = int(np.count_nonzero(outside | (np.abs(values) > 0)))  # zero is zero in any unit
        self._count(table, Misfit(first.name, TINY, USUAL_TINY), first.tiny(values) & ~outside, telling)
        outliers = USUAL_OUTLIERS / max(1 - (first.zero_share or 0), 4 * USUAL_OUTLIERS)
        misfit = self._count(table, Misfit(first.name, OUTSIDE, outliers), outside, telling)
        if self._importance and misfit.is_wholesale(self._usual_rows) and self._importance()[first.name] < MATTERS:
            # It is not refused, but values this far out would still sway the predictions.
            self._notices[f"{table.origin}: column {first.name!r} matters little, and is read as its median."] = None
            values = np.where(blank, values, first.centre)
        return [(first, values)]

    def _vectors(self, table: Table, first: NumberColumn, size: int) -> vectors.Vectors:
        if first.part == numbers.TEXT:
            found, cut = text.read(table, first.name, self._embed)
            self._count(table, Misfit(first.name, CUT, 0.0), cut, len(table))
            self._count(table, Misfit(first.name, WORDLESS, USUAL_TINY), text.wordless(table[first.name]), len(table))
        else:
            found = vectors.read(table, first.name, size)
        lengths = vectors.lengths(found)
        self._count(table, Misfit(first.name, BLANK, first.blank_share or 0.0), np.isnan(lengths), len(table))
        self._count(table, Misfit(first.name, OUTSIDE, USUAL_OUTLIERS), first.outside(lengths), len(table))
        return found

    def _within_period(self, table: Table, column: NumberColumn, values: Values) -> Values:
        """Time moves on after training, but a trend should not be followed for ever."""
        if column.part != "time" or column.low is None:
            return values
        self._count(table, Misfit(column.name, OUTSIDE, 0.0), values < column.low - dates.NEAR / dates.DAY, len(table))
        clipped = np.clip(values, column.low, column.high)
        self._count(table, Misfit(column.name, LATER, USUAL_OUTLIERS), np.abs(clipped - values) > 0, len(table))
        return clipped

    def _dates(self, table: Table, column: NumberColumn) -> Values:
        name = column.name
        near = column.centre * dates.DAY if column.part == "time" else None
        seconds, day_first, assumed = dates.read_dates(table, name, self._day_first.get(name, column.day_first), near)
        if day_first is not None:
            first = "day" if day_first else "month"
            if assumed and name not in self._day_first:
                self._notices[f"{table.origin}: column {name!r} is read with the {first} first, as in training."] = None
            if self._day_first.setdefault(name, day_first) != day_first:
                advice = f"If all have, say so with --{'' if day_first else 'no-'}day-first."
                raise UserError(f"{table.origin}, column {name!r}: only later rows show the {first} first. {advice}")
        return seconds

    def _codes(self, table: Table, column: CategoryColumn) -> np.ndarray:
        codes, unused = column.read(table)
        usual = column.blank_share
        if usual is None:  # a model of format 1
            usual = 0.5 * (len(column.categories) == categories.MOST or column.code("") != categories.UNSEEN)
        self._count(table, Misfit(column.name, UNSEEN, usual), unused, len(table))
        return codes

    def _count(self, table: Table, here: Misfit, wrong: Bool[np.ndarray, " rows"], cells: int) -> Misfit:
        """Add this piece's cells to the totals, and return their own count."""
        here.count, here.cells = int(np.count_nonzero(wrong)), cells
        total = self.misfits.setdefault((here.column, here.cause), Misfit(here.column, here.cause, here.usual_share))
        if here.count and not total.count:
            total.example = f" (the first is in row {table.row_numbers[wrong.argmax()]})"
        total.count, total.cells = total.count + here.count, total.cells + here.cells
        return here

    def _notable(self) -> list[Misfit]:
        tests, rows = len(self.misfits), self._usual_rows
        return [
            misfit for misfit in self.misfits.values() if misfit.is_notable(tests, rows) or misfit.is_wholesale(rows)
        ]

    def misread(self) -> list[str]:
        """The columns whose notices tell of a change."""
        return [misfit.column for misfit in self._notable() if misfit.cause != CUT]

    def notices(self, causes: Collection[str] = WHOLESALE) -> list[str]:
        counted = [f"{self._origin}, {misfit}" for misfit in self._notable() if misfit.cause in causes]
        return [*self._notices, *([together(counted)] if counted else [])]

    def refuse_misfits(self, advice: str, accepted: Collection[str], least_share: float = 0.0) -> None:
        """Refuse columns that are wrong as a whole, unless the model is known to need them little."""
        keys = set(map(name_key, [accepted] if isinstance(accepted, str) else accepted))
        wrong = [
            one
            for one in self.misfits.values()
            if one.is_wholesale(self._usual_rows, least_share) and name_key(one.column) not in keys
        ]
        if wrong and (not self._importance or sum(self._importance()[one.column] for one in wrong) >= MATTERS):
            raise UserError(f"{together([f'{self._origin}, {misfit}' for misfit in wrong])} {advice}")


def encode(table: Table, encoding: TableEncoding, embed: text.Embed | None = None) -> Float[np.ndarray, "rows inputs"]:
    """For the very rows that the encoding was fitted to."""
    return Reader(encoding, embed).encode(table)

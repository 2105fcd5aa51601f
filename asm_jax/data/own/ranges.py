"""Cut a continuous attribute, such as age, into ranges."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Int

from asm_jax.data.files.table import from_values, table_of
from asm_jax.data.kinds import dates, identifiers, numbers
from asm_jax.data.own.labels import Labels
from asm_jax.errors import UserError

RANGES = 4
DATE = r"\d{4}-\d\d-\d\d"
EDGE = rf"({DATE}|-?\d+(?:\.\d+)?(?:e[-+]\d+)?)"
NAME = re.compile(f"(?:{EDGE} to )?under {EDGE}|{EDGE} or more")


def _numbers(labels: Labels) -> numbers.Values:
    """Of each distinct value. Dates are days."""
    cells, firsts = from_values(labels.values), np.unique(labels.positions, return_index=True)[1]
    table = (
        labels.table.only(labels.name, cells, firsts) if labels.table else table_of({labels.name: cells}, labels.source)
    )
    if _are_dates(labels):
        return dates.read_dates(table, labels.name).seconds / dates.DAY
    return numbers.read(table, labels.name).values


def _are_dates(labels: Labels) -> bool:
    return dates.recognises_dates(from_values(labels.values))


def is_continuous(labels: Labels, edges: str = "") -> bool:
    """With edges given, any numbers are."""
    if len(labels.counts()) <= numbers.FEW_VALUES and not edges:
        return False
    if not numbers.recognises([from_values(labels.values)]):
        return _are_dates(labels) and not edges
    return bool(edges) or not identifiers.is_code(labels.name, _numbers(labels))


@dataclass(frozen=True)
class Ranges:
    edges: tuple[float, ...]
    """Each belongs to the range above it."""
    of_dates: bool = False

    @classmethod
    def of(cls, labels: Labels, edges: Sequence[str] = ()) -> Self:
        """At the given edges, or else with about equal numbers of rows."""
        if edges:
            try:
                return cls(tuple(sorted(set(map(float, edges)))))
            except ValueError as error:
                raise UserError(f"data.attribute_edges must be numbers, such as 30,50: {error}.") from error
        values = _numbers(labels)[labels.positions]
        values = values[~np.isnan(values)]
        quantiles = np.quantile(values, np.arange(1, RANGES) / RANGES, method="higher")
        # If most rows have the lowest value, as with 0, it is a range of its own.
        edges_above = np.maximum(quantiles, values[values > values.min()].min())
        digits = max(0, 1 - int(np.floor(np.log10(np.diff(np.unique([values.min(), *edges_above])).min()))))
        of_dates = _are_dates(labels)
        return cls(tuple(np.unique(edges_above.round(0 if of_dates else digits)).tolist()), of_dates)

    @classmethod
    def named(cls, names: Sequence[str]) -> Self | None:
        """The ranges that have these names, if any do. A range without rows may be absent."""
        found = [NAME.fullmatch(name) for name in names]
        edges = {edge for match in found if match for edge in match.groups() if edge}
        if not (edges and all(found)):
            return None
        of_dates = all(re.fullmatch(DATE, edge) for edge in edges)
        values = (np.datetime64(edge, "D").astype(float) if of_dates else edge for edge in edges)
        return cls(tuple(sorted(map(float, values))), of_dates)

    @property
    def names(self) -> list[str]:
        edges = [str(np.datetime64(int(edge), "D")) if self.of_dates else f"{edge:.12g}" for edge in self.edges]
        between = (f"{low} to under {high}" for low, high in itertools.pairwise(edges))
        return [f"under {edges[0]}", *between, f"{edges[-1]} or more"]

    def holding(self, labels: Labels) -> Int[np.ndarray, " values"]:
        """The range of each distinct value. A blank's is one past the last."""
        values = _numbers(labels)
        return np.where(np.isnan(values), len(self.names), np.searchsorted(self.edges, values, side="right"))

    def cut(self, labels: Labels) -> Labels:
        positions = self.holding(labels)[labels.positions]
        return replace(labels, values=[*self.names, None], positions=positions, ordered=True, table=None)

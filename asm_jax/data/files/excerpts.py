"""Keep some rows of a file as it streams."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from asm_jax.data.files import layout
from asm_jax.data.files.table import Table, joined
from asm_jax.data.kinds import numerals
from asm_jax.errors import UserError

SLACK = 1.25
"""A sample may grow by this factor before it is cut back."""


@dataclass(frozen=True)
class Excerpt:
    rows: Table
    places: Int[np.ndarray, " rows"]
    """From 0, among the file's rows that are not empty."""

    def __len__(self) -> int:
        return len(self.places)

    def take(self, positions: Int[np.ndarray, " chosen"]) -> "Excerpt":
        return Excerpt(self.rows.take(positions), self.places[positions])


def numbered(pieces: Iterable[Table]) -> Iterator[Excerpt]:
    done = 0
    for piece in pieces:
        if (empty := layout.empty_rows(piece, numerals.filled)).any():
            piece = piece.take(np.flatnonzero(~empty))
        yield Excerpt(piece, np.arange(done, done := done + len(piece)))


def merged(parts: Sequence[Excerpt]) -> tuple[Excerpt, Int[np.ndarray, " rows"]]:
    """Each row once, in the file's order; and its position in the parts, laid end to end."""
    whole = Excerpt(joined([part.rows for part in parts]), np.concatenate([part.places for part in parts]))
    _, order = np.unique(whole.places, return_index=True)
    return whole.take(order), order


def thinned(parts: Iterable[Excerpt], most: int, rng: np.random.Generator) -> tuple[Excerpt, int]:
    """A uniform sample in one pass, which is the rows with the lowest random keys; and the number of all rows."""
    kept: list[tuple[Excerpt, Float[np.ndarray, " rows"]]] = []
    bar, total = 1.0, 0

    def below(part: Excerpt, keys: Float[np.ndarray, " rows"]) -> tuple[Excerpt, Float[np.ndarray, " fewer"]]:
        return part.take(np.flatnonzero(keys < bar)), keys[keys < bar]

    def cut_back(allowed: float) -> None:
        nonlocal bar
        if len(keys := np.concatenate([own for _, own in kept])) > allowed:
            bar = np.partition(keys, most)[most]
            for position, one in enumerate(kept):
                kept[position] = below(*one)

    for part in parts:
        kept.append(below(part, rng.random(len(part))))
        total += len(part)
        cut_back(SLACK * most)
    if not total:
        raise UserError(f"{kept[0][0].rows.origin} is empty: it has a header and no rows.")
    cut_back(most)
    return merged([part for part, _ in kept])[0], total

"""Recognise the rows that trained a model, without keeping them.

A fingerprint is 32 bits made from a row's inputs. It holds neither its class nor its attribute.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8, UInt32

from asm_jax.data.drift import surprise
from asm_jax.data.encoding import Encoding, ImageEncoding, TableEncoding
from asm_jax.data.sets import Problem, Rows

STEPS_A_NUMBER, STEPS_A_VECTOR, DIRECTIONS = 1024, 8, 12
"""Coarse enough that a spreadsheet's rounding, or another machine's embedding, changes nothing."""
PIXELS = 1024
PIECE_VALUES = 2**22
SLOTS_A_ROW = 16
SELDOM = 0.01
SURE = 7.0
"""In nats: a chance of one in a thousand."""


def _mixed(values: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser. Saved fingerprints depend on it, so it is not left to a library's version."""
    values = values.astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values


def _of_table(encoding: TableEncoding, x: Float[np.ndarray, "rows inputs"]) -> Int[np.ndarray, "rows values"]:
    parts, start = [x[:, len(encoding.numbers) :]], 0
    for name, columns in itertools.groupby(encoding.numbers, lambda column: column.is_of_vector and column.name):
        values = x[:, start : (start := start + len(list(columns)))]
        if name:
            signs = _mixed(np.arange(values.shape[1] * DIRECTIONS)).reshape(-1, DIRECTIONS) % 2 * 2.0 - 1
            values = values @ (signs / math.sqrt(len(signs))).astype(np.float32)
        parts.append(values * (STEPS_A_VECTOR if name else STEPS_A_NUMBER))
    return np.floor(np.hstack(parts) + 0.37).astype(np.int64)  # no step lies at a round number


def _of_images(encoding: ImageEncoding, x: UInt8[np.ndarray, "rows size size 3"]) -> Int[np.ndarray, "rows values"]:
    step = max(encoding.size // math.isqrt(PIXELS), 1)
    pixels = x[:, ::step, ::step].reshape(len(x), -1)
    return np.pad(pixels, ((0, 0), (0, -pixels.shape[1] % 4))).view("<u4")  # four at a time


KINDS: dict[str, Callable[[Any, Any], np.ndarray]] = {TableEncoding.kind: _of_table, ImageEncoding.kind: _of_images}


def _hashed(values: Int[np.ndarray, "rows values"]) -> UInt32[np.ndarray, " rows"]:
    factors = _mixed(np.arange(1, values.shape[1] + 1)) | np.uint64(1)
    return _mixed(values.astype(np.uint64) @ factors).astype(np.uint32)


def of_rows(encoding: Encoding, rows: Rows | np.ndarray) -> UInt32[np.ndarray, " rows"]:
    step = max(PIECE_VALUES // math.prod(encoding.shape), 1)
    pieces = (KINDS[encoding.kind](encoding, rows[start : start + step]) for start in range(0, len(rows), step))
    return np.concatenate([np.zeros(0, np.uint32), *map(_hashed, pieces)])


class Avoided(NamedTuple):
    """The rows of a pool that are not to be suggested."""

    rows: Bool[np.ndarray, " rows"]
    chance: float
    """That a new row is among them."""


@dataclass(frozen=True)
class TrainedRows:
    """As private as the data: with these, anyone can test whether a row was among them."""

    prints: UInt32[np.ndarray, " rows"]
    """Of the labelled and the answered rows, sorted."""
    answered: UInt32[np.ndarray, " answers"]
    """Of each answered row together with its position, which tells it from rows that have the same inputs."""

    @classmethod
    def of(cls, problem: Problem, oracle: bool = False) -> Self:
        deployment, encoding = problem.deployment, problem.encoding
        positions = np.flatnonzero(deployment.is_answered)
        answered = of_rows(encoding, deployment.rows.subset(positions))
        positions = problem.thinned.positions[positions] if problem.thinned else positions
        sets = problem.labelled, problem.without_attribute, deployment if oracle else None
        prints = np.concatenate([answered, *(of_rows(encoding, one.rows) for one in sets if one)])
        return cls(np.sort(prints), np.sort(_hashed(np.column_stack([answered, positions]))))

    @property
    def repeats(self) -> float:
        """With few and coarse columns, new rows equal trained ones by chance, as often as those equal each other."""
        return float(1 - (np.unique(self.prints, return_counts=True)[1] == 1).sum() / len(self.prints))

    def matches(self, prints: UInt32[np.ndarray, " rows"]) -> Bool[np.ndarray, " rows"]:
        return np.isin(prints, self.prints)

    def among(
        self, prints: UInt32[np.ndarray, " rows"], positions: Int[np.ndarray, " rows"]
    ) -> Bool[np.ndarray, " rows"]:
        """Leaving out rows that repeat by chance would leave out the commonest.

        So unless that is rare, matches count only if there are too many of them; or if they are answered rows, at the
        same ``positions`` in their file.
        """
        matches, repeats = self.matches(prints), self.repeats
        collisions = len(prints) * len(self.prints) / 2**32  # between large sets, some fingerprints agree by luck
        beyond_luck = matches.sum() > collisions + 3 * math.sqrt(collisions)
        if beyond_luck and (repeats < SELDOM or _too_many(matches, repeats, len(self.prints))):
            return matches
        return np.isin(_hashed(np.column_stack([prints, positions])), self.answered)

    def avoided(self, prints: UInt32[np.ndarray, " rows"], positions: Int[np.ndarray, " rows"]) -> Avoided:
        return Avoided(self.among(prints, positions), 0.0)

    def blurred(self) -> "BlurredRows":
        slots = np.zeros(SLOTS_A_ROW * len(np.unique(self.prints)), bool)
        slots[self.prints % len(slots)] = True
        return BlurredRows(np.packbits(slots), self.repeats, len(self.prints))


@dataclass(frozen=True)
class BlurredRows:
    """What an exported model holds. So many other rows match too that only a whole file shows an overlap."""

    slots: UInt8[np.ndarray, " bytes"]
    """A bit for each remainder that a fingerprint can leave."""
    repeats: float
    count: int

    def matches(self, prints: UInt32[np.ndarray, " rows"]) -> Bool[np.ndarray, " rows"]:
        return np.unpackbits(self.slots).view(bool)[prints % (8 * len(self.slots))]

    def among(
        self, prints: UInt32[np.ndarray, " rows"], positions: Int[np.ndarray, " rows"]
    ) -> Bool[np.ndarray, " rows"]:
        """None; or else every trained row, and some others at random."""
        matches = self.matches(prints)
        return matches & _too_many(matches, self.repeats, self.count, 1 / SLOTS_A_ROW)

    def avoided(self, prints: UInt32[np.ndarray, " rows"], positions: Int[np.ndarray, " rows"]) -> Avoided:
        """Before anyone has labelled them, it costs nothing to pass over every row that may have been trained on."""
        rows = self.matches(prints) if self.repeats < SELDOM else self.among(prints, positions)
        return Avoided(rows, float(np.unpackbits(self.slots).mean()) if self.repeats < SELDOM or rows.any() else 0.0)

    def blurred(self) -> Self:
        return self


def _too_many(matches: Bool[np.ndarray, " rows"], repeats: float, trained: int, collisions: float = 0.0) -> bool:
    # A new row may come from a mix of groups in which rows are more alike.
    allowed, share = 1 - (1 - repeats) ** 1.5 * (1 - collisions), matches.sum() / max(len(matches), 1)
    return bool(share > allowed and surprise(share, len(matches), allowed, trained) > SURE)

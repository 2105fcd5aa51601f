"""95% intervals for rates from weighted rows, and for figures that are made of several rates."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float
from scipy.special import gammaincinv, ndtr, ndtri

ONE_SIDE = 0.025
Z_95 = float(-ndtri(ONE_SIDE))
HALVINGS = 34
FEW = 3.5

Interval = tuple[float, float]
Tally = Float[np.ndarray, "3 *rates"]
"""Of some rows: their number, their weights' sum, and the sum of their weights' squares."""
Values = Float[np.ndarray, "*rates"]


def z_for(claims: int) -> float:
    """For a bound that has to hold for all of them at once."""
    return float(-ndtri(ONE_SIDE / max(claims, 1)))


@dataclass(frozen=True)
class Rates:
    """Each is the weight of its hits over that of its hits and misses."""

    hits: Values
    total: Values
    hit_weight: Values
    miss_weight: Values
    """How much one such row weighs, as its variance feels it."""

    @classmethod
    def of(cls, hits: Tally, misses: Tally, usual_hit: Values | float, usual_miss: Values | float) -> Self:
        """Each kind gets one more row of its usual weight. Or a sample without a miss would show no heavy one."""
        hit_weight, miss_weight = (
            (tally[2] + np.square(usual)) / (tally[1] + usual)
            for tally, usual in ((hits, usual_hit), (misses, usual_miss))
        )
        return cls(*map(np.asarray, (hits[1], hits[1] + misses[1], hit_weight, miss_weight)))

    @classmethod
    def counted(cls, rate: float, rows: float) -> Self:
        return cls(*map(np.asarray, (rate * rows, rows, 1.0, 1.0)))

    def __getitem__(self, index: object) -> "Rates":
        return Rates(*(values[index] for values in vars(self).values()))

    @property
    def known(self) -> np.ndarray:
        return self.total > 0

    @property
    def value(self) -> Values:
        return np.clip(self.hits / np.where(self.known, self.total, np.nan), 0, 1)

    def spread(self, rate: Values) -> Values:
        """The estimate's variance times the total weight, if the truth were this."""
        return rate * (1 - rate) * ((1 - rate) * self.hit_weight + rate * self.miss_weight)

    def bounds(self, z: float = Z_95) -> tuple[Values, Values]:
        """The truths from which the estimate is within z standard errors: Wilson's interval, if weights are equal.

        A rate without rows may be anything.
        """
        value = self.value
        inside, outside = np.stack([value, value]), np.stack([np.zeros_like(value), np.ones_like(value)])
        scale = z**2 / np.where(self.known, self.total, np.nan)
        for _ in range(HALVINGS):
            middle = (inside + outside) / 2
            fits = (middle - value) ** 2 <= scale * self.spread(middle)
            inside, outside = np.where(fits, middle, inside), np.where(fits, outside, middle)
        low, high = outside
        low = np.minimum(low, self._of_few(self.hits, self.hit_weight, z))
        high = np.maximum(high, 1 - self._of_few(self.total - self.hits, self.miss_weight, z))
        return np.where(self.known, low, 0), np.where(self.known, high, 1)

    def _of_few(self, weight: Values, each: Values, z: float) -> Values:
        """With up to three rows of a kind, Wilson's bound on their share is too high, and Poisson's is used (Brown,
        Cai and DasGupta 2001)."""
        few = (weight > 0) & (weight < FEW * each)
        return np.where(few, gammaincinv(weight / each, ndtr(-z)) * each / np.where(few, self.total, 1), 1)

    def interval(self) -> Interval:
        low, high = self.bounds()
        return float(low), float(high)


def of_least(rates: Rates) -> Interval:
    """The lowest of many estimates is probably an unlucky one, so the upper bound has to hold for all."""
    return float(rates.bounds()[0].min()), float(rates.bounds(z_for(rates.known.sum()))[1].min())


def of_mean(rates: Rates) -> Interval:
    """After Price and Bonett (2004): a normal interval, with the rates drawn a little towards a half."""
    known, count = rates[rates.known], rates.total.size
    rows = 2 * known.total / (known.hit_weight + known.miss_weight)

    def drawn_in(added: float) -> Values:
        return (known.value * rows + added) / (rows + 2 * added)

    centres = known.value.sum(), drawn_in(2 / count).sum()
    reach = Z_95 * np.sqrt((known.spread(drawn_in(1)) / known.total * rows / (rows + 4 / count)).sum())
    unknown = count - known.total.size
    return float(max(min(centres) - reach, 0) / count), float(min(max(centres) + reach + unknown, count) / count)


def of_disparity(rates: Rates) -> tuple[Interval, Interval]:
    """Of the lowest ratio and the largest difference within any column of ``[attributes, rates]``.

    A pair's bounds come from those of its two rates (Newcombe 1998; Donner and Zou 2012). The bound that claims a
    gap has to hold for all pairs, since the widest of many is partly luck.
    """
    attributes, columns = rates.total.shape
    pairs = np.broadcast_to(~np.eye(attributes, dtype=bool)[..., None], (attributes, attributes, columns))
    value, strict = np.nan_to_num(rates.value, nan=0.5), z_for(int(pairs.sum()) // 2)
    bounds = {z: rates.bounds(z) for z in {Z_95, strict}}

    def reaches(z: float, way: int) -> tuple[Values, Values]:
        """Squared, of a pair's first and second rate, towards the pair's lower (-1) or upper (1) bound."""
        first, second = ((bound - value) ** 2 for bound in bounds[z][::-way])
        return first[:, None], second[None]

    def difference(z: float, way: int) -> float:
        ends = value[:, None] - value[None] + way * np.sqrt(sum(reaches(z, way)))
        return float(np.clip(ends[pairs].max(), 0, 1))

    def ratio(z: float, way: int) -> float:
        first, second = reaches(z, way)
        a, b, c = np.broadcast_arrays(
            value[None] ** 2 - second, value[:, None] * value[None], value[:, None] ** 2 - first
        )
        root = np.sqrt(np.maximum(b**2 - a * c, 0))
        top, bottom = (b + root, a) if way > 0 else (c, b + root)
        ends = np.divide(top, bottom, np.full(b.shape, float(way > 0)), where=bottom > 1e-12)
        return float(np.clip(ends[pairs].min(), 0, 1))

    return (ratio(Z_95, -1), ratio(strict, 1)), (difference(strict, -1), difference(Z_95, 1))

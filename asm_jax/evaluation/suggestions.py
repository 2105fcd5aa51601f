"""Choose the rows worth labelling: at random, with known probabilities, so that their answers are evidence."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from asm_jax.data import fingerprints
from asm_jax.data.sets import Rows, Thinned
from asm_jax.errors import UserError
from asm_jax.models.trained import TrainedModel

DOUBT = 0.03
"""This much of a row's probability is spread over all classes, and as much over all attribute values."""
UNIFORM = 0.1
"""The share of the draws that ignores the model. It bounds the weights."""
ADDED_ROWS = 4
"""Right and wrong ones, to each group's expected rows. With few, it is their number that narrows an interval."""
COMMON = 0.15
"""A group's share, below which its precision is wanted more."""
MARGIN = 0.9
"""No group is planned more than this of the variance that uniform draws would give it."""
EVENED = 0.5
"""A draw that is spread over kinds of row has no variance between them. So much of that gain is spent on other
groups; but none of a missing group's, since an interval cannot show it."""
ROUNDS = 60
SURE = 0.8
CANDIDATES_A_ROW, COSTLY_CANDIDATES_A_ROW, FEWEST_ROWS = 100, 30, 100
"""Thinning a pool adds one part in so many to the variance. Pretrained encoders are slow, so they get fewer."""

Probabilities = Float[np.ndarray, "rows attributes classes"]


class Suggested(NamedTuple):
    positions: Int[np.ndarray, " chosen"]
    """In a random order, so that the first few are a sample too."""
    weights: Float[np.ndarray, " chosen"]
    """One over each row's chance to be drawn."""


class Design(NamedTuple):
    chances: Float[np.ndarray, " rows"]
    order: Int[np.ndarray, " rows"]
    """With similar rows side by side."""

    def draw(self, rng: np.random.Generator) -> Suggested:
        """Systematic sampling: rows are laid end to end, each as long as its chance, and taken at steps of 1."""
        order = self.order[np.argsort(self.chances[self.order].cumsum() + 2 * rng.random(len(self.order)))]
        ends = self.chances[order].cumsum()
        taken = np.searchsorted(ends[:-1], rng.random() + np.arange(round(ends[-1])), "right")
        positions = rng.permutation(order[taken])
        return Suggested(positions, 1 / self.chances[positions])


def design(
    probabilities: Probabilities,
    predictions: Int[np.ndarray, " rows"],
    missing: Bool[np.ndarray, "attributes classes"],
    count: int,
) -> Design:
    """Make the accuracy of rare and missing groups as precise as can be, at no other group's cost.

    A group's variance is the sum over rows of a term over the row's chance. For any prices on the groups' variances,
    the cheapest chances go as the root of a row's priced terms (Neyman). Each round raises the price of a group that
    is above its target. Wrong probabilities cost precision, and never bias.
    """
    rows, _, classes = probabilities.shape
    count, right = min(count, rows), (predictions[:, None] == np.arange(classes)[None])[:, None]
    shares = probabilities.mean(0)
    accuracy = (count * (probabilities * right).mean(0) + ADDED_ROWS) / (count * shares + 2 * ADDED_ROWS)
    squares = (probabilities * (right - accuracy[None]) ** 2)[:, shares > 0]
    terms = squares * (1 - EVENED * (probabilities * ~missing[None])[:, shares > 0]) / squares.sum(0, keepdims=True)
    wanted = (np.clip(shares / COMMON, 1 / 3, 1) * np.where(missing, 0.5, 1))[shares > 0]
    prices, first = shares[shares > 0], wanted == wanted.min()
    for _ in range(ROUNDS):
        rates = np.sqrt(terms @ prices.astype(terms.dtype))
        rates = UNIFORM + (1 - UNIFORM) * rates / rates.mean()
        variances = (1 / rates) @ terms
        prices = prices * variances / np.minimum(variances[first].mean() * wanted / wanted.min(), MARGIN)
        prices = np.maximum(prices / prices.sum(), 1e-9)
    of_attributes, confidence = probabilities.sum(2), probabilities.sum(1)[np.arange(rows), predictions]
    order = np.lexsort([confidence, of_attributes.max(1) > SURE, of_attributes.argmax(1), predictions])
    return Design(_capped(rates.astype(float), count), order)


def _capped(rates: Float[np.ndarray, " rows"], count: int) -> Float[np.ndarray, " rows"]:
    """In proportion to the rates, but at most 1, and ``count`` in all."""
    falling = np.sort(rates)[::-1]
    factors = (count - np.arange(count)) / falling[::-1].cumsum()[::-1][:count]
    return np.minimum(rates * factors[(factors * falling[:count] <= 1 + 1e-9).argmax()], 1)


def planned(
    model: TrainedModel, rows: Rows | np.ndarray, count: int, attributes: Int[np.ndarray, " rows"] | None = None
) -> Design:
    """The model's probabilities are hedged, since it can be sure and wrong about groups that it never saw."""
    groups, memory = model.groups, model.memory
    of_classes, codes = model.outputs(rows)
    found = memory.head(codes) if memory else np.repeat(of_classes[:, None], len(groups.attributes), 1)
    for axis in (2, 1):
        found = (1 - DOUBT) * found + DOUBT * found.mean(axis, keepdims=True)
    found *= groups.possible[None] if attributes is None else groups.allowed(attributes)
    found /= np.maximum(found.sum((1, 2), keepdims=True), 1e-30)
    return design(found, of_classes.argmax(1), memory.missing if memory else np.zeros(groups.shape, bool), count)


def candidates(model: TrainedModel, count: int) -> int:
    """A larger pool is first thinned at random to so many rows."""
    if not isinstance(count, int | np.integer) or count < 1:
        raise UserError(f"The number of rows to suggest is {count!r}, but must be a whole number, at least 1.")
    costly = model.sentences or model.network.architecture.backbone
    return max(count, FEWEST_ROWS) * (COSTLY_CANDIDATES_A_ROW if costly else CANDIDATES_A_ROW)


def suggest(
    model: TrainedModel,
    rows: Rows | np.ndarray,
    count: int,
    rng: np.random.Generator,
    attributes: Int[np.ndarray, " rows"] | None = None,
    thinned: Thinned | None = None,
) -> Suggested:
    """Positions in the encoded ``rows``: ``count`` of those that did not train the model, or all if they are fewer.

    ``attributes`` are any that are recorded. ``thinned`` says which the rows are, if only some of a pool were encoded.
    """
    pool = rows if isinstance(rows, Rows) else Rows.of(rows)
    places, total = thinned or Thinned.of(len(pool), candidates(model, count), rng)
    kept, scale = np.arange(len(pool)) if thinned else places, 1.0
    if model.memory and (trained := model.memory.trained_rows):
        avoided = trained.avoided(fingerprints.of_rows(model.network.encoding, pool.subset(kept)), places)
        kept, scale = kept[~avoided.rows], 1 / (1 - avoided.chance)
    if not len(kept):
        raise UserError("All these rows have trained the model. Give unlabelled ones, such as the deployment set.")
    drawn = planned(model, pool.subset(kept), count, None if attributes is None else attributes[kept]).draw(rng)
    return Suggested(kept[drawn.positions], drawn.weights * scale * total / len(places))

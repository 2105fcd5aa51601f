"""Tell whether a batch of rows still resembles those that a model was made for, and in which input.

Every feature is counted in fixed bins, so a model keeps histograms and no row. A batch has drifted if its share in
some bin, or below some edge, differs by more than chance allows and by enough to matter.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int, UInt8
from scipy.special import rel_entr

from asm_jax.data.encoding import Encoding, ImageEncoding, TableEncoding
from asm_jax.data.kinds.categories import CategoryColumn
from asm_jax.data.kinds.dates import DATE_PARTS
from asm_jax.data.kinds.numbers import NumberColumn
from asm_jax.data.names import some
from asm_jax.data.sets import Rows

BINS, BINS_A_UNIT = 40, 4
MIDDLE = BINS / 2 + 0.37
"""No edge lies at a round number, where a rounding error would move many rows across it."""
FALSE_ALARMS = 0.02
TESTS_A_FEATURE = 4
"""A feature's bins and edges raise about as many false alarms as so many independent tests."""
MATERIAL = 0.1
"""Of the rows. In a big enough batch, any difference is sure."""
VALUES_A_VECTOR = 128
SAMPLE_VALUES, SAMPLE_ROWS = 2**22, (512, 8192)
GRID = 3
IMAGE_FEATURES = ["brightness", "contrast", "sharpness", *["colour"] * 3, *["layout"] * (2 * GRID**2)]


def surprise(share: Any, rows: float, usual: Any, usual_rows: float) -> Any:
    """Chernoff's bound on the chance that two samples of one source differ so much, as a negative logarithm."""
    pooled = (share * rows + usual * usual_rows) / (rows + usual_rows)

    def divergence(own: Any) -> Any:
        return rel_entr(own, np.maximum(pooled, 1e-12)) + rel_entr(
            np.maximum(1 - own, 0), np.maximum(1 - pooled, 1e-12)
        )

    return rows * divergence(share) + usual_rows * divergence(usual)


class Feature(NamedTuple):
    name: str
    """Of the input, as a message gives it."""
    column: NumberColumn | CategoryColumn | None = None
    """If its bins mean something to a user."""
    position: int = 0


def _table_features(encoding: TableEncoding) -> list[Feature]:
    """Dates are left out: time moves on, and one day's batch is no drift."""
    features, taken = [], dict.fromkeys(encoding.columns, 0)
    for position, column in enumerate(encoding.numbers):
        taken[column.name] += 1
        if column.part not in DATE_PARTS and taken[column.name] <= VALUES_A_VECTOR:
            features.append(Feature(f"column {column.name!r}", None if column.part else column, position))
    categories = enumerate(encoding.categoricals, len(encoding.numbers))
    return features + [Feature(f"column {column.name!r}", column, position) for position, column in categories]


def _table_bins(encoding: TableEncoding, x: Float[np.ndarray, "rows inputs"]) -> Float[np.ndarray, "rows features"]:
    positions = np.array([feature.position for feature in _table_features(encoding)], int)
    return np.where(
        positions[None] < len(encoding.numbers), x[:, positions] * BINS_A_UNIT + MIDDLE, x[:, positions] + 1
    )


def _image_bins(
    encoding: ImageEncoding, x: UInt8[np.ndarray, "rows size size 3"]
) -> Float[np.ndarray, "rows features"]:
    """Sizes are binned by their roots, so that dark images spread over several bins too."""
    colours = np.moveaxis(x, 3, 0) / np.float32(255)
    grey = colours.mean(0)
    edges = np.abs(np.diff(grey, axis=1, append=grey[:, -1:])) + np.abs(np.diff(grey, axis=2, append=grey[:, :, -1:]))
    cells = np.arange(encoding.size)[None] * GRID // encoding.size == np.arange(GRID)[:, None]
    cells = cells / np.maximum(cells.sum(1, keepdims=True), 1).astype(np.float32)

    def parts(amounts: Float[np.ndarray, "rows ..."]) -> Float[np.ndarray, "rows parts"]:
        flat = amounts.reshape(len(x), -1)
        return flat / (flat.sum(1, keepdims=True) + 1e-6)

    overall = grey.mean((1, 2)), 2 * grey.std((1, 2)), edges.mean((1, 2)) / (2 * grey.std((1, 2)) + 1e-3)
    layout = (2 * parts(cells @ amounts @ cells.T) for amounts in (grey, edges))
    return np.sqrt(np.column_stack([*overall, parts(colours.mean((2, 3)).T), *layout])) * BINS


KINDS: dict[str, tuple[Callable[[Any], list[Feature]], Callable[[Any, Any], np.ndarray]]] = {
    TableEncoding.kind: (_table_features, _table_bins),
    ImageEncoding.kind: (lambda encoding: list(map(Feature, IMAGE_FEATURES)), _image_bins),
}


def _sampled(encoding: Encoding, count: int) -> Int[np.ndarray, " chosen"]:
    most = int(np.clip(SAMPLE_VALUES // math.prod(encoding.shape), *SAMPLE_ROWS))
    return (
        np.sort(np.random.default_rng(count).choice(count, most, replace=False)) if count > most else np.arange(count)
    )


def _histograms(
    encoding: Encoding,
    rows: Rows | np.ndarray,
    chosen: Int[np.ndarray, " chosen"],
    weights: Float[np.ndarray, " chosen"],
) -> Float[np.ndarray, "features bins"]:
    features, binned = KINDS[encoding.kind]
    count, step = len(features(encoding)), max(SAMPLE_VALUES // 4 // math.prod(encoding.shape), 1)
    totals = np.zeros(count * BINS)
    for start in range(0, len(chosen), step):
        bins = np.clip(binned(encoding, rows[chosen[start : start + step]]), 0, BINS - 1).astype(int)
        cells = bins + BINS * np.arange(count)[None]
        totals += np.bincount(cells.ravel(), weights[start : start + step].repeat(count), len(totals))
    return totals.reshape(count, BINS)


def reference(encoding: Encoding, deployment: Rows, labelled: Rows) -> Int[np.ndarray, "2 features bins"]:
    samples = ((rows, _sampled(encoding, len(rows))) for rows in (deployment, labelled))
    return np.array([_histograms(encoding, rows, own, np.ones(len(own))) for rows, own in samples], np.int32)


def _shares(counts: Float[np.ndarray, "*sets features bins"]) -> Float[np.ndarray, "*sets features regions"]:
    """In each bin and those below it; and then in each bin."""
    shares = counts / counts.sum(-1, keepdims=True)
    return np.concatenate([shares.cumsum(-1), shares], -1)


@dataclass
class Watch:
    """For one batch, which may come in pieces."""

    encoding: Encoding
    reference: Int[np.ndarray, "2 features bins"]
    counts: Float[np.ndarray, "features bins"]
    heaviest: float = 0.0

    @classmethod
    def of(cls, encoding: Encoding, reference: Int[np.ndarray, "2 features bins"]) -> Self:
        return cls(encoding, reference, np.zeros(reference.shape[1:]))

    def add(self, rows: Rows | np.ndarray, weights: Float[np.ndarray, " rows"] | None = None) -> None:
        if len(chosen := _sampled(self.encoding, len(rows))):
            stands_for = len(rows) / len(chosen) * (np.ones(len(chosen)) if weights is None else weights[chosen])
            self.counts += _histograms(self.encoding, rows, chosen, stands_for)
            self.heaviest = max(self.heaviest, stands_for.max())

    def notices(self, origin: str, told: Collection[str] = ()) -> list[str]:
        """``told`` are columns that have a notice already. The labelled set, or a mix of both sets, is no drift."""
        if not self.counts.any():
            return []
        features = KINDS[self.encoding.kind][0](self.encoding)
        found, usual = _shares(self.counts), _shares(self.reference)
        rows, usual_rows = self.counts[0].sum() / self.heaviest, self.reference[0, 0].sum()
        sure = surprise(found[None], rows, usual, usual_rows).min(0) > math.log(
            len(features) * TESTS_A_FEATURE / FALSE_ALARMS
        )
        gaps = np.abs(found - np.clip(found, usual.min(0), usual.max(0))) * sure
        differences: dict[str, str] = {}
        for index in np.argsort(-gaps.max(1), kind="stable")[: np.count_nonzero(gaps.max(1) > MATERIAL)]:
            feature, region = features[index], _plainest(features[index], gaps[index])
            if feature.name not in (f"column {name!r}" for name in told):
                how = _in_words(feature, region, found[index, region], usual[0, index, region])
                differences.setdefault(feature.name, feature.name + how)
        if not differences:
            return []
        return [
            f"{origin} no longer resembles the deployment set, so accuracy may be lower than was measured. "
            f"It differs in {some(differences.values(), 5)}."
        ]


def _plainest(feature: Feature, gaps: Float[np.ndarray, " regions"]) -> int:
    """An edge says more of a number, and a bin more of a category."""
    preferred = (np.arange(len(gaps)) >= BINS) == isinstance(feature.column, CategoryColumn)
    return int((gaps + preferred * (gaps > MATERIAL)).argmax())


def _in_words(feature: Feature, region: int, found: float, usual: float) -> str:
    column, (single, place) = feature.column, divmod(region, BINS)
    if isinstance(column, CategoryColumn) and single and place < BINS - 1:
        what = repr(column.categories[place - 1]) if place else "new or rare"
    elif isinstance(column, NumberColumn) and not single:
        edge = float(f"{column.unscaled(np.array((place + 1 - MIDDLE) / BINS_A_UNIT)):.3g}")
        what = ("0" if found > usual else "1") if column.binary else f"{'under' if found > usual else 'over'} {edge:,g}"
        found, usual = (found, usual) if found > usual else (1 - found, 1 - usual)
    else:
        return ""
    return f" ({abs(found):.0%} are {what}, against {abs(usual):.0%})"

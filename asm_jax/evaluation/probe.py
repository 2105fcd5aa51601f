"""How much of the attribute is left in z?"""

import warnings
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from asm_jax.data.splits import draw_per_group

MIN_ROWS = 10
MAX_ROWS = 2000
MAX_CLASSES = 10


def attribute_probe(
    z: Float[np.ndarray, "rows z"],
    classes: Int[np.ndarray, " rows"],
    attributes: Int[np.ndarray, " rows"],
    rng: np.random.Generator,
) -> dict[str, Any] | None:
    """Within each class, a fresh MLP and boosted trees learn the attribute from half of the rows, and are scored on
    the others. The better of the two, over all classes, is reported.

    Attribute values are cut to equal numbers of rows, so chance is one over their count.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    results = []
    for label in rng.permutation(np.unique(classes))[:MAX_CLASSES]:
        rows = np.flatnonzero((classes == label) & (attributes >= 0))
        counts = np.bincount(attributes[rows])
        usable = counts >= MIN_ROWS
        if usable.sum() < 2:
            continue
        each = min(counts[usable].min(), MAX_ROWS // usable.sum())
        rows = rows[draw_per_group(attributes[rows], usable * each, rng)]
        features = (z[rows] - z[rows].mean(0)) / (z[rows].std(0) + 1e-12)
        learn = np.isin(np.arange(len(rows)), draw_per_group(attributes[rows], usable * (each // 2), rng))
        probes = (
            MLPClassifier((64,), learning_rate_init=0.01, max_iter=100, random_state=0),
            HistGradientBoostingClassifier(learning_rate=0.2, max_iter=20, max_leaf_nodes=8, max_bins=64),
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fitted = [probe.fit(features[learn], attributes[rows][learn]) for probe in probes]
        results.append([1 / usable.sum(), *(one.score(features[~learn], attributes[rows][~learn]) for one in fitted)])
    if not results:
        return None
    chance, *accuracies = np.mean(results, axis=0)
    return {"accuracy": float(max(accuracies)), "chance": float(chance)}

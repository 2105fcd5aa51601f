"""How much each column of a table matters to a model."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

from asm_jax.data.encoding import Encoding
from asm_jax.data.kinds.tables import TableEncoding
from asm_jax.data.sets import Rows

CELLS = 2**25
"""All the shuffled copies together hold about this many."""
ROWS = (16, 512)


def of_columns(
    probabilities: Callable[[np.ndarray], Float[np.ndarray, "rows classes"]],
    encoding: Encoding,
    rows: Rows | Float[np.ndarray, "rows inputs"],
) -> dict[str, float]:
    """The probability that moves between classes, on average, when a column's cells are taken from other rows."""
    if not encoding.columns:
        return {}
    sources = np.array(encoding.sources)
    sample = rows[: int(np.clip(CELLS // len(sources) ** 2, *ROWS))]
    usual, shuffled = probabilities(sample), np.roll(sample, 1, axis=0)
    names = np.array(encoding.columns)
    moved = []
    for some in np.array_split(names, -(-len(names) * len(sample) // 2**12)):
        copies = np.where((some[:, None] == sources[None])[:, None], shuffled[None], sample[None])
        changed = probabilities(copies.reshape(-1, len(sources))).reshape(len(some), *usual.shape)
        moved.append(np.abs(changed - usual[None]).sum(2).mean(1) / 2)
    return dict(zip(names.tolist(), np.concatenate(moved).astype(float).round(5).tolist(), strict=True))


def typical(encoding: TableEncoding) -> Float[np.ndarray, "rows inputs"]:
    """Made-up rows, for a model of format 1: it has kept no real ones, and no importances."""
    rng = np.random.default_rng(0)
    numbers = rng.standard_normal((len(encoding.numbers), ROWS[1]))
    # Categories are in order of frequency, so a log-uniform code is a fair guess.
    codes = [(count + 1) ** rng.random(ROWS[1]) // 1 - 1 for count in encoding.cardinalities]
    return np.column_stack([*numbers, *codes]).astype(np.float32)

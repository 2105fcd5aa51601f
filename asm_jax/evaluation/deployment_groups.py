"""What a run has learnt about each deployment row, in a form that any library can train on."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from jaxtyping import Float

from asm_jax.core.bags import Membership
from asm_jax.data.files.storage import replacing
from asm_jax.data.sets import Dataset, Groups

VALUES_A_PIECE = 2**22


def balancing_weights(shares: Float[np.ndarray, " groups"]) -> Float[np.ndarray, " groups"]:
    """With these on its rows, every group that has any weighs the same, and the mean weight is 1."""
    return np.divide(1, shares * np.count_nonzero(shares), np.zeros(len(shares)), where=shares > 0)


def probabilities(membership: Membership) -> Float[np.ndarray, "rows groups"]:
    dense = np.zeros((len(membership.pools), membership.count), np.float32)
    np.put_along_axis(dense, membership.pools.astype(int), membership.weights, 1)
    return dense / np.maximum(dense.sum(1, keepdims=True), 1e-30)


def _pieces(membership: Membership) -> Iterator[tuple[np.ndarray, Float[np.ndarray, "rows groups"]]]:
    count = len(membership.pools)
    for rows in np.array_split(np.arange(count), count * membership.count // VALUES_A_PIECE + 1):
        yield rows, probabilities(membership.subset(rows))


def shares(membership: Membership) -> Float[np.ndarray, " groups"]:
    totals = sum(piece.sum(0, dtype=float) for _, piece in _pieces(membership))
    return np.asarray(totals) / len(membership.pools)


def tables(membership: Membership, groups: Groups) -> Iterator[pa.Table]:
    """A row's ``weight`` is the sum of its weights as an example of each class."""
    weights = balancing_weights(shares(membership)).astype(np.float32)
    for _, chances in _pieces(membership):
        by_class = (chances * weights[None]).reshape(-1, *groups.shape).sum(1)
        names = [f"weight_{label}" for label in groups.classes]
        names += [f"probability_{groups.name(group)}" for group in range(len(groups))]
        yield pa.table([by_class.sum(1), *by_class.T.copy(), *chances.T.copy()], ["weight", *names])


def write(path: Path, membership: Membership, dataset: Dataset) -> None:
    from pyarrow.parquet import ParquetWriter

    def named() -> Iterator[pa.Table]:
        done = 0
        for table in tables(membership, dataset.problem.groups):
            yield table.add_column(0, "row", pa.array(dataset.row_names(np.arange(done, done := done + len(table)))))

    first = next(pieces := named())
    with replacing(path) as partial, ParquetWriter(partial, first.schema, use_dictionary=False) as file:
        for table in itertools.chain([first], pieces):
            file.write_table(table)

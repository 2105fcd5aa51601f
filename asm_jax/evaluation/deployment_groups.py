"""What a run has learnt about each deployment row, in a form that any library can train on."""

import itertools
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from jaxtyping import Float

from asm_jax.core.bags import Membership
from asm_jax.data.files.storage import replacing
from asm_jax.data.sets import UNKNOWN, Dataset, DeploymentSet, Groups

VALUES_A_PIECE = 2**22

Estimator = Callable[[DeploymentSet], Membership]
Named = tuple[pa.Array, Membership]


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


def tables(
    membership: Membership, groups: Groups, overall: Float[np.ndarray, " groups"] | None = None
) -> Iterator[pa.Table]:
    """A row's ``weight`` is the sum of its weights as an example of each class.

    ``overall`` are the groups' shares, if these are only some of the rows.
    """
    weights = balancing_weights(shares(membership) if overall is None else overall).astype(np.float32)
    for _, chances in _pieces(membership):
        by_class = (chances * weights[None]).reshape(-1, *groups.shape).sum(1)
        names = [f"weight_{label}" for label in groups.classes]
        names += [f"probability_{groups.name(group)}" for group in range(len(groups))]
        yield pa.table([by_class.sum(1), *by_class.T.copy(), *chances.T.copy()], ["weight", *names])


def write(path: Path, membership: Membership, dataset: Dataset, of_further_rows: Estimator) -> None:
    groups = dataset.problem.groups
    if not dataset.all_rows:
        names = pa.array(dataset.row_names(np.arange(len(membership.pools))))
        return _write(path, [(names, membership)], groups, shares(membership))
    # No weight is known until every row's groups are, so those wait on disk, in a file that has no name.
    with tempfile.TemporaryFile(dir=path.parent) as waiting:
        totals = []
        for names, part in _of_file(membership, dataset, of_further_rows):
            pickle.dump((names, part), waiting)
            totals.append(shares(part) * len(names))
        waiting.seek(0)
        _write(
            path, (pickle.load(waiting) for _ in totals), groups, np.sum(totals, 0) / dataset.problem.deployment_count
        )


def _of_file(membership: Membership, dataset: Dataset, of_further_rows: Estimator) -> Iterator[Named]:
    """The rows that training held keep their membership, which knows their answers."""
    assert dataset.all_rows and dataset.problem.thinned
    places, done = dataset.problem.thinned.positions, 0
    for names, rows in dataset.all_rows():
        part = of_further_rows(replace(rows, attributes=np.maximum(rows.attributes, UNKNOWN)))
        part.weights[rows.attributes < UNKNOWN] = 0
        held = slice(*np.searchsorted(places, [done, done + len(rows)]))
        own = places[held] - done
        part.pools[own], part.weights[own] = membership.pools[held], membership.weights[held]
        done += len(rows)
        yield names, part
    if len(added := np.flatnonzero(places >= done)):  # answered rows that the file lacks
        yield pa.nulls(len(added), names.type), membership.subset(added)


def _write(path: Path, parts: Iterable[Named], groups: Groups, overall: Float[np.ndarray, " groups"]) -> None:
    from pyarrow.parquet import ParquetWriter

    def named() -> Iterator[pa.Table]:
        for names, membership in parts:
            done = 0
            for table in tables(membership, groups, overall):
                yield table.add_column(0, "row", names[done : (done := done + len(table))])

    first = next(pieces := named())
    with replacing(path) as partial, ParquetWriter(partial, first.schema, use_dictionary=False) as file:
        for table in itertools.chain([first], pieces):
            file.write_table(table)

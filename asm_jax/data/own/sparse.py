"""Sparse matrices. A narrow one is a table, and a wide one, such as word counts, is reduced to one vector."""

from typing import Any

import numpy as np
import scipy.sparse
from jaxtyping import Float

from asm_jax.data.files.table import Table, table_of
from asm_jax.data.kinds import vectors
from asm_jax.errors import UserError

SIZE = 256
SAMPLE = 20_000


is_sparse = scipy.sparse.issparse


def is_wide(inputs: Any) -> bool:
    return is_sparse(inputs) and inputs.shape[1] > SIZE


def projection(labelled: Any, deployment: Any) -> Float[np.ndarray, "columns size"]:
    """To the main directions of both sets. No column counts for more because its numbers are large."""
    from sklearn.utils.extmath import randomized_svd

    sets = [_matrix(rows, "X_deployment", labelled.shape[1]) for rows in (labelled, deployment)]
    sample = scipy.sparse.vstack([rows[:: rows.shape[0] // SAMPLE + 1] for rows in sets], "csr")
    scale = 1 / np.maximum(abs(sample).max(0).toarray().ravel(), 1)
    _, _, axes = randomized_svd(sample @ scipy.sparse.diags(scale), SIZE, n_iter=3, random_state=0)
    return np.ascontiguousarray(axes.T * scale[:, None], np.float32)


def reduced(inputs: Any, axes: Float[np.ndarray, "columns size"], origin: str) -> Table:
    return table_of({vectors.NAME: vectors.as_column(_matrix(inputs, origin, len(axes)) @ axes)}, origin)


def _matrix(inputs: Any, origin: str, width: int) -> Any:
    if getattr(inputs, "shape", ())[1:] != (width,):
        raise UserError(f"{origin} must be a matrix with {width:,} features, as in training.")
    matrix = scipy.sparse.csr_array(inputs, dtype=np.float32)
    if not np.isfinite(matrix.data).all():
        raise UserError(f"{origin} is a wide sparse matrix, and has NaN or infinite values.")
    return matrix

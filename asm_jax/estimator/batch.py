"""Rows in memory, as a fitted model reads them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Int

from asm_jax import assessment, inputs
from asm_jax.data.files import pictures
from asm_jax.data.files.table import Conventions, Table
from asm_jax.data.kinds.images import ImageEncoding
from asm_jax.data.own import arrays, sparse
from asm_jax.models.trained import TrainedModel


def checked(X: Any, origin: str, sparse_axes: np.ndarray | None) -> arrays.Inputs:
    return arrays.checked(X, origin) if sparse_axes is None else sparse.reduced(X, sparse_axes, origin)


@dataclass(frozen=True)
class Batch:
    encoded: np.ndarray
    table: Table | None
    """Unless the rows are images."""
    notices: list[str]

    @classmethod
    def read(
        cls,
        model: TrainedModel,
        rows: arrays.Inputs,
        settings: Mapping[str, Any],
        accepted: Sequence[str],
        weights: inputs.Weights = None,
        remembers: bool = False,
    ) -> Self:
        intake, encoding, table = inputs.Intake(model, "X", remembers), model.network.encoding, None
        if isinstance(encoding, ImageEncoding):
            images = arrays.as_images(rows, "X")
            pictures.refuse_other_range(encoding, pictures.array_peaks(images, encoding), "X")
            encoded = intake.watched(pictures.fit_array(images, encoding), weights)
        else:
            conventions = Conventions(settings.get("data.decimal", ""), settings.get("data.day_first"))
            table = replace(arrays.as_table(rows, "X", model.input_columns), conventions=conventions)
            encoded = intake.encode(table, weights)
        return cls(encoded, table, intake.finish(accepted, "accept"))


def attributes(model: TrainedModel, values: Any, rows: int) -> Int[np.ndarray, " rows"]:
    table = arrays.columns_of(np.full(rows, None) if values is None else values, rows, "attribute")
    if values is not None and model.memory:
        table = arrays.in_order(table, model.memory.naming.attributes)
    return assessment.attributes_of(model.groups, table, table.names)


def positions(X: Any, rows: int) -> Int[np.ndarray, " rows"]:
    """Where rows may have stood in a pool: pandas keeps that in the index of ``pool.iloc[rows]``."""
    index = getattr(X, "index", None)
    return index.to_numpy() if isinstance(index, pd.Index) and index.dtype == np.int64 else np.arange(rows)

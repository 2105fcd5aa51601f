"""Inputs that are already in memory: DataFrames, arrays and lists, and NHWC images."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from ml_collections import ConfigDict
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from asm_jax.data import reading
from asm_jax.data.encoding import Encoding
from asm_jax.data.files import pictures
from asm_jax.data.files.table import Table, from_frame, from_values
from asm_jax.data.kinds.images import ImageEncoding
from asm_jax.data.own import tables
from asm_jax.data.own.assembly import OwnSet, assemble
from asm_jax.data.own.labels import Labels, require_classes
from asm_jax.data.sets import Dataset, Rows
from asm_jax.errors import UserError

Inputs = Table | np.ndarray
"""Rows with named columns; or an array, of rows or of images."""


def checked(inputs: Any, origin: str) -> Inputs:
    listed = isinstance(inputs, list | tuple) and len(inputs) > 0
    if (listed and isinstance(inputs[0], Mapping)) or getattr(getattr(inputs, "dtype", None), "names", None):
        inputs = pd.DataFrame(inputs)
    elif listed and np.ndim(inputs[0]) == 1 and np.asarray(inputs).dtype.kind in "US":
        inputs = np.array(inputs, object)  # or every number beside a word would become text
    if hasattr(inputs, "columns"):
        if not len(inputs):
            raise UserError(f"{origin} is empty.")
        return from_frame(inputs, origin)
    array = check_array(inputs, dtype=None, allow_nd=True, ensure_all_finite=False, input_name=origin)
    if array.dtype == object and dict in set(map(type, array.flat)):
        raise TypeError(f"Each cell of the {origin} argument must be a string or a number, not a dict.")
    return array


def column_names(inputs: Inputs) -> list[str]:
    """An array's are x0, x1 and so on. Images have none."""
    if isinstance(inputs, Table):
        return inputs.names
    return [f"x{position}" for position in range(inputs.shape[1])] if inputs.ndim == 2 else []


def as_table(inputs: Inputs, origin: str, names: Sequence[str]) -> Table:
    """``names`` are those of the rows that were fitted. Columns that have none of their own take them in order."""
    nameless = bool(names) and list(names) == column_names(np.empty((0, len(names))))
    if isinstance(inputs, Table):
        if not nameless or set(names) <= set(inputs.names):
            return inputs
        shape: tuple[int, ...] = len(inputs), len(inputs.names)
    elif not names:
        raise UserError(f"This model was trained on files, so {origin} must be a DataFrame with their column names.")
    else:
        shape = inputs.shape
    if shape[1:] != (len(names),):
        expecting = f"SupportMatchingClassifier is expecting {len(names)} features as input"
        raise UserError(f"{origin} has {shape[1]} features, but {expecting}.")
    if isinstance(inputs, Table):
        return replace(inputs, arrow=inputs.arrow.rename_columns(list(names)))
    convert = pa.array if inputs.dtype.kind in "biuf" and inputs.dtype.isnative else from_values
    return Table(pa.table(list(map(convert, np.ascontiguousarray(inputs.T))), list(names)), origin)


def as_images(inputs: Inputs, origin: str) -> np.ndarray:
    if isinstance(inputs, Table):
        raise UserError(f"{origin} is a table, but the model reads images.")
    return pictures.checked_array(inputs, origin)


def require_same_order(rows: Any, origin: str, **others: Any) -> None:
    """pandas pairs rows by their index, and scikit-learn by their position. Where the two disagree, ask."""
    index = getattr(rows, "index", None)
    for name, values in others.items():
        other = getattr(values, "index", None)
        if not (isinstance(index, pd.Index) and isinstance(other, pd.Index)) or index.equals(other):
            continue
        if len(index) == len(other) and index.isin(other).all() and other.isin(index).all():
            raise UserError(
                f"{origin} and {name} have the same index in different orders. To pair rows by index, pass "
                f"{name}.loc[{origin}.index]; to pair them by position, pass {name}.to_numpy()."
            )


def _frame(values: Any, rows: int, origin: str) -> pd.DataFrame:
    """One column or several, each value with its own type."""
    if isinstance(values, list | tuple):
        values = np.array(values, object)
    elif hasattr(values, "__arrow_c_stream__") and not hasattr(values, "iloc"):
        columns = values if hasattr(values, "columns") else {getattr(values, "name", ""): pa.chunked_array(values)}
        values = pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype)
    frame = pd.DataFrame(values if hasattr(values, "isna") else np.asarray(values))
    if len(frame) != rows:
        raise UserError(f"Found inconsistent numbers of samples: {origin} has {len(frame)} rows, and not {rows}.")
    return frame


def _read(frame: pd.DataFrame, origin: str, data: ConfigDict) -> list[Labels]:
    table = from_frame(frame, origin)
    return [Labels.read(table, name, data.na_is_blank) for name in table.names]


def dataset(data: ConfigDict, X: Inputs, y: Any, attribute: Any, X_deployment: Inputs, known: Any) -> Dataset:
    """``known`` is the deployment rows' attribute."""
    targets = _frame(y, len(X), "y")
    if np.asarray(y).ndim != 1:
        column_or_1d(targets, warn=True)
    if targets.dtypes.iloc[0].kind in "fc":
        check_classification_targets(targets.dropna().to_numpy(float).ravel())
    labels = _read(targets, "y", data)[0].as_given(targets.iloc[:, 0].array)
    require_classes(labels)
    given = _frame(np.zeros(len(X), int) if attribute is None else attribute, len(X), "attribute")
    attributes, recorded = _read(given, "attribute", data), []
    if known is not None:
        recorded = _read(_frame(known, len(X_deployment), "deployment_attribute"), "deployment_attribute", data)
        if len(recorded) != len(attributes):
            raise UserError(f"deployment_attribute has {len(recorded)} columns, but attribute has {len(attributes)}.")

    inputs = {"X": X, "X_deployment": X_deployment}
    encoding: Encoding
    if names := column_names(X):
        stated = tables.conventions(data)
        both = [replace(as_table(rows, key, names), conventions=stated) for key, rows in inputs.items()]
        named = [name for name in (*targets.columns, *given.columns) if isinstance(name, str)]
        encoding, notices = tables.choose_encoding(both[0], both[1], data, named, [labels, *attributes])
        rows = [Rows.of(reading.encode(table, encoding)) for table in both]
    else:
        images = {key: as_images(rows, key) for key, rows in inputs.items()}
        size = data.image_size or pictures.natural_size(max(images["X"].shape[1:3]))
        peaks = [peak for array in images.values() for peak in pictures.array_peaks(array)]
        encoding, notices = pictures.ranged(ImageEncoding(size, data.crop, data.crop_centre), peaks)
        rows = [Rows.of(pictures.fit_array(array, encoding)) for array in images.values()]
    labelled, unlabelled = OwnSet(rows[0], "X", labels, attributes), OwnSet(rows[1], "X_deployment", None, recorded)
    return assemble(encoding, labelled, unlabelled, None, data, notices)

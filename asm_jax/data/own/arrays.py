"""Inputs that are already in memory: DataFrames, arrays and lists, and NHWC images."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse
from ml_collections import ConfigDict
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from asm_jax.data.encoding import Encoding
from asm_jax.data.files import pictures
from asm_jax.data.files.table import Table, from_frame, from_values
from asm_jax.data.kinds import vectors
from asm_jax.data.kinds.images import ImageEncoding
from asm_jax.data.kinds.text import Embed
from asm_jax.data.names import some
from asm_jax.data.own import answers, tables
from asm_jax.data.own.assembly import OwnSet, assemble
from asm_jax.data.own.labels import Labels, require_classes
from asm_jax.data.sets import NO_ATTRIBUTE, Dataset, Naming, Rows
from asm_jax.errors import UserError

TEXTS = "text"
"""The name of the column that a list of texts becomes."""

Inputs = Table | np.ndarray
"""Rows with named columns; or an array, of rows or of images."""


def _first_cell(inputs: Any) -> Any:
    """Of a list or a single column, the first that is not blank."""
    flat = isinstance(inputs, list | tuple) or len(getattr(inputs, "shape", ())) == 1
    return next((one for one in inputs if pd.isna(one) is not True), "" if len(inputs) else None) if flat else None


def is_texts(inputs: Any) -> bool:
    return isinstance(_first_cell(inputs), str)


def checked(inputs: Any, origin: str) -> Inputs:
    if isinstance(inputs, str | os.PathLike):
        raise UserError(
            f"{origin} must hold rows. Read a file into a DataFrame first, and put a single text in a list."
        )
    listed = isinstance(inputs, list | tuple) and len(inputs) > 0
    if (listed and isinstance(inputs[0], Mapping)) or getattr(getattr(inputs, "dtype", None), "names", None):
        inputs = pd.DataFrame(inputs)
    elif listed and np.ndim(inputs[0]) == 1 and np.asarray(inputs).dtype.kind in "US":
        inputs = np.array(inputs, object)  # or every number beside a word would become text
    if is_texts(inputs):
        inputs = pd.DataFrame({TEXTS: pd.Series(list(inputs), dtype=object)})
    elif scipy.sparse.issparse(inputs):  # before dicts, since one sparse format is a dict
        inputs = inputs.toarray()
    elif isinstance(inputs, dict):
        inputs = pd.DataFrame([inputs] if all(map(pd.api.types.is_scalar, inputs.values())) else inputs)
    elif isinstance(inputs, pd.Series) and np.ndim(_first_cell(inputs)) == 1:
        inputs = inputs.to_frame(inputs.name or vectors.NAME)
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
        bare_texts = inputs.names == [TEXTS] and len(names) == 1
        if not (nameless or bare_texts) or set(names) <= set(inputs.names):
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
        mine, theirs = index[index.isin(other)], other[other.isin(index)]
        if min(len(mine), len(theirs)) >= 0.95 * len(index) and not mine.equals(theirs):
            raise UserError(
                f"{origin} and {name} have the same index in different orders. To pair rows by index, pass "
                f"{name}.loc[{origin}.index]; to pair them by position, pass {name}.to_numpy()."
            )


def _frame(values: Any, rows: int, origin: str) -> pd.DataFrame:
    """One column or several, each value with its own type."""
    if isinstance(values, str):
        raise UserError(f"{origin} takes a value for each row, not a column's name. Pass table[{values!r}].")
    if isinstance(values, list | tuple):
        values = np.array(values, object)
    elif hasattr(values, "__arrow_c_stream__") and not hasattr(values, "iloc"):
        columns = values if hasattr(values, "columns") else {getattr(values, "name", ""): pa.chunked_array(values)}
        values = pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype)
    frame = pd.DataFrame(values if hasattr(values, "isna") else np.asarray(values))
    if len(frame) != rows:
        raise UserError(f"Found inconsistent numbers of samples: {origin} has {len(frame)} rows, and not {rows}.")
    return frame


def _read(table: Table, data: ConfigDict) -> list[Labels]:
    table = replace(table, conventions=tables.conventions(data))
    return [Labels.read(table, name, data.na_is_blank) for name in table.names]


@dataclass(frozen=True)
class Given:
    """The arguments of the estimator's ``fit``."""

    X: Inputs
    y: Any
    attribute: Any
    X_deployment: Inputs
    deployment_attribute: Any
    sample_weight: Any
    y_deployment: Any = None

    def tables(self, data: ConfigDict) -> list[Table]:
        names, stated = column_names(self.X), tables.conventions(data)
        both = as_table(self.X, "X", names), as_table(self.X_deployment, "X_deployment", names)
        return [replace(table, conventions=stated) for table in both]

    def labels(self, data: ConfigDict) -> Labels:
        targets = _frame(self.y, len(self.X), "y")
        if np.asarray(self.y).ndim != 1:
            column_or_1d(targets, warn=True)
        if targets.dtypes.iloc[0].kind in "fc":
            check_classification_targets(targets.dropna().to_numpy(float).ravel())
        labels = _read(from_frame(targets, "y"), data)[0].as_given(targets.iloc[:, 0].array)
        require_classes(labels)
        return labels

    def attributes(self, data: ConfigDict) -> tuple[list[Labels], list[Labels]]:
        """Of the labelled rows, and any of the deployment rows."""
        values = np.full(len(self.X), NO_ATTRIBUTE) if self.attribute is None else self.attribute
        own = columns_of(values, len(self.X), "attribute")
        if self.deployment_attribute is None:
            return _read(own, data), []
        recorded = columns_of(self.deployment_attribute, len(self.X_deployment), "deployment_attribute")
        return _read(own, data), _read(in_order(recorded, own.names), data)

    def names(self) -> list[str]:
        """Whatever holds the labels or the attribute is no input, even if it was left in X."""
        return _names(self.y) + _names(self.attribute)

    def naming(self, columns: int) -> Naming:
        """The names of ``y`` and of the attribute's columns, where they have any."""
        label, attributes = _names(self.y), _names(self.attribute)
        numbered = [f"attribute_{place + 1}" for place in range(columns)] if columns > 1 else Naming.attributes
        return Naming(
            label[0] if label else Naming.label, tuple(attributes if len(attributes) == columns else numbered)
        )


def _names(holder: Any) -> list[str]:
    return [name for name in getattr(holder, "columns", [getattr(holder, "name", None)]) if isinstance(name, str)]


def columns_of(values: Any, rows: int, origin: str) -> Table:
    """Classes or attribute values, for as many rows."""
    return from_frame(_frame(values, rows, origin), origin)


def in_order(attributes: Table, names: Sequence[str]) -> Table:
    """Columns that have the names of those in ``fit`` are found by them, and any others by their positions."""
    if len(attributes.names) != len(names):
        raise UserError(
            f"{attributes.origin} has {len(attributes.names)} columns, but fit's attribute has {len(names)}."
        )
    if not all(name in attributes for name in names):
        return attributes
    return replace(attributes, arrow=attributes.arrow.select(list(map(attributes.position, names))))


def one_column(values: Any, rows: int, origin: str) -> Table:
    if len((table := columns_of(values, rows, origin)).names) != 1:
        raise UserError(f"{origin} has {len(table.names)} columns; it must have one class or a blank for each row.")
    return table


def weights(sample_weight: Any, rows: int | None) -> np.ndarray | None:
    if sample_weight is None:
        return None
    values = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if values.shape != (rows,) or values.min() < 0:
        raise UserError(f"sample_weight must hold a number of 0 or more for each of the {rows} rows of X.")
    if not values.any():
        raise UserError("Sample weights must contain at least one non-zero number.")
    return values / values.max()


def missing_attribute(data: ConfigDict, given: Given, embed: Embed) -> UserError:
    labelled, deployment = given.tables(data)
    return tables.missing_attribute(labelled, deployment, data, given.names(), given.labels(data), embed)


def dataset(data: ConfigDict, given: Given, embed: Embed) -> Dataset:
    labels, (attributes, recorded) = given.labels(data), given.attributes(data)
    row_weights = weights(given.sample_weight, len(given.X))
    encoding: Encoding
    if column_names(given.X):
        both = given.tables(data)
        encoding, notices = tables.choose_encoding(both[0], both[1], data, given.names(), [labels, *attributes], embed)
        if named := [name for name in given.names() if name in both[0]]:
            notices.append(f"These columns have the name of y or of the attribute, and are left out: {some(named)}.")
        rows = [tables.encoded(table, encoding, embed, notices) for table in both]
    else:
        images = as_images(given.X, "X"), as_images(given.X_deployment, "X_deployment")
        size = data.image_size or pictures.natural_size(max(images[0].shape[1:3]))
        peaks = [peak for array in images for peak in pictures.array_peaks(array)]
        encoding, notices = pictures.ranged(ImageEncoding(size, data.crop, data.crop_centre), peaks)
        rows = [Rows.of(pictures.fit_array(array, encoding)) for array in images]
    labelled = OwnSet(rows[0], "X", labels, attributes, row_weights)
    deployment = OwnSet(rows[1], "X_deployment", None, recorded)
    found = assemble(encoding, labelled, deployment, None, data, notices, given.naming(len(attributes)))
    if given.y_deployment is None:
        return found
    column = one_column(given.y_deployment, len(rows[1]), "y_deployment")
    filled = answers.Answers.of(column, found.problem.groups, Naming(column.names[0], ()))
    return answers.given(found, [filled], [filled.table.row_numbers - 1])

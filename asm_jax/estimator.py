"""The scikit-learn face of `asm_jax.experiment.fit`."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float
from ml_collections import ConfigDict
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from asm_jax import config as configs
from asm_jax import experiment, validation
from asm_jax.balancing.result import teaches_classes
from asm_jax.data.encoding import Encoding, ImageEncoding
from asm_jax.data.files.image_cache import natural_size
from asm_jax.data.own import arrays
from asm_jax.data.own.labels import Labels, OwnSet, assemble
from asm_jax.data.own.tables import choose_encoding
from asm_jax.data.sets import Dataset, Rows, require_two_classes
from asm_jax.errors import UserError
from asm_jax.methods import METHODS
from asm_jax.models.trained import HEADS, TrainedModel
from asm_jax.training.loop import Trainer

COMMAND_SETTINGS = (
    "data.source",
    "data.labelled",
    "data.deployment",
    "data.test",
    "data.label",
    "data.attribute",
    "data.id",
    "data.tfds",
    "data.root",
    "report.baseline",
    "report.show_data",
    "checkpoint_every",
)


class SupportMatchingClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):
    """A classifier for groups that the labelled data lacks.

    Args:
        method: ``asm``, or one of the baselines.
        settings: Any of the command's other settings, such as ``{"steps": 500, "data.categorical": "zip"}``.
        rates: Whether probabilities treat groups as equally common (``balanced``), or use the rates
            estimated for the ``deployment`` set.
        random_state: The seed.

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns.
        summary_: What the command writes to ``metrics.json``: label-free checks, shares and notices.
    """

    __metadata_request__fit = {  # noqa: RUF012
        "attribute": True, "X_deployment": True, "deployment_attribute": True
    }  # fmt: skip

    def __init__(
        self,
        method: str = "asm",
        *,
        settings: Mapping[str, Any] | None = None,
        rates: str = "balanced",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.method = method
        self.settings = settings
        self.rates = rates
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, attribute: Any = None, X_deployment: Any = None, deployment_attribute: Any = None
    ) -> Self:
        """Learn from labelled rows, their attribute (one column or several), and unlabelled deployment rows.

        Only for the labelled rows is the attribute needed. A check that fails is raised as a warning.
        """
        if y is None:
            raise UserError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        X = _checked(X, "X")
        overrides = dict(self.settings or {})
        config = self._config(X, overrides)
        knows_rates = config.method == "asm" and teaches_classes(config)
        if self.rates not in (choices := list(HEADS) if knows_rates else ["balanced"]):
            raise UserError(
                f"rates is {self.rates!r}; with this method and these settings, choose {' or '.join(choices)}."
            )
        if X_deployment is None and METHODS[config.method].needs_deployment:
            raise UserError(f"method={config.method} needs X_deployment: unlabelled rows from all groups.")
        if attribute is None and METHODS[config.method].needs_deployment:
            raise UserError(f"method={config.method} needs attribute: each labelled row's attribute value.")
        X_deployment = X if X_deployment is None else _checked(X_deployment, "X_deployment")
        dataset = _dataset(config.data, X, y, attribute, X_deployment, deployment_attribute)
        hidden = experiment.hidden_labels(config, dataset)
        validation.check_fits_data(config, dataset.problem, overrides)
        fitted = experiment.fit(config, dataset.problem, Trainer(config.seed), hidden)
        self._adopt(replace(fitted.model, input_columns=tuple(_column_names(X))), arrays.is_frame(X))
        self.summary_ = experiment.summarise(fitted, dataset)
        for check in fitted.checks:
            if not check.passed:
                warnings.warn(check.message, stacklevel=2)
        return self

    def _config(self, X: Any, overrides: dict[str, Any]) -> ConfigDict:
        if clash := {"seed", "method", *COMMAND_SETTINGS} & set(overrides):
            raise UserError(f"{clash.pop()} cannot be in settings: it is an argument here, or is for the command.")
        seed = self.random_state
        seed = seed if isinstance(seed, int | np.integer) else check_random_state(seed).randint(2**31)
        base = configs.load("table" if len(X.shape) == 2 else "images")
        return validation.configured(base, {"method": self.method, "seed": int(seed), **overrides})

    def _adopt(self, model: TrainedModel, named: bool) -> None:
        self.model_ = model
        self.classes_ = np.array(model.groups.classes)
        for stale in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(stale, None)
        if model.input_columns:
            self.n_features_in_ = len(model.input_columns)
            if named:
                self.feature_names_in_ = np.array(model.input_columns, object)

    def _encoded(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X, encoding = _checked(X, "X"), self.model_.network.encoding
        return _encode(X, encoding, "X", list(self.model_.input_columns))

    def predict_proba(self, X: Any) -> Float[np.ndarray, "rows classes"]:
        encoded = self._encoded(X)
        probabilities = self.model_.probabilities(encoded, self.rates).astype(float)
        return probabilities / probabilities.sum(1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def transform(self, X: Any) -> Float[np.ndarray, "rows z"]:
        """The representation z."""
        encoded = self._encoded(X)
        return self.model_.transform(encoded)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array([f"z{position}" for position in range(self.model_.network.architecture.z_size)], object)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the model in the format that ``python -m asm_jax.predict`` reads."""
        check_is_fitted(self)
        self.model_.save(Path(folder).expanduser())

    @classmethod
    def load(cls, folder: str | PathLike[str], rates: str = "balanced") -> Self:
        """Open an exported model or a work directory, ready to predict."""
        estimator = cls(rates=rates)
        estimator._adopt(TrainedModel.load(Path(folder).expanduser()), named=False)
        return estimator

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _checked(inputs: Any, name: str) -> Any:
    if arrays.is_frame(inputs):
        if not len(inputs):
            raise UserError(f"{name} is empty.")
        return inputs
    return check_array(inputs, allow_nd=True, ensure_all_finite="allow-nan", input_name=name)


def _column_names(inputs: Any) -> list[str]:
    if arrays.is_frame(inputs):
        return [str(name) for name in inputs.columns]
    return [f"x{position}" for position in range(inputs.shape[1])] if inputs.ndim == 2 else []


def _encode(inputs: Any, encoding: Encoding, origin: str, names: list[str]) -> np.ndarray:
    """A DataFrame's columns are found by name, and an array's by position."""
    if not isinstance(encoding, ImageEncoding):
        inputs = _by_position(inputs, origin, names)
    return arrays.encode(inputs, encoding, origin, names)


def _by_position(inputs: Any, origin: str, names: list[str]) -> Any:
    fitted_on_array = names and names == _column_names(np.empty((0, len(names))))
    if arrays.is_frame(inputs) and not fitted_on_array:
        return inputs
    if not names:
        raise UserError(f"This model was trained on files, so {origin} must be a DataFrame with their column names.")
    if arrays.is_frame(inputs) and set(names) <= set(_column_names(inputs)):
        return inputs
    if inputs.shape[1:] != (len(names),):
        expecting = f"SupportMatchingClassifier is expecting {len(names)} features as input"
        raise UserError(f"{origin} has {inputs.shape[1]} features, but {expecting}.")
    return np.asarray(inputs)


def _attribute_columns(values: Any, rows: int, name: str) -> list[Labels]:
    table = pd.DataFrame(values)
    if len(table) != rows:
        raise UserError(f"{name} has {len(table)} rows, where there should be {rows}.")
    return [Labels.of([None if pd.isna(value) else value for value in column.tolist()]) for _, column in table.items()]


def _dataset(data: ConfigDict, X: Any, y: Any, attribute: Any, X_deployment: Any, deployment_attribute: Any) -> Dataset:
    # Whatever holds the labels or the attribute is no input, even if it was left in X.
    given = [name for values in (y, attribute) for name in getattr(values, "columns", [getattr(values, "name", None)])]
    y = column_or_1d(y, warn=True)
    filled = ~pd.isna(y)
    check_classification_targets(np.array(y[filled].tolist()))
    classes, positions = np.unique(np.array(y[filled].tolist()), return_inverse=True)
    if len(y) != len(X):
        raise UserError(f"Found inconsistent numbers of samples: X has {len(X)} rows and y has {len(y)}.")
    require_two_classes(tuple(classes.tolist()))
    codes = np.full(len(y), len(classes))
    codes[filled] = positions

    names = _column_names(X)
    notices: list[str] = []
    encoding: Encoding
    if not names:
        encoding = ImageEncoding(data.image_size or natural_size(max(X.shape[1:3])), data.crop, data.crop_centre)
    else:
        deployment = arrays.as_table(_by_position(X_deployment, "X_deployment", names), "X_deployment", names)
        tables = arrays.as_table(X, "X"), deployment
        encoding, notices = choose_encoding(*tables, data, [name for name in given if isinstance(name, str)])

    attributes = _attribute_columns(np.zeros(len(y), int) if attribute is None else attribute, len(X), "attribute")
    known = (
        []
        if deployment_attribute is None
        else _attribute_columns(deployment_attribute, len(X_deployment), "deployment_attribute")
    )
    if known and len(known) != len(attributes):
        raise UserError(f"deployment_attribute has {len(known)} columns, but attribute has {len(attributes)}.")
    labels = Labels([*classes.tolist(), None], codes, exact=True)
    labelled = OwnSet(Rows.of(_encode(X, encoding, "X", names)), "X", labels, attributes)
    unlabelled = OwnSet(Rows.of(_encode(X_deployment, encoding, "X_deployment", names)), "X_deployment", None, known)
    return assemble(encoding, labelled, unlabelled, None, data, notices)

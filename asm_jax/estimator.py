"""The scikit-learn face of `asm_jax.experiment.fit`."""

import json
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import flax.linen as nn
import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from asm_jax import config as configs
from asm_jax import experiment, prediction, validation
from asm_jax.balancing.scheme import teaches_classes
from asm_jax.data.files import pictures
from asm_jax.data.files.storage import replace_file
from asm_jax.data.files.table import Conventions, Table
from asm_jax.data.kinds.images import ImageEncoding
from asm_jax.data.kinds.tables import TableEncoding
from asm_jax.data.own import arrays
from asm_jax.errors import UserError
from asm_jax.methods import METHODS
from asm_jax.models.trained import HEADS, TrainedModel
from asm_jax.training.loop import Trainer

Encoded = tuple[np.ndarray, list[str]]
"""Rows, and notices."""

SUMMARY = "summary.json"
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
            A search reaches each as ``settings__steps`` or ``settings__loss.adversarial``.
        encoder: A linen module to use in place of the encoder's layers: ``(x, train) -> [rows, features]``.
        rates: Whether probabilities treat groups as equally common (``balanced``), or use the rates
            estimated for the ``deployment`` set.
        accept: Columns to predict from even if they are nothing like training's.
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
        encoder: nn.Module | None = None,
        rates: str = "balanced",
        accept: Sequence[str] = (),
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.method = method
        self.settings = settings
        self.encoder = encoder
        self.rates = rates
        self.accept = accept
        self.random_state = random_state

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        own = self.settings if deep and isinstance(self.settings, Mapping) else {}
        return super().get_params(deep) | {f"settings__{key}": value for key, value in own.items()}

    def set_params(self, **params: Any) -> Self:
        nested = {name: params.pop(name) for name in list(params) if name.startswith("settings__")}
        super().set_params(**params)
        if nested:
            changes = {name.removeprefix("settings__").replace("__", "."): value for name, value in nested.items()}
            self.settings = {**(self.settings or {}), **changes}
        return self

    def fit(
        self, X: Any, y: Any, attribute: Any = None, X_deployment: Any = None, deployment_attribute: Any = None
    ) -> Self:
        """Learn from labelled rows, their attribute (one column or several), and unlabelled deployment rows.

        Only for the labelled rows is the attribute needed. A check that fails is raised as a warning.
        """
        if y is None:
            raise UserError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        inputs = arrays.checked(X, "X")
        X_deployment = _whole(inputs, X_deployment, "X_deployment")
        deployment_attribute = _whole(inputs, deployment_attribute, "deployment_attribute")
        arrays.require_same_order(X, "X", y=y, attribute=attribute)
        arrays.require_same_order(y, "y", attribute=attribute)
        arrays.require_same_order(X_deployment, "X_deployment", deployment_attribute=deployment_attribute)
        overrides = dict(self.settings or {})
        config = self._config(inputs, overrides)
        knows_rates = config.method == "asm" and teaches_classes(config)
        if self.rates not in (choices := list(HEADS) if knows_rates else ["balanced"]):
            raise UserError(
                f"rates is {self.rates!r}; with this method and these settings, choose {' or '.join(choices)}."
            )
        if X_deployment is None and METHODS[config.method].needs_deployment:
            raise UserError(f"method={config.method} needs X_deployment: unlabelled rows from all groups.")
        if attribute is None and METHODS[config.method].needs_deployment:
            raise UserError(f"method={config.method} needs attribute: each labelled row's attribute value.")
        deployment = inputs if X_deployment is None else arrays.checked(X_deployment, "X_deployment")
        dataset = arrays.dataset(config.data, inputs, y, attribute, deployment, deployment_attribute)
        hidden = experiment.hidden_labels(config, dataset)
        validation.check_fits_data(config, dataset, overrides)
        trainer = Trainer(config.seed)
        fitted = experiment.fit(config, dataset.problem, trainer, hidden)
        self._adopt(replace(fitted.model, input_columns=tuple(arrays.column_names(inputs))), isinstance(inputs, Table))
        self.summary_ = experiment.summarise(fitted, dataset, trainer)
        for check in fitted.checks:
            if not check.passed:
                warnings.warn(check.message, stacklevel=2)
        return self

    def _config(self, inputs: arrays.Inputs, overrides: dict[str, Any]) -> ConfigDict:
        if clash := {"seed", "method", "encoder.module", *COMMAND_SETTINGS} & set(overrides):
            raise UserError(f"{clash.pop()} cannot be in settings: it is an argument here, or is for the command.")
        seed = self.random_state
        seed = seed if isinstance(seed, int | np.integer) else check_random_state(seed).randint(2**31)
        base = configs.load("table" if arrays.column_names(inputs) else "images")
        arguments = {"method": self.method, "seed": int(seed), "encoder.module": self.encoder}
        return validation.configured(base, arguments | overrides)

    def _adopt(self, model: TrainedModel, named: bool) -> None:
        self.model_ = model
        kinds = {isinstance(label, str) for label in model.groups.classes}
        self.classes_ = np.array(model.groups.classes, object if len(kinds) > 1 else None)
        for stale in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(stale, None)
        if model.input_columns:
            self.n_features_in_ = len(model.input_columns)
            if named:
                self.feature_names_in_ = np.array(model.input_columns, object)

    def _encoded(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        encode = ENCODERS[self.model_.network.encoding.kind]
        encoded, notices = encode(self, self.model_.network.encoding, arrays.checked(X, "X"))
        for notice in notices:
            warnings.warn(notice, stacklevel=3)
        return encoded

    def predict_proba(self, X: Any) -> Float[np.ndarray, "rows classes"]:
        encoded = self._encoded(X)
        probabilities = self.model_.probabilities(encoded, self.rates).astype(float)
        return probabilities / probabilities.sum(1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        arrays.require_same_order(X, "X", y=y, sample_weight=sample_weight)
        return super().score(X, y, sample_weight)

    def transform(self, X: Any) -> Float[np.ndarray, "rows z"]:
        """The representation z."""
        encoded = self._encoded(X)
        return self.model_.transform(encoded)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array([f"z{position}" for position in range(self.model_.network.architecture.z_size)], object)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the model in the format that ``python -m asm_jax.predict`` reads."""
        check_is_fitted(self)
        self.model_.save(path := Path(folder).expanduser())
        replace_file(path / SUMMARY, json.dumps(self.summary_, indent=1).encode())

    @classmethod
    def load(cls, folder: str | PathLike[str], rates: str = "balanced", *, encoder: nn.Module | None = None) -> Self:
        """Open an exported model or a work directory. One that was trained with your own encoder needs it again."""
        estimator = cls(encoder=encoder, rates=rates)
        estimator._adopt(model := TrainedModel.load(path := Path(folder).expanduser(), encoder), named=False)
        places = path / "metrics.json", path / SUMMARY, *[path.parent / "metrics.json"] * (path.name == "model")
        saved: dict[str, Any] = next((json.loads(place.read_bytes()) for place in places if place.exists()), {})
        estimator.summary_ = {"oracle": model.oracle, "checks": [], "notices": [], "deployment_shares": None} | saved
        return estimator

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _images(estimator: SupportMatchingClassifier, encoding: ImageEncoding, inputs: arrays.Inputs) -> Encoded:
    images = arrays.as_images(inputs, "X")
    pictures.refuse_other_range(encoding, pictures.array_peaks(images, encoding), "X")
    return pictures.fit_array(images, encoding), []


def _table(estimator: SupportMatchingClassifier, encoding: TableEncoding, inputs: arrays.Inputs) -> Encoded:
    settings, reader = estimator.settings or {}, prediction.reader(estimator.model_, encoding)
    conventions = Conventions(settings.get("data.decimal", ""), settings.get("data.day_first"))
    table = arrays.as_table(inputs, "X", estimator.model_.input_columns)
    encoded = reader.encode(replace(table, conventions=conventions))
    reader.refuse_misfits(prediction.DEPENDS.format("accept"), estimator.accept)
    return encoded, reader.notices()


ENCODERS: dict[str, Callable[..., Encoded]] = {ImageEncoding.kind: _images, TableEncoding.kind: _table}


def _whole(X: Any, deployment: Any, name: str) -> Any:
    """Cross-validation cuts whatever is as long as X into folds, but leaves a tuple of one alone."""
    if isinstance(deployment, tuple) and len(deployment) == 1:
        return deployment[0]
    if isinstance(deployment, Sized) and len(deployment) == len(X):
        callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
        if any(caller.startswith("sklearn.model_selection") for caller in callers):
            raise UserError(f"{name} is as long as X, so cross-validation would cut it too. Pass it as ({name},).")
    return deployment

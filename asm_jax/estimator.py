"""The scikit-learn face of `asm_jax.experiment.fit`."""

import json
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self, cast

import flax.linen as nn
import numpy as np
import pyarrow as pa
from jaxtyping import Float
from ml_collections import ConfigDict
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from asm_jax import config as configs
from asm_jax import experiment, prediction, validation
from asm_jax import final_estimator as final
from asm_jax.balancing.scheme import teaches_classes
from asm_jax.core.bags import Membership
from asm_jax.data.files import pictures
from asm_jax.data.files.storage import replace_file
from asm_jax.data.files.table import Conventions, Table
from asm_jax.data.kinds.images import ImageEncoding
from asm_jax.data.kinds.tables import TableEncoding
from asm_jax.data.own import arrays, sparse
from asm_jax.data.sets import Problem
from asm_jax.errors import UserError
from asm_jax.evaluation import deployment_groups
from asm_jax.methods import METHODS
from asm_jax.models.pretrained.embedding_cache import Embedder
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
    "data.answers",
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
        final_estimator: A scikit-learn classifier that takes ``sample_weight``. It is fitted to both sets with
            balancing weights, and then makes the predictions.
        rates: Whether probabilities treat groups as equally common (``balanced``), or use the rates
            estimated for the ``deployment`` set.
        accept: Columns to predict from even if they are nothing like training's.
        random_state: The seed.

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns.
        summary_: What the command writes to ``metrics.json``: label-free checks, shares and notices.
        deployment_groups_: A DataFrame of each deployment row's balancing weights and group probabilities.
        final_estimator_: With ``final_estimator``, a fitted pipeline that needs scikit-learn alone.
    """

    __metadata_request__fit = {  # noqa: RUF012
        "attribute": True, "X_deployment": True, "deployment_attribute": True, "y_deployment": True
    }  # fmt: skip

    def __init__(
        self,
        method: str = "asm",
        *,
        settings: Mapping[str, Any] | None = None,
        encoder: nn.Module | None = None,
        final_estimator: BaseEstimator | None = None,
        rates: str = "balanced",
        accept: Sequence[str] = (),
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.method = method
        self.settings = settings
        self.encoder = encoder
        self.final_estimator = final_estimator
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
        self,
        X: Any,
        y: Any,
        attribute: Any = None,
        X_deployment: Any = None,
        deployment_attribute: Any = None,
        sample_weight: Any = None,
        y_deployment: Any = None,
    ) -> Self:
        """Learn from labelled rows, their attribute (one column or several), and unlabelled deployment rows.

        Only for some labelled rows is the attribute needed. ``sample_weight`` weighs them within their groups.
        ``y_deployment`` has the classes of any deployment rows that have been labelled since, and NaN or None for
        the others. A check that fails is raised as a warning.
        """
        if y is None:
            raise UserError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        deployment = _whole(X, X_deployment, "X_deployment")
        deployment_attribute = _whole(X, deployment_attribute, "deployment_attribute")
        y_deployment = _whole(X, y_deployment, "y_deployment")
        if y_deployment is not None and deployment is None:
            raise UserError("y_deployment needs X_deployment, the rows that it answers.")
        arrays.require_same_order(X, "X", y=y, attribute=attribute, sample_weight=sample_weight)
        arrays.require_same_order(y, "y", attribute=attribute)
        arrays.require_same_order(
            deployment, "X_deployment", deployment_attribute=deployment_attribute, y_deployment=y_deployment
        )
        deployment = X if deployment is None else deployment
        axes = sparse.projection(X, deployment) if sparse.is_wide(X) else None
        inputs, unlabelled = _inputs(X, "X", axes), _inputs(deployment, "X_deployment", axes)
        given = arrays.Given(inputs, y, attribute, unlabelled, deployment_attribute, sample_weight, y_deployment)
        overrides = dict(self.settings or {})
        config = self._config(inputs, overrides, bare_texts=arrays.is_texts(X))
        embed = Embedder(config.encoder.text)
        if METHODS[config.method].needs_deployment:
            if X_deployment is None:
                raise UserError(f"method={config.method} needs X_deployment: unlabelled rows from all groups.")
            if attribute is None:
                found = arrays.missing_attribute(config.data, given, embed) if arrays.column_names(inputs) else ""
                raise UserError(f"method={config.method} needs attribute: each labelled row's value. {found}".strip())
        dataset = arrays.dataset(config.data, given, embed)
        hidden = experiment.hidden_labels(config, dataset)
        validation.check_fits_data(config, dataset, overrides)
        trainer = Trainer(config.seed)
        fitted = experiment.fit(config, dataset.problem, trainer, hidden)
        model = replace(fitted.model, input_columns=tuple(arrays.column_names(inputs)), sparse_axes=axes)
        self._adopt(model, named=hasattr(X, "columns"))
        self.summary_ = experiment.summarise(fitted, dataset, trainer)
        if (membership := fitted.balance.membership) and fitted.balance.by_group:
            self.deployment_groups_ = pa.concat_tables(deployment_groups.tables(membership, model.groups)).to_pandas()
            self.deployment_groups_.index = getattr(deployment, "axes", [self.deployment_groups_.index])[0]
            if self.final_estimator is not None:
                self._fit_final(given.tables(config.data), fitted.problem, membership, _has_names(X))
        for check in fitted.checks:
            if not check.passed:
                warnings.warn(check.message, stacklevel=2)
        return self

    def _fit_final(self, tables: list[Table], problem: Problem, membership: Membership, named: bool) -> None:
        self._columns = columns = final.Columns.of(cast(TableEncoding, problem.encoding), tables, named)
        frames = list(map(columns.frame, tables, (problem.labelled.rows.source, problem.deployment.rows.source)))
        examples = final.examples(problem, membership, balanced=self.rates == "balanced")
        self.final_estimator_ = final.fit(self.final_estimator, columns, frames, examples, self.classes_)

    def _for_final(self, X: Any) -> Any:
        encoded = self._encoded(X)
        table = _table_of(self, _inputs(X, "X", self.model_.sparse_axes))
        return self._columns.as_given(self._columns.frame(table, encoded))

    def _config(self, inputs: arrays.Inputs, overrides: dict[str, Any], bare_texts: bool) -> ConfigDict:
        if clash := {"seed", "method", "encoder.module", *COMMAND_SETTINGS} & set(overrides):
            raise UserError(f"{clash.pop()} cannot be in settings: it is an argument here, or is for the command.")
        seed = self.random_state
        seed = seed if isinstance(seed, int | np.integer) else check_random_state(seed).randint(2**31)
        side = 0 if isinstance(inputs, Table) or inputs.ndim == 2 else max(inputs.shape[1:3])
        arguments = {"method": self.method, "seed": int(seed), "encoder.module": self.encoder}
        arguments |= {"data.text": arrays.TEXTS} if bare_texts else {}
        config = validation.configured(configs.load("images" if side else "table"), arguments | overrides, side)
        knows_groups = config.method == "asm" and teaches_classes(config)
        if self.rates not in (choices := list(HEADS) if knows_groups else ["balanced"]):
            raise UserError(
                f"rates is {self.rates!r}; with this method and these settings, choose {' or '.join(choices)}."
            )
        if self.final_estimator is not None:
            final.check(self.final_estimator)
            if side or not knows_groups:
                raise UserError(
                    "final_estimator needs a table or texts, and the default method and balancing. "
                    "For images, train on deployment_groups_ yourself."
                )
        return config

    def _adopt(self, model: TrainedModel, named: bool) -> None:
        self.model_ = model
        kinds = {isinstance(label, str) for label in model.groups.classes}
        self.classes_ = np.array(model.groups.classes, object if len(kinds) > 1 else None)
        for stale in ("n_features_in_", "feature_names_in_", "deployment_groups_", "final_estimator_"):
            self.__dict__.pop(stale, None)
        if model.sparse_axes is not None:
            self.n_features_in_ = len(model.sparse_axes)
        elif model.input_columns:
            self.n_features_in_ = len(model.input_columns)
            if named:
                self.feature_names_in_ = np.array(model.input_columns, object)

    def _encoded(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        encode = ENCODERS[self.model_.network.encoding.kind]
        encoded, notices = encode(self, self.model_.network.encoding, _inputs(X, "X", self.model_.sparse_axes))
        for notice in notices:
            warnings.warn(notice, stacklevel=3)
        return encoded

    @available_if(lambda self: self.final_estimator is None or hasattr(self.final_estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> Float[np.ndarray, "rows classes"]:
        if hasattr(self, "final_estimator_"):
            return self.final_estimator_.predict_proba(self._for_final(X))
        encoded = self._encoded(X)
        probabilities = self.model_.probabilities(encoded, self.rates).astype(float)
        return probabilities / probabilities.sum(1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        if hasattr(self, "final_estimator_"):
            return self.final_estimator_.predict(self._for_final(X))
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        arrays.require_same_order(X, "X", y=y, sample_weight=sample_weight)
        check_is_fitted(self)
        labels = np.asarray(y).astype(str) if self.classes_.dtype.kind == "U" else y  # as intervals were in fit
        return super().score(X, labels, sample_weight)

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
        if hasattr(self, "final_estimator_"):
            raise UserError(
                "A model's folder holds no pickle, so it cannot hold final_estimator. Pickle this estimator; or "
                "pickle its final_estimator_, which needs scikit-learn alone."
            )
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
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _inputs(X: Any, origin: str, sparse_axes: np.ndarray | None) -> arrays.Inputs:
    return arrays.checked(X, origin) if sparse_axes is None else sparse.reduced(X, sparse_axes, origin)


def _images(estimator: SupportMatchingClassifier, encoding: ImageEncoding, inputs: arrays.Inputs) -> Encoded:
    images = arrays.as_images(inputs, "X")
    pictures.refuse_other_range(encoding, pictures.array_peaks(images, encoding), "X")
    return pictures.fit_array(images, encoding), []


def _has_names(X: Any) -> bool:
    """As scikit-learn sees it: numbers are no names."""
    return all(isinstance(name, str) for name in getattr(X, "columns", [0]))


def _table_of(estimator: SupportMatchingClassifier, inputs: arrays.Inputs) -> Table:
    settings = estimator.settings or {}
    conventions = Conventions(settings.get("data.decimal", ""), settings.get("data.day_first"))
    return replace(arrays.as_table(inputs, "X", estimator.model_.input_columns), conventions=conventions)


def _table(estimator: SupportMatchingClassifier, encoding: TableEncoding, inputs: arrays.Inputs) -> Encoded:
    reader = prediction.reader(estimator.model_, encoding)
    encoded = reader.encode(_table_of(estimator, inputs))
    reader.refuse_misfits(prediction.DEPENDS.format("accept"), estimator.accept)
    return encoded, reader.notices()


ENCODERS: dict[str, Callable[..., Encoded]] = {ImageEncoding.kind: _images, TableEncoding.kind: _table}


def _whole(X: Any, deployment: Any, name: str) -> Any:
    """Cross-validation cuts whatever is as long as X into folds, but leaves a tuple of one alone."""
    if isinstance(deployment, tuple) and len(deployment) == 1:
        return deployment[0]
    if deployment is not None and _length(deployment) == _length(X):
        callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
        if any(caller.startswith("sklearn.model_selection") for caller in callers):
            raise UserError(f"{name} is as long as X, so cross-validation would cut it too. Pass it as ({name},).")
    return deployment


def _length(rows: Any) -> int | None:
    return rows.shape[0] if sparse.is_sparse(rows) else len(rows) if isinstance(rows, Sized) else None

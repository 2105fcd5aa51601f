"""The estimator."""

import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self, cast

import flax.linen as nn
import numpy as np
import pyarrow as pa
from jaxtyping import Float, Int
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from asm_jax import assessment, experiment, validation
from asm_jax import final_estimator as final
from asm_jax.core.bags import Membership
from asm_jax.data import fingerprints
from asm_jax.data.batches import generator
from asm_jax.data.files.storage import replace_file
from asm_jax.data.files.table import Table
from asm_jax.data.kinds.tables import TableEncoding
from asm_jax.data.own import arrays, coding, sparse
from asm_jax.data.sets import UNKNOWN, Problem, Thinned
from asm_jax.errors import UserError
from asm_jax.estimator import arguments, batch
from asm_jax.estimator.batch import Batch
from asm_jax.evaluation import deployment_groups, scoring, suggestions
from asm_jax.methods import METHODS
from asm_jax.models.pretrained.embedding_cache import Embedder
from asm_jax.models.trained import TrainedModel, refuse_overwriting
from asm_jax.training.loop import Trainer

SUMMARY = "summary.json"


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
        threshold: With two classes, the probability from which ``classes_[1]`` is predicted.
        accept: Columns to predict from even if they are nothing like training's.
        random_state: The seed.

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns.
        summary_: What the command writes to ``metrics.json``: estimated accuracies, checks and notices.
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
        threshold: float | None = None,
        accept: Sequence[str] = (),
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.method = method
        self.settings = settings
        self.encoder = encoder
        self.final_estimator = final_estimator
        self.rates = rates
        self.threshold = threshold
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
        deployment = arguments.whole(X, X_deployment, "X_deployment")
        deployment_attribute = arguments.whole(X, deployment_attribute, "deployment_attribute")
        y_deployment = arguments.whole(X, y_deployment, "y_deployment")
        if y_deployment is not None and deployment is None:
            raise UserError("y_deployment needs X_deployment, the rows that it answers.")
        arrays.require_same_order(X, "X", y=y, attribute=attribute, sample_weight=sample_weight)
        arrays.require_same_order(y, "y", attribute=attribute)
        arrays.require_same_order(
            deployment, "X_deployment", deployment_attribute=deployment_attribute, y_deployment=y_deployment
        )
        deployment = X if deployment is None else deployment
        axes = sparse.projection(X, deployment) if sparse.is_wide(X) else None
        inputs, unlabelled = batch.checked(X, "X", axes), batch.checked(deployment, "X_deployment", axes)
        given = arrays.Given(inputs, y, attribute, unlabelled, deployment_attribute, sample_weight, y_deployment)
        overrides = dict(self.settings or {})
        config = arguments.config_of(self, inputs, overrides, bare_texts=arrays.is_texts(X))
        embed = Embedder(config.encoder.text)
        if METHODS[config.method].needs_deployment:
            if X_deployment is None:
                raise UserError(f"method={config.method} needs X_deployment: unlabelled rows from all groups.")
            if attribute is None:
                found = arrays.missing_attribute(config.data, given, embed) if arrays.column_names(inputs) else ""
                raise UserError(f"method={config.method} needs attribute: each labelled row's value. {found}".strip())
        dataset = arrays.dataset(config.data, given, embed)
        scoring.check_threshold(self.threshold, dataset.problem.groups.classes)
        hidden = experiment.hidden_labels(config, dataset)
        validation.check_fits_data(config, dataset, overrides)
        trainer = Trainer(config.seed)
        fitted = experiment.fit(config, dataset.problem, trainer, hidden)
        model = replace(fitted.model, input_columns=tuple(arrays.column_names(inputs)), sparse_axes=axes)
        self._adopt(model, named=hasattr(X, "columns"))
        self.summary_ = experiment.summarise(fitted, dataset, trainer)
        if membership := fitted.balance.posterior:
            self.deployment_groups_ = pa.concat_tables(deployment_groups.tables(membership, model.groups)).to_pandas()
            self.deployment_groups_.index = getattr(deployment, "axes", [self.deployment_groups_.index])[0]
            if self.final_estimator is not None:
                self._fit_final(given.tables(config.data), fitted.problem, membership, arguments.has_names(X))
        for check in fitted.checks:
            if not check.passed:
                warnings.warn(check.message, stacklevel=2)
        return self

    def _fit_final(self, tables: list[Table], problem: Problem, membership: Membership, named: bool) -> None:
        self._columns = columns = final.Columns.of(cast(TableEncoding, problem.encoding), tables, named)
        frames = list(map(columns.frame, tables, (problem.labelled.rows.source, problem.deployment.rows.source)))
        examples = final.examples(problem, membership, balanced=self.rates == "balanced")
        self.final_estimator_ = final.fit(self.final_estimator, columns, frames, examples, self.classes_)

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

    def _read(self, X: Any, weights: np.ndarray | None = None) -> Batch:
        check_is_fitted(self)
        scoring.check_threshold(self.threshold, self.model_.groups.classes)
        rows = batch.checked(X, "X", self.model_.sparse_axes)
        found = Batch.read(self.model_, rows, self.settings or {}, self.accept, weights)
        for notice in found.notices:
            warnings.warn(notice, stacklevel=3)
        return found

    def _for_final(self, rows: Batch) -> Any:
        assert rows.table
        return self._columns.as_given(self._columns.frame(rows.table, rows.encoded))

    def _probabilities(self, rows: Batch) -> Float[np.ndarray, "rows classes"]:
        if hasattr(self, "final_estimator_"):
            return self.final_estimator_.predict_proba(self._for_final(rows))
        probabilities = self.model_.probabilities(rows.encoded, self.rates).astype(float)
        return probabilities / probabilities.sum(1, keepdims=True)

    def _decisions(self, rows: Batch, probabilities: np.ndarray | None = None) -> Int[np.ndarray, " rows"]:
        if hasattr(self, "final_estimator_") and self.threshold is None:
            return (self.final_estimator_.predict(self._for_final(rows))[:, None] == self.classes_[None]).argmax(1)
        return scoring.decisions(self._probabilities(rows) if probabilities is None else probabilities, self.threshold)

    @available_if(lambda self: self.final_estimator is None or hasattr(self.final_estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> Float[np.ndarray, "rows classes"]:
        return self._probabilities(self._read(X))

    def predict(self, X: Any) -> np.ndarray:
        chosen = self._decisions(self._read(X))
        return self.classes_[chosen]

    def suggest(
        self, X: Any, rows: int = 100, *, attribute: Any = None, random_state: int | np.random.RandomState | None = 0
    ) -> suggestions.Suggested:
        """The positions in ``X`` of rows that are worth labelling, and their sampling weights for `evaluate`.

        ``attribute`` is any that is recorded for ``X``. Rows that have trained the model are not drawn.
        """
        arrays.require_same_order(X, "X", attribute=attribute)
        check_is_fitted(self)
        model, rng = self.model_, generator(arguments.seed_of(random_state), "suggest")
        pool = batch.checked(X, "X", model.sparse_axes)
        recorded = batch.attributes(model, attribute, len(pool))
        thinned = Thinned.of(len(pool), suggestions.candidates(model, rows), rng)
        kept = pool.take(thinned.positions) if isinstance(pool, Table) else pool[thinned.positions]
        encoded = Batch.read(model, kept, self.settings or {}, self.accept, remembers=True).encoded
        drawn = suggestions.suggest(model, encoded, rows, rng, recorded[thinned.positions], thinned)
        return drawn._replace(positions=thinned.positions[drawn.positions])

    def evaluate(self, X: Any, y: Any, attribute: Any = None, sample_weight: Any = None) -> dict[str, Any]:
        """The figures of ``test`` in ``metrics.json``. Rows without a class, or that trained it, are left out."""
        arrays.require_same_order(X, "X", y=y, attribute=attribute, sample_weight=sample_weight)
        weights = arrays.weights(sample_weight, arguments.length(X))
        rows, model, notices = self._read(X, weights), self.model_, list[str]()
        classes = arrays.one_column(y, len(rows.encoded), "y")
        probabilities = self._probabilities(rows) if hasattr(self, "predict_proba") else None
        outputs = scoring.Outputs(
            self._decisions(rows, probabilities),
            probabilities,
            coding.classes(model.groups, classes, classes.names[0]),
            batch.attributes(model, attribute, len(classes)),
            weights,
        )
        prints = fingerprints.of_rows(model.network.encoding, rows.encoded)
        found = assessment.scores(model, outputs, prints, batch.positions(X, len(prints)), "X", notices)
        for notice in notices:
            warnings.warn(notice, stacklevel=2)
        return found

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that have a class, however it is spelled. A new class counts as an error."""
        arrays.require_same_order(X, "X", y=y, sample_weight=sample_weight)
        predictions = self._decisions(self._read(X))
        labels, weights = arrays.one_column(y, len(predictions), "y"), arrays.weights(sample_weight, len(predictions))
        classes = coding.any_classes(self.model_.groups, labels, labels.names[0])
        if not (weights := (classes != UNKNOWN) * (1 if weights is None else weights)).any():
            raise UserError("No row of y has a class, so there is nothing to score.")
        return float(np.average(predictions == classes, weights=weights))

    def transform(self, X: Any) -> Float[np.ndarray, "rows z"]:
        """The representation z."""
        encoded = self._read(X).encoded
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
        refuse_overwriting(path := Path(folder).expanduser(), [SUMMARY])
        self.model_.save(path)
        replace_file(path / SUMMARY, json.dumps(self.summary_, indent=1).encode())

    @classmethod
    def load(
        cls,
        folder: str | PathLike[str],
        rates: str = "balanced",
        *,
        encoder: nn.Module | None = None,
        threshold: float | None = None,
    ) -> Self:
        """Open an exported model or a work directory. One that was trained with your own encoder needs it again."""
        estimator = cls(encoder=encoder, rates=rates, threshold=threshold)
        estimator._adopt(model := TrainedModel.load(path := Path(folder).expanduser(), encoder), named=False)
        places = path / SUMMARY, path / "metrics.json", *[path.parent / "metrics.json"] * (path.name == "model")
        saved: dict[str, Any] = next((json.loads(place.read_bytes()) for place in places if place.exists()), {})
        estimator.summary_ = {"oracle": model.oracle, "checks": [], "notices": []}
        estimator.summary_ |= dict.fromkeys(("deployment_shares", "estimated")) | saved
        return estimator

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

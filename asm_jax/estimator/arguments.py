"""Check the estimator's arguments, and turn them into a config."""

import traceback
from collections.abc import Sized
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from sklearn.utils import check_random_state

from asm_jax import config as configs
from asm_jax import final_estimator as final
from asm_jax import validation
from asm_jax.balancing.scheme import teaches_classes
from asm_jax.data.files.table import Table
from asm_jax.data.own import arrays, sparse
from asm_jax.errors import UserError
from asm_jax.models.trained import HEADS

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


def seed_of(random_state: int | np.random.RandomState | None) -> int:
    return int(
        random_state if isinstance(random_state, int | np.integer) else check_random_state(random_state).randint(2**31)
    )


def config_of(estimator: Any, inputs: arrays.Inputs, overrides: dict[str, Any], bare_texts: bool) -> ConfigDict:
    if clash := {"seed", "method", "encoder.module", *COMMAND_SETTINGS} & set(overrides):
        raise UserError(f"{clash.pop()} cannot be in settings: it is an argument here, or is for the command.")
    side = 0 if isinstance(inputs, Table) or inputs.ndim == 2 else max(inputs.shape[1:3])
    arguments = {
        "method": estimator.method,
        "seed": seed_of(estimator.random_state),
        "encoder.module": estimator.encoder,
    }
    arguments |= {"data.text": arrays.TEXTS} if bare_texts else {}
    config = validation.configured(configs.load("images" if side else "table"), arguments | overrides, side)
    knows_groups = config.method == "asm" and teaches_classes(config)
    if estimator.rates not in (choices := list(HEADS) if knows_groups else ["balanced"]):
        raise UserError(
            f"rates is {estimator.rates!r}; with this method and these settings, choose {' or '.join(choices)}."
        )
    if estimator.final_estimator is not None:
        final.check(estimator.final_estimator)
        if estimator.threshold is not None and not hasattr(estimator.final_estimator, "predict_proba"):
            raise UserError("threshold needs probabilities, and this final_estimator has no predict_proba.")
        if side or not knows_groups:
            raise UserError(
                "final_estimator needs a table or texts, and the default method and balancing. "
                "For images, train on deployment_groups_ yourself."
            )
    return config


def whole(X: Any, deployment: Any, name: str) -> Any:
    """Cross-validation cuts whatever is as long as X into folds, but leaves a tuple of one alone."""
    if isinstance(deployment, tuple) and len(deployment) == 1:
        return deployment[0]
    if deployment is not None and length(deployment) == length(X):
        callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
        if any(caller.startswith("sklearn.model_selection") for caller in callers):
            raise UserError(f"{name} is as long as X, so cross-validation would cut it too. Pass it as ({name},).")
    return deployment


def length(rows: Any) -> int | None:
    return rows.shape[0] if sparse.is_sparse(rows) else len(rows) if isinstance(rows, Sized) else None


def has_names(X: Any) -> bool:
    """As scikit-learn sees it: numbers are no names."""
    return all(isinstance(name, str) for name in getattr(X, "columns", [0]))

"""Score a model's outputs on labelled rows that did not train it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from asm_jax.data import fingerprints
from asm_jax.data.names import some
from asm_jax.data.sets import UNKNOWN, Dataset, Groups, LabelledSet, Problem
from asm_jax.errors import UserError
from asm_jax.evaluation import metrics
from asm_jax.models.trained import TrainedModel

THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


def check_threshold(threshold: float | None, classes: tuple[Any, ...]) -> None:
    if threshold is None:
        return
    if len(classes) != 2:
        raise UserError(f"A threshold needs two classes, and this model has {len(classes)}: {some(classes)}.")
    if isinstance(threshold, str) or not 0 <= threshold <= 1:
        raise UserError(f"The threshold is {threshold!r}, but must be a probability from 0 to 1.")


def decisions(
    probabilities: Float[np.ndarray, "rows classes"], threshold: float | None = None
) -> Int[np.ndarray, " rows"]:
    """The likeliest class; or the second of two, wherever its probability reaches the threshold."""
    return probabilities.argmax(1) if threshold is None else (probabilities[:, 1] >= threshold).astype(int)


@dataclass(frozen=True)
class Outputs:
    """What a model made of some rows, beside the truth."""

    predictions: Int[np.ndarray, " rows"]
    probabilities: Float[np.ndarray, "rows classes"] | None
    classes: Int[np.ndarray, " rows"]
    attributes: Int[np.ndarray, " rows"]
    weights: Float[np.ndarray, " rows"] | None = None

    @classmethod
    def joined(cls, parts: Sequence["Outputs"]) -> "Outputs":
        filled = [name for name, one in vars(parts[0]).items() if one is not None]
        fields: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in filled}
        return replace(parts[0], **fields)

    def subset(self, chosen: Bool[np.ndarray, " rows"]) -> "Outputs":
        fields: dict[str, Any] = {name: one[chosen] for name, one in vars(self).items() if one is not None}
        return replace(self, **fields)

    def scores(self, groups: Groups, missing: Bool[np.ndarray, "attributes classes"] | None) -> dict[str, Any]:
        """The ``test`` of ``metrics.json``."""
        found = metrics.evaluate(self.predictions, self.classes, self.attributes, groups, missing, self.weights)
        graded = self.probabilities
        found["auc"], found["intervals"]["auc"] = (
            metrics.NO_FIGURE if graded is None else metrics.auc(graded, self.classes, self.weights)
        )
        two = graded is not None and len(groups.classes) == 2
        return found | {"thresholds": [self._at(threshold) for threshold in THRESHOLDS] if two else None}

    def _at(self, threshold: float) -> dict[str, float | None]:
        assert self.probabilities is not None
        weights = np.ones(len(self.classes)) if self.weights is None else self.weights
        predictions = decisions(self.probabilities, threshold)
        right, known = predictions == self.classes, self.attributes != UNKNOWN
        hits, totals = (
            np.bincount((2 * self.attributes + self.classes)[known], one[known]) for one in (weights * right, weights)
        )
        by_group = hits[totals > 0] / totals[totals > 0]

        def accuracy(chosen: Bool[np.ndarray, " rows"]) -> float | None:
            return float(weights @ (right & chosen) / (weights @ chosen)) if chosen.any() else None

        return {
            "threshold": threshold,
            "predicted": float(np.average(predictions, weights=weights)),
            "precision": accuracy(predictions == 1),
            "tpr": accuracy(self.classes == 1),
            "tnr": accuracy(self.classes == 0),
            "accuracy": float(np.average(right, weights=weights)),
            "group_mean_accuracy": float(by_group.mean()) if by_group.size else None,
            "worst_group_accuracy": float(by_group.min()) if by_group.size else None,
        }


def score(model: TrainedModel, test: LabelledSet, problem: Problem) -> dict[str, Any]:
    probabilities = model.probabilities(test.rows)
    outputs = Outputs(decisions(probabilities), probabilities, test.classes, test.attributes, test.weights)
    return outputs.scores(problem.groups, problem.missing)


def left_out(trained: Bool[np.ndarray, " rows"], origin: str, exact: bool = True) -> str:
    rows = f"{trained.sum():,} of the {len(trained):,} labelled rows of {origin}"
    if exact:
        return f"{rows} have the inputs of rows that trained the model, and are not scored."
    return (
        f"{rows} may have trained the model, and are not scored. That is more than chance explains, though an exported "
        f"model mistakes one new row in {fingerprints.SLOTS_A_ROW} for a trained one."
    )


def without_trained_rows(dataset: Dataset, oracle: bool = False) -> Dataset:
    """The test set loses any rows that are labelled or answered ones too."""
    if not (test := dataset.test):
        return dataset
    problem = dataset.problem
    prints = fingerprints.of_rows(problem.encoding, test.rows)
    trained = fingerprints.TrainedRows.of(problem, oracle).among(prints, test.rows.index)
    if not trained.any():
        return dataset
    notices = *dataset.notices, left_out(trained, "the test set")
    return replace(dataset, test=test.subset(~trained) or None, notices=notices)

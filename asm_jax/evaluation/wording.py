"""What the scores are called, in the terminal and on a page alike."""

from collections.abc import Sequence
from typing import Any

from asm_jax.data.sets import Naming
from asm_jax.evaluation.intervals import Interval

SUMMARY = {
    "accuracy": "All rows",
    "group_mean_accuracy": "Mean of the groups",
    "robust_accuracy": "Worst attribute value",
    "worst_group_accuracy": "Worst group",
    "auc": "AUC",
}

Line = tuple[str, float | None, Interval | None]


def headings(naming: Naming) -> tuple[str, str]:
    """Over the attribute's values and the classes: the user's own columns, since values such as Yes say nothing."""
    attribute, label = "/".join(naming.attributes), "Class" if naming.label == Naming.label else naming.label
    return "Attribute" if naming.attributes == Naming.attributes else attribute, label


def basis(results: dict[str, Any], classes: Sequence[Any]) -> str:
    """What an evaluation stands on."""
    weighted = ", weighted to stand for the rows that they were drawn from" * results["weighted"]
    rates = " Probabilities use the deployment set's rates." * (results["rates"] == "deployment")
    threshold = results["threshold"]
    rule = "" if threshold is None else f" {classes[1]} is predicted from a probability of {threshold:g}."
    return f"Measured on {results['test']['rows']:,} rows of {results['evaluated']}{weighted}.{rates}{rule}"


def summary(test: dict[str, Any]) -> list[Line]:
    return [(name, test[key], test["intervals"][key]) for key, name in SUMMARY.items() if key in test]


def fairness(test: dict[str, Any], classes: Sequence[Any]) -> list[Line]:
    """Each compares the attribute's values. There are none if only one value has rows."""
    if len(classes) == 2:
        rates = {
            "pr": f"share predicted {classes[1]}",
            "tpr": f"accuracy on {classes[1]}",
            "tnr": f"accuracy on {classes[0]}",
        }
    else:
        rates = {"pr": "a class's share of predictions", "tpr": "true positive rate", "tnr": "true negative rate"}
    return [
        (f"{name} in {rate}", test[key][kind], test["intervals"][key][kind])
        for key, rate in rates.items()
        for kind, name in (("min_ratio", "Lowest ratio"), ("max_difference", "Largest gap"))
        if test[key][kind] is not None
    ]


def thresholds(classes: Sequence[Any]) -> tuple[str, dict[str, str]]:
    """The table's title, and its columns' names by key."""
    return f"If {classes[1]} is predicted from another probability (--threshold)", {
        "predicted": f"predicted {classes[1]}",
        "precision": "right among those",
        "tpr": f"accuracy on {classes[1]}",
        "tnr": f"accuracy on {classes[0]}",
        "accuracy": "all rows",
        "group_mean_accuracy": "mean of groups",
        "worst_group_accuracy": "worst group",
    }

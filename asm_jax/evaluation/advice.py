"""A run's verdict, and what its user should do next."""

from collections.abc import Sequence
from typing import Any

from asm_jax.evaluation import estimates

SHOWN_GROUPS = 16
MEASURE = "Label about 100 deployment rows, chosen by suggest, and measure the model on them with evaluate."
NEXT_STEPS = {
    "solvable": "Label about 100 deployment rows, chosen by suggest, and train again with them as answers.",
    "better_than_chance": "Check the labels, and add inputs that tell more about the class.",
    "same_meaning": f"Check the labels of that attribute value. {MEASURE}",
    "no_drift": f"Check that both sets were made in the same way, with the same units. {MEASURE}",
    "groups_found": f"Check that the deployment set holds the missing groups, or add rows to it. {MEASURE}",
}
"""For failed checks, the gravest first."""
COMMANDS = {
    "suggest": "python -m asm_jax.suggest --model=DIR --input=DEPLOYMENT --rows=100 --output=to_label.csv",
    "evaluate": "python -m asm_jax.evaluate --model=DIR --input=to_label.csv",
    "as answers": "python -m asm_jax.train ... --config.data.answers=to_label.csv",
    "predict": "python -m asm_jax.predict --model=DIR --input=NEW --output=predictions.csv",
}


def commands(next_step: str) -> list[str]:
    return [command for words, command in COMMANDS.items() if words in next_step]


def most_telling_first(groups: Sequence[dict[str, Any]]) -> list[int]:
    """Positions. Of too many to show, missing groups come first, and the weakest first among equals."""
    if len(groups) <= SHOWN_GROUPS:
        return list(range(len(groups)))
    return sorted(
        range(len(groups)), key=lambda at: (not groups[at]["missing_from_train"], groups[at]["accuracy"] or 0)
    )


def verdict(estimated: dict[str, Any], checks: Sequence[dict[str, Any]], test: dict[str, Any] | None) -> dict[str, str]:
    failed = [check["name"] for check in checks if not check["passed"]]
    tested = test is not None and _covers_missing_groups(test)
    said = _accuracy_of(test, "On the test set") if test and tested else _estimate_in_words(estimated)
    if failed:
        count = f"{len(failed)} checks" if len(failed) > 1 else "a check"
        step = next((step for name, step in NEXT_STEPS.items() if name in failed), MEASURE)
        if tested:
            return {
                "verdict": f"{said} But {count} failed.",
                "next_step": "Read the failed checks. If the test set is like the deployment set, believe it.",
            }
        return {"verdict": f"Do not rely on this model yet: {count} failed. {said}", "next_step": step}
    settled = tested or estimated["basis"] == estimates.MEASURED
    return {"verdict": said, "next_step": "If that is good enough, use predict on new rows." if settled else MEASURE}


def _covers_missing_groups(test: dict[str, Any]) -> bool:
    counts = [group["count"] for group in test["groups"] if group["missing_from_train"]]
    return test["group_mean_accuracy"] is not None and all(counts)


def _accuracy_of(figures: dict[str, Any], opening: str) -> str:
    low, high = figures["intervals"]["worst_group_accuracy"]
    return (
        f"{opening}, the mean accuracy of the groups is {figures['group_mean_accuracy']:.2f}, and the worst group's is "
        f"{figures['worst_group_accuracy']:.2f} ({low:.2f} to {high:.2f})."
    )


def _estimate_in_words(estimated: dict[str, Any]) -> str:
    if estimated["basis"] == estimates.MEASURED:
        return _accuracy_of(estimated, "On held-out labelled rows")
    pairs = list(zip(estimated["groups"], estimated["ordinary"]["groups"], strict=True))
    unknown = sum(own["basis"] == estimates.UNKNOWABLE for own, _ in pairs)
    rest = f"The accuracy on {unknown} of the {len(pairs)} groups cannot be told without labels." * bool(unknown)
    if not (inferred := [pair for pair in pairs if pair[0]["basis"] == estimates.INFERRED]):
        return rest
    own, plain = min(inferred, key=lambda pair: pair[0]["accuracy"])
    weakest = f", the weakest of {len(inferred)} groups that could not be measured," * (len(inferred) > 1)
    return (
        f"The accuracy on {own['attribute']}:{own['class']}{weakest} is probably {own['interval'][0]:.2f} to "
        f"{own['interval'][1]:.2f}, where ordinary training would get about {plain['accuracy']:.2f}. That is inferred, "
        f"not measured. {rest}"
    ).strip()

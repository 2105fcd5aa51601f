"""A run's verdict, and what its user should do next."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from asm_jax.evaluation import estimates

SHOWN_GROUPS = 16
TELLING_WIDTH = 0.2
"""A test set whose interval for the mean of the groups is wider does not settle the verdict."""
SUGGEST = "python -m asm_jax.suggest --model=DIR --input=UNLABELLED --rows=100 --output=SHEET.csv"


class Step(NamedTuple):
    words: str
    commands: tuple[str, ...] = ()

    def after(self, words: str) -> "Step":
        return Step(f"{words} {self.words}", self.commands)


MEASURE = Step(
    "Label about 100 unlabelled rows, chosen by suggest, and measure the model on them with evaluate.",
    (SUGGEST, "python -m asm_jax.evaluate --model=DIR --input=SHEET.csv"),
)
PREDICT = Step(
    "If that is good enough, use predict on new rows.",
    ("python -m asm_jax.predict --model=DIR --input=NEW --output=predictions.csv",),
)
REMEDIES = {
    "solvable": Step(
        "Label about 100 deployment rows, chosen by suggest, and train again with them as answers.",
        (SUGGEST, "python -m asm_jax.train ... --config.data.answers=SHEET.csv"),
    ),
    "better_than_chance": Step("Check the labels, and add inputs that tell more about the class."),
    "same_meaning": MEASURE.after("Check the labels of that attribute value."),
    "no_drift": MEASURE.after("Check that both sets were made in the same way, with the same units."),
    "groups_found": MEASURE.after("Check that the deployment set holds the missing groups, or add rows to it."),
}
"""For failed checks, the gravest first."""


def most_telling_first(groups: Sequence[dict[str, Any]]) -> list[int]:
    """Positions. Of too many to show, missing groups come first, and the weakest first among equals."""
    if len(groups) <= SHOWN_GROUPS:
        return list(range(len(groups)))
    return sorted(
        range(len(groups)), key=lambda at: (not groups[at]["missing_from_train"], groups[at]["accuracy"] or 0)
    )


def verdict(estimated: dict[str, Any], checks: Sequence[dict[str, Any]], test: dict[str, Any] | None) -> dict[str, Any]:
    failed = [check["name"] for check in checks if not check["passed"]]
    count = f"{len(failed)} checks" if len(failed) > 1 else "a check"
    if test and _is_telling(test):
        words, step = _accuracy_of(test, "On the test set"), PREDICT
        if failed:
            words, step = (
                f"{words} But {count} failed.",
                Step("Make sure that the test set is like the deployment set."),
            )
    elif failed:
        words = f"Do not rely on this model yet: {count} failed. {_estimate_in_words(estimated)}"
        step = next((step for name, step in REMEDIES.items() if name in failed), MEASURE)
    else:
        words, step = _estimate_in_words(estimated), MEASURE
        if estimated["basis"] == estimates.MEASURED and any(check["name"] == "no_drift" for check in checks):
            step = PREDICT
        elif estimated["basis"] == estimates.MEASURED:
            words += " This method does not check whether the deployment set is like them."
    return {"verdict": words, "settled": step is PREDICT, "next_step": step.words, "next_commands": list(step.commands)}


def _is_telling(test: dict[str, Any]) -> bool:
    interval = test["intervals"]["group_mean_accuracy"]
    covered = all(group["count"] for group in test["groups"] if group["missing_from_train"])
    return covered and interval is not None and interval[1] - interval[0] < TELLING_WIDTH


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

"""A model's scores on labelled rows."""

from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.text import Text

from asm_jax.data.sets import Naming
from asm_jax.evaluation import wording
from asm_jax.progress import printable
from asm_jax.terminal.tables import MAX_ROWS, figure, show_table


def _span(interval: Sequence[float] | None) -> str:
    return "{:.3f} to {:.3f}".format(*interval) if interval else ""


def _show_groups(console: Console, title: str, groups: list[dict[str, Any]], naming: Naming) -> None:
    if len(groups) > MAX_ROWS:
        groups = sorted(groups, key=lambda group: 2 if group["accuracy"] is None else group["accuracy"])
    rows = [
        [
            group["attribute"],
            group["class"],
            f"{group['count']:,}",
            figure(group["accuracy"]),
            _span(group["interval"]),
            Text("missing from training" if group["missing_from_train"] else "", "red"),
        ]
        for group in groups
    ]
    show_table(console, title, [*wording.headings(naming), "rows", "accuracy", "95% interval", ""], rows)


def show_scores(console: Console, test: dict[str, Any], naming: Naming, oracle: str) -> None:
    _show_groups(console, f"Test results{oracle}", test["groups"], naming)
    names = {"accuracy": "accuracy", "robust_accuracy": "worst attribute value", "worst_group_accuracy": "worst group"}
    spans = {key: f" ({_span(interval)})" if (interval := test["intervals"][key]) else "" for key in names}
    console.print(
        ", ".join(f"{name} {figure(test[key])}{spans[key]}" for key, name in names.items()) + oracle, soft_wrap=True
    )


def show_evaluation(results: dict[str, Any], classes: Sequence[Any], naming: Naming) -> None:
    console, test = Console(highlight=False), results["test"]
    if not console.is_terminal:
        console.width = 200
    oracle = " (oracle: hidden labels were used)" * results["oracle"]
    console.print(Text(printable(wording.basis(results, classes))), soft_wrap=True)
    _show_groups(console, f"Groups{oracle}", test["groups"], naming)
    figures = wording.summary(test) + wording.fairness(test, classes)
    rows = [[name, figure(value), _span(interval)] for name, value, interval in figures]
    show_table(console, f"Overall{oracle}", ["", "figure", "95% interval"], rows)
    if test["thresholds"]:
        title, columns = wording.thresholds(classes)
        rows = [[f"{row['threshold']:g}", *(figure(row[key]) for key in columns)] for row in test["thresholds"]]
        show_table(console, printable(title), ["threshold", *columns.values()], rows)

"""A model's scores on labelled rows."""

from typing import Any

from rich.console import Console
from rich.text import Text

from asm_jax.terminal.tables import MAX_ROWS, figure, show_table


def show_scores(console: Console, test: dict[str, Any], oracle: str) -> None:
    groups = test["groups"]
    if len(groups) > MAX_ROWS:
        groups = sorted(groups, key=lambda group: 2 if group["accuracy"] is None else group["accuracy"])
    rows = [
        [
            group["attribute"],
            group["class"],
            f"{group['count']:,}",
            figure(group["accuracy"]),
            "{:.3f} to {:.3f}".format(*group["interval"]) if group["interval"] else "",
            Text("missing from training" if group["missing_from_train"] else "", "red"),
        ]
        for group in groups
    ]
    show_table(console, f"Test results{oracle}", ["attribute", "class", "rows", "accuracy", "95% interval", ""], rows)
    console.print(
        f"accuracy {figure(test['accuracy'])}, robust {figure(test['robust_accuracy'])}, "
        f"worst group {figure(test['worst_group_accuracy'])}{oracle}"
    )

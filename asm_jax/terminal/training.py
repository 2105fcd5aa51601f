"""What the training command prints: the groups first, and the results last."""

from typing import Any

import numpy as np
from rich.console import Console
from rich.text import Text

from asm_jax.data.sets import Naming, Problem
from asm_jax.evaluation import advice, wording
from asm_jax.progress import printable
from asm_jax.terminal.scores import show_scores
from asm_jax.terminal.tables import show_table

MAX_COLUMNS = 8


def show_groups(console: Console, problem: Problem) -> None:
    groups, counts = problem.groups, problem.groups.count(problem.labelled)

    def cell(attribute: int, label: int) -> Text:
        if not groups.possible[attribute, label]:
            return Text("cannot exist", "dim")
        return Text(f"{counts[attribute, label]:,}") if counts[attribute, label] else Text("MISSING", "bold red")

    title = f"{len(problem.labelled):,} labelled rows, and {problem.deployment_count:,} deployment rows"
    of_values, of_classes = wording.headings(problem.naming)
    if len(groups.attributes) <= MAX_COLUMNS:
        rows = [[label, *(cell(a, y) for a in range(len(counts)))] for y, label in enumerate(groups.classes)]
        show_table(console, title, [f"{of_classes} by {of_values}", *groups.attributes], rows)
    else:
        rows = [[groups.attributes[a], groups.classes[y], cell(a, y)] for a, y in np.ndindex(counts.shape)]
        show_table(
            console, title, [of_values, of_classes, "rows"], [rows[g] for g in np.argsort(counts, None, stable=True)]
        )


def show_results(console: Console, results: dict[str, Any], naming: Naming) -> None:
    oracle = " (oracle: hidden labels were used)" if results["oracle"] else ""
    for check in results["checks"]:
        mark = Text("ok   ", "green") if check["passed"] else Text("CHECK", "bold red")
        console.print(mark, printable(check["message"]), markup=False, emoji=False, soft_wrap=True)
    estimated = results["estimated"]
    _show_estimates(console, estimated, oracle)
    if results["test"]:
        show_scores(console, results["test"], naming, oracle)
    console.print(Text(f"\n{printable(estimated['verdict'])}{oracle}", "bold"), soft_wrap=True)
    console.print(Text(f"Next: {estimated['next_step']}"), soft_wrap=True)
    for command in estimated["next_commands"]:
        console.print(Text(f"  {command}"), soft_wrap=True)


def _show_estimates(console: Console, estimated: dict[str, Any], oracle: str) -> None:
    def ranged(value: float | None, interval: Any) -> str:
        return "?" if value is None else f"{value:.2f} ({interval[0]:.2f}-{interval[1]:.2f})"

    def plain(value: float | None) -> str:
        return "?" if value is None else f"{value:.2f}"

    order, rows = advice.most_telling_first(estimated["groups"]), []
    for position in order[: advice.SHOWN_GROUPS]:
        group, ordinary = estimated["groups"][position], estimated["ordinary"]["groups"][position]
        name = Text(printable(f"{group['attribute']}:{group['class']}"), "red" * group["missing_from_train"])
        share, accuracy = ranged(group["share"], group["share_interval"]), ranged(group["accuracy"], group["interval"])
        rows.append([name, share, accuracy, group["basis"], plain(ordinary["accuracy"])])
    for (label, value, interval), (_, other, _) in zip(
        wording.summary(estimated), wording.summary(estimated["ordinary"]), strict=True
    ):
        rows.append([label, "", ranged(value, interval), "", plain(other)])
    some = f", for {advice.SHOWN_GROUPS} of {len(order)} groups" * (len(order) > advice.SHOWN_GROUPS)
    header = ["group", "share", "accuracy", "", "ordinary"]
    show_table(console, f"Estimated for the deployment set{some}{oracle}", header, rows)

"""What the training command prints: the groups first, and the results last."""

from typing import Any

import numpy as np
from rich.console import Console
from rich.text import Text

from asm_jax.data.sets import Problem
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

    title = f"{len(problem.labelled):,} labelled rows, and {len(problem.deployment):,} deployment rows"
    if len(groups.attributes) <= MAX_COLUMNS:
        rows = [[label, *(cell(a, y) for a in range(len(counts)))] for y, label in enumerate(groups.classes)]
        show_table(console, title, ["class", *groups.attributes], rows)
    else:
        rows = [[groups.attributes[a], groups.classes[y], cell(a, y)] for a, y in np.ndindex(counts.shape)]
        show_table(
            console, title, ["attribute", "class", "rows"], [rows[g] for g in np.argsort(counts, None, stable=True)]
        )


def show_results(console: Console, results: dict[str, Any]) -> None:
    oracle = " (oracle: hidden labels were used)" if results["oracle"] else ""
    for check in results["checks"]:
        mark = Text("ok   ", "green") if check["passed"] else Text("CHECK", "bold red")
        console.print(mark, printable(check["message"]), markup=False, emoji=False, soft_wrap=True)
    if shares := results["deployment_shares"]:
        rows = [[group["attribute"], group["class"], f"{group['share']:.3f}"] for group in shares]
        show_table(console, f"Groups in the deployment set{oracle}", ["attribute", "class", "estimated share"], rows)
    if results["test"]:
        show_scores(console, results["test"], oracle)

"""Do a run's ranges hold the truth, and do its checks tell a bad run from a good one?"""

from typing import Any

import numpy as np
import pandas as pd

from asm_jax.data.sets import Dataset
from asm_jax.experiment import Fit
from benchmarks.scenarios import sets
from benchmarks.suite.references import FEWEST_ROWS

BEHIND, NEAR_CHANCE = 0.02, 0.05


def ranges(fitted: Fit, dataset: Dataset) -> list[dict[str, Any]]:
    """Each group's estimate beside its truth, which is found on the deployment and test rows together."""
    (_, hidden, test), groups = sets(dataset), dataset.problem.groups
    right = sum(
        np.bincount(groups.of(rows), fitted.model.probabilities(rows.rows).argmax(1) == rows.classes, len(groups))
        for rows in (hidden, test)
    )
    deployed, tested = (groups.count(rows).ravel() for rows in (hidden, test))
    return [
        estimate | {"truth": right[at] / (deployed[at] + tested[at]), "true_share": deployed[at] / len(hidden)}
        for at, estimate in zip(np.flatnonzero(groups.possible), fitted.estimated["groups"], strict=True)
        if tested[at] >= FEWEST_ROWS
    ]


def by_part(runs: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame([{"part": part, **_summary(own)} for part, own in runs.groupby("part", sort=False)])


def _summary(runs: pd.DataFrame) -> dict[str, Any]:
    groups = pd.DataFrame([group for found in runs.ranges for group in found])
    missing, measured = groups[groups.missing_from_train], groups[groups.basis == "measured"]

    def held(rows: pd.DataFrame, truth: str = "truth", interval: str = "interval") -> float:
        inside = [low - 1e-9 <= value <= high + 1e-9 for value, (low, high) in rows[[truth, interval]].to_numpy()]
        return pd.Series(inside, dtype=float).mean()

    bad = (runs.group_mean < runs.floor - BEHIND) | (runs.group_mean < 1 / runs.classes + NEAR_CHANCE)
    flagged = runs.failed_checks != ""
    return {
        "missing_groups": len(missing),
        "accuracy_held": held(missing),
        "median_width": missing.interval.map(np.ptp).median(),
        "share_held": held(missing, "true_share", "share_interval"),
        "measured_held": held(measured),
        "bad_runs": f"{(bad & flagged).sum()} of {bad.sum()}",
        "good_runs": f"{(~bad & flagged).sum()} of {(~bad).sum()}",
    }

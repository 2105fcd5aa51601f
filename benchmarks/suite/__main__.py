"""Run the suite, and print one summary. Floors, ceilings and finished runs are kept, and not computed again.

python -m benchmarks.suite [development aside stress few_labels spoiled] [--variant 'no adversary'] [--publish]
"""

import argparse
import functools
import itertools
import json
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from asm_jax import experiment
from asm_jax.command import keep_compiled_code
from asm_jax.data.sets import Dataset
from asm_jax.training.loop import Trainer
from asm_jax.workdir.folder import write_json
from benchmarks import measure, results
from benchmarks.scenarios import Scenario
from benchmarks.suite import honesty
from benchmarks.suite.problems import PARTS
from benchmarks.suite.references import accuracies, floor_and_ceiling

VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "no adversary": {"loss.adversarial": 0.0},
    "no further rounds": {"likelihood.rounds": 0},
    "no contrast": {"likelihood.contrast": False},
    "no neighbours": {"likelihood.neighbours": False},
    "no pseudo-labels": {"likelihood.pseudo_labels": False},
    "erm": {"method": "erm"},
}
KEYS = ["part", "variant", "problem"]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["development", "aside"], help=f"of: {', '.join(PARTS)}")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--variant", choices=VARIANTS, default="default")
    parser.add_argument("--only", type=re.compile, default="", help="a regular expression for the problem")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks/suite"))
    parser.add_argument("--publish", action="store_true", help="put the rows in benchmarks/results/suite.csv")
    flags = parser.parse_args(arguments)
    if unknown := set(flags.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}; choose from {', '.join(PARTS)}")
    chosen = [(part, name) for part in flags.parts for name in PARTS[part] if flags.only.search(name)]
    if not chosen or flags.seeds < 1:
        parser.error("there is nothing to run")
    keep_compiled_code()
    records = []
    for (part, name), seed in itertools.product(chosen, range(flags.seeds)):
        record = _run(flags.out / name, PARTS[part][name], flags.variant, seed)
        print(name, seed, *(f"{key} {record[key]:.3f}" for key in ("floor", "group_mean", "ceiling")), flush=True)
        records.append({"part": part, "variant": flags.variant, "problem": name, **record})
    runs = pd.DataFrame(records)
    problems, candour = by_problem(runs.drop(columns=["ranges", "classes"])), honesty.by_part(runs)
    if flags.publish:
        results.merge("suite", problems, KEYS)
        if flags.variant == "default" and not flags.only.pattern:
            results.merge("honesty", candour, ["part"])
    print(*map(results.markdown, (problems, by_part(problems), candour)), sep="\n")


def _run(folder: Path, scenario: Scenario, variant: str, seed: int) -> dict[str, Any]:
    config = measure.configured(scenario, VARIANTS[variant], seed)
    dataset = functools.cache(lambda: scenario.load(config))
    settings = measure.resolved(scenario, VARIANTS[variant])
    references = _kept(folder / f"references {seed}.json", {}, lambda: floor_and_ceiling(dataset(), config))
    return references | _kept(folder / f"{variant} {seed}.json", settings, lambda: _score(dataset(), config))


def _kept(path: Path, settings: dict[str, str], compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    if path.exists() and (saved := json.loads(path.read_text())).pop("config") == settings:
        return saved
    record = compute()
    write_json(path, record | {"config": settings})
    return record


def _score(dataset: Dataset, config: ConfigDict) -> dict[str, Any]:
    problem, test, started = dataset.problem, dataset.test, time.perf_counter()
    assert test
    fitted = experiment.fit(config, problem, Trainer(config.seed))
    seconds = time.perf_counter() - started
    by_group = pd.DataFrame(accuracies(fitted.model.probabilities(test.rows).argmax(1), test, problem.groups))
    return {
        "group_mean": float(np.nanmean(by_group)),
        "worst_group": float(np.nanmin(by_group)),
        # With two classes, the larger of the gaps in TPR and in TNR.
        "rate_gap": float((by_group.max() - by_group.min()).max()),
        "failed_checks": " ".join(check.name for check in fitted.checks if not check.passed),
        "seconds": seconds,
        "classes": len(problem.groups.classes),
        "ranges": honesty.ranges(fitted, dataset),
    }


def by_problem(runs: pd.DataFrame) -> pd.DataFrame:
    seeds = runs.groupby(KEYS, sort=False)
    means = seeds.mean(numeric_only=True)
    return means.assign(
        seconds=means.seconds.round().astype(int),
        seeds=seeds.size(),
        failed_checks=seeds.failed_checks.agg(results.tally),
    ).reset_index()


def by_part(problems: pd.DataFrame) -> pd.DataFrame:
    leads = problems.assign(under=problems.ceiling - problems.group_mean, over=problems.group_mean - problems.floor)
    summary = leads.groupby(KEYS[:2], sort=False).agg(
        problems=("problem", "size"),
        under_ceiling=("under", "mean"),
        over_floor=("over", "mean"),
        least_over_floor=("over", "min"),
        worst_group=("worst_group", "mean"),
        rate_gap=("rate_gap", "mean"),
    )
    return summary.reset_index()


if __name__ == "__main__":
    main()

"""Train the published recipes in full, and print their results beside the authors'. Stopped runs resume.

python -m benchmarks.recipes [--seeds 3] [--jobs 6] [cmnist:paper/oracle adult:paper/ranking ...]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.studies import PUBLISHED

RECIPES = (
    *("cmnist:paper/ranking", "cmnist:paper/oracle"),
    *("adult:paper/ranking", "adult:paper/oracle"),
    *("acs:paper/none", "acs:paper/oracle"),
)
"""A config, and its balancing."""
COLUMNS = "recipe", "balancing", "robust accuracy", "the authors'", "each seed", "accuracy", "worst group", "clustering"


def trained(recipe: str, seed: int, out: Path) -> dict[str, Any] | None:
    """The run's metrics, or None if it failed."""
    config, _, balancing = recipe.partition("/")
    folder = out / f"{config.replace(':', '-')}-{balancing}-{seed}"
    if not (metrics := folder / "metrics.json").exists():
        flags = f"--config={config}", f"--config.balancing={balancing}", f"--config.seed={seed}", f"--workdir={folder}"
        shared_card = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} | os.environ
        subprocess.run([sys.executable, "-m", "asm_jax.train", *flags], env=shared_card, stdout=subprocess.DEVNULL)
    return json.loads(metrics.read_bytes()) if metrics.exists() else None


def row(recipe: str, runs: list[dict[str, Any]]) -> list[str]:
    config, _, balancing = recipe.partition("/")
    theirs = PUBLISHED.get(config.partition(":")[0], {}).get(balancing)
    robust, accuracy, worst = (
        [run["test"][name] for run in runs] for name in ("robust_accuracy", "accuracy", "worst_group_accuracy")
    )
    clustering = [run["clustering_accuracy"] for run in runs if "clustering_accuracy" in run and not run["oracle"]]

    def mean(values: list[float]) -> str:
        return f"{statistics.mean(values):.3f}" if values else ""

    each = ", ".join(f"{value:.3f}" for value in robust)
    return [f"`{config}`", balancing, mean(robust), f"{theirs or ''}", each, *map(mean, (accuracy, worst, clustering))]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recipes", nargs="*", default=RECIPES, metavar="CONFIG/BALANCING")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    parser.add_argument("--out", type=Path, default=Path("runs/recipes"))
    flags = parser.parse_args(arguments)
    with ThreadPoolExecutor(flags.jobs) as pool:
        started = {
            recipe: [pool.submit(trained, recipe, seed, flags.out) for seed in range(flags.seeds)]
            for recipe in flags.recipes
        }
    runs = {recipe: [future.result() for future in futures] for recipe, futures in started.items()}
    rows = [row(recipe, [run for run in own if run]) for recipe, own in runs.items()]
    for cells in (COLUMNS, ["---"] * len(COLUMNS), *rows):
        print(f"| {' | '.join(cells)} |")
    if failed := [recipe for recipe, own in runs.items() if not all(own)]:
        sys.exit(f"Some runs of {', '.join(failed)} failed, and are left out.")


if __name__ == "__main__":
    main()

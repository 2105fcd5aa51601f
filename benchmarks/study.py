"""Run a study over seeds, and write its CSV, Markdown table and box plot. Finished runs are skipped.

python -m benchmarks.study headline [--seeds 3] [--only 'cmnist.*/asm'] [--publish]
"""

import argparse
import hashlib
import itertools
import json
import re
from pathlib import Path
from typing import Any

import pandas as pd

from asm_jax.command import keep_compiled_code
from asm_jax.workdir.folder import write_json
from benchmarks import results
from benchmarks.measure import changes, measure, resolved
from benchmarks.scenarios import SCENARIOS
from benchmarks.shared_stages import Memory
from benchmarks.studies import STUDIES, Study

PHOTOGRAPHS = ("celeba", "pacs")
PLOTS_ACROSS = 3
LONGEST_NAME = 200
"""File systems allow 255 bytes."""


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--seeds", type=int, help="how many; by default, the study's own number")
    parser.add_argument("--only", type=_pattern, default="", help="a regular expression for scenario/variant")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    parser.add_argument("--publish", action="store_true", help="put the summary in benchmarks/results/")
    flags = parser.parse_args(arguments)
    keep_compiled_code()
    study, records = STUDIES[flags.study], []
    for scenario in study.scenarios:
        usual = study.seeds[:3] if scenario.startswith(PHOTOGRAPHS) else study.seeds
        memory: Memory = {}
        for seed, variant in itertools.product(range(usual.start, 2**32)[: flags.seeds or len(usual)], study.variants):
            wanted = bool(re.search(flags.only, f"{scenario}/{variant}"))
            record, new = _run(flags.out, scenario, study.settings(scenario, variant), seed, memory, wanted)
            if record:
                records.append({"scenario": scenario, "variant": variant, "seed": seed, **record})
            if new:
                outcome = record["error"] or f"{record[study.columns[0]]:.3f} in {record['seconds']:.0f} s"
                print(f"{scenario} {variant} {seed}: {outcome}", flush=True)

    if not records:
        parser.error("no run matches --only")
    runs, stem = pd.DataFrame(records), flags.out / flags.study
    runs.to_csv(stem.with_suffix(".csv"), index=False)
    stem.with_suffix(".md").write_text(table := results.markdown(summary := results.summary(study, runs)))
    if flags.publish:
        results.publish(flags.study, study, summary)
    box_plots(study, runs[runs.error == ""], stem.with_suffix(".png"))
    print(table)


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"not a regular expression: {error}") from error


def record_path(folder: Path, scenario: str, settings: dict[str, Any], seed: int) -> Path:
    named = " ".join(f"{key}={value}" for key, value in sorted(changes(SCENARIOS[scenario], settings).items()))
    if len(named) > LONGEST_NAME:
        named = hashlib.sha256(named.encode()).hexdigest()
    return folder / "runs" / scenario / f"{named or 'default'} {seed}.json"


def _run(
    folder: Path, scenario: str, settings: dict[str, Any], seed: int, memory: Memory, wanted: bool
) -> tuple[dict[str, Any], bool]:
    """The run's record, if it has one, and whether it is new. A failure, or a changed default, means running again."""
    try:
        path = record_path(folder, scenario, settings, seed)
        config = resolved(SCENARIOS[scenario], settings)
        if path.exists() and (saved := json.loads(path.read_text())).pop("config") == config:
            return saved, False
        if not wanted:
            return {}, False
        record = {**measure(SCENARIOS[scenario], settings, seed, memory), "error": ""}
        write_json(path, record | {"config": config})
    except Exception as error:  # one failure must not cost the rest of the study
        record = {"error": repr(error)}
    return record, True


def box_plots(study: Study, runs: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure

    scenarios = [name for name in study.scenarios if (runs.scenario == name).any()]
    if not scenarios:
        return
    variants = [name for name in study.variants if (runs.variant == name).any()]
    columns = min(len(scenarios), PLOTS_ACROSS)
    rows = -(-len(scenarios) // columns)
    figure = Figure((3 + 3.2 * columns, 0.3 + rows * (0.7 + 0.22 * len(variants))), layout="constrained")
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for axes, scenario in itertools.zip_longest(grid, scenarios):
        own = runs[runs.scenario == scenario]
        values = [own[own.variant == name][study.columns[0]] for name in variants]
        axes.boxplot(values, orientation="horizontal", widths=0.6, manage_ticks=False)
        axes.set_title(scenario, loc="left", fontsize=10)
        axes.grid(alpha=0.3)
        axes.set_visible(scenario is not None)
    names = [name + " (oracle)" * bool(runs[runs.variant == name].oracle.any()) for name in variants]
    grid[0].set(yticks=range(1, len(names) + 1), yticklabels=names, ylim=(len(names) + 0.6, 0.4))
    figure.supxlabel(f"{study.columns[0].replace('_', ' ')} accuracy", fontsize=10)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    main()

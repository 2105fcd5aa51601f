"""An experiment in a work directory, with checkpoints, logs and results."""

import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict
from rich.console import Console

from asm_jax import experiment, progress, terminal, validation, workdir
from asm_jax.data import sources
from asm_jax.data.files.storage import replace_file
from asm_jax.data.sets import Dataset
from asm_jax.evaluation import report
from asm_jax.training.checkpoints import Checkpoints
from asm_jax.training.history import History, read_curves
from asm_jax.training.loop import Trainer


def run(
    base: ConfigDict,
    overrides: Mapping[str, Any],
    folder: Path | None = None,
    console: Console | None = None,
    started: float | None = None,
) -> dict[str, Any]:
    """Return what is written to ``metrics.json``. Without a console, nothing is printed."""
    started = started or time.perf_counter()
    writer = jax.process_index() == 0
    console = console if console and writer else Console(quiet=True)
    config = validation.configured(base, overrides)
    with progress.shown_on(console):
        dataset = sources.load(config)
        hidden = experiment.hidden_labels(config, dataset)
        validation.check_fits_data(config, dataset.problem, overrides)
        oracle = hidden is not None
        data = workdir.fingerprint(dataset, oracle, config.encoder.backbone)
        folder = folder or workdir.default_path(config, data, oracle)
        with workdir.claimed(folder, config, data, oracle):
            terminal.show_groups(console, dataset.problem)
            for notice in dataset.notices:
                progress.say(notice)
            with (
                Checkpoints(folder / "checkpoints") as checkpoints,
                History(folder / "tensorboard" if writer else None, oracle) as history,
            ):
                trainer = Trainer(config.seed, checkpoints, config.checkpoint_every, history.log)
                resuming = f", resuming from step {trainer.resumed_from_step}" if trainer.resumed_from_step else ""
                progress.say(f"Work directory: {folder}{resuming}")
                fitted = experiment.fit(config, dataset.problem, trainer, hidden)
                compare = dataset.test and config.report.baseline and config.method != "erm"
                baseline = experiment.fit_baseline(fitted, dataset.problem) if compare else None
            results = experiment.summarise(fitted, dataset, baseline)
            if writer:
                fitted.model.save(folder / "model")
                _write_report(folder, results, dataset, fitted)
                results["resumed_from_step"] = trainer.resumed_from_step
                results["timing"] = {
                    "total_seconds": time.perf_counter() - started,
                    "steps_per_second": fitted.main_stage.steps_per_second or _earlier_rate(folder),
                }
                workdir.write_json(folder / "metrics.json", results)
    console.print(f"Report: {progress.printable(str(folder))}/report.html", markup=False, emoji=False, soft_wrap=True)
    terminal.show_results(console, results)
    return results


def _write_report(folder: Path, results: dict[str, Any], dataset: Dataset, fitted: experiment.Fit) -> None:
    config, curves = fitted.job.config, read_curves(folder / "tensorboard")
    title = f"{config.method} on {config.data.source}"
    page = report.render(
        title, results, dataset, fitted.model, experiment.insight(fitted), curves, config.report.show_data
    )
    replace_file(folder / "report.html", page.encode(errors="replace"))


def _earlier_rate(folder: Path) -> float | None:
    """A finished run that is started again takes no steps to time."""
    path = folder / "metrics.json"
    return json.loads(path.read_bytes())["timing"]["steps_per_second"] if path.exists() else None

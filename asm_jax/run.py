"""An experiment in a work directory, with checkpoints, logs and results."""

import functools
import json
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict
from rich.console import Console

from asm_jax import experiment, progress, validation
from asm_jax.balancing import likelihood
from asm_jax.config import ConfigFile
from asm_jax.data.files.storage import replace_file
from asm_jax.data.sets import Dataset
from asm_jax.evaluation import deployment_groups, report
from asm_jax.models.trained import DESCRIPTION, TrainedModel
from asm_jax.terminal import training as terminal
from asm_jax.training.history import History, read_curves
from asm_jax.training.loop import Trainer
from asm_jax.workdir.folder import DEPLOYMENT_GROUPS, claimed, write_json
from asm_jax.workdir.plan import plan
from asm_jax.workdir.record import Command


def run(
    file: ConfigFile,
    overrides: Mapping[str, Any],
    folder: Path | None = None,
    console: Console | None = None,
    started: float | None = None,
) -> dict[str, Any]:
    """Return what is written to ``metrics.json``. Without a console, nothing is printed."""
    started = started or time.perf_counter()
    writer = jax.process_index() == 0
    console = console if console and writer else Console(quiet=True)
    command = Command(file, validation.parsed(file.config, overrides))
    with progress.shown_on(console):
        planned = plan(command, folder)
        folder, config, dataset = planned.folder, planned.config, planned.dataset
        hidden = experiment.hidden_labels(config, dataset)
        with claimed(folder, command, planned.earlier, planned.record, oracle=hidden is not None) as checkpoints:
            terminal.show_groups(console, dataset.problem)
            for notice in (*dataset.notices, *planned.notices):
                progress.say(notice)
            resumed = checkpoints.steps_saved()
            progress.say(f"Work directory: {folder}" + f", resuming from step {resumed}" * bool(resumed))
            # A finished run's model stays as it is, even if this release would fit its last layer differently.
            finished = (folder / "model" / DESCRIPTION).exists()
            with History(folder / "tensorboard" if writer else None, oracle=hidden is not None) as history:
                trainer = Trainer(config.seed, checkpoints, config.checkpoint_every, history.log)
                fitted = experiment.fit(config, dataset.problem, trainer, hidden)
                compare = dataset.test and config.report.baseline and config.method != "erm"
                baseline = experiment.fit_baseline(config, dataset.problem, trainer) if compare else None
            if finished:
                fitted = replace(fitted, model=TrainedModel.load(folder / "model", config.encoder.module))
            results = experiment.summarise(fitted, dataset, trainer, baseline)
            for notice in results["notices"][len(dataset.notices) :]:
                progress.say(notice)
            checkpoints.wait()
            if writer:
                if not finished:
                    assert fitted.model.memory
                    fitted.model.memory.save_private(folder)
                    fitted.model.save(folder / "model")
                if posterior := fitted.balance.posterior:
                    further = functools.partial(likelihood.of_further_rows, fitted.balance, fitted.problem)
                    deployment_groups.write(folder / DEPLOYMENT_GROUPS, posterior, dataset, further)
                title = f"{config.method} on {planned.record.settings['data.source']}"
                _write_report(folder, title, results, dataset, fitted, config)
                results["resumed_from_step"] = resumed
                results["timing"] = {
                    "total_seconds": time.perf_counter() - started,
                    "steps_per_second": fitted.main_stage.steps_per_second or _earlier_rate(folder),
                }
                write_json(folder / "metrics.json", results)
    console.print(f"Report: {progress.printable(str(folder))}/report.html", markup=False, emoji=False, soft_wrap=True)
    terminal.show_results(console, results, dataset.problem.naming)
    return results


def _write_report(
    folder: Path, title: str, results: dict[str, Any], dataset: Dataset, fitted: experiment.Fit, config: ConfigDict
) -> None:
    insight, curves = experiment.insight(config, fitted), read_curves(folder / "tensorboard")
    page = report.render(title, results, dataset, fitted.model, insight, curves, config.report.show_data)
    replace_file(folder / "report.html", page.encode(errors="replace"))


def _earlier_rate(folder: Path) -> float | None:
    """A finished run that is started again takes no steps to time."""
    path = folder / "metrics.json"
    return json.loads(path.read_bytes())["timing"]["steps_per_second"] if path.exists() else None

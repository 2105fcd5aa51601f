"""One run of one variant on one scenario, in this process."""

import time
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from asm_jax import config as configs
from asm_jax import experiment, validation
from benchmarks.scenarios import Scenario
from benchmarks.shared_stages import Memory, SharingTrainer


def measure(scenario: Scenario, settings: dict[str, Any], seed: int, memory: Memory) -> dict[str, Any]:
    started = time.perf_counter()
    config = configured(scenario, settings, seed)
    dataset = scenario.load(config)
    trainer = SharingTrainer(config, memory)
    fitted = experiment.fit(config, dataset.problem, trainer, experiment.hidden_labels(config, dataset))
    results = experiment.summarise(fitted, dataset, trainer)
    test: Any = results["test"]

    def mean_over(missing: bool) -> float | None:
        chosen = [g["accuracy"] for g in test["groups"] if g["count"] and g["missing_from_train"] == missing]
        return float(np.mean(chosen)) if chosen else None

    return {
        "oracle": results["oracle"],
        "robust": test["robust_accuracy"],
        "worst_group": test["worst_group_accuracy"],
        "group_mean": test["group_mean_accuracy"],
        "missing_groups": mean_over(True),
        "seen_groups": mean_over(False),
        "probe": (test.get("attribute_probe") or {}).get("accuracy"),
        "rate_gap": max(test[rate]["max_difference"] or 0 for rate in ("tpr", "tnr")),
        "share_error": results.get("largest_share_error"),
        "clustering": results.get("clustering_accuracy"),
        "failed_checks": " ".join(check["name"] for check in results["checks"] if not check["passed"]),
        "steps": trainer.steps_taken,
        "seconds": time.perf_counter() - started + trainer.seconds_saved,
    }


def changes(scenario: Scenario, settings: dict[str, Any]) -> dict[str, Any]:
    """What the settings alter. Variants with the same changes are the same run, in any study."""
    usual, own = resolved(scenario, {}), resolved(scenario, settings)
    return {key: value for key, value in own.items() if value != usual[key]}


def resolved(scenario: Scenario, settings: dict[str, Any]) -> dict[str, str]:
    return {key: str(value) for key, value in configs.flattened(configured(scenario, settings, 0)).items()}


def configured(scenario: Scenario, settings: dict[str, Any], seed: int) -> ConfigDict:
    return validation.configured(configs.load(scenario.config), {**scenario.settings, **settings, "seed": seed})

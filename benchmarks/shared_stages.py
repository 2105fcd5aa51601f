"""Variants that differ only in the matching stage share the stage before it."""

import json
import time

from ml_collections import ConfigDict

from asm_jax.config import flattened
from asm_jax.training.loop import Trainer
from asm_jax.training.stage import Outcome, Stage

SHARED = "auto-encoder"
NOT_READ_BY_IT = (
    *("steps", "bags", "balancing", "clusters", "stop_gradient", "discriminator", "loss"),
    *("within_class", "likelihood", "clustering.warm_start"),
)

Memory = dict[tuple[str, str], tuple[Outcome, float]]
"""For one scenario: from a stage's name and settings, to its outcome and seconds."""


class SharingTrainer(Trainer):
    def __init__(self, config: ConfigDict, memory: Memory) -> None:
        super().__init__(config.seed)
        settings = flattened(config)
        read = {key: value for key, value in settings.items() if not key.startswith(NOT_READ_BY_IT)}
        self._settings = json.dumps([read, config.loss.pixels])
        self._memory = memory
        self.seconds_saved = 0.0

    def run(self, stage: Stage) -> Outcome:
        if not stage.name.startswith(SHARED):
            return super().run(stage)
        key, started = (stage.name, self._settings), time.perf_counter()
        if key in self._memory:
            outcome, seconds = self._memory[key]
            self.outcomes.append(outcome)
            self.seconds_saved += seconds
        else:
            self._memory[key] = super().run(stage), time.perf_counter() - started
        return self.outcomes[-1]

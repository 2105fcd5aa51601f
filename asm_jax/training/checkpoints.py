"""Train states on disk, named by their step counted over all stages.

The last checkpoint of every stage is kept. A resumed run replays the experiment, and each finished
stage returns its saved result; so row weights, restarts and the current stage all come out as before.
"""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import jax

from asm_jax.errors import TrainingError
from asm_jax.training.state import TrainState

FORMAT_VERSION = 1


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        import orbax.checkpoint as ocp

        # Orbax logs a traceback for each failure that it also raises.
        logging.getLogger("absl").setLevel(logging.CRITICAL)
        self._folder = folder.resolve()
        self._checkpointer = ocp.StandardCheckpointer()
        self._superseded: list[int] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.wait()

    def aside(self, name: str) -> "Checkpoints":
        self.wait()
        return Checkpoints(self._folder / name.replace(" ", "_"))

    def steps(self, after: int = 0, until: float = float("inf")) -> list[int]:
        """Finished saves only: orbax writes under another name, then renames."""
        saved = (int(path.name) for path in self._folder.glob("*") if path.name.isdecimal())
        return sorted(step for step in saved if after < step <= until)

    def save(self, step: int, state: TrainState, stage: str, stage_start: int) -> None:
        """Returns at once. The stage's earlier checkpoints go only when this one is whole."""
        self.wait()
        superseded = self.steps(stage_start, step - 1)
        with self._failure("save a checkpoint"):
            metadata = {"format_version": FORMAT_VERSION, "stage": stage}
            self._checkpointer.save(self._folder / str(step), _by_name(state), custom_metadata=metadata)
        self._superseded = superseded

    def wait(self) -> None:
        superseded, self._superseded = self._superseded, []
        with self._failure("save a checkpoint"):
            self._checkpointer.wait_until_finished()
        if jax.process_index() == 0:
            for step in superseded:
                shutil.rmtree(self._folder / str(step), ignore_errors=True)

    def restore(self, step: int, like: TrainState) -> TrainState:
        names = _by_name(like)
        with self._failure(f"read checkpoint {step}"):
            saved = self._checkpointer.restore(self._folder / str(step), names)
        return jax.tree.unflatten(jax.tree.structure(like), [saved[name] for name in names])

    @contextmanager
    def _failure(self, action: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # orbax and tensorstore raise many types for one full disk
            cause = str(error).splitlines()[0][:300] if str(error) else type(error).__name__
            raise TrainingError(f"Could not {action} in {self._folder}: {cause}") from error


def _by_name(state: TrainState) -> dict:
    return {
        jax.tree_util.keystr(path, simple=True, separator=":"): leaf for path, leaf in jax.tree.leaves_with_path(state)
    }

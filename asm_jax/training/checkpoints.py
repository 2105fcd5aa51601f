"""Train states on disk, as ``<stage>/<step>``. Orbax keeps the latest of each stage.

A resumed run replays the experiment, and each finished stage returns its saved result; so row weights
and the current stage come out as before. A stage that is not replayed is left as it is.
"""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np

from asm_jax.core.state import TrainState
from asm_jax.errors import TrainingError

Leaves = dict[str, np.ndarray]
"""A state's arrays by their paths, so that a checkpoint can be read without the code that wrote it."""


class Checkpoints(ExitStack):
    def __init__(self, folder: Path) -> None:
        import orbax.checkpoint as ocp

        super().__init__()
        # Orbax logs a traceback for each failure that it also raises.
        logging.getLogger("absl").setLevel(logging.CRITICAL)
        self._ocp, self._folder = ocp, folder.resolve()
        self._managers: dict[str, ocp.CheckpointManager] = {}

    def latest(self, stage: str) -> int:
        """The step of the stage's last whole checkpoint, or 0."""
        return _latest(self._path(stage))

    def steps_saved(self) -> int:
        """Over all stages."""
        return sum(map(_latest, self._folder.glob("*")))

    def save(self, stage: str, step: int, leaves: Leaves) -> None:
        """Returns at once. The stage's earlier checkpoint goes only when this one is whole."""
        self.wait()
        with self.failure("save a checkpoint"):
            self._manager(stage).save(step, args=self._ocp.args.StandardSave(leaves))

    def wait(self) -> None:
        with self.failure("save a checkpoint"):
            for manager in self._managers.values():
                manager.wait_until_finished()

    def read(self, stage: str) -> Leaves:
        with self.failure(f"read the checkpoint of the {stage} stage"):
            return self._manager(stage).restore(self.latest(stage), args=self._ocp.args.StandardRestore())

    def restore(self, stage: str, like: TrainState) -> TrainState:
        wanted = by_name(like)
        # A stage that was saved before it had a held-out score has chosen no weights yet.
        saved = {name: leaf for name, leaf in wanted.items() if name.startswith("best:")} | self.read(stage)
        if misfits := [name for name in wanted if name not in saved or np.shape(saved[name]) != wanted[name].shape]:
            raise TrainingError(f"The checkpoint in {self._path(stage)} is of another network: see {misfits[0]}.")
        return jax.tree.unflatten(jax.tree.structure(like), [saved[name] for name in wanted])

    def _path(self, stage: str) -> Path:
        return self._folder / stage.replace(" ", "-")

    def _manager(self, stage: str) -> Any:
        if stage not in self._managers:
            options = self._ocp.CheckpointManagerOptions(max_to_keep=1, cleanup_tmp_directories=True)
            self._managers[stage] = self._ocp.CheckpointManager(self._path(stage), options=options)
            self.callback(self._close, self._managers[stage])
        return self._managers[stage]

    def _close(self, manager: Any) -> None:
        with self.failure("save a checkpoint"):
            manager.close()

    @contextmanager
    def failure(self, action: str) -> Iterator[None]:
        try:
            yield
        except TrainingError:
            raise
        except Exception as error:  # orbax and tensorstore raise many types for one full disk
            cause = str(error).splitlines()[0][:300] if str(error) else type(error).__name__
            raise TrainingError(f"Could not {action} in {self._folder}: {cause}") from error


def by_name(state: TrainState) -> Leaves:
    leaves = jax.tree.leaves_with_path(state)
    return {jax.tree_util.keystr(path, simple=True, separator=":"): leaf for path, leaf in leaves}


def _latest(stage: Path) -> int:
    """Orbax writes a step under another name, and then renames it. Its one item is called "default"."""
    return max((int(item.parent.name) for item in stage.glob("*/default") if item.parent.name.isdecimal()), default=0)

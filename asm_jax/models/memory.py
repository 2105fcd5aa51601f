"""What a saved model remembers of its data. Predictions need none of it, and models from before 0.4.0 have none."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from jaxtyping import Bool, Int

from asm_jax.data.files.storage import replace_file
from asm_jax.data.fingerprints import BlurredRows, TrainedRows
from asm_jax.data.sets import Naming
from asm_jax.models.group_head import GroupHead

MEMORY, BLURRED_ROWS = "memory.safetensors", "blurred_rows.safetensors"
TRAINED_ROWS = "trained_rows.safetensors"
"""In a work directory, beside the model's folder and never in it."""


@dataclass(frozen=True)
class Memory:
    naming: Naming
    deployment_rows: int
    missing: Bool[np.ndarray, "attributes classes"]
    head: GroupHead
    histograms: Int[np.ndarray, "2 features bins"]
    trained_rows: TrainedRows | BlurredRows | None

    def save(self, folder: Path) -> dict[str, Any]:
        """Return what belongs in the model's description."""
        _write(folder / MEMORY, {"missing": self.missing, "histograms": self.histograms, **vars(self.head)})
        if self.trained_rows:
            _write(folder / BLURRED_ROWS, vars(self.trained_rows.blurred()))
        else:
            (folder / BLURRED_ROWS).unlink(missing_ok=True)
        return {**asdict(self.naming), "deployment_rows": self.deployment_rows}

    def save_private(self, workdir: Path) -> None:
        _write(workdir / TRAINED_ROWS, vars(self.trained_rows))

    @classmethod
    def load(cls, folder: Path, saved: dict[str, Any]) -> Self:
        arrays = safetensors.numpy.load_file(folder / MEMORY)
        return cls(
            Naming(saved["label"], tuple(saved["attributes"])),
            saved["deployment_rows"],
            arrays["missing"],
            GroupHead(arrays["kernel"], arrays["bias"]),
            arrays["histograms"],
            _trained_rows(folder),
        )


def _trained_rows(folder: Path) -> TrainedRows | BlurredRows | None:
    """Exact if the model still lies in the work directory that trained it."""
    if not (folder / BLURRED_ROWS).exists():
        return None
    saved, private = safetensors.numpy.load_file(folder / BLURRED_ROWS), folder.absolute().parent / TRAINED_ROWS
    exact = TrainedRows(**safetensors.numpy.load_file(private)) if os.access(private, os.R_OK) else None
    if exact and np.array_equal(exact.blurred().slots, saved["slots"]):
        return exact
    return BlurredRows(saved["slots"], saved["repeats"].item(), saved["count"].item())


def _write(path: Path, arrays: dict[str, np.ndarray]) -> None:
    replace_file(path, safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()}))

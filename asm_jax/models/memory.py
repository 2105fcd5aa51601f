"""What a saved model remembers of its data. Predictions need none of it, and models from before 0.4.0 have none."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from jaxtyping import Bool, Int

from asm_jax.data.files.storage import replace_file
from asm_jax.data.fingerprints import TrainedRows
from asm_jax.data.sets import Naming
from asm_jax.models.group_head import GroupHead

MEMORY, TRAINED_ROWS = "memory.safetensors", "trained_rows.safetensors"


@dataclass(frozen=True)
class Memory:
    naming: Naming
    deployment_rows: int
    missing: Bool[np.ndarray, "attributes classes"]
    head: GroupHead
    histograms: Int[np.ndarray, "2 features bins"]
    trained_rows: TrainedRows | None
    """In a file of its own, which may be deleted before the model is shared."""

    def save(self, folder: Path) -> dict[str, Any]:
        """Return what belongs in the model's description."""
        _write(folder / MEMORY, {"missing": self.missing, "histograms": self.histograms, **vars(self.head)})
        if self.trained_rows:
            _write(folder / TRAINED_ROWS, vars(self.trained_rows))
        else:
            (folder / TRAINED_ROWS).unlink(missing_ok=True)
        return {**asdict(self.naming), "deployment_rows": self.deployment_rows}

    @classmethod
    def load(cls, folder: Path, saved: dict[str, Any]) -> Self:
        arrays, prints = safetensors.numpy.load_file(folder / MEMORY), folder / TRAINED_ROWS
        return cls(
            Naming(saved["label"], tuple(saved["attributes"])),
            saved["deployment_rows"],
            arrays["missing"],
            GroupHead(arrays["kernel"], arrays["bias"]),
            arrays["histograms"],
            TrainedRows(**safetensors.numpy.load_file(prints)) if prints.exists() else None,
        )


def _write(path: Path, arrays: dict[str, np.ndarray]) -> None:
    replace_file(path, safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()}))

"""Reading and writing ``run.json``, and holding the folder for one run at a time."""

import json
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
from flax.traverse_util import unflatten_dict

from asm_jax.config import flattened
from asm_jax.data import encoding as encodings
from asm_jax.data.files.locks import locked
from asm_jax.data.files.storage import replace_file
from asm_jax.errors import UserError
from asm_jax.models.memory import TRAINED_ROWS
from asm_jax.training.checkpoints import Checkpoints
from asm_jax.workdir import format_1
from asm_jax.workdir.record import FORMAT_VERSION, Command, Record

DEPLOYMENT_GROUPS = "deployment_groups.parquet"
OUTPUTS = (
    "run.json",
    "config.json",
    "checkpoints",
    "model",
    "tensorboard",
    "metrics.json",
    "report.html",
    DEPLOYMENT_GROUPS,
    TRAINED_ROWS,
)
LIBRARIES = ("asm-jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "grain", "numpy")


def read(folder: Path, command: Command) -> Record | None:
    """None if the folder holds no training that a new run would lose."""
    if not any((folder / name).exists() for name in OUTPUTS):
        return None
    try:
        saved = json.loads((folder / "run.json").read_bytes())
        if saved["format_version"] > FORMAT_VERSION:
            record = None
        elif saved["format_version"] == 1:
            record = format_1.record(saved, folder, command)
        else:
            encoding = encodings.from_json(saved["encoding"])
            basis, settings = tuple(saved["basis"]), flattened(saved["config"])
            edition, most_rows = tuple(saved["edition"]), saved.get("most_rows", 0)
            notices = tuple(saved.get("notices", ()))
            record = Record(basis, saved["chosen"], settings, encoding, saved["data"], edition, most_rows, notices)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{folder} holds files that a run would overwrite. Choose another --workdir.") from error
    if record is None:
        raise UserError(f"{folder} was written by a newer asm_jax. Upgrade it, or choose another --workdir.")
    return record if any(folder.glob("checkpoints/*")) or (folder / "model").exists() else None


@contextmanager
def claimed(
    folder: Path, command: Command, earlier: Record | None, record: Record, oracle: bool
) -> Iterator[Checkpoints]:
    """Lock the folder, bring it to today's format, and write the record. ``earlier`` is what `read` found there."""
    writer = jax.process_index() == 0
    with ExitStack() as stack:
        if writer:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked(folder / ".lock", wait=False))
            if not earlier and read(folder, command):
                raise UserError(f"Another run has just used {folder}.")
        checkpoints = stack.enter_context(Checkpoints(folder / "checkpoints"))
        if earlier and earlier.format_version == 1:
            format_1.copy_checkpoints(folder / "checkpoints", checkpoints)
        if writer:
            _write(folder, record, oracle)
        yield checkpoints


def _write(folder: Path, record: Record, oracle: bool) -> None:
    assert record.encoding
    config = unflatten_dict(record.settings, sep=".")
    run = {
        "format_version": FORMAT_VERSION,
        "oracle": oracle,
        "basis": record.basis,
        "chosen": record.chosen,
        "edition": record.edition,
        "config": config,
        "data": record.data,
        "most_rows": record.most_rows,
        "notices": record.notices,
        "encoding": encodings.to_json(record.encoding),
        "versions": {"python": platform.python_version(), **{name: version(name) for name in LIBRARIES}},
        "devices": [device.device_kind for device in jax.devices()],
    }
    write_json(folder / "run.json", run)
    write_json(folder / "config.json", config)


def write_json(path: Path, content: Any) -> None:
    replace_file(path, (json.dumps(content, indent=1, allow_nan=False) + "\n").encode())

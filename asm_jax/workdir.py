"""A run's folder: it belongs to one config and one set of data, and to one run at a time."""

import hashlib
import json
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
from filelock import FileLock, Timeout
from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict

from asm_jax.data.files.storage import replace_file
from asm_jax.data.sets import Dataset, Rows
from asm_jax.errors import UserError
from asm_jax.models import backbones, features
from asm_jax.training.checkpoints import FORMAT_VERSION

OUTPUTS = ("config.json", "checkpoints", "model", "tensorboard", "metrics.json", "report.html")
FREE_TO_CHANGE = (
    "checkpoint_every",
    "data.root",
    "data.mirror",
    "data.tfds",
    "data.labelled",
    "data.deployment",
    "data.test",
    "report",
)
"""These change no weight; the data is recognised by its content, wherever it lies."""
LATER_KEYS = {"likelihood.pseudo_labels": True, "likelihood.warm_start": True}
LATER_KEYS |= {"data.decimal": "", "data.exact_spelling": None, "data.day_first": None}
"""Keys that older folders lack, and the values that their runs amounted to. At these, a key is as if absent."""
LIBRARIES = ("asm-jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "grain", "numpy")


def fingerprint(dataset: Dataset, oracle: bool, backbone: str) -> str:
    problem = dataset.problem
    digest = hashlib.sha256(repr((problem.groups, problem.encoding)).encode())
    if backbone:
        digest.update(features.digest(backbones.pretrained(backbone)).encode())
    for rows in (problem.labelled, problem.deployment, dataset.test, dataset.hidden if oracle else None):
        for values in vars(rows).values() if rows else ():
            step = 2**10 if isinstance(values, Rows) else len(values)
            for start in range(0, len(values), step):
                digest.update(values[start : start + step].tobytes())
    return digest.hexdigest()


def default_path(config: ConfigDict, data: str, oracle: bool) -> Path:
    """A folder of its own for each experiment, found again by the same command."""
    digest = hashlib.sha256(json.dumps([_binding(config.to_dict()), data], sort_keys=True).encode()).hexdigest()
    return Path("runs") / f"{config.data.source}-{config.method}{'-oracle' * oracle}-{digest[:8]}"


@contextmanager
def claimed(folder: Path, config: ConfigDict, data: str, oracle: bool) -> Iterator[None]:
    with ExitStack() as stack:
        if jax.process_index() == 0:
            folder.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(folder / ".lock", timeout=0))
            except Timeout as error:
                raise UserError(f"Another run is using {folder}.") from error
        _refuse_other_work(folder, config, data)
        if jax.process_index() == 0:
            devices = [device.device_kind for device in jax.devices()]
            versions = {"python": platform.python_version(), **{name: version(name) for name in LIBRARIES}}
            run = {"format_version": FORMAT_VERSION, "oracle": oracle, "data": data, "config": config.to_dict()}
            write_json(folder / "run.json", {**run, "versions": versions, "devices": devices})
            write_json(folder / "config.json", config.to_dict())
        yield


def _refuse_other_work(folder: Path, config: ConfigDict, data: str) -> None:
    advice = "Choose another --workdir, or delete this one."
    if not any((folder / name).exists() for name in ("run.json", *OUTPUTS)):
        return
    try:
        earlier = json.loads((folder / "run.json").read_bytes())
        before, version_then, data_then = _binding(earlier["config"]), earlier["format_version"], earlier["data"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{folder} holds files that a run would overwrite. Choose another --workdir.") from error
    if not any((folder / "checkpoints").glob("*")) and not (folder / "model").exists():
        return
    if version_then > FORMAT_VERSION:
        raise UserError(f"{folder} was written by a newer asm_jax. Upgrade it, or choose another --workdir.")
    before, now = LATER_KEYS | before, LATER_KEYS | _binding(config.to_dict())
    if changes := [f"{key} was {before.get(key)!r} and is {now[key]!r}" for key in now if before.get(key) != now[key]]:
        raise UserError(f"{folder} belongs to a different config: {'; '.join(changes[:3])}. {advice}")
    if data_then != data:
        raise UserError(f"The input data has changed since the run in {folder} began. {advice}")


def _binding(config: dict[str, Any]) -> dict[str, Any]:
    flat = flatten_dict(json.loads(json.dumps(config)), sep=".")
    return {
        key: value
        for key, value in flat.items()
        if not key.startswith(FREE_TO_CHANGE) and (key, value) not in LATER_KEYS.items()
    }


def write_json(path: Path, content: Any) -> None:
    replace_file(path, (json.dumps(content, indent=1, allow_nan=False) + "\n").encode())

"""From a command to the folder, the config and the data of its run, which may have begun under an earlier release."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ml_collections import ConfigDict

from asm_jax import experiment, validation
from asm_jax.config import defaults, flattened
from asm_jax.data import encoding as encodings
from asm_jax.data import sources
from asm_jax.data.sets import Dataset
from asm_jax.errors import UserError
from asm_jax.unread import unread
from asm_jax.workdir import format_1
from asm_jax.workdir.folder import read
from asm_jax.workdir.record import (
    CODE,
    FORMAT_VERSION,
    FREE_TO_CHANGE,
    LOCATIONS,
    Command,
    Record,
    binding,
    described,
    fingerprint,
)

RUNS = Path("runs")
ADVICE = "Choose another --workdir, or delete this one."


@dataclass(frozen=True)
class Plan:
    folder: Path
    config: ConfigDict
    dataset: Dataset
    record: Record
    earlier: Record | None = None
    """What the folder holds now."""
    notices: tuple[str, ...] = ()


def plan(command: Command, folder: Path | None) -> Plan:
    """Nothing is written. Without a folder, the same command on the same data finds the same one under ``runs``."""
    if folder and re.match(r"[A-Za-z][\w+.-]+:/", folder.as_posix()):
        raise UserError("--workdir must be a path, not a URL: checkpoints need a file system that renames atomically.")
    if folder and folder.is_file():
        raise UserError(f"--workdir must be a folder, and {folder} is a file.")
    if folder:
        earlier = read(folder, command)
        return _resumed(command, folder, earlier) if earlier else _new(command, folder)
    for candidate, earlier in _begun_by(command):
        with suppress(UserError):  # it ran on other data
            return _resumed(command, candidate, earlier)
    new = _new(command, None)
    earlier = read(new.folder, command)  # the data may have moved
    return _resumed(command, new.folder, earlier) if earlier else new


def _begun_by(command: Command) -> Iterator[tuple[Path, Record]]:
    """The folders under ``runs`` of this very command, the latest first."""
    settings, chosen = command.settings, command.chosen
    for path in sorted(RUNS.glob(f"{chosen['data.source']}-*/run.json"), key=lambda path: -path.stat().st_mtime):
        try:
            record = read(path.parent, command)
        except UserError:
            continue
        same = record and (record.basis, record.chosen) == (command.file.basis, chosen)
        # Within one release, a change to a file in configs/ is the user's, and asks for a new run.
        edited = record and record.edition[0] == command.edition[0] and record.edition != command.edition
        if record and same and not edited and all(record.settings.get(key, "") == settings[key] for key in LOCATIONS):
            yield path.parent, record


def _new(command: Command, folder: Path | None) -> Plan:
    config = validation.configured(command.file.config, command.overrides)
    dataset = experiment.load(config)
    validation.check_fits_data(config, dataset, command.overrides)
    oracle, encoding = experiment.hidden_labels(config, dataset) is not None, dataset.problem.encoding
    settings = described(flattened(config))
    data = fingerprint(dataset, config, oracle)
    record = Record(
        command.file.basis,
        command.chosen,
        settings,
        encoding,
        data,
        command.edition,
        sources.MOST_ROWS,
        dataset.notices,
    )
    identity = json.dumps(
        [record.basis, record.chosen, record.edition[1], record.data, encodings.to_json(encoding)], sort_keys=True
    )
    digest = hashlib.sha256(identity.encode()).hexdigest()[:8]
    name = f"{settings['data.source']}-{config.method}{'-oracle' * oracle}-{digest}"
    return Plan(folder or RUNS / name, config, dataset, record)


def _resumed(command: Command, folder: Path, earlier: Record) -> Plan:
    config = _stored_config(command, folder, earlier)
    old = earlier.format_version == 1
    encoding = earlier.encoding or format_1.unfinished_encoding(config)
    dataset = experiment.load(config, encoding, earlier.most_rows)
    validation.check_fits_data(config, dataset, command.overrides)
    oracle = experiment.hidden_labels(config, dataset) is not None
    data = fingerprint(dataset, config, oracle)
    if earlier.data != (fingerprint(dataset, config, oracle, format_1.preamble(dataset.problem)) if old else data):
        raise UserError(f"The input data has changed since the run in {folder} began. {ADVICE}")
    settings = earlier.settings | described(flattened(config))
    dataset = replace(dataset, notices=earlier.notices or dataset.notices)
    record = replace(
        earlier, settings=settings, encoding=dataset.problem.encoding, data=data, format_version=FORMAT_VERSION
    )
    return Plan(folder, config, dataset, record, earlier, _kept(command, config))


def _stored_config(command: Command, folder: Path, earlier: Record) -> ConfigDict:
    """A key that the record lacks came with a later release, so the run had its default."""
    config, now = command.file.config.copy_and_resolve_references(), command.settings
    then = described(flattened(defaults())) | earlier.settings
    stored = {key: tuple(value) if isinstance(value, list) else value for key, value in then.items()}
    config.update_from_flattened_dict(
        {key: value if key in (*FREE_TO_CHANGE, *CODE) else stored.get(key, value) for key, value in now.items()}
    )
    ignored = unread(config, earlier.encoding)
    # What the user wrote may have been resolved to something else, as "auto" is.
    clashes = [
        f"{key} was {then[key]!r} and is {value!r}"
        for key, value in command.chosen.items()
        if key not in ignored and value not in (then.get(key, value), earlier.chosen.get(key, then.get(key)))
    ]
    if earlier.basis != command.file.basis:
        clashes.insert(0, f"it began from {' and '.join(earlier.basis) or 'a file without presets'}")
    if clashes:
        raise UserError(f"{folder} belongs to a different config: {'; '.join(clashes[:3])}. {ADVICE}")
    return validation.checked(config, command.overrides)


def _kept(command: Command, config: ConfigDict) -> tuple[str, ...]:
    """Say where the stored settings are not those that the command would give a new run."""
    new, ignored = flattened(validation.resolved(command.file.config, command.overrides)), unread(config)
    kept = [
        f"{key}={value}"
        for key, value in binding(flattened(config)).items()
        if key not in ignored and value != new[key]
    ]
    return (f"This run keeps the settings that it began with: {', '.join(kept)}.",) if kept else ()

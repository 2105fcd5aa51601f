"""What a command asks for, and what ``run.json`` remembers of it.

A run's settings have two origins. Its *basis* is what it takes from the release: a shipped config, or the presets
that a file lists. What the user has set beyond that is *chosen*. A later release may change the first, so only the
second can clash with a work directory.
"""

import ast
import dataclasses
import functools
import hashlib
import inspect
import json
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import flax.linen as nn
from ml_collections import ConfigDict

from asm_jax.config import ConfigFile, Settings, flattened
from asm_jax.data.encoding import Encoding
from asm_jax.data.sets import Dataset
from asm_jax.models.pretrained import backbones, embedding_cache, features

FORMAT_VERSION = 2
LOCATIONS = ("data.root", "data.mirror", "data.tfds", "data.labelled", "data.deployment", "data.test", "data.answers")
FREE_TO_CHANGE = (*LOCATIONS, "checkpoint_every", "report.baseline", "report.show_data")
"""These change no weight; the data is recognised by its content, wherever it lies."""
CODE = ("encoder.module", "data.source")
"""These may hold code, which a record can only describe."""


@dataclass(frozen=True)
class Command:
    file: ConfigFile
    overrides: Settings

    @property
    def settings(self) -> Settings:
        return flattened(self.file.config) | self.overrides

    @property
    def chosen(self) -> Settings:
        """What the user has set, as opposed to this release."""
        code = {key: self.settings[key] for key in CODE}
        return binding(described(self.file.own | self.overrides | code))

    @property
    def edition(self) -> tuple[str, str]:
        """The release, and a hash of what its shipped config sets."""
        return version("asm-jax"), _hash(json.dumps(binding(described(self.file.shipped)), sort_keys=True))


@dataclass(frozen=True)
class Record:
    """``basis``, ``chosen`` and ``edition`` are those of the command that began the run."""

    basis: tuple[str, ...]
    chosen: Settings
    settings: Settings
    encoding: Encoding | None
    data: str
    """The fingerprint."""
    edition: tuple[str, str] = ("", "")
    most_rows: int = 0
    """Of a longer deployment file, the run holds a sample. Runs from before 0.4.0 have 0, and hold it all."""
    notices: tuple[str, ...] = ()
    """How the data was read. A resumed run does not work that out again."""
    format_version: int = FORMAT_VERSION


def binding(settings: Settings) -> Settings:
    return {key: value for key, value in settings.items() if key not in FREE_TO_CHANGE}


def described(settings: Settings) -> Settings:
    """The settings as JSON gives them back, with a description in place of any code."""
    return json.loads(json.dumps(settings, default=_description))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _description(code: Any) -> str:
    """Old weights must not run through a changed encoder, so its fields and its file's code are all in this."""
    if isinstance(code, functools.partial):
        return f"partial{described({'of': code.func, 'with': code.args, **code.keywords})}"
    if not isinstance(code, nn.Module):
        return getattr(code, "__name__", type(code).__name__)
    fields = {field.name: getattr(code, field.name) for field in dataclasses.fields(code)}
    values = described({name: value for name, value in fields.items() if name not in ("parent", "name")})
    return f"{type(code).__name__}({', '.join(f'{name}={value}' for name, value in values.items())}){_source(code)}"


def _source(module: nn.Module) -> str:
    """A hash of the user's file that defines it, but for comments and the config's recipe."""
    path = Path(inspect.unwrap(type(module).__call__).__code__.co_filename)
    if type(module).__module__.startswith("flax.") or not path.is_file():
        return ""
    statements = map(ast.unparse, ast.parse(path.read_bytes()).body)
    return f" #{_hash(''.join(code for code in statements if 'get_config' not in code))}"


def fingerprint(dataset: Dataset, config: ConfigDict, oracle: bool, preamble: str | None = None) -> str:
    """A hash of every row and label that the run reads, after a preamble that by default names groups and columns."""
    problem = dataset.problem
    names = [problem.groups.attributes, problem.groups.classes, problem.groups.impossible, dataset.header]
    digest = hashlib.sha256((preamble or json.dumps(names)).encode())
    if config.encoder.backbone:
        digest.update(features.digest(backbones.pretrained(config.encoder.backbone)).encode())
    if problem.encoding.texts:
        digest.update(embedding_cache.loaded(config.encoder.text).digest.encode())
    # Format 1 made no use of rows without an attribute.
    more = dataset.hidden if oracle else None, None if preamble else problem.without_attribute
    for rows in filter(None, (problem.labelled, problem.deployment, dataset.test, *more)):
        stored, *labels = (values for values in vars(rows).values() if values is not None)
        for start in range(0, len(stored), 2**10):
            digest.update(problem.encoding.exact(stored[start : start + 2**10]).tobytes())
        for values in labels:
            digest.update(values.tobytes())
    return digest.hexdigest()

"""The migration from work directories of format 1, which releases up to 0.2 wrote. Their checkpoints stay in place.

Such a directory does not say which settings the user chose. ``format_1.json`` holds the defaults, presets and
shipped configs of 0.2, from which that follows. It never changes.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from asm_jax.config import Settings, flattened
from asm_jax.data import encoding as encodings
from asm_jax.data import sources
from asm_jax.data.encoding import Encoding
from asm_jax.data.sets import Problem
from asm_jax.training.checkpoints import Checkpoints
from asm_jax.workdir import format_1_columns
from asm_jax.workdir.record import Command, Record, binding, described

RECIPES: dict[str, Settings] = json.loads(Path(__file__).with_suffix(".json").read_bytes())
SHIPPED = [name for name, changes in RECIPES.items() if changes.get("data.source")]
IMPLIED = {
    "clustering.warm_start": True,
    "encoder.module": None,
    "encoder.details": 0,
    "data.attribute_edges": "none",
    "within_class": False,
}
"""Keys that came later, at the values that such a run amounts to."""
FIELDS = {
    "image": ("size", "crop", "crop_centre"),
    "numbers": ("name", "centre", "scale", "has_blanks"),
    "categoricals": ("name", "categories"),
}


def record(saved: Mapping[str, Any], folder: Path, command: Command) -> Record:
    """Of the configs that could have begun the run, it is put down to the one that explains the most settings."""
    stored = RECIPES["defaults"] | flattened(saved["config"])

    def unexplained(basis: tuple[str, ...]) -> Settings:
        expected = _resolved(basis, described(command.file.own), described(command.overrides))
        return {key: value for key, value in binding(stored).items() if value != expected[key]}

    basis = min([command.file.basis, *((name,) for name in SHIPPED)], key=lambda basis: len(unexplained(basis)))
    settings = stored | IMPLIED
    if settings["encoder.colour_blind"] is None:  # the run decided from the data, and only its weights tell how
        listings = folder.glob("checkpoints/*/_METADATA")
        settings["encoder.colour_blind"] = any(":colour:" in listing.read_text() for listing in listings)
    model = folder / "model" / "model.json"
    encoding = encodings.from_json(json.loads(model.read_bytes())["encoding"]) if model.exists() else None
    return Record(basis, command.chosen | unexplained(basis), settings, encoding, saved["data"], format_version=1)


def _resolved(basis: tuple[str, ...], own: Settings, overrides: Settings) -> Settings:
    """The settings that 0.2 made of a command."""
    base = {key: value for name in ("defaults", *basis) for key, value in RECIPES.get(name, {}).items()} | own
    settings = base | overrides
    if settings["encoder.backbone"] and (
        not base["encoder.backbone"] or settings["encoder.frozen"] != base["encoder.frozen"]
    ):
        compact = "FROZEN" if settings["encoder.frozen"] else "FINE_TUNED"
        preset = dict(RECIPES[compact if settings["encoder.design"] == "compact" else "BACKBONE"])
        if base["encoder.backbone"] or settings["data.source"] in ("digits", "mnist"):
            del preset["data.image_size"]
        settings = base | preset | overrides
    if base["balancing"] == "likelihood" != settings["balancing"] and "steps" not in overrides:
        settings["steps"] += settings["likelihood.steps"]
    if settings["stop_gradient"] is None:
        pseudo_labels = settings["balancing"] == "likelihood" and settings["likelihood.pseudo_labels"]
        settings["stop_gradient"] = pseudo_labels or settings["hidden_labels"]
    return settings


def unfinished_encoding(config: ConfigDict) -> Encoding:
    """An unfinished run has stored none."""
    if config.data.source == "table":
        return format_1_columns.encoding(config.data)
    inferred = sources.load(config).problem.encoding
    return encodings.from_json({"kind": inferred.kind, **_fields(inferred)})


def _fields(encoding: Encoding) -> dict[str, Any]:
    saved = encodings.to_json(encoding)
    if encoding.kind in FIELDS:
        return {name: saved[name] for name in FIELDS[encoding.kind]}
    return {
        group: [{name: column[name] for name in FIELDS[group]} for column in saved[group]]
        for group in ("numbers", "categoricals")
    }


def preamble(problem: Problem) -> str:
    """The text that began its fingerprint: the ``repr`` of the groups and the encoding, as those classes then were."""

    def call(name: str, fields: Mapping[str, Any]) -> str:
        return f"{name}({', '.join(f'{field}={value!r}' for field, value in fields.items())})"

    def calls(name: str, columns: list[dict[str, Any]]) -> str:
        return f"({', '.join(call(name, column) for column in columns)}{',' * (len(columns) == 1)})"

    groups = call("Groups", {name: getattr(problem.groups, name) for name in ("attributes", "classes", "impossible")})
    fields = _fields(problem.encoding)
    if "size" in fields:
        return f"({groups}, {call('ImageEncoding', fields)})"
    numbers, categoricals = calls("NumberColumn", fields["numbers"]), calls("CategoryColumn", fields["categoricals"])
    return f"({groups}, TableEncoding(numbers={numbers}, categoricals={categoricals}))"


def copy_checkpoints(folder: Path, checkpoints: Checkpoints) -> None:
    """They were named by their step over all stages; a restart's guide had a folder of its own."""
    import orbax.checkpoint as ocp

    with checkpoints.failure("read a checkpoint of format 1"), ocp.StandardCheckpointer() as reader:
        for listing in sorted([*folder.glob("*/_METADATA"), *folder.glob("*_guide/*/_METADATA")]):
            if not (path := listing.parent.resolve()).name.isdecimal():  # a save that was cut short
                continue
            stage = json.loads((path / "_CHECKPOINT_METADATA").read_bytes())["custom_metadata"]["stage"]
            leaves = {name.replace(":cells", ":biases"): leaf for name, leaf in reader.restore(path).items()}
            if checkpoints.latest(stage) < leaves["step"]:
                checkpoints.save(stage, int(leaves["step"]), leaves)
                checkpoints.wait()

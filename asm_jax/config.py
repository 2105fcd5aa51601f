"""The shared defaults, the presets that change them, and config files. Methods and schemes bring their own keys.

docs/settings.md says what each key means.
"""

import copy
import runpy
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict, FieldReference
from ml_collections.config_dict import placeholder

from asm_jax.balancing import SCHEMES
from asm_jax.errors import UserError
from asm_jax.methods import METHODS

Settings = dict[str, Any]
"""By dotted key."""


def defaults() -> ConfigDict:
    """The recipe for images."""
    settings: dict[str, Any] = {
        "seed": 0,
        "steps": 1000,
        "method": "asm",
        "hidden_labels": False,
        "held_out": 0.1,
        "checkpoint_every": 500,
        "precision": "float32",
        "accumulate": 1,
        "bags": {"count": 4, "size": 16, "balanced": True},
        "encoder": {
            "design": "compact",
            "backbone": "",
            "frozen": True,
            "details": 0,
            "text": "sentence-transformers/all-MiniLM-L6-v2",
            "widths": (),
            "strides": (),
            "activation": "relu",
            "norm": "layer",
            "z_size": 0,
            "code_size": 0,
            "binarise": False,
            "colour_blind": False,
            "module": placeholder(object),
        },
        "augment": {"warp": 0.15, "shift": 0.07, "flip": False, "dropout": 0.0},
        "optimiser": {
            "learning_rate": 3e-3,
            "schedule": "cosine",
            "weight_decay": 0.05,
            "prior": 0.0,
            "clip": 2.0,
            "colour_penalty": 0.05,
            "backbone_rate": 0.02,
        },
        "data": {
            "source": FieldReference("", field_type=object),  # a name, or a function
            "root": "",
            "mirror": "",
            "tfds": "",
            "missing": "",
            "colours": "purple,green",
            "digits": "2,4",
            "deployment_share": 0.5,
            "labelled_kept": "",
            "deployment_kept": "",
            "image_size": 0,
            "crop": 0.0,
            "crop_centre": 0.5,
            **dict.fromkeys(("labelled", "deployment", "test", "answers", "label", "attribute", "id"), ""),
            **dict.fromkeys(("numeric", "categorical", "ignore", "impossible", "unlabelled_attributes"), ""),
            **dict.fromkeys(("text", "decimal", "attribute_edges"), ""),
            **{key: placeholder(bool) for key in ("na_is_blank", "exact_spelling", "day_first")},
        },
        "report": {"baseline": True, "show_data": False},
    }
    for own in [method.settings for method in METHODS.values()] + [scheme.settings for scheme in SCHEMES.values()]:
        settings |= copy.deepcopy(own)
    return ConfigDict(settings).lock()


MNIST = {"encoder": {"widths": (32, 64), "strides": (4, 2)}, "report": {"baseline": False, "show_data": True}}
"""Digits need one layer fewer than other images, and are free to show."""

TABLES = {
    "steps": 400,
    "bags": {"count": 8, "size": 32},
    "encoder": {"widths": (64,), "norm": "none"},
    "augment": {"warp": 0.0, "shift": 0.0, "dropout": 0.1},
    "optimiser": {"learning_rate": 7e-3, "weight_decay": 0.3, "prior": 5.0, "colour_penalty": 0.0},
    "loss": {"reconstruction": 0.0},
    "discriminator": {"row_widths": (32,), "bag_widths": (32,), "attention_size": 16},
    "clustering": {"rows": 256},
    "gdro": {"step_size": 1.0},
    "lff": {"q": 0.3},
    "mim": {"weight": 3.0},
    "dann": {"weight": 10.0},
}
"""What changes for tables."""

BACKBONE = {
    "data": {"image_size": 112},
    "encoder": {"widths": (128,), "strides": (), "norm": "none"},
}
"""What changes for any pretrained encoder."""

FROZEN = {
    "data": {"image_size": 140},
    "encoder": {"widths": (128,), "strides": (), "norm": "none", "details": 384},
    "steps": 1000,
    "bags": {"count": 4, "size": 56},
    "augment": {"warp": 0.0, "shift": 0.0, "flip": False, "dropout": 0.15},
    "optimiser": {"learning_rate": 1e-3, "weight_decay": 0.3, "prior": 5.0, "colour_penalty": 0.0},
    "loss": {"reconstruction": 0.1},
    "clustering": {"rows": 256},
    "dro": {"threshold": 0.1},
    "gdro": {"step_size": 0.001},
    "mim": {"weight": 0.01},
    "dann": {"weight": 1.0},
}
"""What changes for the features of a frozen backbone."""

FINE_TUNED = {
    **BACKBONE,
    "steps": 400,
    "bags": {"count": 4, "size": 16},
    "augment": {"warp": 0.08, "shift": 0.06, "dropout": 0.0},
    "optimiser": {"learning_rate": 1e-3, "weight_decay": 0.05, "prior": 0.0, "colour_penalty": 0.0},
    "loss": {"reconstruction": 0.0},
}
"""What changes when a backbone learns too."""

PUBLISHED = {
    "stop_gradient": False,
    "within_class": False,
    "held_out": 0.0,
    "checkpoint_every": 1000,
    "balancing": "none",
    "report": {"baseline": False},
    "encoder": {"design": "published", "norm": "none", "activation": "gelu"},
    "augment": {"warp": 0.0, "shift": 0.0, "flip": False, "dropout": 0.0},
    "optimiser": {"schedule": "constant", "weight_decay": 0.0, "prior": 0.0, "clip": 0.0, "colour_penalty": 0.0},
    "loss": {"reconstruction": 1.0, "code_norm": 0.0},
    "discriminator": {
        "row_widths": (256, 256),
        "bag_widths": (256, 256),
        "attention_size": 32,
        "activation": "gelu",
        "fresh_bags": True,
    },
    "clustering": {"rows": 256, "learning_rate": 1e-3},
}
"""What every ``:paper`` variant shares: none of our additions."""

PUBLISHED_DIGITS = {
    "steps": 8000,
    "balancing": "ranking",
    "encoder": {"widths": (16, 32, 64, 128), "z_size": 127},
    "optimiser": {"learning_rate": 3e-4},
    "loss": {"code_norm": 0.01, "adversarial": 0.001, "classes": 0.01, "attribute": 0.01},
    "discriminator": {"row_widths": (256, 256, 32)},
    "clustering": {"pretrain_steps": 4000, "steps": 2000},
}


PRESETS = {
    "MNIST": MNIST,
    "TABLES": TABLES,
    "BACKBONE": BACKBONE,
    "FROZEN": FROZEN,
    "FINE_TUNED": FINE_TUNED,
    "PUBLISHED": PUBLISHED,
    "PUBLISHED_DIGITS": PUBLISHED_DIGITS,
}


def flattened(settings: ConfigDict | Mapping[str, Any]) -> Settings:
    return flatten_dict(settings.to_dict() if isinstance(settings, ConfigDict) else dict(settings), sep=".")


@dataclass(frozen=True)
class Recipe:
    common: tuple[Mapping[str, Any], ...]
    variants: Mapping[str, list[Mapping[str, Any]]]

    def changes(self, variant: str) -> list[Mapping[str, Any]]:
        if variant and variant not in self.variants:
            raise UserError(f"This config has no variant {variant!r}; it has: {', '.join(self.variants) or 'none'}.")
        return [*self.common, *self.variants.get(variant, ())]

    def __call__(self, variant: str = "") -> ConfigDict:
        config = defaults()
        for change in self.changes(variant):
            try:
                config.update(change)
            except (KeyError, TypeError) as error:
                raise UserError(f"The config file has a wrong setting: {error}") from error
        return config


def recipe(*changes: Mapping[str, Any], **variants: list[Mapping[str, Any]]) -> Recipe:
    """A config file's ``get_config``: the defaults with the changes, and then those of the chosen variant."""
    return Recipe(changes, variants)


@dataclass(frozen=True)
class ConfigFile:
    config: ConfigDict
    basis: tuple[str, ...]
    """What it takes from this release: the shipped config that it is, or the presets that it lists."""
    own: Settings
    """What a user's file sets beyond that."""
    shipped: Settings = field(default_factory=dict)
    """What a shipped one does."""


def load(name: str) -> ConfigDict:
    return read(name).config


def read(name: str) -> ConfigFile:
    """Read ``path/to/file.py`` or a shipped config's name, either with an optional ``:variant``."""
    location, _, variant = name.rpartition(":") if ":" in Path(name).name else (name, "", "")
    package = Path(__file__).parent
    shipped = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    path = Path(location) if location.endswith(".py") else shipped / f"{location}.py"
    if not path.is_file():
        names = ", ".join(sorted(file.stem for file in shipped.glob("*.py")))
        raise UserError(f"There is no config {location!r}. Give a Python file, or one of: {names}.")
    get_config = runpy.run_path(str(path)).get("get_config")
    if get_config is None:
        raise UserError(f"{path} defines no get_config.")
    config = (get_config(variant) if variant else get_config()).lock()
    basis, own = _origins(get_config, variant, flattened(config))
    if path.parent.samefile(shipped):
        return ConfigFile(config, (f"{path.stem}:{variant}".rstrip(":"),), {}, own)
    return ConfigFile(config, basis, own)


def _origins(get_config: Any, variant: str, settings: Settings) -> tuple[tuple[str, ...], Settings]:
    """The presets that a file lists, and what it sets itself."""
    if not isinstance(get_config, Recipe):
        usual = flattened(defaults())
        return (), {key: value for key, value in settings.items() if value != usual.get(key)}
    changes, presets = get_config.changes(variant), {id(preset): name for name, preset in PRESETS.items()}
    basis = tuple(presets[id(change)] for change in changes if id(change) in presets)
    return basis, {key: settings[key] for change in changes if id(change) not in presets for key in flattened(change)}

"""Every default, once. docs/settings.md says what each key means."""

import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from asm_jax.errors import UserError


def defaults() -> ConfigDict:
    """The recipe for images."""
    settings = {
        "seed": 0,
        "steps": 600,
        "method": "asm",
        "balancing": "likelihood",
        "hidden_labels": False,
        "stop_gradient": placeholder(bool),
        "clusters": 0,
        "held_out": 0.1,
        "label_noise": 0.0,
        "checkpoint_every": 500,
        "precision": "float32",
        "accumulate": 1,
        "bags": {"count": 4, "size": 16, "balanced": True},
        "encoder": {
            "design": "compact",
            "backbone": "",
            "frozen": True,
            "widths": (),
            "strides": (),
            "activation": "relu",
            "norm": "layer",
            "z_size": 0,
            "code_size": 0,
            "binarise": False,
            "colour_blind": placeholder(bool),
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
        "loss": {
            "reconstruction": 10.0,
            "pixels": "l2",
            "code_norm": 0.01,
            "adversarial": 0.03,
            "classes": 1.0,
            "attribute": 1.0,
        },
        "discriminator": {
            "pooling": "gated",
            "row_widths": (64,),
            "bag_widths": (64,),
            "attention_size": 32,
            "activation": "relu",
            "members": 1,
            "reset_probability": 0.0,
            "updates": 1,
            "fresh_bags": False,
            "learning_rate": 0.0,
        },
        "likelihood": {
            "steps": 900,
            "rows": 64,
            "learning_rate": 3e-3,
            "restarts": 2,
            "parsimony": 0.03,
            "sharpness": 0.2,
            "pseudo_labels": True,
            "warm_start": True,
        },
        "clustering": {"pretrain_steps": 800, "steps": 1500, "rows": 128, "top": 5, "learning_rate": 3e-3},
        "dro": {"threshold": 0.3},
        "gdro": {"step_size": 0.01},
        "lff": {"q": 0.7},
        "mim": {"weight": 0.1},
        "dann": {"weight": 0.1},
        "data": {
            "source": "",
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
            **dict.fromkeys(("labelled", "deployment", "test", "label", "attribute", "id"), ""),
            **dict.fromkeys(("numeric", "categorical", "ignore", "impossible", "unlabelled_attributes"), ""),
            "decimal": "",
            **{key: placeholder(bool) for key in ("na_is_blank", "exact_spelling", "day_first")},
        },
        "report": {"baseline": True, "show_data": False},
    }
    return ConfigDict(settings).lock()


MNIST = {"encoder": {"widths": (32, 64), "strides": (4, 2)}, "report": {"baseline": False, "show_data": True}}
"""Digits need one layer fewer than other images, and are free to show."""

TABLES = {
    "steps": 1000,
    "bags": {"count": 8, "size": 32},
    "encoder": {"widths": (64,), "norm": "none"},
    "augment": {"warp": 0.0, "shift": 0.0, "dropout": 0.1},
    "optimiser": {"weight_decay": 0.3, "prior": 5.0, "colour_penalty": 0.0},
    "loss": {"reconstruction": 0.1},
    "likelihood": {"steps": 1500, "rows": 256},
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
    **BACKBONE,
    "steps": 1000,
    "bags": {"count": 4, "size": 56},
    "augment": {"warp": 0.0, "shift": 0.0, "flip": False, "dropout": 0.15},
    "optimiser": {"learning_rate": 1e-3, "weight_decay": 0.3, "prior": 5.0, "colour_penalty": 0.0},
    "loss": {"reconstruction": 0.1},
    "likelihood": {"steps": 1000, "rows": 256, "learning_rate": 1e-3},
    "clustering": {"rows": 256},
    "dro": {"threshold": 0.1},
    "gdro": {"step_size": 0.001},
    "mim": {"weight": 0.01},
    "dann": {"weight": 1.0},
}
"""What changes for the features of a frozen backbone."""

FINE_TUNED = {
    **BACKBONE,
    "steps": 200,
    "bags": {"count": 4, "size": 16},
    "augment": {"warp": 0.08, "shift": 0.06, "dropout": 0.0},
    "optimiser": {"learning_rate": 1e-3, "weight_decay": 0.05, "prior": 0.0, "colour_penalty": 0.0},
    "loss": {"reconstruction": 0.0},
    "likelihood": {"steps": 400, "rows": 64, "learning_rate": 1e-3},
}
"""What changes when a backbone learns too."""

PUBLISHED = {
    "stop_gradient": False,
    "held_out": 0.0,
    "checkpoint_every": 100,
    "balancing": "none",
    "report": {"baseline": False},
    "encoder": {"design": "published", "norm": "none", "activation": "gelu"},
    "augment": {"warp": 0.0, "shift": 0.0, "flip": False, "dropout": 0.0},
    "optimiser": {"schedule": "constant", "weight_decay": 0.0, "prior": 0.0, "clip": 0.0, "colour_penalty": 0.0},
    "loss": {"reconstruction": 1.0, "code_norm": 0.0},
    "discriminator": {"row_widths": (256, 256), "bag_widths": (256, 256), "activation": "gelu", "fresh_bags": True},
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


def recipe(*changes: Mapping[str, Any], **variants: list[Mapping[str, Any]]) -> Any:
    """A config file's ``get_config``: the defaults with the changes, and then those of the chosen variant."""

    def get_config(variant: str = "") -> ConfigDict:
        if variant and variant not in variants:
            raise UserError(f"This config has no variant {variant!r}; it has: {', '.join(variants) or 'none'}.")
        config = defaults()
        for change in (*changes, *variants.get(variant, ())):
            config.update(change)
        return config

    return get_config


def load(name: str) -> ConfigDict:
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
    return (get_config(variant) if variant else get_config()).lock()

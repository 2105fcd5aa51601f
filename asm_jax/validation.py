"""Resolve a config from a user's settings, and refuse any that are unknown, impossible or would be ignored."""

import difflib
import math
from collections.abc import Collection, Mapping
from typing import Any

from ml_collections import ConfigDict, FrozenConfigDict

from asm_jax.balancing import SCHEMES
from asm_jax.balancing.scheme import teaches_classes
from asm_jax.config import BACKBONE, FINE_TUNED, FROZEN, Settings, flattened
from asm_jax.data.encoding import Encoding
from asm_jax.data.files.pictures import LARGEST_NATURAL_SIZE
from asm_jax.data.names import listed, name_key
from asm_jax.data.own import images as own_images
from asm_jax.data.sets import Dataset, require_two_classes
from asm_jax.data.sources import SOURCES
from asm_jax.errors import UserError
from asm_jax.methods import METHODS
from asm_jax.models.discriminator import POOLINGS
from asm_jax.models.layers import ACTIVATIONS, NORMS
from asm_jax.models.network import Network
from asm_jax.models.pretrained.dinov2 import PATCH
from asm_jax.unread import STEM, unread

CHOICES: dict[str, Collection[str]] = {
    "method": METHODS,
    "balancing": SCHEMES,
    "data.source": SOURCES,
    "data.decimal": ("", ".", ","),
    "precision": ("float32", "bfloat16"),
    "encoder.design": ("compact", "published"),
    "encoder.activation": ACTIVATIONS,
    "encoder.norm": NORMS,
    "optimiser.schedule": ("cosine", "constant"),
    "loss.pixels": ("l1", "l2"),
    "discriminator.pooling": POOLINGS,
    "discriminator.activation": ACTIVATIONS,
}
ZERO_ALLOWED = (
    "seed",
    "clusters",
    "encoder.z_size",
    "encoder.code_size",
    "encoder.details",
    "likelihood.rounds",
    "checkpoint_every",
    "data.image_size",
)
"""Every other whole number is at least 1, and every other fraction at least 0."""
POSITIVE = (
    *("optimiser.learning_rate", "clustering.learning_rate"),
    *(key for method in METHODS.values() for key in method.positive),
)
MAXIMA = {
    "seed": 2**32 - 1,
    "held_out": 0.5,
    "label_noise": 1,
    "augment.warp": 0.5,
    "augment.shift": 0.5,
    "augment.dropout": 0.9,
    "discriminator.reset_probability": 1,
    "data.deployment_share": 1,
    "data.crop": 1,
    "data.crop_centre": 1,
    "data.image_size": 1024,
}
PHOTOGRAPH_BACKBONE = "dinov2-small"
OWN_LAYERS = (
    *("encoder.design", "encoder.module", "encoder.widths", *STEM),
    *("augment.warp", "augment.shift", "augment.flip", "loss.pixels"),
)
BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
HARMLESS_WHEN_OFF = ("hidden_labels", "report.baseline")
"""A sweep may switch these off for every run, also for those that have nothing to switch."""


def configured(base: ConfigDict, overrides: Mapping[str, Any], image_side: int = 0) -> FrozenConfigDict:
    """The checked config of a new run. Overrides have dotted keys, and values as objects or as command-line text."""
    return checked(resolved(base, parsed(base, overrides), image_side), overrides)


def parsed(base: ConfigDict, overrides: Mapping[str, Any]) -> Settings:
    """The overrides, each with the type of its key."""
    config = base.copy_and_resolve_references()
    known = flattened(config)
    for key, value in overrides.items():
        if key not in known:
            near = difflib.get_close_matches(key, known, n=1)
            raise UserError(f"There is no setting {key!r}." + (f" Did you mean {near[0]}?" if near else ""))
        if key == "encoder.module" and isinstance(value, str):
            raise UserError("encoder.module is a linen module, so it is set in a config file.")
        kind = bool if known[key] is None else str if callable(known[key]) else type(known[key])
        try:
            config.update_from_flattened_dict(
                {key: _parse(value, kind) if isinstance(value, str) or kind is tuple else value}
            )
        except (ValueError, TypeError, KeyError) as error:
            wanted = {bool: "True or False", int: "a whole number", tuple: "whole numbers, such as 32,64", str: "text"}
            raise UserError(f"{key} is {value!r}, but must be {wanted.get(kind, 'a number')}.") from error
    return {key: value for key, value in flattened(config).items() if key in overrides}


def _backbone(base: ConfigDict, overrides: Settings, image_side: int) -> str:
    """For ``auto``: photographs get a pretrained encoder, unless a setting is meant for a network of our own."""
    if (name := overrides.get("encoder.backbone", base.encoder.backbone)) != "auto":
        return "" if name == "none" else name
    data, usual = ConfigDict(base.data.to_dict() | _section(overrides, "data")), flattened(base)
    if any(overrides.get(key) not in (None, usual[key]) for key in OWN_LAYERS) or data.image_size % PATCH:
        return ""
    image_side = image_side or (own_images.usual_side(data) if data.source == "images" and data.labelled else 0)
    return PHOTOGRAPH_BACKBONE if image_side > LARGEST_NATURAL_SIZE else ""


def resolved(base: ConfigDict, overrides: Settings, image_side: int = 0) -> ConfigDict:
    """The base with the overrides, and with the defaults that follow from them and from the images' usual side."""
    overrides = overrides | {"encoder.backbone": _backbone(base, overrides, image_side)}
    base = base.copy_and_resolve_references()
    base.encoder.backbone = "" if base.encoder.backbone == "auto" else base.encoder.backbone
    config = base.copy_and_resolve_references()
    encoder, chosen = base.encoder, base.encoder.to_dict() | _section(overrides, "encoder")
    if chosen["backbone"] and (not encoder.backbone or chosen["frozen"] != encoder.frozen):
        # The base's layers and schedule were for another kind of encoder. A published one keeps its schedule.
        config.update((FROZEN if chosen["frozen"] else FINE_TUNED) if chosen["design"] == "compact" else BACKBONE)
        if encoder.backbone or overrides.get("data.source", base.data.source) in ("digits", "mnist"):
            config.data.image_size = base.data.image_size
    elif encoder.backbone and not chosen["backbone"]:
        raise UserError("This config's recipe needs an encoder.backbone. Without one, start from --config=images.")
    config.update_from_flattened_dict(overrides)
    _check_values(config)
    method = METHODS[config.method]
    if config.method != base.method and "steps" not in overrides:
        if base.balancing == "ranking" and "clustering.steps" not in method.reads:
            config.steps += base.clustering.pretrain_steps + base.clustering.steps
        config.steps = max(config.steps // method.passes, 1)
    if config.within_class is None:
        config.within_class = teaches_classes(config)
    if config.stop_gradient is None:
        # Without labels for deployment slots, the stop keeps the two sets from meeting.
        config.stop_gradient = teaches_classes(config)
    return config


def checked(config: ConfigDict, keys: Collection[str]) -> FrozenConfigDict:
    """The config, which nothing can change from here on. ``keys`` are those that the user has overridden."""
    _check_values(config)
    _refuse_unread(config, keys)
    if config.data.label and name_key(config.data.label) in map(name_key, listed(config.data.attribute)):
        raise UserError(f"{config.data.label!r} cannot be both the label and the attribute.")
    if config.method == "asm" and config.within_class and config.balancing not in ("likelihood", "oracle"):
        raise UserError("within_class needs the deployment rows' groups: choose balancing=likelihood.")
    if config.label_noise and not (config.encoder.backbone and config.encoder.frozen):
        raise UserError("label_noise needs a frozen encoder.backbone, whose features say which groups are alike.")
    if config.accumulate > 1 and not METHODS[config.method].accumulates:
        raise UserError(f"method={config.method} weighs each row by the whole batch, so accumulate must be 1.")
    return FrozenConfigDict(config.to_dict())


def _section(settings: Settings, name: str) -> Settings:
    return {key.removeprefix(f"{name}."): value for key, value in settings.items() if key.startswith(f"{name}.")}


def _parse(value: Any, kind: type) -> Any:
    if kind is bool:
        return BOOLEANS[value.lower()]
    if kind is tuple:
        return tuple(map(int, value.strip("()[]").replace(",", " ").split() if isinstance(value, str) else value))
    return kind(value)


def _check_values(config: ConfigDict) -> None:
    for key, value in flattened(config).items():
        if key in CHOICES and not callable(value) and value not in CHOICES[key]:
            choices = (name if name.isidentifier() else repr(name) for name in CHOICES[key])
            raise UserError(f"{key} is {value!r}; choose from {', '.join(choices)}.")
        _check_range(key, value)


def _check_range(key: str, value: Any) -> None:
    for number in value if isinstance(value, tuple) else [value]:
        if isinstance(number, bool) or not isinstance(number, int | float):
            continue
        low, high = int(isinstance(number, int) and key not in ZERO_ALLOWED), MAXIMA.get(key, math.inf)
        if not (math.isfinite(number) and low <= number <= high) or (key in POSITIVE and number == 0):
            lower = "above 0" if key in POSITIVE else f"at least {low}"
            raise UserError(
                f"{key} is {value}, but must be {lower}" + (f" and at most {high}." if key in MAXIMA else ".")
            )


def _refuse_unread(config: ConfigDict, keys: Collection[str], encoding: Encoding | None = None) -> None:
    for key, reason in unread(config, encoding).items():
        if key in keys and (key not in HARMLESS_WHEN_OFF or config[key]):
            raise UserError(f"{key} would be ignored {reason}. Remove it.")


def check_fits_data(config: ConfigDict, dataset: Dataset, keys: Collection[str] = ()) -> None:
    problem = dataset.problem
    groups, seen, scheme = problem.groups, problem.seen, METHODS[config.method].scheme(config)
    if not len(problem.deployment):
        raise UserError("The deployment set is empty. It needs unlabelled rows from all groups.")
    require_two_classes(groups.classes)
    if not seen.any(0).all():
        raise UserError(
            f"The class {groups.classes[seen.any(0).argmin()]!r} has no labelled rows; every class needs some."
        )
    if scheme == "ranking" and 0 < config.clusters < seen.sum():
        raise UserError(
            f"clusters is {config.clusters}, but ranking needs one for each of the {seen.sum()} labelled groups."
        )
    if scheme in ("ranking", "kmeans") and (config.clusters or groups.possible.sum()) > len(problem.deployment):
        raise UserError(f"There are more clusters than the {len(problem.deployment)} deployment rows.")
    if config.encoder.backbone and "encoder.backbone" not in problem.encoding.settings:
        raise UserError(f"encoder.backbone reads images, but the data is {problem.encoding.noun}.")
    if "report.baseline" in keys and config.report.baseline and not dataset.test:
        raise UserError("report.baseline would be ignored without a test set. Remove it.")
    _refuse_unread(config, keys, problem.encoding)
    Network.of(config.encoder, problem.encoding, groups.shape)  # refuses layers that do not fit the inputs

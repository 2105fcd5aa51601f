"""Apply a user's settings, and refuse any that are unknown, impossible or would be ignored."""

import difflib
import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict

from asm_jax.balancing import SCHEMES
from asm_jax.balancing.result import teaches_classes
from asm_jax.config import BACKBONE, FINE_TUNED, FROZEN
from asm_jax.data.encoding import Encoding, ImageEncoding
from asm_jax.data.names import listed, name_key
from asm_jax.data.sets import Problem, require_two_classes
from asm_jax.data.sources import SOURCES
from asm_jax.errors import UserError
from asm_jax.methods import METHODS
from asm_jax.models import dinov2
from asm_jax.models.architecture import Architecture
from asm_jax.models.discriminator import POOLINGS
from asm_jax.models.layers import ACTIVATIONS, NORMS

CHOICES: dict[str, Collection[str]] = {
    "method": METHODS,
    "balancing": SCHEMES,
    "data.source": SOURCES,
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
    "likelihood.restarts",
    "checkpoint_every",
    "data.image_size",
)
"""Every other whole number is at least 1, and every other fraction at least 0."""
POSITIVE = ("optimiser.learning_rate", "likelihood.learning_rate", "clustering.learning_rate", "lff.q")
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
ONLY_FOR_OUR_STEM = ("encoder.strides", "encoder.colour_blind", "optimiser.colour_penalty")
ONLY_FOR_IMAGES = (*ONLY_FOR_OUR_STEM, "augment.warp", "augment.shift", "augment.flip", "loss.pixels")
ONLY_FOR_TABLES = ("augment.dropout",)
BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


def flattened(config: ConfigDict) -> dict[str, Any]:
    return flatten_dict(config.to_dict(), sep=".")


def configured(base: ConfigDict, overrides: Mapping[str, Any]) -> ConfigDict:
    """A checked copy of ``base``. Overrides have dotted keys, and values as objects or as command-line text."""
    config = _overridden(base, overrides)
    encoder = config.encoder
    newly_pretrained = encoder.backbone and (not base.encoder.backbone or encoder.frozen != base.encoder.frozen)
    if newly_pretrained:
        # The base's layers and schedule were for another kind of encoder. A published one keeps its schedule.
        changes = FROZEN if encoder.frozen else FINE_TUNED
        config = base.copy_and_resolve_references()
        config.update(changes if encoder.design == "compact" else BACKBONE)
        if base.encoder.backbone or config.data.source in ("digits", "mnist"):
            config.data.image_size = base.data.image_size
        config = _overridden(config, overrides)
    elif base.encoder.backbone and not encoder.backbone:
        raise UserError("This config's recipe needs an encoder.backbone. Without one, start from --config=images.")
    if base.balancing == "likelihood" != config.balancing and "steps" not in overrides:
        config.steps += config.likelihood.steps  # without that stage's warm start, matching needs longer
    for key, value in flattened(config).items():
        _check_value(key, value)
    _refuse_ignored(config, overrides)
    _refuse_clashes(config, overrides)
    if config.stop_gradient is None:
        # Without labels for deployment slots, the stop keeps the two sets from meeting.
        config.stop_gradient = teaches_classes(config)
    return config


def _overridden(base: ConfigDict, overrides: Mapping[str, Any]) -> ConfigDict:
    config = base.copy_and_resolve_references()
    known = flattened(config)
    for key, value in overrides.items():
        if key not in known:
            near = difflib.get_close_matches(key, known, n=1)
            raise UserError(f"There is no setting {key!r}." + (f" Did you mean {near[0]}?" if near else ""))
        kind = bool if known[key] is None else type(known[key])
        try:
            config.update_from_flattened_dict(
                {key: _parse(value, kind) if isinstance(value, str) or kind is tuple else value}
            )
        except (ValueError, TypeError, KeyError) as error:
            wanted = {bool: "True or False", int: "a whole number", tuple: "whole numbers, such as 32,64", str: "text"}
            raise UserError(f"{key} is {value!r}, but must be {wanted.get(kind, 'a number')}.") from error
    return config


def _parse(value: Any, kind: type) -> Any:
    if kind is bool:
        return BOOLEANS[value.lower()]
    if kind is tuple:
        return tuple(map(int, value.strip("()[]").replace(",", " ").split() if isinstance(value, str) else value))
    return kind(value)


def _check_value(key: str, value: Any) -> None:
    if key in CHOICES and value not in CHOICES[key]:
        raise UserError(f"{key} is {value!r}; choose from {', '.join(CHOICES[key])}.")
    for number in value if isinstance(value, tuple) else [value]:
        if isinstance(number, bool) or not isinstance(number, int | float):
            continue
        low, high = int(isinstance(number, int) and key not in ZERO_ALLOWED), MAXIMA.get(key, math.inf)
        if not (math.isfinite(number) and low <= number <= high) or (key in POSITIVE and number == 0):
            lower = "above 0" if key in POSITIVE else f"at least {low}"
            raise UserError(
                f"{key} is {value}, but must be {lower}" + (f" and at most {high}." if key in MAXIMA else ".")
            )


def _refuse_ignored(config: ConfigDict, keys: Collection[str]) -> None:
    def read_by(reads: Collection[str]) -> Callable[[str], bool]:
        return lambda key: key in reads or key.partition(".")[0] in reads

    method = METHODS[config.method]
    balances = "balancing" in method.reads
    by_any_scheme = read_by([key for scheme in SCHEMES.values() for key in scheme.reads])
    by_any_method = read_by([key for other in METHODS.values() for key in other.reads])
    for key in keys:
        section, _, name = key.partition(".")
        if section == "data":
            ignored, cause = name not in ("source", "root", *SOURCES[config.data.source].reads), "data.source"
        elif balances and by_any_scheme(key):
            ignored, cause = not read_by(SCHEMES[config.balancing].reads)(key), "balancing"
        else:
            ignored, cause = (by_any_method(key) or by_any_scheme(key)) and not read_by(method.reads)(key), "method"
        if ignored and (key != "hidden_labels" or config.hidden_labels):
            raise UserError(f"{key} would be ignored with {cause}={config[cause]}. Remove it, or change {cause}.")


def _refuse_clashes(config: ConfigDict, keys: Collection[str]) -> None:
    encoder, data = config.encoder, config.data
    if data.label and name_key(data.label) in map(name_key, listed(data.attribute)):
        raise UserError(f"{data.label!r} cannot be both the label and the attribute.")
    frozen = bool(encoder.backbone) and encoder.frozen
    ignored = {
        "without encoder.backbone": () if encoder.backbone else ("encoder.frozen", "optimiser.backbone_rate"),
        "with encoder.backbone": ONLY_FOR_OUR_STEM if encoder.backbone else (),
        "with a frozen backbone": (*ONLY_FOR_IMAGES, "optimiser.backbone_rate") if frozen else (),
    }
    for cause, names in ignored.items():
        if found := set(names) & set(keys):
            raise UserError(f"{min(found)} would be ignored {cause}.")
    if config.label_noise and not frozen:
        raise UserError("label_noise needs a frozen encoder.backbone, whose features say which groups are alike.")
    if config.accumulate > 1 and not METHODS[config.method].accumulates:
        raise UserError(f"method={config.method} weighs each row by the whole batch, so accumulate must be 1.")


def check_fits_data(config: ConfigDict, problem: Problem, keys: Collection[str] = ()) -> None:
    groups, seen = problem.groups, problem.seen
    if not len(problem.deployment):
        raise UserError("The deployment set is empty. It needs unlabelled rows from all groups.")
    require_two_classes(groups.classes)
    if not seen.any(0).all():
        raise UserError(
            f"The class {groups.classes[seen.any(0).argmin()]!r} has no labelled rows; every class needs some."
        )
    if config.balancing == "ranking" and 0 < config.clusters < seen.sum():
        raise UserError(
            f"clusters is {config.clusters}, but ranking needs one for each of the {seen.sum()} labelled groups."
        )
    if config.balancing in ("ranking", "kmeans") and (config.clusters or groups.possible.sum()) > len(
        problem.deployment
    ):
        raise UserError(f"There are more clusters than the {len(problem.deployment)} deployment rows.")
    if config.encoder.backbone and not isinstance(problem.encoding, ImageEncoding):
        raise UserError("encoder.backbone reads images, but the data is a table.")
    encoder = Architecture.fitted(config.encoder.to_dict(), problem.encoding, *groups.shape)
    _check_fits_inputs(encoder, problem.encoding, () if encoder.backbone and encoder.frozen else keys)


def _check_fits_inputs(encoder: Architecture, encoding: Encoding, keys: Collection[str]) -> None:
    images = isinstance(encoding, ImageEncoding)
    for key in keys:
        if key in (ONLY_FOR_TABLES if images else ONLY_FOR_IMAGES):
            raise UserError(f"{key} would be ignored, because the data is {'images' if images else 'a table'}.")
    if not isinstance(encoding, ImageEncoding):
        return
    if encoder.backbone:
        if encoder.backbone.startswith("dinov2") and encoding.size % dinov2.PATCH:
            raise UserError(
                f"DINOv2 needs an image size that is a multiple of {dinov2.PATCH}, not {encoding.size}. "
                "Set data.image_size if this data has it, or use a ResNet."
            )
        return
    if encoder.design == "compact" and (
        len(encoder.strides) != len(encoder.widths) or max(encoder.strides[1:], default=1) > 2
    ):
        raise UserError(
            "encoder.strides needs a patch size, and then a 1 or 2 for each further entry of encoder.widths."
        )
    reduction = math.prod(encoder.strides) if encoder.design == "compact" else 2 ** len(encoder.widths)
    if encoding.size % reduction:
        raise UserError(
            f"The encoder shrinks images {reduction} times, which does not divide their size, {encoding.size}."
        )

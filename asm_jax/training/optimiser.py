"""The optimiser that the ``optimiser`` settings describe."""

from collections.abc import Callable

import jax
import optax
from ml_collections import ConfigDict

from asm_jax.core.state import Params

WARM_UP = 0.05
FEWEST_ROWS = 300
"""Caution makes the prior no stronger than for this many rows, or it would take every weight to zero."""


def adamw(
    settings: ConfigDict,
    steps: int,
    labelled_rows: int,
    learning_rate: float,
    has_backbone: bool = False,
    caution: int = 1,
) -> optax.GradientTransformation:
    """``caution`` multiplies both penalties on the weights."""
    rate: optax.ScalarOrSchedule = learning_rate
    if settings.schedule == "cosine":
        rate = optax.warmup_cosine_decay_schedule(learning_rate / 25, learning_rate, int(WARM_UP * steps), steps)
    chain = [optax.clip_by_global_norm(settings.clip)] if settings.clip else []
    if settings.prior:
        rows = max(labelled_rows / caution, min(labelled_rows, FEWEST_ROWS))
        # Rounded, so that sets of nearly the same size share compiled code.
        chain.append(optax.add_decayed_weights(float(f"{settings.prior / rows:.1g}"), _named("kernel")))
    if settings.colour_penalty:
        chain.append(optax.add_decayed_weights(settings.colour_penalty, _named("colour")))
    chain.append(optax.adamw(rate, weight_decay=caution * settings.weight_decay, mask=_named("kernel")))
    if has_backbone:
        chain.append(optax.masked(optax.scale(settings.backbone_rate), _named("backbone")))
    return optax.chain(*chain)


def _named(name: str) -> Callable[[Params], Params]:
    return lambda params: jax.tree.map_with_path(lambda path, _: jax.tree_util.DictKey(name) in path, params)

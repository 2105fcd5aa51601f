"""The optimiser that the ``optimiser`` settings describe. Its rates are arrays, so they do not shape a program."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import optax
from jax.tree_util import Partial
from ml_collections import ConfigDict

from asm_jax.core.state import Params

TICKS, WARM_UP = 1000, 50
"""The schedule's own clock, which a stage of any length runs through once."""
FEWEST_ROWS = 300
"""The prior is no stronger than for this many rows, or it would take every weight to zero."""


def adamw(
    settings: ConfigDict,
    steps: int,
    labelled_rows: int,
    learning_rate: float,
    has_backbone: bool = False,
    caution: int = 1,
) -> optax.GradientTransformation:
    """``caution`` multiplies both penalties on the weights."""
    rows = max(labelled_rows / caution, FEWEST_ROWS)
    optional = {"clip": settings.clip, "prior": settings.prior / rows, "colour": settings.colour_penalty}
    rates = {name: value for name, value in optional.items() if value}
    rates |= {"learning": learning_rate, "decay": caution * settings.weight_decay}
    rates |= {"backbone": settings.backbone_rate} if has_backbone else {}
    rates |= {"pace": TICKS / steps} if settings.schedule == "cosine" else {}
    return _deferred(_chain, jax.tree.map(np.float32, rates))


def adam(learning_rate: float) -> optax.GradientTransformation:
    return _deferred(optax.adam, np.float32(learning_rate))


def _chain(rates: dict[str, Any]) -> optax.GradientTransformation:
    def annealed(step: Any) -> Any:
        return rates["learning"] * optax.warmup_cosine_decay_schedule(1 / 25, 1, WARM_UP, TICKS)(step * rates["pace"])

    chain = [optax.clip_by_global_norm(rates["clip"])] if "clip" in rates else []
    for penalty, part in ("prior", "kernel"), ("colour", "colour"):
        if penalty in rates:
            chain.append(optax.add_decayed_weights(rates[penalty], _named(part)))
    rate = annealed if "pace" in rates else rates["learning"]
    chain.append(optax.adamw(rate, weight_decay=rates["decay"], mask=_named("kernel")))
    if "backbone" in rates:
        chain.append(optax.masked(optax.scale(rates["backbone"]), _named("backbone")))
    return optax.chain(*chain)


def _deferred(build: Callable[..., optax.GradientTransformation], *settings: Any) -> optax.GradientTransformation:
    """``build(*settings)``, in the form that `programs` takes apart."""
    return optax.GradientTransformation(*(Partial(_call, build, settings, name) for name in ("init", "update")))


def _call(build: Callable[..., Any], settings: tuple[Any, ...], method: str, *inputs: Any) -> Any:
    return getattr(build(*settings), method)(*inputs)


def _named(name: str) -> Callable[[Params], Params]:
    return lambda params: jax.tree.map_with_path(lambda path, _: jax.tree_util.DictKey(name) in path, params)

"""A stage's state before its first step."""

import math
from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.extend.random import define_prng_impl
from jax.tree_util import Partial
from jaxtyping import Array, UInt32

from asm_jax.core.state import Params, TrainState
from asm_jax.data import batches
from asm_jax.training import programs
from asm_jax.training.stage import Selection, Stage

Key = UInt32[Array, "2"]


def _mixed(words: UInt32[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    """MurmurHash3's finaliser: a bijection in which each bit of the input flips half of the output."""
    for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35):
        words = (words ^ (words >> shift)) * np.uint32(factor)
    return words ^ (words >> 16)


def _bits(key: Key, width: int, shape: tuple[int, ...]) -> Array:
    counts = jax.lax.iota(np.uint32, math.prod(shape) * max(width // 32, 1))
    words = _mixed(_mixed(counts + key[0]) ^ key[1])
    if width > 32:
        return jax.lax.bitcast_convert_type(words.reshape(*shape, 2), np.uint64)
    return words.reshape(shape).astype(f"uint{width}")


def _folded(key: Key, number: int | UInt32[Array, ""]) -> Key:
    return _mixed(_mixed(key + np.array([1, 2], np.uint32)) ^ number)


HASHED = define_prng_impl(
    key_shape=(2,),
    seed=lambda seed: _folded(jnp.zeros(2, np.uint32), seed.astype(np.uint32)),
    split=lambda key, shape: _bits(key, 32, (*shape, 2)),
    random_bits=_bits,
    fold_in=_folded,
    name="hashed",
)
"""For first weights only. JAX's own generators take longer to compile than a table's model takes to train."""


def initial_state(stage: Stage, seed: int) -> TrainState:
    words = batches.generator(seed, f"{stage.name} weights").integers(2**32, size=4, dtype=np.uint32)
    initialise = Partial(_initialise, stage.fresh, dict(stage.optimisers), dict(stage.warm))
    state = jax.device_get(programs.compiled(initialise, optimised=False)(words))
    best = Selection(state.params, np.array(np.inf), np.array(0), np.array(np.inf)) if stage.judge else None
    return state.replace(extras=stage.extras, best=best)


def _initialise(
    fresh: Callable[[Array], dict[str, Params]],
    optimisers: Mapping[str, optax.GradientTransformation],
    warm: Params,
    words: UInt32[Array, "4"],
) -> TrainState:
    players = fresh(jax.random.wrap_key_data(words[:2], impl=HASHED))
    params = {name: {part: warm.get(part, new) for part, new in parts.items()} for name, parts in players.items()}
    return TrainState.create(params, optimisers, words[2:])

"""Map a step over all devices with pmap. One device is not a special case."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np

from asm_jax.core.state import Metrics, TrainState
from asm_jax.models import compilation
from asm_jax.training import programs
from asm_jax.training.stage import Step

AXIS = "devices"


def round_up(bags: int, pieces: int) -> int:
    """A bag never straddles devices, nor the pieces of a device's share."""
    return bags + -bags % (jax.device_count() * pieces)


def parallel(step: Step, steps_a_call: int, optimised: bool) -> Callable[[TrainState, Any], tuple[TrainState, Metrics]]:
    """The step for replicated states, and for batches with leading axes [devices, steps_a_call]."""
    outline, arrays = programs.apart(step)
    constants, program = replicate(arrays), None

    def run(state: TrainState, batches: Any) -> tuple[TrainState, Metrics]:
        nonlocal program
        if program is None:
            leaves, structure = jax.tree.flatten((state, batches, constants))
            shapes = structure, *((leaf.shape, leaf.dtype) for leaf in leaves)
            program = _program(outline, steps_a_call, optimised, shapes)
        return program(state, batches, constants)

    return run


@functools.lru_cache(maxsize=programs.KEPT)
def _program(outline: programs.Outline, steps_a_call: int, optimised: bool, shapes: Hashable) -> Callable[..., Any]:
    """``shapes`` only tells programs apart: each is compiled for the inputs of its first call."""

    def steps(state: TrainState, batches: Any, constants: list[Any]) -> tuple[TrainState, Metrics]:
        def advance(state: TrainState, batch: Any) -> tuple[TrainState, Metrics]:
            after, metrics = outline.filled(constants)(state, batch)
            return after.replace(step=state.step + 1), metrics

        if steps_a_call == 1:  # inside a loop, even of one step, XLA's CPU convolutions are many times slower
            state, metrics = advance(state, jax.tree.map(lambda leaf: leaf[0], batches))
            metrics = {name: value[None] for name, value in metrics.items()}
        else:
            state, metrics = jax.lax.scan(advance, state, batches)
        return state, jax.lax.pmean(metrics, AXIS)

    mapped = jax.pmap(compilation.in_float32(steps), axis_name=AXIS, donate_argnums=0)
    compiled: list[Callable[..., Any]] = []

    def run(*inputs: Any) -> tuple[TrainState, Metrics]:
        if not compiled:  # pmap takes compiler options only ahead of time
            compiled.append(mapped.lower(*inputs).compile(programs.options(optimised)))
        return compiled[0](*inputs)

    # Compiled ahead of time, it would no longer take each process's own share of the arrays.
    return run if jax.process_count() == 1 else mapped


def local_share(batch: Any, steps: int, bags: int) -> Any:
    """Deal ``steps * bags`` bags to the devices, and read the rows of this process's share only."""
    dealt = np.arange(steps * bags).reshape(steps, jax.process_count(), jax.local_device_count(), -1)
    mine = dealt[:, jax.process_index()].swapaxes(0, 1)
    return jax.tree.map(lambda leaf: leaf[mine], batch)


def replicate(tree: Any) -> Any:
    mesh = jax.sharding.Mesh(np.array(jax.local_devices()), AXIS)
    copies = jax.tree.map(lambda leaf: np.repeat(np.asarray(leaf)[None], mesh.size, 0), tree)
    return jax.device_put(copies, jax.NamedSharding(mesh, jax.P(AXIS)))


def to_host(tree: Any) -> Any:
    """A copy of the first replica, safe from the next step's reuse of the buffers."""
    copies = jax.device_get(jax.tree.map(lambda leaf: leaf.addressable_data(0), tree))  # all start at once
    return jax.tree.map(lambda leaf, copy: np.array(copy).reshape(leaf.shape[1:]), tree, copies)

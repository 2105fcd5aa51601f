"""Compiled code is kept by what shapes it, so that a second fit compiles nothing.

A function given as ``jax.tree_util.Partial(function, *arguments)`` is taken apart. The arrays among its arguments
become inputs of the program, and all else is its key. A closure works too, but is only ever equal to itself.
"""

import functools
import gc
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax
import numpy as np

from asm_jax.models import compilation

KEPT = 8
"""Programs of each kind. A closure's program keeps alive all that the closure holds."""
FEW_STEPS, FEW_VALUES = 500, 200_000
OBJECTS_A_COLLECTION = 200_000
LIBRARY_KERNELS = ",".join(f"LIBRARY_FUSION_TYPE_{kind}" for kind in ("DOT", "INDIVIDUAL_DOT", "REDUCE", "ELTWISE"))
UNOPTIMISED = {"xla_backend_optimization_level": 0} | (
    {"xla_cpu_experimental_ynn_fusion_type": LIBRARY_KERNELS} if jax.__version_info__ < (0, 11) else {}
)
"""Compiles in a third of the time. With the large operations left to a library's kernels, it runs half as fast."""


class Outline(NamedTuple):
    """A function without its arrays."""

    structure: Any
    fixed: tuple[Hashable, ...]
    """Its leaves, with None for each array."""

    def filled(self, arrays: list[Any]) -> Callable[..., Any]:
        remaining = iter(arrays)
        return self.structure.unflatten(next(remaining) if leaf is None else leaf for leaf in self.fixed)


def apart(function: Callable[..., Any]) -> tuple[Outline, list[Any]]:
    leaves, structure = jax.tree.flatten(function)
    fixed = tuple(None if isinstance(leaf, np.ndarray | np.generic | jax.Array) else leaf for leaf in leaves)
    return Outline(structure, fixed), [leaf for leaf, kept in zip(leaves, fixed, strict=True) if kept is None]


def worth_optimising(steps: int, inputs: Any) -> bool:
    """Whether a stage runs for long enough to win back the time. ``inputs`` are the weights and the batch of a step."""
    return steps > FEW_STEPS or sum(leaf.size for leaf in jax.tree.leaves(inputs)) > FEW_VALUES


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """Tracing makes so many objects that Python's search for garbage would take a tenth of a first fit."""
    usual = gc.get_threshold()[0]
    if not 0 < usual < OBJECTS_A_COLLECTION:  # also while another thread is in here
        yield
        return
    gc.set_threshold(OBJECTS_A_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(usual)


def options(optimised: bool) -> dict[str, Any]:
    """For XLA. On a CPU, its first level of optimisation gives steps as fast as its last, a third sooner."""
    if jax.default_backend() != "cpu":
        return compilation.OPTIONS
    level = {"xla_backend_optimization_level": 1} if optimised else UNOPTIMISED
    return compilation.OPTIONS | level | {"xla_cpu_parallel_codegen_split_count": 2}


def compiled(function: Callable[..., Any], optimised: bool) -> Callable[..., Any]:
    outline, arrays = apart(function)
    return functools.partial(_jitted(outline, optimised), jax.device_put(arrays))


@functools.lru_cache(maxsize=2 * KEPT)
def _jitted(outline: Outline, optimised: bool) -> Callable[..., Any]:
    def program(arrays: list[Any], *inputs: Any) -> Any:
        return outline.filled(arrays)(*inputs)

    return jax.jit(compilation.in_float32(program), compiler_options=options(optimised))

"""How programs are compiled: with float32 products, and quickly, since compiling is a large part of a short run."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# The older CPU code generator compiles in half the time, to code that is as fast.
OPTIONS: dict[str, Any] = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}


def in_float32(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Left alone, a GPU rounds the operands of a float32 product to 11 bits, and a TPU to 8."""

    @functools.wraps(function)
    def exact(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        with jax.default_matmul_precision("float32"):
            return function(*arguments, **named)

    return exact


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """Keep the result: each one compiles for itself."""
    return jax.jit(in_float32(function), compiler_options=OPTIONS, **options)


def jit_for_one_call(function: Callable[..., Any], **options: Any) -> Any:
    """Unoptimised, which only the CPU's compiler supports. It asks for the devices, so it is not for decorators."""
    quick = {"xla_backend_optimization_level": 0} if jax.default_backend() == "cpu" else {}
    return jax.jit(in_float32(function), compiler_options=OPTIONS | quick, **options)

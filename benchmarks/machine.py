"""What the speed benchmarks share: a yardstick for the machine, and fresh processes."""

import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple


class Cost(NamedTuple):
    seconds: float
    peak_gb: float
    own_gb: float
    """The peak without pages of mapped files, which the system takes back when it needs them."""


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call it in another process, so that this one holds neither its memory nor its device."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def command(*words: str) -> Cost:
    """Run Python with nothing compiled."""
    peaks: tuple[float, ...] = 0, 0
    with tempfile.TemporaryDirectory() as compiled:
        started = time.perf_counter()
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": compiled}
        process = subprocess.Popen([sys.executable, *words], env=environment, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            peaks = tuple(map(max, peaks, _memory(process.pid)))
            time.sleep(0.02)
        seconds = time.perf_counter() - started
    if process.returncode:
        sys.exit(f"{' '.join(words)} failed")
    return Cost(seconds, *peaks)


def called(function: Callable[[], object]) -> Cost:
    return Cost(timeit.timeit(function, "gc.enable()", number=1), *_memory(os.getpid()))


def _memory(process: int) -> list[float]:
    """The peak and the unmapped part now, in GB, from Linux's /proc. A process that has just ended has neither."""
    sizes = dict(re.findall(r"(\w+):\s*(\d+) kB", Path(f"/proc/{process}/status").read_text()))
    return [int(sizes.get(name, 0)) / 1e6 for name in ("VmHWM", "RssAnon")]


def matrix_rate(precision: str = "float32") -> tuple[float, str]:
    """GFLOP/s of a matrix product on one device, and that device's name."""
    import jax
    import numpy as np

    on_cpu = jax.default_backend() == "cpu"
    size, seconds = 2048 if on_cpu else 8192, []
    matrix: Any = np.random.default_rng(0).standard_normal((size, size), np.float32)
    if not on_cpu:  # on a CPU, the system's own BLAS is the yardstick
        matrix = jax.numpy.asarray(matrix, precision)
    with jax.default_matmul_precision("float32"):
        for _ in range(6):
            started = time.perf_counter()
            jax.block_until_ready(matrix @ matrix)
            seconds.append(time.perf_counter() - started)
    return 2 * size**3 / min(seconds) / 1e9, jax.devices()[0].device_kind

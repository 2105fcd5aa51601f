"""What the speed benchmarks share: a yardstick for the machine, and fresh processes."""

import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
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
    """Run Python with nothing compiled. Memory is read from Linux's /proc."""
    peaks = {"VmHWM": 0, "RssAnon": 0}
    with tempfile.TemporaryDirectory() as compiled:
        started = time.perf_counter()
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": compiled}
        process = subprocess.Popen([sys.executable, *words], env=environment, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            for name, size in re.findall(r"(VmHWM|RssAnon):\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                peaks[name] = max(peaks[name], int(size))
            time.sleep(0.02)
        seconds = time.perf_counter() - started
    if process.returncode:
        sys.exit(f"{' '.join(words)} failed")
    return Cost(seconds, *(kilobytes / 1e6 for kilobytes in peaks.values()))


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

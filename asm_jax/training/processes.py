"""Join the other processes of a job, check that it has its devices, and agree with them."""

import pickle
import signal
import socket
from typing import TypeVar

import jax
import numpy as np

from asm_jax.errors import UserError

Value = TypeVar("Value")


def join(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    """With no arguments, JAX finds all three from the cluster, as under Slurm or on a TPU pod."""
    given = [value is not None for value in (coordinator, processes, process_id)]
    if any(given) and not all(given):
        raise UserError("Give all of --coordinator, --processes and --process-id, or --distributed alone.")
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
            cluster_detection_method="deactivate" if all(given) else None,
            coordinator_bind_address=coordinator,
        )
    except ValueError as error:
        raise UserError(f"Cannot join the other processes: {error}") from error
    # JAX has just installed a handler that ignores it.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def check_devices() -> None:
    """With ``JAX_PLATFORMS=cuda,cpu`` and no card in sight, JAX would quietly use the CPU."""
    platforms = jax.config.values["jax_platforms"] or ""
    try:
        found = jax.default_backend()
    except (RuntimeError, AssertionError) as error:  # the second, if it finds none of those named
        raise UserError(f"JAX cannot start its devices. {str(error) or f'It finds no {platforms}.'}") from error
    if found == "cpu" and platforms.partition(",")[0] not in ("", "cpu"):
        raise UserError(
            f"This job asked for an accelerator (JAX_PLATFORMS={platforms}), but JAX finds none on "
            f"{socket.gethostname()}. Check the driver and the job's allocation, or set JAX_PLATFORMS=cpu."
        )


def agreed(value: Value) -> Value:
    """The first process's value. Accelerators round differently, and processes that decide differently hang."""
    if jax.process_count() == 1:
        return value
    from jax.experimental.multihost_utils import broadcast_one_to_all

    own = np.frombuffer(pickle.dumps(value), np.uint8)
    size = int(broadcast_one_to_all(np.int32(len(own))))
    return pickle.loads(broadcast_one_to_all(np.resize(own, size)).astype(np.uint8).tobytes())

"""Keeping other processes, on any host, out of a folder or a cache entry."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import SoftFileLease, Timeout

from asm_jax.errors import UserError

LEASE_SECONDS = 30.0
"""How long a holder may be silent before it counts as dead. filelock requires that all processes agree on it."""


@contextmanager
def locked(path: Path, wait: bool) -> Iterator[None]:
    """Hold the lock named ``path``. If a live process has it, wait for it, or else raise `UserError`.

    This is a lease that a thread renews, since some cluster file systems have no ``flock``. A holder that died on
    this host is replaced at once. Any other is watched for a whole lease, so a refusal takes that long.
    """
    # Version 0.2 left an empty file at `path` itself, which a lease would take for a live holder.
    lease = SoftFileLease(f"{path}.lease", lease_duration=LEASE_SECONDS)
    try:
        held = lease.acquire(timeout=-1 if wait else 1.2 * LEASE_SECONDS)
    except Timeout as error:
        raise UserError(f"Another run is using {path.parent}.") from error
    with held:
        yield

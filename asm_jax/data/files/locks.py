"""Keeping other processes, on any host, out of a folder or a cache entry."""

import errno
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, SoftFileLease, Timeout

from asm_jax.errors import UserError

LEASE_SECONDS = 30.0
"""How long a holder may be silent before it counts as dead. filelock requires that all processes agree on it."""


@contextmanager
def locked(path: Path, wait: bool) -> Iterator[None]:
    """Hold the lock named ``path``. If a live process has it, wait for it, or else raise `UserError`.

    Some cluster file systems have no ``flock``. There, the lock is a lease that a thread renews: a holder that died
    on this host is replaced at once, and any other is watched for a whole lease.
    """
    with ExitStack() as held:
        try:
            held.enter_context(_acquired(path, wait))
        except Timeout as error:
            raise UserError(f"Another run is using {path.parent}.") from error
        yield


def _acquired(path: Path, wait: bool) -> AbstractContextManager[object]:
    try:
        return FileLock(path, fallback_to_soft=False).acquire(timeout=-1 if wait else 0)
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
    lease = SoftFileLease(f"{path}.lease", lease_duration=LEASE_SECONDS)
    return lease.acquire(timeout=-1 if wait else 1.2 * LEASE_SECONDS)

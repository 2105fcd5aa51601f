import errno
import fcntl
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from asm_jax.data.files import locks
from asm_jax.errors import UserError

LEASE_SECONDS = 2.0
HOLDER = """
import errno, fcntl, pathlib, socket, sys
from unittest.mock import Mock
fcntl.flock = Mock(side_effect=OSError(errno.ENOSYS, "no flock"))
path, host, seconds = sys.argv[1:]
if host:
    socket.gethostname = lambda: host
from asm_jax.data.files import locks
locks.LEASE_SECONDS = float(seconds)
with locks.locked(pathlib.Path(path), wait=False):
    print("held", flush=True)
    sys.stdin.read()
    pathlib.Path("finished").touch()
"""


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", LEASE_SECONDS)
    return tmp_path / ".lock"


def without_flock(monkeypatch, code):
    def flock(*_):
        raise OSError(code, "no flock")

    monkeypatch.setattr(fcntl, "flock", flock)


@contextmanager
def holder(path, host=""):
    command = [sys.executable, "-c", HOLDER, path, host, str(LEASE_SECONDS)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "held\n"
        yield process


@pytest.mark.parametrize("host", ["", "elsewhere"])
def test_a_live_holder_keeps_others_out_for_longer_than_its_lease(path, host, monkeypatch):
    without_flock(monkeypatch, errno.ENOSYS)
    refusal = re.escape(f"Another run is using {path.parent}.")
    with holder(path, host), pytest.raises(UserError, match=refusal), locks.locked(path, wait=False):
        pass


def test_a_waiter_enters_only_after_the_holder_has_finished(path, monkeypatch):
    without_flock(monkeypatch, errno.ENOSYS)
    with holder(path) as process:
        threading.Timer(1.5 * LEASE_SECONDS, process.stdin.close).start()
        with locks.locked(path, wait=True):
            assert Path("finished").exists()


@pytest.mark.parametrize(
    ("code", "host", "wait"),
    [(errno.ENOSYS, "", False), (errno.ENOLCK, "elsewhere", False), (errno.EOPNOTSUPP, "elsewhere", True)],
)
def test_a_killed_holder_blocks_nobody_where_there_is_no_flock(path, monkeypatch, code, host, wait):
    without_flock(monkeypatch, code)
    with holder(path, host) as process:
        process.kill()
        process.wait()
    (left,) = path.parent.glob("*.lease")
    assert host in left.read_text()
    with locks.locked(path, wait):
        pass
    assert not left.exists()


def test_flock_keeps_others_out_until_the_block_ends_or_fails(path):
    with locks.locked(path, wait=False), pytest.raises(UserError, match="Another run"), locks.locked(path, wait=False):
        pass
    with pytest.raises(KeyError), locks.locked(path, wait=False):
        raise KeyError
    with locks.locked(path, wait=False):
        assert list(path.parent.iterdir()) == [path]

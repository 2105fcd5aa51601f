"""Where data lives, how public files get there, and how files are replaced."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs
from ml_collections import ConfigDict

HIDDEN = (".", "__MACOSX", "@eaDir")
"""How the names of files and folders that are not the user's data begin."""


def cache_folder() -> Path:
    return Path(os.environ.get("ASM_JAX_CACHE") or platformdirs.user_cache_dir("asm_jax"))


def data_folder(data: ConfigDict, name: str) -> Path:
    return Path(data.root or os.environ.get("ASM_JAX_DATA") or cache_folder()).expanduser() / name


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It takes the place of ``path``, with its mode, only if the block succeeds."""
    path = path.resolve()  # a link stays a link
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{path.name}")
    partial.unlink(missing_ok=True)
    partial.touch(0o600 if path.exists() else 0o666)
    try:
        yield partial
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def replace_file(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)

"""Where data lives, how public files get there, and how files are replaced."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import platformdirs
from ml_collections import ConfigDict

from asm_jax.errors import UserError

HIDDEN = (".", "__MACOSX")
"""How the names of files and folders that are not the user's data begin."""


def cache_folder() -> Path:
    return Path(os.environ.get("ASM_JAX_CACHE") or platformdirs.user_cache_dir("asm_jax"))


def data_folder(data: ConfigDict, name: str) -> Path:
    return Path(data.root or os.environ.get("ASM_JAX_DATA") or cache_folder()).expanduser() / name


def fetch(folder: Path, url: str, checksums: Mapping[str, str]) -> list[Path]:
    """Paths of the named files, downloading those that are absent.

    Only downloads are checked: a copy that the user put there may be compressed differently.
    """
    for name, checksum in checksums.items():
        if (folder / name).exists():
            continue
        import pooch

        address = f"{url.rstrip('/')}/{name}"
        try:
            pooch.retrieve(address, checksum, fname=name, path=folder, progressbar=True)
        except (OSError, ValueError) as error:
            raise UserError(
                f"Could not download {address}: {error} Put {', '.join(checksums)} in {folder}, "
                "or set data.root or data.mirror."
            ) from error
    return [folder / name for name in checksums]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It takes the place of ``path`` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def replace_file(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)

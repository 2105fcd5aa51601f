"""Public files: data sets by checksum, and pretrained models from the Hugging Face hub."""

from collections.abc import Mapping
from pathlib import Path

from asm_jax.errors import UserError

RETRIES = 2
REVISIONS = {
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
}
"""The commits of the default models, so that a change on the hub changes no result."""


def fetch(folder: Path, url: str, checksums: Mapping[str, str]) -> list[Path]:
    """Paths of the named files, downloading those that are absent.

    Only downloads are checked: a copy that the user put there may be compressed differently.
    """
    for name, checksum in checksums.items():
        if (folder / name).exists():
            continue
        import pooch

        address = f"{url.rstrip('/')}/{name}"
        source = pooch.Pooch(folder, url, {name: checksum}, urls={name: address}, retry_if_failed=RETRIES)
        try:
            source.fetch(name, progressbar=True)
        except (OSError, ValueError) as error:
            raise UserError(
                f"Could not download {address}: {_sentence(error)} Put {', '.join(checksums)} in {folder}, "
                "or set data.root or data.mirror."
            ) from error
    return [folder / name for name in checksums]


def model_file(name: str, file: str) -> Path:
    """The path of one file of a model, which is named by its folder or by its name on the hub.

    The hub's client retries by itself, and makes no request for a pinned file that it has cached.
    """
    if (folder := Path(name).expanduser()).is_dir():
        return folder / file
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils import httpx  # The client re-exports whichever HTTP library it uses.

    try:
        return Path(hf_hub_download(name, file, revision=REVISIONS.get(name)))
    except (OSError, ValueError, httpx.HTTPError) as error:
        raise UserError(f"Could not download {file} of {name}: {_sentence(error)}") from error


def _sentence(error: Exception) -> str:
    # A proxy's refusal says only "403 Forbidden", so the kind of error is part of the cause.
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line.rstrip('.')}."

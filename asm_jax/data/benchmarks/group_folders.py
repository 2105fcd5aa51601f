"""Public image sets that are stored as <attribute>/<class>/<file>, in a folder or a zip."""

import os
import zipfile
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from asm_jax.data.files import pictures
from asm_jax.data.files.image_cache import stored_images
from asm_jax.data.files.storage import HIDDEN
from asm_jax.data.kinds.images import ImageEncoding
from asm_jax.data.sets import Groups, LabelledSet, Rows
from asm_jax.errors import UserError


def read(location: Path, attributes: tuple[str, ...], data: ConfigDict) -> tuple[Groups, ImageEncoding, LabelledSet]:
    """Every image of the given attribute values, however deep their folders lie."""
    suffixes = tuple(pictures.suffixes())
    found: dict[tuple[str, ...], str] = {}
    for name in _names(location):
        parts = tuple(name.split("/"))
        hidden = any(part.startswith(HIDDEN) for part in parts)
        if hidden or len(parts) < 3 or parts[-3] not in attributes or not name.lower().endswith(suffixes):
            continue
        # A second copy would put test images among the labelled ones.
        if found.setdefault(parts[-3:], name) != name:
            raise UserError(f"{location} has the same image twice: {found[parts[-3:]]} and {name}.")
    keys = sorted(found)
    if absent := set(attributes) - {key[0] for key in keys}:
        raise UserError(f"{location} has no images in {min(absent)}/<class>/.")
    classes, labels = np.unique([key[1] for key in keys], return_inverse=True)
    groups = Groups(attributes, tuple(classes.tolist()))
    groups.select(data.missing, "data.missing")  # refuse a typo before decoding anything
    encoding = ImageEncoding(data.image_size or 64, data.crop, data.crop_centre)
    images = stored_images(location, [found[key] for key in keys], encoding)
    return groups, encoding, LabelledSet(Rows.of(images), labels, np.array([attributes.index(key[0]) for key in keys]))


def _names(location: Path) -> list[str]:
    if location.is_dir():
        walk = os.walk(location, followlinks=True)
        return [Path(parent, name).relative_to(location).as_posix() for parent, _, names in walk for name in names]
    try:
        with zipfile.ZipFile(location) as archive:
            return archive.namelist()
    except zipfile.BadZipFile as error:
        raise UserError(f"{location} is not a whole zip file: {error}.") from error

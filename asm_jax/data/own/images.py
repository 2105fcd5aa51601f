"""A user's own image files."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from jaxtyping import UInt8
from ml_collections import ConfigDict
from PIL import Image

from asm_jax.data.encoding import ImageEncoding
from asm_jax.data.files import table_files, tfds
from asm_jax.data.files.image_cache import natural_size, opened, stored_images
from asm_jax.data.files.storage import HIDDEN
from asm_jax.data.names import listed
from asm_jax.data.own.labels import Labels, OwnSet, assemble
from asm_jax.data.own.tables import read_attributes, require
from asm_jax.data.sets import Dataset, Rows
from asm_jax.errors import UserError

SIZED_FROM = 50
NOT_IMAGES = (".txt", ".csv", ".tsv", ".json", ".md", ".xml", ".xmp", ".db", ".ini", ".pdf")
"""Any other file is taken for an image, and is refused if it cannot be read as one."""


@dataclass(frozen=True)
class Listing:
    store: Path | tfds.Split
    names: list[str]
    labels: Labels | None = None
    attributes: list[Labels] = field(default_factory=list)

    def read(self, name: str) -> bytes:
        return (self.store / name).read_bytes() if isinstance(self.store, Path) else self.store.read(name)

    def images(self, encoding: ImageEncoding) -> UInt8[np.ndarray, "images size size channels"]:
        store = self.store
        return stored_images(store, self.names, encoding) if isinstance(store, Path) else store.images(encoding)


def list_images(location: Path, notices: list[str]) -> Listing:
    """Every image under a folder, in order of name; or those in a table's ``path`` column; or one image."""
    if location.is_file() and location.suffix.lower() in Image.registered_extensions():
        return Listing(location.parent, [location.name])
    if not location.is_dir():
        return _from_table(table_files.read(location, ["path"]), location)
    names, others = [], 0
    for parent, folders, files in os.walk(location, followlinks=True, onerror=_unreadable):
        folders[:] = [name for name in folders if not name.startswith(HIDDEN)]
        visible = [Path(parent, name) for name in files if not name.startswith(".")]
        images = [path.relative_to(location).as_posix() for path in visible if path.suffix.lower() not in NOT_IMAGES]
        names += images
        others += len(visible) - len(images)
    if not names:
        raise UserError(f"{location} is empty: it has no images.")
    notices += [f"{others:,} of the files in {location} are not images, and are not used."] if others else []
    return Listing(location, sorted(names))


def _unreadable(error: OSError) -> None:
    raise UserError(f"Cannot list {error.filename}: {error.strerror}.")


def _from_table(table: table_files.Table, location: Path) -> Listing:
    return Listing(location.parent, [str(name).strip().replace("\\", "/") for name in table["path"].to_pylist()])


def _listing(data: ConfigDict, key: str, split: tfds.Split | None, notices: list[str]) -> Listing:
    location = Path(data[key]).expanduser()
    label, attributes = data.label or "label", listed(data.attribute or "attribute")
    if split or not location.is_dir():
        table = split.table if split else table_files.read(location, ["path", label, *attributes])
        if key == "deployment" and label in table:
            notices.append(f"{table.origin} has the label column {label!r}; it is ignored.")
        return replace(
            Listing(split, split.names) if split else _from_table(table, location),
            labels=None if key == "deployment" else Labels.read(table, label, data.na_is_blank),
            attributes=read_attributes(table, attributes, data, optional=key != "labelled"),
        )
    listing = list_images(location, notices)
    if key == "deployment":
        return listing
    parts = [name.split("/") for name in listing.names]
    if misplaced := next((part for part in parts if len(part) <= len(attributes) + 1), None):
        raise UserError(f"{location.joinpath(*misplaced)} is not in an <attribute>/<class>/ folder.")
    *values, labels = (Labels.of([part[level] for part in parts]) for level in range(len(attributes) + 1))
    return replace(listing, labels=labels, attributes=values)


def load(data: ConfigDict, rng: np.random.Generator) -> Dataset:
    require(data, "labelled", "deployment")
    notices: list[str] = []
    splits = tfds.splits(data) if data.tfds else {}
    keys = [key for key in ("labelled", "deployment", "test") if data[key]]
    listings = {key: _listing(data, key, splits.get(key), notices) for key in keys}
    encoding = ImageEncoding(data.image_size or _usual_size(listings["labelled"]), data.crop, data.crop_centre)
    notices.append(f"Images are resized to {encoding.size} by {encoding.size} pixels.")

    def own(key: str) -> OwnSet:
        listing = listings[key]
        return OwnSet(Rows.of(listing.images(encoding)), data[key], listing.labels, listing.attributes)

    dataset = assemble(encoding, own("labelled"), own("deployment"), own("test") if data.test else None, data, notices)
    return replace(dataset, row_name=listings["deployment"].names.__getitem__)


def _usual_size(listing: Listing) -> int:
    sides = []
    for name in listing.names[:: max(len(listing.names) // SIZED_FROM, 1)]:
        with opened(name, listing.read) as image:
            sides.append(max(image.size))
    return natural_size(int(np.median(sides)))

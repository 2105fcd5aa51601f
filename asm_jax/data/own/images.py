"""A user's own image files."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from jaxtyping import Int, UInt8
from ml_collections import ConfigDict

from asm_jax.data.files import pictures, table_files, tfds
from asm_jax.data.files.image_cache import stored_images
from asm_jax.data.files.storage import HIDDEN
from asm_jax.data.files.table import Table
from asm_jax.data.kinds.images import ImageEncoding
from asm_jax.data.names import some
from asm_jax.data.own import answers, sheets
from asm_jax.data.own.assembly import OwnSet, assemble
from asm_jax.data.own.labels import Labels
from asm_jax.data.own.tables import read_attributes, require
from asm_jax.data.sets import Dataset, Naming, Rows
from asm_jax.errors import UserError

GLANCE, CLOSE_LOOK = 50, 1000
"""Images that tell a set's size and depth; and its range, if that is not the usual one."""
SPLITS = {"train", "training", "test", "val", "valid", "validation", "labelled", "labeled", "deployment"}


@dataclass(frozen=True)
class Listing:
    store: Path | tfds.Split
    names: list[str]
    lines: Int[np.ndarray, " images"]
    """Each image's row in its table."""
    labels: Labels | None = None
    attributes: list[Labels] = field(default_factory=list)
    table: Table | None = None
    """That lists the images, if one does."""

    def read(self, name: str) -> bytes:
        return (self.store / name).read_bytes() if isinstance(self.store, Path) else self.store.read(name)

    def sample(self, count: int = GLANCE) -> list[str]:
        return self.names[:: max(len(self.names) // count, 1)]

    def peaks(self, count: int = GLANCE) -> list[pictures.Peak]:
        return pictures.file_peaks(self.sample(count), self.read)

    def images(self, encoding: ImageEncoding) -> UInt8[np.ndarray, "images size size channels"]:
        store = self.store
        return stored_images(store, self.names, encoding) if isinstance(store, Path) else store.images(encoding)


def list_images(location: Path, notices: list[str]) -> Listing:
    """Every image under a folder, in order of name; or those in a table's ``path`` column; or one image."""
    if location.is_file() and location.suffix.lower() in pictures.suffixes():
        return Listing(location.parent, [location.name], np.ones(1, int))
    if not location.is_dir():
        return _from_table(table_files.read(location, ["path"]), location)
    names, others = [], 0
    for parent, folders, files in os.walk(location, followlinks=True, onerror=_unreadable):
        folders[:] = [name for name in folders if not name.startswith(HIDDEN)]
        here, visible = Path(parent), [name for name in files if not name.startswith(".")]
        prefix = "".join(f"{part}/" for part in here.relative_to(location).parts)
        images = [prefix + name for name in visible if pictures.is_image(here, name)]
        names += images
        others += len(visible) - len(images)
    if not names:
        raise UserError(f"{location} is empty: it has no images.")
    notices += [f"{others:,} of the files in {location} are not images, and are not used."] if others else []
    return Listing(location, sorted(names), np.arange(len(names)) + 1)


def _unreadable(error: OSError) -> None:
    raise UserError(f"Cannot list {error.filename}: {error.strerror}.")


def _from_table(table: Table, location: Path) -> Listing:
    names = [str(name or "").strip().replace("\\", "/") for name in table["path"].to_pylist()]
    if "" in names:
        raise table.refuse("path", names.index(""), "is blank.")
    return Listing(location.parent, names, table.row_numbers, table=table)


def _listing(data: ConfigDict, key: str, split: tfds.Split | None, notices: list[str]) -> Listing:
    location = Path(data[key]).expanduser()
    naming = Naming().renamed(data.label, data.attribute)
    label, attributes = naming.label, list(naming.attributes)
    if split or not location.is_dir():
        table = split.table if split else table_files.read(location, ["path", label, *attributes])
        if key == "deployment" and label in table:
            notices.append(f"{table.origin} has the label column {label!r}; it is ignored.")
        return replace(
            Listing(split, split.names, table.row_numbers) if split else _from_table(table, location),
            labels=None if key == "deployment" else Labels.read(table, label, data.na_is_blank),
            attributes=read_attributes(table, attributes, data, optional=key != "labelled"),
        )
    listing = list_images(location, notices)
    return listing if key == "deployment" else in_folders(listing, location, len(attributes) + 1)


def in_folders(listing: Listing, location: Path, levels: int) -> Listing:
    """With the labels of its ``<attribute>/<class>/`` folders."""
    parts = [name.split("/") for name in listing.names]
    if misplaced := next((part for part in parts if len(part) <= levels), None):
        raise UserError(f"{location.joinpath(*misplaced)} is not in an <attribute>/<class>/ folder.")
    _refuse_extra_level(location, parts, levels)
    *values, labels = (Labels.of(str(location), [part[level] for part in parts]) for level in range(levels))
    return replace(listing, labels=labels, attributes=values)


def _refuse_extra_level(location: Path, parts: Sequence[list[str]], levels: int) -> None:
    """A class may sort its images into folders. But if several classes have the same ones, those are the classes."""
    deeper = [part for part in parts if len(part) > levels + 1]
    classes_with = defaultdict(set)
    for part in deeper:
        classes_with[part[levels]].add(part[levels - 1])
    shared = len(classes_with) > 1 and np.mean([len(classes) > 1 for classes in classes_with.values()]) >= 0.5
    tops = {part[0].lower() for part in parts}
    if tops <= SPLITS and not deeper:
        raise UserError(f"The folders of {location} are splits, not attribute values: {some(sorted(tops))}.")
    if len(deeper) > len(parts) / 2 and (shared or len(tops) == 1 or tops <= SPLITS):
        found = some(sorted({"/".join(part[: levels + 1]) + "/" for part in deeper}))
        raise UserError(
            f"{location} has a level more than <attribute>/<class>/: {found}. Give the folder that holds the "
            "attribute's folders; or name an attribute for each level, as in data.attribute=first,second; or list the "
            "images in a table."
        )


def load(data: ConfigDict, rng: np.random.Generator, encoding: ImageEncoding | None = None) -> Dataset:
    """``encoding`` is that of a run that is being resumed."""
    require(data, "labelled", "deployment")
    notices: list[str] = []
    splits = tfds.splits(data) if data.tfds else {}
    keys = [key for key in ("labelled", "deployment", "test") if data[key]]
    listings = {key: _listing(data, key, splits.get(key), notices) for key in keys}
    chosen = encoding or _encoding(listings["labelled"], listings["deployment"], data, notices)
    notices.append(f"Images are resized to {chosen.size} by {chosen.size} pixels.")

    def own(key: str) -> OwnSet:
        listing = listings[key]
        if not encoding:
            pictures.refuse_other_range(chosen, listing.peaks(), data[key])
        weights = sheets.weights(listing.table) if listing.table and key == "test" else None
        return OwnSet(Rows.of(listing.images(chosen)), data[key], listing.labels, listing.attributes, weights)

    naming = Naming().renamed(data.label, data.attribute)
    dataset = assemble(
        chosen, own("labelled"), own("deployment"), own("test") if data.test else None, data, notices, naming
    )
    dataset = replace(dataset, row_names=lambda rows: [listings["deployment"].names[row] for row in rows])
    return _with_answers(dataset, listings["deployment"], chosen, data) if data.answers else dataset


def _with_answers(dataset: Dataset, deployment: Listing, encoding: ImageEncoding, data: ConfigDict) -> Dataset:
    """An image is found by its file; or, if the folder has moved since, by the end of its path."""
    folder = deployment.store if isinstance(deployment.store, Path) else Path()
    names = list(deployment.names)
    by_name = {name: position for position, name in enumerate(names)}
    by_file = {os.path.realpath(folder / name): position for name, position in by_name.items()}
    by_name |= {f"{folder.resolve().name}/{name}": position for name, position in by_name.items()}

    def position(sheet: Listing, row: int) -> int:
        assert isinstance(sheet.store, Path) and sheet.table
        file, parts = os.path.realpath(sheet.store / sheet.names[row]), sheet.names[row].split("/")
        if file not in by_file and Path(file).is_file() and isinstance(deployment.store, Path):
            by_file[file] = len(names)
            names.append(file)
        # Not the last part alone: another folder may number its images in the same way.
        endings = ("/".join(parts[start:]) for start in range(max(len(parts) - 1, 1)))
        found = by_file.get(file, next((by_name[ending] for ending in endings if ending in by_name), None))
        if found is None:
            raise sheet.table.refuse("path", row, f"is no image of {data.deployment}, nor any other file.")
        return found

    rounds = answers.read(data, dataset.problem.groups, dataset.problem.naming, ["path"])
    listings = (_from_table(one.table, Path(one.table.origin)) for one in rounds)
    positions = [np.array([position(sheet, row) for row in range(len(sheet.names))], int) for sheet in listings]
    if len(names) > len(deployment.names):
        dataset = answers.extended(dataset, Rows.of(replace(deployment, names=names).images(encoding)))
    return answers.given(dataset, rounds, positions)


def _encoding(labelled: Listing, deployment: Listing, data: ConfigDict, notices: list[str]) -> ImageEncoding:
    encoding = ImageEncoding(
        data.image_size or pictures.natural_size(_usual_side(labelled)), data.crop, data.crop_centre
    )
    for count in (GLANCE, CLOSE_LOOK):
        ranged, found = pictures.ranged(encoding, labelled.peaks(count) + deployment.peaks(count))
        if not found:
            break
    notices += found
    return ranged


def usual_side(data: ConfigDict) -> int:
    """The longer side of most labelled images."""
    return _usual_side(_listing(data, "labelled", tfds.Split(data.tfds, data.labelled) if data.tfds else None, []))


def _usual_side(listing: Listing) -> int:
    sides = []
    for name in listing.sample():
        with pictures.opened(name, listing.read) as image:
            sides.append(max(image.size))
    return int(np.median(sides))

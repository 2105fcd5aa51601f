"""Grey digits drawn in colour, so that colour can stand in for the attribute."""

import numpy as np
from jaxtyping import Int, UInt8
from ml_collections import ConfigDict

from asm_jax.data import splits
from asm_jax.data.kinds.images import ImageEncoding
from asm_jax.data.sets import Dataset, Groups, LabelledSet, Rows
from asm_jax.errors import UserError

COLOURS = {"purple": (255, 0, 255), "green": (0, 255, 0), "blue": (0, 0, 128)}


def groups_of(data: ConfigDict) -> Groups:
    colours = tuple(map(str.strip, data.colours.split(",")))
    if not set(colours) <= set(COLOURS) or len(set(colours)) != len(colours):
        raise UserError(f"data.colours is {data.colours!r}; choose different ones from {', '.join(COLOURS)}.")
    digits = tuple(map(str.strip, data.digits.split(",")))
    if not set(digits) <= set("0123456789") or len(set(digits)) != len(digits):
        raise UserError(f"data.digits is {data.digits!r}; give different digits from 0 to 9, such as 2,4.")
    return Groups(colours, tuple(map(int, digits)))


def paint(
    ink: UInt8[np.ndarray, "images size size"],
    digits: Int[np.ndarray, " images"],
    groups: Groups,
    rng: np.random.Generator,
) -> LabelledSet:
    """The images of the grid's digits, each in a random colour."""
    wanted = np.isin(digits, groups.classes)
    classes = (digits[wanted, None] == np.array(groups.classes)[None]).argmax(1)
    attributes = rng.integers(len(groups.attributes), size=len(classes))
    palette = np.array([COLOURS[name] for name in groups.attributes])
    shades = (np.arange(256)[None, :, None] * palette[:, None] // 255).astype(np.uint8)
    return LabelledSet(Rows.of(shades[attributes[:, None, None], ink[wanted]]), classes, attributes)


def split(train: LabelledSet, test: LabelledSet, groups: Groups, data: ConfigDict, rng: np.random.Generator) -> Dataset:
    deployment, labelled = map(train.subset, splits.random_parts(len(train), [data.deployment_share], rng))
    labelled = splits.thin(labelled, groups, _kept(groups, data, "labelled_kept"), rng)
    deployment = splits.thin(deployment, groups, _kept(groups, data, "deployment_kept"), rng)
    encoding = ImageEncoding(size=train.rows.source.shape[1])
    return splits.benchmark(groups, encoding, splits.without(labelled, groups, data.missing), deployment, test)


def _kept(groups: Groups, data: ConfigDict, key: str) -> np.ndarray:
    """Read ``attribute:class=share,...``; a group that is not named is kept whole."""
    kept = np.ones(groups.shape)
    for entry in filter(None, data[key].split(",")):
        pair, _, text = entry.partition("=")
        try:
            share = float(text)
        except ValueError:
            share = np.nan
        if not 0 <= share <= 1:
            raise UserError(f"data.{key} has {entry!r}; write attribute:class=share, with a share from 0 to 1.")
        kept[groups.select(pair, f"data.{key}")] = share
    return kept

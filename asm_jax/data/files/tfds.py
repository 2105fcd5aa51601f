"""Prepared TensorFlow Datasets in the ArrayRecord format, read through grain without TensorFlow."""

import itertools
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from flax.traverse_util import flatten_dict
from jaxtyping import UInt8
from ml_collections import ConfigDict

from asm_jax.data.batches import stream
from asm_jax.data.files.image_cache import cached_images, file_stamp
from asm_jax.data.files.table import Table
from asm_jax.data.kinds.images import ImageEncoding
from asm_jax.errors import UserError

RECORDS_A_PIECE = 1024


class Split:
    """The records of a split expression, such as ``train[:50%]``. Nested features are named ``outer/inner``."""

    def __init__(self, dataset: str, expression: str) -> None:
        import tensorflow_datasets as tfds
        from tensorflow_datasets.core.read_only_builder import builder_from_directory, builder_from_files

        self.origin = f"the split {expression} of {dataset}"
        folder = Path(dataset).expanduser()
        try:
            builder = builder_from_directory(folder) if folder.is_dir() else builder_from_files(dataset)
            if builder.info.file_format != tfds.core.FileFormat.ARRAY_RECORD:
                raise ValueError("it is not stored as ArrayRecord; prepare it with --file_format=array_record")
            self.shards = builder.info.splits[expression].file_instructions
            self._stamp = [(file_stamp(Path(shard.filename)), shard.skip, shard.take) for shard in self.shards]
            # Images stay undecoded until they are known to be absent from the cache.
            raw = tfds.decode.DeserializeMethod.RAW_BYTES
            self._records = builder.as_data_source(expression, deserialize_method=raw)
            self.names = [f"{expression} #{position}" for position in range(len(self._records))]
        except Exception as error:  # TFDS and protobuf have no common base class for a bad folder or expression
            raise UserError(f"Cannot open {self.origin}: {str(error).strip().splitlines()[0]}") from error
        self._features = flatten_dict(_nested(builder.info.features), sep="/")
        self._images = [name for name, kind in self._features.items() if isinstance(kind, tfds.features.Image)]
        self.not_columns = [name for name, kind in self._features.items() if not _is_scalar(kind)]

    def _examples(self, positions: Iterable[int]) -> list[Any]:
        from tensorflow_datasets.proto.tf_example_generated_pb2 import Example

        try:
            return [Example.FromString(self._records[position]).features.feature for position in positions]
        except Exception as error:  # array_record and protobuf have no common base class for damaged input
            raise UserError(f"Cannot read {self.origin}: {error}") from error

    @cached_property
    def table(self) -> Table:
        """Every feature that is one number or one text."""
        scalars = {name: kind for name, kind in self._features.items() if name not in self.not_columns}
        if not self.names:
            raise UserError(f"There are no records in {self.origin}.")

        def piece(number: int) -> pa.Table:
            examples = self._examples(range(len(self.names))[number * RECORDS_A_PIECE :][:RECORDS_A_PIECE])
            return pa.table({name: _column(kind, [one[name] for one in examples]) for name, kind in scalars.items()})

        with stream(piece, 0, -(-len(self.names) // RECORDS_A_PIECE)) as pieces:
            return Table(pa.concat_tables(pieces), self.origin)

    @cached_property
    def read(self) -> Callable[[str], bytes]:
        """From a record's name to its image file."""
        if "image" not in self._images and len(self._images) != 1:
            found = ", ".join(self._images) or "none"
            raise UserError(f"There must be one image feature, or one named image, in {self.origin}; it has {found}.")
        feature = "image" if "image" in self._images else self._images[0]
        return lambda name: self._examples([int(name.rpartition("#")[2])])[0][feature].bytes_list.value[0]

    def images(self, encoding: ImageEncoding) -> UInt8[np.ndarray, "images size size channels"]:
        return cached_images(self.names, self.read, encoding, self._stamp)


def _nested(feature: Any) -> Any:
    from tensorflow_datasets.core.features.features_dict import FeaturesDict

    return {name: _nested(inner) for name, inner in feature.items()} if isinstance(feature, FeaturesDict) else feature


def _is_scalar(kind: Any) -> bool:
    from tensorflow_datasets.core.features.tensor_feature import Tensor

    plain = isinstance(kind, Tensor) and getattr(kind.to_json_content(), "encoding", "none") == "none"
    return plain and kind.shape == ()


def _column(kind: Any, cells: list[Any]) -> pa.Array:
    """An absent optional value is a blank, and so is TFDS's label of -1."""
    values = [next(iter(getattr(cell, cell.WhichOneof("kind") or "int64_list").value), None) for cell in cells]
    if names := getattr(kind, "names", None):
        return pa.array([None if value is None or value < 0 else names[value] for value in values], pa.string())
    if not (np.issubdtype(kind.np_dtype, np.number) or kind.np_dtype == np.bool_):
        return pa.array([value and value.decode(errors="replace") for value in values], pa.string())
    if kind.np_dtype == np.uint64:  # stored with the same bits, as a signed number
        return pa.array(values, pa.int64()).view(pa.uint64())
    return pa.array(values).cast(pa.from_numpy_dtype(kind.np_dtype))


def splits(data: ConfigDict) -> dict[str, Split]:
    """Those that ``data.labelled``, ``data.deployment`` and ``data.test`` name."""
    chosen = {key: Split(data.tfds, data[key]) for key in ("labelled", "deployment", "test") if data[key]}
    for (key, split), (other_key, other) in itertools.combinations(chosen.items(), 2):
        for one, two in itertools.product(split.shards, other.shards):
            ends = (shard.skip + shard.take for shard in (one, two))
            if one.filename == two.filename and max(one.skip, two.skip) < min(ends):
                raise UserError(f"data.{key}={data[key]} and data.{other_key}={data[other_key]} share records.")
    return chosen

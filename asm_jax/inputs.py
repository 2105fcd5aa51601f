"""Read a user's rows or images for a trained model, and watch whether they still fit it."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from jaxtyping import Float

from asm_jax.data import drift
from asm_jax.data.files import image_cache, pictures, table_files
from asm_jax.data.files.table import UNSTATED, Conventions, Table
from asm_jax.data.kinds.images import ImageEncoding
from asm_jax.data.kinds.tables import TableEncoding
from asm_jax.data.own import sheets
from asm_jax.data.own.images import in_folders, list_images
from asm_jax.data.own.labels import Labels
from asm_jax.data.reading import ASSUMED_ROWS, Reader
from asm_jax.data.sets import Naming, Rows
from asm_jax.errors import UserError
from asm_jax.models import importance
from asm_jax.models.pretrained.embedding_cache import Embedder
from asm_jax.models.trained import TrainedModel

DEPENDS = "The model depends on it. To use it anyway, name it in {}."
Weights = Float[np.ndarray, " rows"] | None


@dataclass(frozen=True)
class Source:
    path: Path
    accepted: Sequence[str] = ()
    """Columns that are used even if they are nothing like training's."""
    conventions: Conventions = UNSTATED


class Intake:
    """Encodes one batch, which may come in pieces. ``remembers`` is whether texts' vectors come from the cache."""

    def __init__(self, model: TrainedModel, origin: str, remembers: bool = False) -> None:
        self.model, self.origin, self.found = model, origin, list[str]()
        encoding, memory = model.network.encoding, model.memory
        self._watch = drift.Watch.of(encoding, memory.histograms) if memory else None
        self._reader = _reader(model, encoding, remembers) if isinstance(encoding, TableEncoding) else None

    def watched(self, encoded: np.ndarray, weights: Weights = None) -> np.ndarray:
        if self._watch:
            self._watch.add(encoded, weights)
        return encoded

    def encode(self, table: Table, weights: Weights = None) -> np.ndarray:
        assert self._reader
        return self.watched(self._reader.encode(table), weights)

    def finish(self, accepted: Sequence[str], option: str) -> list[str]:
        """The notices, unless a column is refused. ``option`` is how the user accepts one."""
        told = []
        if self._reader:
            self._reader.refuse_misfits(DEPENDS.format(option), accepted)
            self.found += self._reader.notices()
            told = self._reader.misread()
        return self.found + (self._watch.notices(self.origin, told) if self._watch else [])


def _reader(model: TrainedModel, encoding: TableEncoding, remembers: bool) -> Reader:
    @functools.cache
    def measured() -> dict[str, float]:
        return model.importance or importance.of_columns(model.probabilities, encoding, importance.typical(encoding))

    embed = Embedder(model.sentences, remembers) if model.sentences else None
    return Reader(encoding, embed, measured, model.memory.deployment_rows if model.memory else ASSUMED_ROWS)


class TableFile(Intake):
    def __init__(self, model: TrainedModel, source: Source, remembers: bool = False) -> None:
        super().__init__(model, str(source.path), remembers)
        self.source = source

    @property
    def needed(self) -> list[str]:
        return list(self.model.network.encoding.columns)

    def pieces(self, also: Sequence[str] = (), whole: bool = False) -> Iterator[Table]:
        """With the inputs and any of ``also``; or, if ``whole``, with every column."""
        found = table_files.pieces(self.source.path, [*self.needed, *also], self.source.conventions, whole)
        return map(sheets.as_drawn, found)

    def labelled(self, naming: Naming, also: Sequence[str]) -> Iterator[Table]:
        return self.pieces([naming.label, *naming.attributes, *also])

    def stored(self, table: Table) -> Rows:
        """Many rows at once."""
        return Rows.of(self.encode(table))

    def identities(self, table: Table) -> dict[str, pa.Array]:
        """The columns by which a sheet says which rows these are."""
        return {sheets.ROW: pa.array(table.row_numbers)}

    def notices(self) -> list[str]:
        return self.finish(self.source.accepted, "--accept")


class ImageFiles(TableFile):
    """A folder is read as a table with the one column ``path``."""

    def __init__(self, model: TrainedModel, source: Source, remembers: bool = False) -> None:
        super().__init__(model, source)
        assert isinstance(model.network.encoding, ImageEncoding)
        self.encoding, self.listing = model.network.encoding, list_images(source.path, self.found)
        self.folder = source.path if source.path.is_dir() else source.path.parent
        pictures.refuse_other_range(self.encoding, self.listing.peaks(), self.origin)

    @property
    def needed(self) -> list[str]:
        return ["path"]

    def pieces(self, also: Sequence[str] = (), whole: bool = False) -> Iterator[Table]:
        return self._pieces({})

    def labelled(self, naming: Naming, also: Sequence[str]) -> Iterator[Table]:
        if self.listing.table:
            return self._pieces({})
        by_class = all(name.count("/") == 1 for name in self.listing.names)
        names = [naming.label] if by_class else [*naming.attributes, naming.label]
        found = in_folders(self.listing, self.source.path, len(names))
        assert found.labels
        return self._pieces(dict(zip(names, [*found.attributes, found.labels], strict=True)))

    def _pieces(self, folders: dict[str, Labels]) -> Iterator[Table]:
        paths = pa.array(self.listing.names)
        if table := self.listing.table:
            table = sheets.as_drawn(replace(table, arrow=table.arrow.set_column(table.position("path"), "path", paths)))
        else:
            columns = {name: pa.array(one.values).take(one.positions) for name, one in folders.items()}
            table = Table(pa.table({"path": paths, **columns}), self.origin)
        for start in range(0, len(table), image_cache.CHUNK):
            yield replace(
                table,
                arrow=table.arrow[start:][: image_cache.CHUNK],
                lines=self.listing.lines[start:][: image_cache.CHUNK],
            )

    def encode(self, table: Table, weights: Weights = None) -> np.ndarray:
        return self.watched(pictures.decode_all(table["path"].to_pylist(), self.listing.read, self.encoding), weights)

    def stored(self, table: Table) -> Rows:
        """If a run has decoded this very set, its images and their features are in the cache."""
        if (images := image_cache.kept_images(self.folder, self.listing.names, self.encoding)) is not None:
            return Rows(images, np.searchsorted(self.listing.lines, table.row_numbers))
        return Rows.of(image_cache.stored_images(self.folder, table["path"].to_pylist(), self.encoding))

    def identities(self, table: Table) -> dict[str, pa.Array]:
        """The paths are whole, so that the sheet may be saved anywhere."""
        paths = [str(self.folder.resolve() / name) for name in table["path"].to_pylist()]
        return {"picture": pa.array(range(1, len(table) + 1)), "path": pa.array(paths)}


FILES = {TableEncoding.kind: TableFile, ImageEncoding.kind: ImageFiles}


def opened(model: TrainedModel, source: Source, remembers: bool = False) -> TableFile:
    if model.sparse_axes is not None:
        raise UserError("This model was fitted to a wide sparse matrix, so only the estimator can give it rows.")
    return FILES[model.network.encoding.kind](model, source, remembers)

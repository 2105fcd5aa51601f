"""A deployment file that is too long to hold. Training sees a uniform sample, and the rest only streams by.

It is read three times: for the sample; to check every cell and find the answered rows; and for each row's groups.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
from ml_collections import ConfigDict

from asm_jax import progress
from asm_jax.data import reading
from asm_jax.data.files import excerpts
from asm_jax.data.files.excerpts import Excerpt
from asm_jax.data.files.table import Table
from asm_jax.data.kinds import text
from asm_jax.data.kinds.tables import TableEncoding
from asm_jax.data.kinds.text import Embed
from asm_jax.data.own import answers, coding
from asm_jax.data.own.assembly import MAX_GROUPS, RECORDED, refuse_impossible
from asm_jax.data.sets import UNKNOWN, Dataset, DeploymentSet, Problem, Rows, Thinned
from asm_jax.errors import UserError


@dataclass(frozen=True)
class LargeFile:
    pieces: Callable[[], Iterable[Table]]
    sample: Excerpt
    total: int

    @classmethod
    def sampled(
        cls, pieces: Callable[[], Iterable[Table]], attributes: Sequence[str], most: int, rng: np.random.Generator
    ) -> Self:
        """The first row with each attribute value joins the sample, so that the groups are those of the whole file."""
        values: dict[str, set] = defaultdict(set)
        firsts: dict[str, list[Excerpt]] = defaultdict(list)

        def watched() -> Iterator[Excerpt]:
            for part in excerpts.numbered(pieces()):
                for name in (name for name in attributes if name in part.rows and len(values[name]) <= MAX_GROUPS):
                    found, positions = part.rows.distinct(name)
                    new = [position for position, value in enumerate(found) if repr(value) not in values[name]]
                    firsts[name].append(part.take(np.unique(positions, return_index=True)[1][new]))
                    values[name] |= set(map(repr, found))
                yield part

        sample, total = excerpts.thinned(watched(), most, rng)
        # A column with more values is a measurement, whose ranges the sample shows.
        rare = [part for name, parts in firsts.items() if len(values[name]) <= MAX_GROUPS for part in parts]
        sample = excerpts.merged([sample, *rare])[0] if rare else sample
        return cls(pieces, replace(sample, rows=replace(sample.rows, sampled_from=total)), total)

    def surveyed(self, dataset: Dataset, data: ConfigDict, embed: Embed | None) -> tuple[Dataset, Table]:
        """``dataset`` is of the sample. Any row that an answer may mean joins it, and the table that is returned."""
        problem, origin = dataset.problem, self.sample.rows.origin
        progress.say(f"Checking the {self.total:,} rows of {origin}.")
        first = _Pass(self, problem, embed)
        search = answers.Search(problem, self.sample.rows.names, data, embed) if data.answers else None
        parts, x, attributes = [self.sample], [problem.deployment.rows.source], [problem.deployment.attributes]
        recorded = 0
        for part, rows in first:
            refuse_impossible(problem.groups, rows.attributes, origin)
            recorded += int(np.count_nonzero(rows.attributes != UNKNOWN))
            if search and len(found := search(part.rows, rows.rows.source)):
                parts.append(part.take(found))
                x.append(rows.rows[found])
                attributes.append(np.maximum(rows.attributes[found], UNKNOWN))
        sample, deployment = self.sample, problem.deployment
        if len(parts) > 1:
            sample, order = excerpts.merged(parts)
            deployment = DeploymentSet(Rows.of(np.concatenate(x)[order]), np.concatenate(attributes)[order])

        def all_rows() -> Iterator[tuple[pa.Array, DeploymentSet]]:
            progress.say(f"Writing the groups of the {self.total:,} rows of {origin}.")
            for part, rows in (again := _Pass(self, problem, embed)):
                yield part.rows.row_names(data.id), rows
            if again.digest != first.digest:
                raise UserError(f"{origin} has changed during the run. The model is saved, but not each row's groups.")

        notices = (
            *(notice for notice in dataset.notices if not notice.endswith(f"{RECORDED}.")),
            *[f"{recorded:,} of the rows of {origin} {RECORDED}."] * bool(recorded),
            *first.reader.notices([reading.CUT]),
            f"Training uses a random {len(sample):,} of the {self.total:,} rows of {origin}.",
        )
        problem = replace(problem, deployment=deployment, thinned=Thinned(sample.places, self.total))
        dataset = replace(dataset, problem=problem, notices=notices, header=(first.digest,), all_rows=all_rows)
        return dataset, sample.rows


class _Pass:
    """Every row as training would read it. The digest does not depend on where the pieces end."""

    def __init__(self, file: LargeFile, problem: Problem, embed: Embed | None) -> None:
        assert isinstance(problem.encoding, TableEncoding)
        self._file, self._problem, self.reader = file, problem, reading.Reader(problem.encoding, embed)
        self._hashes = [hashlib.sha256() for _ in range(2 + len(problem.encoding.texts))]

    @property
    def digest(self) -> str:
        return "".join(one.hexdigest() for one in self._hashes)

    def __iter__(self) -> Iterator[tuple[Excerpt, DeploymentSet]]:
        problem, encoding = self._problem, self.reader.encoding
        for part in filter(len, excerpts.numbered(self._file.pieces())):
            table = part.rows.with_blanks(self._file.sample.rows.names)
            x = self.reader.encode(table)
            attributes = coding.attributes(problem.groups, table, problem.naming.attributes)
            texts = ("\0".join([*text.cells(table[name]), ""]).encode() for name in encoding.texts)
            contents = encoding.exact(x).tobytes(), attributes.tobytes(), *texts
            for one, content in zip(self._hashes, contents, strict=True):
                one.update(content)
            yield replace(part, rows=table), DeploymentSet(Rows.of(x), attributes)

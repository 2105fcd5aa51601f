"""Turns of the Schema-Guided Dialogue data set: the speaker's act, by the dialogue's domain."""

import numpy as np
from ml_collections import ConfigDict

from asm_jax.data import reading, splits
from asm_jax.data.files import table_files
from asm_jax.data.files.storage import data_folder
from asm_jax.data.files.table import table_of
from asm_jax.data.kinds import numbers, text, vectors
from asm_jax.data.kinds.tables import TableEncoding
from asm_jax.data.sets import Dataset, Groups, LabelledSet, Rows
from asm_jax.errors import UserError

COLUMNS = ["text", "act", "domain", "dialogue"]
ACTS, DOMAINS, ROWS_A_GROUP = 5, 10, 400


def load(data: ConfigDict, rng: np.random.Generator, embed: text.Embed) -> Dataset:
    path = data_folder(data, "text") / "dialogue_acts.csv.gz"
    if not path.exists():
        raise UserError(f"Put a table with the columns {', '.join(COLUMNS)} at {path}; docs/datasets.md says how.")
    table = table_files.read(path, COLUMNS)
    frame = table_of({name: table[name] for name in COLUMNS[1:]}, table.origin).arrow.to_pandas()
    acts = sorted(frame.act.value_counts().index[:ACTS])
    domains = sorted(
        frame.groupby(["domain", "act"]).size().unstack()[acts].dropna().sum(axis=1).nlargest(DOMAINS).index
    )
    frame = frame[frame.act.isin(acts) & frame.domain.isin(domains)]
    groups = Groups(tuple(domains), tuple(acts))
    rows = LabelledSet(Rows.of(frame.index.to_numpy()), *(frame[name].factorize(sort=True)[0] for name in COLUMNS[1:3]))
    rows = rows.subset(splits.draw_per_group(groups.of(rows), np.full(len(groups), ROWS_A_GROUP), rng))
    table = table.take(rows.rows[:])

    # The turns of a dialogue stay together.
    names, dialogues = table.distinct("dialogue")
    parts = [np.flatnonzero(np.isin(dialogues, part)) for part in splits.random_parts(len(names), [0.4, 0.35], rng)]
    visible = text.read(table.take(np.concatenate(parts[:2])), "text", embed).vectors
    encoding = TableEncoding(tuple(vectors.fit("text", [visible], numbers.TEXT)), ())
    everyone = LabelledSet(Rows.of(reading.encode(table, encoding, embed)), rows.classes, rows.attributes)
    labelled, deployment, test = map(everyone.subset, parts)
    return splits.benchmark(groups, encoding, splits.without(labelled, groups, data.missing), deployment, test)

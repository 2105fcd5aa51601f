"""A problem made from one labelled table, which takes the same way into the program as a user's files."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from asm_jax.config import defaults
from asm_jax.data import splits
from asm_jax.data.files.storage import data_folder
from asm_jax.data.own import tables as own_tables
from asm_jax.data.sets import Dataset, LabelledSet
from asm_jax.models.pretrained.embedding_cache import Embedder

Reader = Callable[[ConfigDict], pd.DataFrame]
SHARES = [0.4, 0.35]
"""Of the labelled and the deployment rows. The rest are for testing."""
BY_POSITION = "by position"
"""In sorted order, value a lacks the classes 2a and 2a + 1, modulo their number."""


def file(name: str, separator: str = ",") -> Reader:
    return lambda data: pd.read_csv(data_folder(data, f"{name}.csv.gz"), sep=separator, low_memory=False)


@dataclass(frozen=True)
class Task:
    read: Reader
    label: str
    attribute: str
    """Like the label, a column or an expression."""
    missing: str
    dropped: tuple[str, ...] = ()
    """Columns that are no inputs, besides a label or an attribute that is a column."""
    where: str = ""
    related: str = ""
    """Rows that share this column's value stay in one set."""
    codes: tuple[str, ...] = ()
    """Columns of numbers that stand for categories."""
    recorded: bool = False
    """Whether the deployment file has the attribute."""
    sentence_encoder: str = defaults().encoder.text
    rows: int = 12_000
    rows_a_group: int = 12_000

    def table(self, data: ConfigDict) -> pd.DataFrame:
        """The same rows for every seed, with the class in ``y`` and the attribute in ``a``."""
        table = self.read(data).rename(columns=lambda name: name.replace("-", "_").replace(" ", "_"))
        table = table.query(self.where) if self.where else table
        y, a = (table.eval(expression).replace({True: 1, False: 0}) for expression in (self.label, self.attribute))
        table = table.drop(columns=[*self.dropped, *{self.label, self.attribute} & set(table)])
        table = pd.concat([table, pd.DataFrame({"y": y, "a": a}).astype(str)], axis=1).sample(frac=1, random_state=0)
        return table.groupby(["a", "y"]).head(self.rows_a_group).head(self.rows)

    def __call__(self, data: ConfigDict, rng: np.random.Generator) -> Dataset:
        table = self.table(data)
        families = pd.factorize(table.pop(self.related))[0] if self.related else np.arange(len(table))
        labelled, deployment, test = (
            table[np.isin(families, part)] for part in splits.random_parts(families.max() + 1, SHARES, rng)
        )
        unlabelled = deployment.drop(columns=["y"] if self.recorded else ["y", "a"])
        with tempfile.TemporaryDirectory() as folder:
            for key, part in {"labelled": labelled, "deployment": unlabelled, "test": test}.items():
                data[key] = str(Path(folder, f"{key}.parquet"))
                part.to_parquet(data[key], index=False)
            missing = _by_position(table) if self.missing == BY_POSITION else self.missing
            data.update(label="y", attribute="a", missing=missing, categorical=",".join(self.codes))
            dataset = own_tables.load(data, rng, embed=Embedder(self.sentence_encoder))
        groups = dataset.problem.groups
        classes = pd.Index(map(str, groups.classes)).get_indexer(deployment["y"])
        attributes = pd.Index(groups.attributes).get_indexer(deployment["a"])
        return replace(dataset, hidden=LabelledSet(dataset.problem.deployment.rows, classes, attributes))


def _by_position(table: pd.DataFrame) -> str:
    classes = sorted(set(table["y"]))
    return ",".join(
        f"{value}:{classes[(2 * position + step) % len(classes)]}"
        for position, value in enumerate(sorted(set(table["a"])))
        for step in (0, 1)
    )

"""Without an attribute: which column has values that are common in deployment, but lack a class among the labels?"""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist

import jax.numpy as jnp
import numpy as np

from asm_jax.data import reading
from asm_jax.data.attributes import softmax_regression
from asm_jax.data.files.table import Table
from asm_jax.data.kinds.tables import TableEncoding
from asm_jax.data.kinds.text import Embed
from asm_jax.data.names import some
from asm_jax.data.own import ranges
from asm_jax.data.own.labels import Labels, Vocabulary
from asm_jax.errors import UserError

ROWS = 20_000
MOST_VALUES = 100
EXPECTED_ROWS = 5
"""The other columns must suggest this many deployment rows of a group that has no labels."""
FALSE_ALARMS = 0.02
"""The chance of naming a column by luck, shared among all that are searched."""
SHOWN = 3


@dataclass(frozen=True)
class Candidate:
    column: str
    groups: list[str]
    rank: tuple[bool, float]


class NoAttribute(UserError):
    def __init__(self, message: str, likeliest: str | None = None) -> None:
        super().__init__(message)
        self.likeliest = likeliest


def _softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)


def _values(labelled: Table, deployment: Table, name: str) -> tuple[tuple, list[np.ndarray], bool] | None:
    """A column's values, each row's code in the sets that have it, and whether they are ranges."""
    try:
        columns = [Labels.read(table, name, False) for table in (labelled, deployment) if name in table]
        if continuous := ranges.is_continuous(columns[0]):
            columns = list(map(ranges.Ranges.of(columns[0]).cut, columns))
    except UserError:
        return None
    if not 0 < len(columns[0].counts()) <= MOST_VALUES:
        return None
    vocabulary = Vocabulary.of(columns, exact=False)
    return vocabulary.values, [vocabulary.codes(column) for column in columns], continuous


def _candidates(
    tables: list[Table], names: list[str], x: list[np.ndarray], sources: np.ndarray, classes: Vocabulary, y: np.ndarray
) -> Iterator[Candidate]:
    """A group is missing, and not just impossible, if rows that look like it are commoner in deployment."""
    kernel, bias = softmax_regression(x[0], y, len(classes.values))
    logits = [rows @ kernel + bias for rows in x]
    for name in names:
        if not (found := _values(tables[0], tables[1], name)):
            continue
        values, codes, continuous = found
        members = [(code[:, None] == np.arange(len(values))[None]).astype(np.float32) for code in codes]
        counts = members[0].T @ np.eye(len(classes.values), dtype=np.float32)[y]
        if counts.all() or len(values) < 2:
            continue
        recorded = len(members) == 2
        if not recorded:
            known = codes[0] >= 0
            value_kernel, value_bias = softmax_regression(x[0][known], codes[0][known], len(values))
            members = [_softmax(rows @ value_kernel + value_bias) for rows in x]
        # The column itself has learnt that the group does not exist, so it has no say.
        own = sources == name
        shifts = ((rows[:, own] - x[0][:, own].mean(0)) @ kernel[own] for rows in x)
        without = map(np.subtract, logits, shifts)
        pairs = list(zip(members, map(_softmax, without), strict=True))
        first, second = (member.T @ chance / len(chance) for member, chance in pairs)
        variance = sum((member**2).T @ chance**2 / len(chance) ** 2 for member, chance in pairs)
        excess = second - first
        sure = excess > NormalDist().inv_cdf(1 - FALSE_ALARMS / len(names)) * np.sqrt(variance) * recorded
        if (missing := (counts == 0) & sure & (second * len(x[1]) >= EXPECTED_ROWS)).any():
            totals = [np.bincount(code[code >= 0], minlength=len(values)) for code in codes]
            groups = [
                f"{values[a]} is in {totals[0][a]:,} labelled"
                + (f" and {totals[1][a]:,} deployment" if recorded else "")
                + f" rows, and never has the class {some(classes.values[y] for y in np.flatnonzero(missing[a]))}"
                for a in np.flatnonzero(missing.any(1))
            ]
            # A range of a measurement also lacks a class just by being good at predicting it.
            yield Candidate(name, groups, (not continuous, float(excess[missing].sum())))


def refusal(
    labelled: Table, deployment: Table, labels: Labels, names: list[str], encoding: TableEncoding, embed: Embed | None
) -> NoAttribute:
    """``names`` are the columns to search, and ``encoding`` is of those that both sets have."""
    classes = Vocabulary.of([labels], exact=labels.typed)
    y = classes.codes(labels)
    rng = np.random.default_rng(0)
    kept = np.sort(rng.permutation(np.flatnonzero(y >= 0))[:ROWS])
    tables = [labelled.take(kept), deployment.take(np.sort(rng.permutation(len(deployment))[:ROWS]))]
    x = [np.asarray(encoding.features(jnp.asarray(reading.encode(table, encoding, embed)))) for table in tables]
    sources = np.repeat(encoding.sources, [1] * len(encoding.numbers) + list(encoding.cardinalities))
    found = sorted(_candidates(tables, names, x, sources, classes, y[kept]), key=lambda one: one.rank, reverse=True)
    if not found:
        return NoAttribute(
            "No attribute is given, and no group seems to be missing: no column has a value that is common in the "
            "deployment set but lacks a class in the labelled one. Ordinary training should do."
        )
    sampled = f" Counts are of at most {ROWS:,} rows a set." * (max(len(labelled), len(deployment)) > ROWS)
    listed = (f"({i}) {one.column!r}: {'; '.join(one.groups[:SHOWN])}." for i, one in enumerate(found[:SHOWN], 1))
    return NoAttribute(f"No attribute is given. The likeliest columns are {' '.join(listed)}{sampled}", found[0].column)

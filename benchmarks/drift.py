"""How often do fresh rows raise an alarm, and how often do changed ones? Nothing is trained.

python -m benchmarks.drift [--only REGEX] [--splits 30] [--publish]
"""

import argparse
import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from asm_jax.config import defaults
from asm_jax.data import drift, splits
from asm_jax.data.encoding import Encoding
from asm_jax.data.files.table import Table, from_frame
from asm_jax.data.own import tables
from asm_jax.data.own.labels import Labels
from asm_jax.data.reading import Reader
from asm_jax.models.pretrained.embedding_cache import Embedder
from benchmarks import measure, results
from benchmarks.scenarios import SCENARIOS
from benchmarks.suite import problems
from benchmarks.suite.tasks import Task

TASKS = {
    "bank": (problems.BANK, "age"),
    "telco": (problems.TELCO, "Monthly_Charges"),
    "income": (problems.RACE, "AGEP"),
    "diabetes": (replace(problems.DIABETES, dropped=("readmitted", "encounter_id", "patient_nbr")), "num_medications"),
    "reviews": (problems.PRODUCTS, ""),
}
"""Each with a column of numbers to change."""
DRAWS = {1: 20, 10: 20, 100: 10, 1000: 4, 1_000_000: 1}
"""Of each batch size, in each split. The largest repeats every fresh row, which is harder than new ones would be."""

Alarm = Callable[[np.ndarray], bool]
"""From the positions of a batch's rows."""


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", type=re.compile, default="", help="a regular expression for the data")
    parser.add_argument("--splits", type=int, default=30)
    parser.add_argument("--publish", action="store_true", help="write benchmarks/results/drift.csv")
    flags = parser.parse_args(arguments)
    records = []
    for name in filter(flags.only.search, [*TASKS, "digits"]):
        rng = np.random.default_rng(0)
        for fresh, alarms in (
            _of_images(flags.splits, rng) if name == "digits" else _of_table(*TASKS[name], flags.splits, rng)
        ):
            for change, alarm in alarms.items():
                for size, draws in DRAWS.items():
                    if change != "none":  # one batch a split tells enough
                        draws = int(size <= fresh)
                    batches = (np.resize(rng.permutation(fresh), size) for _ in range(draws))
                    records += [{"data": name, "change": change, "rows": size, "alarm": alarm(one)} for one in batches]
        print(name, "is done", flush=True)
    rows = pd.DataFrame(records).groupby(["data", "change", "rows"], sort=False).alarm.agg(batches="size", alarms="sum")
    if flags.publish:
        rows.to_csv(results.FOLDER / "drift.csv")
    print(results.markdown(rates(rows.reset_index())))


def _of_table(task: Task, column: str, count: int, rng: np.random.Generator) -> Iterator[tuple[int, dict[str, Alarm]]]:
    everyone, embed = task.table(defaults().data), Embedder(task.sentence_encoder)
    for _ in range(count):
        labelled, deployment, fresh = (
            everyone.iloc[part] for part in splits.random_parts(len(everyone), [0.3, 0.3], rng)
        )
        labelled = labelled[~(labelled.a + ":" + labelled.y).isin(task.missing.split(","))]
        both = [from_frame(rows, "") for rows in (labelled, deployment)]
        data = defaults().data
        data.categorical = ",".join(task.codes)
        encoding, _ = tables.choose_encoding(*both, data, ["y", "a"], [Labels.read(both[0], "y", None)], embed)
        reference = drift.reference(encoding, *(tables.encoded(table, encoding, embed, []) for table in both[::-1]))

        reader = functools.partial(Reader, encoding, embed, None, len(deployment))
        if column:
            changes = {"times 12": fresh[column] * 12, "plus half a deviation": fresh[column] + fresh[column].std() / 2}
            changed = {name: fresh.assign(**{column: values}) for name, values in changes.items()}
        else:
            changed = {
                "one product": fresh.assign(text=np.resize(fresh.text[fresh.a == "electronics"].to_numpy(), len(fresh)))
            }
        found = {name: from_frame(rows, "") for name, rows in ({"none": fresh} | changed).items()}
        yield (
            len(fresh),
            {name: functools.partial(_table_alarm, reader, reference, table) for name, table in found.items()},
        )


def _of_images(count: int, rng: np.random.Generator) -> Iterator[tuple[int, dict[str, Alarm]]]:
    """Coloured MNIST. Half of its deployment set is the reference, and the other half is fresh."""
    problem = SCENARIOS["cmnist"].load(measure.configured(SCENARIOS["cmnist"], {}, 0)).problem
    for _ in range(count):
        known, fresh = map(problem.deployment.rows.subset, splits.random_parts(len(problem.deployment), [0.5], rng))
        reference = drift.reference(problem.encoding, known, problem.labelled.rows)

        x = fresh[:]
        changed = {"none": x, "half as bright": x // 2, "on their side": x.swapaxes(1, 2)}
        yield (
            len(x),
            {name: functools.partial(_alarm, problem.encoding, reference, images) for name, images in changed.items()},
        )


def _alarm(encoding: Encoding, reference: np.ndarray, x: np.ndarray, rows: np.ndarray) -> bool:
    """A batch that repeats the rows has their counts several times over, so each is read once."""
    watch = drift.Watch.of(encoding, reference)
    watch.add(x[rows[: len(x)]])
    watch.counts *= max(len(rows) // len(x), 1)
    return bool(watch.notices(""))


def _table_alarm(new_reader: Callable[[], Reader], reference: np.ndarray, table: Table, rows: np.ndarray) -> bool:
    reader, repeats = new_reader(), max(len(rows) // len(table), 1)
    x = reader.encode(table.take(rows[: len(table)]))
    for misfit in reader.misfits.values():
        misfit.count, misfit.cells = misfit.count * repeats, misfit.cells * repeats
    return bool(reader.misread()) or _alarm(reader.encoding, reference, x, np.arange(len(rows)))


def rates(rows: pd.DataFrame) -> pd.DataFrame:
    """The share of batches with an alarm. A change to the tables is pooled over them."""
    names = rows.change.where(rows.change != "none", "fresh: " + rows.data)
    totals = rows.groupby([names.rename("batch"), "rows"], sort=False)[["alarms", "batches"]].sum()
    table = (totals.alarms / totals.batches).map("{:.1%}".format).unstack().rename(columns="{:,}".format)
    return table.loc[sorted(names.unique(), key=lambda name: not name.startswith("fresh"))].reset_index()


TABLES: dict[str, Callable[[], pd.DataFrame]] = {"drift": lambda: rates(results.read("drift"))}

if __name__ == "__main__":
    main()

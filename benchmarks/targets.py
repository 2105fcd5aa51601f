"""Time to a result, beside scikit-learn's boosted trees in the same run. Linux only: it pins itself to cores."""

import os
import statistics
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.machine import apart, matrix_rate

ROWS = 21_000
AUTHORS_TFLOP = 8000 * 0.91 * 105 / 1000
"""Their 8,000 steps on coloured MNIST, at 0.91 s each on a core whose matrix products ran at 105 GFLOP/s."""


@contextmanager
def cores(count: int) -> Iterator[None]:
    """For the processes that start inside."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def fits() -> list[float]:
    """Seconds of the trees, of a first fit on Adult, of another on other rows, and of one with a category fewer."""
    import jax
    from sklearn.ensemble import HistGradientBoostingClassifier

    from asm_jax import SupportMatchingClassifier, config
    from asm_jax.data.benchmarks import adult

    jax.config.update("jax_enable_compilation_cache", False)
    table = adult.read_table(config.load("adult").data).drop(columns="fnlwgt")
    table = table.astype({name: "category" for name in table.select_dtypes(exclude="number")})
    trees, ours = [], []
    for seed, rows in enumerate([table, table, table[table.occupation != "Armed-Forces"]]):
        shuffled = rows.sample(frac=1, random_state=seed)
        deployment, rest = shuffled.iloc[: ROWS + 500 * seed], shuffled.iloc[ROWS + 500 * seed :]
        labelled = rest.query("sex == 1 or income == 0").head(ROWS - 500 * seed)
        X, y = labelled.drop(columns=["sex", "income"]), labelled.income
        trees += timeit.repeat(partial(HistGradientBoostingClassifier(random_state=0).fit, X, y), number=1, repeat=3)
        started = time.perf_counter()
        SupportMatchingClassifier(random_state=seed).fit(
            X, y, attribute=labelled.sex, X_deployment=deployment[X.columns]
        )
        ours.append(time.perf_counter() - started)
    return [statistics.median(trees), *ours]


def report(commands: dict[str, Callable[[Path], float]], cmnist: Callable[[Path], float]) -> None:
    """``commands`` run on two cores. Each takes an empty folder, and returns its seconds."""

    def timed(command: Callable[[Path], float], count: int) -> float:
        with cores(count), tempfile.TemporaryDirectory() as folder:
            return command(Path(folder))

    with cores(1):
        rate, _ = apart(matrix_rate)
        trees, first, another, narrower = apart(fits)
    rows = [
        (f"The trees, on {ROWS:,} rows of Adult", 1, trees),
        ("A first `fit` on those rows", 1, first),
        ("Another in that process, on other rows", 1, another),
        ("Another, with a rare category fewer", 1, narrower),
        *((name, 2, timed(command, 2)) for name, command in commands.items()),
        ("`train --config=cmnist`", 1, whole := timed(cmnist, 1)),
    ]
    print("| work | cores | seconds | times the trees |\n" + "| --- " * 4 + "|")
    for work, count, seconds in rows:
        print(f"| {work} | {count} | {seconds:.2f} | {seconds / trees:.1f} |")
    lead = 1000 * AUTHORS_TFLOP / rate / whole
    print(f"\nAt {rate:.0f} GFLOP/s a core, `cmnist` is {lead:.0f} times as fast as the authors' run.\n", flush=True)

"""Time the interfaces that users call, each in a new process with nothing compiled.

python -m benchmarks.speed            the fits and commands that have targets, as ratios to boosted trees
python -m benchmarks.speed WORK ...   of: digits adult acs cmnist celeba table model estimator methods faces groups
                                      long text photographs options
"""

import itertools
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

from asm_jax.balancing import SCHEMES
from asm_jax.methods import METHODS
from benchmarks import synthetic, targets
from benchmarks.machine import Cost, apart, called, command, matrix_rate

Work = Callable[[Path], Iterator[tuple[str, Cost]]]
USUAL_ROWS = 50_000
SIZES = USUAL_ROWS, 10 * USUAL_ROWS
ESTIMATOR = """
import contextlib, numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from asm_jax import SupportMatchingClassifier
from benchmarks.synthetic import as_sparse, sets
known, new = sets({rows})
X, a, options, given = known[new.columns], known.a, {{}}, {{}}
{change}
with contextlib.suppress(*[ValueError] * (a is None)):
    SupportMatchingClassifier(**options).fit(X, known.y, attribute=a, X_deployment=new, **given).predict(new)
"""
OPTIONS = {
    "an attribute on a tenth of the rows": "a = a.where(a.index % 10 == 0)",
    "a continuous attribute": "a = a + np.random.default_rng(0).random(len(a))",
    "the search for an attribute": "X, new, a = known.drop(columns='y'), new.assign(a=new.index % 2), None",
    "`sample_weight`": "given = {'sample_weight': 1 + X.index % 3}",
    "`final_estimator`, boosted trees": "options = {'final_estimator': HistGradientBoostingClassifier()}",
    "a column of vectors": "X, new = (t.iloc[:, :0].assign(v=list(t.iloc[:, :40].to_numpy())) for t in (X, new))",
    "a sparse matrix of 20,000 columns": "X, new = map(as_sparse, (X, new))",
}


def train(folder: Path, config: str, *settings: str) -> Cost:
    flags = (f"--config.{setting}" for setting in settings)
    return command("-m", "asm_jax.train", f"--config={config}", f"--workdir={tempfile.mkdtemp(dir=folder)}", *flags)


def own_files(folder: Path, suffix: str = "csv") -> list[str]:
    files = [f"data.{name}={folder / name}.{suffix}" for name in ("labelled", "deployment")]
    return [*files, "data.label=y", "data.attribute=a"]


def shipped(name: str) -> Work:
    return lambda folder: iter([(f"`train --config={name}`", train(folder, name))])


def tables(folder: Path) -> Iterator[tuple[str, Cost]]:
    for rows in SIZES:
        apart(synthetic.write_sets, folder, rows)
        yield f"`train --config=table`, two CSVs of {rows:,} rows", train(folder, "table", *own_files(folder))


def long_tables(folder: Path) -> Iterator[tuple[str, Cost]]:
    for rows in (1_000_000, 10_000_000):
        apart(synthetic.write_long_deployment, folder, rows)
        work = f"`table`, Parquet of {rows:,} deployment rows by {synthetic.COLUMNS}"
        yield work, train(folder, "table", *own_files(folder, "parquet"))


def with_a_model(folder: Path) -> Iterator[tuple[str, Cost]]:
    apart(synthetic.write_sets, folder, 5000)
    train(folder, "table", *own_files(folder))
    given = f"--model={next(folder.glob('*/model'))}", f"--input={folder / 'new.parquet'}"
    for rows in (1000, 200_000, 2_000_000):
        apart(synthetic.write_new_rows, folder, rows)
        for name, output in ("predict", ".csv"), ("suggest", ".csv"), ("evaluate", ""):
            cost = command("-m", f"asm_jax.{name}", *given, f"--output={folder / name}_{rows}{output}")
            yield f"`{name}`, Parquet of {rows:,} by {synthetic.COLUMNS}", cost


def estimator(folder: Path) -> Iterator[tuple[str, Cost]]:
    for rows in SIZES:
        for name, cost in apart(estimator_calls, folder / str(rows), rows).items():
            yield f"The estimator's `{name}`, {rows:,} rows", cost


def estimator_calls(folder: Path, rows: int) -> dict[str, Cost]:
    """In one process, so the memory is its peak so far."""
    from asm_jax import SupportMatchingClassifier

    model, (known, new), test = SupportMatchingClassifier(), synthetic.sets(rows), synthetic.table(rows, 2)
    X = test[new.columns]
    calls = {
        "fit": lambda: model.fit(known[new.columns], known.y, attribute=known.a, X_deployment=new),
        **{name: partial(getattr(model, name), X) for name in ("predict", "predict_proba", "transform", "suggest")},
        "score": lambda: model.score(X, test.y),
        "evaluate": lambda: model.evaluate(X, test.y, test.a),
        "save": lambda: model.save(folder),
        "load": lambda: model.load(folder),
    }
    return {name: called(call) for name, call in calls.items()}


def options(folder: Path) -> Iterator[tuple[str, Cost]]:
    for (name, change), rows in itertools.product(OPTIONS.items(), (USUAL_ROWS // 5, 2 * USUAL_ROWS)):
        yield f"The estimator with {name}, {rows:,} rows", command("-c", ESTIMATOR.format(rows=rows, change=change))


def text(folder: Path) -> Iterator[tuple[str, Cost]]:
    for rows in (1000, 10_000):
        apart(synthetic.write_texts, folder, rows)
        with mock.patch.dict(os.environ, ASM_JAX_CACHE=str(folder / f"cache {rows}")):
            yield f"`table`, two sets of {rows:,} new texts of 12 words", train(folder, "table", *own_files(folder))


def photographs(folder: Path) -> Iterator[tuple[str, Cost]]:
    for count in (200, 2000):
        apart(synthetic.write_photographs, folder / str(count), count)
        sets = (f"data.{name}={folder / str(count) / name}" for name in ("labelled", "deployment"))
        with mock.patch.dict(os.environ, ASM_JAX_CACHE=str(folder / "cache")):
            yield f"`images`, {count:,} new photographs in all", train(folder, "images", *sets)


def methods(folder: Path) -> Iterator[tuple[str, Cost]]:
    """All that need no hidden labels."""
    choices = [f"balancing={name}" for name in SCHEMES if name not in ("likelihood", "oracle")]
    choices += [f"method={name}" for name, method in METHODS.items() if name != "asm" and method.balancing != "oracle"]
    for rows in SIZES:
        apart(synthetic.write_sets, folder, rows)
        for choice in choices:
            yield f"`{choice}`, {rows:,} rows", train(folder, "table", choice, *own_files(folder))


def faces(folder: Path) -> Iterator[tuple[str, Cost]]:
    """Mostly decoding, evaluation and the report."""
    os.environ["ASM_JAX_CACHE"] = str(folder / "cache")
    short = f"data.root={folder}", "data.image_size=64", "steps=100"
    for count in (20_260, 202_599):
        apart(synthetic.write_faces, folder, count)
        yield f"`celeba` at 64 pixels, 100 steps, {count:,} new images", train(folder, "celeba", *short)
    del os.environ["ASM_JAX_CACHE"]


def groups(folder: Path) -> Iterator[tuple[str, Cost]]:
    for rows in (100_000, 1_000_000):
        apart(synthetic.write_many_groups, folder, rows)
        yield f"`table`, 360 groups, {rows:,} deployment rows", train(folder, "table", *own_files(folder, "parquet"))


WORK: dict[str, Work] = {
    **{name: shipped(name) for name in ("digits", "adult", "acs", "cmnist", "celeba")},
    "table": tables,
    "long": long_tables,
    "model": with_a_model,
    "estimator": estimator,
    "methods": methods,
    "faces": faces,
    "groups": groups,
    "text": text,
    "photographs": photographs,
    "options": options,
}


def main_targets() -> None:
    def first(work: Work) -> Callable[[Path], float]:
        return lambda folder: next(work(folder))[1].seconds

    commands = {"`train --config=digits`": WORK["digits"], f"`train --config=table`, {USUAL_ROWS:,} rows": tables}
    targets.report({name: first(work) for name, work in commands.items()}, first(WORK["cmnist"]))


def main(names: list[str]) -> None:
    if unknown := set(names) - set(WORK):
        sys.exit(f"Unknown: {', '.join(unknown)}\n{__doc__}")
    if not names:
        return main_targets()
    rate, device = apart(matrix_rate)
    print(f"Matrix products run at {rate:.0f} GFLOP/s on {device}.\n")
    print("| work | seconds | in TFLOP of matrix products | peak GB | without mapped files |\n" + "| --- " * 5 + "|")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            for work, (seconds, peak, own) in WORK[name](Path(folder)):
                print(f"| {work} | {seconds:.1f} | {seconds * rate / 1000:.1f} | {peak:.2f} | {own:.2f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

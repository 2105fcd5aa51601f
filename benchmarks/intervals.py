"""Draw suggested rows many times over: how often do the intervals hold the truth, and how many labels are saved?

python -m benchmarks.intervals [--only REGEX] [--draws 1000] [--publish]
"""

import argparse
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from flax.traverse_util import flatten_dict
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_predict

from asm_jax import experiment
from asm_jax.command import keep_compiled_code
from asm_jax.evaluation import suggestions
from asm_jax.evaluation.intervals import Rates
from asm_jax.evaluation.scoring import Outputs
from asm_jax.training.loop import Trainer
from benchmarks import measure, results
from benchmarks.scenarios import SCENARIOS
from benchmarks.suite.problems import PARTS

TUNED_ON = (
    "adult",
    "bank_by_housing",
    "income_by_race",
    "telco_by_age",
    "bank_by_contact_recorded",
    "adult_coinciding",
)
OTHERS = ("telco_by_internet_recorded", "adult_income_by_race", "gas", "products_rare", "cmnist")
KNOWN = SCENARIOS | {name: scenario for part in PARTS.values() for name, scenario in part.items()}
LABELS = (100, 300)
RARE = 0.05


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", type=re.compile, default="", help="a regular expression for the problem")
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--publish", action="store_true", help="write benchmarks/results/intervals.csv")
    flags = parser.parse_args(arguments)
    keep_compiled_code()
    rows = pd.DataFrame(
        row for name in filter(flags.only.search, TUNED_ON + OTHERS) for row in _problem(name, flags.draws)
    )
    if flags.publish:
        rows.to_csv(results.FOLDER / "intervals.csv", index=False, float_format="%.3f")
    print(results.markdown(coverage(rows)), results.markdown(savings(rows)), sep="\n")


def _problem(name: str, draws: int) -> Iterator[dict[str, Any]]:
    """The truth is the model's score on the whole deployment set, whose labels nothing else reads."""
    config, rng = measure.configured(KNOWN[name], {}, 0), np.random.default_rng(0)
    dataset = KNOWN[name].load(config)
    problem, hidden = dataset.problem, dataset.hidden
    assert hidden
    model = experiment.fit(config, problem, Trainer(config.seed)).model
    probabilities = model.probabilities(hidden.rows)
    pool = Outputs(probabilities.argmax(1), probabilities, hidden.classes, hidden.attributes)
    truth, members = pool.scores(problem.groups, problem.missing), problem.groups.of(hidden)
    right = pool.predictions == pool.classes
    for labels in LABELS:
        design = suggestions.planned(model, hidden.rows, labels, problem.deployment.attributes)
        samples = (design.draw(rng) for _ in range(draws))
        found = [
            replace(pool.subset(rows), weights=own).scores(problem.groups, problem.missing) for rows, own in samples
        ]
        common = {"problem": name, "labels": labels}
        spans = [flatten_dict(one["intervals"], sep=" ") for one in found]
        for figure, value in flatten_dict({key: truth[key] for key in truth["intervals"]}, sep=" ").items():
            yield common | {"figure": figure, **_held(value, [one[figure] for one in spans])}
        for group, own in enumerate(truth["groups"]):
            if not own["count"]:
                continue
            each = pd.DataFrame(one["groups"][group] for one in found)
            row = common | {
                "group": problem.groups.name(group),
                "share": own["share"],
                "missing": own["missing_from_train"],
            }
            yield row | {"figure": "group share", **_held(own["share"], each.share_interval)}
            error = np.sqrt(np.nanmean((each.accuracy.to_numpy(float) - own["accuracy"]) ** 2))
            width = np.mean([span[1] - span[0] if span else 1 for span in each.interval])
            needed = _uniform_needs(error, width, members == group, right, rng)
            row |= {"rows_drawn": each["count"].mean(), "by_error": labels / needed[0], "by_width": labels / needed[1]}
            if own["share"] < RARE and problem.encoding.columns and len(problem.groups) < 10:
                x = np.column_stack([hidden.rows[:], problem.deployment.attributes])
                row["limit"] = _limit(
                    x, members == group, right, pool.predictions == group % len(problem.groups.classes)
                )
            yield row | {"figure": "group accuracy", **_held(own["accuracy"], each.interval)}
    print(name, "is done", flush=True)


def _held(truth: float | None, spans: Any) -> dict[str, float]:
    """Among the draws that give the figure at all."""
    given = np.array([span for span in spans if span is not None])
    if truth is None or not len(given):
        return {}
    held = (given[:, 0] - 1e-9 <= truth) & (truth <= given[:, 1] + 1e-9)
    return {"truth": truth, "coverage": held.mean(), "width": np.diff(given).mean()}


def _uniform_needs(
    error: float, width: float, inside: np.ndarray, right: np.ndarray, rng: np.random.Generator
) -> tuple[float, float]:
    """How many uniform draws give a group this root mean squared error, and how many this mean width.

    A draw that misses the group has no error, and the interval 0 to 1.
    """
    sizes = np.unique(np.geomspace(20, len(inside), 20).astype(int))
    kinds, curves = [(inside & right).sum(), (inside & ~right).sum(), (~inside).sum()], []
    for size in sizes:
        hits, misses, _ = rng.multivariate_hypergeometric(kinds, size, 2000).T.astype(float)
        rates = Rates(hits, hits + misses, np.ones(1), np.ones(1))
        errors, (low, high) = rates.value - right[inside].mean(), rates.bounds()
        curves.append((np.sqrt(np.nanmean(errors**2)), np.mean(high - low)))
    # A group without errors has none at any size, so no number can be read off.
    by_error, by_width = (
        float(np.exp(np.interp(-np.log(value), -np.log(np.minimum.accumulate(curve) + 1e-9), np.log(sizes))))
        if value
        else np.nan
        for value, curve in zip((error, width), np.transpose(curves), strict=True)
    )
    return by_error, by_width


def _limit(x: np.ndarray, inside: np.ndarray, right: np.ndarray, predicted: np.ndarray) -> float:
    """The variance against uniform draws, if every label went to this group, guided by trees that saw all labels."""
    trees = HistGradientBoostingClassifier(max_depth=4, l2_regularization=1, early_stopping=False, max_iter=60)
    chance = cross_val_predict(trees, np.column_stack([x, predicted]), inside, cv=3, method="predict_proba")[:, 1]
    squares = (predicted - right[inside].mean()) ** 2
    return float(np.sqrt(chance * (1 - chance) * squares).mean() ** 2 / (chance * squares).mean())


def coverage(rows: pd.DataFrame) -> pd.DataFrame:
    kinds = rows.figure.replace({"hgr": "HGR", "auc": "AUC"}).str.replace(
        r"attribute_accuracy .*", "attribute accuracy", regex=True
    )
    kinds = kinds.str.replace(r"^(pr|tpr|tnr) ", "fairness: ", regex=True).str.replace("_", " ")
    by_kind = rows.groupby(kinds, sort=False)
    return by_kind.coverage.agg(cases="count", mean="mean", lowest="min").reset_index()


def savings(rows: pd.DataFrame) -> pd.DataFrame:
    groups = rows[(rows.figure == "group accuracy") & (rows.labels == LABELS[-1])]
    rare = groups[groups.share < RARE]
    by_rare, by_any = (chosen.groupby("problem", sort=False) for chosen in (rare, groups))
    table = {
        "rare groups": by_rare.size(),
        "rare, by error": by_rare.by_error.median(),
        "limit": by_rare.limit.median(),
        "rare, by width": by_rare.by_width.median(),
        "highest, by error": by_any.by_error.max(),
        "highest, by width": by_any.by_width.max(),
    }
    return pd.DataFrame(table, groups.problem.unique()).reset_index(names="problem")


TABLES: dict[str, Callable[[], pd.DataFrame]] = {
    "coverage": lambda: coverage(results.read("intervals")),
    "savings": lambda: savings(results.read("intervals")),
}

if __name__ == "__main__":
    main()

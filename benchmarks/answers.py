"""Accuracy against the number of answers, when attribute and class coincide in the labelled set.

python -m benchmarks.answers [--seeds 3] [--only cmnist] [--publish]
"""

import argparse
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Int
from sklearn.linear_model import LogisticRegression

from asm_jax import experiment
from asm_jax.command import keep_compiled_code
from asm_jax.data.sets import UNKNOWN, Dataset, DeploymentSet, LabelledSet, Problem
from asm_jax.evaluation.suggestions import suggest
from asm_jax.models.trained import TrainedModel
from asm_jax.training.loop import Trainer
from benchmarks import measure, results
from benchmarks.scenarios import SCENARIOS, Scenario, sets
from benchmarks.suite.changes import coinciding, recorded
from benchmarks.suite.problems import PARTS
from benchmarks.suite.references import accuracies

PROBLEMS = {name: SCENARIOS[name] for name in ("cmnist", "adult")} | {
    name: PARTS["development"][name] for name in ("celeba_smiling", "restaurants")
}
COUNTS = 32, 100, 300


def answered(dataset: Dataset, positions: Int[np.ndarray, " asked"]) -> Problem:
    _, hidden, _ = sets(dataset)
    asked = np.isin(np.arange(len(hidden)), positions)
    attributes, classes = (np.where(asked, truth, UNKNOWN) for truth in (hidden.attributes, hidden.classes))
    return replace(dataset.problem, deployment=DeploymentSet(dataset.problem.deployment.rows, attributes, classes))


def last_layer(erm: TrainedModel, answers: LabelledSet, test: LabelledSet) -> Int[np.ndarray, " rows"]:
    """DFR: a new, group-balanced last layer, from the answers alone."""
    weights = 1 / erm.groups.count(answers)[answers.attributes, answers.classes]
    z, test_z = erm.transform(answers.rows), erm.transform(test.rows)
    centre, scale = z.mean(0), z.std(0) + 1e-6
    layer = LogisticRegression(max_iter=500).fit((z - centre) / scale, answers.classes, weights / weights.mean())
    return layer.predict((test_z - centre) / scale)


def runs(scenario: Scenario, seed: int) -> Iterator[tuple[str, int, float]]:
    """The method, the number of answers, and the group mean."""
    rng, whole = np.random.default_rng(seed), scenario.load(measure.configured(scenario, {}, seed))
    dataset = coinciding(whole, rng)
    _, hidden, test = sets(dataset)

    def fitted(problem: Problem, **settings: Any) -> TrainedModel:
        return experiment.fit(measure.configured(scenario, settings, seed), problem, Trainer(seed)).model

    def score(model: TrainedModel | np.ndarray) -> float:
        predictions = model if isinstance(model, np.ndarray) else model.probabilities(test.rows).argmax(1)
        return float(np.nanmean(accuracies(predictions, test, dataset.problem.groups)))

    yield "one group missing", 0, score(fitted(whole.problem))
    yield "attribute recorded", 0, score(fitted(recorded(dataset, rng).problem))
    ours, erm = fitted(dataset.problem), fitted(dataset.problem, method="erm")
    yield from (("ours, suggested", 0, score(ours)), ("ERM, uniform", 0, score(erm)))
    for count in COUNTS:
        suggested, uniform = suggest(ours, hidden.rows, count, rng)[0], rng.permutation(len(hidden))[:count]
        yield "ours, suggested", count, score(fitted(answered(dataset, suggested)))
        yield "ERM, uniform", count, score(fitted(answered(dataset, uniform), method="erm"))
        yield "DFR, uniform", count, score(last_layer(erm, hidden.subset(uniform), test))


def table() -> pd.DataFrame:
    rows = results.read("answers")
    wide = rows.pivot(index=["problem", "method"], columns="answers", values="group_mean")
    order = pd.MultiIndex.from_frame(rows[["problem", "method"]].drop_duplicates())
    return wide.loc[order].rename(columns=lambda count: f"{count} answers").reset_index()


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", type=re.compile, default="", help="a regular expression for the problem")
    parser.add_argument("--publish", action="store_true", help="put the rows in benchmarks/results/answers.csv")
    flags = parser.parse_args(arguments)
    keep_compiled_code()
    keys = ["problem", "method", "answers"]
    records = [
        (name, *run)
        for name in filter(flags.only.search, PROBLEMS)
        for seed in range(flags.seeds)
        for run in runs(PROBLEMS[name], seed)
    ]
    seeds = pd.DataFrame(records, columns=[*keys, "score"]).groupby(keys, sort=False).score
    summary = seeds.agg(group_mean="mean", worst_seed="min", seeds="size").reset_index()
    if flags.publish:
        results.merge("answers", summary, keys)
    print(results.markdown(summary))


if __name__ == "__main__":
    main()

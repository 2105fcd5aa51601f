"""What each rule of the estimate is worth: take it away, and score the estimate alone on the deployment rows.

python -m benchmarks.suite.rules [--seeds 3] [--publish]
"""

import argparse
import itertools
import re
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from asm_jax.balancing import calibration, estimate, evidence, likelihood, neighbours, new_values, views
from asm_jax.data.sets import Dataset
from asm_jax.evaluation.deployment_groups import probabilities
from asm_jax.models.network import Network
from asm_jax.training.loop import Trainer
from benchmarks import measure, results
from benchmarks.scenarios import SCENARIOS, Scenario, sets
from benchmarks.suite.problems import BANK, PARTS, PRODUCTS
from benchmarks.suite.references import accuracies, as_table

NEW_VALUES = {name: SCENARIOS[name] for name in ("adult_no_women", "cmnist_one_of_two_absent", "mnist_on_stripes")} | {
    "products_new_domain": Scenario("table", source=replace(PRODUCTS, missing="books:*")),
    "bank_new_value": Scenario("table", source=replace(BANK, missing="yes:*")),
}
"""Each has an attribute value without labels."""
PROBLEMS = PARTS["development"] | NEW_VALUES
WITHOUT: dict[str, dict[str, Any] | AbstractContextManager[Any]] = {
    "nothing": {},
    "stretching": patch.object(views, "MOST_STRETCH", 1),
    "the kernel view": patch.object(views.Views, "__call__", lambda self, x: (self.linear(x),)),
    "distrust of remainders": patch.object(evidence, "DISTRUST", 0.0),
    "the contrast of the sets": {"likelihood.contrast": False},
    "near copies in one fold": patch.object(neighbours, "_families", lambda nearest: np.arange(len(nearest))),
    "the prior of the same mix": patch.object(calibration, "SAME_MIX", 0.0),
    "the prior of independence": patch.object(calibration, "INDEPENDENCE", 0.0),
    "the prior on missing groups": patch.object(calibration, "AS_EXPECTED", 0.0),
    "discounting a new value's looks": patch.object(new_values, "USUAL_LEAN", np.inf),
    "a new value's surer rows": patch.object(estimate, "SURER", 1),
    "the neighbours' vote": {"likelihood.neighbours": False},
    "further rounds": {"likelihood.rounds": 0},
    "the labels' half": patch.object(estimate, "OF_LABELS", 0.0),
}


def group_mean(dataset: Dataset, config: ConfigDict) -> float:
    problem, (_, hidden, _) = dataset.problem, sets(dataset)
    network = Network.of(config.encoder.to_dict() | {"backbone": ""}, problem.encoding, problem.groups.shape)
    membership = likelihood.balance(problem, network, Trainer(config.seed), config).membership
    assert membership
    posterior = probabilities(membership)
    balanced = posterior / (posterior.sum(0, keepdims=True) + 3)
    return float(
        np.nanmean(accuracies(balanced.reshape(-1, *problem.groups.shape).sum(1).argmax(1), hidden, problem.groups))
    )


def table() -> pd.DataFrame:
    """Each rule's mean gain, and its largest on two data sets. A problem's name starts with its data set's."""
    scores = results.read("rules").pivot(index="problem", columns="without", values="group_mean")
    rows = []
    for rule in list(WITHOUT)[1:]:
        gains = (scores["nothing"] - scores[rule]).sort_values(ascending=False)
        best = gains.groupby(lambda name: name.split("_")[0], sort=False).head(1).head(2)
        most = ", ".join(f"`{name}` {gain:+.3f}" for name, gain in best.items())
        rows.append({"rule": rule, "mean gain": gains.mean(), "gains most on": most, "least": gains.min()})
    return pd.DataFrame(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", type=re.compile, default="", help="a regular expression for the problem")
    parser.add_argument("--publish", action="store_true", help="put the rows in benchmarks/results/rules.csv")
    flags, records = parser.parse_args(), []
    for name, seed in itertools.product(filter(flags.only.search, PROBLEMS), range(flags.seeds)):
        scenario = PROBLEMS[name]
        dataset = scenario.load(config := measure.configured(scenario, {}, seed))
        dataset = as_table(dataset, config) if config.encoder.backbone else dataset
        for rule, change in WITHOUT.items():
            settings, patched = (change, nullcontext()) if isinstance(change, dict) else ({}, change)
            with patched:
                records.append((name, rule, group_mean(dataset, measure.configured(scenario, settings, seed))))
    seeds = pd.DataFrame(records, columns=["problem", "without", "score"]).groupby(["problem", "without"], sort=False)
    summary = seeds.score.agg(group_mean="mean", seeds="size").reset_index()
    if flags.publish:
        results.merge("rules", summary, ["problem", "without"])
    print(results.markdown(summary.pivot(index="problem", columns="without", values="group_mean").reset_index()))


if __name__ == "__main__":
    main()

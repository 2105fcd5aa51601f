"""Algorithm 1 from start to end: balance the deployment set, train a method, and evaluate it."""

import functools
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from asm_jax.balancing import SCHEMES, diagnosis
from asm_jax.balancing.result import Balance, Check
from asm_jax.data import splits
from asm_jax.data.batches import generator
from asm_jax.data.encoding import ImageEncoding, TableEncoding
from asm_jax.data.sets import Dataset, LabelledSet, Problem
from asm_jax.errors import UserError
from asm_jax.evaluation import metrics
from asm_jax.evaluation.probe import attribute_probe
from asm_jax.evaluation.report import Insight
from asm_jax.methods import METHODS, erm
from asm_jax.methods.matching_objective import Objective
from asm_jax.models import backbones, compilation, features, importance
from asm_jax.models.trained import TrainedModel
from asm_jax.training.job import Job
from asm_jax.training.loop import Trainer
from asm_jax.training.stage import Outcome

CHECKED_ROWS = 4096


@dataclass(frozen=True)
class Fit:
    model: TrainedModel
    job: Job
    balance: Balance | None
    main_stage: Outcome
    checks: tuple[Check, ...]


def hidden_labels(config: ConfigDict, dataset: Dataset) -> LabelledSet | None:
    """The only door through which deployment labels reach training. A run that gets them is an oracle."""
    method = METHODS[config.method]
    oracle_bags = "balancing" in method.reads and config.balancing == "oracle"
    if not (config.hidden_labels or method.always_oracle or oracle_bags):
        return None
    if dataset.hidden is None:
        raise UserError("An oracle needs the deployment set's true labels, which only the benchmark data sets have.")
    return dataset.hidden


def fit(config: ConfigDict, given: Problem, trainer: Trainer, hidden: LabelledSet | None = None) -> Fit:
    method = METHODS[config.method]
    default_recipe = config.method == "asm" and config.balancing == "likelihood" and not config.encoder.backbone
    if config.encoder.colour_blind is None and default_recipe:
        config = _with_colour_blind(config, diagnosis.colour_is_the_attribute(given, generator(config.seed, "colour")))
    problem = _for_training(config, given, trainer)
    if hidden:
        hidden = replace(hidden, rows=problem.deployment.rows)
    balance: Balance | None = None
    checks: list[Check] = []
    if "balancing" in method.reads:
        if config.balancing == "likelihood":
            problem, checks = diagnosis.without_scarce_groups(problem)
        job = Job(config, problem, trainer)
        scheme = SCHEMES[config.balancing].balance
        balance = scheme(job, hidden) if config.balancing == "oracle" else scheme(job)
        checks += balance.checks
        outcome = method.train(job, balance)
    elif method.always_oracle:
        job = Job(config, problem, trainer)
        outcome = method.train(job, hidden)
    else:
        job = Job(
            config, replace(problem, labelled=splits.joined(problem.labelled, hidden)) if hidden else problem, trainer
        )
        outcome = method.train(job)
    model = _exported(job, outcome, given, oracle=hidden is not None)
    sample = generator(config.seed, "checks").permutation(len(given.deployment))[:CHECKED_ROWS]
    predictions = model.probabilities(given.deployment.rows.subset(sample)).argmax(1)
    if isinstance(given.encoding, TableEncoding):
        rows = given.deployment.rows.take(sample)
        model = replace(model, importance=importance.of_columns(model.probabilities, given.encoding, rows))
    checks = [diagnosis.solvable(job.problem), *checks, diagnosis.classes_predicted(predictions, given.groups)]
    return Fit(model, job, balance, outcome, tuple(checks))


def _for_training(config: ConfigDict, problem: Problem, trainer: Trainer) -> Problem:
    """A frozen backbone turns images into a table, once. Any other starts each stage with the trainer."""
    if not (name := config.encoder.backbone):
        return problem
    trainer.pretrained = {"backbone": backbones.pretrained(name)}
    if config.encoder.frozen:
        return features.of_problem(backbones.kind_of(name), backbones.pretrained(name), problem)
    return problem


def _exported(job: Job, outcome: Outcome, given: Problem, oracle: bool) -> TrainedModel:
    """The model reads the inputs as they were given, in float32, and so holds a frozen backbone too."""
    network = replace(job, problem=given).network.clone(precision="float32")
    return TrainedModel.of(network, job.trainer.pretrained | outcome.network, given.groups, oracle)


def _with_colour_blind(config: ConfigDict, colour_blind: bool) -> ConfigDict:
    config = config.copy_and_resolve_references()
    config.encoder.colour_blind = colour_blind
    return config


def fit_baseline(fitted: Fit, problem: Problem) -> TrainedModel:
    """Ordinary, balanced ERM on the same layers, to set beside a method's results."""
    config, trainer = _with_colour_blind(fitted.job.config, False), fitted.job.trainer
    job = Job(config, _for_training(config, problem, trainer), trainer)
    return _exported(job, erm.train(job), problem, oracle=False)


def insight(fitted: Fit) -> Insight:
    players, network = fitted.main_stage.params, fitted.job.network
    posterior = fitted.balance.membership if fitted.balance and fitted.balance.by_group else None
    if fitted.job.config.method != "asm":
        return Insight(posterior)
    decode = functools.partial(compilation.jit_for_one_call(network.decode), players["network"])
    attention = functools.partial(
        compilation.jit_for_one_call(Objective(fitted.job).attention), players["discriminator"]
    )
    draws = "decoder" in players["network"] and isinstance(network.encoding, ImageEncoding)
    return Insight(posterior, decode if draws else None, attention)


def summarise(fitted: Fit, dataset: Dataset, baseline: TrainedModel | None = None) -> dict[str, Any]:
    """Training is over: from here on, test labels and hidden labels may be read."""
    problem, balance, model = dataset.problem, fitted.balance, fitted.model
    groups, membership = problem.groups, balance.membership if balance else None
    results: dict[str, Any] = {
        "oracle": model.oracle,
        "test": None,
        "erm": score(baseline, dataset.test, problem) if baseline and dataset.test else None,
        "checks": [asdict(check) for check in fitted.checks],
        "notices": list(dataset.notices),
        "deployment_shares": None,
        "selection": [
            {
                "stage": stage.name,
                "steps": stage.steps,
                "rule": stage.rule,
                "step": stage.chosen_step,
                "score": stage.score,
            }
            for stage in fitted.job.trainer.outcomes
        ],
        "balancing_stage": balance.chosen_stage if balance else None,
    }
    if balance and membership and balance.by_group:
        results["deployment_shares"] = [
            {"attribute": groups.attributes[a], "class": groups.classes[y], "share": float(share)}
            for (a, y), share in np.ndenumerate(membership.shares.reshape(groups.shape))
        ]
        if dataset.hidden:
            true_shares = groups.count(dataset.hidden).ravel() / len(dataset.hidden)
            results["largest_share_error"] = float(np.abs(membership.shares - true_shares).max())
    if membership and dataset.hidden:
        results["clustering_accuracy"] = metrics.clustering_accuracy(membership.likeliest, groups.of(dataset.hidden))
    if test := dataset.test:
        results["test"] = score(model, test, problem)
        rng = generator(fitted.job.config.seed, "probe")
        results["test"]["attribute_probe"] = attribute_probe(
            model.transform(test.rows), test.classes, test.attributes, rng
        )
    return results


def score(model: TrainedModel, test: LabelledSet, problem: Problem) -> dict[str, Any]:
    predictions = model.probabilities(test.rows).argmax(1)
    return metrics.evaluate(predictions, test.classes, test.attributes, problem.groups, problem.missing)

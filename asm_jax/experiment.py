"""Algorithm 1 from start to end: balance the deployment set, train a method, and evaluate it."""

import functools
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from asm_jax import export, outlook
from asm_jax.balancing import SCHEMES
from asm_jax.balancing.scheme import Balance, Check
from asm_jax.data import attributes, sources, splits
from asm_jax.data.batches import generator
from asm_jax.data.encoding import Encoding
from asm_jax.data.sets import UNKNOWN, Dataset, LabelledSet, Problem
from asm_jax.errors import UserError
from asm_jax.evaluation import advice, metrics, scoring
from asm_jax.evaluation.probe import attribute_probe
from asm_jax.evaluation.report import Insight
from asm_jax.methods import METHODS, erm
from asm_jax.models import compilation
from asm_jax.models.network import Network, Params
from asm_jax.models.pretrained import backbones, features
from asm_jax.models.pretrained.embedding_cache import Embedder
from asm_jax.models.trained import TrainedModel
from asm_jax.training import processes, programs
from asm_jax.training.loop import Trainer
from asm_jax.training.stage import Outcome


@dataclass(frozen=True)
class Fit:
    model: TrainedModel
    balance: Balance
    main_stage: Outcome
    estimated: dict[str, Any]
    checks: tuple[Check, ...]
    problem: Problem
    """As the method saw it: with every attribute filled in, and images as their features if those are frozen."""


def load(config: ConfigDict, encoding: Encoding | None = None, most_rows: int | None = None) -> Dataset:
    """``encoding`` and ``most_rows`` are those of the run that is being resumed."""
    return sources.load(config, encoding, Embedder(config.encoder.text), most_rows)


def hidden_labels(config: ConfigDict, dataset: Dataset) -> LabelledSet | None:
    """The only door through which deployment labels reach training. A run that gets them is an oracle."""
    if not (config.hidden_labels or METHODS[config.method].scheme(config) == "oracle"):
        return None
    if dataset.hidden is None:
        raise UserError("An oracle needs the deployment set's true labels, which only the benchmark data sets have.")
    return dataset.hidden


@programs.seldom_collecting()
def fit(config: ConfigDict, given: Problem, trainer: Trainer, hidden: LabelledSet | None = None) -> Fit:
    method = METHODS[config.method]
    scheme = SCHEMES[method.scheme(config)]
    whole, network, fixed = _for_training(config, given)
    problem = whole if method.scheme(config) == "likelihood" else _with_answers_as_labels(whole, config.seed)

    balance_rows = scheme.balance
    if hidden:
        hidden = replace(hidden, rows=problem.deployment.rows)
        if method.scheme(config) == "oracle":
            balance_rows = functools.partial(balance_rows, hidden=hidden)
        elif method.balancing:  # a baseline learns from them as from any other labels
            problem = replace(problem, labelled=splits.joined(problem.labelled, hidden))
    balance = processes.agreed(balance_rows(problem, network, trainer, config))
    outcome = method.train(problem, balance, network, trainer, config)

    # On the rows that it was trained on, so that no image passes through a backbone twice.
    trained = TrainedModel.of(network.clone(precision="float32"), outcome.network, given.groups, False)
    estimated, findings = outlook.of_run(trained, whole, problem, balance, config.held_out, config.seed)
    model = _exported(config, fixed | outcome.network, given, oracle=hidden is not None)
    model = export.completed(model, given, trained, whole, balance.posterior, config.seed)
    return Fit(model, balance, outcome, estimated, findings, whole)


def fit_baseline(config: ConfigDict, given: Problem, trainer: Trainer) -> TrainedModel:
    """ERM with the run's encoder, inputs, augmentation and selection, for as many steps as the trainer has taken."""
    problem, network, fixed = _for_training(config, given)
    problem = _with_answers_as_labels(problem, config.seed)
    outcome = trainer.run(erm.stage("baseline", problem, network, config, steps=trainer.steps_taken))
    return _exported(config, fixed | outcome.network, given, oracle=False)


def _encoder_settings(config: ConfigDict, problem: Problem) -> dict[str, Any]:
    z_size = config.encoder.z_size or METHODS[config.method].z_size(config, len(problem.groups.classes))
    return config.encoder.to_dict() | {"z_size": z_size}


def _for_training(config: ConfigDict, problem: Problem) -> tuple[Problem, Network, Params]:
    """A frozen backbone turns images into a table, once. Its weights are fixed, and no part of the network."""
    settings, fixed = _encoder_settings(config, problem), {}
    if (name := settings["backbone"]) and settings["frozen"]:
        weights = backbones.pretrained(name)
        problem, details = features.of_problem(
            backbones.kind_of(name), weights, settings["details"], problem, processes.agreed
        )
        settings["backbone"], fixed = "", {"backbone": weights, **details}
    network = Network.of(settings, problem.encoding, problem.groups.shape, config.precision)
    return _completed(problem, config.seed), network, fixed


def _completed(problem: Problem, seed: int) -> Problem:
    problem = attributes.completed(problem, generator(seed, "attributes"))
    agreed = processes.agreed(problem.labelled.attributes)
    return replace(problem, labelled=replace(problem.labelled, attributes=agreed))


def _with_answers_as_labels(problem: Problem, seed: int) -> Problem:
    """For a method that has no other use for them."""
    if not (answered := problem.deployment.answered):
        return problem
    known = answered.attributes != UNKNOWN
    labelled = splits.joined(problem.labelled, answered.subset(known))
    return _completed(replace(problem, labelled=labelled, without_attribute=answered.subset(~known)), seed)


def _exported(config: ConfigDict, params: Params, given: Problem, oracle: bool) -> TrainedModel:
    """The model reads the inputs as they were given, in float32, and so holds any pretrained encoder too."""
    network = Network.of(_encoder_settings(config, given), given.encoding, given.groups.shape)
    sentences = Embedder(config.encoder.text).encoder if given.encoding.texts else None
    return replace(TrainedModel.of(network, params, given.groups, oracle), sentences=sentences)


def insight(config: ConfigDict, fitted: Fit) -> Insight:
    players, network, attention = fitted.main_stage.params, fitted.model.network, METHODS[config.method].attention
    decodes_inputs = "decoder" in players["network"] and not (config.encoder.backbone and config.encoder.frozen)
    return Insight(
        fitted.balance.posterior,
        functools.partial(compilation.jit_for_one_call(network.decode), players["network"]) if decodes_inputs else None,
        attention and functools.partial(compilation.jit_for_one_call(functools.partial(attention, config)), players),
    )


def summarise(fitted: Fit, dataset: Dataset, trainer: Trainer, baseline: TrainedModel | None = None) -> dict[str, Any]:
    """Training is over: from here on, test labels and hidden labels may be read."""
    dataset = scoring.without_trained_rows(dataset, fitted.model.oracle)
    problem, balance, model = dataset.problem, fitted.balance, fitted.model
    groups, membership = problem.groups, balance.membership
    results: dict[str, Any] = {
        "oracle": model.oracle,
        "test": None,
        "erm": scoring.score(baseline, dataset.test, problem) if baseline and dataset.test else None,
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
            for stage in trainer.outcomes
        ],
    }
    if posterior := balance.posterior:
        results["deployment_shares"] = [
            {"attribute": groups.attributes[a], "class": groups.classes[y], "share": float(share)}
            for (a, y), share in np.ndenumerate(posterior.shares.reshape(groups.shape))
        ]
        if dataset.hidden:
            true_shares = groups.count(dataset.hidden).ravel() / len(dataset.hidden)
            results["largest_share_error"] = float(np.abs(posterior.shares - true_shares).max())
    if membership and dataset.hidden:
        results["clustering_accuracy"] = metrics.clustering_accuracy(membership.likeliest, groups.of(dataset.hidden))
    if test := dataset.test:
        results["test"] = scoring.score(model, test, problem)
        rng = generator(trainer.seed, "probe")
        results["test"]["attribute_probe"] = attribute_probe(
            model.transform(test.rows), test.classes, test.attributes, rng
        )
    return results | {
        "estimated": advice.verdict(fitted.estimated, results["checks"], results["test"]) | fitted.estimated
    }

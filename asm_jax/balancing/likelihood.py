"""Likelihood balancing: estimate each deployment row's group, and draw deployment bags from that posterior."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float, Int
from ml_collections import ConfigDict

from asm_jax import progress
from asm_jax.balancing import checks, descriptors, diagnosis, drift, meaning, scarcity
from asm_jax.balancing.estimate import Estimate, Sample
from asm_jax.balancing.scheme import Balance, Scheme, teaches_classes
from asm_jax.core.bags import Membership
from asm_jax.data import splits
from asm_jax.data.batches import generator
from asm_jax.data.encoding import Encoding
from asm_jax.data.sets import UNKNOWN, DeploymentSet, Groups, LabelledSet, Problem
from asm_jax.models.network import Network
from asm_jax.models.pretrained import backbones, features
from asm_jax.training.loop import Trainer

SETTINGS = {"sample": 5000, "rounds": 2, "steps": 100, "contrast": True, "neighbours": True, "pseudo_labels": True}
CHUNK_ROWS = 2048


def balance(problem: Problem, network: Network, trainer: Trainer, config: ConfigDict) -> Balance:
    if kind := network.architecture.backbone:  # one that is to be fine-tuned describes the rows as it is now
        problem, _ = features.of_problem(kind, backbones.pretrained(config.encoder.backbone), 0, problem)
    settings, groups, rng = config.likelihood, problem.groups, generator(config.seed, "likelihood")
    progress.say(f"likelihood: estimating the groups of {problem.deployment_count:,} deployment rows.")
    scarce = scarcity.scarce(problem, lambda: _plain_shares(problem, settings, rng))
    sample, sampled, deployed = _sample(problem, scarce, settings.sample, rng)

    def of_sampled(estimate: Estimate) -> Membership:
        return Membership.soft(estimate.posterior[: len(deployed)])

    estimate = Estimate.fit(sample, rng, settings.rounds, settings.steps, settings.contrast, settings.neighbours)
    seen = sample.counts > 0
    drifted = drift.between_sets(sampled, of_sampled(estimate), estimate.from_inputs @ seen.ravel(), rng)
    # A value without labels is known only by how the sets differ, so that difference cannot be taken out.
    if drifted and not sample.new_values.any():
        estimate = Estimate.despite_drift(sample, rng, settings.steps)

    others = np.delete(np.arange(len(problem.deployment)), deployed)
    parts = _of_others(estimate, problem.encoding, groups, problem.deployment.subset(others))
    membership = Membership.joined([of_sampled(estimate), *parts]).subset(np.argsort(np.append(deployed, others)))

    guesses = Membership.soft(estimate.from_inputs[: len(sampled.labelled)])
    unproven = diagnosis.unproven(sampled, estimate.from_inputs, Membership.hard(membership.likeliest, len(groups)))
    if estimate.before_rounds is not None:
        unproven |= diagnosis.unproven(sampled, estimate.before_rounds)
    vouched = scarce | (groups.count(problem.deployment.answered) > 0)
    dropped = diagnosis.rare(membership, groups, diagnosis.VANISHED) & ~vouched
    doubtful = dropped | (unproven & ~vouched)
    contradicted = _contradicted(sample, sampled, estimate)
    by_group = estimate.from_inputs.reshape(-1, *groups.shape)
    return Balance(
        wanted=groups.possible & (problem.seen | ~dropped),
        membership=membership.restricted(~dropped.ravel()),
        by_group=True,
        teaches_classes=teaches_classes(config),
        caution=diagnosis.caution(sample.x, by_group.sum(1), len(problem.labelled)),
        drifted=bool(drifted),
        scarce=scarce,
        doubtful=doubtful | contradicted[:, None],
        credence=np.where(unproven & ~vouched, diagnosis.credence(estimate.posterior.reshape(-1, *groups.shape)), 1),
        estimate=estimate if problem.thinned else None,
        kept=~dropped,
        checks=(
            *([checks.scarce_groups(groups, scarce)] if scarce.any() else []),
            checks.no_drift(drifted),
            checks.groups_found(groups, problem.missing, doubtful, dropped),
            checks.same_meaning(groups, contradicted),
            checks.attribute_shows(diagnosis.attribute_shows(guesses, sampled.labelled, groups)),
        ),
    )


def of_further_rows(balance: Balance, problem: Problem, rows: DeploymentSet) -> Membership:
    assert balance.estimate
    parts = _of_others(balance.estimate, problem.encoding, problem.groups, rows)
    return Membership.joined(list(parts)).restricted(np.ravel(balance.kept))


def _of_others(estimate: Estimate, encoding: Encoding, groups: Groups, rows: DeploymentSet) -> Iterator[Membership]:
    for start in range(0, len(rows), CHUNK_ROWS):
        chunk = rows.subset(np.arange(start, min(start + CHUNK_ROWS, len(rows))))
        yield Membership.soft(
            estimate.of_deployment(descriptors.of_rows(encoding, chunk.rows), _allowed(groups, chunk))
        )


def _plain_shares(problem: Problem, settings: ConfigDict, rng: np.random.Generator) -> Float[np.ndarray, " groups"]:
    """By a quick estimate that takes every seen group's rows as typical."""
    sample, *_ = _sample(problem, np.zeros(problem.groups.shape, bool), settings.sample // 2 + 1, rng)
    return Estimate.fit(sample, rng, 0, settings.steps, contrast=False, neighbours=False).posterior.mean(0)


def _contradicted(sample: Sample, sampled: Problem, estimate: Estimate) -> Bool[np.ndarray, " attributes"]:
    labelled, recorded = len(sampled.labelled), np.append(sampled.labelled.attributes, sampled.deployment.attributes)
    x = np.vstack([sample.x[:labelled], estimate.aligned(sample.x[labelled : len(recorded)])])
    values = estimate.from_inputs[: len(recorded)].reshape(-1, *sample.counts.shape).sum(2)
    if (recorded != UNKNOWN).all():
        values = np.eye(len(sample.counts))[recorded]
    missing = sample.possible & (sample.counts == 0)
    return meaning.contradicted(estimate.views.linear(x), sample.groups, values, sample.counts, missing)


def _sample(
    problem: Problem, scarce: Bool[np.ndarray, "attributes classes"], size: int, rng: np.random.Generator
) -> tuple[Sample, Problem, Int[np.ndarray, " deployed"]]:
    """About ``size`` rows of each set: as arrays, as a problem, and as positions in the deployment set.

    A scarce group's rows may have been picked for their looks, and so be no fair sample of it. They join the end of
    the deployment rows, with their group known.
    """
    groups, counts = problem.groups, problem.groups.count(problem.labelled)
    chosen = problem.labelled.subset(rng.permutation(splits.draw_evenly(groups.of(problem.labelled), size, rng)))
    if chosen.weights is not None:
        chosen = chosen.subset(chosen.weights > 0)
    moved = scarce[chosen.attributes, chosen.classes]
    order = rng.permutation(len(problem.deployment))
    first = problem.deployment.is_answered[order]
    deployed = order[(np.arange(len(order)) < size) | (first & (first.cumsum() <= size))]
    labelled, deployment, known = chosen.subset(~moved), problem.deployment.subset(deployed), chosen.subset(moved)
    parts = labelled.rows, deployment.rows, known.rows
    x = np.concatenate([descriptors.of_rows(problem.encoding, rows) for rows in parts if len(rows)])
    certain = groups.of(known)[:, None] == np.arange(len(groups))[None]
    allowed = np.vstack([_allowed(groups, deployment), certain])
    answered = np.append(deployment.is_answered, np.zeros(len(known), bool))
    sample = Sample(
        x,
        groups.of(labelled),
        _relative_weights(labelled, groups),
        allowed,
        answered,
        (counts * ~scarce).astype(float),
        groups.possible,
    )
    return sample, replace(problem, labelled=labelled, deployment=deployment), deployed


def _relative_weights(rows: LabelledSet, groups: Groups) -> Float[np.ndarray, " rows"]:
    """With a mean of one in each group."""
    member, weights = groups.of(rows), np.ones(len(rows)) if rows.weights is None else rows.weights
    return weights * np.bincount(member)[member] / np.bincount(member, weights)[member]


def _allowed(groups: Groups, rows: DeploymentSet) -> Bool[np.ndarray, "rows groups"]:
    return groups.allowed(rows.attributes, rows.answers).reshape(len(rows), len(groups))


SCHEME = Scheme(balance, {"likelihood": SETTINGS})

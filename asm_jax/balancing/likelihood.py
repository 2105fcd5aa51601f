"""Likelihood balancing: estimate each deployment row's group, and draw deployment bags from that posterior."""

import bisect
from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float, Int
from ml_collections import ConfigDict

from asm_jax import progress
from asm_jax.balancing import descriptors, diagnosis
from asm_jax.balancing.estimate import Estimate, Sample
from asm_jax.balancing.evidence import FOLDS
from asm_jax.balancing.scheme import Balance, Check, Scheme, teaches_classes
from asm_jax.core.bags import Membership
from asm_jax.data import splits
from asm_jax.data.batches import generator
from asm_jax.data.sets import UNKNOWN, Groups, LabelledSet, Problem
from asm_jax.models.network import Network
from asm_jax.models.pretrained import backbones, features
from asm_jax.training.loop import Trainer

SETTINGS = {"sample": 5000, "rounds": 2, "steps": 100, "contrast": True, "neighbours": True, "pseudo_labels": True}
DRIFT = 0.15
"""In standard deviations, beyond sampling error."""
CHUNK_ROWS = 2048


def balance(problem: Problem, network: Network, trainer: Trainer, config: ConfigDict) -> Balance:
    if kind := network.architecture.backbone:  # one that is to be fine-tuned describes the rows as it is now
        problem, _ = features.of_problem(kind, backbones.pretrained(config.encoder.backbone), 0, problem)
    settings, groups, rng = config.likelihood, problem.groups, generator(config.seed, "likelihood")
    scarce = diagnosis.scarce(problem)
    sample, sampled, deployed = _sample(problem, scarce, settings.sample, rng)

    def of_sampled(estimate: Estimate) -> Membership:
        return Membership.soft(estimate.posterior[: len(deployed)])

    progress.say(f"likelihood: estimating the groups of {len(problem.deployment):,} deployment rows.")
    estimate = Estimate.fit(sample, rng, settings.rounds, settings.steps, settings.contrast, settings.neighbours)
    gap, where = diagnosis.drift(sampled, of_sampled(estimate), rng)
    if gap > DRIFT:
        estimate = Estimate.despite_drift(sample, rng, settings.steps)

    def of_others(rows: Int[np.ndarray, " chosen"]) -> Membership:
        chunk = problem.deployment.subset(rows)
        x = descriptors.of_rows(problem.encoding, chunk.rows)
        return Membership.soft(estimate.of_deployment(x, _allowed(groups, chunk.attributes)))

    others = np.setdiff1d(np.arange(len(problem.deployment)), deployed)
    parts = [of_others(others[start : start + CHUNK_ROWS]) for start in range(0, len(others), CHUNK_ROWS)]
    membership = Membership.joined([of_sampled(estimate), *parts]).subset(np.argsort(np.append(deployed, others)))

    guesses, found = map(Membership.soft, np.split(estimate.from_inputs, [len(sampled.labelled)]))
    vanished = diagnosis.rare(membership, groups, diagnosis.VANISHED)
    unproven = diagnosis.unproven(sampled, membership.shares, guesses, found) & ~scarce
    likeliest = Membership.hard(membership.likeliest, len(groups))
    doubtful = vanished | (unproven & diagnosis.rare(likeliest, groups, diagnosis.DOUBTFUL))
    return Balance(
        wanted=groups.possible & (problem.seen | ~vanished),
        membership=membership.restricted(~vanished.ravel()),
        by_group=True,
        teaches_classes=teaches_classes(config),
        caution=diagnosis.caution(
            sample.x, estimate.from_inputs.reshape(-1, *groups.shape).sum(1), len(problem.labelled)
        ),
        drifted=gap > DRIFT,
        checks=(
            *_scarcity_note(groups, scarce),
            _drift_check(gap > DRIFT, where),
            _collapse_check(groups, doubtful, vanished),
            _attribute_check(diagnosis.attribute_shows(guesses, sampled.labelled, groups)),
        ),
    )


def _sample(
    problem: Problem, scarce: Bool[np.ndarray, "attributes classes"], size: int, rng: np.random.Generator
) -> tuple[Sample, Problem, Int[np.ndarray, " deployed"]]:
    """About ``size`` rows of each set: as arrays, as a problem, and as positions in the deployment set.

    A scarce group's rows may have been picked for their looks, and so be no fair sample of it. They join the end of
    the deployment rows, with their group known.
    """
    groups, counts = problem.groups, problem.groups.count(problem.labelled)
    # Only the largest groups are cut.
    most = bisect.bisect(range(size), size, key=lambda cap: np.minimum(counts, cap).sum())
    drawn = splits.draw_per_group(groups.of(problem.labelled), np.full(len(groups), max(most, FOLDS)), rng)
    chosen = problem.labelled.subset(rng.permutation(drawn))
    if chosen.weights is not None:
        chosen = chosen.subset(chosen.weights > 0)
    moved = scarce[chosen.attributes, chosen.classes]
    deployed = rng.permutation(len(problem.deployment))[:size]
    labelled, deployment, known = chosen.subset(~moved), problem.deployment.subset(deployed), chosen.subset(moved)
    parts = labelled.rows, deployment.rows, known.rows
    x = np.concatenate([descriptors.of_rows(problem.encoding, rows) for rows in parts if len(rows)])
    certain = groups.of(known)[:, None] == np.arange(len(groups))[None]
    allowed = np.vstack([_allowed(groups, deployment.attributes), certain])
    sample = Sample(
        x,
        groups.of(labelled),
        _relative_weights(labelled, groups),
        allowed,
        (counts * ~scarce).astype(float),
        groups.possible,
    )
    return sample, replace(problem, labelled=labelled, deployment=deployment), deployed


def _relative_weights(rows: LabelledSet, groups: Groups) -> Float[np.ndarray, " rows"]:
    """With a mean of one in each group."""
    member, weights = groups.of(rows), np.ones(len(rows)) if rows.weights is None else rows.weights
    return weights * np.bincount(member)[member] / np.bincount(member, weights)[member]


def _allowed(groups: Groups, attributes: Int[np.ndarray, " rows"]) -> Bool[np.ndarray, "rows groups"]:
    of_group = np.arange(len(groups)) // len(groups.classes)
    fits = (attributes[:, None] == UNKNOWN) | (attributes[:, None] == of_group[None])
    return fits & groups.possible.reshape(1, -1)


def _scarcity_note(groups: Groups, scarce: Bool[np.ndarray, "attributes classes"]) -> list[Check]:
    message = (
        f"There are few labelled rows of {diagnosis.names(groups, scarce)}. They were learnt from, but not taken as "
        "typical: more such rows were sought in the deployment set, as for a missing group."
    )
    return [Check("scarce_groups", True, message)] if scarce.any() else []


def _drift_check(drifted: bool, where: str) -> Check:
    if not drifted:
        return Check("no_drift", True, "The groups that both sets have look the same in both.")
    return Check(
        "no_drift",
        False,
        f"The deployment set has drifted: it differs from the labelled set even in the groups that both have "
        f"({where}). The difference was not taken as a sign of missing groups, so expect less accuracy on those, "
        "and rough shares.",
    )


def _collapse_check(
    groups: Groups, doubtful: Bool[np.ndarray, "attributes classes"], vanished: Bool[np.ndarray, "attributes classes"]
) -> Check:
    if not doubtful.any():
        return Check("groups_found", True, "Every group was found in the deployment set.")
    dropped = f" Training left out {diagnosis.names(groups, vanished)}." if vanished.any() else ""
    return Check(
        "groups_found",
        False,
        f"Few or no rows of {diagnosis.names(groups, doubtful)} were found in the deployment set. "
        f"It may lack them, or they cannot be told from other groups.{dropped}",
    )


def _attribute_check(shows: bool) -> Check:
    if shows:
        return Check(
            "attribute_shows", True, "The inputs carry enough of the attribute to estimate the groups' shares."
        )
    return Check(
        "attribute_shows",
        False,
        "The inputs barely reveal the attribute. That does the classifier little harm, but the estimate of how a "
        "class divides between attribute values is unreliable.",
    )


SCHEME = Scheme(balance, {"likelihood": SETTINGS})

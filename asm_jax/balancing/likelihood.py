"""Likelihood balancing: fit the group model, and draw deployment bags from its posterior."""

import functools
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Int
from ml_collections import ConfigDict

from asm_jax.balancing import diagnosis, splitting
from asm_jax.balancing.group_model import GroupModel
from asm_jax.balancing.group_training import stage
from asm_jax.balancing.scheme import Balance, Check, Scheme, teaches_classes
from asm_jax.core.bags import Membership
from asm_jax.data.batches import generator
from asm_jax.data.sets import DeploymentSet, Problem
from asm_jax.models.network import Network
from asm_jax.training.loop import Trainer
from asm_jax.training.sampling import Part, hold_out
from asm_jax.training.stage import Outcome, Stage

SIGN_OF_DRIFT, DRIFT = 0.015, 0.1
"""In standard deviations, beyond sampling error."""
AS_LIKELY, CLEARLY_LIKELIER = 0.03, 0.15
MEMORISED = 0.35
"""Held-out rows are this many nats less likely than training rows."""
SETTINGS = {
    "steps": 900,
    "rows": 64,
    "learning_rate": 3e-3,
    "restarts": 2,
    "parsimony": 0.03,
    "sharpness": 0.2,
    "pseudo_labels": True,
    "warm_start": True,
}


@dataclass(frozen=True)
class Attempt:
    outcome: Outcome
    score: float
    membership: Membership
    vanished: Bool[np.ndarray, "attributes classes"]
    doubtful: Bool[np.ndarray, "attributes classes"]
    attribute_shows: bool


def attempt(model: GroupModel, outcome: Outcome, problem: Problem, held_out: Part) -> Attempt:
    membership = model.posterior(outcome.network, problem.deployment)
    labelled = held_out.problem.labelled
    guesses = model.posterior(outcome.network, DeploymentSet.of(labelled.rows))
    unproven = diagnosis.unproven(
        held_out.problem, membership.shares, guesses, membership.subset(held_out.deployment_positions)
    )
    vanished = diagnosis.rare(membership, problem.groups, diagnosis.VANISHED)
    doubtful = vanished | (unproven & diagnosis.rare(membership, problem.groups, diagnosis.DOUBTFUL))
    shows = diagnosis.attribute_shows(guesses, labelled, problem.groups)
    return Attempt(outcome, outcome.score or 0.0, membership, vanished, doubtful, shows)


def balance(problem: Problem, network: Network, trainer: Trainer, config: ConfigDict) -> Balance:
    """The contrast between the sets is trusted unless it is not needed, is memorised, or comes from drift."""
    model = GroupModel(network, problem.seen, problem.groups.possible)
    training_rows, held_out = hold_out(problem, config.held_out, config.seed)
    cautious = replace(model, contrasts_sets=False)
    # Missing groups of different classes can merge, under either class, and chance alone seldom parts them.
    guides_restarts = bool(problem.missing.any(0).sum() > 1)

    def fit(model: GroupModel, training: Stage) -> Attempt:
        return attempt(model, trainer.run(training), problem, held_out or training_rows)

    @functools.cache
    def from_labels_alone() -> Attempt:
        return fit(cautious, stage("likelihood without contrast", cautious, problem, config))

    def classes_from_labels_alone(name: str) -> Int[np.ndarray, " rows"]:
        outcome = trainer.run(stage(f"{name} guide", cautious, problem, config))
        return cautious.posterior(outcome.network, problem.deployment).likeliest % network.classes

    def drift(tried: Attempt) -> tuple[float, str]:
        return diagnosis.drift(problem, tried.membership, generator(config.seed, "drift"))

    def again(last: Attempt, name: str) -> Stage:
        if not guides_restarts:
            return replace(training, name=name)
        guesses = splitting.guess_classes(problem, last.membership.likeliest, generator(config.seed, name))
        if (guesses == splitting.NO_GUESS).all():
            guesses = classes_from_labels_alone(name)
        return stage(name, model, problem, config, guesses)

    training = stage("likelihood", model, problem, config)
    contrasting = best = fit(model, training) if problem.missing.any() else None
    if best is None:
        best = from_labels_alone()
    elif training.judge and best.score - trainer.score(training, best.outcome.params, training.draw) > MEMORISED:
        best = after_memorising(best, from_labels_alone(), pretrained=bool(config.encoder.backbone))

    gap, where = drift(best)
    if SIGN_OF_DRIFT < gap <= DRIFT:  # the contrast can hide most of a drift by calling it a missing group
        gap, where = drift(from_labels_alone())
    attempts = [from_labels_alone() if gap > DRIFT else best]
    if attempts[0] is contrasting:
        for restart in range(1, config.likelihood.restarts + 1):
            if attempts[-1].vanished.any() and attempts[-1].attribute_shows:
                attempts.append(fit(model, again(attempts[-1], f"likelihood restart {restart}")))
    best = choose(attempts, guides_restarts)
    return Balance(
        wanted=problem.groups.possible & (problem.seen | ~best.vanished),
        membership=best.membership.restricted(~best.vanished.ravel()),
        by_group=True,
        teaches_classes=teaches_classes(config),
        warm=best.outcome.network if config.likelihood.warm_start else {},
        checks=(
            _drift_check(gap > DRIFT, where),
            _collapse_check(problem, best, len(attempts) - 1),
            _attribute_check(best),
        ),
        chosen_stage=best.outcome.name,
    )


def after_memorising(contrasting: Attempt, cautious: Attempt, pretrained: bool) -> Attempt:
    """The likelier. But on pretrained features, the cautious fit starves missing groups, and so must win clearly."""
    margin = CLEARLY_LIKELIER if pretrained and not contrasting.vanished.any() else 0
    return cautious if cautious.score < contrasting.score - margin else contrasting


def choose(attempts: list[Attempt], prefer_restarts: bool) -> Attempt:
    """Merging two groups costs almost no likelihood, so among equally likely attempts, keep the most groups."""
    lowest = min(tried.score for tried in attempts)
    close = [tried for tried in attempts if tried.score <= lowest + AS_LIKELY]
    return min(close, key=lambda tried: (tried.vanished.sum(), prefer_restarts and tried is attempts[0], tried.score))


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


def _collapse_check(problem: Problem, best: Attempt, restarts: int) -> Check:
    after = f" after {restarts} restart{'s' * (restarts > 1)}" if restarts else ""
    if not best.doubtful.any():
        return Check("groups_found", True, f"Every group was found in the deployment set{after}.")
    dropped = f" Training left out {diagnosis.names(problem.groups, best.vanished)}." if best.vanished.any() else ""
    return Check(
        "groups_found",
        False,
        f"Few or no rows of {diagnosis.names(problem.groups, best.doubtful)} were found in the deployment set{after}. "
        f"It may lack them, or they cannot be told from other groups.{dropped}",
    )


def _attribute_check(best: Attempt) -> Check:
    if best.attribute_shows:
        return Check(
            "attribute_shows", True, "The inputs carry enough of the attribute to estimate the groups' shares."
        )
    return Check(
        "attribute_shows",
        False,
        "The inputs barely reveal the attribute. That does the classifier little harm, but the estimate of how a "
        "class divides between attribute values is unreliable.",
    )


SCHEME = Scheme(balance, {"likelihood": SETTINGS}, prepare=diagnosis.without_scarce_groups)

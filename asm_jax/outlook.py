"""How good is a trained model, as far as can be told without deployment labels?"""

from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float

from asm_jax.balancing import checks
from asm_jax.balancing.scheme import Balance, Check
from asm_jax.data import fingerprints
from asm_jax.data.batches import generator
from asm_jax.data.sets import LabelledSet, Problem, Rows
from asm_jax.evaluation import deployment_groups, estimates
from asm_jax.evaluation.estimates import Grounds, Opinions
from asm_jax.evaluation.scoring import Outputs
from asm_jax.methods import ordinary
from asm_jax.models.trained import TrainedModel
from asm_jax.training.sampling import Part, hold_out

DEPLOYMENT_ROWS = 8192
NEAR_CHANCE = 0.15
"""Of the way from chance to no errors."""
ADDED_ROWS = 2
BEHIND = 0.01


def of_run(
    model: TrainedModel, given: Problem, taught: Problem, balance: Balance, held_out: float, seed: int
) -> tuple[dict[str, Any], tuple[Check, ...]]:
    """The ``estimated`` of ``metrics.json``, and all the checks. ``taught`` may have more labels than ``given``."""
    groups, rng, solvable = given.groups, generator(seed, "outlook"), checks.solvable(given, balance.by_group)
    training, held = hold_out(taught, held_out, seed)
    # The model has learnt the answers, so those rows would flatter it.
    unanswered = np.flatnonzero(~given.deployment.is_answered)
    sample = rng.permutation(unanswered if len(unanswered) else len(given.deployment))[:DEPLOYMENT_ROWS]
    rows = _fresh(held, training.problem, given.deployment.rows.subset(sample))
    membership, no_posterior = balance.posterior, np.zeros((len(sample), len(groups)), np.float32)
    can_infer = bool(membership and solvable.passed and len(unanswered))
    grounds = Grounds(
        groups,
        given.missing.ravel(),
        measurable=(given.seen & ~np.asarray(balance.scarce)).ravel() & (not balance.drifted),
        inferable=(groups.possible & ~np.asarray(balance.doubtful)).ravel() & can_infer,
        posterior=deployment_groups.probabilities(membership.subset(sample)) if membership else no_posterior,
        shares=membership.shares if membership else None,
        drifted=balance.drifted,
    )

    def opinions(probabilities: Callable[[Rows], Float[np.ndarray, "rows classes"]]) -> tuple[Opinions, np.ndarray]:
        of_held, of_sample = probabilities(rows.rows), probabilities(given.deployment.rows.subset(sample))
        outputs = Outputs(of_held.argmax(1), of_held, rows.classes, rows.attributes, rows.weights)
        return Opinions.of(outputs, of_sample, grounds), of_sample.argmax(1)

    (own, predictions), (plain, _) = opinions(model.probabilities), opinions(ordinary.fit(training.problem, rng))
    estimated = estimates.figures(own, grounds) | {"ordinary": estimates.figures(plain, grounds, beside=own)}
    found = _better_than_chance(own, grounds), _beats_ordinary(estimated)
    return estimated, (solvable, *balance.checks, checks.classes_predicted(predictions, groups), *filter(None, found))


def _fresh(held: Part | None, training: Problem, deployment: Rows) -> LabelledSet:
    """Held-out rows, less any copies of training rows. With coarse columns, deployment rows equal those as often."""
    if not held:
        return training.labelled.subset(np.arange(0))
    rows, known = held.problem.labelled, fingerprints.of_rows(training.encoding, training.labelled.rows)
    copies, usual = (
        np.isin(fingerprints.of_rows(training.encoding, some), known)
        for some in (rows.rows, deployment.subset(np.arange(min(len(deployment), len(rows)))))
    )
    shared = np.isin(rows.rows.index, training.labelled.rows.index)  # a group's only row
    return rows.subset(~(copies if copies.mean() > 2 * usual.mean() else shared))


def _better_than_chance(opinions: Opinions, grounds: Grounds) -> Check | None:
    """Where an attribute value has one class, knowing the attribute would pass for knowing the class."""
    chance, rates = 1 / len(grounds.groups.classes), opinions.held_out.value.reshape(grounds.groups.shape)
    if not (known := ~np.isnan(rates)).any():
        return None
    # A group with a row or two is drawn towards the accuracy on all, so that a single error decides nothing.
    rows, hits = opinions.held_out_rows.reshape(rates.shape), np.nan_to_num(rates)
    rates = (hits * rows + ADDED_ROWS * np.average(hits, weights=rows)) / (rows + ADDED_ROWS)
    telling = known & (known.sum(1, keepdims=True) > 1)
    seen, inferred = rates[telling if telling.any() else known].mean(), grounds.missing & grounds.inferable
    if seen < chance + NEAR_CHANCE * (1 - chance):
        message = f"The model is near chance: {seen:.2f} on held-out labelled rows, where guessing gets {chance:.2f}."
        return Check("better_than_chance", False, message)
    if inferred.any() and np.nan_to_num(opinions.by_posterior[inferred]).mean() < chance:
        message = "On the rows that seem to be of missing groups, the model does no better than guessing."
        return Check("better_than_chance", False, message)
    message = f"On held-out labelled rows the model gets {seen:.2f}, where guessing gets {chance:.2f}."
    return Check("better_than_chance", True, message)


def _beats_ordinary(estimated: dict[str, Any]) -> Check | None:
    """Over the groups for which both models have a figure, if any of them is a missing one."""
    known = [group["accuracy"] is not None for group in estimated["groups"]]
    own, plain = ([g["accuracy"] for g in np.array(one["groups"])[known]] for one in (estimated, estimated["ordinary"]))
    lacking = [group["missing_from_train"] for group in estimated["groups"]]
    if not own or (any(lacking) and not np.any(np.logical_and(known, lacking))):
        return None
    low, _ = estimated["intervals"]["group_mean_accuracy"]
    noise = 0 if estimated["group_mean_accuracy"] is None else (estimated["group_mean_accuracy"] - low) / 2
    passed = bool(np.mean(own) >= np.mean(plain) - max(BEHIND, noise))
    lead = "The model is not clearly behind" if passed else "The model seems worse than"
    return Check(
        "beats_ordinary",
        passed,
        f"{lead} a logistic regression on the labelled rows: an estimated {np.mean(own):.2f} against "
        f"{np.mean(plain):.2f}, as the mean over groups.",
    )

"""What a posterior over the deployment set says of its own worth."""

import numpy as np
from jaxtyping import Bool, Float

from asm_jax.core.bags import Membership
from asm_jax.data.sets import Groups, LabelledSet, Problem

VANISHED, DOUBTFUL = 0.03, 0.15
"""Below these fractions of an equal share, a group is dropped, or has to show evidence of itself."""
BENEFIT_OF_DOUBT = 20
"""A handful of rows could not show a group even if it were there, so each is credited with this many usual ones."""
REVEALING_AUC = 0.7
USUAL_NOISE, MOST_CAUTION = 0.14, 6


def rare(membership: Membership, groups: Groups, limit: float) -> Bool[np.ndarray, "attributes classes"]:
    return groups.possible & (membership.shares.reshape(groups.shape) * groups.possible.sum() < limit)


def unproven(
    problem: Problem, from_inputs: Float[np.ndarray, "rows groups"], sizes: Membership | None = None
) -> Bool[np.ndarray, "attributes classes"]:
    """Missing groups that are small, by ``sizes`` or else by this posterior, and that it finds no more often among
    deployment rows than among labelled ones. The labelled rows come first.
    """
    labelled, deployment = map(Membership.soft, np.split(from_inputs, [len(problem.labelled)]))
    member = problem.groups.of(problem.labelled)
    mix = (deployment.shares + 1e-9)[member] / np.bincount(member)[member]
    mix /= mix.sum()
    found = problem.missing & rare(sizes or deployment, problem.groups, DOUBTFUL)
    for group in np.flatnonzero(found):
        without, within = labelled.weights_in(int(group)), deployment.weights_in(int(group))
        error = np.sqrt(mix**2 @ (without - mix @ without) ** 2 + within.var() / len(within))
        found.flat[group] = within.mean() - mix @ without < 2 * error
    return found


def credence(posterior: Float[np.ndarray, "rows attributes classes"]) -> Float[np.ndarray, "attributes classes"]:
    """How surely each group's rows are of its class, as a share of how surely that class's rows are in general."""
    classes = posterior.sum(1)
    usual = (classes**2).sum(0, keepdims=True) / (classes.sum(0, keepdims=True) + 1e-12) + 1e-12
    own = np.einsum("rac,rc->ac", posterior, classes) / usual
    return np.minimum((own + BENEFIT_OF_DOUBT) / (posterior.sum(0) + BENEFIT_OF_DOUBT), 1)


def attribute_shows(posterior: Membership, rows: LabelledSet, groups: Groups) -> bool:
    """Within a class, is a labelled row's own group likelier for it than for others?"""
    scores = []
    for label in range(len(groups.classes)):
        members = np.flatnonzero(rows.classes == label)
        own = posterior.subset(members)
        in_class = (own.weights * (own.pools % len(groups.classes) == label)).sum(1) + 1e-12
        for attribute in np.unique(rows.attributes[members]):
            mine = rows.attributes[members] == attribute
            if not mine.all():
                ranks = (own.weights_in(attribute * len(groups.classes) + label) / in_class).argsort().argsort()
                scores.append((ranks[mine].mean() - ranks[~mine].mean()) / len(mine))  # the AUC, less a half
    return not scores or bool(0.5 + np.mean(scores) > REVEALING_AUC)


def caution(x: Float[np.ndarray, "rows features"], classes: Float[np.ndarray, "rows classes"], labelled: int) -> int:
    """It grows with the inputs' variance, for each nat that the labelled rows tell of the class."""
    information = (classes * np.log((classes + 1e-9) / (classes.mean(0, keepdims=True) + 1e-9))).sum(1).mean()
    return int(np.clip(round(x.var(0).sum() / max(labelled * information, 1e-6) / USUAL_NOISE), 1, MOST_CAUTION))

"""Label-free tests of a problem, and of a posterior over its deployment set."""

import numpy as np
from jaxtyping import Bool, Float, Int

from asm_jax.balancing.calibration import expected_counts
from asm_jax.balancing.scheme import Check
from asm_jax.core.bags import Membership, Pools
from asm_jax.data.names import some
from asm_jax.data.sets import Groups, LabelledSet, Problem

VANISHED, DOUBTFUL = 0.03, 0.15
"""Below these fractions of an equal share, a group is dropped, or has to show evidence of itself."""
STANDARD_ERRORS = 3.5
SCARCE, SCARCE_AMONG_MISSING = 0.6, 0.1
"""Shares of a group's expected count. Where other groups have no labels at all, they are likelier to own a surplus."""
SCARCE_ROWS = 300
"""A group with more labels is merely rare."""
DRAWS = 2**13
REVEALING_AUC = 0.7
USUAL_NOISE, MOST_CAUTION = 0.14, 6


def names(groups: Groups, chosen: Bool[np.ndarray, "..."], limit: int = 6) -> str:
    return some(map(groups.name, np.flatnonzero(chosen).tolist()), limit)


def _linked(seen: Bool[np.ndarray, "attributes classes"]) -> Bool[np.ndarray, " classes"]:
    """The classes that a chain of shared attribute values joins to the first."""
    linked = seen.T.astype(int) @ seen > 0
    reached = linked[0]
    for _ in linked:
        reached = linked[reached].any(0)
    return reached


def solvable(problem: Problem) -> Check:
    """Classes can be told from attributes only if shared attribute values link all the classes."""
    reached = _linked(problem.seen)
    if reached.all() or not problem.missing.any():
        return Check("solvable", True, "The labelled groups are enough to tell the class from the attribute.")
    first, other = problem.groups.classes[0], problem.groups.classes[int(reached.argmin())]
    return Check(
        "solvable",
        False,
        f"This problem cannot be solved from the data: in the labelled set, the attribute alone separates class "
        f"{first} from class {other}, so nothing says which of the two to learn. Label some rows of a missing group.",
    )


def scarce(problem: Problem) -> Bool[np.ndarray, "attributes classes"]:
    """Seen groups with far fewer labelled rows than their attribute value and their class would suggest.

    Those that are needed to link the classes are left out.
    """
    counts = problem.groups.count(problem.labelled).astype(float)
    filled = expected_counts(counts)
    ratios = counts * filled.sum() / (filled.sum(1, keepdims=True) * filled.sum(0, keepdims=True))
    ratios[counts > SCARCE_ROWS] = np.inf
    usual, limit = problem.seen, SCARCE_AMONG_MISSING if problem.missing.any() else SCARCE
    for group in np.argsort(ratios, axis=None)[: np.count_nonzero(ratios < limit)]:
        fewer = usual & (np.arange(usual.size) != group).reshape(usual.shape)
        usual = fewer if _linked(fewer).sum() == _linked(usual).sum() else usual
    return problem.seen & ~usual


def classes_predicted(predictions: Int[np.ndarray, " rows"], groups: Groups) -> Check:
    if len(predictions) > 1 and (predictions == predictions[0]).all():
        message = f"The model predicts the class {groups.classes[predictions[0]]} for every deployment row."
        return Check("classes_predicted", False, message)
    return Check("classes_predicted", True, "The model predicts more than one class for the deployment set.")


def rare(membership: Membership, groups: Groups, limit: float) -> Bool[np.ndarray, "attributes classes"]:
    return groups.possible & (membership.shares.reshape(groups.shape) * groups.possible.sum() < limit)


def unproven(
    problem: Problem, shares: Float[np.ndarray, " groups"], labelled: Membership, deployment: Membership
) -> Bool[np.ndarray, "attributes classes"]:
    """Missing groups that the posterior finds no more often among deployment rows than among labelled ones."""
    member = problem.groups.of(problem.labelled)
    mix = shares[member] / np.bincount(member)[member]
    mix /= mix.sum()
    found = problem.missing.copy()
    for group in np.flatnonzero(found):
        without, within = labelled.weights_in(int(group)), deployment.weights_in(int(group))
        error = np.sqrt(mix**2 @ (without - mix @ without) ** 2 + within.var() / len(within))
        found.flat[group] = within.mean() - mix @ without < 2 * error
    return found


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


def drift(problem: Problem, membership: Membership, rng: np.random.Generator) -> tuple[float, str]:
    """How far apart the two sets are on the groups that both have, and in which input.

    If nothing has drifted, deployment rows drawn by their posterior for a seen group have the same
    means as that group's labelled rows.
    """
    groups, shares = problem.groups, membership.shares * problem.seen.ravel()
    if shares.sum() < VANISHED:
        return np.inf, "almost no deployment row resembles a labelled one"
    labelled = Membership.hard(groups.of(problem.labelled), len(groups))
    slots = rng.choice(len(groups), DRAWS, p=shares / shares.sum())
    summaries, variance = [], 0.0
    for rows, members in ((problem.labelled.rows, labelled), (problem.deployment.rows, membership)):
        drawn, repeats = np.unique(Pools(members).draw(slots, rng), return_counts=True)
        pieces = [problem.encoding.summary(rows.take(piece)) for piece in np.array_split(drawn, len(drawn) // 512 + 1)]
        values, labels = np.concatenate([piece[0] for piece in pieces]), pieces[0][1]
        mean = np.average(values, 0, repeats)
        summaries.append((mean, np.average((values - mean) ** 2, 0, repeats)))
        variance += ((repeats / DRAWS) ** 2).sum()
    (first, first_spread), (second, second_spread) = summaries
    gaps = np.abs(first - second) / np.sqrt((first_spread + second_spread) / 2 + 1e-4)
    return float(gaps.max() - STANDARD_ERRORS * np.sqrt(variance)), f"most of all in {labels[gaps.argmax()]}"

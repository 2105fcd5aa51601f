"""The label-free findings about a problem and its estimate, in plain words."""

import numpy as np
from jaxtyping import Bool, Int

from asm_jax.balancing.evidence import linked_classes
from asm_jax.balancing.scheme import Check
from asm_jax.data.names import some
from asm_jax.data.sets import UNKNOWN, Groups, Problem

FEWEST_HINTS = 20
Chosen = Bool[np.ndarray, "attributes classes"]


def names(groups: Groups, chosen: Chosen) -> str:
    return some(map(groups.name, np.flatnonzero(chosen).tolist()), 6)


def solvable(problem: Problem, reads_attributes: bool) -> Check:
    """Classes can be told from attributes if shared attribute values link them all, or the deployment set says more."""
    reached, deployment = linked_classes(problem.seen), problem.deployment
    if reached.all() or not problem.missing.any():
        return Check("solvable", True, "The labelled groups are enough to tell the class from the attribute.")
    first, other = problem.groups.classes[0], problem.groups.classes[int(reached.argmin())]
    fact = f"In the labelled set, the attribute alone separates class {first} from class {other}."
    answers, recorded = deployment.is_answered, deployment.attributes != UNKNOWN
    if answers.sum() >= FEWEST_HINTS:
        return Check("solvable", True, f"{fact} The {answers.sum():,} answers were used to tell the two apart.")
    if reads_attributes and recorded.sum() >= FEWEST_HINTS and recorded.mean() > 0.5:
        return Check("solvable", True, f"{fact} The deployment rows' attribute was used to tell the two apart.")
    return Check(
        "solvable",
        False,
        f"{fact} Nothing says which of the two to learn. About 100 answers would; and for the default method, so "
        "would the deployment rows' attribute.",
    )


def classes_predicted(predictions: Int[np.ndarray, " rows"], groups: Groups) -> Check:
    if len(predictions) > 1 and (predictions == predictions[0]).all():
        message = f"The model predicts the class {groups.classes[predictions[0]]} for every deployment row."
        return Check("classes_predicted", False, message)
    return Check("classes_predicted", True, "The model predicts more than one class for the deployment set.")


def scarce_groups(groups: Groups, scarce: Chosen) -> Check:
    return Check(
        "scarce_groups",
        True,
        f"There are few labelled rows of {names(groups, scarce)}. They were learnt from, but not taken as typical: "
        "more such rows were sought in the deployment set, as for a missing group.",
    )


def no_drift(where: str) -> Check:
    if not where:
        return Check("no_drift", True, "No drift was found in the groups that both sets have.")
    return Check(
        "no_drift",
        False,
        f"The deployment set has drifted: it differs from the labelled set even in the groups that both have "
        f"({where}). Expect less accuracy on the missing groups, and rough shares.",
    )


def groups_found(groups: Groups, sought: Chosen, doubtful: Chosen, dropped: Chosen) -> Check:
    """Among many groups a few are bound to be rare, so it fails only for most of those that were sought."""
    if not doubtful.any():
        return Check("groups_found", True, "Every group was found in the deployment set.")
    passed = bool(2 * (doubtful & sought).sum() <= sought.sum())
    return Check(
        "groups_found",
        passed,
        "Most groups were found in the deployment set. " * passed
        + f"Few or no rows of {names(groups, doubtful)} were found{' in the deployment set' * (not passed)}. "
        + "It may lack them, or they cannot be told from other groups."
        + f" Training left out {names(groups, dropped)}." * bool(dropped.any()),
    )


def same_meaning(groups: Groups, contradicted: Bool[np.ndarray, " attributes"]) -> Check:
    if not contradicted.any():
        return Check("same_meaning", True, "No attribute value contradicts the others on what a class looks like.")
    named = some([groups.attributes[value] for value in np.flatnonzero(contradicted)])
    return Check(
        "same_meaning",
        False,
        f"Rows whose attribute is {named} contradict what the other values say that the classes look like. Labels may "
        "be the wrong way round, a class may mean something else there, or those rows have drifted.",
    )


def attribute_shows(shows: bool) -> Check:
    if shows:
        return Check(
            "attribute_shows", True, "The inputs carry enough of the attribute to estimate the groups' shares."
        )
    return Check(
        "attribute_shows",
        False,
        "The inputs barely reveal the attribute, so the estimate of how a class divides between attribute values is "
        "unreliable.",
    )

"""The last step of Algorithm 1: a linear classifier on the frozen z."""

import numpy as np
from jaxtyping import Float

from asm_jax.balancing.calibration import LOWEST_LOGIT
from asm_jax.balancing.scheme import Balance
from asm_jax.core.bags import slot_shares
from asm_jax.core.state import Params
from asm_jax.data.batches import Bags, generator
from asm_jax.data.sets import Problem
from asm_jax.models.network import Network
from asm_jax.models.trained import encode_rows
from asm_jax.training.sampling import BagSampler

CLASSIFIER_ROWS = 2**16
PENALTY = 1e-4


def linear_heads(problem: Problem, balance: Balance, network: Network, params: Params, seed: int) -> Params:
    """Classifiers on z from balanced draws: for equal groups and, if they are known, for the deployment rates."""
    classes = network.classes
    bags = BagSampler(problem, 2**10, balance.wanted, balance.membership, balance.by_group)
    batch = bags.both(generator(seed, "classifier"), CLASSIFIER_ROWS // bags.size)
    teachers = [(problem.labelled.rows, batch.labelled, np.ones(len(problem.groups)))]
    rates = {"class_head": np.ones(len(problem.groups))}
    if balance.teaches_classes and balance.membership:
        teachers = list(
            zip(
                (problem.labelled.rows, problem.deployment.rows),
                batch,
                bags.slot_weights(balance.trust, balance.credence),
                strict=True,
            )
        )
        rates["deployment_head"] = balance.membership.shares / np.maximum(slot_shares(balance.wanted).ravel(), 1e-9)

    def targets(drawn: Bags, group_weights: Float[np.ndarray, " groups"]) -> Float[np.ndarray, "rows classes"]:
        rows, positions = np.unique(drawn.row, return_inverse=True)
        totals = np.zeros((len(rows), classes))
        np.add.at(totals, (positions, drawn.slot % classes), group_weights[drawn.slot])
        return totals

    z = np.concatenate(
        [encode_rows(network, params, rows.subset(np.unique(drawn.row))).z for rows, drawn, _ in teachers]
    )
    return {
        head: fit_linear(z, np.concatenate([targets(drawn, rate * weights) for _, drawn, weights in teachers]))
        for head, rate in rates.items()
    }


def fit_linear(z: Float[np.ndarray, "rows z"], targets: Float[np.ndarray, "rows classes"]) -> Params:
    """Logistic regression, where ``targets`` holds each row's weight as an example of each class."""
    centre, scale = z.mean(0), z.std(0) + 1e-6
    weights = logistic((z - centre) / scale, targets, PENALTY, steps=300)
    kernel = weights[:-1] / scale[:, None]
    return {"kernel": kernel.astype(np.float32), "bias": (weights[-1] - centre @ kernel).astype(np.float32)}


def logistic(
    x: Float[np.ndarray, "rows features"],
    targets: Float[np.ndarray, "rows classes"],
    penalty: float,
    steps: int,
    start: Float[np.ndarray, "features+1 classes"] | None = None,
) -> Float[np.ndarray, "features+1 classes"]:
    """The kernel, and under it the bias. The arithmetic has the precision of ``targets``."""
    from scipy.optimize import minimize

    # Rows run along the last axis, where NumPy's sums over a few classes are fast.
    inputs = np.vstack([x.T, np.ones((1, len(x)))], dtype=targets.dtype)
    wanted = np.ascontiguousarray(targets.T / targets.sum())
    totals, penalised = wanted.sum(0, keepdims=True), np.append(np.full(x.shape[1], penalty), penalty / 100)[:, None]

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(len(inputs), -1)
        logits = weights.T.astype(targets.dtype) @ inputs
        logits -= logits.max(0, keepdims=True)
        odds = np.exp(np.maximum(logits, LOWEST_LOGIT))
        sums = odds.sum(0, keepdims=True)
        value = (totals * np.log(sums)).sum(dtype=float) - (wanted * logits).sum(dtype=float)
        gradient = inputs @ (totals / sums * odds - wanted).T + penalised * weights
        return value + (penalised * weights**2).sum() / 2, gradient.ravel()

    first = np.zeros(len(inputs) * len(wanted)) if start is None else start.ravel()
    return minimize(objective, first, jac=True, method="L-BFGS-B", options={"maxiter": steps}).x.reshape(
        len(inputs), -1
    )

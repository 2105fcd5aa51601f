"""Deep feature reweighting (Kirichenko et al., 2023): ERM, then a new last layer from rows of all groups."""

import numpy as np
from jaxtyping import Float, Int
from ml_collections import ConfigDict

from asm_jax.balancing.scheme import Balance
from asm_jax.core.state import Params
from asm_jax.data import splits
from asm_jax.data.batches import generator
from asm_jax.data.sets import Problem
from asm_jax.methods import erm
from asm_jax.methods.method import Method
from asm_jax.models.network import Network
from asm_jax.models.trained import encode_rows
from asm_jax.training.loop import Trainer
from asm_jax.training.stage import Outcome

STRENGTHS = (1.0, 0.7, 0.3, 0.1, 0.07, 0.03, 0.01)
DRAWS = 20
MAX_ROWS_A_GROUP = 1000


def last_layer(
    z: Float[np.ndarray, "rows z"],
    groups: Int[np.ndarray, " rows"],
    classes: int,
    strength: float,
    draws: int,
    rng: np.random.Generator,
) -> Params:
    """The mean of L1 logistic regressions on draws with equal groups."""
    from sklearn.linear_model import LogisticRegression

    counts = np.bincount(groups)
    kernel, bias = np.zeros((z.shape[1], classes)), np.zeros(classes)
    for _ in range(draws):
        rows = splits.draw_per_group(groups, np.full(len(counts), min(counts[counts > 0].min(), MAX_ROWS_A_GROUP)), rng)
        model = LogisticRegression(C=strength, l1_ratio=1, solver="saga", tol=1e-2, max_iter=1000, random_state=0)
        model.fit(z[rows], groups[rows] % classes)
        # With two classes there is one row of weights, for the second.
        kernel[:, model.classes_[-len(model.coef_) :]] += model.coef_.T / draws
        bias[model.classes_[-len(model.coef_) :]] += model.intercept_ / draws
    return {"kernel": kernel, "bias": bias}


def train(problem: Problem, balance: Balance, network: Network, trainer: Trainer, config: ConfigDict) -> Outcome:
    assert balance.membership
    groups, classes, rng = balance.membership.likeliest, network.classes, generator(config.seed, "dfr")
    outcome = erm.train(problem, balance, network, trainer, config)
    known = encode_rows(network, outcome.network, problem.labelled.rows).z
    centre, scale = known.mean(0), known.std(0) + 1e-6
    z = (encode_rows(network, outcome.network, problem.deployment.rows).z - centre) / scale
    fitting, judging = splits.random_parts(len(z), [0.5], rng)

    def worst_group_error(strength: float) -> float:
        layer = last_layer(z[fitting], groups[fitting], classes, strength, 1, rng)
        wrong = (z[judging] @ layer["kernel"] + layer["bias"]).argmax(1) != groups[judging] % classes
        return (np.bincount(groups[judging], wrong) / np.maximum(np.bincount(groups[judging]), 1)).max()

    layer = last_layer(z, groups, classes, min(STRENGTHS, key=worst_group_error), DRAWS, rng)
    kernel = layer["kernel"] / scale[:, None]
    head = {"kernel": kernel.astype(np.float32), "bias": (layer["bias"] - centre @ kernel).astype(np.float32)}
    return outcome.with_parts({"class_head": head})


METHOD = Method("dfr", train, balancing="oracle", needs_deployment=True)

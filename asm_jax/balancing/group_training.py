"""The stage that trains the group model."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from ml_collections import ConfigDict

from asm_jax.balancing.group_model import GroupModel
from asm_jax.core.losses import cross_entropy
from asm_jax.core.state import Metrics, Params, Scalar
from asm_jax.data.batches import Batch
from asm_jax.data.sets import Problem
from asm_jax.training.devices import AXIS
from asm_jax.training.learner import Encoded, Learner
from asm_jax.training.sampling import hold_out
from asm_jax.training.stage import Stage

BAGS = 8
OVERLAP_KNOWN, SPREAD_UNTIL = 0.12, 1 / 3
"""Shares of the stage."""
PRIOR_ROWS = 3
OVERLAP, MUCH_OVERLAP = 0.1, 0.25
"""Cross-entropies of the labelled groups."""


def _spread(shares: Float[Array, " groups"], model: GroupModel) -> Scalar:
    return -jnp.log(shares + 1e-6).mean(where=model.possible.ravel())


def _value_spread(shares: Float[Array, " groups"], model: GroupModel) -> Scalar:
    """The same, but blind to the class mix of an attribute value without labels."""
    grid = shares.reshape(model.seen.shape)
    return _spread(jnp.where(model.seen.any(1, keepdims=True), grid, grid.mean(1, keepdims=True)).ravel(), model)


def stage(
    name: str, model: GroupModel, problem: Problem, config: ConfigDict, guesses: Int[np.ndarray, " rows"] | None = None
) -> Stage:
    """``guesses`` are classes, or -1, that deployment rows are taught early on."""
    settings = config.likelihood
    training, held_out = hold_out(problem, config.held_out, config.seed)
    missing = (model.possible & ~model.seen).ravel()
    # As if every group had a few more rows. It matters only in a small deployment set.
    prior = float(f"{PRIOR_ROWS * model.possible.sum() / len(problem.deployment):.1g}")

    def cost(params: Params, rows: Encoded, batch: Batch, progress: Scalar) -> tuple[Scalar, Metrics]:
        costs, log_posterior = model.costs(params, rows.codes, batch)
        shares = jax.lax.pmean(jnp.exp(log_posterior).mean(0), AXIS)
        spread = _spread(shares, model)
        value_spread = spread if model.seen.any(1).all() else _value_spread(shares, model)
        missing_share = shares.sum(where=missing)
        entropy = -(jnp.exp(log_posterior) * log_posterior).sum(-1).mean()
        total = sum(costs.values()) + prior * value_spread
        if model.contrasts_sets:
            # Early on, keep every group in play, or a missing one dies before it has found its rows.
            early = jnp.maximum(1 - progress / SPREAD_UNTIL, 0)
            overlap = jax.lax.stop_gradient(jax.lax.pmean(costs["group"], AXIS))
            # Where classes do not overlap, a forced split of an unlabelled value would stick, even if it were false.
            safe_to_split = (progress > OVERLAP_KNOWN) & (overlap > MUCH_OVERLAP)
            total += early * jnp.where(safe_to_split, spread, value_spread)
            if guesses is not None:
                taught = jnp.take(guesses[training.deployment_positions], batch.deployment.row.ravel())
                class_logits = jax.nn.logsumexp(log_posterior.reshape(-1, *model.seen.shape), 1)
                total += early * cross_entropy(class_logits, taught).mean()
            # Later, give missing groups only the rows that seen ones cannot explain; and where
            # labelled groups barely overlap, keep deployment groups apart too.
            separable = jnp.exp(-overlap / OVERLAP)
            total += (early == 0) * (settings.parsimony * missing_share + settings.sharpness * separable * entropy)
        return total, {**costs, "spread": spread, "missing_share": missing_share, "entropy": entropy}

    def likelihood(params: Params, rows: Encoded, batch: Batch, progress: Scalar) -> tuple[Scalar, Metrics]:
        costs, _ = model.costs(params, rows.codes, batch)
        return jnp.stack(list(costs.values())).sum(), costs

    learner = Learner.of(model.network, config, len(problem.labelled), settings.steps, settings.learning_rate)
    size, start = -(-settings.rows // BAGS), SPREAD_UNTIL * model.contrasts_sets
    judge = held_out and learner.judge("held-out likelihood", likelihood, held_out.sampler(size).both, start)
    return learner.stage(name, cost, model.fresh, training.sampler(size).both, BAGS, judge)

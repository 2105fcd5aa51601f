"""The stage that trains the cell model."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from asm_jax.balancing.cells import CellModel
from asm_jax.data.batches import Batch, Draw
from asm_jax.models.losses import cross_entropy
from asm_jax.models.network import Params
from asm_jax.training.job import Job, Part
from asm_jax.training.stage import Stage
from asm_jax.training.state import AXIS, Metrics

BAGS = 8
OVERLAP_KNOWN, SPREAD_UNTIL = 0.12, 1 / 3
"""Shares of the stage."""
PRIOR_ROWS = 3
OVERLAP, MUCH_OVERLAP = 0.1, 0.25
"""Cross-entropies of the labelled groups."""


def _spread(shares: Float[Array, " groups"], model: CellModel) -> Float[Array, ""]:
    return -jnp.log(shares + 1e-6).mean(where=model.possible.ravel())


def _value_spread(shares: Float[Array, " groups"], model: CellModel) -> Float[Array, ""]:
    """The same, but blind to the class mix of an attribute value without labels."""
    grid = shares.reshape(model.seen.shape)
    return _spread(jnp.where(model.seen.any(1, keepdims=True), grid, grid.mean(1, keepdims=True)).ravel(), model)


def stage(job: Job, model: CellModel, name: str, guesses: Int[np.ndarray, " rows"] | None = None) -> Stage:
    """``guesses`` are classes, or -1, that deployment rows are taught early on."""
    settings = job.config.likelihood
    missing = (model.possible & ~model.seen).ravel()
    # As if every group had a few more rows. It matters only in a small deployment set.
    prior = float(f"{PRIOR_ROWS * model.possible.sum() / len(job.problem.deployment):.1g}")

    def loss(params: Params, batch: Batch, progress: Float[Array, ""]) -> tuple[Float[Array, ""], Metrics]:
        costs, log_posterior = model.costs(params, job.inputs(*batch), batch)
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
                taught = jnp.take(guesses[job.parts[0].deployment_positions], batch.deployment.row.ravel())
                class_logits = jax.nn.logsumexp(log_posterior.reshape(-1, *model.seen.shape), 1)
                total += early * cross_entropy(class_logits, taught).mean()
            # Later, give missing groups only the rows that seen ones cannot explain; and where
            # labelled groups barely overlap, keep deployment groups apart too.
            separable = jnp.exp(-overlap / OVERLAP)
            total += (early == 0) * (settings.parsimony * missing_share + settings.sharpness * separable * entropy)
        return total, {**costs, "spread": spread, "missing_share": missing_share, "entropy": entropy}

    def score(params: dict[str, Params], batch: Batch) -> Float[Array, ""]:
        costs, _ = model.costs(params["network"], job.inputs(*batch, augment=False), batch)
        return jnp.stack(list(costs.values())).sum()

    def draw(part: Part) -> Draw:
        return part.sampler(-(-settings.rows // BAGS)).both

    return job.single_player(
        name,
        loss,
        model.fresh,
        draw(job.parts[0]),
        steps=settings.steps,
        bags=BAGS,
        learning_rate=settings.learning_rate,
        judge=job.judge("held-out likelihood", score, draw, start=SPREAD_UNTIL * model.contrasts_sets),
    )

"""The likelihood model: one softmax over every (set, attribute, class).

    logit(set, a, y | x) = f_a(x)[a] + f_y(x)[y] + b[set, a, y]

A missing group is masked in the labelled set, so a row that is unlike any labelled one is
explained by a missing group.
"""

import functools
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Shaped

from asm_jax.core.bags import Membership
from asm_jax.core.losses import cross_entropy
from asm_jax.data.batches import Batch
from asm_jax.data.sets import UNKNOWN, DeploymentSet
from asm_jax.models import compilation
from asm_jax.models.network import Codes, Network, Params
from asm_jax.models.rowwise import chunks

MASKED = -1e4
TABLE_SPEED = 10.0
"""b has to move much further than any one weight, so it is stored at this fraction of its size."""


@dataclass(frozen=True, eq=False)
class GroupModel:
    network: Network
    seen: Bool[np.ndarray, "attributes classes"]
    possible: Bool[np.ndarray, "attributes classes"]
    contrasts_sets: bool = True
    """If not, the heads learn from the labelled set alone, and only b from the deployment set."""

    def fresh(self, key: Array) -> Params:
        params = self.network.fresh(key, "class_head", "attribute_head")
        return {**params, "biases": jnp.zeros((2, *self.seen.shape))}

    def heads(self, params: Params, x: Shaped[Array, "rows ..."]) -> Float[Array, "rows attributes classes"]:
        """Of stored rows, outside training."""
        return self.network.group_logits(params, self.network.encode(params, x))

    def logits(self, params: Params, heads: Float[Array, "rows attributes classes"]) -> Float[Array, "rows 2 groups"]:
        logits = heads[:, None] + self._table(params)[None]
        return jnp.where(np.stack([self.seen, self.possible])[None], logits, MASKED).reshape(len(heads), 2, -1)

    def _table(self, params: Params) -> Float[Array, "2 attributes classes"]:
        # Nothing in the data fixes the class mix of an attribute value without labels, so it has the others'.
        table = TABLE_SPEED * params["biases"]
        has_labels = np.reshape(self.seen.any(1), (1, -1, 1))
        borrowed = table.mean(2, keepdims=True) + (table * has_labels).sum(1, keepdims=True) / has_labels.sum()
        return jnp.where(has_labels, table, borrowed)

    def given(
        self, logits: Float[Array, "rows groups"], attributes: Int[Array, " rows"]
    ) -> Float[Array, "rows groups"]:
        """Rule out the groups that contradict a deployment row's recorded attribute."""
        of_group = np.repeat(np.arange(self.seen.shape[0]), self.seen.shape[1])
        return jnp.where((attributes[:, None] == UNKNOWN) | (attributes[:, None] == of_group[None]), logits, MASKED)

    def costs(
        self, params: Params, codes: Codes, batch: Batch
    ) -> tuple[dict[str, Float[Array, ""]], Float[Array, "deployment_rows groups"]]:
        """The negative log-likelihood in its three parts, and the deployment rows' log-posterior."""
        groups, attributes = batch.labelled.slot.ravel(), batch.deployment.attribute.ravel()
        heads = self.network.group_logits(params, codes)
        labelled = self.logits(params, heads[: len(groups)])[:, 0]
        logits = self.logits(params, heads if self.contrasts_sets else jax.lax.stop_gradient(heads))
        labelled_sets, deployment_sets = jnp.split(jax.nn.log_softmax(jax.nn.logsumexp(logits, -1)), 2)
        allowed = self.given(jax.nn.log_softmax(logits[len(groups) :, 1]), attributes)
        costs = {
            "group": cross_entropy(labelled, groups).mean(),
            "set": -labelled_sets[:, 0].mean() - deployment_sets[:, 1].mean(),
            "attribute": -jax.nn.logsumexp(allowed, -1).mean(),
        }
        return costs, jax.nn.log_softmax(allowed)

    @functools.partial(compilation.jit, static_argnums=0)
    def _posterior(self, params: Params, x: Array, attributes: Int[Array, " rows"]) -> Float[Array, "rows groups"]:
        return jax.nn.softmax(self.given(self.logits(params, self.heads(params, x))[:, 1], attributes))

    def posterior(self, params: Params, deployment: DeploymentSet) -> Membership:
        function = functools.partial(self._posterior, jax.device_put(params))
        return Membership.joined([Membership.soft(q) for q in chunks(function, deployment.rows, deployment.attributes)])

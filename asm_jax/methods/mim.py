"""Mutual-information minimisation ("Learning not to learn", Kim et al., 2019), on the labelled set."""

import jax
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from asm_jax.balancing.scheme import Balance
from asm_jax.core.losses import cross_entropy
from asm_jax.core.state import Metrics, Params, Scalar
from asm_jax.data.batches import Bags
from asm_jax.data.sets import Problem
from asm_jax.methods import adversary, erm
from asm_jax.methods.method import Method
from asm_jax.models.network import Network
from asm_jax.training.learner import Encoded
from asm_jax.training.loop import Trainer
from asm_jax.training.stage import Outcome


def negative_entropy(logits: Float[Array, "rows attributes"]) -> Float[Array, " rows"]:
    """The part of the mutual information between z and the attribute that the encoder can change."""
    return (jax.nn.softmax(logits) * jax.nn.log_softmax(logits)).sum(-1)


def train(problem: Problem, balance: Balance, network: Network, trainer: Trainer, config: ConfigDict) -> Outcome:
    weight, attributes = config.mim.weight, network.attributes

    def cost(params: Params, rows: Encoded, bags: Bags, progress: Scalar) -> tuple[Scalar, Metrics]:
        z = rows.codes.z
        classes = erm.row_costs(network, params, z, bags).mean()
        information = negative_entropy(adversary.logits(jax.lax.stop_gradient(params), z, attributes)).mean()
        guesses = adversary.logits(params, adversary.reverse_gradient(z, weight), attributes)
        attribute = cross_entropy(guesses, bags.attribute.ravel()).mean()
        terms = {"classes": classes, "attribute": attribute, "information": information}
        return classes + attribute + weight * information, terms

    return trainer.run(adversary.added(erm.stage("mim", problem, network, config, cost), network, attributes))


METHOD = Method("mim", train, {"mim": {"weight": 0.1}})

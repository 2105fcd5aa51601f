"""What the baselines with a row-wise adversary share: ERM, plus a term computed on z."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from asm_jax.core.state import Params, Scalar
from asm_jax.models.layers import Classifier
from asm_jax.models.network import Network
from asm_jax.training.stage import Stage

WIDTHS = (64,)


def reverse_gradient(z: Float[Array, "*shape"], strength: Scalar | float) -> Float[Array, "*shape"]:
    """The identity, whose gradient is scaled by ``-strength``."""
    return jax.lax.stop_gradient(z) - strength * (z - jax.lax.stop_gradient(z))


def logits(params: Params, z: Float[Array, "rows z"], outputs: int) -> Float[Array, "rows outputs"]:
    return Classifier(WIDTHS, outputs).logits(params["adversary"], z)


def added(stage: Stage, network: Network, outputs: int) -> Stage:
    """The stage, with an adversary among the network's weights."""

    def fresh(key: Array) -> dict[str, Params]:
        adversary = Classifier(WIDTHS, outputs).init(key, jnp.zeros((1, network.architecture.z_size)))["params"]
        return {"network": stage.fresh(key)["network"] | {"adversary": adversary}}

    return replace(stage, fresh=fresh)

"""What a balancing scheme hands on."""

from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Bool
from ml_collections import ConfigDict

from asm_jax.data.bags import Membership
from asm_jax.models.network import Params


def teaches_classes(config: ConfigDict) -> bool:
    """Whether the heads of support matching take a deployment slot's group as its label."""
    return (config.balancing == "likelihood" and config.likelihood.pseudo_labels) or config.hidden_labels


@dataclass(frozen=True)
class Check:
    """One label-free finding about a run, in plain words."""

    name: str
    passed: bool
    message: str


@dataclass(frozen=True)
class Balance:
    wanted: Bool[np.ndarray, "attributes classes"]
    """The groups that get slots in labelled bags."""
    membership: Membership | None = None
    """Of every deployment row. None draws them uniformly."""
    by_group: bool = False
    """Whether the membership is over the groups of the grid, and not just over clusters."""
    teaches_classes: bool = False
    """Whether a deployment slot's group may be used as a label."""
    warm: Params = field(default_factory=dict)
    checks: tuple[Check, ...] = ()
    chosen_stage: str | None = None
    """Which of several attempts this came from."""

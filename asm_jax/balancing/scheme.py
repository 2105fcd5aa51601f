"""What a balancing scheme is, and what it hands on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxtyping import Bool, Float
from ml_collections import ConfigDict

from asm_jax.balancing.estimate import Estimate
from asm_jax.core.bags import Membership
from asm_jax.core.state import Params

DRIFTED_TRUST = 32
"""After drift, only deployment rows look like those that the model will meet, so labelled ones merely fill gaps."""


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
    caution: int = 1
    """Above 1 where a network would memorise its labels. Penalties and soft labels count this many times over."""
    drifted: bool = False
    """Whether the sets differ even in the groups that both have."""
    scarce: Bool[np.ndarray, "attributes classes"] | bool = False
    """Seen groups whose labelled rows are no fair sample of them."""
    doubtful: Bool[np.ndarray, "attributes classes"] | bool = False
    """Groups whose membership is not to be believed."""
    credence: Float[np.ndarray, "attributes classes"] | float = 1.0
    """How far a group's deployment rows are learnt from. Those of a doubtful group may all be of another class."""
    kept: Bool[np.ndarray, "attributes classes"] | bool = True
    """The groups that have not been dropped from the membership, for want of rows."""
    estimate: Estimate | None = None
    """For the rows of a large file that the deployment set does not hold."""

    @property
    def posterior(self) -> Membership | None:
        """The membership, if it is over groups."""
        return self.membership if self.by_group else None

    @property
    def trust(self) -> int:
        """How many times over a deployment row counts as a label."""
        return self.caution * (DRIFTED_TRUST if self.drifted else 1)


@dataclass(frozen=True)
class Scheme:
    balance: Callable[..., Balance]
    """Takes ``(problem, network, trainer, config)``. The oracle alone also takes ``hidden``."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The keys that it brings to the config, nested as there, with their defaults."""
    reads: tuple[str, ...] = ()
    """Others' keys, or whole sections of them, that it reads too."""

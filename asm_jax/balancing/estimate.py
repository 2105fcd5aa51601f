"""The estimate of the deployment rows' groups, as a function of arrays: score, calibrate, smooth, and repeat."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from asm_jax.balancing.calibration import Calibration
from asm_jax.balancing.evidence import Contrast, Discriminants, Scores
from asm_jax.balancing.neighbours import Neighbours, Posterior
from asm_jax.balancing.views import Matrix, Views


@dataclass(frozen=True)
class Sample:
    """Labelled rows, and then deployment rows, each in a random order."""

    x: Float[np.ndarray, "rows features"]
    groups: Int[np.ndarray, " labelled"]
    weights: Float[np.ndarray, " labelled"]
    """How much each counts towards its group's looks."""
    allowed: Bool[np.ndarray, "deployment groups"]
    """The groups that a row may be in, given what is recorded of it."""
    counts: Float[np.ndarray, "attributes classes"]
    """Of the labelled set that the sample was drawn from."""
    possible: Bool[np.ndarray, "attributes classes"]


@dataclass(frozen=True)
class Scorer:
    discriminants: tuple[Discriminants, ...]
    """One for each view."""
    contrast: Contrast | None
    missing: Bool[np.ndarray, " groups"]

    def __call__(self, views: tuple[Matrix, ...]) -> Scores:
        scores = [own(view) for own, view in zip(self.discriminants, views, strict=True)]
        if self.contrast:
            scores.append(np.outer(self.missing, self.contrast(views[-1]))[None])
        return np.concatenate(scores)


@dataclass(frozen=True)
class Estimate:
    posterior: Posterior
    """Of the sample's deployment rows."""
    from_inputs: Float[np.ndarray, "rows groups"]
    """Of all the sample's rows, as if they were deployment rows without records or neighbours."""
    views: Views
    scorer: Scorer
    calibration: Calibration
    aligned: Callable[[Matrix], Matrix] = lambda x: x
    """Undoes the deployment set's drift."""

    def of_deployment(self, x: Float[np.ndarray, "rows features"], allowed: Bool[np.ndarray, "rows groups"]) -> Matrix:
        """The posterior of deployment rows outside the sample, who have no neighbours to vote."""
        return self.calibration.posterior(self.scorer(self.views(self.aligned(x))), allowed)

    @classmethod
    def fit(
        cls, sample: Sample, rng: np.random.Generator, rounds: int, steps: int, contrast: bool, neighbours: bool
    ) -> "Estimate":
        """The first fit learns the groups' looks from labels alone. Each further round adds the last posterior."""
        views, labelled, seen = Views.fit(sample.x, rng), len(sample.groups), sample.counts > 0
        x, known = views(sample.x), sample.groups[:, None] == np.arange(seen.size)[None]
        voters = Neighbours.fit(x[0], known) if neighbours else None
        anywhere = np.tile(sample.possible.ravel(), (len(sample.x), 1))

        def discriminants(members: Shaped[np.ndarray, "deployment groups"]) -> tuple[Discriminants, ...]:
            everyone = np.vstack([known * sample.weights[:, None], members], dtype=np.float32)
            return tuple(Discriminants.fit(view, everyone, seen) for view in x)

        def calibrated(scorer: Scorer) -> Estimate:
            scores = scorer(x)
            calibration = Calibration.fit(scores, sample.groups, sample.allowed, sample.counts, steps)
            posterior = calibration.posterior(scores[..., labelled:], sample.allowed)
            posterior = voters.smoothed(posterior, sample.allowed) if voters else posterior
            return cls(posterior, calibration.posterior(scores, anywhere), views, scorer, calibration)

        of_sets = Contrast.fit(x[-1], np.arange(len(sample.x)) >= labelled) if contrast else None
        first = Scorer(discriminants(np.zeros_like(sample.allowed)), of_sets, ~seen.ravel())
        estimate = calibrated(first)
        for _ in range(rounds):
            # Half of each score stays that of the labels alone, so that a wrong guess cannot confirm itself.
            halfway = tuple(map(Discriminants.halfway_to, first.discriminants, discriminants(estimate.posterior)))
            estimate = calibrated(replace(first, discriminants=halfway))
        return estimate

    @classmethod
    def despite_drift(cls, sample: Sample, rng: np.random.Generator, steps: int) -> "Estimate":
        """The deployment rows are given the labelled ones' means and spreads, and teach nothing but the shares."""
        labelled, deployment = np.split(sample.x, [len(sample.groups)])
        scale = (labelled.std(0) + 1e-3) / (deployment.std(0) + 1e-3)
        shift = labelled.mean(0) - scale * deployment.mean(0)

        def aligned(x: Matrix) -> Matrix:
            return x * scale[None] + shift[None]

        moved = replace(sample, x=np.vstack([labelled, aligned(deployment)]))
        return replace(cls.fit(moved, rng, 0, steps, contrast=False, neighbours=False), aligned=aligned)

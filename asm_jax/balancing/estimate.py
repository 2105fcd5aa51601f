"""The estimate of the deployment rows' groups, as a function of arrays: score, calibrate, smooth, and repeat."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from asm_jax.balancing.calibration import Calibration
from asm_jax.balancing.evidence import FOLDS, Contrast, Discriminants, Folds, Scores, linked_classes
from asm_jax.balancing.neighbours import Neighbours, Posterior
from asm_jax.balancing.new_values import share_due_to_looks
from asm_jax.balancing.views import Matrix, Views

AFTER_DRIFT = 10.0
"""What alignment leaves of the drift would pass for changed shares, so their priors count this many times over."""
SURER = 2
"""No label holds a new value's classes apart, so a row teaches their looks by this power of its probability."""
OF_LABELS = 0.5
"""This much of each score stays that of the labels alone, so that a wrong guess cannot confirm itself."""


@dataclass(frozen=True)
class Sample:
    """Labelled rows, and then deployment rows, each in a random order."""

    x: Float[np.ndarray, "rows features"]
    groups: Int[np.ndarray, " labelled"]
    weights: Float[np.ndarray, " labelled"]
    """How much each counts towards its group's looks."""
    allowed: Bool[np.ndarray, "deployment groups"]
    """The groups that a row may be in, given what is recorded of it."""
    answered: Bool[np.ndarray, " deployment"]
    counts: Float[np.ndarray, "attributes classes"]
    """Of the labelled set that the sample was drawn from."""
    possible: Bool[np.ndarray, "attributes classes"]

    @property
    def new_values(self) -> Bool[np.ndarray, " attributes"]:
        """Those without any labels."""
        return (self.possible.sum(1) > 0) & (self.counts.sum(1) == 0)


@dataclass(frozen=True)
class Scorer:
    discriminants: tuple[Discriminants, ...]
    """One for each view."""
    contrast: Contrast | None
    missing: Bool[np.ndarray, " groups"]

    def __call__(self, views: tuple[Matrix, ...], folds: Folds) -> Scores:
        scores = [own(view, folds) for own, view in zip(self.discriminants, views, strict=True)]
        if self.contrast:
            scores.append(np.outer(self.missing, self.contrast(views[-1], folds))[None])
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
    before_rounds: Float[np.ndarray, "rows groups"] | None = None
    """`from_inputs` by the labels and answers alone, which cannot have talked itself into a group."""
    alignment: Float[np.ndarray, "2 1 features"] | None = None
    """The scale and the shift that undo the deployment set's drift."""

    def aligned(self, x: Matrix) -> Matrix:
        return x if self.alignment is None else x * self.alignment[0] + self.alignment[1]

    def of_deployment(self, x: Float[np.ndarray, "rows features"], allowed: Bool[np.ndarray, "rows groups"]) -> Matrix:
        """The posterior of deployment rows outside the sample, who have no neighbours to vote."""
        return self.calibration.posterior(self.scorer(self.views(self.aligned(x)), np.arange(len(x)) % FOLDS), allowed)

    @classmethod
    def fit(
        cls,
        sample: Sample,
        rng: np.random.Generator,
        rounds: int,
        steps: int,
        contrast: bool,
        neighbours: bool,
        firmness: float = 1.0,
    ) -> "Estimate":
        """The first fit learns the groups' looks from labels alone. Each further round adds the last posterior."""
        labelled, seen = len(sample.groups), sample.counts > 0
        views = Views.fit(sample.x, sample.groups, seen.shape, rng)
        x, known = views(sample.x), sample.groups[:, None] == np.arange(seen.size)[None]
        nearby = Neighbours.fit(x[0], known)
        voters, folds = nearby if neighbours else None, nearby.families % FOLDS
        anywhere = np.tile(sample.possible.ravel(), (len(sample.x), 1))

        def discriminants(members: Shaped[np.ndarray, "deployment groups"]) -> tuple[Discriminants, ...]:
            everyone = np.vstack([known * sample.weights[:, None], members], dtype=np.float32)
            return tuple(Discriminants.fit(view, folds, everyone, seen) for view in x)

        def calibrated(scorer: Scorer) -> Estimate:
            scores = scorer(x, folds)
            calibration = Calibration.fit(scores, sample.groups, sample.allowed, sample.counts, steps, firmness)
            posterior = calibration.posterior(scores[..., labelled:], sample.allowed)
            posterior = voters.smoothed(posterior, sample.allowed) if voters else posterior
            return cls(posterior, calibration.posterior(scores, anywhere), views, scorer, calibration)

        of_sets = Contrast.fit(x[-1], folds, np.arange(len(sample.x)) >= labelled) if contrast else None
        first = Scorer(discriminants(np.zeros_like(sample.allowed)), of_sets, ~seen.ravel())
        estimate = calibrated(first)
        if sample.new_values.any():
            first = replace(first, discriminants=_discounting_looks(estimate, sample, x))
            estimate = calibrated(first)
        linked = linked_classes(seen).all()
        if sample.answered.any():
            # Answers were picked by their inputs. Unless linked labels steady them, the other rows count as much.
            weights = sample.answered if linked else 1 + sample.answered / sample.answered.mean()
            first = replace(first, discriminants=discriminants(estimate.posterior * weights[:, None]))
            estimate = calibrated(first)
        # Labels in which attribute and class coincide would only hold the estimate back, and it has further to go.
        share, rounds = (1 - OF_LABELS, rounds) if linked else (1.0, 2 * rounds)
        witness = estimate.from_inputs if linked else None
        for _ in range(rounds):
            members = np.where(sample.new_values.repeat(seen.shape[1]), estimate.posterior**SURER, estimate.posterior)
            pairs = zip(first.discriminants, discriminants(members), strict=True)
            estimate = calibrated(replace(first, discriminants=tuple(own.towards(new, share) for own, new in pairs)))
        return replace(estimate, before_rounds=witness)

    @classmethod
    def despite_drift(cls, sample: Sample, rng: np.random.Generator, steps: int) -> "Estimate":
        """Deployment rows get the labelled ones' means and spreads, and teach nothing of the groups' looks."""
        labelled, deployment = np.split(sample.x, [len(sample.groups)])
        scale = (labelled.std(0) + 1e-3) / (deployment.std(0) + 1e-3)
        alignment = np.stack([scale, labelled.mean(0) - scale * deployment.mean(0)])[:, None]
        moved = replace(sample, x=np.vstack([labelled, deployment * alignment[0] + alignment[1]]))
        return replace(
            cls.fit(moved, rng, 0, steps, contrast=False, neighbours=False, firmness=AFTER_DRIFT), alignment=alignment
        )


def _discounting_looks(estimate: Estimate, sample: Sample, x: tuple[Matrix, ...]) -> tuple[Discriminants, ...]:
    """The estimate's discriminants, without the lean towards a class that each new value owes to its looks."""
    discriminants, classes = estimate.scorer.discriminants, sample.counts.shape[1]
    usual = sample.counts.ravel()[sample.groups] / np.bincount(sample.groups)[sample.groups]
    in_class = (sample.groups % classes == np.arange(classes)[:, None]).astype(np.float32)
    means = in_class @ sample.x[: len(usual)] / np.maximum(in_class.sum(1, keepdims=True), 1)
    for value in np.flatnonzero(sample.new_values):
        groups = slice(value * classes, (value + 1) * classes)
        own = estimate.posterior[:, groups].sum(1) + 1e-30
        contrast = np.append(-usual / usual.sum(), own / own.sum()).astype(np.float32)
        directions = estimate.views.in_descriptors(discriminants[0].of_classes(groups))
        share = share_due_to_looks(contrast @ sample.x, means, directions)
        pairs = zip(discriminants, x, strict=True)
        discriminants = tuple(each.discounting(share * contrast @ view, groups) for each, view in pairs)
    return discriminants

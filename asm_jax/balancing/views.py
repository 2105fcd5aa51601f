"""Two views of the descriptors: a linear one, which extrapolates, and a kernel's, which follows curves."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float, Int

COMPONENTS = 384
STRETCH_POWER, MOST_STRETCH = 3, 2
LANDMARKS, LANDMARKS_A_GROUP = (256, 512), 16
Matrix = Float[np.ndarray, "_ _"]


def squared_distances(first: Matrix, second: Matrix) -> Matrix:
    return np.maximum((first**2).sum(1)[:, None] + (second**2).sum(1)[None] - 2 * first @ second.T, 0)


@dataclass(frozen=True)
class Views:
    centre: Float[np.ndarray, " features"]
    stretch: Float[np.ndarray, " features"]
    """Lengthens the features that tell classes apart within an attribute value, so that noise does not drown them."""
    axes: Float[np.ndarray, "features components"] | None
    """Principal components, if the descriptors are too many."""
    landmarks: Float[np.ndarray, "landmarks components"]
    width: float
    whitening: Float[np.ndarray, "landmarks kept"]
    """Nyström's: products of the kernel view's rows approximate a Gaussian kernel."""

    @classmethod
    def fit(
        cls,
        x: Float[np.ndarray, "rows features"],
        groups: Int[np.ndarray, " labelled"],
        shape: tuple[int, int],
        rng: np.random.Generator,
    ) -> Self:
        """The labelled rows come first."""
        by_value, by_group = (_variance_within(x[: len(groups)], parts) for parts in (groups // shape[1], groups))
        centre, stretch = (
            x.mean(0),
            np.clip(by_value / by_group, 1, MOST_STRETCH ** (1 / STRETCH_POWER)) ** STRETCH_POWER,
        )
        x = (x - centre) * stretch
        axes = _principal_axes(x, rng) if x.shape[1] > COMPONENTS else None
        landmarks = x[rng.permutation(len(x))[: np.clip(LANDMARKS_A_GROUP * shape[0] * shape[1], *LANDMARKS)]]
        landmarks = landmarks if axes is None else landmarks @ axes
        distances = squared_distances(landmarks, landmarks)
        width = float(distances.mean()) + 1e-12
        values, vectors = np.linalg.eigh(np.exp(-distances / width))
        kept = values > 1e-4
        return cls(centre, stretch, axes, landmarks, width, vectors[:, kept] / np.sqrt(values[kept]))

    def linear(self, x: Float[np.ndarray, "rows features"]) -> Matrix:
        stretched = (x - self.centre) * self.stretch
        return stretched if self.axes is None else stretched @ self.axes

    def in_descriptors(self, directions: Matrix) -> Matrix:
        """Directions that score the descriptors as these score the linear view."""
        return (directions if self.axes is None else directions @ self.axes.T) * self.stretch

    def __call__(self, x: Float[np.ndarray, "rows features"]) -> tuple[Matrix, Matrix]:
        linear = self.linear(x)
        return linear, np.exp(-squared_distances(linear, self.landmarks) / self.width) @ self.whitening


def _variance_within(x: Matrix, parts: Int[np.ndarray, " rows"]) -> Float[np.ndarray, " features"]:
    _, positions, sizes = np.unique(parts, return_inverse=True, return_counts=True)
    means = ((positions[None] == np.arange(len(sizes))[:, None]) / sizes[:, None]).astype(np.float32) @ x
    return ((x - means[positions]) ** 2).sum(0) / max(len(x) - len(sizes), 1) + np.float32(1e-12)


def _principal_axes(x: Matrix, rng: np.random.Generator) -> Matrix:
    """By subspace iteration, whose cost grows only in proportion to the number of features."""
    axes = rng.standard_normal((x.shape[1], min(COMPONENTS, len(x))), np.float32)
    for _ in range(2):
        axes = np.linalg.qr(x.T @ (x @ axes))[0]
    return axes

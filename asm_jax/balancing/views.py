"""Two views of the descriptors: a linear one, which extrapolates, and a kernel's, which follows curves."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float

COMPONENTS, LANDMARKS = 384, 256
Matrix = Float[np.ndarray, "_ _"]


def squared_distances(first: Matrix, second: Matrix) -> Matrix:
    return np.maximum((first**2).sum(1)[:, None] + (second**2).sum(1)[None] - 2 * first @ second.T, 0)


@dataclass(frozen=True)
class Views:
    centre: Float[np.ndarray, " features"]
    axes: Float[np.ndarray, "features components"] | None
    """Principal components, if the descriptors are too many."""
    landmarks: Float[np.ndarray, "landmarks components"]
    width: float
    whitening: Float[np.ndarray, "landmarks kept"]
    """Nyström's: products of the kernel view's rows approximate a Gaussian kernel."""

    @classmethod
    def fit(cls, x: Float[np.ndarray, "rows features"], rng: np.random.Generator) -> Self:
        centre = x.mean(0)
        axes = _principal_axes(x - centre, rng) if x.shape[1] > COMPONENTS else None
        landmarks = x[rng.permutation(len(x))[:LANDMARKS]] - centre
        landmarks = landmarks if axes is None else landmarks @ axes
        distances = squared_distances(landmarks, landmarks)
        width = float(distances.mean()) + 1e-12
        values, vectors = np.linalg.eigh(np.exp(-distances / width))
        kept = values > 1e-4
        return cls(centre, axes, landmarks, width, vectors[:, kept] / np.sqrt(values[kept]))

    def __call__(self, x: Float[np.ndarray, "rows features"]) -> tuple[Matrix, Matrix]:
        linear = x - self.centre if self.axes is None else (x - self.centre) @ self.axes
        return linear, np.exp(-squared_distances(linear, self.landmarks) / self.width) @ self.whitening


def _principal_axes(x: Matrix, rng: np.random.Generator) -> Matrix:
    """By subspace iteration, whose cost grows only in proportion to the number of features."""
    axes = rng.standard_normal((x.shape[1], min(COMPONENTS, len(x))), np.float32)
    for _ in range(2):
        axes = np.linalg.qr(x.T @ (x @ axes))[0]
    return axes

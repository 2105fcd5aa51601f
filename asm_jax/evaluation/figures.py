"""The numbers behind the report's figures. The template draws them as SVG."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float, Int

CURVE_POINTS = 120


def curve(values: Mapping[int, float]) -> dict[str, Any]:
    """A line in the unit square, with y pointing down."""
    steps = np.array(sorted(values))
    steps = steps[np.unique(np.linspace(0, len(steps) - 1, CURVE_POINTS).astype(int))]
    y = np.array([values[step] for step in steps])
    points = np.column_stack([steps / steps.max(), 1 - _unit(y)])
    return {"points": points.round(3).tolist(), "low": y.min(), "high": y.max(), "steps": int(steps.max())}


def scatter(
    z: Float[np.ndarray, "rows z"], groups: Int[np.ndarray, " rows"], deployment: np.ndarray
) -> list[tuple[float, float, int, bool]]:
    """z on its two principal axes, in the unit square. A z of one number gets a band for each group."""
    if z.shape[1] == 1:
        plane = np.c_[z, groups + np.random.default_rng(0).uniform(0, 0.6, len(z))]
    else:
        centred = z - z.mean(0, keepdims=True)
        plane = centred @ np.linalg.eigh(centred.T @ centred)[1][:, [-1, -2]]
    x, y = (_unit(axis).round(3) for axis in plane.T)
    return list(zip(x.tolist(), y.tolist(), groups.tolist(), deployment.tolist(), strict=True))


def _unit(values: Float[np.ndarray, " points"]) -> Float[np.ndarray, " points"]:
    return (values - values.min()) / np.ptp(values) if np.ptp(values) else np.full(len(values), 0.5)

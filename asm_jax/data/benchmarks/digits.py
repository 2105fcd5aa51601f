"""scikit-learn's bundled handwritten digits, coloured: an example that needs no download."""

import numpy as np
from ml_collections import ConfigDict
from PIL import Image

from asm_jax.data import splits
from asm_jax.data.benchmarks import coloured
from asm_jax.data.sets import Dataset

SIZE = 16
TEST_SHARE = 0.3


def load(data: ConfigDict, rng: np.random.Generator) -> Dataset:
    from sklearn.datasets import load_digits

    bundled = load_digits()
    grey = (bundled.images * (255 / 16)).astype(np.uint8)
    ink = np.array([Image.fromarray(image).resize((SIZE, SIZE), Image.Resampling.BILINEAR) for image in grey])
    groups = coloured.groups_of(data)
    painted = coloured.paint(ink, bundled.target, groups, rng)
    test, train = map(painted.subset, splits.random_parts(len(painted), [TEST_SHARE], rng))
    return coloured.split(train, test, groups, data, rng)

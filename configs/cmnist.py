"""Coloured MNIST, 2s and 4s, without purple 4s.

python -m asm_jax.train --config=cmnist
"""

from asm_jax.config import MNIST, PUBLISHED, PUBLISHED_DIGITS, recipe

DATA = {
    "source": "mnist",
    "missing": "purple:4",
    "deployment_share": 2 / 3,
    "labelled_kept": "green:2=0.3",
    "deployment_kept": "purple:2=0.7,green:2=0.4,purple:4=0.2",
}

get_config = recipe(
    MNIST,
    {"data": DATA, "steps": 400},
    paper=[PUBLISHED, PUBLISHED_DIGITS, {"bags": {"count": 1, "size": 256}}],
)

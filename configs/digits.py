"""scikit-learn's handwritten 2s and 4s in purple and green, without purple 4s. Needs no download.

python -m asm_jax.train --config=digits
"""

from asm_jax.config import PUBLISHED, PUBLISHED_DIGITS, recipe

OURS = {
    "data": {"source": "digits", "missing": "purple:4"},
    "steps": 300,
    "encoder": {"widths": (16,), "strides": (4,)},
    "report": {"show_data": True},
}

get_config = recipe(OURS, paper=[PUBLISHED, PUBLISHED_DIGITS, {"bags": {"count": 1, "size": 256}}])

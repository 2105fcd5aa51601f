"""PACS: seven objects in four styles, with eight of the 28 groups missing, on frozen DINOv2 features.

python -m asm_jax.train --config=pacs --config.data.root=DATA
"""

from asm_jax.config import FROZEN, recipe

MISSING = (
    "art_painting:dog,art_painting:horse,cartoon:elephant,cartoon:house,"
    "photo:giraffe,photo:person,sketch:guitar,sketch:dog"
)

OURS = {
    "data": {"source": "pacs", "missing": MISSING},
    "encoder": {"backbone": "dinov2-small"},
}

get_config = recipe(FROZEN, OURS)

"""Your own images: <attribute>/<class>/ folders or a CSV of paths, and a deployment folder. See docs/own-data.md.

python -m asm_jax.train --config=images --config.data.labelled=labelled --config.data.deployment=unlabelled
"""

from asm_jax.config import recipe

get_config = recipe(
    {
        "data": {"source": "images"},
        "encoder": {"backbone": "auto"},  # the rest is for images that get none
        "steps": 2000,
        "loss": {"reconstruction": 3.0},
        "augment": {"warp": 0.08, "shift": 0.06},
        "optimiser": {"learning_rate": 2e-3, "weight_decay": 0.3},
    }
)

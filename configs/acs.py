"""American Community Survey: employment, by disability, without employed disabled people.

python -m asm_jax.train --config=acs --config.data.root=DATA
"""

from asm_jax.config import PUBLISHED, TABLES, recipe

OURS = {"data": {"source": "acs", "missing": "disabled:employed"}, "report": {"baseline": False}}
PAPER = {
    "steps": 10000,
    "bags": {"count": 32, "size": 4},
    "encoder": {"widths": (95, 95, 95), "norm": "layer", "z_size": 63},
    "optimiser": {"learning_rate": 1e-4, "schedule": "cosine", "weight_decay": 0.01},
    # They average the reconstruction over 95 features, and we over 15 columns.
    "loss": {"reconstruction": 15 / 95, "adversarial": 0.03, "classes": 1.0, "attribute": 0.0},
    "discriminator": {
        "pooling": "dot_product",
        "attention_size": 512,
        "row_widths": (63, 63),
        "bag_widths": (63, 63, 63, 63),
        "updates": 3,
        "learning_rate": 5e-4,
    },
}

get_config = recipe(TABLES, OURS, paper=[PUBLISHED, PAPER])

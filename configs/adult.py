"""UCI Adult: income, by sex, without high-income women.

python -m asm_jax.train --config=adult
python -m asm_jax.train --config=adult --config.data.missing='female:*'
"""

from asm_jax.config import PUBLISHED, TABLES, recipe

OURS = {"data": {"source": "adult", "missing": "female:high_income"}, "report": {"baseline": False}}
# The 2020 paper counts epochs of about 18 batches of 1,000 rows.
PAPER = {
    "steps": 18000,
    "balancing": "ranking",
    "stop_gradient": True,
    "bags": {"count": 1, "size": 1000},
    "encoder": {"widths": (61,), "activation": "selu", "z_size": 33, "code_size": 2},
    "optimiser": {"learning_rate": 1e-3},
    # They average the reconstruction over 61 features, and we over the 12 columns that those come from.
    "loss": {"reconstruction": 12 / 61, "adversarial": 0.01, "classes": 0.0, "attribute": 0.0},
    "discriminator": {"pooling": "dot_product", "row_widths": (32,), "bag_widths": (), "activation": "selu"},
    "clustering": {"pretrain_steps": 1800, "steps": 5400, "rows": 1000, "top": 3},
}

get_config = recipe(TABLES, OURS, paper=[PUBLISHED, PAPER])

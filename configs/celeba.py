"""CelebA: smiling, by gender, without smiling women.

Our recipe sees a crop of the mouth; `:paper`, like the authors, sees the whole face.

python -m asm_jax.train --config=celeba --config.data.root=DATA
"""

from asm_jax.config import PUBLISHED, recipe

# The crop is the face from the eyes down.
OURS = {
    "data": {"source": "celeba", "missing": "female:smiling", "image_size": 32, "crop": 0.42, "crop_centre": 0.66},
    "steps": 2000,
    "loss": {"reconstruction": 1.0},
    "augment": {"warp": 0.05, "shift": 0.05, "flip": True},
    "optimiser": {"learning_rate": 2e-3, "weight_decay": 0.7},
}
PAPER = {
    "data": {"image_size": 64, "crop": 1.0, "crop_centre": 0.5},
    "steps": 10000,
    "bags": {"count": 32, "size": 8},
    "encoder": {"widths": (32, 64, 128, 256, 512), "activation": "silu", "norm": "group", "z_size": 127},
    "optimiser": {"learning_rate": 3e-4},
    "loss": {"adversarial": 0.1},
    "discriminator": {"row_widths": (256, 256, 128), "attention_size": 128},
    "clustering": {"pretrain_steps": 6000, "steps": 6000, "top": 8},
}

get_config = recipe(OURS, paper=[PUBLISHED, PAPER])

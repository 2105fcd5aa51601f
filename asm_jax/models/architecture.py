"""The settings that fix a network's shape. They are saved with a model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Architecture:
    design: str
    """``compact`` (ours) or ``published``."""
    widths: tuple[int, ...]
    strides: tuple[int, ...]
    """Of the compact image encoder's layers; the first is its patch size."""
    activation: str
    norm: str
    z_size: int
    code_size: int
    binarise: bool
    colour_blind: bool
    """Whether the compact image encoder steers colour away from z, and towards the attribute code."""
    backbone: str
    """The kind of pretrained encoder that images pass through first, if any. ``widths`` are then dense layers."""
    frozen: bool
    own_encoder: bool = False
    """Whether a module of the user's takes the place of the encoder's layers. A model file does not say which."""
    details: int = 0
    """How many principal components of a frozen backbone's middle layers join its pooled features."""

"""Columns of numbers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NumberColumn:
    name: str
    centre: float
    scale: float
    has_blanks: bool = False
    """Whether a further categorical input says that the cell was blank."""
    binary: bool = False
    """Whether it holds only 0 and 1, or False and True."""

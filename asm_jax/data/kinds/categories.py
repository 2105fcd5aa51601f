"""Columns of categories."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CategoryColumn:
    name: str
    categories: tuple[str, ...]
    """Commonest first. Any other value has the code -1, which sets no input."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "categories", tuple(self.categories))  # JSON gives a list

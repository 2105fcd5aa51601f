"""How a user's inputs become the arrays that the networks read. Encodings are saved with a model."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar

from asm_jax.data.kinds.categories import CategoryColumn
from asm_jax.data.kinds.numbers import NumberColumn


@dataclass(frozen=True)
class ImageEncoding:
    """Rows are square uint8 RGB images."""

    size: int
    crop: float = 0.0
    """The side of a square cut from the middle, as a share of the original's shorter side. 0 keeps the whole image."""
    crop_centre: float = 0.5
    """How far down the original the square's centre lies."""
    white: float = 255.0
    """The value of full brightness in 8-bit files and arrays: 1 for masks."""
    deep_white: float = 65535.0
    """The same in deeper ones: 4,095 for 12-bit data."""

    channels: ClassVar[int] = 3


@dataclass(frozen=True)
class TableEncoding:
    """Rows are float32: the scaled numbers, then one code for each categorical input."""

    numbers: tuple[NumberColumn, ...]
    categoricals: tuple[CategoryColumn, ...]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(self.sources))

    @property
    def sources(self) -> list[str]:
        """The column that each of a row's values comes from. A date gives several."""
        blanks = (column for column in self.numbers if column.has_blanks)
        return [column.name for column in (*self.numbers, *self.categoricals, *blanks)]

    @property
    def cardinalities(self) -> tuple[int, ...]:
        blanks = tuple(2 for column in self.numbers if column.has_blanks)
        return tuple(len(column.categories) for column in self.categoricals) + blanks


Encoding = ImageEncoding | TableEncoding


def plain_numbers(count: int, prefix: str = "") -> TableEncoding:
    """For features that one of our own stages has made."""
    return TableEncoding(tuple(NumberColumn(f"{prefix}{position}", 0.0, 1.0) for position in range(count)), ())


def row_shape(encoding: Encoding) -> tuple[int, ...]:
    if isinstance(encoding, ImageEncoding):
        return encoding.size, encoding.size, encoding.channels
    return (len(encoding.numbers) + len(encoding.cardinalities),)


def noise_size(encoding: Encoding) -> int:
    """How many random numbers a row's augmentation takes: an affine map and a flip, or one a column."""
    return 7 if isinstance(encoding, ImageEncoding) else row_shape(encoding)[0]


def to_json(encoding: Encoding) -> dict[str, Any]:
    return {"kind": "image" if isinstance(encoding, ImageEncoding) else "table", **asdict(encoding)}


def from_json(saved: dict[str, Any]) -> Encoding:
    if saved["kind"] == "image":
        return ImageEncoding(**{name: value for name, value in saved.items() if name != "kind"})
    return TableEncoding(
        tuple(NumberColumn(**column) for column in saved["numbers"]),
        tuple(CategoryColumn(**column) for column in saved["categoricals"]),
    )

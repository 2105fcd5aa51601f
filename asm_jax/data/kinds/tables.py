"""Tables, as a kind of input. Their columns are numbers and categories."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from asm_jax.data.kinds.categories import CategoryColumn
from asm_jax.data.kinds.numbers import TEXT, NumberColumn

COMMON_CATEGORIES = 32


@dataclass(frozen=True)
class TableEncoding:
    """Rows are float32: the scaled numbers, then one code for each categorical input."""

    numbers: tuple[NumberColumn, ...]
    categoricals: tuple[CategoryColumn, ...]

    kind: ClassVar = "table"
    noun: ClassVar = "a table"
    settings: ClassVar = (
        "augment.dropout",
        *("data.numeric", "data.categorical", "data.ignore", "data.decimal", "data.day_first"),
        *("data.text", "encoder.text"),
    )
    dtype: ClassVar = np.float32
    steps_a_call: ClassVar = 25
    picture: ClassVar = None

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "TableEncoding":
        return cls(
            tuple(NumberColumn(**column) for column in fields["numbers"]),
            tuple(CategoryColumn(**column) for column in fields["categoricals"]),
        )

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(self.sources))

    @property
    def sources(self) -> list[str]:
        """The column that each of a row's values comes from. A date gives several."""
        blanks = [column.name for column in self.numbers if column.has_blanks]
        return [column.name for column in self.numbers] + [column.name for column in self.categoricals] + blanks

    @property
    def texts(self) -> list[str]:
        return list(dict.fromkeys(column.name for column in self.numbers if column.part == TEXT))

    @property
    def cardinalities(self) -> tuple[int, ...]:
        blanks = tuple(2 for column in self.numbers if column.has_blanks)
        return tuple(len(column.categories) for column in self.categoricals) + blanks

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.numbers) + len(self.cardinalities),)

    @cached_property
    def graded(self) -> tuple[int, ...]:
        """The positions of the numbers that a class may depend on by any curve."""
        return tuple(place for place, column in enumerate(self.numbers) if not (column.binary or column.is_of_vector))

    @cached_property
    def form(self) -> Hashable:
        return len(self.numbers), self.graded, self.cardinalities

    @property
    def noise_size(self) -> int:
        return self.shape[0]

    def exact(self, x: Float[np.ndarray, "rows columns"]) -> Float[np.ndarray, "rows fewer"]:
        """The last digits of a text's vector depend on the machine, and on the texts that it was packed with."""
        return np.delete(x, [position for position, column in enumerate(self.numbers) if column.part == TEXT], 1)

    def features(self, x: Float[Array, "rows columns"]) -> Float[Array, "rows features"]:
        """The numbers, and then the categories one-hot."""
        return jnp.concatenate([x[:, : len(self.numbers)], self.one_hot(x)], -1)

    def one_hot(self, x: Float[Array, "rows columns"]) -> Float[Array, "rows categories"]:
        if not self.cardinalities:  # empty constants crash the compiler of JAX 0.11, on several devices
            return x[:, :0]
        spread, codes = self._layout()
        # A product spreads each code over its features; a gather would be several times slower.
        spread_codes = jnp.matmul(x[:, len(self.numbers) :], spread, precision="highest")
        return (spread_codes == codes[None]).astype(x.dtype)

    def _layout(self) -> tuple[Float[np.ndarray, "inputs categories"], Float[np.ndarray, " categories"]]:
        """Which categorical input each one-hot feature belongs to, and the code that it stands for."""
        sizes = np.array(self.cardinalities, int)
        inputs = np.repeat(np.arange(len(sizes)), sizes)
        codes = np.arange(sizes.sum()) - (np.cumsum(sizes) - sizes)[inputs]
        return (np.arange(len(sizes))[:, None] == inputs[None]).astype(np.float32), codes.astype(np.float32)

    def augment(
        self, x: Float[Array, "rows columns"], noise: Float[Array, "rows columns"], settings: Mapping[str, Any]
    ) -> Float[Array, "rows columns"]:
        """Replace cells by the mean, or by a code that no category has."""
        blank = np.where(np.arange(x.shape[1]) < len(self.numbers), 0, -1).astype(np.float32)
        return jnp.where(noise < settings["dropout"], blank[None], x) if settings["dropout"] else x

    def reconstruction(
        self, output: Float[Array, "rows features"], x: Float[Array, "rows columns"], pixels: str
    ) -> Float[Array, " rows"]:
        """L_recon of Eq. 9: the mean over columns of a number's squared error, or a category's cross-entropy."""
        count = len(self.numbers)
        total = ((output[:, :count] - x[:, :count]) ** 2).sum(1)
        if self.cardinalities:
            # Bounded logits need no maximum taken off, so all the softmaxes are one matrix product.
            logits = 30 * jax.nn.soft_sign(output[:, count:] / 30)
            normalisers = jnp.log(jnp.matmul(jnp.exp(logits), self._layout()[0].T, precision="highest"))
            total += (normalisers * (x[:, count:] >= 0)).sum(1) - (logits * self.one_hot(x)).sum(1)
        return total / x.shape[1]

    def summary(self, x: Float[np.ndarray, "rows columns"]) -> tuple[Float[np.ndarray, "rows features"], list[str]]:
        count = len(self.numbers)
        features = [x[:, :count], np.abs(x[:, :count])]
        labels = [f"column {column.name}" for column in self.numbers] * 2
        for position, column in enumerate(self.categoricals, count):
            codes = np.arange(len(column.categories))[:COMMON_CATEGORIES]
            features.append(x[:, position, None] == codes[None])
            labels += [f"column {column.name}"] * len(codes)
        return np.concatenate(features, 1), labels


def plain_numbers(count: int, prefix: str = "") -> TableEncoding:
    """For rows that are already numbers on a scale of about one, such as a network's features."""
    return TableEncoding(tuple(NumberColumn(f"{prefix}{position}", 0.0, 1.0) for position in range(count)), ())

"""The split auto-encoder with its two linear heads (section 3.1)."""

import functools
import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped
from ml_collections import ConfigDict

from asm_jax.data.encoding import Encoding, as_input
from asm_jax.data.kinds.tables import plain_numbers
from asm_jax.models import images, tables
from asm_jax.models.architecture import Architecture
from asm_jax.models.layers import KEPT, Features, dense
from asm_jax.models.own_encoder import OwnEncoder
from asm_jax.models.pretrained import backbones

Params = dict[str, Any]
ROWS_IN_CACHE = 16
LAYERS = {"image": images, "table": tables}
"""For each kind of input, a module with ``fitted``, ``encoder``, ``decoder`` and ``has_large_maps``."""


class Codes(NamedTuple):
    """On the device or on the host."""

    z: Float[Any, "*rows z"]
    code: Float[Any, "*rows code"]


def binarise(logits: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """0 or 1, with the sigmoid's gradient passed straight through."""
    soft = nn.sigmoid(logits)
    return (logits > 0) + (soft - jax.lax.stop_gradient(soft))


def _in_pieces(function: Callable[..., Any], inputs: tuple[Array, ...]) -> Any:
    """On a CPU, a few rows at a time stay in its cache. The gradient keeps one array a layer."""
    rows = inputs[0].shape[0]
    if jax.default_backend() != "cpu" or not isinstance(rows, int) or rows <= ROWS_IN_CACHE or rows % ROWS_IN_CACHE:
        return function(*inputs)
    lean = jax.checkpoint(function, policy=jax.checkpoint_policies.save_only_these_names(KEPT), prevent_cse=False)
    pieces = [array.reshape(-1, ROWS_IN_CACHE, *array.shape[1:]) for array in inputs]
    return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), jax.lax.map(lambda piece: lean(*piece), pieces))


class SplitEncoder(nn.Module):
    architecture: Architecture
    encoding: Encoding

    @nn.compact
    def __call__(self, x: Float[Array, "rows ..."]) -> Codes:
        arch = self.architecture
        features = Features(x, x) if arch.own_encoder else LAYERS[self.encoding.kind].encoder(arch, self.encoding)(x)
        code = dense(arch.code_size, "code")(features.for_code)
        return Codes(dense(arch.z_size, "z")(features.for_z), binarise(code) if arch.binarise else code)


class Network(nn.Module):
    """Each part's weights are a top-level key of the parameters, so a stage holds only what it trains."""

    architecture: Architecture
    encoding: Encoding
    attributes: int
    classes: int
    precision: str = "float32"
    """Of the arithmetic in the backbone, the encoder and the decoder. Weights and outputs are float32."""
    own: OwnEncoder | None = None

    @classmethod
    def of(
        cls,
        settings: ConfigDict | Mapping[str, Any],
        encoding: Encoding,
        shape: tuple[int, int],
        precision: str = "float32",
    ) -> Self:
        """From the ``encoder`` settings, with the sizes that they leave to the data filled in."""
        (attributes, classes), fields = shape, dict(settings)
        module = fields.pop("module")
        del fields["text"]  # texts are vectors by the time that they are rows
        arch = Architecture(**fields, own_encoder=module is not None)
        code_size = attributes if arch.design == "compact" else math.ceil(math.log2(max(attributes, 2)))
        arch = replace(
            arch,
            code_size=arch.code_size or code_size,
            z_size=arch.z_size or max(16, min(2 * classes, 128)),
            backbone=arch.backbone and backbones.kind_of(arch.backbone),
            details=arch.details if arch.backbone and arch.frozen else 0,
        )
        own = OwnEncoder(module) if arch.own_encoder else None
        return cls(LAYERS[encoding.kind].fitted(arch, encoding), encoding, attributes, classes, precision, own)

    def __eq__(self, other: object) -> bool:
        """Networks are equal if they compute the same function of their weights, and so can share compiled code."""
        return isinstance(other, Network) and self._form() == other._form()

    def __hash__(self) -> int:
        return hash(self._form())

    @nn.nowrap
    def _form(self) -> Hashable:
        return self.architecture, self.encoding.form, self.attributes, self.classes, self.precision, self.own

    @property
    def steps_a_call(self) -> int:
        """Inside a loop, XLA's CPU convolutions are many times slower. The compact encoder's halvings are products."""
        arch = self.architecture
        convolves = arch.backbone or arch.own_encoder or arch.design == "published" or 1 in arch.strides[1:]
        return 1 if convolves and self.encoding.kind == "image" else self.encoding.steps_a_call

    def setup(self) -> None:
        self.backbone = backbones.Backbone(self.architecture.backbone, self.architecture.details > 0)
        self.encoder = SplitEncoder(self.architecture, self._encoder_reads())
        self.decoder = LAYERS[self.encoding.kind].decoder(self.architecture, self.encoding)
        self.class_head = nn.Dense(self.classes, kernel_init=nn.initializers.zeros)
        self.attribute_head = nn.Dense(self.attributes, kernel_init=nn.initializers.zeros)

    def __call__(self, part: str, *inputs: Any) -> Any:
        return getattr(self, part)(*inputs)

    @nn.nowrap
    def forward(self, params: Params, x: Float[Array, "rows ..."], key: Array | None) -> tuple[Codes, Params]:
        """The codes, and new statistics if a key says to train. With a backbone, ``x`` may be its features already."""
        statistics: Params = {}
        if self.architecture.backbone and x.ndim > 2:
            x = self._run(params, "backbone", x)
        if self.architecture.details:
            x = backbones.with_details(params["details"], x)
        if self.own:
            x, statistics = self.own(params, self._encoder_reads().features(x), key, self.precision)
        return self._run(params, "encoder", x), statistics

    @nn.nowrap
    def encode(self, params: Params, x: Shaped[Array, "rows ..."]) -> Codes:
        """The codes of stored rows, outside training."""
        return self.forward(params, as_input(x), None)[0]

    @nn.nowrap
    def decode(self, params: Params, codes: Codes) -> Float[Array, "rows ..."]:
        return self._run(params, "decoder", *codes)

    @nn.nowrap
    def class_logits(self, params: Params, z: Float[Array, "*rows z"]) -> Float[Array, "*rows classes"]:
        return self._run(params, "class_head", z)

    @nn.nowrap
    def attribute_logits(self, params: Params, code: Float[Array, "*rows code"]) -> Float[Array, "*rows attributes"]:
        return self._run(params, "attribute_head", code)

    @nn.nowrap
    def group_logits(self, params: Params, codes: Codes) -> Float[Array, "rows attributes classes"]:
        """The sum of the two heads."""
        return self.attribute_logits(params, codes.code)[:, :, None] + self.class_logits(params, codes.z)[:, None]

    @nn.nowrap
    def fresh(self, key: Array, *parts: str) -> Params:
        """New weights for the encoder and the named parts. A backbone is None, for the stage to fill in."""
        z, code = jnp.zeros((1, self.architecture.z_size)), jnp.zeros((1, self.architecture.code_size))
        x = jnp.zeros((1, *self._encoder_reads().shape))
        before: Params = {"backbone": None} if self.architecture.backbone else {}
        if self.own:
            x, own = self.own.fresh(key, self._encoder_reads().features(x))
            before |= own
        inputs = {"encoder": (x,), "decoder": (z, code), "class_head": (z,), "attribute_head": (code,)}
        return before | {part: self.init(key, part, *inputs[part])["params"][part] for part in ("encoder", *parts)}

    @nn.nowrap
    def _encoder_reads(self) -> Encoding:
        kind = self.architecture.backbone
        return plain_numbers(backbones.feature_count(kind) + self.architecture.details) if kind else self.encoding

    @nn.nowrap
    def _run(self, params: Params, part: str, *inputs: Any) -> Any:
        precision = "float32" if part.endswith("head") else self.precision
        weights, inputs = jax.tree.map(lambda leaf: leaf.astype(precision), (params[part], inputs))
        function = functools.partial(self.apply, {"params": {part: weights}}, part)
        large = part in ("encoder", "decoder") and LAYERS[self.encoding.kind].has_large_maps(self.architecture)
        outputs = _in_pieces(function, inputs) if large else function(*inputs)
        return jax.tree.map(lambda leaf: leaf.astype(jnp.float32), outputs)

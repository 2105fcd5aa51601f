"""A trained classifier, and its self-contained folder on disk."""

import functools
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import flax.linen as nn
import jax
import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Float, Shaped

from asm_jax.data import encoding
from asm_jax.data.files.storage import replace_file
from asm_jax.data.sets import Groups, Rows
from asm_jax.errors import UserError
from asm_jax.models import compilation, own_encoder
from asm_jax.models.architecture import Architecture
from asm_jax.models.memory import Memory
from asm_jax.models.network import Codes, Network, Params
from asm_jax.models.own_encoder import OwnEncoder
from asm_jax.models.pretrained import features
from asm_jax.models.pretrained.backbones import Backbone
from asm_jax.models.pretrained.sentences import SentenceEncoder
from asm_jax.models.rowwise import map_rows

FORMAT_VERSION = 2
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
SENTENCES, SPARSE_AXES = "text_encoder", "sparse_axes"
HEADS = {"balanced": "class_head", "deployment": "deployment_head"}
"""The linear head for each assumption about how common the groups are."""
ENCODING_PARTS = ("backbone", "details", *own_encoder.PARTS, "encoder")


_encode = compilation.jit(Network.encode, static_argnums=0)


def encode_rows(network: Network, params: Params, rows: Rows | np.ndarray) -> Codes:
    used = {part: params[part] for part in ENCODING_PARTS if part in params}
    return map_rows(functools.partial(_encode, network, jax.device_put(used)), _shortcut(network, params, rows))


def _shortcut(network: Network, params: Params, rows: Rows | np.ndarray) -> Rows | np.ndarray:
    """The features of a data set's rows may be on disk already."""
    arch = network.architecture
    if not (arch.backbone and arch.frozen and isinstance(rows, Rows)):
        return rows
    return features.of_rows(Backbone(arch.backbone, arch.details > 0), params["backbone"], rows)


def _of_codes(network: Network, params: Params, codes: Codes) -> Float[Array, "rows classes"]:
    if "group_bias" in params:
        return jax.nn.softmax(network.group_logits(params, codes) + params["group_bias"][None], axis=(1, 2)).sum(1)
    return jax.nn.softmax(network.class_logits(params, codes.z))


def _probabilities(network: Network, params: Params, x: Shaped[Array, "rows ..."]) -> Float[Array, "rows classes"]:
    return _of_codes(network, params, network.encode(params, x))


_compiled_head = compilation.jit(_of_codes, static_argnums=0)
_compiled_probabilities = compilation.jit(_probabilities, static_argnums=0)


@dataclass(frozen=True)
class TrainedModel:
    network: Network
    params: Params
    groups: Groups
    oracle: bool = False
    input_columns: tuple[str, ...] = ()
    """The order of the columns that the estimator was fitted on, for arrays."""
    importance: dict[str, float] = field(default_factory=dict)
    """Of a table's columns. Models of format 1 have none."""
    sentences: SentenceEncoder | None = None
    """For columns of text."""
    sparse_axes: Float[np.ndarray, "columns size"] | None = None
    """What reduces a wide sparse matrix to a vector, if the estimator was fitted on one."""
    memory: Memory | None = None

    @classmethod
    def of(cls, network: Network, params: Params, groups: Groups, oracle: bool) -> Self:
        """Keep only the weights that prediction needs."""
        parts = *ENCODING_PARTS, *HEADS.values(), *(("attribute_head", "group_bias") if "group_bias" in params else ())
        return cls(network, {part: params[part] for part in parts if part in params}, groups, oracle)

    def transform(self, rows: Rows | np.ndarray) -> Float[np.ndarray, "rows z"]:
        return encode_rows(self.network, self.params, rows).z

    def probability_function(self, rates: str = "balanced") -> Callable[[np.ndarray], Array]:
        return functools.partial(_compiled_probabilities, self.network, jax.device_put(self._predicting(rates)))

    def _predicting(self, rates: str) -> Params:
        if rates not in HEADS:
            raise UserError(f"rates is {rates!r}; choose from {', '.join(HEADS)}.")
        if HEADS[rates] not in self.params:
            raise UserError(
                "This model has no estimate of the deployment set's rates: it needs likelihood balancing, "
                "with likelihood.pseudo_labels."
            )
        return {**self.params, "class_head": self.params[HEADS[rates]]}

    def probabilities(self, rows: Rows | np.ndarray, rates: str = "balanced") -> Float[np.ndarray, "rows classes"]:
        function = self._in_two_steps(rates)
        return map_rows(lambda x: function(x)[0], _shortcut(self.network, self.params, rows))

    def outputs(self, rows: Rows | np.ndarray) -> tuple[Float[np.ndarray, "rows classes"], Codes]:
        """The probabilities and the codes, from one pass."""
        return map_rows(self._in_two_steps("balanced"), _shortcut(self.network, self.params, rows))

    def _in_two_steps(self, rates: str) -> Callable[[np.ndarray], tuple[Array, Codes]]:
        """A fit has compiled the encoder already, so only the head is new."""
        params = jax.device_put(self._predicting(rates))
        encoder = {part: params.pop(part) for part in ENCODING_PARTS if part in params}

        def function(x: np.ndarray) -> tuple[Array, Codes]:
            return _compiled_head(self.network, params, codes := _encode(self.network, encoder, x)), codes

        return function

    def serving_artefact(self, rates: str = "balanced") -> bytes:
        """A serialised `jax.export` function from any number of encoded rows to probabilities."""
        inputs = self.network.encoding
        rows = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("rows"), *inputs.shape), inputs.dtype)
        function = jax.jit(
            compilation.in_float32(functools.partial(_probabilities, self.network, self._predicting(rates)))
        )
        return bytes(jax.export.export(function, platforms=("cpu", "cuda", "tpu"))(rows).serialize())

    def save(self, folder: Path) -> None:
        description = {
            "format_version": FORMAT_VERSION,
            "oracle": self.oracle,
            "input_columns": self.input_columns,
            "importance": self.importance,
            "groups": asdict(self.groups),
            "architecture": asdict(self.network.architecture),
            "encoding": encoding.to_json(self.network.encoding),
        }
        weights = {name: np.ascontiguousarray(value) for name, value in flatten_dict(self.params, sep="/").items()}
        if self.sparse_axes is not None:
            weights[SPARSE_AXES] = self.sparse_axes
        if self.memory:
            description["memory"] = self.memory.save(folder)
        if self.sentences:
            self.sentences.save(folder / SENTENCES)
        replace_file(folder / WEIGHTS, safetensors.numpy.save(weights))
        replace_file(folder / DESCRIPTION, json.dumps(description, indent=1).encode())

    @classmethod
    def load(cls, folder: Path, encoder: nn.Module | None = None) -> Self:
        """Open an exported model, or the one in a work directory. No file holds an encoder of the user's own."""
        if not (found := [place for place in (folder, folder / "model") if (place / DESCRIPTION).exists()]):
            raise UserError(f"Cannot open the model in {folder}: {_without_model(folder)}.")
        folder = found[0]
        try:
            saved = json.loads((folder / DESCRIPTION).read_bytes())
            if saved["format_version"] > FORMAT_VERSION:
                raise ValueError(f"its format version is {saved['format_version']}, so upgrade asm_jax")
            groups = Groups(**_with_tuples(saved["groups"]))
            architecture = Architecture(**_with_tuples(saved["architecture"]))
            network = Network(architecture, encoding.from_json(saved["encoding"]), *groups.shape)
            params = unflatten_dict(safetensors.numpy.load_file(folder / WEIGHTS), sep="/")
            memory = Memory.load(folder, saved["memory"]) if "memory" in saved else None
        except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
            raise UserError(f"Cannot open the model in {folder}: {error}") from error
        axes = params.pop(SPARSE_AXES, None)
        sentences = SentenceEncoder.of_folder(folder / SENTENCES) if network.encoding.texts else None
        if architecture.own_encoder or encoder is not None:
            network = _with_own_encoder(network, params, encoder, folder)
        columns, importance = tuple(saved["input_columns"]), saved.get("importance", {})
        return cls(network, params, groups, saved["oracle"], columns, importance, sentences, axes, memory)


def _without_model(folder: Path) -> str:
    if (folder / "run.json").exists():
        return "its run has not finished. The same train command resumes it"
    return "it is neither a work directory nor a model's folder" if folder.exists() else "there is no such folder"


def refuse_overwriting(folder: Path, also: Sequence[str] = ()) -> None:
    """Other programs name their files as a model does, so only a model's are replaced."""
    taken = [folder / name for name in (DESCRIPTION, WEIGHTS, SENTENCES, *also) if (folder / name).exists()]
    if taken and not (taken[0].name == DESCRIPTION and b'"input_columns"' in taken[0].read_bytes()):
        raise UserError(f"The model would overwrite {taken[0]}, which is not of an earlier one. Choose another folder.")


def _with_own_encoder(network: Network, params: Params, encoder: nn.Module | None, folder: Path) -> Network:
    if encoder is None:
        raise UserError(
            f"The model in {folder} was trained with an encoder of your own. Give the same module again: "
            "as encoder= to load, or by its config file as --config to the command."
        )

    def shapes(weights: Params) -> dict[Any, Any]:
        leaves = flatten_dict({part: weights.get(part, {}) for part in (*own_encoder.PARTS, "encoder")})
        return {path: leaf.shape for path, leaf in leaves.items()}

    network = network.clone(own=OwnEncoder(encoder))
    if not network.architecture.own_encoder or shapes(jax.eval_shape(network.fresh, jax.random.key(0))) != shapes(
        params
    ):
        raise UserError(f"The model in {folder} was not trained with this encoder: its weights do not fit.")
    return network


def _with_tuples(fields: dict) -> dict:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}

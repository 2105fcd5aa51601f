"""Pretrained image encoders, and their weights from the Hugging Face hub or a folder."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from jaxtyping import Array, Float

from asm_jax.data.files.downloads import model_file
from asm_jax.errors import UserError
from asm_jax.models.pretrained import dinov2, resnet, weights

KINDS: dict[str, Callable[..., Any]] = {
    "resnet18": functools.partial(resnet.ResNet, resnet.RESNET_18),
    "resnet50": functools.partial(resnet.ResNet, resnet.RESNET_50),
    "dinov2-small": dinov2.Dinov2,
}
HUB_NAMES = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "dinov2-small": "facebook/dinov2-small",
}
ADVICE = (
    f"For encoder.backbone, give one of {', '.join(KINDS)}, a name on the Hugging Face hub, or a folder with "
    "config.json and model.safetensors; or give none, for a small network that needs no download."
)
MEAN, DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
"""Of ImageNet's pixels."""
GRID = 5


class Backbone(nn.Module):
    """Pixels from 0 to 1 in; features out, standardised within each row so that one recipe suits every kind."""

    kind: str
    gives_maps: bool = False
    """Pooling forgets where things are. If set, middle layers on a coarse grid follow the pooled features."""

    @nn.compact
    def __call__(self, x: Float[Array, "rows size size channels"]) -> Float[Array, "rows features"]:
        mean, deviation = np.array([MEAN, DEVIATION], x.dtype)[:, None, None, None]
        pooled, maps = KINDS[self.kind](name="layers")((x - mean) / deviation)
        grids = (jax.lax.collapse(_on_grid(nn.standardize(h)), 1) for h in maps if self.gives_maps)
        return jnp.concatenate([nn.standardize(pooled), *grids], 1)


def _on_grid(h: Float[Array, "rows side side channels"]) -> Float[Array, "rows grid grid channels"]:
    """The mean over each square, with positions on a border shared by area."""
    side = h.shape[1]
    shares = np.eye(side, dtype=h.dtype).repeat(GRID, 0).reshape(GRID, side, side).mean(1)
    return jnp.einsum("ia,jb,rabc->rijc", shares, shares, h)


def with_details(details: dict[str, Any], x: Float[Array, "rows features"]) -> Float[Array, "rows fewer"]:
    """A backbone's pooled features, and the principal components of its maps."""
    pooled, maps = jnp.split(x, [x.shape[1] - len(details["kernel"])], 1)
    return jnp.concatenate([pooled, maps @ details["kernel"] + details["bias"][None]], 1)


def feature_count(kind: str) -> int:
    return KINDS[kind](parent=None).features


@functools.cache
def _file(name: str, file: str) -> Path:
    return model_file(name if Path(name).is_dir() else HUB_NAMES.get(name, name), file)


def _read(name: str, file: str, parse: Callable[[Path], Any]) -> Any:
    try:
        return parse(_file(name, file))
    except UserError as error:
        raise UserError(f"{error} {ADVICE}") from error
    except (OSError, ValueError, TypeError, safetensors.SafetensorError) as error:
        cause = str(error).strip().splitlines()[0]
        raise UserError(f"Cannot read {file} of encoder.backbone={name}: {cause} {ADVICE}") from error


def kind_of(name: str) -> str:
    if name in KINDS and not Path(name).is_dir():
        return name
    described = _read(name, "config.json", lambda path: dict(json.loads(path.read_bytes())))
    if (described.get("model_type"), described.get("hidden_size")) == ("dinov2", dinov2.WIDTH):
        return "dinov2-small"
    pixels = {"mean": MEAN, "std": DEVIATION} | (described.get("pretrained_cfg") or {})
    if described.get("architecture") in KINDS and (pixels["mean"], pixels["std"]) == (MEAN, DEVIATION):
        return described["architecture"]
    raise UserError(f"encoder.backbone={name} is not DINOv2-small, nor timm's ResNet-18 or ResNet-50 for ImageNet.")


@functools.lru_cache(maxsize=1)
def pretrained(name: str) -> dict[str, Any]:
    """The parameters of `Backbone`."""
    saved = _read(name, "model.safetensors", safetensors.numpy.load_file)
    pixels = jax.ShapeDtypeStruct((1, 56, 56, 3), np.float32)
    try:
        return {"layers": weights.converted(KINDS[kind_of(name)](), pixels, saved)}
    except (KeyError, ValueError) as error:
        raise UserError(f"The weights of encoder.backbone={name} do not fit its config.json: {error}") from error

"""Encoders and decoders for images. Pixels are floats from 0 to 1."""

import functools
import math
from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from asm_jax.data.kinds.images import ImageEncoding
from asm_jax.errors import UserError
from asm_jax.models.architecture import Architecture
from asm_jax.models.convolution import Conv, Downsample
from asm_jax.models.layers import KERNEL_INIT, MLP, Features, activate, dense, to_patches
from asm_jax.models.pretrained import dinov2, resnet

HIDDEN = 128
DECODER_WIDTH = 48


def fitted(arch: Architecture, encoding: ImageEncoding) -> Architecture:
    """Fill in the layers that the settings leave to the images' size, and refuse any that do not fit it."""
    size, compact = encoding.size, arch.design == "compact"
    if arch.backbone.startswith("dinov2") and size % dinov2.PATCH:
        raise UserError(
            f"DINOv2 needs an image size that is a multiple of {dinov2.PATCH}, not {size}. "
            "Set data.image_size if this data has it, or use a ResNet."
        )
    if arch.backbone or (arch.own_encoder and compact):
        return arch
    if not arch.widths:
        # Halve the patches' map until it is at most 8 wide, look across it once, and halve it again.
        halvings = max(math.ceil(math.log2(size / 32)), 0)
        arch = replace(arch, widths=(32, *[48] * halvings, 48, 64), strides=(4, *[2] * halvings, 1, 2))
    if compact and (len(arch.strides) != len(arch.widths) or max(arch.strides[1:], default=1) > 2):
        raise UserError(
            "encoder.strides needs a patch size, and then a 1 or 2 for each further entry of encoder.widths."
        )
    reduction = math.prod(arch.strides) if compact else 2 ** len(arch.widths)
    if size % reduction:
        raise UserError(f"The encoder shrinks images {reduction} times, which does not divide their size, {size}.")
    return arch


def encoder(arch: Architecture, encoding: ImageEncoding) -> nn.Module:
    return (CompactEncoder if arch.design == "compact" else PublishedEncoder)(arch, name="trunk")


def decoder(arch: Architecture, encoding: ImageEncoding) -> nn.Module:
    if arch.design == "compact":
        return CompactDecoder(arch, encoding)
    if arch.backbone:
        layout = resnet.RESNET_50 if arch.backbone == "resnet50" else resnet.RESNET_18
        return resnet.MirroredResNet(layout, encoding.size)
    return PublishedDecoder(arch, encoding)


def has_large_maps(arch: Architecture) -> bool:
    return arch.design == "published" and not (arch.backbone or arch.own_encoder)


class CompactEncoder(nn.Module):
    """A patch stem, a few convolutions and a dense layer."""

    architecture: Architecture

    @nn.compact
    def __call__(self, x: Float[Array, "rows size size channels"]) -> Features:
        arch = self.architecture
        patches = to_patches(x, arch.strides[0])
        if arch.colour_blind:
            # The stem sees each image's standardised brightness, while its colour weights start at zero and
            # are penalised. Unless colour pays for itself, shapes learned in one colour carry over to others.
            strongest = functools.reduce(jnp.maximum, jnp.split(x, x.shape[-1], -1))
            brightness = to_patches(nn.standardize(strongest, axis=(1, 2, 3), epsilon=1e-3), arch.strides[0])
            colour = nn.Dense(arch.widths[0], use_bias=False, kernel_init=nn.initializers.zeros, name="colour")
            h = dense(arch.widths[0])(brightness) + colour(patches)
        else:
            h = dense(arch.widths[0])(4 * patches - 2)
        h = activate(h, arch.activation)
        for width, stride in zip(arch.widths[1:], arch.strides[1:], strict=True):
            layer = nn.Conv(width, (3, 3), kernel_init=KERNEL_INIT) if stride == 1 else Downsample(width)
            h = activate(layer(h), arch.activation, arch.norm)
        h = MLP([HIDDEN], arch.activation, "layer")(jax.lax.collapse(h, 1))
        return Features(h, jnp.concatenate([h, average_colour(x, arch.strides[0])], -1) if arch.colour_blind else h)


def average_colour(x: Float[Array, "rows size size channels"], patch: int) -> Float[Array, "rows features"]:
    """A shortcut to the attribute code, so that colour need not pass through the layers that make z."""
    return nn.standardize(to_patches(x, patch).mean((1, 2)), epsilon=1e-4)


class CompactDecoder(nn.Module):
    """One hidden layer draws the picture, and the attribute code scales each of its values."""

    architecture: Architecture
    encoding: ImageEncoding

    @nn.compact
    def __call__(
        self, z: Float[Array, "rows z"], code: Float[Array, "rows code"]
    ) -> Float[Array, "rows size size channels"]:
        shape = self.encoding.shape
        h = MLP([DECODER_WIDTH], self.architecture.activation)(jnp.concatenate([z, code], -1))
        picture = nn.Dense(math.prod(shape), kernel_init=nn.initializers.zeros)(h)
        gain = 1 + nn.Dense(math.prod(shape), use_bias=False, kernel_init=nn.initializers.zeros)(code)
        return (picture * gain).reshape(len(z), *shape)


class PublishedEncoder(nn.Module):
    """Levels of a 3x3 convolution and a 4x4 convolution of stride 2."""

    architecture: Architecture

    @nn.compact
    def __call__(self, x: Float[Array, "rows size size channels"]) -> Features:
        arch = self.architecture
        for width in arch.widths:
            x = activate(Conv(width)(x), arch.activation, arch.norm)
            x = activate(Conv(width, 0.5)(x), arch.activation, arch.norm)
        h = jax.lax.collapse(x, 1)
        return Features(h, h)


class PublishedDecoder(nn.Module):
    """The mirror image of `PublishedEncoder`."""

    architecture: Architecture
    encoding: ImageEncoding

    @nn.compact
    def __call__(
        self, z: Float[Array, "rows z"], code: Float[Array, "rows code"]
    ) -> Float[Array, "rows size size channels"]:
        arch = self.architecture
        side = self.encoding.size // 2 ** len(arch.widths)
        shape = side, side, arch.widths[-1]
        h = dense(math.prod(shape))(jnp.concatenate([z, code], -1)).reshape(len(z), *shape)
        for level in reversed(range(len(arch.widths))):
            h = activate(Conv(arch.widths[level], 2)(h), arch.activation, arch.norm)
            if level:
                h = activate(Conv(arch.widths[level - 1])(h), arch.activation, arch.norm)
        return Conv(self.encoding.channels)(h)

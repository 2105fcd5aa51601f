"""ResNets (He et al., 2016), with layers named as in timm's weight files, and their mirror image."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from asm_jax.models.layers import KERNEL_INIT, activate, dense

PLANES = (64, 128, 256, 512)
REDUCTION = 32


class Layout(NamedTuple):
    blocks: tuple[int, ...]
    bottleneck: bool

    def block(self, planes: int) -> list[tuple[int, int]]:
        """The width and kernel size of each convolution."""
        return [(planes, 1), (planes, 3), (4 * planes, 1)] if self.bottleneck else [(planes, 3), (planes, 3)]

    @property
    def features(self) -> int:
        return self.block(PLANES[-1])[-1][0]


RESNET_18, RESNET_50 = Layout((2, 2, 2, 2), False), Layout((3, 4, 6, 3), True)


def _conv(width: int, kernel: int, stride: int = 1, name: str | None = None) -> nn.Conv:
    return nn.Conv(width, (kernel, kernel), stride, kernel // 2, use_bias=False, kernel_init=KERNEL_INIT, name=name)


class FixedNorm(nn.Module):
    """Batch norm with its statistics folded in, so that a row's code never depends on its bag."""

    @nn.compact
    def __call__(self, h: Float[Array, "rows height width channels"]) -> Float[Array, "rows height width channels"]:
        scale = self.param("scale", nn.initializers.ones, h.shape[-1:])
        bias = self.param("bias", nn.initializers.zeros, h.shape[-1:])
        return h * scale[None, None, None] + bias[None, None, None]


class ResNet(nn.Module):
    layout: Layout

    @property
    def features(self) -> int:
        return self.layout.features

    @nn.compact
    def __call__(self, x: Float[Array, "rows size size channels"]) -> tuple[Float[Array, "rows features"], list[Array]]:
        """The pooled features, and the maps of the two middle levels."""
        h = nn.relu(FixedNorm(name="bn1")(_conv(PLANES[0], 7, 2, "conv1")(x)))
        h, maps = nn.max_pool(h, (3, 3), (2, 2), ((1, 1), (1, 1))), []
        for level, (planes, blocks) in enumerate(zip(PLANES, self.layout.blocks, strict=True), 1):
            for block in range(blocks):
                h = self._block(h, f"layer{level}.{block}", planes, 2 if level > 1 and block == 0 else 1)
            maps.append(h)
        return h.mean((1, 2)), maps[1:3]

    def _block(
        self, x: Float[Array, "rows height width inputs"], name: str, planes: int, stride: int
    ) -> Float[Array, "rows h w outputs"]:
        h = x
        for number, (width, kernel) in enumerate(self.layout.block(planes), 1):
            first_3x3 = number == 1 + self.layout.bottleneck
            h = _conv(width, kernel, stride if first_3x3 else 1, f"{name}.conv{number}")(
                nn.relu(h) if number > 1 else h
            )
            h = FixedNorm(name=f"{name}.bn{number}")(h)
        if h.shape != x.shape:
            x = FixedNorm(name=f"{name}.downsample.1")(_conv(h.shape[-1], 1, stride, f"{name}.downsample.0")(x))
        return nn.relu(x + h)


class MirroredResNet(nn.Module):
    """The same blocks in reverse order, doubling the map where the encoder halves it."""

    layout: Layout
    size: int

    @nn.compact
    def __call__(self, z: Float[Array, "rows z"], code: Float[Array, "rows code"]) -> Float[Array, "rows size size 3"]:
        side = -(-self.size // REDUCTION)
        h = dense(side * side * self.layout.features)(jnp.concatenate([z, code], -1)).reshape(len(z), side, side, -1)
        for planes, blocks in zip((*PLANES[-2::-1], PLANES[0]), self.layout.blocks[::-1], strict=True):
            h = _doubled(h)
            for _ in range(blocks):
                shortcut = h
                for number, (width, kernel) in enumerate(self.layout.block(planes)):
                    h = _conv(width, kernel)(activate(h, "relu", "group") if number else h)
                shortcut = shortcut if shortcut.shape == h.shape else _conv(h.shape[-1], 1)(shortcut)
                h = activate(shortcut + h, "relu", "group")
        return nn.Conv(3, (3, 3), kernel_init=nn.initializers.zeros)(_doubled(h))[:, : self.size, : self.size]


def _doubled(h: Float[Array, "rows h w channels"]) -> Float[Array, "rows height width channels"]:
    return h.repeat(2, 1).repeat(2, 2)

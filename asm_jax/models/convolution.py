"""Convolutions. An accelerator runs its own; a CPU runs matrix products on the same weights, several times faster.

The choice is made when a program is lowered, so an exported one holds both.
"""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from asm_jax.models.layers import KERNEL_INIT

Maps = Float[Array, "rows _ _ _"]
Kernel = Float[Array, "size size inputs outputs"]
POSITIONS = (0, 1, 2), (0, 1, 2)
AXES = "NHWC", "HWIO", "NHWC"


def _native(h: Maps, kernel: Kernel, stride: int, margins: tuple[int, int]) -> Maps:
    return jax.lax.conv_general_dilated(h, kernel, (stride, stride), (margins, margins), dimension_numbers=AXES)


def _shifted(h: Maps, size: int, stride: int = 1) -> list[Maps]:
    """What each position of a kernel sees."""
    height, width = (side - size + 1 for side in h.shape[1:3])
    return [h[:, i : i + height : stride, j : j + width : stride] for i in range(size) for j in range(size)]


def _padded(h: Maps, margin: int) -> Maps:
    return jnp.pad(h, ((0, 0), (margin, margin), (margin, margin), (0, 0)))


def _windows(h: Maps, size: int, margin: int) -> Maps:
    return jnp.concatenate(_shifted(_padded(h, margin), size), -1)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def convolve(h: Maps, kernel: Kernel, margin: int) -> Maps:
    """Windows are copied on whichever side of the product has fewer channels."""
    size, _, inputs, outputs = kernel.shape
    if inputs <= outputs:
        return _windows(h, size, margin) @ kernel.reshape(-1, outputs)
    products = h @ kernel.transpose(2, 0, 1, 3).reshape(inputs, -1)
    parts = (_shifted(_padded(part, margin), size)[n] for n, part in enumerate(jnp.split(products, size**2, -1)))
    return functools.reduce(jnp.add, parts)


def _folded(h: Maps) -> Maps:
    """Each 2x2 block becomes one position. Joining slices is several times faster than a transpose."""
    rows, height, width, _ = h.shape
    pairs = h.reshape(rows, height // 2, 2, width // 2, -1)
    return jnp.concatenate([pairs[:, :, 0], pairs[:, :, 1]], -1)


def _unfolded(h: Maps) -> Maps:
    rows, height, width, _ = h.shape
    return jnp.stack(jnp.split(h, 2, -1), 2).reshape(rows, 2 * height, 2 * width, -1)


def _gradients(margin: int, given: tuple[Maps, Kernel], gradient: Maps) -> tuple[Maps, Kernel]:
    """Both are convolutions too. Derived automatically, they would be slow sums of padded arrays."""
    h, kernel = given
    size, _, inputs, outputs = kernel.shape
    opposite = size - 1 - margin
    if inputs <= outputs:
        of_kernel = jnp.tensordot(_windows(h, size, margin), gradient, POSITIONS).reshape(kernel.shape)
    else:
        mirrored = jnp.tensordot(h, _windows(gradient, size, opposite), POSITIONS).reshape(inputs, size, size, outputs)
        of_kernel = mirrored.transpose(1, 2, 0, 3)[::-1, ::-1]
    return convolve(gradient, kernel[::-1, ::-1].swapaxes(2, 3), opposite), of_kernel


convolve.defvjp(lambda h, kernel, margin: (convolve(h, kernel, margin), (h, kernel)), _gradients)


def _by_products(h: Maps, kernel: Kernel, scale: float) -> Maps:
    if scale < 1:
        return convolve(_folded(_padded(h, 1)), kernel, 0)
    h = convolve(h, kernel, 1)
    return _unfolded(h)[:, 1:-1, 1:-1] if scale > 1 else h


def _natively(h: Maps, kernel: Kernel, scale: float) -> Maps:
    inputs = h.shape[-1]
    if scale < 1:
        return _native(h, kernel.reshape(2, 2, 2, 2, inputs, -1).swapaxes(1, 2).reshape(4, 4, inputs, -1), 2, (1, 1))
    if scale > 1:
        whole = kernel.reshape(2, 2, inputs, 2, 2, -1)[:, :, :, ::-1, ::-1].transpose(0, 3, 1, 4, 2, 5)
        return jax.lax.conv_transpose(h, whole.reshape(4, 4, inputs, -1), (2, 2), "SAME", dimension_numbers=AXES)
    return _native(h, kernel, 1, (1, 1))


class Conv(nn.Module):
    """3x3 to keep the size; or 4x4 with stride 2 to halve or double it, stored as its 2x2 sub-pixel equivalent."""

    width: int
    scale: float = 1

    @nn.compact
    def __call__(self, h: Maps) -> Maps:
        size = 3 if self.scale == 1 else 2
        inputs, outputs = h.shape[-1] * (4 if self.scale < 1 else 1), self.width * (4 if self.scale > 1 else 1)
        h = jax.lax.platform_dependent(
            h,
            self.param("kernel", KERNEL_INIT, (size, size, inputs, outputs)),
            cpu=functools.partial(_by_products, scale=self.scale),
            default=functools.partial(_natively, scale=self.scale),
        )
        return h + self.param("bias", nn.initializers.zeros, (self.width,))[None, None, None]


def _halved_by_product(h: Maps, kernel: Float[Array, "window outputs"]) -> Maps:
    return jnp.concatenate(_shifted(jnp.pad(h, ((0, 0), (1, 0), (1, 0), (0, 0))), 3, 2), -1) @ kernel


def _halved_natively(h: Maps, kernel: Float[Array, "window outputs"]) -> Maps:
    return _native(h, kernel.reshape(3, 3, h.shape[-1], -1), 2, (1, 0))


class _Halving(nn.Module):
    width: int

    @nn.compact
    def __call__(self, h: Maps) -> Maps:
        kernel = self.param("kernel", KERNEL_INIT, (9 * h.shape[-1], self.width))
        h = jax.lax.platform_dependent(h, kernel, cpu=_halved_by_product, default=_halved_natively)
        return h + self.param("bias", nn.initializers.zeros, (self.width,))[None, None, None]


class Downsample(nn.Module):
    """A 3x3 convolution of stride 2 and padding 1, stored as a dense layer on its windows."""

    width: int

    @nn.compact
    def __call__(self, h: Maps) -> Maps:
        return _Halving(self.width, name="Dense_0")(h)

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import configured

from asm_jax.data.kinds.categories import CategoryColumn
from asm_jax.data.kinds.images import ImageEncoding
from asm_jax.data.kinds.numbers import NumberColumn
from asm_jax.data.kinds.tables import TableEncoding
from asm_jax.models.convolution import Conv, Downsample
from asm_jax.models.discriminator import ensemble
from asm_jax.models.network import Network, binarise

rng = np.random.default_rng(0)


def randomised(module, x):
    shapes = jax.eval_shape(module.init, jax.random.key(0), x)
    return jax.tree.map(lambda leaf: rng.standard_normal(leaf.shape, np.float32) / 2, shapes)


@pytest.mark.parametrize("pooling", ["gated", "dot_product", "instance"])
def test_a_verdict_ignores_the_order_of_its_bag_and_all_other_bags(pooling):
    module = ensemble(
        dict(members=2, pooling=pooling, row_widths=(8,), bag_widths=(8,), attention_size=4, activation="gelu")
    )
    z, order = rng.standard_normal((3, 7, 5), np.float32), rng.permutation(7)
    params, apply = randomised(module, z), jax.jit(module.apply)
    logits, weights = map(np.array, apply(params, z))
    logits = logits.squeeze(3)
    changed = z[:, order]
    changed[2] += 1
    again = np.array(apply(params, changed)[0]).squeeze(3)
    assert logits.shape == (2, 3, 7 if pooling == "instance" else 1)
    np.testing.assert_allclose(np.sort(again[:, :2]), np.sort(logits[:, :2]), atol=1e-4)
    np.testing.assert_allclose(weights.sum(-1), 1, atol=1e-5)
    assert not np.allclose(again[:, 2], logits[:, 2])
    assert not np.allclose(logits[0], logits[1])


def test_dot_product_attention_is_the_formula_of_the_paper():
    module = ensemble(
        dict(members=1, pooling="dot_product", row_widths=(), bag_widths=(), attention_size=4, activation="gelu")
    )
    h = rng.standard_normal((1, 6, 5), np.float32)
    params = randomised(module, h)
    query, key = jax.tree.map(lambda leaf: leaf[0], params["params"]["DotProductAttention_0"]).values()
    scores = np.exp((h[0] @ key["kernel"].T) @ (h[0] @ query["kernel"] + query["bias"]).mean(0) / 2)
    np.testing.assert_allclose(jax.jit(module.apply)(params, h)[1][0, 0, 0], scores / scores.sum(), rtol=1e-4)


def strided(x, kernel, stride):
    return jax.lax.conv_general_dilated(
        x, kernel, (stride,) * 2, [(1, 1)] * 2, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


@pytest.fixture(params=["cpu", "default"])
def each_form(request, monkeypatch):
    """The CPU's form of a layer, and that of accelerators, on whichever device is here."""
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *inputs, **forms: forms[request.param](*inputs))


def test_downsampling_is_a_strided_convolution(each_form):
    x = rng.standard_normal((2, 8, 8, 3), np.float32)
    params = randomised(Downsample(5), x)
    dense = params["params"]["Dense_0"]
    expected = np.array(strided(x, dense["kernel"].reshape(3, 3, 3, 5), 2)) + dense["bias"]
    np.testing.assert_allclose(jax.jit(Downsample(5).apply)(params, x), expected, atol=1e-4)


@pytest.mark.parametrize(("scale", "width"), [(1, 5), (1, 2), (0.5, 5), (2, 5)])
def test_the_published_convolutions_and_their_gradients_equal_xlas(scale, width, each_form):
    def reference(params, x):
        kernel, bias = params["params"]["kernel"], params["params"]["bias"][None, None, None]
        if scale == 2:
            whole = kernel.reshape(2, 2, 3, 2, 2, width)[:, :, :, ::-1, ::-1].transpose(0, 3, 1, 4, 2, 5)
            return jax.lax.conv_transpose(x, whole.reshape(4, 4, 3, width), (2, 2), "SAME") + bias
        if scale == 0.5:
            kernel = kernel.reshape(2, 2, 2, 2, 3, width).swapaxes(1, 2).reshape(4, 4, 3, width)
        return strided(x, kernel, round(1 / scale)) + bias

    def with_gradients(function):
        output, backward = jax.vjp(function, params, x)
        return jax.tree.leaves((output, backward(jnp.sin(output))))

    x = rng.standard_normal((2, 4, 6, 3), np.float32)
    params = randomised(Conv(width, scale), x)
    found, expected = jax.jit(lambda: (with_gradients(Conv(width, scale).apply), with_gradients(reference)))()
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-3)


def test_a_batch_that_passes_in_pieces_gives_each_row_its_own_code():
    encoding, settings = ImageEncoding(8), configured("cmnist:paper", {"encoder.widths": "4"}).encoder
    network = Network.of(settings, encoding, (2, 2))
    shapes = jax.eval_shape(lambda key: network.fresh(key), jax.random.key(0))
    params = jax.tree.map(lambda leaf: rng.standard_normal(leaf.shape, np.float32) / 4, shapes)
    x, encode = rng.random((48, 8, 8, 3), np.float32), jax.jit(network.encode)
    np.testing.assert_allclose(np.array(encode(params, x).z)[1:], encode(params, x[1:]).z, atol=1e-4)


def test_the_published_digit_model_has_its_published_size():
    encoding = ImageEncoding(32)
    network = Network.of(configured("cmnist:paper").encoder, encoding, (2, 2))
    shapes = jax.eval_shape(lambda key: network.fresh(key, "decoder"), jax.random.key(0))
    assert round(sum(leaf.size for leaf in jax.tree.leaves(shapes)) / 1e6, 2) == 1.02


def test_a_binarised_code_is_binary_and_passes_its_gradient():
    logits = jnp.array([-2.0, 0.5])
    assert binarise(logits).tolist() == [0, 1]
    soft = 1 / (1 + np.exp([2.0, -0.5]))
    np.testing.assert_allclose(jax.grad(lambda x: binarise(x).sum())(logits), soft * (1 - soft), rtol=1e-5)


def test_reconstruction_losses_by_hand():
    x, image = jnp.zeros((1, 2, 2, 3)), ImageEncoding(2)
    assert image.reconstruction(x + 0.5, x, "l1")[0] == 0.5
    assert image.reconstruction(x + 0.5, x, "l2")[0] == 0.25
    table = TableEncoding(
        (NumberColumn("n", 0, 1),), (CategoryColumn("c", ("a", "b")), CategoryColumn("d", tuple("xyz")))
    )
    output = jnp.array([[3.0, 0, 0, 0, 0, 0]] * 2)
    found = table.reconstruction(output, jnp.array([[1.0, 1, 2], [3, 0, -1]]), "l2")
    np.testing.assert_allclose(found, [(4 + np.log(2) + np.log(3)) / 3, np.log(2) / 3], rtol=1e-5)


def test_augmentation_moves_pixels_and_keeps_their_colours():
    x = rng.integers(256, size=(2, 8, 8, 3), dtype=np.uint8)
    noise = np.full((2, 7), 0.5, np.float32)
    noise[0, 6], noise[1, 4] = 0, 1
    moved = jax.jit(lambda *args: ImageEncoding(8).augment(*args, {"warp": 0.1, "shift": 0.25, "flip": True}))(x, noise)
    np.testing.assert_array_equal(moved[0], x[0, :, ::-1])
    np.testing.assert_array_equal(moved[1, :-2], x[1, 2:])

"""What accelerators are given, read from the lowered programs. With JAX_PLATFORMS=cuda,cpu, also what they compute."""

import hashlib
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import configured, finish, start

from asm_jax import SupportMatchingClassifier
from asm_jax.data.kinds.images import ImageEncoding
from asm_jax.data.sets import Groups, Rows
from asm_jax.models.network import Network
from asm_jax.models.pretrained import backbones, features
from asm_jax.models.trained import TrainedModel

DESIGNS = {
    "published": ("cmnist:paper", {"encoder.widths": "16,32"}, 4),
    "compact": ("cmnist", {"encoder.widths": "32,64", "encoder.strides": "2,2"}, 1),
}
"""A config, its changes, and the number of its encoder's convolutions."""
PIXELS = np.random.default_rng(0).integers(256, size=(32, 16, 16, 3), dtype=np.uint8)
needs_accelerator = pytest.mark.skipif(jax.default_backend() == "cpu", reason="needs an accelerator")


@pytest.fixture
def default_precision():
    """JAX as a user has it. On an accelerator, the suite asks for float32 everywhere."""
    with jax.default_matmul_precision(None):
        yield
        assert jax.config.jax_default_matmul_precision is None


def random_weights(initialise, *inputs):
    rng, shapes = np.random.default_rng(0), jax.eval_shape(initialise, jax.random.key(0), *inputs)
    return jax.tree.map(lambda leaf: rng.normal(0, (leaf.shape[-1] / leaf.size) ** 0.5, leaf.shape).astype("f"), shapes)


def random_model(design):
    network = Network.of(configured(*DESIGNS[design][:2]).encoder, ImageEncoding(16), (2, 2))
    params = random_weights(lambda key: network.fresh(key, "class_head"))
    return TrainedModel(network, params, Groups(("a", "b"), (0, 1)))


def products(program):
    return re.findall(r"stablehlo\.(?:dot_general|convolution).*", program)


@pytest.mark.parametrize("design", DESIGNS)
def test_accelerators_get_native_convolutions_and_the_cpu_matrix_products(design):
    model = random_model(design)
    gradient = jax.jit(jax.grad(lambda params, x: (model.network.encode(params, x).z ** 2).sum()))
    traced = gradient.trace(model.params, PIXELS[:2])
    found = {name: traced.lower(lowering_platforms=(name,)).as_text() for name in ("cpu", "cuda", "tpu")}
    assert "stablehlo.convolution" not in found["cpu"]
    for name in ("cuda", "tpu"):
        assert found[name].count("stablehlo.convolution") >= 3 * DESIGNS[design][2] - 1
        assert len(products(found[name])) <= len(products(found["cpu"]))


@pytest.mark.parametrize("design", DESIGNS)
def test_a_serving_file_holds_both_forms_in_float32(design, default_precision):
    model = random_model(design)
    served = jax.export.deserialize(bytearray(model.serving_artefact()))
    assert served.mlir_module().count("stablehlo.convolution") >= DESIGNS[design][2]
    assert all("HIGHEST" in line for line in products(served.mlir_module()))
    np.testing.assert_allclose(served.call(PIXELS), model.probabilities(PIXELS), atol=1e-5)


def test_every_product_of_a_fit_and_a_prediction_is_float32(tmp_path, default_precision):
    x = np.random.default_rng(0).standard_normal((300, 11))  # a width for which no other test has compiled
    jax.config.update("jax_dump_ir_to", str(tmp_path))
    try:
        model = SupportMatchingClassifier(settings={"steps": 25})
        model.fit(x, x[:, 0] > 0, attribute=x[:, 1] > 0, X_deployment=x[::-1] + 0.01).predict(x)
    finally:
        jax.config.update("jax_dump_ir_to", "")
    programs = [lines for path in tmp_path.glob("*.mlir") if (lines := products(path.read_text()))]
    assert len(programs) >= 3  # a step, a score and a prediction
    assert all("HIGHEST" in line for lines in programs for line in lines)


@needs_accelerator
@pytest.mark.parametrize("design", DESIGNS)
def test_an_accelerator_encodes_as_the_cpu_does(design, default_precision):
    model = random_model(design)
    with jax.default_device(jax.devices("cpu")[0]):
        expected = model.transform(PIXELS)
    assert np.linalg.norm(model.transform(PIXELS) - expected) < 1e-5 * np.linalg.norm(expected)  # TF32 gives 3e-4


@needs_accelerator
@pytest.mark.parametrize("kind", ["resnet18", "dinov2-small"])
def test_an_accelerator_gives_a_backbones_features_as_the_cpu_does(kind, default_precision):
    backbone, pixels = backbones.Backbone(kind), PIXELS[:4].repeat(7, 1).repeat(7, 2)
    weights = random_weights(backbone.init, pixels.astype("f"))["params"]
    with jax.default_device(jax.devices("cpu")[0]):
        expected = jax.jit(backbone.apply)({"params": weights}, pixels.astype("f") / 255)
    found = features.of_rows(backbone, weights, Rows.of(pixels))[:]
    assert np.linalg.norm(found - np.asarray(expected)) < 1e-5 * np.linalg.norm(expected)


def test_weights_are_hashed_once(monkeypatch):
    weights = {"layer": {"kernel": np.ones(3, np.float32)}}
    assert features.digest({"layer": {"kernel": np.zeros(3, np.float32)}}) != (first := features.digest(weights))
    assert first == hashlib.sha256(weights["layer"]["kernel"].tobytes()).hexdigest()[:32]
    monkeypatch.delattr(features, "hashlib")
    assert features.digest(jax.tree.map(lambda leaf: leaf, weights)) == first


def test_a_job_that_asked_for_a_gpu_and_has_none_fails():
    output = finish(start("digits", "w", {}, JAX_PLATFORMS="cuda,cpu", CUDA_VISIBLE_DEVICES=""), 2)
    assert re.search(r"^error: .*cuda", output, re.MULTILINE) and not Path("w").exists()


def test_two_processes_follow_the_first_whatever_the_second_computes():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        command = sys.executable, Path(__file__).with_name("disagreeing.py"), f"127.0.0.1:{probe.getsockname()[1]}"
    root = str(Path(__file__).parents[1])
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "GLOO_SOCKET_IFNAME": "lo"}
    environment["PYTHONPATH"] = os.pathsep.join([root, *filter(None, [os.environ.get("PYTHONPATH")])])
    options = {"env": environment, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    pair = [subprocess.Popen([*command, number], **options) for number in "01"]
    try:
        first, second = (re.findall(r"^stage .*", finish(process), re.MULTILINE) for process in pair)
    finally:
        pair[1].kill()
    assert first == second
    assert {line.split()[1] for line in first} >= {"erm", "matching", "student", "gdro", "jtt", "details"}

import shutil
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import configured, run, weights
from PIL import Image
from test_images import write_images

from asm_jax import SupportMatchingClassifier, predict
from asm_jax.data import sources
from asm_jax.data.files import downloads
from asm_jax.data.kinds.images import ImageEncoding
from asm_jax.errors import UserError
from asm_jax.models.network import Network
from asm_jax.models.pretrained import backbones, features

# The first four features of two rows, from timm 1.0.32 and transformers 5.27.1, standardised within each row.
REFERENCE = {
    "resnet18": [[-0.35465, -0.35465, 0.76475, -0.35465], [-0.36353, -0.36353, 1.54268, -0.36353]],
    "resnet50": [[0.12397, -0.25793, -0.25793, 0.49026], [0.06951, -0.21149, -0.21149, 0.28527]],
    "dinov2-small": [[0.68163, 0.24568, 1.01385, -0.30576], [0.63479, 0.02721, 1.25861, -0.27477]],
}


def downloaded(name):
    try:
        return [downloads.model_file(backbones.HUB_NAMES[name], file) for file in ("config.json", "model.safetensors")]
    except UserError:
        pytest.skip("the Hugging Face hub cannot be reached")


@pytest.fixture
def resnet_folder():
    Path("resnet").mkdir()
    for file in downloaded("resnet18"):
        shutil.copyfile(file, Path("resnet", Path(file).name))
    return str(Path("resnet").resolve())


@pytest.mark.parametrize("name", REFERENCE)
def test_features_equal_the_source_implementations(name):
    downloaded(name)
    x = np.random.default_rng(0).random((2, 112, 112, 3), np.float32)
    with jax.default_matmul_precision("highest"):
        found = jax.jit(backbones.Backbone(name).apply)({"params": backbones.pretrained(name)}, x)
    np.testing.assert_allclose(found[:, :4], REFERENCE[name], atol=1e-3)


@pytest.mark.parametrize("kind", ["dinov2-small", "resnet18"])
def test_a_backbone_can_be_exported_for_any_number_of_rows(kind):
    backbone, x = backbones.Backbone(kind), jax.ShapeDtypeStruct((1, 28, 28, 3), np.float32)
    params = jax.eval_shape(backbone.init, jax.random.key(0), x)
    rows = x.update(shape=jax.export.symbolic_shape("rows, 28, 28, 3"))
    assert jax.eval_shape(backbone.apply, params, rows).shape == (rows.shape[0], backbones.feature_count(kind))


def test_unfreezing_keeps_the_image_size_and_brings_back_augmentation():
    config = configured("nicopp", {"encoder.frozen": False})
    assert (config.data.image_size, config.augment.dropout) == (224, 0)
    assert config.augment.warp > 0
    with pytest.raises(UserError, match=r"needs an encoder\.backbone"):
        configured("pacs", {"encoder.backbone": ""})


def test_frozen_features_are_cached_and_the_model_needs_no_backbone_folder(resnet_folder, monkeypatch):
    settings = write_images(120) | {"encoder.backbone": resnet_folder, "data.image_size": 32}
    settings |= {"method": "erm", "steps": 50}
    run("images", "w", settings)
    with monkeypatch.context() as patch:
        patch.setattr(features, "chunks", lambda *_: map(pytest.fail, ["computed again"]))
        rows = sources.load(configured("images", settings)).problem.deployment.rows
        backbone = backbones.Backbone("resnet18", gives_maps=True)
        assert features.of_rows(backbone, backbones.pretrained(resnet_folder), rows)[:].shape == (120, 512 + 25 * 384)

    shutil.rmtree(resnet_folder)
    predict.main(["--model=w", "--input=deployment", "--output=out.csv"])
    from_cache = SupportMatchingClassifier.load("w").model_.probabilities(rows)
    np.testing.assert_allclose(pd.read_csv("out.csv").probability_flat, from_cache[:, 0], atol=1e-3)
    tall, green = np.arange(120) // 2 % 2, np.arange(120) % 2
    assert (from_cache.argmax(1) == tall)[green >= tall].mean() > 0.9  # in the labelled groups


def test_fine_tuning_moves_the_backbone_a_little(resnet_folder):
    settings = {"encoder.backbone": resnet_folder, "encoder.frozen": False, "data.image_size": 16}
    run("images", "w", write_images(40) | settings | {"method": "erm", "steps": 3, "held_out": 0, "bags.count": 1})
    before = backbones.pretrained(resnet_folder)["layers"]["conv1"]["kernel"]
    assert 0 < np.abs(weights("w")["backbone/layers/conv1/kernel"] - before).max() < 1e-3


def test_the_published_nicopp_decoder_mirrors_its_encoder():
    config = configured("nicopp:paper")
    encoding = ImageEncoding(224)
    network = Network.of(config.encoder, encoding, (6, 60))

    def round_trip(x):
        params = network.fresh(jax.random.key(0), "decoder")
        params["backbone"] = backbones.Backbone("resnet50").init(jax.random.key(0), x)["params"]
        codes = network.encode(params, x)
        return codes, network.decode(params, codes)

    (z, code), picture = jax.eval_shape(round_trip, jax.ShapeDtypeStruct((2, 224, 224, 3), np.float32))
    assert (z.shape, code.shape, picture.shape) == ((2, 125), (2, 3), (2, 224, 224, 3))


@pytest.mark.parametrize(
    ("config", "weights", "cause"),
    [
        (None, None, "Cannot read config.json"),
        ('{"architecture": "vgg16"}', None, "is not DINOv2-small"),
        ('{"architecture": "resnet18"}', b"cut short", "Cannot read model.safetensors"),
    ],
)
def test_a_bad_backbone_folder_is_named(tmp_path, config, weights, cause):
    for name, content in [("config.json", config and config.encode()), ("model.safetensors", weights)]:
        if content:
            Path(name).write_bytes(content)
    with pytest.raises(UserError, match=cause):
        backbones.kind_of(str(tmp_path)), backbones.pretrained(str(tmp_path))


def test_every_default_backbone_is_pinned():
    assert set(backbones.HUB_NAMES.values()) <= set(downloads.REVISIONS)


def test_a_name_that_cannot_be_downloaded_is_told_what_would_do():
    with pytest.raises(UserError, match=r"Could not download config\.json of no/such/folder: .* give one of resnet18"):
        backbones.kind_of("no/such/folder")


def test_photographs_get_a_pretrained_encoder_unless_tiny_or_told_otherwise():
    tiny = write_images(12)
    assert configured("images", tiny).encoder.backbone == ""
    for path in Path().rglob("*.png"):
        Image.open(path).resize((120, 90)).save(path)
    config = configured("images", tiny)
    assert (config.encoder.backbone, config.data.image_size, config.augment.warp) == ("dinov2-small", 140, 0)
    for asked in ({"encoder.backbone": "none"}, {"augment.flip": True}, {"data.image_size": 32}):
        config = configured("images", tiny | asked)
        assert (config.encoder.backbone, config.augment.warp) == ("", 0.08)


def test_details_tell_where_things_are_better_than_pooled_features():
    downloaded("resnet18")

    def spots(count, seed):
        rng, images = np.random.default_rng(seed), np.zeros((count, 96, 96, 3), np.uint8)
        left = rng.integers(2, size=count)
        for image, x, y in zip(images, 52 - 16 * left, rng.integers(30, 60, count), strict=True):
            image[y : y + 8, x : x + 8] = rng.integers(100, 256, 3)
        return images, left

    settings = {"encoder.backbone": "resnet18", "data.image_size": 96, "encoder.details": 8, "steps": 100}
    model = SupportMatchingClassifier("erm", settings=settings).fit(*spots(64, 0))
    model.save("model")
    assert SupportMatchingClassifier.load("model").score(*spots(32, 1)) > 0.95
    pixels, left = spots(32, 1)
    found = jax.jit(backbones.Backbone("resnet18", gives_maps=True).apply)(
        {"params": backbones.pretrained("resnet18")}, pixels / 255
    )
    pooled, details = np.split(np.asarray(backbones.with_details(model.model_.params["details"], found)), [512], 1)

    def apart(x):
        return np.linalg.norm(x[left == 1].mean(0) - x[left == 0].mean(0)) / np.linalg.norm(x.std(0))

    assert apart(details) > 1.3 * apart(pooled)


def test_without_a_network_the_error_names_both_ways_forward(monkeypatch):
    def offline(*_):
        raise UserError("Could not download.")

    monkeypatch.setattr(backbones, "_file", offline)
    backbones.pretrained.cache_clear()
    with pytest.raises(UserError, match=r"a folder with config\.json .* or give none"):
        SupportMatchingClassifier("erm").fit(np.zeros((4, 70, 70, 3)), [0, 1, 0, 1])

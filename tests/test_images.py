import os
from pathlib import Path

import numpy as np
import pandas as pd
import pillow_heif
import pytest
from helpers import configured
from PIL import Image

from asm_jax import SupportMatchingClassifier, predict
from asm_jax.data import sources
from asm_jax.data.files import pictures
from asm_jax.data.files.pictures import decode_all
from asm_jax.data.kinds.images import ImageEncoding
from asm_jax.errors import UserError


def stripe(label, attribute, rng, size=(16, 16)):
    """The class is a stripe's direction, and the attribute its colour."""
    pixels = rng.integers(40, size=(16, 16, 3), dtype=np.uint8)
    start = rng.integers(3, 10)
    pixels[start : start + 3, :, ["red", "green"].index(attribute)] = 255
    return Image.fromarray(pixels if label == "flat" else pixels.swapaxes(0, 1)).resize(size)


def write_images(count):
    rng, listed = np.random.default_rng(0), []
    for number in range(count):
        attribute, label = ["red", "green"][number % 2], ["flat", "tall"][number // 2 % 2]
        paths = [Path("deployment", f"{number:03}.{'png' if number % 3 else 'JPG'}")]
        if (attribute, label) != ("red", "tall"):
            paths.append(Path("labelled", attribute, label, paths[0].name))
            listed.append((paths[-1], label, attribute))
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
            stripe(label, attribute, rng, rng.integers(12, 17, 2).tolist()).save(path)
    pd.DataFrame(sorted(listed), columns=["path", "label", "attribute"]).to_csv("labelled.csv", index=False)
    return {"data.labelled": "labelled", "data.deployment": "deployment"}


def test_every_kind_of_file_gives_the_upright_picture():
    grey = np.zeros((16, 16), np.uint8)
    grey[:8], grey[8:, :8] = 255, 100
    upright, exif = Image.fromarray(grey), Image.Exif()
    exif[0x0112] = 6
    upright.rotate(90).save("turned.png", exif=exif)
    upright.save("grey.png")
    upright.convert("P").save("palette.gif")
    upright.convert("CMYK").save("cmyk.tif")
    Image.fromarray(grey.astype(np.uint16) * 257).save("deep.png")
    Image.fromarray(grey.astype(np.uint16) * 257).save("deep.pgm")
    Image.fromarray(np.dstack([0 * grey] * 3 + [255 - grey])).save("clear.png")
    names = [path.name for path in Path().iterdir()]
    for name, image in zip(
        names, decode_all(names, lambda name: Path(name).read_bytes(), ImageEncoding(16)), strict=True
    ):
        np.testing.assert_array_equal(image, np.dstack([grey] * 3), err_msg=name)


def test_arrays_give_the_same_pixels_in_any_usual_range():
    pixels, encoding = np.random.default_rng(0).integers(256, size=(3, 20, 24, 3), dtype=np.uint8), ImageEncoding(16)

    def fitted(images):
        return pictures.fit_array(pictures.checked_array(images, "X"), encoding)

    for same in (pixels / 255, pixels.astype(np.float32), pixels.astype(int), pixels.astype(np.uint16) * 257):
        np.testing.assert_array_equal(fitted(same), fitted(pixels))
    with pytest.raises(UserError, match="give them from 0 to 255"):
        fitted(pixels / 127 - 1)


def test_folders_and_a_list_of_paths_agree_and_faults_are_named():
    settings = write_images(12)
    Path("labelled/.DS_Store").touch()
    for name in ("notes.txt", "clip.MOV", "edits.AAE", "LICENSE", "001.png:Zone.Identifier"):
        Path("deployment", name).write_text("[not an image]")
    Path("deployment/002.png").rename("deployment/002")
    folders, table = (
        sources.load(configured("images", settings | more)) for more in ({}, {"data.labelled": "labelled.csv"})
    )
    first, second = folders.problem.labelled, table.problem.labelled
    np.testing.assert_equal(
        (first.rows[:], first.classes, first.attributes), (second.rows[:], second.classes, second.attributes)
    )
    assert len(folders.problem.deployment) == 12
    assert folders.problem.groups.name(int(folders.problem.missing.argmax())) == "red:tall"
    assert "5 of the files in deployment are not images" in folders.notices[0]
    Path("deployment/001.png").write_bytes(Path("deployment/001.png").read_bytes()[:200])
    with pytest.raises(UserError, match=r"Cannot read the image 001\.png"):
        sources.load(configured("images", settings))
    Path("labelled/red/stray.png").touch()
    with pytest.raises(UserError, match=r"stray\.png is not in an <attribute>/<class>/ folder"):
        sources.load(configured("images", settings))


def test_a_phone_photograph_is_read():
    pillow_heif.from_pillow(Image.new("RGB", (32, 32), (200, 40, 90))).save("phone.HEIC", quality=100)
    pixels = decode_all(["phone.HEIC"], lambda name: Path(name).read_bytes(), ImageEncoding(16))
    np.testing.assert_allclose(pixels.mean((0, 1, 2)), (200, 40, 90), atol=4)


@pytest.mark.parametrize(("kind", "white"), [(np.uint16, 4095), (np.uint16, 1023), (np.uint8, 1)])
def test_pixels_are_scaled_by_the_range_of_the_data_which_the_model_keeps(kind, white):
    settings = write_images(40)
    masks = []
    for path in sorted(Path().rglob("0*.*")):
        masks.append(np.asarray(Image.open(path).resize((16, 16))).max(2) > 128)
        path.unlink()
        Image.fromarray(masks[-1].astype(kind) * white).save(path.with_suffix(".png"))
    problem = sources.load(configured("images", settings)).problem
    np.testing.assert_array_equal(problem.deployment.rows[:][..., 0], 255 * np.array(masks[:40]))

    images = np.array(masks[:40]).astype(kind) * white
    model = SupportMatchingClassifier("erm", settings={"steps": 2}).fit(images, np.arange(40) // 2 % 2)
    model.save("model")
    predict.main(["--model=model", "--input=deployment", "--output=out.csv"])
    np.testing.assert_allclose(pd.read_csv("out.csv").iloc[:, 1:3], model.predict_proba(images), atol=1e-6)
    if white > 1:
        with pytest.raises(UserError, match=f"reach 65535, but white was {white}"):
            model.predict(images // white * 65535)


@pytest.mark.parametrize("black", [29_800, -1000])
def test_a_deep_range_need_not_begin_at_zero(black):
    pattern = np.eye(16, dtype=np.int32)
    Image.fromarray(black + 1600 * pattern).save("scan.tif")
    read = {"scan.tif": Path("scan.tif").read_bytes()}.get
    encoding, _ = pictures.ranged(ImageEncoding(16), pictures.file_peaks(["scan.tif"], read))
    np.testing.assert_array_equal(decode_all(["scan.tif"], read, encoding)[0, ..., 0], 255 * pattern)


@pytest.mark.parametrize("outer", ["train", "birds"])
def test_a_folder_one_level_too_high_shows_its_layout(outer):
    settings = write_images(12)
    Path("outer").mkdir()
    Path("labelled").rename(f"outer/{outer}")
    with pytest.raises(UserError, match=f"a level more .* {outer}/green/flat/, {outer}/green/tall/"):
        sources.load(configured("images", settings | {"data.labelled": "outer"}))


@pytest.mark.parametrize("kept", [0, 50, 500])
def test_a_truncated_cache_file_is_rebuilt(kept):
    settings = write_images(12)
    rows = sources.load(configured("images", settings)).problem.deployment.rows
    expected = rows[:]
    os.truncate(rows.source.filename, kept)
    np.testing.assert_array_equal(sources.load(configured("images", settings)).problem.deployment.rows[:], expected)

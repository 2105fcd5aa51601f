from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import configured
from PIL import Image

from asm_jax.data import sources
from asm_jax.data.encoding import ImageEncoding
from asm_jax.data.files.image_cache import decode_all
from asm_jax.data.own import arrays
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
            paths.append(Path("labelled", attribute, label, f"{number:03}.png"))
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
    Image.fromarray(np.dstack([0 * grey] * 3 + [255 - grey])).save("clear.png")
    names = [path.name for path in Path().iterdir()]
    for name, image in zip(
        names, decode_all(names, lambda name: Path(name).read_bytes(), ImageEncoding(16)), strict=True
    ):
        np.testing.assert_array_equal(image, np.dstack([grey] * 3), err_msg=name)


def test_arrays_give_the_same_pixels_in_any_usual_range():
    pixels, encoding = np.random.default_rng(0).integers(256, size=(3, 20, 24, 3), dtype=np.uint8), ImageEncoding(16)
    for same in (pixels / 255, pixels.astype(np.float32), pixels.astype(int)):
        np.testing.assert_array_equal(arrays.fit_images(same, encoding, "X"), arrays.fit_images(pixels, encoding, "X"))
    with pytest.raises(UserError, match="give them from 0 to 255"):
        arrays.fit_images(pixels / 127 - 1, encoding, "X")


def test_folders_and_a_list_of_paths_agree_and_faults_are_named():
    settings = write_images(12)
    Path("labelled/.DS_Store").touch()
    Path("deployment/notes.txt").touch()
    folders, table = (
        sources.load(configured("images", settings | more)) for more in ({}, {"data.labelled": "labelled.csv"})
    )
    first, second = folders.problem.labelled, table.problem.labelled
    np.testing.assert_equal(
        (first.rows[:], first.classes, first.attributes), (second.rows[:], second.classes, second.attributes)
    )
    assert folders.problem.groups.name(int(folders.problem.missing.argmax())) == "red:tall"
    assert "1 of the files in deployment are not images" in folders.notices[0]
    Path("deployment/001.png").write_bytes(Path("deployment/001.png").read_bytes()[:200])
    with pytest.raises(UserError, match=r"Cannot read the image 001\.png"):
        sources.load(configured("images", settings))
    Path("labelled/red/stray.png").touch()
    with pytest.raises(UserError, match=r"stray\.png is not in an <attribute>/<class>/ folder"):
        sources.load(configured("images", settings))

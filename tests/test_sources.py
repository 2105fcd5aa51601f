import functools
import hashlib
import http.server
import io
import shutil
import threading
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import configured, run
from PIL import Image

from asm_jax.data import sources
from asm_jax.data.files.downloads import fetch
from asm_jax.errors import UserError


def load(name, root, **data):
    return sources.load(configured(name, {f"data.{key}": value for key, value in {"root": str(root), **data}.items()}))


@pytest.fixture
def served(tmp_path):
    folder = tmp_path / "served"
    folder.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_download_is_checked_and_a_bad_one_is_not_kept(served, tmp_path, capsys):
    folder, url = served
    (folder / "a").write_bytes(b"right")
    checksum = "sha256:" + hashlib.sha256(b"right").hexdigest()
    assert fetch(tmp_path / "good", url, {"a": checksum})[0].read_bytes() == b"right"
    assert "100%" in capsys.readouterr().err
    (folder / "a").write_bytes(b"wrong")
    for name, cause in [("a", "does not match"), ("b", "404")]:
        with pytest.raises(UserError, match=f"(?s){cause}.*Put {name} in"):
            fetch(tmp_path / "bad", url, {name: checksum})
    assert not list((tmp_path / "bad").iterdir())


def test_adult_is_downloaded_and_split_as_in_the_paper(served, real_data, tmp_path):
    shutil.copytree(real_data / "adult", served[0], dirs_exist_ok=True)
    dataset = load("adult", tmp_path, mirror=served[1], missing="")
    assert len(dataset.problem.labelled) == len(dataset.hidden) == round(0.4 * 45222)
    assert np.ptp(dataset.problem.groups.count(dataset.test)) == 0
    assert not {"sex", "income"} & set(dataset.problem.encoding.columns)
    parts = [rows.rows.index for rows in (dataset.problem.labelled, dataset.hidden, dataset.test)]
    assert len(np.unique(np.concatenate(parts))) == sum(map(len, parts))


def test_coloured_mnist_is_thinned_and_painted_as_published(real_data):
    dataset = load("cmnist", real_data)
    groups, labelled = dataset.problem.groups, dataset.problem.labelled
    a_group = (5958 + 5842) / 4
    np.testing.assert_allclose(groups.count(labelled) / (a_group / 3), [[1, 0], [0.3, 1]], atol=0.08)
    np.testing.assert_allclose(groups.count(dataset.hidden) / (a_group * 2 / 3), [[0.7, 0.2], [0.4, 1]], atol=0.05)
    assert len(dataset.test) == 1032 + 982
    purple = labelled.rows.take(np.flatnonzero(labelled.attributes == 0)[:20])
    assert purple.shape[1:] == (32, 32, 3)
    assert np.unique(purple.reshape(-1, 3), axis=0).tolist() == [[0, 0, 0], [255, 0, 255]]


def test_a_cut_idx_file_is_named(generated_data, tmp_path):
    shutil.copytree(generated_data / "mnist", tmp_path / "mnist", copy_function=shutil.copyfile)
    path = tmp_path / "mnist" / "train-images-idx3-ubyte.gz"
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(UserError, match=r"train-images-idx3-ubyte\.gz is not a whole"):
        load("cmnist", tmp_path)


def test_acs_reads_the_same_in_the_surveys_own_codes(real_data, tmp_path):
    table = pd.read_csv(real_data / "acs" / "ma_2018.csv.gz")
    table["ESR"] = np.where(table.ESR == 1, 1, np.arange(len(table)) % 5 + 2)
    (tmp_path / "acs").mkdir()
    table.assign(MIL=table.MIL.replace(0, np.nan), PWGTP=5).rename(columns={"RELP": "RELSHIPP"}).to_csv(
        "acs/psam_p25.csv"
    )
    binary, coded = load("acs", real_data), load("acs", tmp_path)
    np.testing.assert_equal((coded.test.rows[:], coded.test.classes), (binary.test.rows[:], binary.test.classes))
    assert binary.problem.missing.tolist() == [[False, True], [False, False]]
    assert "DIS" not in binary.problem.encoding.columns


def small_celeba(folder, count=60):
    """Each face is one grey level, which is its number times four."""
    folder.mkdir(parents=True)
    lines = [str(count), "Bald Male Smiling "]
    with zipfile.ZipFile(folder / "img_align_celeba.zip", "w") as archive:
        for number in range(count):
            file = io.BytesIO()
            Image.new("RGB", (178, 218), (4 * number,) * 3).save(file, "jpeg")
            archive.writestr(f"img_align_celeba/{number:06}.jpg", file.getvalue())
            lines.append(f"{number:06}.jpg -1 {number % 2 * 2 - 1:2} {number // 2 % 2 * 2 - 1:2}")
    (folder / "list_attr_celeba.txt").write_text("\r\n".join(lines) + "\r\n")


def test_celeba_reads_the_same_zipped_or_unpacked_and_is_decoded_once(tmp_path):
    small_celeba(tmp_path / "celeba")
    zipped = load("celeba", tmp_path).hidden
    assert isinstance(zipped.rows.source, np.memmap)
    number = np.rint(zipped.rows[:].mean((1, 2, 3)) / 4).astype(int)
    np.testing.assert_equal((zipped.attributes, zipped.classes), (number % 2, number // 2 % 2))
    written = Path(zipped.rows.source.filename).stat().st_mtime_ns
    assert Path(load("celeba", tmp_path).hidden.rows.source.filename).stat().st_mtime_ns == written

    shutil.unpack_archive("celeba/img_align_celeba.zip", "celeba")
    np.testing.assert_equal(load("celeba", tmp_path).hidden.rows[:], zipped.rows[:])
    Path("celeba/img_align_celeba/000007.jpg").write_bytes(b"no longer an image")
    with pytest.raises(UserError, match=r"000007\.jpg: it is damaged"):
        load("celeba", tmp_path)


def test_the_published_image_model_trains_and_exports(tmp_path):
    small_celeba(tmp_path / "celeba")
    small = {
        "encoder.widths": "4,8",
        "data.image_size": 16,
        "bags.count": 2,
        "encoder.binarise": True,
        "loss.pixels": "l1",
    }
    found = run("celeba:paper", "w", {"data.root": tmp_path, "steps": 2, **small})
    assert [(stage["stage"], stage["rule"]) for stage in found["selection"]] == [("matching", "last step")]
    assert Path("w/model/weights.safetensors").exists()
    assert "data:image" not in Path("w/report.html").read_text()

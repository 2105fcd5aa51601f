import gzip
import io
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds
from helpers import configured, people, run, table_settings
from PIL import Image

from asm_jax.data import sources
from asm_jax.data.benchmarks.mnist import read_idx
from asm_jax.errors import UserError


def prepare(folder, features, **splits):
    """Write a data set as TFDS does, in several shards."""
    Path(folder).mkdir(parents=True)
    identity = tfds.core.DatasetIdentity("sample", tfds.core.Version("1.0.0"), str(folder), "tests")
    info = tfds.core.DatasetInfo(builder=identity, features=tfds.features.FeaturesDict(features))
    writer = tfds.core.SequentialWriter(info, 700, file_format="array_record")
    writer.initialize_splits(list(splits))
    writer.add_examples(splits)
    writer.close_all()
    return str(folder)


def png(pixels):
    """TFDS needs TensorFlow to encode an array, but not to store a file."""
    Image.fromarray(pixels).save(file := io.BytesIO(), "png")
    return file.getvalue()


def load(name, **data):
    return sources.load(configured(name, {f"data.{key}": value for key, value in data.items()}))


def assert_same_sets(first, second):
    for one, other in [(first.problem.labelled, second.problem.labelled), (first.test, second.test)]:
        assert len(one)
        np.testing.assert_equal(*((rows.rows[:], rows.classes, rows.attributes) for rows in (one, other)))
    np.testing.assert_equal(first.problem.deployment.rows[:], second.problem.deployment.rows[:])


def test_mnist_records_give_the_same_problem_as_its_idx_files(real_data, tmp_path):
    splits = {}
    Path("mnist").mkdir()
    for split, prefix in [("train", "train"), ("test", "t10k")]:
        arrays = []
        for kind, axes in [("images", 3), ("labels", 1)]:
            name = f"mnist/{prefix}-{kind}-idx{axes}-ubyte.gz"
            arrays.append(array := read_idx(real_data / name, axes)[:750])
            header = bytes([0, 0, 8, axes]) + np.array(array.shape, ">u4").tobytes()
            Path(name).write_bytes(gzip.compress(header + array.tobytes()))
        splits[split] = [{"image": png(grey), "label": digit} for grey, digit in zip(*arrays, strict=True)]
    features = {"image": tfds.features.Image(shape=(28, 28, 1)), "label": tfds.features.ClassLabel(num_classes=10)}
    assert_same_sets(load("cmnist", tfds=prepare("records", features, **splits)), load("cmnist", root=str(tmp_path)))
    assert "tensorflow" not in sys.modules


@pytest.fixture
def faces():
    """Each face is one grey level, which is its number times four."""
    features = {
        "image": tfds.features.Image(shape=(22, 18, 3)),
        "attributes": {"Male": np.bool_, "Smiling": np.bool_},
        "packed": tfds.features.Tensor(shape=(), dtype=np.float32, encoding="bytes"),
        "landmarks": tfds.features.Tensor(shape=(2,), dtype=np.int64),
    }
    records = [
        {
            "image": png(np.full((22, 18, 3), 4 * number, np.uint8)),
            "attributes": {"Male": bool(number % 2), "Smiling": bool(number // 2 % 2)},
            "packed": np.float32(1.5),
            "landmarks": [1, 2],
        }
        for number in range(60)
    ]
    return prepare("faces", features, train=records[:40], test=records[40:])


FACES = {"label": "attributes/Smiling", "attribute": "attributes/Male"}
FACES |= {"labelled": "train[:50%]", "deployment": "train[50%:]", "test": "test"}


def test_images_keep_their_nested_labels(faces):
    as_celeba, as_own = load("celeba", tfds=faces), load("images", tfds=faces, **FACES)
    assert load("images", tfds=faces, missing="False:True", **FACES).problem.missing[0, 1]
    assert (len(as_celeba.test), len(as_own.test)) == (12, 20)
    for rows in (as_celeba.hidden, as_own.problem.labelled, as_own.test):
        number = np.rint(rows.rows[:].mean((1, 2, 3)) / 4).astype(int)
        np.testing.assert_equal((rows.attributes, rows.classes), (number % 2, number // 2 % 2))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"test": "train[40%:]"}, r"data\.labelled=.* and data\.test=.* share records"),
        ({"test": "validation"}, "validation"),
        ({"test": "test[:0]"}, r"test\[:0\]"),
        ({"test": "test[10:5]"}, r"test\[10:5\]"),
        ({"attribute": "attributes/Smiling"}, "both the label and the attribute"),
        ({"label": "Smiling"}, "The nearest is 'attributes/Smiling'"),
        ({"tfds": "."}, "Cannot open the split"),
        ({"tfds": "never_prepared"}, "Cannot open the split"),
    ],
)
def test_bad_choices_are_named(faces, change, cause):
    with pytest.raises(UserError, match=cause):
        load("images", **{"tfds": faces, **FACES, **change})


def test_a_cut_shard_is_named(faces):
    shard = next(Path(faces).glob("*test.array_record*"))
    shard.write_bytes(shard.read_bytes()[:1000])
    with pytest.raises(UserError, match="Cannot read the split test"):
        load("images", tfds=faces, **FACES)


def test_a_table_of_records_reads_like_its_csv_and_trains(tmp_path):
    features = {"noise": np.float64, "size": np.float32, "tone": np.float32, "town": tfds.features.Text()}
    features |= {"sex": tfds.features.Text(), "income": tfds.features.ClassLabel(names=["low", "high"])}
    tables = {name: people(800, seed)[list(features)] for seed, name in enumerate(["labelled", "deployment", "test"])}
    records = prepare("people", features, **{name: table.to_dict("records") for name, table in tables.items()})
    files = table_settings(tmp_path, **tables)
    settings = files | {f"data.{name}": name for name in tables} | {"data.tfds": records}
    from_records, from_files = (sources.load(configured("table", given)) for given in (settings, files))
    assert from_records.problem.groups == from_files.problem.groups
    assert sorted(from_records.problem.encoding.columns) == sorted(from_files.problem.encoding.columns)
    np.testing.assert_allclose(np.sort(from_records.test.rows[:]), np.sort(from_files.test.rows[:]), atol=1e-5)
    assert run("table", "w", settings | {"method": "erm", "steps": 100})["test"]["worst_group_accuracy"] > 0.8

import io
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import configured
from PIL import Image

from asm_jax.balancing.oracle import confused
from asm_jax.core.bags import Membership
from asm_jax.data import sources
from asm_jax.data.benchmarks import nicopp, pacs
from asm_jax.errors import UserError
from asm_jax.training.sampling import BagSampler


def picture(red, green):
    Image.new("RGB", (4, 4), (red, green, 0)).save(file := io.BytesIO(), "png")
    return file.getvalue()


def load(name, root, **data):
    settings = {"root": str(root), "image_size": 2, **data}
    return sources.load(configured(name, {f"data.{key}": value for key, value in settings.items()}))


def test_nicopp_is_split_as_in_the_paper_and_its_bags_are_balanced_in_expectation(tmp_path):
    sizes = np.full((6, 60), 3)
    sizes[np.arange(60) % 6, np.arange(60)] = 77
    sizes[1, 0], sizes[2, 0] = 75, 76
    for (context, label), size in np.ndenumerate(sizes):
        folder = Path("nicopp", nicopp.IMAGES, nicopp.CONTEXTS[context], f"object {label:02}")
        folder.mkdir(parents=True)
        content = picture(context, label)
        for number in range(size):
            (folder / f"{number}.png").write_bytes(content)

    dataset = load("nicopp", tmp_path)
    problem, count = dataset.problem, dataset.problem.groups.count
    np.testing.assert_equal(problem.missing, sizes <= 75)
    np.testing.assert_equal(count(problem.labelled), np.maximum(sizes - 75, 0))
    np.testing.assert_equal(count(dataset.hidden), np.minimum(sizes, 75) // 3)
    np.testing.assert_equal(count(dataset.test), np.minimum(sizes, 75) // 3 * 2)
    np.testing.assert_equal(dataset.test.rows[:][:, 0, 0, :2].T, [dataset.test.attributes, dataset.test.classes])

    membership = Membership.hard(problem.groups.of(dataset.hidden), 360)
    sampler = BagSampler(problem, 60, problem.groups.possible, membership, by_group=True)
    labelled, deployment = sampler.both(np.random.default_rng(0), 3000)
    assert (np.sort(problem.labelled.classes[labelled.row]) == np.arange(60)).all()
    np.testing.assert_allclose(np.bincount(membership.likeliest[deployment.row].ravel()), 500, rtol=0.2)


def test_pacs_reads_the_same_zipped_or_unpacked_and_refuses_a_second_copy(tmp_path):
    Path("pacs").mkdir()
    with zipfile.ZipFile("pacs/pacs.zip", "w") as archive:
        for domain, label, number in np.ndindex(4, 2, 10):
            name = f"kfold/{pacs.DOMAINS[domain]}/{['dog', 'horse'][label]}/{number}.png"
            archive.writestr(name, picture(domain, number))
            archive.writestr(f"__MACOSX/{name}", b"not an image")
        archive.extractall("unpacked/pacs")
    Path("unpacked/pacs/kfold/photo/dog").rename("dogs")
    Path("unpacked/pacs/kfold/photo/dog").symlink_to(tmp_path / "dogs")
    zipped, unpacked = (load("pacs", root, missing="sketch:dog") for root in (tmp_path, tmp_path / "unpacked"))
    assert len(zipped.test) == 16
    assert zipped.problem.missing[3, 0]
    np.testing.assert_equal(*((data.test.rows[:], data.test.classes) for data in (zipped, unpacked)))

    Path("unpacked/pacs/photo/dog").mkdir(parents=True)
    Path("unpacked/pacs/photo/dog/0.png").write_bytes(picture(0, 0))
    with pytest.raises(UserError, match="the same image twice"):
        load("pacs", tmp_path / "unpacked", missing="")


def test_label_noise_moves_its_share_of_rows_to_groups_that_look_alike():
    groups = np.repeat([0, 1, 3], 1000)
    features = np.array([[1, 0.1], [1, -0.1], [0, 0], [0, 1]])[groups]
    noisy = confused(groups, features, 0.4, np.random.default_rng(0))
    assert (noisy != groups).sum() == 1200
    assert set(noisy) == {0, 1, 3}
    assert np.mean(noisy[(groups == 0) & (noisy != 0)] == 1) > 0.99

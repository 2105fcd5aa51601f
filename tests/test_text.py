"""Free text, vectors and sparse matrices."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers import QUICK, configured, people, run, table_settings, without_rich_women
from hypothesis import given
from hypothesis import strategies as st

from asm_jax import SupportMatchingClassifier, experiment, predict
from asm_jax.data.files import downloads
from asm_jax.data.files.table import from_values
from asm_jax.data.kinds import text
from asm_jax.errors import UserError
from asm_jax.models.pretrained import embedding_cache, sentences

DEFAULT = "sentence-transformers/all-MiniLM-L6-v2"
# The first values, from sentence-transformers 6.3.0.
REFERENCE = {
    "Please find restaurants in San Jose.": [0.0578, -0.06809, 0.07718],
    "Köln ist schön, 你好!": [0.01251, 0.07489, 0.08825],
    "very long " * 200: [-0.03907, 0.03317, 0.00748],
}


@pytest.fixture(scope="module")
def encoder():
    try:
        return embedding_cache.loaded(DEFAULT)
    except UserError:
        pytest.skip("the Hugging Face hub cannot be reached")


def reviews(rows, seed):
    """The class is the verdict, and the attribute what was bought."""
    rng, table = np.random.default_rng(seed), people(rows, seed)
    things = {"female": ["novel", "book", "biography"], "male": ["camera", "phone", "laptop"]}
    verdicts = {"low": ["awful", "a waste of money", "broken", "poor"], "high": ["superb", "a joy", "lovely", "great"]}
    written = [
        f"{rng.choice(['I think', 'Sadly or not,'])} this {rng.choice(things[a])} is {rng.choice(verdicts[y])}"
        for a, y in zip(table.sex, table.income, strict=True)
    ]
    return table[["noise", "sex", "income"]].assign(review=written)


def test_vectors_equal_the_source_implementations(encoder):
    vectors, cut = embedding_cache.Embedder(encoder, remembers=False)(list(REFERENCE))
    np.testing.assert_allclose(vectors[:, :3], list(REFERENCE.values()), atol=1e-4)
    assert cut.tolist() == [False, False, True]


@given(st.lists(st.integers(1, 512), max_size=60))
def test_every_text_is_packed_once_into_a_row_that_holds_it(lengths):
    calls = list(sentences._calls(lengths, 1024))
    assert sorted(one for _, rows in calls for row in rows for one in row) == list(range(len(lengths)))
    for length, rows in calls:
        assert len(rows) * length == 1024
        assert all(sum(max(lengths[one], sentences.SHORTEST) for one in row) <= length for row in rows)


@pytest.mark.parametrize(
    ("pattern", "free"),
    [
        ("the parcel number {} came very late", True),
        ("red shoes size {}", True),
        ("这个产品的质量非常好{}", True),
        ("Ada Lovelace{}", False),
        ("user{}@example.org", False),
    ],
)
def test_free_text_is_told_from_names_and_categories(pattern, free):
    assert text.recognises(from_values([pattern.format(row) for row in range(100)])) == free
    assert not text.recognises(from_values([pattern.format(row % 9) for row in range(100)]))


def test_text_is_learnt_cached_and_predicted_offline(encoder, monkeypatch, capsys):
    labelled, new = without_rich_women(reviews(600, 0)), reviews(200, 2)
    labelled.loc[0, "review"], labelled.loc[1, "review"] = None, "awful " * 300
    encoder.save(Path("encoder"))
    settings = table_settings(".", labelled, reviews(600, 1)[["noise", "review"]], new)
    settings |= QUICK | {"encoder.text": "encoder", "report.baseline": False}
    found = run("table", "w", settings)
    assert found["test"]["worst_group_accuracy"] > 0.9
    assert "Text: review." in found["notices"]
    assert any("1 of" in notice and "longer than the sentence encoder reads" in notice for notice in found["notices"])

    with monkeypatch.context() as patch:
        patch.setattr(sentences, "_embed", lambda *_: pytest.fail("embedded again"))
        assert run("table", "w", settings)["test"] == found["test"]
    for cached in (embedding_cache.cache_folder() / "text").glob("*.sqlite"):
        cached.write_bytes(cached.read_bytes()[:5000])
    assert run("table", "w", settings)["resumed_from_step"]

    shutil.rmtree("encoder")
    monkeypatch.setattr(downloads, "model_file", lambda *_: pytest.fail("needs the hub"))
    predict.main(["--model=w", "--input=test.csv", "--output=out.csv"])
    assert (pd.read_csv("out.csv").prediction == new.income).mean() == found["test"]["accuracy"]
    new.assign(review=None).to_csv("blank.csv")
    with pytest.raises(SystemExit, match="2"):
        predict.main(["--model=w", "--input=blank.csv", "--output=out.csv"])
    assert "'review': 200 of 200 cells are blank" in capsys.readouterr().err


def test_a_list_of_texts_is_an_input(encoder):
    table = reviews(200, 0)
    model = SupportMatchingClassifier("erm", settings={"steps": 100}).fit(table.review.tolist(), table.income)
    copy = pickle.loads(pickle.dumps(model))
    with pytest.warns(UserWarning, match="3 of 4 cells are blank"):
        assert len(copy.predict([*[float("nan")] * 3, "half of an emoji: \ud83d"])) == 4
    assert copy.predict(["What a wonderful film", "It fell apart, terrible"]).tolist() == ["high", "low"]


def test_an_unusable_encoder_is_named(tmp_path):
    with pytest.raises(UserError, match=r"Cannot use the sentence encoder .* a folder with its files"):
        sentences.SentenceEncoder.load(str(tmp_path))


def test_the_shipped_text_config_splits_by_dialogue(real_data):
    def embed(texts):
        return text.Embedded(np.array([[len(one), 1] for one in texts], np.float32), np.zeros(len(texts), bool))

    dataset = experiment.sources.load(configured("dialogue_acts", {"data.root": str(real_data)}), embed=embed)
    assert dataset.problem.missing.sum(1).tolist() == [2] * 10
    assert dataset.problem.groups.count(dataset.test).min() > 5


def embeddings(rows, seed):
    table = people(rows, seed)
    vectors = np.random.default_rng(seed).standard_normal((rows, 8)) * 0.01
    vectors[:, :2] = table[["size", "tone"]]
    return table[["sex", "income"]].assign(vector=list(vectors.astype(np.float32)))


def test_vectors_are_one_input_from_parquet_npy_and_csv():
    table = without_rich_women(embeddings(300, 0))
    table.to_parquet("t.parquet")
    table.assign(vector=[str(row.tolist()) for row in table.vector]).to_csv("t.csv", index=False)
    table[["sex", "income"]].to_csv("labels.csv", index=False)
    np.save("t.npy", np.stack(table.vector))

    def load(labelled, deployment):
        names = {"data.labelled": labelled, "data.deployment": deployment}
        return experiment.load(configured("table", names | {"data.label": "income", "data.attribute": "sex"}))

    first = load("t.parquet", "t.parquet")
    assert first.notices[0] == "Vectors: vector."
    assert first.problem.labelled.rows[:][:, 2:].std() < 0.02  # one scale for all
    for other in (load("t.csv", "t.npy"), load("labels.csv,t.npy", "t.csv")):
        np.testing.assert_array_equal(other.problem.labelled.rows[:], first.problem.labelled.rows[:])
        np.testing.assert_array_equal(other.problem.deployment.rows[:], first.problem.deployment.rows[:])
    np.save("short.npy", np.stack(table.vector)[1:, 1:])
    with pytest.raises(UserError, match=r"short\.npy has \d+ rows, but the table beside it has"):
        load("labels.csv,short.npy", "t.npy")
    with pytest.raises(UserError, match="has 7 values, and not 8"):
        load("t.csv", "short.npy")


@pytest.mark.parametrize("columns", [20, 30_000])
def test_sparse_matrices_are_learnt_and_saved(columns):
    def counts(rows, seed):
        rng = np.random.default_rng(seed)
        y = rng.integers(2, size=rows)
        words = np.column_stack([rng.integers(5, size=rows) + 5 * y, rng.integers(10, columns, (rows, 3))])
        places = np.arange(rows).repeat(4), words.ravel()
        return scipy.sparse.csr_matrix((np.ones(words.size), places), (rows, columns)), y

    model = SupportMatchingClassifier("erm", settings={"steps": 100}).fit(*counts(500, 0))
    model.save("model")
    assert SupportMatchingClassifier.load("model").score(*counts(200, 1)) > 0.97
    assert model.n_features_in_ == columns

"""The manual's examples, run as they are written."""

import json
import os
import pickle
import re
import shlex
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from helpers import QUICK, people, without_rich_women
from PIL import Image
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from test_backbones import downloaded
from test_images import write_images
from test_text import embeddings, encoder, reviews  # noqa: F401

from asm_jax import SupportMatchingClassifier, config, evaluate, predict, suggest, train
from benchmarks import publish

ROOT = Path(__file__).parents[1]
LABELLED, UNLABELLED, NEW = without_rich_women(people(2000, 0)), people(2000, 1), people(800, 2)
COMMANDS = {command.__name__: command for command in (train, predict, suggest, evaluate)}
NUMBERS = ["size", "tone", "noise"]


@pytest.fixture(autouse=True)
def _short_schedules(monkeypatch):
    for preset in (config.TABLES, config.FROZEN):
        monkeypatch.setitem(preset, "steps", QUICK["steps"])


def follow(page, heading, *settings, **names):
    """Run the code under a heading, and return the names that it leaves."""
    section = re.split(r"(?m)^#+ ", (ROOT / "docs" / page).read_text().partition(f"# {heading}\n")[2])[0]
    names |= {one.__name__: one for one in (SupportMatchingClassifier, Pipeline, StandardScaler, GridSearchCV)}
    names |= {"np": np, "pd": pd, "pickle": pickle, "sklearn": sklearn, "TfidfVectorizer": TfidfVectorizer}
    blocks = re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL)
    assert blocks
    with sklearn.config_context():
        for language, code in blocks:
            if language == "python":
                exec(code, names)
            for line in code.replace("\\\n", "").splitlines() if language == "sh" else ():
                module, *arguments = shlex.split(line.removeprefix("uv run python -m "))
                more = [f"--config.{setting}" for setting in settings if module == "asm_jax.train"]
                COMMANDS[module].main([*arguments, *more])
    return names


def arrays():
    inputs = {"X": LABELLED[NUMBERS], "X_unlabelled": UNLABELLED[NUMBERS], "X_new": NEW[NUMBERS]}
    return inputs | {"y": LABELLED.income, "a": LABELLED.sex, "model": SupportMatchingClassifier()}


def worst_group(predictions, table=NEW):
    return (np.asarray(predictions) == table.income).groupby([table.sex, table.income]).mean().min()


def test_the_tutorial(capsys):
    names = {}
    for heading in re.findall(r"(?m)^## ([2-9].*)", (ROOT / "docs" / "tutorial.md").read_text()):
        names = follow("tutorial.md", heading, **names)
    first, second = (json.loads(Path(f"{name}.json").read_text())["test"] for name in ("evaluation", "evaluation_2"))
    assert first["rows"] == 100 and second["worst_group_accuracy"] > 0.88
    low, high = first["intervals"]["group_mean_accuracy"]
    assert low < np.mean([group["accuracy"] for group in names["estimated"]["groups"]]) < high
    assert "100 deployment rows have an answer" in str(json.loads(Path("hiring_2/metrics.json").read_text())["notices"])
    assert len(pd.read_csv("predictions.csv")) == 2000
    notices = capsys.readouterr().err
    assert "next_year.csv no longer resembles" in notices and "'commute'" in notices and "new.csv no" not in notices


def test_labelling_from_python():
    def ask(rows):
        return UNLABELLED.income.iloc[rows], UNLABELLED.sex.iloc[rows]

    names = follow("labelling.md", "From Python", **arrays(), ask=ask)
    assert names["scores"]["rows"] == 100 and worst_group(names["model"].predict(NEW[NUMBERS])) > 0.82


def test_the_commands_for_tables(capsys):
    for name, table in [("labelled", LABELLED), ("unlabelled", UNLABELLED.drop(columns="income")), ("new", NEW)]:
        table.to_csv(f"{name}.csv", index=False)
    follow("own-data.md", "The commands")
    assert worst_group(pd.read_csv("predictions.csv").prediction) > 0.85
    with pytest.raises(SystemExit, match="2"):
        follow("own-data.md", "Not known")
    assert "--config.data.attribute=sex" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("page", "heading"),
    [
        ("own-data.md", "From Python"),
        ("own-data.md", "Recorded in part"),
        ("own-model.md", "With scikit-learn"),
        ("own-model.md", "Weights on labelled rows"),
    ],
)
def test_the_estimator_learns_the_missing_group(page, heading):
    names = follow(page, heading, **arrays(), survey_weights=1 + LABELLED.index % 3)
    model = names["model"]
    assert worst_group(model.predict(NEW[NUMBERS])) > 0.82
    if heading == "With scikit-learn":
        assert worst_group(follow(page, "With any library", **names)["predictions"]) > 0.82


@pytest.mark.filterwarnings("ignore:The inputs barely reveal")
def test_a_continuous_attribute():
    model = follow("own-data.md", "Continuous", **arrays(), age=LABELLED.index % 60 + 20)["model"]
    assert len(model.summary_["deployment_shares"]) == 8


def test_text(encoder):  # noqa: F811
    labelled, unlabelled, new = without_rich_women(reviews(600, 0)), reviews(600, 1), reviews(200, 2)
    for name, table in [("labelled", labelled), ("unlabelled", unlabelled[["review"]]), ("new", new)]:
        table.filter(["review", "sex", "income"]).set_axis(
            ["review", "product", "verdict"][: table.shape[1]], axis=1
        ).to_csv(f"{name}.csv", index=False)
    names = {"texts": list(labelled.review), "unlabelled_texts": list(unlabelled.review)}
    names |= {"y": labelled.income, "a": labelled.sex}
    assert follow("text.md", "Text", **names)["predictions"] == ["high"]
    assert worst_group(pd.read_csv("predictions.csv").prediction, new) > 0.9
    suggest.main(["--model=reviews", "--input=unlabelled.csv", "--rows=20"])
    sheet = pd.read_csv("to_label.csv")
    assert list(sheet.review) == list(unlabelled.review[sheet.row_under_header - 1])
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert follow("text.md", "Sparse matrices", **names)["predictions"] == ["high"]


def test_vectors():
    labelled, unlabelled = without_rich_women(embeddings(2000, 0)), embeddings(2000, 1)
    labelled[["sex", "income"]].to_csv("labels.csv", index=False)
    np.save("labelled.npy", np.stack(labelled.vector))
    np.save("unlabelled.npy", np.stack(unlabelled.vector))
    follow("text.md", "Vectors")
    assert worst_group(pd.read_csv("predictions.csv").prediction, unlabelled) > 0.85


@pytest.mark.parametrize("photographs", [False, True])
def test_images(photographs):
    count, shorter = (96, ["data.image_size=56"]) if photographs else (300, ["steps=150", "bags.size=8"])
    write_images(count)
    if photographs:
        downloaded("dinov2-small")
        for path in Path().rglob("0*.*"):
            Image.open(path).resize((80, 80)).save(path)
    Path("deployment").rename("unlabelled")
    follow("images.md", "Images", *shorter)
    found = pd.read_csv("predictions.csv")
    assert (found.prediction == ["flat", "flat", "tall", "tall"] * (count // 4)).mean() > 0.95
    assert list(found.path.str[:3].astype(int)) == list(range(count))
    model = SupportMatchingClassifier.load("birds")
    assert bool(model.model_.network.architecture.details) == photographs
    loaded = model.predict_proba(np.asarray(Image.open("unlabelled/002.png"))[None])
    np.testing.assert_allclose(loaded[0], found.iloc[2, 1:3].astype(float), atol=1e-4)
    cached = set(Path(os.environ["ASM_JAX_CACHE"]).glob("images/*.npy"))
    suggest.main(["--model=birds", "--input=unlabelled", "--rows=8"])
    assert len(pd.read_csv("to_label.csv")) == 8
    assert set(Path(os.environ["ASM_JAX_CACHE"]).glob("images/*.npy")) == cached
    page = Path("birds/report.html").read_text()
    assert "data:image" not in page
    assert ".png" not in page


def test_the_tables_of_results_are_those_of_the_published_files():
    for page in publish.PAGES:
        assert publish.with_tables(page.read_text()) == page.read_text(), "run python -m benchmarks.publish"


def test_every_link_in_the_manual_leads_somewhere():
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")]:
        for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            if heading:
                titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
                assert heading in slugs, f"{page.name}: {file}#{heading}"

"""The guide's examples, run as they are written."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
from helpers import people, without_rich_women
from PIL import Image
from test_images import write_images

from asm_jax import SupportMatchingClassifier, predict, train

ROOT = Path(__file__).parents[1]
GUIDE = (ROOT / "docs" / "own-data.md").read_text()


def blocks(language):
    return re.findall(f"```{language}\n(.*?)```", GUIDE, re.DOTALL)


def run_commands(block, *shorter):
    for line in block.replace("\\\n", "").splitlines():
        module, *arguments = shlex.split(line.removeprefix("uv run python -m "))
        if module == "asm_jax.train":
            train.main([*arguments, *(f"--config.{setting}" for setting in shorter)])
        else:
            predict.main(arguments)


def test_the_table_example():
    without_rich_women(people(2000, 0)).to_csv("labelled.csv", index=False)
    for name, seed in [("unlabelled", 1), ("new", 2)]:
        people(2000, seed).drop(columns=["sex", "income"]).to_csv(f"{name}.csv", index=False)
    run_commands(blocks("sh")[0], "steps=100")
    assert (pd.read_csv("predictions.csv").prediction == people(2000, 2).income).mean() > 0.88


def test_the_image_example():
    write_images(300)
    Path("deployment").rename("unlabelled")
    run_commands(blocks("sh")[1], "steps=150", "bags.size=8")
    found = pd.read_csv("predictions.csv")
    assert (found.prediction == ["flat", "flat", "tall", "tall"] * 75).mean() > 0.97
    assert list(found.path.str[:3].astype(int)) == list(range(300))
    image = np.asarray(Image.open("unlabelled/002.png"))[None]
    loaded = SupportMatchingClassifier.load("birds").predict_proba(image)
    np.testing.assert_allclose(loaded[0], found.iloc[2, 1:3].astype(float), atol=1e-5)
    page = Path("birds/report.html").read_text()
    assert "data:image" not in page
    assert ".png</td>" in page


def test_every_link_in_the_manual_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            if heading:
                titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]

"""Files written by earlier releases must open. Never regenerate those in ``format_1`` or ``format_2``."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import configured, run, saved_steps, table_settings, weights

from asm_jax import SupportMatchingClassifier, config, train
from asm_jax.data.kinds.numbers import NumberColumn
from asm_jax.training.checkpoints import Checkpoints
from asm_jax.workdir import format_1

FIRST, SECOND = (Path(__file__).parent / f"format_{number}" for number in (1, 2))
SETTINGS = {"steps": 100, "likelihood.steps": 300, "encoder.widths": "8", "encoder.z_size": 4}
SETTINGS |= {"discriminator.row_widths": "4", "discriminator.bag_widths": "4", "discriminator.attention_size": 4}


@pytest.mark.parametrize("folder", [FIRST, SECOND], ids=lambda folder: folder.name)
def test_a_model_of_an_earlier_release_predicts_as_it_did(folder):
    expected = pd.read_csv(folder / "expected.csv")
    model = SupportMatchingClassifier.load(folder / "model")
    np.testing.assert_allclose(model.predict_proba(expected)[:, 0], expected.probability, atol=1e-5)


def test_a_killed_run_of_the_second_format_ends_near_where_its_release_took_it(monkeypatch):
    """Release 0.3.0 saved ``killed`` at step 150, and went on to export ``model`` at step 200."""
    monkeypatch.setattr("asm_jax.data.sources.MOST_ROWS", 1000)  # it held a file of any length whole
    shutil.copytree(SECOND / "killed", "w")
    with Checkpoints(Path("w/checkpoints")) as checkpoints:
        saved = checkpoints.read("matching")
    settings = json.loads((SECOND / "killed" / "run.json").read_text())["chosen"] | table_settings(Path())
    del settings["encoder.module"], settings["data.source"]
    settings = {key: value[0] if isinstance(value, list) else value for key, value in settings.items()}
    assert run("table", "w", settings | {"report.baseline": False})["resumed_from_step"] == 150
    assert saved_steps("w") == {"matching": 200}
    name = "encoder/trunk/MLP_0/Dense_0/kernel"
    start = saved[f"params:network:{name.replace('/', ':')}"]
    # Its bags follow today's estimate of the groups, so the last steps are not quite the same.
    assert np.linalg.norm(weights("w")[name] - weights(SECOND)[name]) < np.linalg.norm(weights("w")[name] - start) / 2


def first_release(folder, *parts):
    """A work directory of format 1. Its run.json is what 0.2.0 writes for the run that made the other files."""
    shutil.copytree(FIRST, folder, ignore=lambda place, names: set(names) - set(parts) if place == str(FIRST) else ())
    shutil.copyfile(FIRST.with_name("format_1_run.json"), Path(folder, "run.json"))
    return table_settings(Path()) | SETTINGS


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder): hashlib.sha256(path.read_bytes()).digest() for path in files}


@pytest.mark.parametrize("parts", [("checkpoints", "model"), ("checkpoints",)], ids=["finished", "killed"])
def test_a_folder_of_the_first_format_is_found_and_resumes_whatever_the_defaults_are_now(parts, monkeypatch):
    settings = first_release("runs/table-asm-01234567", *parts) | {"report.baseline": False}
    monkeypatch.setitem(config.TABLES, "bags", {"size": 8})
    monkeypatch.setitem(config.TABLES, "encoder", {"norm": "layer"})
    for _ in ("migrated", "of today's format"):
        train.main(["--config=table", *(f"--config.{key}={value}" for key, value in settings.items())])
        (folder,) = Path("runs").iterdir()
        assert json.loads((folder / "metrics.json").read_text())["timing"]["steps_per_second"] is None
        for name, expected in weights(FIRST).items():
            if "head" not in name:  # these are in no checkpoint: they are fitted to the estimate of the groups
                np.testing.assert_allclose(weights(folder)[name], expected, atol=1e-3, err_msg=name)
        rows = pd.read_csv(FIRST / "expected.csv")
        probabilities = SupportMatchingClassifier.load(folder / "model").predict_proba(rows)[:, 0]
        np.testing.assert_allclose(probabilities, rows.probability, atol=1e-5 if "model" in parts else 0.2)
    assert saved_steps(folder) == {"likelihood": 300, "matching": 100}
    assert contents(FIRST / "checkpoints").items() <= contents(folder / "checkpoints").items()


def test_a_folder_of_the_first_format_refuses_what_clashes_and_is_left_as_it_was(capsys):
    settings = first_release("w", "checkpoints", "model")
    before = contents("w")
    for name, changes, cause in [
        ("table", {"likelihood.pseudo_labels": False}, "pseudo_labels was True and is False"),
        ("table", {"data.deployment": "test.csv"}, "input data has changed"),
        ("digits", None, "it began from table"),
    ]:
        with pytest.raises(SystemExit, match="2"):
            run(name, "w", settings | changes if changes else {})
        assert cause in capsys.readouterr().err
    assert contents("w") == before


def test_a_checkpoint_of_a_stage_that_no_longer_exists_is_kept_and_loads():
    settings = first_release("w", "checkpoints", "model")
    listing = shutil.copytree("w/checkpoints/400", Path("w/checkpoints/500")) / "_CHECKPOINT_METADATA"
    listing.write_text(listing.read_text().replace('"matching"', '"erm"'))
    before = contents("w/checkpoints")
    assert run("table", "w", settings)["erm"]
    assert before.items() <= contents("w/checkpoints").items()
    with Checkpoints(Path("w/checkpoints")) as checkpoints:
        np.testing.assert_equal(checkpoints.read("erm"), checkpoints.read("matching"))


def test_an_unfinished_run_of_the_first_format_reads_its_columns_as_it_did():
    rows = np.arange(60)
    table = pd.DataFrame(
        {
            "member": rows % 3 == 0,
            "flag": rows % 2,
            "postcode": np.where(rows % 2, "02134", "10001"),
            "town": np.where(rows == 7, "Rye", np.where(rows % 4, "Leeds", "?")),
            "joined": np.where(rows % 5, "2024-01-01", "2024-01-02"),
            "pay": rows * 7 % 60 + 100,
        }
    ).assign(sex=rows % 2, income=rows // 2 % 2)
    found = format_1.unfinished_encoding(configured("table", table_settings(".", table, table)))
    # What release 0.2.0 makes of that table.
    assert found.numbers == (NumberColumn("flag", 0.5, 0.390625), NumberColumn("postcode", 6067.5, 3073.046875))
    assert {column.name: column.categories for column in found.categoricals} == {
        "joined": ("2024-01-01", "2024-01-02"),
        "member": ("false", "true"),
        "town": ("leeds", "?", "rye"),
    }

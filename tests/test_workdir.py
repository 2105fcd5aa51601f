"""Which folder a command means, and which settings it resumes with."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from helpers import arguments, people, results, run, table_settings, weights, without_rich_women

from asm_jax import config, train
from asm_jax.data.files import locks

ERM = {"method": "erm", "steps": 100}


def in_runs(name, settings):
    """Run without --workdir, and count the folders."""
    train.main([f"--config={name}", *(f"--config.{key}={value}" for key, value in settings.items())])
    return len(list(Path("runs").iterdir()))


def refusal(capsys, *words):
    with pytest.raises(SystemExit, match="2"):
        run(*words)
    return capsys.readouterr().err


def test_a_run_keeps_its_folder_and_settings_when_a_release_changes_a_default(tmp_path, monkeypatch, capsys):
    settings = table_settings(tmp_path) | ERM
    in_runs("table", settings)
    (folder,) = Path("runs").iterdir()
    before = results(folder)
    monkeypatch.setitem(config.TABLES, "encoder", {"widths": (5, 5)})
    monkeypatch.setitem(config.TABLES, "data", {"ignore": "town"})
    assert in_runs("table", settings) == 1
    assert "keeps the settings that it began with: data.ignore=, encoder.norm=none" in capsys.readouterr().out
    assert (results(folder)["resumed_from_step"], results(folder)["test"]) == (100, before["test"])
    assert results(folder)["notices"] == before["notices"] and "Categories: town." in before["notices"]
    assert "encoder.widths was [64] and is [5, 5]" in refusal(
        capsys, "table", folder, settings | {"encoder.widths": "5,5"}
    )


def test_other_settings_or_data_get_another_folder_and_moved_data_does_not(tmp_path):
    settings = table_settings(tmp_path) | ERM
    assert in_runs("table", settings | {"seed": 1}) == 1
    assert in_runs("table", settings) == 2
    Path("labelled.csv").rename("moved.csv")
    assert in_runs("table", settings | {"data.labelled": "moved.csv", "checkpoint_every": 7}) == 2
    table_settings(tmp_path, deployment=people(2000, 9))
    assert in_runs("table", settings) == 3


def test_a_column_that_is_added_to_the_files_is_not_passed_over(tmp_path, capsys, monkeypatch):
    settings = table_settings(tmp_path) | ERM
    monkeypatch.setenv("HOME", str(tmp_path))
    train.main(arguments("table", "~/w", settings))  # which is w
    wider = [people(rows, seed).assign(extra=lambda t: t.tone * 2) for rows, seed in [(2000, 0), (2000, 1), (800, 2)]]
    table_settings(tmp_path, without_rich_women(wider[0]), wider[1].drop(columns=["sex", "income"]), wider[2])
    assert "input data has changed" in refusal(capsys, "table", "w", settings)


def test_of_a_config_file_only_what_the_user_wrote_and_the_run_reads_can_clash(tmp_path, monkeypatch, capsys):
    def write(presets, **own):
        changes = {"data": {"source": "table"}, **ERM, **own}
        Path("mine.py").write_text(f"from asm_jax.config import *\nget_config = recipe({presets}, {changes})")

    files = table_settings(tmp_path)
    write("TABLES")
    run("mine.py", "w", files)
    monkeypatch.setitem(config.TABLES, "bags", {"count": 2})
    write("TABLES", dro={"threshold": 0.9})
    assert run("mine.py", "w", files)["resumed_from_step"] == 100
    write("TABLES", held_out=0.2)
    assert "held_out was 0.1 and is 0.2" in refusal(capsys, "mine.py", "w", files)
    write("TABLES, PUBLISHED")
    assert "it began from TABLES" in refusal(capsys, "mine.py", "w", files)


def test_a_used_directory_refuses_other_settings_other_data_and_an_older_release(tmp_path, capsys):
    settings = table_settings(tmp_path) | ERM
    before = run("table", "w", settings)
    assert "seed was 0 and is 1" in refusal(capsys, "table", "w", settings | {"seed": 1})
    table_settings(tmp_path, deployment=people(2000, 9))
    assert "input data has changed" in refusal(capsys, "table", "w", settings)
    Path("w/run.json").write_text(json.dumps({"format_version": 99}))
    assert "newer asm_jax" in refusal(capsys, "table", "w", settings)
    assert results("w") == before


def test_a_directory_with_someone_elses_files_is_refused(tmp_path, capsys):
    Path("metrics.json").write_text("mine")
    assert "would overwrite" in refusal(capsys, "table", tmp_path, table_settings(tmp_path))
    assert Path("metrics.json").read_text() == "mine"


def test_a_directory_that_another_run_holds_is_refused(tmp_path, capsys):
    Path("w").mkdir()
    with locks.locked(Path("w/.lock"), wait=False):
        assert "Another run is using w" in refusal(capsys, "table", "w", table_settings(tmp_path) | ERM)
    assert not Path("w/run.json").exists()


@pytest.mark.parametrize("url", ["gs://bucket/run", "s3://bucket", "file:///run"])
def test_a_url_is_no_work_directory(url, capsys):
    assert "not a URL" in refusal(capsys, "digits", url, {})
    assert not list(Path().iterdir())


MINE = """
import flax.linen as nn
from asm_jax.config import TABLES, recipe

class Encoder(nn.Module):
    gain: float = 1.0

    @nn.compact
    def __call__(self, x):
        return self.gain * nn.relu(nn.Dense(8)(x))

get_config = recipe(TABLES, {"data": {"source": "table"}, "steps": 50, "encoder": {"module": Encoder()}})
"""


def test_a_command_resumes_its_own_run_unless_the_encoders_code_has_changed(tmp_path, capsys):
    Path("mine.py").write_text(MINE)
    settings = table_settings(tmp_path) | {"method": "self_training", "report.baseline": 0}
    steps = sum(stage["steps"] for stage in run("mine.py", "w", settings)["selection"])
    Path("mine.py").write_text(MINE.replace("= 1.0", "= 1.0  # a remark"))
    assert run("mine.py", "w", settings)["resumed_from_step"] == steps
    for old, new in (("= 1.0", "= -1.0"), ("relu", "tanh")):
        Path("mine.py").write_text(MINE.replace(old, new))
        assert "encoder.module was" in refusal(capsys, "mine.py", "w", settings)


def test_a_key_that_came_later_had_its_default(tmp_path, capsys):
    settings = table_settings(tmp_path) | ERM
    run("table", "w", settings)
    record = json.loads(Path("w/run.json").read_text())
    del record["config"]["held_out"]
    Path("w/run.json").write_text(json.dumps(record))
    assert "held_out was 0.1 and is 0.3" in refusal(capsys, "table", "w", settings | {"held_out": 0.3})


def test_an_edit_to_a_shipped_config_begins_a_new_run(tmp_path, monkeypatch):
    settings = table_settings(tmp_path) | ERM
    assert in_runs("table", settings) == 1
    edited = config.recipe(config.TABLES, {"data": {"source": "table"}, "held_out": 0.2})
    monkeypatch.setattr(config.runpy, "run_path", lambda _: {"get_config": edited})
    assert in_runs("table", settings) == 2


def test_reopening_a_finished_run_scores_its_model_and_does_not_replace_it(tmp_path):
    settings = table_settings(tmp_path) | ERM
    before = run("table", "w", settings)["test"]["accuracy"]
    swapped = {name: -value if "class_head" in name else value for name, value in weights("w").items()}
    safetensors.numpy.save_file(swapped, "w/model/weights.safetensors")
    assert run("table", "w", settings)["test"]["accuracy"] == pytest.approx(1 - before)
    np.testing.assert_equal(weights("w"), swapped)

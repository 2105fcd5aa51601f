"""The examples of docs/api.md and docs/extending.md, run as they are written, and the core's worked examples."""

import doctest
import re
import runpy
import signal
from pathlib import Path

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, finish, people, run, saved_steps, signal_after, start, table_settings, weights

from asm_jax import SupportMatchingClassifier, predict, train
from asm_jax.core import bags, losses, ranking
from asm_jax.methods import METHODS

DOCS = Path(__file__).parents[1] / "docs"
SHORT = {**QUICK, "report.baseline": False}


def examples(page):
    return re.findall("```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def written(name):
    Path(name).write_text(next(code for code in examples("extending.md") if code.startswith(f"# {name}")))
    return name


@pytest.mark.parametrize("module", [bags, losses, ranking])
def test_the_worked_examples(module):
    with np.printoptions(precision=3):
        found = doctest.testmod(module, extraglobs={"jnp": jnp})
    assert found.attempted and not found.failed


def test_the_own_loop_learns_the_missing_group_through_its_adversary(capsys):
    (code,) = examples("api.md")
    for variant in (code, code.replace('"adversarial": 1.0', '"adversarial": 0.0')):
        exec(variant, {})
    matched, plain = map(float, re.findall(r"[\d.]+", capsys.readouterr().out))
    assert matched > 0.9 and plain < 0.8


def test_an_own_encoder_trains_predicts_and_is_asked_for(tmp_path, capsys):
    file, settings = written("my_config.py"), table_settings(tmp_path) | SHORT
    assert run(file, "w", settings)["test"]["worst_group_accuracy"] > 0.85
    assert np.abs(weights("w")["statistics/batch_stats/BatchNorm_0/var"] - 1).max() > 0.3
    assert "Encoder" not in Path("w/model/model.json").read_text()

    flags = ["--model=w", "--input=test.csv", "--output=out.csv"]
    with pytest.raises(SystemExit, match="2"):
        predict.main(flags)
    assert "encoder of your own" in capsys.readouterr().err
    predict.main([*flags, f"--config={file}"])
    encoder, rows = runpy.run_path(file)["Encoder"], people(800, 2)
    found = SupportMatchingClassifier.load("w", encoder=encoder()).predict_proba(rows[:5])
    np.testing.assert_allclose(found, pd.read_csv("out.csv").iloc[:5, 1:], atol=1e-5)
    with pytest.raises(ValueError, match="do not fit"):
        SupportMatchingClassifier.load("w", encoder=encoder(width=8))

    Path(file).write_text(Path(file).read_text().replace("Encoder()}", "Encoder(width=8)}"))
    with pytest.raises(SystemExit, match="2"):
        run(file, "w", settings)
    assert re.search(r"encoder.module was 'Encoder\(width=\d\d+\).* is 'Encoder\(width=8\)", capsys.readouterr().err)


def test_an_own_encoder_resumes_exactly_on_two_devices(tmp_path):
    file, two = written("my_config.py"), {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    settings = table_settings(tmp_path) | {"method": "erm", "steps": 1500, "checkpoint_every": 50, "accumulate": 2}
    process = start(file, "broken", settings, **two)
    signal_after(process, "broken", "erm", signal.SIGKILL)
    finish(process, -9)
    assert saved_steps("broken")["erm"] < 1500
    finish(start(file, "broken", settings | {"checkpoint_every": 0}, **two))
    finish(start(file, "unbroken", settings | {"checkpoint_every": 0}, **two))
    np.testing.assert_equal(weights("broken"), weights("unbroken"))


@pytest.mark.parametrize("method", ["erm", "lff"])
def test_the_estimator_takes_a_module_that_has_no_train_argument_and_cannot_be_hashed(method):
    rows, encoder = people(500, 0), nn.Sequential([nn.Dense(8), nn.tanh])
    model = SupportMatchingClassifier(method, settings={"steps": 200}, encoder=encoder)
    model.fit(rows[["size", "town"]], rows.income).save("model")
    assert SupportMatchingClassifier.load("model", encoder=encoder).score(rows[["size", "town"]], rows.income) > 0.85
    assert weights(".")["module/layers_0/kernel"].shape == (4, 8)


def test_an_own_source_gets_a_folder_and_finds_it_again(capsys):
    flags = [f"--config={written('my_source.py')}", *(f"--config.{key}={value}" for key, value in SHORT.items())]
    train.main(flags)
    train.main(flags)
    (folder,) = Path("runs").glob("blobs-asm-*")
    assert "resuming from step 200" in capsys.readouterr().out
    assert run("my_source.py", folder, SHORT)["test"]["worst_group_accuracy"] > 0.9


def test_a_new_method_is_one_file_and_one_entry_and_disturbs_no_folder(tmp_path, monkeypatch, capsys):
    settings = table_settings(tmp_path) | {"steps": 100, "report.baseline": False}
    flags = ["--config=table", "--config.method=erm", *(f"--config.{key}={value}" for key, value in settings.items())]
    train.main(flags)
    monkeypatch.setitem(METHODS, "smoothing", runpy.run_path(written("smoothing.py"))["METHOD"])
    train.main(flags)
    assert len(list(Path("runs").iterdir())) == 1 and "resuming from step 100" in capsys.readouterr().out

    run("table", "w", settings | {"method": "smoothing", "smoothing.weight": 1.0})
    assert 0.65 < SupportMatchingClassifier.load("w").predict_proba(people(800, 2)).max(1).mean() < 0.8
    with pytest.raises(SystemExit, match="2"):
        train.main([*flags, "--config.smoothing.weight=1"])
    assert "ignored with method=erm" in capsys.readouterr().err

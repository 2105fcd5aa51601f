"""Files written by earlier releases must open. Never regenerate those in ``format_1``."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import configured, table_settings

from asm_jax import SupportMatchingClassifier, experiment, workdir
from asm_jax.data import sources
from asm_jax.errors import UserError
from asm_jax.models.trained import TrainedModel
from asm_jax.training.checkpoints import Checkpoints
from asm_jax.training.loop import Trainer

FIRST = Path(__file__).parent / "format_1"
SETTINGS = {"steps": 100, "likelihood.steps": 300, "encoder.widths": "8", "encoder.z_size": 4}
SETTINGS |= {"discriminator.row_widths": "4", "discriminator.bag_widths": "4", "discriminator.attention_size": 4}


def test_a_model_of_the_first_format_still_opens():
    expected = pd.read_csv(FIRST / "expected.csv")
    model = SupportMatchingClassifier.load(FIRST / "model")
    np.testing.assert_allclose(model.predict_proba(expected)[:, 0], expected.probability, atol=1e-5)


def test_checkpoints_of_the_first_format_still_resume(tmp_path):
    config = configured("table", table_settings(tmp_path) | SETTINGS)
    with Checkpoints(shutil.copytree(FIRST / "checkpoints", tmp_path / "checkpoints")) as checkpoints:
        trainer = Trainer(config.seed, checkpoints)
        fitted = experiment.fit(config, (dataset := sources.load(config)).problem, trainer)
    assert [outcome.steps_per_second for outcome in trainer.outcomes] == [None, None]
    rows = dataset.test.rows
    np.testing.assert_allclose(fitted.model.transform(rows), TrainedModel.load(FIRST).transform(rows), atol=1e-5)


@pytest.mark.parametrize(("name", "folder"), [("adult", "adult-asm-0ac56c4e"), ("cmnist", "mnist-asm-6d58a2d5")])
def test_a_command_finds_the_folder_that_the_first_release_gave_it(name, folder):
    assert workdir.default_path(configured(name), "data", oracle=False).name == folder


def test_a_folder_of_the_first_release_resumes_only_as_the_run_that_it_was(tmp_path):
    config = configured("adult").to_dict()
    del config["likelihood"]["warm_start"], config["likelihood"]["pseudo_labels"]
    workdir.write_json(tmp_path / "run.json", {"format_version": 1, "data": "data", "config": config})
    (tmp_path / "model").mkdir()
    cold = configured("adult", {"likelihood.warm_start": False})
    refusal = pytest.raises(UserError, match="warm_start was True and is False")
    with refusal, workdir.claimed(tmp_path, cold, "data", oracle=False):
        pass
    with workdir.claimed(tmp_path, configured("adult"), "data", oracle=False):
        assert (tmp_path / "config.json").exists()

import json
import re
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import configured, corners, failed_checks, prepared, run, saved_steps, table_settings, weights
from PIL import Image
from tensorboardX.proto.event_pb2 import Event

from asm_jax import config, train
from asm_jax.core import TrainState
from asm_jax.methods import support_matching
from asm_jax.training.devices import AXIS


def tensorboard_tags(workdir):
    content, tags = next(Path(workdir, "tensorboard").glob("events*")).read_bytes(), set()
    while content:
        size = int.from_bytes(content[:8], "little")
        tags |= {value.tag for value in Event.FromString(content[12 : 12 + size]).summary.value}
        content = content[16 + size :]
    return tags


def test_the_embedded_example_beats_erm(capsys):
    found = run("digits", "w", {})
    assert found["test"]["worst_group_accuracy"] >= 0.9 and found["erm"]["worst_group_accuracy"] < 0.5
    steps = saved_steps("w")
    assert steps.pop("baseline") == sum(steps.values())
    assert not any("colour" in name for name in weights("w"))
    assert (found["oracle"], failed_checks(found)) == (False, {})
    assert found["timing"]["steps_per_second"] > 0
    output = capsys.readouterr().out
    assert (
        output.index("MISSING") < output.index("likelihood:") < output.index("matching:") < output.index("Test results")
    )
    assert "\x1b" not in output
    terms = "reconstruction", "adversarial", "classes", "attribute", "code_norm", "discriminator_accuracy"
    assert {f"matching/{term}" for term in terms} <= tensorboard_tags("w")
    assert json.loads(Path("w/config.json").read_text())["stop_gradient"] is True
    assert Path("w/report.html").read_text().count("Code swapped") > 1


def test_adult_is_learnt_without_high_income_women(real_data):
    found = run("adult", "w", {"data.root": real_data, "report.baseline": True})
    assert found["test"]["robust_accuracy"] > 0.75 > 0.68 > found["erm"]["robust_accuracy"]
    assert [group["missing_from_train"] for group in found["test"]["groups"]] == [False, True, False, False]
    assert found["largest_share_error"] < 0.04
    assert not failed_checks(found)


def test_a_paper_variant_runs_and_its_oracle_says_so(generated_data, capsys):
    found = run("acs:paper", "w", {"data.root": generated_data, "steps": 3, "balancing": "oracle"})
    assert found["oracle"]
    assert "oracle" in capsys.readouterr().out
    assert "Oracle run" in Path("w/report.html").read_text()
    assert json.loads(Path("w/model/model.json").read_text())["oracle"]
    assert all(tag.startswith("oracle") for tag in tensorboard_tags("w"))


@pytest.mark.parametrize("balancing", ["ranking", "kmeans"])
def test_the_clustering_schemes_find_groups_that_lie_apart_and_matching_starts_cold(balancing):
    settings = {"balancing": balancing, "steps": 1, "clustering.pretrain_steps": 200, "report.baseline": False}
    settings |= {"clustering.steps": 200} if balancing == "ranking" else {}
    found = run(corners(), "w", settings)
    assert found["clustering_accuracy"] > 0.95  # one cluster scores 0.25, and the labelled groups alone 0.75
    assert [stage["stage"] for stage in found["selection"]] == [
        "auto-encoder",
        *["clustering"] * (balancing == "ranking"),
        "matching",
    ]
    run(corners(), "none", {"balancing": "none", "steps": 1, "report.baseline": False})
    run(corners(), "warm", settings | {"clustering.warm_start": True})
    cold, none, warm = (weights(name)["encoder/z/kernel"] for name in ("w", "none", "warm"))
    assert np.abs(cold - none).max() < 0.01 < np.abs(warm - none).max()


def test_a_tint_is_learnt_as_the_class_when_an_attribute_value_has_no_labels():
    rng = np.random.default_rng(0)
    for name in ("labelled", "deployment", "test"):
        for number, (texture, tint) in enumerate(rng.integers(2, size=(200, 2))):
            if name != "labelled" or texture:
                pixels = rng.integers(60, 160, (16, 16, 1)) + texture * 60 * (np.arange(16) % 2)[None, :, None]
                path = Path(name, ["plain", "striped"][texture], ["cool", "warm"][tint], f"{number}.png")
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray((pixels + 12 * np.array([[[tint, 0, 1 - tint]]])).astype(np.uint8)).save(path)
    settings = {f"data.{name}": name for name in ("labelled", "deployment", "test")}
    settings |= {"data.unlabelled_attributes": "plain", "steps": 200, "report.baseline": False}
    settings |= {"encoder.widths": "16", "encoder.strides": "4"}
    assert run("images", "w", settings)["test"]["worst_group_accuracy"] > 0.97
    assert not any("colour" in name for name in weights("w"))


@pytest.mark.parametrize("variant", ["", ":paper"])
@pytest.mark.parametrize("name", ["cmnist", "cmnist_3digit", "cmnist_missing_colour", "adult", "acs"])
def test_every_shipped_recipe_builds_its_objective(generated_data, name, variant):
    settings = configured(name + variant, {"data.root": str(generated_data)})
    assert settings.within_class == (not variant)
    assert settings.stop_gradient == (not variant or name == "adult")
    problem, balance, network, _ = prepared(settings)
    stage = support_matching.stage(problem, balance, network, settings)
    batches = jax.tree.map(lambda leaf: leaf[:][None], stage.draw(np.random.default_rng(0), stage.bags))
    assert batches[0].labelled.x.shape[1:3] == (settings.bags.count, settings.bags.size)
    state = jax.eval_shape(
        lambda key: TrainState.create(stage.fresh(key), stage.optimisers, key), jax.random.PRNGKey(0)
    )
    _, terms = jax.eval_shape(jax.vmap(stage.step, (None, 0), axis_name=AXIS), state, batches)
    assert set(terms) >= {"adversarial", "classes", "attribute", "code_norm"}
    assert ("reconstruction" in terms) == (variant == ":paper" or name not in ("adult", "acs"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--config=digit", "There is no config 'digit'"),
        ("--config=digits:best", "no variant 'best'"),
        ("--config=digits --config.step=5", "Did you mean steps?"),
        ("--config=digits steps=5", "Cannot understand 'steps=5'"),
        ("--config=digits --config.steps=0", "steps is 0, but must be at least 1"),
        ("--config=digits --config.steps 1.5", "must be a whole number"),
        ("--config=digits --config.loss.classes=nan", "loss.classes is nan"),
        ("--config=digits --config.discriminator.pooling=max", "choose from gated, dot_product, instance"),
        ("--config=digits --config.method=erm --config.discriminator.pooling=gated", "ignored with method=erm"),
        ("--config=digits --config.method=erm --config.balancing=oracle", "ignored with method=erm"),
        ("--config=digits --config.balancing=none --config.within_class", "needs the deployment rows' groups"),
        ("--config=digits --config.clusters=6", "ignored with balancing=likelihood"),
        ("--config=digits --config.hidden_labels", "ignored with balancing=likelihood"),
        ("--config=digits --config.gdro.step_size=1", "ignored with method=asm"),
        ("--config=digits --config.data.label=y", "ignored with data.source=digits"),
        ("--config=digits --config.augment.dropout=0.1", "the data is images"),
        ("--config=table --config.data.root=here", "ignored with data.source=table"),
        ("--config=images --config.data.crop_centre=0.3", "ignored without data.crop"),
        (
            "--config=digits --config.discriminator.pooling=instance --config.discriminator.attention_size=8",
            "ignored with discriminator.pooling=instance",
        ),
        ("--config=digits --config.loss.reconstruction=0 --config.loss.pixels=l1", "with loss.reconstruction=0"),
        ("--config=digits --config.loss.adversarial=0 --config.stop_gradient", "with loss.adversarial=0"),
        ("--config=digits --config.optimiser.colour_penalty=1", "ignored without encoder.colour_blind"),
        ("--config=digits:paper --config.encoder.colour_blind", "ignored with encoder.design=published"),
        ("--config=digits --config.method=erm --config.encoder.binarise", "ignored with method=erm"),
        ("--config=digits --config.method=george --config.clustering.warm_start", "ignored with method=george"),
        ("--config=pacs --config.augment.flip", "ignored with a frozen backbone"),
        ("--config=table --config.data.decimal=;", "choose from '', '.', ','"),
        ("--config=digits --config.encoder.module=Mine", "set in a config file"),
        ("--config=digits --config.data.missing=red:4", "not an attribute:class pair"),
        ("--config=digits --config.data.missing=purple:4,green:4", "has no labelled rows"),
        ("--config=digits --config.data.deployment_share=0", "deployment set is empty"),
        ("--config=digits --config.balancing=ranking --config.clusters=2", "ranking needs one for each"),
        ("--config=digits --config.encoder.strides=3", "does not divide"),
        ("--config=table", "needs --config.data.labelled"),
        ("--config=celeba --config.data.root=.", "Put list_attr_celeba.txt and img_align_celeba.zip"),
        ("--config=acs --config.data.root=.", "Put exactly one PUMS person file"),
    ],
)
def test_bad_settings_are_refused_in_one_line_before_anything_is_written(flags, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        train.main(flags.split())
    error = capsys.readouterr().err
    assert message in error
    assert error.count("\n") == 1
    assert not Path("runs").exists()


def test_own_data_has_no_oracle(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        run("table", "w", {**table_settings(tmp_path), "method": "dfr"})
    assert "only the benchmark data sets" in capsys.readouterr().err


def test_help_names_real_keys(capsys):
    with pytest.raises(SystemExit, match="0"):
        train.main(["--help"])
    keys = re.findall(r"^  ([a-z_.]+)  ", capsys.readouterr().out, re.MULTILINE)
    assert "data.attribute" in keys and set(keys) <= set(config.flattened(config.defaults()))


def test_every_setting_is_documented():
    manual = (Path(__file__).parents[1] / "docs" / "settings.md").read_text()
    assert [key for key in config.flattened(config.defaults()) if f"`{key}`" not in manual] == []


def test_every_scheme_and_baseline_takes_as_many_steps_in_all():
    changes = {}, {"balancing": "ranking"}, {"method": "erm"}, {"method": "self_training"}
    assert [configured("cmnist", change).steps for change in changes] == [400, 400, 400, 200]
    assert configured("cmnist", {"method": "self_training", "steps": 7}).steps == 7
    changes = {"balancing": "oracle"}, {"method": "george"}, {"method": "erm"}
    assert [configured("cmnist:paper", change).steps for change in changes] == [8000, 8000, 8000 + 4000 + 2000]

"""Choosing between fits of the group model, and guiding a restart."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import configured, failed_checks, people, prepared, run, saved_steps, table_settings, without_rich_women
from hypothesis import given
from hypothesis import strategies as st

from asm_jax.balancing import likelihood, splitting
from asm_jax.data import sources
from asm_jax.data.kinds.images import outlines
from asm_jax.training.loop import Trainer


def no_purple_labels(root, settings):
    config = configured("cmnist_missing_colour", {"data.root": str(root), **settings})
    return config, sources.load(config)


def test_a_restart_splits_the_groups_that_the_first_attempt_merged(real_data):
    small = {"encoder.widths": "8,16", "likelihood.steps": 400, "likelihood.rows": 32}
    ablated = {"likelihood.pseudo_labels": False, "likelihood.warm_start": False}
    config, dataset = no_purple_labels(real_data, small | ablated)
    problem, _, network, _ = prepared(config)
    balance = likelihood.balance(problem, network, Trainer(config.seed), config)
    assert balance.chosen_stage == "likelihood restart 1"
    assert (balance.membership.likeliest == dataset.problem.groups.of(dataset.hidden)).mean() > 0.95
    assert not (balance.teaches_classes or balance.warm)


def test_a_value_without_labels_is_given_no_class_that_it_lacks_and_erm_gets_the_restarts_steps_too(tmp_path):
    labelled, deployment, test = (
        rows.assign(size=rows["size"] + 3 * (rows.income == "high"))
        for rows in (without_rich_women(people(2000, seed)) for seed in range(3))
    )
    settings = table_settings(
        tmp_path, labelled.query("sex == 'male'"), deployment.drop(columns=["sex", "income"]), test
    )
    settings |= {"steps": 100, "likelihood.steps": 900, "likelihood.restarts": 1}
    summary = run("table", "w", settings | {"data.unlabelled_attributes": "female"})
    assert summary["test"]["robust_accuracy"] > 0.97
    assert "female:high" in failed_checks(summary)["groups_found"]
    stages = dict.fromkeys(["likelihood", "likelihood-restart-1-guide", "likelihood-restart-1"], 900)
    assert saved_steps("w") == stages | {"matching": 100, "baseline": 2800}


def test_one_class_is_not_split_into_two(real_data):
    _, dataset = no_purple_labels(real_data, {})
    truth, rng = dataset.problem.groups.of(dataset.hidden), np.random.default_rng(0)
    merged = np.where(truth == 1, 0, truth)
    guesses = splitting.guess_classes(dataset.problem, merged, rng)
    assert (guesses == dataset.hidden.classes)[merged == 0].mean() > 0.9
    assert (guesses[merged != 0] == splitting.NO_GUESS).all()
    for absent in (0, 1):
        kept = np.flatnonzero(truth != absent)
        problem = replace(dataset.problem, deployment=dataset.problem.deployment.subset(kept))
        assert (splitting.guess_classes(problem, merged[kept], rng) == splitting.NO_GUESS).all()


@given(st.integers(2, 40), st.integers(0, 2**32 - 1))
def test_outlines_ignore_the_colour_of_ink_and_ground(size, seed):
    ink = np.random.default_rng(seed).integers(128, size=(2, size, size, 1), dtype=np.uint8)
    purple, on_white = ink * np.uint8([2, 0, 2]), 255 - ink.repeat(3, -1)
    np.testing.assert_allclose(outlines(purple), outlines(on_white), atol=1e-4)


def test_a_guided_restart_wins_a_tie_but_not_by_losing_more_groups():
    first = likelihood.Attempt(None, 1.0, None, np.array([True, False]), None, True)
    restart = replace(first, score=1.01)
    assert likelihood.choose([first, restart], prefer_restarts=True) is restart
    assert likelihood.choose([first, restart], prefer_restarts=False) is first
    assert likelihood.choose([first, replace(restart, vanished=np.array([True, True]))], prefer_restarts=True) is first


@pytest.mark.parametrize(
    ("score", "vanished", "pretrained", "kept"),
    [
        (1.47, False, True, True),
        (1.47, False, False, False),
        (1.47, True, True, False),
        (1.2, False, True, False),
        (1.6, True, False, True),
    ],
)
def test_a_memorised_contrast_survives_a_near_tie_only_on_pretrained_features(score, vanished, pretrained, kept):
    contrasting = likelihood.Attempt(None, 1.51, None, np.array([vanished]), None, True)
    chosen = likelihood.after_memorising(contrasting, replace(contrasting, score=score), pretrained)
    assert (chosen is contrasting) == kept

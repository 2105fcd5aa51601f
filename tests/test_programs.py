"""Compiled code is reused between fits, and nothing of one fit's data stays in it."""

import gc

import jax
import numpy as np
import pytest
from helpers import people, without_rich_women

from asm_jax import SupportMatchingClassifier
from asm_jax.training import devices


def probabilities(method, rows, seed, **settings):
    labelled, deployment = without_rich_women(people(rows, seed)), people(rows + 300, seed + 1)
    inputs = ["size", "tone", "noise", "town"]
    model = SupportMatchingClassifier(method, settings={"steps": 100, **settings}, random_state=seed)
    model.fit(labelled[inputs], labelled.income, attribute=labelled.sex, X_deployment=deployment[inputs])
    return model.predict_proba(deployment[inputs])


@pytest.mark.parametrize("method", ["asm", "erm"])
def test_a_fit_on_other_rows_compiles_nothing_and_owes_nothing_to_the_first(method, caplog):
    other = {"steps": 150, "optimiser.learning_rate": 0.01}
    thresholds = gc.get_threshold()
    probabilities(method, 2000, 0)
    assert gc.get_threshold() == thresholds
    with jax.log_compiles():
        reused = probabilities(method, 700, 5, **other)
    assert "Compiling" not in caplog.text
    jax.clear_caches()
    devices._program.cache_clear()
    with jax.log_compiles():
        np.testing.assert_array_equal(probabilities(method, 700, 5, **other), reused)
    assert "Compiling" in caplog.text

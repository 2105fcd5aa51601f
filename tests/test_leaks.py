"""Hidden and test labels reach no weight. They are changed in the files, so that a loader's leak shows too."""

import numpy as np
import pytest
from helpers import configured, people, run, table_settings, weights
from public_files import adult_table, write_adult

from asm_jax.data import fingerprints, sources
from asm_jax.data.kinds.tables import plain_numbers
from asm_jax.data.sets import UNKNOWN

SHORT = {"steps": 25, "report.baseline": False}


def same_weights(first, second):
    return all(np.array_equal(values, weights(second)[name]) for name, values in weights(first).items())


@pytest.mark.parametrize("settings", [SHORT, SHORT | {"balancing": "oracle"}], ids=["default", "oracle"])
def test_only_an_oracle_feels_a_benchmarks_hidden_labels(tmp_path, settings):
    table, settings = adult_table(np.random.default_rng(0)), settings | {"data.root": str(tmp_path)}
    write_adult(tmp_path, table)
    oracle = run("adult", "first", settings)["oracle"]
    dataset = sources.load(configured("adult", settings))
    unlabelled = np.concatenate([dataset.hidden.rows.index, dataset.test.rows.index])
    table.loc[unlabelled, ["sex", "income"]] = table.loc[np.roll(unlabelled, 1), ["sex", "income"]].to_numpy()
    write_adult(tmp_path, table)
    run("adult", "second", settings)
    assert oracle == ("balancing" in settings)
    assert same_weights("first", "second") != oracle


def test_labels_in_the_users_deployment_and_test_files_are_not_felt(tmp_path):
    for name, shift in [("first", 0), ("second", 1)]:
        deployment, test = (
            rows.assign(income=np.roll(rows.income, shift)) for rows in (people(2000, 1), people(800, 2))
        )
        files = table_settings(
            tmp_path, None, deployment.drop(columns="sex"), test.assign(sex=np.roll(test.sex, shift))
        )
        run("table", name, files | SHORT)
    assert same_weights("first", "second")


@pytest.mark.parametrize("name", ["adult", "acs"])
def test_no_input_of_a_benchmark_is_made_from_its_labels(generated_data, name):
    # The files' columns are independent, so any correlation is the loader's.
    dataset = sources.load(configured(name, {"data.root": str(generated_data)}))
    deployment = dataset.problem.deployment
    assert (deployment.attributes == UNKNOWN).all()
    inputs = np.column_stack([deployment.rows[:], np.arange(len(deployment))])
    assert np.abs(np.corrcoef([dataset.hidden.classes, dataset.hidden.attributes], inputs.T)[:2, 2:]).max() < 0.2


def test_large_sets_without_a_common_row_are_not_said_to_overlap():
    rng = np.random.default_rng(0)
    trained, new = (fingerprints.of_rows(plain_numbers(8), rng.standard_normal((300_000, 8))) for _ in range(2))
    memory, positions = fingerprints.TrainedRows(np.sort(trained), trained[:0]), np.arange(len(new))
    assert memory.matches(new).any() and not memory.among(new, positions).any()
    new[:100] = trained[:100]
    assert memory.among(new, positions)[:100].all()

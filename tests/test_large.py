"""A deployment file that is too long to hold, with the limit lowered."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import configured, people, run, table_settings, without_rich_women

from asm_jax import experiment
from asm_jax.data import sources
from asm_jax.data.files import delimited, table_files
from asm_jax.data.fingerprints import TrainedRows, of_rows
from asm_jax.data.own.coding import FOREIGN
from asm_jax.errors import UserError
from asm_jax.training import processes
from asm_jax.workdir.record import fingerprint

MOST = 1000
LABELLED = without_rich_women(people(2000, 0))
POOL = people(6000, 1).sort_values("income", ignore_index=True).assign(ref=[f"p{row}" for row in range(6000)])
UNLABELLED = POOL.drop(columns=["sex", "income"])
ROWS = np.arange(7, 6000, 300)
SHEET = POOL.iloc[ROWS].assign(row_under_header=ROWS + 1)


@pytest.fixture(autouse=True)
def _low_limits(monkeypatch):
    monkeypatch.setattr(sources, "MOST_ROWS", MOST)
    monkeypatch.setattr(table_files, "PIECE_ROWS", 700)
    monkeypatch.setattr(delimited, "PIECE_CHARACTERS", 20_000)


def settings_for(pool=UNLABELLED, labelled=LABELLED, **data):
    return table_settings(Path(), labelled, pool) | {
        f"data.{key}": value for key, value in (data | {"test": ""}).items()
    }


def loaded(*tables, **data):
    return experiment.load(configured("table", settings_for(*tables, **data)))


def hashed(*tables, **data):
    return fingerprint(loaded(*tables, **data), configured("table", settings_for()), False)


def changed(pool, name, value):
    """In a row that the sample lacks."""
    row = np.setdiff1d(np.arange(5000, 6000), loaded(pool).problem.thinned.positions)[0]
    return row, pool.assign(**{name: pool[name].astype(object).mask(pool.index == row, value)})


def test_every_row_gets_its_groups_and_a_weight(monkeypatch):
    monkeypatch.setattr(processes, "agreed", lambda value: pickle.loads(pickle.dumps(value)))
    wrong = SHEET.assign(income=SHEET.income.map({"high": "low", "low": "high"}))
    pd.concat([wrong, people(1, 5)]).to_csv("sheet.csv", index=False)
    pool = UNLABELLED.assign(sex=POOL.sex.where(POOL.index % 10 == 0))
    with_gap = pool.reindex([*range(3000), -1, *range(3000, 6000)])
    results = run("table", "w", settings_for(with_gap, id="ref", answers="sheet.csv") | {"steps": 25})
    assert any(notice.startswith("600 of the rows") for notice in results["notices"])
    found = pd.read_parquet("w/deployment_groups.parquet")
    assert found.row[:-1].tolist() == POOL.ref.tolist() and found.row[-1:].isna().all()
    chances = found.filter(like="probability_").rename(columns=lambda name: name.removeprefix("probability_"))
    np.testing.assert_allclose(found.weight, (chances / chances.mean() / 4).sum(axis=1), rtol=1e-4)
    likeliest = chances[:-1].idxmax(axis=1)
    assert (likeliest == POOL.sex + ":" + POOL.income).mean() > 0.85
    assert (likeliest[ROWS] == wrong.sex + ":" + wrong.income).all()
    assert (likeliest.str.partition(":")[0] == pool.sex)[::10].all()


def test_the_sample_is_uniform_and_the_same_from_any_container():
    places = loaded().problem.thinned.positions
    assert len(places) == MOST and np.bincount(places // 1500).min() > 200
    UNLABELLED.to_parquet("pool.parquet")
    UNLABELLED.to_json("pool.jsonl", orient="records", lines=True)
    assert hashed() == hashed(deployment="pool.parquet") == hashed(deployment="pool.jsonl")
    assert loaded(UNLABELLED[:MOST].reindex(range(3 * MOST))).problem.thinned is None


@pytest.mark.parametrize("columns", [["ref"], ["row_under_header"], ["size", "tone", "noise", "town"]])
def test_answers_find_their_rows_anywhere(columns):
    SHEET[[*columns, "income"]].to_csv("sheet.csv", index=False)
    problem = loaded(id="ref", answers="sheet.csv").problem
    np.testing.assert_array_equal(problem.thinned.positions[problem.deployment.is_answered], ROWS)
    answered = problem.deployment.answered
    assert [problem.groups.classes[y] for y in answered.classes] == SHEET.income.tolist()
    assert problem.deployment_count == len(POOL) and len(problem.deployment) <= MOST + len(ROWS)
    alike = TrainedRows(np.zeros(2, np.uint32), TrainedRows.of(problem).answered)
    assert alike.among(of_rows(problem.encoding, answered.rows), ROWS).all()


def test_rows_outside_the_sample_count():
    row, pool = changed(UNLABELLED, "size", "big")
    with pytest.raises(UserError, match=f"row {row + 1}, column 'size': 'big' is not a number"):
        loaded(pool)
    assert hashed(changed(UNLABELLED, "size", 1.234)[1]) != hashed()
    recorded = UNLABELLED.assign(sex=POOL.sex)
    assert loaded(changed(recorded, "sex", "other")[1]).problem.groups.attributes == ("female", "male", "other")
    with pytest.raises(UserError, match=r"every class of 'other', but deployment\.csv has rows"):
        loaded(changed(recorded, "sex", "other")[1], impossible="other:*")
    assert hashed(changed(recorded, "sex", None)[1]) != hashed(recorded)
    SHEET[["ref", "income"]].to_csv("sheet.csv", index=False)
    with pytest.raises(UserError, match="does not say which row"):
        loaded(changed(UNLABELLED, "ref", "p7")[1], id="ref", answers="sheet.csv")


def test_a_measurement_is_cut_alike_in_every_row():
    ages = np.random.default_rng(0).uniform(20, 80, len(POOL))
    pool = UNLABELLED.assign(sex=np.where(POOL.index == changed(UNLABELLED, "size", 0)[0], 120, ages))
    dataset = loaded(pool, LABELLED.assign(sex=ages[: len(LABELLED)]), attribute_edges="50,100")
    assert len(dataset.problem.deployment) == MOST and len(dataset.problem.groups.attributes) == 2
    found = np.concatenate([rows.attributes for _, rows in dataset.all_rows()])
    np.testing.assert_array_equal(found, np.where(pool.sex == 120, FOREIGN, pool.sex >= 50))


def test_a_part_may_lack_a_column():
    Path("parts").mkdir()
    UNLABELLED[:3000].drop(columns=["ref", "noise"]).to_parquet("parts/1.parquet")
    UNLABELLED[3000:].to_parquet("parts/2.parquet")
    names = [name for some, _ in loaded(deployment="parts", id="ref").all_rows() for name in some.to_pylist()]
    assert names == [""] * 3000 + POOL.ref[3000:].tolist()


def test_a_shuffled_row_number_is_no_input():
    numbers = np.random.default_rng(0).permutation(len(LABELLED) + len(POOL))
    tables = UNLABELLED.assign(n=numbers[: len(POOL)]), LABELLED.assign(n=numbers[len(POOL) :])
    assert "n" not in loaded(*tables).problem.encoding.columns


def test_a_file_that_changes_during_the_run_is_noticed():
    _, pool = changed(UNLABELLED, "size", 1.234)
    dataset = loaded()
    pool.to_csv("deployment.csv", index=False)
    with pytest.raises(UserError, match="has changed during the run"):
        list(dataset.all_rows())


def test_a_run_resumes_on_the_sample_that_it_began_with(monkeypatch):
    settings = settings_for() | {"method": "erm", "steps": 25}
    run("table", "w", settings)
    monkeypatch.setattr(sources, "MOST_ROWS", MOST // 2)
    assert run("table", "w", settings)["resumed_from_step"] == 25

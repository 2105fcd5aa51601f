from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import people, run, table_settings

from asm_jax import config
from benchmarks import results
from benchmarks.scenarios import Scenario
from benchmarks.suite import __main__ as suite
from benchmarks.suite.problems import PARTS
from benchmarks.suite.tasks import Task


def test_the_suite_scores_a_problem_between_its_floor_and_ceiling_and_keeps_its_runs(monkeypatch, capsys):
    def read(data):
        """Men's sizes are larger, so a model of men alone misjudges women."""
        table = people(3000, 0)
        return table.assign(size=table["size"] + 0.5 * (table.sex == "male"), family=np.arange(3000) // 3)

    task = Task(read, "income", "sex", "female:high", related="family", recorded=True)
    monkeypatch.setitem(PARTS, "aside", {"people": Scenario("table", source=task)})
    monkeypatch.setitem(config.TABLES, "steps", 200)
    monkeypatch.setattr(results, "FOLDER", Path())
    suite.main(["aside", "--seeds=1", "--out=.", "--publish"])
    assert "| aside | default | 1 | " in capsys.readouterr().out
    (row,) = pd.read_csv("suite.csv").itertuples()
    assert 0.85 < row.floor < row.ceiling < 0.96
    assert row.group_mean == pytest.approx(row.ceiling, abs=0.02)
    (honesty,) = pd.read_csv("honesty.csv").itertuples()
    assert (honesty.missing_groups, honesty.accuracy_held, honesty.good_runs) == (1, 1, "0 of 1")
    monkeypatch.setattr(suite.experiment, "fit", None)
    suite.main(["aside", "--seeds=1", "--out=.", "--publish"])
    assert len(pd.read_csv("suite.csv")) == 1


def test_a_third_of_the_problems_is_kept_aside():
    development, aside = (set(PARTS[part]) for part in ("development", "aside"))
    assert not development & aside
    assert 3 * len(aside) >= len(development | aside) >= 25


def test_the_within_attribute_baseline_never_sees_the_shortcut(tmp_path, capsys):
    settings = table_settings(tmp_path) | {"steps": 200, "report.baseline": False}
    within = run("table", "within", settings | {"method": "within_attribute"})["test"]
    erm = run("table", "erm", settings | {"method": "erm"})["test"]
    assert within["worst_group_accuracy"] > erm["worst_group_accuracy"] + 0.1
    with pytest.raises(SystemExit, match="2"):
        run("table", "none", settings | {"method": "within_attribute", "data.missing": "male:low"})
    assert "labelled rows of every class" in capsys.readouterr().err

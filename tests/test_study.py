from pathlib import Path

import pandas as pd
import pytest

from asm_jax import config
from benchmarks import study
from benchmarks.measure import measure
from benchmarks.scenarios import SCENARIOS
from benchmarks.studies import STUDIES, Study


def test_a_study_shows_failures_and_skips_finished_runs(generated_data, monkeypatch, capsys):
    monkeypatch.setenv("ASM_JAX_DATA", str(generated_data))
    variants = {"oracle": {"method": "erm", "hidden_labels": True, "steps": 25}, "broken": {"steps": 0}}
    monkeypatch.setitem(STUDIES, "small", Study(("acs",), variants, ("group_mean",)))
    monkeypatch.setattr(study.results, "FOLDER", Path("published"))
    Path("published").mkdir()
    study.main(["small", "--seeds=2", "--out=.", "--publish"])
    assert "| oracle | True | 2 | 0." in Path("small.md").read_text()
    published = study.results.read("small").set_index("variant")
    assert (published.seeds.to_dict(), published.failed_runs["broken"]) == ({"oracle": 2, "broken": 0}, 2)
    assert len(pd.read_csv("small.csv")) == 4
    assert Path("small.png").read_bytes().startswith(b"\x89PNG")
    capsys.readouterr()
    study.main(["small", "--seeds=2", "--out=."])
    assert "oracle 0:" not in capsys.readouterr().out
    monkeypatch.setitem(config.TABLES, "held_out", 0.2)
    study.main(["small", "--seeds=1", "--out=."])
    assert "oracle 0:" in capsys.readouterr().out


def test_a_shared_first_stage_changes_no_result(generated_data, monkeypatch):
    monkeypatch.setenv("ASM_JAX_DATA", str(generated_data))
    short, shared, alone = {"steps": 25, "balancing": "kmeans", "clustering.pretrain_steps": 25}, {}, {}
    measure(SCENARIOS["acs"], short, 0, shared)
    first_stages = dict(shared)
    results = [measure(SCENARIOS["acs"], short | {"loss.classes": 0.5}, 0, memory) for memory in (shared, alone)]
    assert first_stages and all(shared[key] is first_stages[key] for key in shared)
    assert results[0] | {"seconds": 0} == results[1] | {"seconds": 0}


def test_a_baseline_gets_as_many_steps_as_the_default(generated_data, monkeypatch):
    monkeypatch.setenv("ASM_JAX_DATA", str(generated_data))
    monkeypatch.setitem(config.TABLES, "steps", 26)
    steps = [measure(SCENARIOS["acs"], {"method": method}, 0, {})["steps"] for method in ("asm", "jtt")]
    assert steps == [26, 26]


@pytest.mark.parametrize("name", STUDIES)
def test_every_variant_is_a_valid_and_distinct_run(name):
    chosen = STUDIES[name]
    for scenario in chosen.scenarios[:: max(len(chosen.scenarios) - 1, 1)]:
        paths = {study.record_path(Path(), scenario, chosen.settings(scenario, own), 0) for own in chosen.variants}
        assert len(paths) == len(chosen.variants)
        assert max(len(path.name) for path in paths) < 240

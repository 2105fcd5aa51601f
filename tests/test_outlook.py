"""What a run says of its own accuracy."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import blobs, configured
from hypothesis import given
from hypothesis import strategies as st

from asm_jax import experiment, outlook
from asm_jax.data import splits
from asm_jax.data.sets import DeploymentSet, Groups, Rows
from asm_jax.evaluation import advice, estimates, metrics, scoring
from asm_jax.evaluation.scoring import Outputs
from asm_jax.training.loop import Trainer


def summary(dataset, **settings):
    """The summary without test labels, and the test figures."""
    trainer = Trainer(0)
    fitted = experiment.fit(configured("table", {"steps": 200} | settings), dataset.problem, trainer)
    blind = experiment.summarise(fitted, replace(dataset, test=None, hidden=None), trainer)
    return json.loads(json.dumps(blind, allow_nan=False)), scoring.score(fitted.model, dataset.test, dataset.problem)


def failed(results):
    return [check["name"] for check in results["checks"] if not check["passed"]]


def test_the_ranges_hold_the_truth_and_say_how_they_were_found():
    results, test = summary(blobs("a:1", apart=1.5, rows=8000))
    estimated = results["estimated"]
    assert [group["basis"] for group in estimated["groups"]] == ["measured", "inferred", "measured", "measured"]
    for group, truth in zip(estimated["groups"], test["groups"], strict=True):
        assert group["interval"][0] < truth["accuracy"] < group["interval"][1] < group["interval"][0] + 0.25
        assert group["share_interval"][0] < 0.25 < group["share_interval"][1] < 0.4
    assert estimated["intervals"]["auc"][0] < test["auc"] < estimated["intervals"]["auc"][1]
    assert estimated["ordinary"]["groups"][1]["accuracy"] < estimated["groups"][1]["accuracy"] - 0.1
    assert not failed(results)
    assert "a:1 is probably" in estimated["verdict"] and "suggest" in estimated["next_step"]


@pytest.mark.parametrize(("missing", "settings"), [("a:1,b:0", {}), ("a:1", {"method": "erm"})])
def test_where_nothing_can_be_known_the_range_says_so(missing, settings):
    estimated = summary(blobs(missing), **settings)[0]["estimated"]
    assert (estimated["groups"][1]["accuracy"], estimated["groups"][1]["interval"]) == (None, [0, 1])
    assert estimated["groups"][0]["basis"] == "measured"
    assert estimated["group_mean_accuracy"] is None
    assert "cannot be told without labels" in estimated["verdict"]


def test_a_model_that_knows_only_the_attribute_is_near_chance():
    dataset = blobs("a:1")
    blind = (
        rows.rows[:] * np.float32([[1, 1, 0, 0, 1, 1, 1, 1]]) for rows in (dataset.problem.labelled, dataset.hidden)
    )
    labelled, deployment = map(Rows.of, blind)
    problem = replace(
        dataset.problem,
        labelled=replace(dataset.problem.labelled, rows=labelled),
        deployment=DeploymentSet.of(deployment),
    )
    results, _ = summary(replace(dataset, problem=problem))
    assert "better_than_chance" in failed(results)
    assert results["estimated"]["verdict"].startswith("Do not rely")


@pytest.mark.parametrize(("rows", "passed"), [(1, True), (50, False)])
def test_one_wrong_held_out_row_is_no_sign_of_chance(rows, passed):
    groups, missing = Groups(("a", "b"), (0, 1)), np.array([False, True, False, False])
    grounds = estimates.Grounds(groups, missing, ~missing, missing & False, np.zeros((1, 4)), None, False)
    members = np.repeat(np.arange(4), [100, 0, 100, rows])
    chances = np.eye(2)[(np.arange(len(members)) % 100 >= 90) * 1]  # a tenth are wrong, and all of b:1
    outputs = Outputs(chances.argmax(1), chances, members % 2, members // 2)
    assert outlook._better_than_chance(estimates.Opinions.of(outputs, chances[:1], grounds), grounds).passed == passed


def test_a_model_that_loses_to_logistic_regression_fails_a_check():
    results, _ = summary(blobs("", apart=2, rows=8000), **{"optimiser.learning_rate": 1e-9})
    assert "beats_ordinary" in failed(results)


def test_copies_of_training_rows_are_no_measurement():
    dataset = blobs("", apart=1, columns=30, rows=1000)
    labelled = dataset.problem.labelled
    copies = replace(tiled := labelled.subset(np.arange(4000) % len(labelled)), rows=Rows.of(tiled.rows[:]))
    results, test = summary(replace(dataset, problem=replace(dataset.problem, labelled=copies)))
    assert results["estimated"]["basis"] == "inferred" and not results["estimated"]["settled"]
    assert results["estimated"]["intervals"]["worst_group_accuracy"][0] < test["worst_group_accuracy"]


def test_a_dozen_labels_are_enough_for_classes_that_lie_apart():
    dataset = blobs("a:1", apart=4)
    labelled, groups = dataset.problem.labelled, dataset.problem.groups
    dozen = labelled.subset(splits.draw_per_group(groups.of(labelled), np.full(4, 4), np.random.default_rng(0)))
    assert summary(replace(dataset, problem=replace(dataset.problem, labelled=dozen)))[1]["accuracy"] > 0.9


def test_nothing_is_settled_without_evidence():
    dataset = blobs("")
    results, test = summary(dataset, method="erm")
    assert not results["estimated"]["settled"] and "does not check" in results["estimated"]["verdict"]
    one_row = metrics.evaluate(*np.zeros((3, 1), int), dataset.problem.groups, dataset.problem.missing)
    settled = [advice.verdict(results["estimated"], results["checks"], rows)["settled"] for rows in (test, one_row)]
    assert settled == [True, False]


def test_a_baseline_is_not_said_to_use_the_recorded_attribute():
    dataset = blobs("a:1,b:0")
    recorded = DeploymentSet(dataset.hidden.rows, dataset.hidden.attributes)
    assert "solvable" in failed(
        summary(replace(dataset, problem=replace(dataset.problem, deployment=recorded)), method="erm")[0]
    )


def test_a_baseline_learns_from_answers_too():
    dataset = blobs("a:1,b:0")
    hidden, asked = dataset.hidden, np.arange(len(dataset.hidden)) < 200
    told = DeploymentSet(hidden.rows, np.where(asked, hidden.attributes, -1), np.where(asked, hidden.classes, -1))
    results, test = summary(replace(dataset, problem=replace(dataset.problem, deployment=told)), method="erm")
    assert test["worst_group_accuracy"] > 0.85
    assert results["estimated"]["groups"][1]["basis"] == "unknown"


@given(st.integers(0, 999), st.integers(2, 3), st.integers(0, 30), st.booleans())
def test_every_figure_lies_in_its_range(seed, classes, held, drifted):
    rng, groups = np.random.default_rng(seed), Groups(("a", "b"), tuple(range(classes)))
    posterior, (missing, inferable) = rng.dirichlet([0.2] * len(groups), 40), rng.random((2, len(groups))) < 0.6
    grounds = estimates.Grounds(groups, missing, ~missing, inferable, posterior, posterior.mean(0), drifted)
    chances = rng.dirichlet([1] * classes, held + 40)
    outputs = Outputs(chances[:held].argmax(1), chances[:held], *(rng.integers(n, size=held) for n in (classes, 2)))
    found = estimates.figures(estimates.Opinions.of(outputs, chances[held:], grounds), grounds)
    figures = [(found[name], interval) for name, interval in found["intervals"].items()]
    figures += [
        (g[name], g[key])
        for g in found["groups"]
        for name, key in [("accuracy", "interval"), ("share", "share_interval")]
    ]
    for value, (low, high) in figures:
        assert 0 <= low <= high <= 1
        assert value is None or low - 1e-9 <= value <= high + 1e-9

"""The estimate of the deployment rows' groups."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import blobs, configured
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from asm_jax.balancing import descriptors, diagnosis, likelihood
from asm_jax.balancing.calibration import Calibration
from asm_jax.balancing.evidence import Discriminants
from asm_jax.core.bags import Membership
from asm_jax.data import sources, splits
from asm_jax.data.kinds.images import ImageEncoding
from asm_jax.data.sets import DeploymentSet, Rows
from asm_jax.models.network import Network
from asm_jax.training.loop import Trainer
from benchmarks.scenarios import SCENARIOS


def balanced(problem, name="table", **settings):
    config = configured(name, {f"likelihood.{key}": value for key, value in settings.items()})
    network = Network.of(config.encoder, problem.encoding, problem.groups.shape)
    return likelihood.balance(problem, network, Trainer(0), config)


def share_found(membership: Membership, dataset):
    """Of the deployment rows of the missing groups."""
    truth = dataset.problem.groups.of(dataset.hidden)
    return (membership.likeliest == truth)[dataset.problem.missing.flat[truth]].mean()


def failed(balance):
    return [check.name for check in balance.checks if not check.passed]


@pytest.mark.parametrize(
    ("missing", "shape", "columns"),
    [("a:1", (2, 2), 8), ("a:1", (2, 2), 500), ("a:*", (2, 2), 8), ("a:0,b:1,c:2,d:0,d:1", (4, 3), 12)],
    ids=["one group", "wide", "a whole value", "many groups"],
)
def test_missing_groups_and_their_shares_are_found(missing, shape, columns):
    dataset = blobs(missing, shape, columns=columns)
    balance = balanced(dataset.problem)
    assert share_found(balance.membership, dataset) > 0.75
    true_shares = dataset.problem.groups.count(dataset.hidden).ravel() / len(dataset.hidden)
    np.testing.assert_allclose(balance.membership.shares, true_shares, atol=0.04)
    assert not failed(balance)


def test_rows_outside_the_sample_are_scored_in_their_own_places():
    dataset = blobs("a:1")
    assert share_found(balanced(dataset.problem, sample=300).membership, dataset) > 0.85


def test_a_recorded_attribute_tells_the_class_where_the_two_coincide_in_the_labels():
    dataset = blobs("a:1,b:0")
    problem = replace(dataset.problem, deployment=DeploymentSet(dataset.hidden.rows, dataset.hidden.attributes))
    assert share_found(balanced(dataset.problem).membership, dataset) < 0.7
    assert share_found(balanced(problem).membership, dataset) > 0.85


@pytest.mark.parametrize("with_attribute", [True, False])
def test_a_few_answers_tell_the_class_where_the_two_coincide_in_the_labels(with_attribute):
    dataset = blobs("a:1,b:0")
    hidden, asked = dataset.hidden, np.arange(len(dataset.hidden)) < 32
    attributes, answers = np.where(asked & with_attribute, hidden.attributes, -1), np.where(asked, hidden.classes, -1)
    problem = replace(dataset.problem, deployment=DeploymentSet(hidden.rows, attributes, answers))
    membership = balanced(problem, sample=600).membership
    assert share_found(membership, dataset) > 0.85
    np.testing.assert_array_equal(membership.likeliest[:32] % 2, hidden.classes[:32])


def test_answers_that_all_look_like_the_other_class_do_not_mislead():
    dataset = blobs("a:1,b:0", apart=1.5, rows=6000)
    hidden = splits.thin(dataset.hidden, dataset.problem.groups, np.array([[1, 0.1], [1, 1]]), np.random.default_rng(0))
    asked = (np.arange(len(hidden)) < 60) & ((hidden.attributes == 0) | (hidden.classes == 1))
    asked |= (hard := (hidden.attributes == 1) & (hidden.classes == 0) & (hidden.rows[:][:, 3] > 0.7)) & (
        hard.cumsum() < 40
    )
    told = DeploymentSet(hidden.rows, np.where(asked, hidden.attributes, -1), np.where(asked, hidden.classes, -1))
    shares = balanced(replace(dataset.problem, deployment=told)).membership.shares
    assert shares[2] > 3 * shares[1]


def test_near_copies_within_a_set_do_not_pass_for_a_missing_group():
    dataset, rng = blobs("a:1", columns=200, rows=1500), np.random.default_rng(0)

    def copied(rows):
        thrice = rows.subset(rng.permutation(3 * len(rows)) // 3)
        return replace(thrice, rows=Rows.of(thrice.rows[:] + 0.1 * rng.standard_normal((len(thrice), 200), np.float32)))

    labelled, hidden = copied(dataset.problem.labelled), copied(dataset.hidden)
    balance = balanced(replace(dataset.problem, labelled=labelled, deployment=DeploymentSet.of(hidden.rows)))
    assert balance.membership.shares[1] == pytest.approx(0.25, abs=0.04)
    assert (balance.membership.likeliest == dataset.problem.groups.of(hidden)).mean() > 0.84
    assert not balance.drifted


def test_drift_that_leaves_every_mean_and_spread_alone_is_reported():
    dataset = blobs("a:1")
    x = dataset.hidden.rows[:]
    x[:, 6] = 0.8 * x[:, 7] + 0.6 * x[:, 6]
    balance = balanced(replace(dataset.problem, deployment=DeploymentSet.of(Rows.of(x))))
    assert failed(balance) == ["no_drift"]
    assert "column 6" in balance.checks[0].message and "column 7" in balance.checks[0].message


def test_drift_does_not_erase_an_attribute_value_without_labels():
    dataset = blobs("a:*")
    x = dataset.hidden.rows[:] + np.float32([[0] * 7 + [1.5]])
    balance = balanced(replace(dataset.problem, deployment=DeploymentSet.of(Rows.of(x))))
    assert "no_drift" in failed(balance)
    assert share_found(balance.membership, dataset) > 0.75


@pytest.mark.parametrize(("missing", "shape"), [("a:1", (2, 2)), ("b:1", (6, 2))], ids=["missing", "labelled"])
def test_a_value_whose_classes_mean_the_opposite_is_named(missing, shape):
    dataset = blobs(missing, shape)
    labelled = dataset.problem.labelled
    swapped = replace(labelled, classes=np.where(labelled.attributes == 0, 1 - labelled.classes, labelled.classes))
    balance = balanced(replace(dataset.problem, labelled=swapped))
    assert "attribute is a contradict" in next(
        check.message for check in balance.checks if check.name == "same_meaning"
    )
    assert balance.doubtful[0].all() and not balance.doubtful[1:].any()


def test_the_plainest_rows_of_a_group_do_not_hide_the_rest():
    dataset = blobs("a:1", apart=1.5)
    members = dataset.test.subset((dataset.test.attributes == 0) & (dataset.test.classes == 1))
    plainest = members.subset(np.argsort(-members.rows[:][:, 3])[:30])
    problem = replace(dataset.problem, labelled=splits.joined(dataset.problem.labelled, plainest))
    without, told = (share_found(balanced(one).membership, dataset) for one in (dataset.problem, problem))
    assert told > without - 0.05 > 0.6


def test_a_group_that_is_rare_in_both_sets_but_well_labelled_is_not_sought():
    dataset = blobs("", rows=24_000)
    groups, kept, rng = dataset.problem.groups, np.array([[1, 0.15], [1, 1]]), np.random.default_rng(0)
    labelled, hidden = (splits.thin(rows, groups, kept, rng) for rows in (dataset.problem.labelled, dataset.hidden))
    balance = balanced(
        replace(dataset.problem, labelled=labelled, deployment=DeploymentSet.of(hidden.rows)), sample=1500
    )
    assert "scarce_groups" not in [check.name for check in balance.checks]
    assert balance.membership.shares[1] == pytest.approx(0.15 / 3.15, abs=0.015)


def test_an_absent_group_is_not_learnt_from_the_rows_of_another_class(real_data):
    config = configured("adult", {"data.root": str(real_data)})
    absent, present = (balanced(SCENARIOS[name].load(config).problem) for name in ("adult_group_absent", "adult"))
    assert absent.credence[0, 1] < 0.6 and np.delete(absent.credence, 1).min() == present.credence.min() == 1


def test_a_handful_of_unsure_rows_does_not_discredit_a_group():
    sure, unsure = [[[1, 0], [0, 0]], [[0, 0], [0, 1]]], [[[0.8, 0.2], [0, 0]]]
    few, many = (diagnosis.credence(np.array((sure * 4 + unsure) * times))[0, 1] for times in (20, 2000))
    assert few > 0.85 and many < 0.3


def test_a_rare_group_whose_labels_are_a_fair_sample_is_not_sought(real_data):
    problem = SCENARIOS["adult_nothing_missing"].load(configured("adult", {"data.root": str(real_data)})).problem
    assert not balanced(problem).scarce.any()


def test_rows_without_weight_teach_nothing():
    dataset = blobs("a:1")
    labelled = dataset.problem.labelled
    wrong = replace(labelled, classes=1 - labelled.classes).subset(labelled.attributes == 1)
    both = splits.joined(labelled, wrong)
    weighted = replace(both, weights=np.where(np.arange(len(both)) < len(labelled), 1, 1e-6))
    ignored, believed = (balanced(replace(dataset.problem, labelled=rows)).membership for rows in (weighted, both))
    truth = dataset.problem.groups.of(dataset.hidden)
    assert (ignored.likeliest == truth).mean() > 0.75 > (believed.likeliest == truth).mean()


def test_drift_in_every_column_is_reported_and_undone():
    dataset = blobs("a:1")
    problem = replace(dataset.problem, deployment=DeploymentSet.of(Rows.of(dataset.hidden.rows[:] + 0.7)))
    balance = balanced(problem, sample=600)
    assert failed(balance) == ["no_drift"]
    assert (balance.membership.likeliest == problem.groups.of(dataset.hidden)).mean() > 0.8


def test_no_score_has_seen_its_own_row():
    rng = np.random.default_rng(0)
    x, groups = rng.standard_normal((400, 300), np.float32), rng.integers(4, size=400)
    folds = np.arange(400) % 4
    scores = Discriminants.fit(x, folds, np.eye(4, dtype=np.float32)[groups], np.ones((2, 2), bool))(x, folds)
    assert (scores.sum(0).argmax(0) == groups).mean() < 0.32


def test_the_likelihoods_gradient_is_that_of_its_value(monkeypatch):
    rng, minimize, costs = np.random.default_rng(0), optimize.minimize, []
    monkeypatch.setattr(
        optimize, "minimize", lambda cost, *rest, **more: costs.append(cost) or minimize(cost, *rest, **more)
    )
    groups, allowed = rng.choice([0, 1, 2, 5], 60), (rng.random((50, 6)) < 0.7) | (np.arange(6) == 3)[None]
    counts = np.bincount(groups, minlength=6).reshape(2, 3).astype(float)
    Calibration.fit(rng.standard_normal((3, 6, 110), np.float32), groups, allowed, counts, steps=1)
    (cost,), position = costs, rng.random(15)
    slopes = [(cost(position + step)[0] - cost(position - step)[0]) / 0.02 for step in 0.01 * np.eye(15)]
    np.testing.assert_allclose(cost(position)[1], slopes, atol=1e-3)


@given(st.integers(4, 80), st.integers(0, 99))
def test_edges_are_described_alike_in_any_colour_on_any_ground(size, seed):
    ink = np.random.default_rng(seed).integers(2, size=(2, size, size, 1), dtype=np.uint8)
    purple, on_white = ink * np.uint8([[[[128, 0, 255]]]]), 255 - ink * np.uint8([[[[255, 100, 255]]]])
    first, second = (descriptors.of_images(ImageEncoding(size), images) for images in (purple, on_white))
    np.testing.assert_allclose(first[:, :-4], second[:, :-4], atol=2e-3)
    assert np.abs(first - second)[:, -4:].max() > 0.1


def test_digits_in_a_colour_without_labels_get_their_classes_even_if_it_lacks_one(real_data):
    dataset = sources.load(configured("cmnist_missing_colour", {"data.root": str(real_data), "seed": 2}))
    assert share_found(balanced(dataset.problem, "cmnist", sample=1500).membership, dataset) > 0.97
    kept = dataset.problem.groups.of(dataset.hidden) != 1
    balance = balanced(replace(dataset.problem, deployment=dataset.problem.deployment.subset(kept)), "cmnist")
    assert np.mean(balance.membership.likeliest % 2 == dataset.hidden.classes[kept]) > 0.97
    assert balance.membership.weights_in(1)[dataset.hidden.attributes[kept] == 0].mean() < 0.02


def test_digits_on_a_ground_without_labels_get_both_classes(real_data):
    config = configured("cmnist_missing_colour", {"data.root": str(real_data)})
    dataset = SCENARIOS["mnist_on_stripes"].load(config)
    assert share_found(balanced(dataset.problem, "cmnist", sample=1500).membership, dataset) > 0.75

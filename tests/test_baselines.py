from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import configured, corners, run
from scipy.special import softmax

from asm_jax.data import sources
from asm_jax.methods import adversary, crm, dann, dfr, dro, gdro, george, lff, mim
from asm_jax.models.trained import TrainedModel
from asm_jax.training.devices import AXIS
from asm_jax.training.history import read_curves


def test_dro_squares_the_excess_cost():
    assert dro.risk(jnp.array([0.25, 1.5, 2.5]), 0.5) == pytest.approx(5 / 3)


def test_group_dro_pools_devices_and_never_weights_a_missing_group():
    pooled = jax.vmap(lambda costs, groups: gdro.group_costs(costs, groups, 3), axis_name=AXIS)
    costs = pooled(jnp.array([[1.0, 2], [3, 8]]), jnp.array([[0, 0], [0, 2]]))[0]
    assert costs.tolist() == [2, 0, 8]
    np.testing.assert_allclose(
        gdro.reweight(jnp.array([0.5, 0, 0.5]), costs, np.log(2) / 6), [1 / 3, 0, 2 / 3], rtol=1e-6
    )


def test_lff_by_hand():
    assert lff.generalised_cross_entropy(-jnp.log(jnp.array([0.25])), 0.5)[0] == pytest.approx(1)
    averages = jnp.array([[4.0, 1, 3], [1, 2, 5]])
    weights = lff.difficulty(averages, jnp.array([0, 0, 1]), jnp.arange(3), 2)
    np.testing.assert_allclose(weights, [1 / 1.5, 0.25 / 1.25, 0.5], rtol=1e-5)


def test_the_adversarial_baselines_by_hand():
    value, gradient = jax.value_and_grad(lambda z: 3 * adversary.reverse_gradient(z, 0.5))(2.0)
    assert (value, gradient) == (6, -1.5)
    assert dann.ramp(jnp.array(0.1)) == pytest.approx(2 / (1 + np.exp(-1)) - 1)
    assert mim.negative_entropy(jnp.zeros((1, 4)))[0] == pytest.approx(-np.log(4))


def test_crm_extrapolates_the_normaliser_of_a_missing_group():
    scores = np.log([[1.0, 2, 3], [4, 8, 1]])
    logits = np.log([[1.0, 99, 1], [3, 99, 1]])
    found = crm.extrapolated_bias(scores, logits, np.array([True, False, True]))
    np.testing.assert_allclose(np.exp(found), [(1 / 2 + 4 / 4) / 2, (2 / 2 + 8 / 4) / 2, (3 / 2 + 1 / 4) / 2])


def test_georges_two_heads_give_an_outer_product():
    heads = np.array([0.3, -1, 2, 0, 1], np.float32)
    np.testing.assert_allclose(
        softmax(george.joint_logits(heads, 2)), np.outer(softmax(heads[:2]), softmax(heads[2:])).ravel(), rtol=1e-5
    )


def test_dfr_weighs_groups_equally():
    groups = np.repeat([0, 1], [5000, 300])
    z = np.random.default_rng(0).standard_normal((5300, 1)) + 2 * groups[:, None] - 1
    layer = dfr.last_layer(z, groups, 2, 1.0, 3, np.random.default_rng(0))
    np.testing.assert_allclose([np.diff(layer["kernel"][0])[0], np.diff(layer["bias"])[0]], [2, 0], atol=0.35)


SHORTCUT = {"attribute": 2, "label": 0.6, "noise": 0.3}
RARE_CLASS = {"attribute": 0, "label": 0.3, "noise": 0.3, "kept": ((1, 0.1), (1, 0.1))}
RARE_GROUPS = {"attribute": 2, "label": 0.3, "noise": 0.1, "kept": ((1, 0.02), (0.02, 1))}
UNBALANCED = {"bags.balanced": False, "held_out": 0}


def trained(folder, data, method, settings):
    shared = {"method": method, "steps": 300, "optimiser.learning_rate": 3e-3, "report.baseline": False}
    return run(corners(**data), folder, shared | settings)


@pytest.mark.parametrize(
    ("method", "data", "settings", "own"),
    [
        ("crm", SHORTCUT, {}, {}),
        ("self_training", SHORTCUT, {}, {}),
        ("dfr", SHORTCUT, {}, {}),
        ("george", SHORTCUT, {}, {"clustering.pretrain_steps": 200, "clustering.steps": 200}),
        ("gdro", RARE_CLASS, UNBALANCED, {}),
        ("jtt", RARE_CLASS, UNBALANCED, {}),
        ("lff", RARE_GROUPS, UNBALANCED | {"augment.dropout": 0, "optimiser.prior": 0, "steps": 150}, {"lff.q": 0.7}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_baseline_beats_erm_on_the_problem_that_it_is_for(method, data, settings, own):
    found, plain = trained("own", data, method, settings | own), trained("erm", data, "erm", settings)
    assert found["test"]["worst_group_accuracy"] > plain["test"]["worst_group_accuracy"] + 0.2
    assert found["oracle"] == TrainedModel.load(Path("own")).oracle == (method == "dfr")


def test_dro_stops_pushing_rows_that_are_under_its_threshold():
    rows = sources.load(configured(corners())).test.rows
    for method in ("dro", "erm"):
        assert trained(method, {}, method, {"held_out": 0})["test"]["accuracy"] > 0.99
    dro, erm = (TrainedModel.load(Path(method)).probabilities(rows).max(1).mean() for method in ("dro", "erm"))
    assert np.exp(-0.3) < dro < 0.9 < 0.97 < erm


@pytest.mark.parametrize(("method", "term", "weight"), [("mim", "attribute", 0.3), ("dann", "domain", 10.0)])
def test_an_adversarial_baseline_learns_the_class_and_holds_its_adversary_back(method, term, weight):
    # With a negligible weight the encoder is ERM's, while Adam still trains the adversary at full speed.
    costs = []
    for folder, strength in [("own", weight), ("erm", 1e-4)]:
        found = trained(folder, SHORTCUT, method, {f"{method}.weight": strength, "optimiser.prior": 0})
        assert found["test"]["attribute_accuracy"]["b"] > 0.9
        costs.append(np.mean(list(read_curves(Path(folder, "tensorboard"))[method][term].values())[-10:]))
    assert costs[0] > costs[1] + 0.05

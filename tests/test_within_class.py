"""Matching within a class."""

import jax.numpy as jnp
import numpy as np
import pytest
from helpers import people, run, table_settings

from asm_jax.core import Grouped, WithinClassGame
from asm_jax.core.within_class import STRENGTH


def game(logits, emphasis):
    """Its discriminator gives each part the logits of the group of the part's first row."""

    def discriminate(table, z, within):
        return table[within.argmax(2)][None]

    rules = WithinClassGame(None, discriminate, {}, {}, emphasis=np.array(emphasis, np.float32))
    return rules, jnp.array(logits)


def test_the_losses_by_hand():
    # One row of each group. Class 0's verdicts are right by 3 to 1; class 1's ignore the rows.
    odds = np.log([[3, 1, 1, 1], [1, 4, 1, 1], [1, 1, 3, 1], [1, 4, 1, 1]])
    z = Grouped(jnp.zeros((2, 1, 2, 1)), jnp.array([[[0, 1]], [[2, 3]]]))
    rules, table = game(odds, [[1, 1], [1, 1]])
    divergence = (np.log(0.5 / 0.75) + np.log(0.5 / 0.25)) / 2
    assert rules.matching_loss(table, z) == pytest.approx(STRENGTH * divergence / 2, rel=1e-5)
    cost, guessing, accuracy = rules.discrimination(table, z)
    assert cost == pytest.approx(-np.log([0.75, 0.75, 0.8, 0.2]).mean(), rel=1e-5)
    assert guessing == pytest.approx(-np.log([0.5, 0.5, 0.8, 0.2]).mean(), rel=1e-5)
    assert accuracy == 0.75
    rules, table = game(odds, [[0, 1], [1, 1]])
    assert rules.matching_loss(table, z) == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("more", [{"discriminator.pooling": "instance"}, {"bags.size": 1}], ids=["rows", "small bags"])
def test_verdicts_on_rows_and_bags_with_fewer_rows_than_groups_learn_too(tmp_path, more):
    settings = table_settings(tmp_path) | {"steps": 200, "report.baseline": False} | more
    assert run("table", "w", settings)["test"]["worst_group_accuracy"] > 0.8


def test_the_adversary_takes_the_attribute_out_of_z(tmp_path):
    def harder_for_women(table):
        """``size`` is the better sign of the class, but its spread gives the attribute away. ``noise`` is fair."""
        sign = np.where(table.income == "high", 1, -1)
        return table.assign(size=table["size"] + 1.5 * sign * (table.sex == "male"), noise=table.noise + sign, tone=0)

    labelled, deployment, test = (harder_for_women(people(3000, seed)) for seed in range(3))
    settings = table_settings(tmp_path, labelled, deployment.drop(columns="income"), test)
    settings |= {"steps": 400, "report.baseline": False}
    matched, free = (run("table", str(weight), settings | {"loss.adversarial": weight})["test"] for weight in (0.5, 0))
    assert matched["attribute_probe"]["accuracy"] < free["attribute_probe"]["accuracy"] - 0.03
    assert matched["group_mean_accuracy"] > 0.9

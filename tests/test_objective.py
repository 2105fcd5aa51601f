from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import configured, prepared, table_settings
from scipy.stats import kstest

from asm_jax.methods import erm, support_matching
from asm_jax.training.devices import AXIS
from asm_jax.training.first_weights import HASHED, initial_state
from asm_jax.training.learner import Learner
from asm_jax.training.loop import Trainer


def matching(folder, **settings):
    """The game, the stage, its first state, and a step's batches."""
    problem, balance, network, config = prepared(
        configured("table", table_settings(folder) | {"balancing": "none"} | settings)
    )
    stage = support_matching.stage(problem, balance, network, config)
    game = support_matching.Matching.of(
        network, Learner.of(network, config, len(problem.labelled), config.steps), config, None
    ).game
    batches = jax.tree.map(lambda leaf: leaf[:], stage.draw(np.random.default_rng(0), 2))
    return game, stage, initial_state(stage, 0).replace(best=None), batches


def on_one_device(function, *inputs):
    mapped = jax.vmap(lambda _, *inputs: function(*inputs), (0, *[None] * len(inputs)), axis_name=AXIS)
    return jax.tree.map(lambda leaf: np.array(leaf)[0], jax.jit(mapped)(jnp.zeros(1), *inputs))


def same(first, second):
    return all(jax.tree.leaves(jax.tree.map(np.array_equal, first, second)))


@pytest.mark.parametrize("stop", [True, False])
def test_the_stop_keeps_the_matching_gradient_from_deployment_rows(tmp_path, stop):
    game, _, state, (batch,) = matching(tmp_path, stop_gradient=stop)

    def loss(labelled, deployment):
        rows = batch._replace(
            labelled=batch.labelled._replace(x=labelled), deployment=batch.deployment._replace(x=deployment)
        )
        return game.matching_loss(state.params["discriminator"], game.forward(state.params["network"], rows, None).z)

    labelled, deployment = jax.jit(jax.grad(loss, (0, 1)))(batch.labelled.x, batch.deployment.x)
    assert np.any(labelled)
    assert np.any(deployment) != stop


def test_each_player_leaves_the_other_alone(tmp_path):
    game, _, state, (batch,) = matching(tmp_path)
    after, _, z = on_one_device(game.update_network, state, batch)
    assert same(after.params["discriminator"], state.params["discriminator"])
    assert not same(after.params["network"]["encoder"], state.params["network"]["encoder"])
    after, _ = on_one_device(game.update_discriminator, state, z)
    assert same(after.params["network"], state.params["network"])
    assert not same(after.params["discriminator"], state.params["discriminator"])


def test_the_discriminator_takes_several_updates_and_its_members_are_reset_one_by_one(tmp_path):
    settings = {"updates": 3, "fresh_bags": True, "members": 12, "reset_probability": 0.5}
    _, stage, state, batches = matching(tmp_path, **{f"discriminator.{key}": value for key, value in settings.items()})
    assert len({batch.labelled.row.tobytes() for batch in batches}) == 4
    after, _ = on_one_device(stage.step, state, batches)
    adam = after.optimisers["discriminator"][0]
    assert adam.count == 3
    reset = ~adam.nu["Dense_0"]["kernel"].any((1, 2))
    moved = np.abs(
        after.params["discriminator"]["Dense_0"]["kernel"] - state.params["discriminator"]["Dense_0"]["kernel"]
    )
    assert 0 < reset.sum() < 12
    np.testing.assert_array_equal(moved.max((1, 2)) > 0.05, reset)


def test_an_attribute_code_of_one_dimension_can_learn(tmp_path):
    game, stage, _, (batch,) = matching(tmp_path, **{"encoder.code_size": 1, "steps": 100})
    assert game.forward(Trainer(0).run(stage).network, batch, None).terms["attribute"] < 0.3


def test_an_optimiser_starts_from_its_own_state(tmp_path):
    _, stage, _, _ = matching(tmp_path)
    state = initial_state(replace(stage, optimisers={"network": optax.inject_hyperparams(optax.sgd)(0.25)}), 0)
    assert state.optimisers["network"].hyperparams["learning_rate"] == 0.25


def test_first_weights_are_uniform_and_independent_of_each_other():
    key = jax.random.key(0, impl=HASHED)
    keys = [key, jax.random.key(1, impl=HASHED), *jax.random.split(key), *(jax.random.fold_in(key, n) for n in (0, 1))]
    draws = np.array([jax.random.uniform(key, (40_000,)) for key in keys])
    assert all(kstest(row, "uniform").pvalue > 1e-3 for row in draws)
    assert np.abs(np.triu(np.corrcoef([*draws, *np.roll(draws, 1, 1)]), 1)).max() < 0.02


class Witness(nn.Module):
    """Its statistics record what it was given, and the random numbers that it drew."""

    @nn.compact
    def __call__(self, x, train):
        mean, draw = (self.variable("seen", name, jnp.zeros, ()) for name in ("mean", "draw"))
        if train:
            mine = jax.random.uniform(self.make_rng("dropout"))
            mean.value, draw.value = x[:, 0].mean(), jnp.ptp(jax.lax.all_gather(mine, AXIS))
        return x


def test_an_encoders_statistics_are_pooled_over_devices_and_its_random_numbers_are_not_shared(tmp_path):
    settings = {"method": "erm", "encoder.module": Witness(), "augment.dropout": 0.0}
    problem, _, network, config = prepared(configured("table", table_settings(tmp_path) | settings))
    stage = erm.stage("erm", problem, network, config)
    bags = jax.tree.map(lambda leaf: leaf[:][:, None], stage.draw(np.random.default_rng(0), 2))
    step, state = jax.jit(jax.vmap(stage.step, (None, 0), axis_name=AXIS)), initial_state(stage, 0).replace(best=None)
    first, second = (step(state.replace(step=n), bags)[0].params["network"]["statistics"]["seen"] for n in range(2))
    np.testing.assert_allclose(first["mean"], bags.x[..., 0].mean(), rtol=1e-4)
    assert 0 < first["draw"][0] != second["draw"][0]


def moments_after_a_step(folder, **settings):
    """Adam's first moments are the gradient, scaled."""
    _, stage, state, batches = matching(folder, **{"optimiser.clip": 0.0, **settings})
    after, metrics = on_one_device(stage.step, state, batches)
    assert {leaf.dtype for leaf in jax.tree.leaves((after.params, metrics))} == {np.dtype("float32")}
    return np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(optax.tree.get(after.optimisers["network"], "mu"))])


def test_accumulation_gives_the_whole_gradient_and_bfloat16_nearly_does(tmp_path):
    whole = moments_after_a_step(tmp_path)
    np.testing.assert_allclose(moments_after_a_step(tmp_path, accumulate=2), whole, atol=1e-6)
    error = np.linalg.norm(moments_after_a_step(tmp_path, precision="bfloat16") - whole) / np.linalg.norm(whole)
    assert 1e-5 < error < 0.03

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from asm_jax.core.bags import Membership, Pools, balanced_slots
from asm_jax.data.batches import generator, stream
from asm_jax.data.kinds.tables import plain_numbers
from asm_jax.data.sets import DeploymentSet, Groups, LabelledSet, Problem, Rows
from asm_jax.training.devices import local_share
from asm_jax.training.sampling import BagSampler

supports = arrays(bool, st.tuples(st.integers(1, 5), st.integers(2, 5))).map(
    lambda seen: seen | (~seen.any(0) & (np.arange(len(seen)) == 0)[:, None])
)


def sampler_for(seen, size, rng, **options):
    """Each row's features are its attribute, its class and its number."""
    groups = Groups(tuple(map(str, range(seen.shape[0]))), tuple(range(seen.shape[1])))

    def rows(allowed):
        member = rng.permutation(np.repeat(np.flatnonzero(allowed), rng.integers(1, 30, allowed.sum())))
        a, y = np.divmod(member, seen.shape[1])
        return LabelledSet(Rows.of(np.stack([a, y, np.arange(len(a))], 1)), y, a)

    labelled, hidden = rows(seen), rows(groups.possible)
    problem = Problem(groups, plain_numbers(3), labelled, DeploymentSet.of(hidden.rows))
    return BagSampler(problem, size, groups.possible, Membership.hard(groups.of(hidden), seen.size), True, **options)


def make_up(bag, shape):
    counts = np.zeros(shape, int)
    np.add.at(counts, (bag[:, 0], bag[:, 1]), 1)
    return counts


@given(supports, st.integers(1, 3), st.integers(0, 99))
def test_bags_follow_the_three_rules(seen, each, seed):
    rng = np.random.default_rng(seed)
    batch = sampler_for(seen, each * seen.size, rng).both(rng, 3)
    for bag in batch.deployment.x[:]:
        assert (make_up(bag, seen.shape) == each).all()
    for bag in batch.labelled.x[:]:
        counts = make_up(bag, seen.shape)
        assert (counts.sum(0) == each * len(seen)).all()
        assert (counts[:, seen.all(0)] == each).all()
        assert (counts[seen] >= each).all()
        assert not counts[~seen].any()


def test_stand_ins_are_uniform_over_the_attributes_that_the_class_has():
    seen, rng = np.array([[1, 1], [1, 0], [0, 0]], bool), np.random.default_rng(0)
    rows = sampler_for(seen, 6, rng).labelled(rng, 4000).x[:].reshape(-1, 3)
    np.testing.assert_allclose(make_up(rows, seen.shape) / 4000, [[1.5, 3], [1.5, 0], [0, 0]], atol=0.03)


@pytest.mark.parametrize(("shape", "size"), [((6, 60), 60), ((2, 2), 2), ((3, 3), 64), ((4, 7), 5)])
def test_leftover_slots_are_as_even_as_can_be_and_equal_in_expectation(shape, size):
    slots = balanced_slots(np.ones(shape, bool), 6000, size, np.random.default_rng(0))
    counts = np.stack([np.bincount(bag, minlength=np.prod(shape)) for bag in slots])
    assert np.ptp(counts, axis=1).max() <= 1
    assert np.ptp(counts.reshape(-1, *shape).sum(1), axis=1).max() <= 1
    np.testing.assert_allclose(counts.mean(0), size / np.prod(shape), atol=0.025)


def test_rows_are_drawn_in_proportion_to_their_weights():
    weights = np.array([[0.9, 0.1, 0], [0.3, 0.7, 0], [0, 1, 0]], np.float32)
    pools, rng = Pools(Membership.soft(weights)), np.random.default_rng(0)
    assert pools.filled.tolist() == [True, True, False]
    for pool in range(2):
        shares = np.bincount(pools.draw(np.full(40000, pool), rng), minlength=3) / 40000
        np.testing.assert_allclose(shares, weights[:, pool] / weights[:, pool].sum(), atol=0.01)
    assert 2 not in pools.draw(np.zeros(40000, int), rng)


def test_unbalanced_bags_draw_rows_uniformly():
    rng = np.random.default_rng(0)
    sampler = sampler_for(np.array([[1, 1], [1, 0]], bool), 100, rng, balanced=False)
    drawn = np.bincount(sampler.labelled(rng, 2000).row.ravel())
    np.testing.assert_allclose(drawn / drawn.mean(), 1, atol=0.1)


@given(st.integers(1, 4), st.integers(1, 4), st.integers(1, 9))
def test_rows_keep_their_features_when_grouped_into_bags(steps, bags, size):
    rng = np.random.default_rng(0)
    sampler = sampler_for(np.ones((2, 3), bool), size, rng)
    for dealt in local_share(sampler.both(rng, steps * bags), steps, bags):
        assert dealt.x.shape == (1, steps, bags, size, 3)
        np.testing.assert_array_equal(dealt.x, np.stack([dealt.slot // 3, dealt.slot % 3, dealt.row], -1))


def test_a_stream_that_starts_late_gives_the_same_elements():
    def element(index):
        return generator(7, "stage", index).integers(10**9)

    with stream(element, 0, 6) as whole, stream(element, 4, 6) as tail:
        elements = list(whole)
        assert len(set(elements)) == 6
        assert list(tail) == elements[4:]


def test_an_empty_pool_is_refused_and_not_filled_from_its_neighbour():
    pools = Pools(Membership(np.array([[0], [2]]), np.ones((2, 1), np.float32), 3))
    with pytest.raises(ValueError, match=r"Pools \[1\] have no rows"):
        pools.draw(np.array([0, 1, 2]), np.random.default_rng(0))

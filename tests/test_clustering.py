from dataclasses import replace

import numpy as np
from helpers import blobs, configured

from asm_jax.balancing import ranking
from asm_jax.data import splits
from asm_jax.training.loop import Trainer


def test_a_rare_labelled_group_does_not_take_the_rows_of_a_common_one_that_it_overlaps():
    problem = blobs("a:1", apart=0.3).problem
    kept = np.array([[1.0, 0.0], [0.2, 0.2]])
    labelled = splits.thin(problem.labelled, problem.groups, kept, np.random.default_rng(0))
    config = configured("adult", {"balancing": "ranking", "clustering.steps": 100})
    clusters = ranking.cluster(replace(problem, labelled=labelled), Trainer(0), config, 4, np.arange(4))
    common, _, _, rare = np.bincount(clusters, minlength=4)
    assert common > 2 * rare, (common, rare)

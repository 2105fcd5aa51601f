"""One of two processes that fit the same problems: python disagreeing.py HOST:PORT 0|1

The second one's scores, codes, components and guesses are all wrong. Each prints digests of what it trains with.
"""

import hashlib
import itertools
import sys
from dataclasses import replace

import jax
import numpy as np
import pytest

from asm_jax import config, experiment, validation
from asm_jax.data import attributes
from asm_jax.data.kinds.tables import plain_numbers
from asm_jax.data.sets import DeploymentSet, Groups, LabelledSet, Problem, Rows
from asm_jax.models import rowwise
from asm_jax.models.pretrained import backbones, features
from asm_jax.training import devices, processes
from asm_jax.training.first_weights import initial_state
from asm_jax.training.loop import Trainer
from asm_jax.training.stage import Outcome


def show(name, *trees):
    content = b"".join(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(trees))
    print("stage", name, hashlib.sha256(content).hexdigest(), flush=True)


class Showing(Trainer):
    """A step's constants and bags decide its result, so it need not be compiled."""

    def run(self, stage):
        state = initial_state(stage, self.seed)
        bags = jax.tree.map(lambda leaf: leaf[:][None], stage.draw(np.random.default_rng(0), stage.bags))
        program = jax.make_jaxpr(jax.vmap(stage.step, (None, 0), axis_name=devices.AXIS))(state, bags)
        # Which rows are drawn must agree. Their codes may differ by rounding.
        show(stage.name, program.consts, [leaf for leaf in jax.tree.leaves(bags) if leaf.dtype.kind == "i"])
        return Outcome(stage.name, state.params, 0, 0, "", None, None)


def go_wrong(patch):
    rng, rising = np.random.default_rng(1), itertools.count(1.0)
    chunks, components, completed = rowwise.chunks, features._components, attributes.completed

    def garbled(leaf):
        return rng.permutation(leaf) if leaf.dtype.kind == "i" else leaf + rng.normal(0, 3, leaf.shape).astype("f")

    patch.setattr(Trainer, "_scorer", lambda *_: lambda params: next(rising))
    patch.setattr(rowwise, "chunks", lambda *given: (jax.tree.map(garbled, found) for found in chunks(*given)))
    patch.setattr(features, "_components", lambda *given: jax.tree.map(np.negative, components(*given)))
    patch.setattr(attributes, "completed", lambda problem, _: completed(problem, rng))


def main(coordinator, number):
    processes.join(coordinator, 2, number)
    patch, rng = pytest.MonkeyPatch(), np.random.default_rng(0)
    a, y = rng.integers(2, size=(2, 600))
    everyone = LabelledSet(Rows.of(rng.normal(np.stack([a, y], 1).repeat(2, 1)).astype("f")), y, a)
    labelled, unknown, deployment = map(everyone.subset, np.split(np.arange(600), 3))
    groups = Groups(("a", "b"), (0, 1))
    problem = Problem(groups, plain_numbers(4), labelled, DeploymentSet.of(deployment.rows), unknown)
    if number:
        go_wrong(patch)

    def settings(name, **changes):
        return validation.configured(config.load(name), {"steps": 100, **changes})

    stage = experiment.fit(settings("adult", method="erm"), problem, Trainer(0)).main_stage
    show(stage.name, stage.chosen_step, stage.score, stage.params)
    experiment.fit(settings("adult", balancing="kmeans"), problem, Showing(0))
    for method in ("self_training", "george", "jtt"):
        experiment.fit(settings("adult", method=method), problem, Showing(0))

    maps = Rows.of(rng.standard_normal((200, 400), np.float32))
    patch.setattr(backbones, "pretrained", lambda name: {})
    patch.setattr(features, "of_rows", lambda *_: maps)
    _, _, fixed = experiment._for_training(settings("pacs"), replace(problem, without_attribute=None))
    show("details", fixed)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))

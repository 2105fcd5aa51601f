"""The one training loop. It knows stages and states, and no method."""

import operator
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import jax
import numpy as np

from asm_jax import progress
from asm_jax.data import batches
from asm_jax.data.batches import Draw
from asm_jax.errors import Interrupted, TrainingError
from asm_jax.training import devices
from asm_jax.training.checkpoints import Checkpoints
from asm_jax.training.preemption import stop_requests
from asm_jax.training.stage import Outcome, Stage
from asm_jax.training.state import Metrics, Selection, TrainState

LOG_EVERY = 50
CONFER_EVERY = 10
JUDGEMENTS = 20
JUDGED_BATCHES = 12
AS_GOOD = 0.01
"""Held-out scores this close are a tie, which the later, better-annealed weights win."""

Log = Callable[[str, int, dict[str, float]], None]
"""Takes a stage's name, the step within it, and mean metrics."""


class Trainer:
    """Runs stages in turn. Everything random follows from the seed, the stage's name and the step."""

    def __init__(
        self,
        seed: int,
        checkpoints: Checkpoints | None = None,
        checkpoint_every: int = 0,
        log: Log = lambda *_: None,
    ) -> None:
        self.seed, self.log = seed, log
        self.checkpoints, self.checkpoint_every = checkpoints, checkpoint_every
        self.resumed_from_step = max(checkpoints.steps(), default=0) if checkpoints else 0
        self.outcomes: list[Outcome] = []
        self.pretrained: dict[str, Any] = {}
        """Parts that every player who has them starts from, unless the stage has warm ones."""

    def run(self, stage: Stage) -> Outcome:
        offset = sum(outcome.steps for outcome in self.outcomes)
        state = self.initial_state(stage)
        if self.checkpoints and (saved := self.checkpoints.steps(offset, offset + stage.steps)):
            state = self.checkpoints.restore(saved[-1], state)
        rate = None
        if state.step < stage.steps:
            state, rate = self._train(stage, state, offset)
        if stage.judge and state.best:
            params, step, rule, score = state.best.params, state.best.step, stage.judge.rule, float(state.best.score)
        else:
            params, step, rule, score = state.params, state.step, "last step", None
        self.outcomes.append(Outcome(stage.name, params, stage.steps, int(step), rule, score, rate))
        return self.outcomes[-1]

    def run_aside(self, stage: Stage) -> Outcome:
        """For a stage that only guides another. It has its own checkpoints, and shifts no later stage's steps."""
        with self.checkpoints.aside(stage.name) if self.checkpoints else nullcontext() as checkpoints:
            other = Trainer(self.seed, checkpoints, self.checkpoint_every, self.log)
            other.pretrained = self.pretrained
            return other.run(stage)

    def initial_state(self, stage: Stage) -> TrainState:
        words = batches.generator(self.seed, f"{stage.name} weights").integers(2**32, size=6, dtype=np.uint32)
        params = jax.device_get(devices.initialiser(stage.fresh, tuple(stage.warm))(words[:4]))
        for player, parts in params.items():
            ready = self.pretrained | dict(stage.warm if player == "network" else {})
            parts |= {part: value for part, value in ready.items() if part in parts}
        # Every optimiser here starts from zeros, which need no compilation.
        shapes = {player: jax.eval_shape(tx.init, params[player]) for player, tx in stage.optimisers.items()}
        optimisers = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
        best = Selection(params, np.array(np.inf), np.array(0), np.array(np.inf)) if stage.judge else None
        return TrainState(np.array(0, np.int32), words[4:], params, optimisers, stage.extras, best)

    def _train(self, stage: Stage, start: TrainState, offset: int) -> tuple[TrainState, float | None]:
        bags = devices.round_up(stage.bags, stage.pieces)
        if bags != stage.bags:
            pieces = f" and accumulate={stage.pieces}" if stage.pieces > 1 else ""
            progress.say(
                f"{stage.name}: {stage.bags} bags rounded up to {bags}, for {jax.device_count()} devices{pieces}."
            )
        block = max(size for size in range(1, stage.steps_a_call + 1) if stage.steps % size == 0)
        step = devices.parallel(stage.step, block)

        def draw(call: int) -> Any:
            drawn = stage.draw(batches.generator(self.seed, stage.name, call), block * bags)
            return devices.local_share(drawn, block, bags)

        done, best = int(start.step), start.best
        state = devices.replicate(start.replace(best=None))
        pending: list[Metrics] = []
        clock = None

        def due(interval: int) -> bool:
            return done == stage.steps or (interval > 0 and done % interval < block)

        with (
            batches.stream(draw, done // block, stage.steps // block) as stream,
            progress.bar(stage.name, stage.steps) as report,
            stop_requests(listen=self.checkpoints is not None) as should_stop,
        ):
            for batch in stream:
                state, metrics = step(state, batch)
                pending.append(metrics)
                done += block
                if clock is None:
                    jax.block_until_ready(state)
                    clock = time.perf_counter(), done
                stopping = should_stop(due(CONFER_EVERY))
                saving = stopping or (self.checkpoints is not None and due(self.checkpoint_every))
                judging = due(max(stage.steps // JUDGEMENTS, 1))
                if saving or due(LOG_EVERY) or (judging and stage.judge):
                    self._log(stage, done, pending)
                    report(done)
                if judging and stage.judge and best and done >= stage.judge.start * stage.steps:
                    best = self._judge(stage, devices.to_host(state.params), done, best)
                if saving or done == stage.steps:
                    snapshot = devices.to_host(state).replace(best=best)
                    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(snapshot.params)):
                        raise _diverged(stage.name, "weights", done)
                    if self.checkpoints:
                        self.checkpoints.save(offset + done, snapshot, stage.name, offset)
                if stopping:
                    raise Interrupted(f"Stopped on request at step {offset + done}. The same command resumes the run.")
        timed = clock is not None and done > clock[1]
        return snapshot, (done - clock[1]) / (time.perf_counter() - clock[0]) if clock and timed else None

    def _log(self, stage: Stage, done: int, pending: list[Metrics]) -> None:
        fetched = devices.to_host(pending)
        pending.clear()
        series = {name: np.concatenate([metrics[name] for metrics in fetched]) for name in fetched[0]}
        finite = np.asarray(np.isfinite(list(series.values())).all(0))
        if not finite.all():
            raise _diverged(stage.name, "loss", done - len(finite) + int(finite.argmin()) + 1)
        self.log(stage.name, done, {name: float(values.mean()) for name, values in series.items()})

    def score(self, stage: Stage, params: dict[str, Any], draw: Draw) -> float:
        """The judge's mean score. Every stage is given the same bags, so that restarts can be compared."""
        assert stage.judge
        on_device = jax.device_put(params)
        drawn = draw(batches.generator(self.seed, "judging"), JUDGED_BATCHES * stage.bags)
        pieces = np.arange(JUDGED_BATCHES * stage.bags).reshape(JUDGED_BATCHES, -1)
        scores = [stage.judge.score(on_device, jax.tree.map(operator.itemgetter(bags), drawn)) for bags in pieces]
        return float(np.mean(jax.device_get(scores)))

    def _judge(self, stage: Stage, params: dict[str, Any], done: int, best: Selection) -> Selection:
        assert stage.judge
        score = self.score(stage, params, stage.judge.draw)
        if not np.isfinite(score):
            raise _diverged(stage.name, "held-out score", done)
        self.log(stage.name, done, {"held_out_score": score})
        if score > best.lowest_score + AS_GOOD:
            return best
        return Selection(params, np.array(score), np.array(done), np.array(min(score, float(best.lowest_score))))


def _diverged(stage: str, what: str, step: int) -> TrainingError:
    return TrainingError(f"Non-finite {what} at step {step} of the {stage} stage. Lower the learning rate.")

"""The one training loop. It knows stages and states, and no method."""

import math
import operator
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from asm_jax import progress
from asm_jax.core.state import Metrics, Params, TrainState
from asm_jax.data import batches
from asm_jax.errors import Interrupted, TrainingError
from asm_jax.training import devices, processes, programs
from asm_jax.training.checkpoints import Checkpoints, by_name
from asm_jax.training.first_weights import initial_state
from asm_jax.training.preemption import stop_requests
from asm_jax.training.stage import Outcome, Selection, Stage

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
        self.outcomes: list[Outcome] = []

    @property
    def steps_taken(self) -> int:
        return sum(outcome.steps for outcome in self.outcomes)

    def run(self, stage: Stage) -> Outcome:
        if any(stage.name == outcome.name for outcome in self.outcomes):
            raise ValueError(f"A run cannot have two stages called {stage.name!r}: they would share checkpoints.")
        state, rate = initial_state(stage, self.seed), None
        if self.checkpoints and self.checkpoints.latest(stage.name):
            state = self.checkpoints.restore(stage.name, state)
        if state.step < stage.steps:
            state, rate = self._train(stage, state)
        if stage.judge and state.best.step:
            params, step, rule, score = state.best.params, state.best.step, stage.judge.rule, float(state.best.score)
        else:
            params, step, rule, score = state.params, state.step, "last step", None
        self.outcomes.append(Outcome(stage.name, params, stage.steps, int(step), rule, score, rate))
        return self.outcomes[-1]

    def _train(self, stage: Stage, start: TrainState) -> tuple[TrainState, float | None]:
        bags = devices.round_up(stage.bags, stage.pieces)
        if bags != stage.bags:
            pieces = f" and accumulate={stage.pieces}" if stage.pieces > 1 else ""
            progress.say(
                f"{stage.name}: {stage.bags} bags rounded up to {bags}, for {jax.device_count()} devices{pieces}."
            )
        # An earlier release may have stopped between the ends of today's blocks.
        whole = math.gcd(stage.steps, int(start.step))
        block = max(size for size in range(1, stage.steps_a_call + 1) if whole % size == 0)

        def draw(call: int, steps: int = block) -> Any:
            drawn = stage.draw(batches.generator(self.seed, stage.name, call), steps * bags)
            return devices.local_share(drawn, steps, bags)

        optimised = programs.worth_optimising(stage.steps, (start.params, draw(0, 1)))
        step, score = devices.parallel(stage.step, block, optimised), self._scorer(stage, optimised)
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
                    params = devices.to_host(state.params)
                    best = self._judge(stage, params, processes.agreed(score(params)), done, best)
                if saving or done == stage.steps:
                    snapshot = devices.to_host(state).replace(best=best)
                    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(snapshot.params)):
                        raise _diverged(stage.name, "weights", done)
                    if self.checkpoints:
                        self.checkpoints.save(stage.name, done, by_name(snapshot))
                if stopping:
                    step_of_run = self.steps_taken + done
                    raise Interrupted(f"Stopped on request at step {step_of_run}. The same command resumes the run.")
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

    def _scorer(self, stage: Stage, optimised: bool) -> Callable[[dict[str, Params]], float]:
        """The judge's mean score. It is given the same bags every time."""
        if not stage.judge:
            return lambda params: np.nan
        score = programs.compiled(stage.judge.score, optimised)
        drawn = stage.judge.draw(batches.generator(self.seed, "judging"), JUDGED_BATCHES * stage.bags)
        pieces = np.arange(JUDGED_BATCHES * stage.bags).reshape(JUDGED_BATCHES, -1)

        def mean(params: dict[str, Params]) -> float:
            on_device = jax.device_put(params)
            scores = [score(on_device, jax.tree.map(operator.itemgetter(bags), drawn)) for bags in pieces]
            return float(np.mean(jax.device_get(scores)))

        return mean

    def _judge(self, stage: Stage, params: dict[str, Params], score: float, done: int, best: Selection) -> Selection:
        if not np.isfinite(score):
            raise _diverged(stage.name, "held-out score", done)
        self.log(stage.name, done, {"held_out_score": score})
        if score > best.lowest_score + AS_GOOD:
            return best
        return Selection(params, np.array(score), np.array(done), np.array(min(score, float(best.lowest_score))))


def _diverged(stage: str, what: str, step: int) -> TrainingError:
    return TrainingError(f"Non-finite {what} at step {step} of the {stage} stage. Lower the learning rate.")

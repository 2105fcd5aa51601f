"""Time the matching step on this machine's devices, and the preparation of its input.

python -m benchmarks.steps [--precision bfloat16] [--seconds 10] [cmnist:paper acs:paper celeba:paper cmnist adult]
"""

import argparse
import resource
import statistics
import timeit
from dataclasses import replace
from typing import Any
from unittest import mock

from benchmarks.machine import apart, matrix_rate

CONFIGS = ("cmnist:paper", "acs:paper", "celeba:paper", "cmnist", "adult")


def time_steps(name: str, precision: str, seconds: float) -> dict[str, float]:
    import jax

    from asm_jax import config as configs
    from asm_jax import validation
    from asm_jax.balancing import oracle
    from asm_jax.data import sources
    from asm_jax.data.batches import generator
    from asm_jax.methods import support_matching
    from asm_jax.models.network import Network
    from asm_jax.training import devices
    from asm_jax.training.loop import Trainer, initial_state

    base = configs.load(name)
    settings = {"precision": precision, "balancing": "oracle", "held_out": 0.0, "steps": base.steps}
    config = validation.configured(base, settings)
    dataset = sources.load(config)
    problem = dataset.problem
    network = Network.of(config.encoder, problem.encoding, problem.groups.shape, precision)
    balance = oracle.balance(problem, network, Trainer(0), config, hidden=dataset.hidden)
    stage = support_matching.stage(problem, balance, network, config)

    bags, block = devices.round_up(stage.bags, 1), stage.steps_a_call

    def prepare(steps: int) -> Any:
        return devices.local_share(stage.draw(generator(0, "steps"), steps * bags), steps, bags)

    def seconds_a_step(calls: int) -> float:
        """The loop leaves the first call out of its rate."""
        return 1 / Trainer(0).run(replace(stage, steps=(calls + 1) * block)).steps_per_second

    found = {"seconds": seconds_a_step(1)}
    if calls := round(seconds / found["seconds"] / block):  # otherwise one step has used up the time
        found["seconds"] = seconds_a_step(calls)
    found["input"] = statistics.median(timeit.repeat(lambda: prepare(block), number=1, repeat=9)) / block
    found["memory"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6

    one_step = jax.vmap(stage.step, (None, 0), axis_name=devices.AXIS)
    batch = jax.tree.map(lambda leaf: leaf[:, 0], prepare(1))
    with mock.patch("asm_jax.models.network.ROWS_IN_CACHE", 2**31):  # XLA counts a loop's body only once
        cost = jax.jit(one_step).lower(initial_state(stage, 0), batch).compile().cost_analysis()
    return found | {"gflop": cost["flops"] / 1e9, "steps": config.steps, "devices": jax.device_count()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("configs", nargs="*", default=CONFIGS)
    parser.add_argument("--precision", choices=("float32", "bfloat16"), default="float32")
    parser.add_argument("--seconds", type=float, default=10, help="about how long to time each config")
    flags = parser.parse_args()
    rate, device = apart(matrix_rate, flags.precision)
    print(f"Matrix products run at {rate:.0f} GFLOP/s on {device}.\n")
    print("| config | ms a step | all steps, s | GFLOP a step | of the matrix rate | preparing input | peak GB |")
    print("| --- " * 7 + "|")
    for name in flags.configs:
        found = apart(time_steps, name, flags.precision, flags.seconds)
        seconds = found["seconds"]
        print(
            f"| `{name}` | {1000 * seconds:,.1f} | {seconds * found['steps']:.0f} | {found['gflop']:,.2f} "
            f"| {found['gflop'] / seconds / rate / found['devices']:.0%} | {found['input'] / seconds:.1%} "
            f"| {found['memory']:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()

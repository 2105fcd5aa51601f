"""Time the matching step on this machine's devices, and the preparation of its input.

python -m benchmarks.steps [--precision bfloat16] [--seconds 10] [cmnist:paper acs:paper celeba:paper cmnist adult]
"""

import argparse
import math
import resource
import statistics
import timeit
from dataclasses import replace
from typing import Any
from unittest import mock

import jax
from jax.extend.core import Jaxpr, jaxprs_in_params

from asm_jax import config as configs
from asm_jax import validation
from asm_jax.balancing import oracle
from asm_jax.data import sources
from asm_jax.data.batches import generator
from asm_jax.methods import support_matching
from asm_jax.models.network import Network
from asm_jax.training import devices, programs
from asm_jax.training.first_weights import initial_state
from asm_jax.training.loop import Trainer
from asm_jax.training.programs import worth_optimising
from asm_jax.training.stage import Stage
from benchmarks.machine import apart, matrix_rate

CONFIGS = ("cmnist:paper", "acs:paper", "celeba:paper", "cmnist", "adult")


def matching_stage(name: str, precision: str) -> Stage:
    base = configs.load(name)
    settings = {"precision": precision, "balancing": "oracle", "held_out": 0.0, "steps": base.steps}
    config = validation.configured(base, settings)
    dataset = sources.load(config)
    problem = dataset.problem
    network = Network.of(config.encoder, problem.encoding, problem.groups.shape, precision)
    balance = oracle.balance(problem, network, Trainer(0), config, hidden=dataset.hidden)
    return support_matching.stage(problem, balance, network, config)


def operations(program: Jaxpr) -> float:
    """Of its products and convolutions. Where it chooses between forms, the one with the fewest counts."""
    total = 0.0
    for step in program.eqns:
        if step.primitive.name == "dot_general":
            (summed, _), _ = step.params["dimension_numbers"]
            total += 2 * step.outvars[0].aval.size * math.prod(step.invars[0].aval.shape[axis] for axis in summed)
        elif step.primitive.name == "conv_general_dilated":
            kernel, outputs = step.invars[1].aval, step.params["dimension_numbers"].rhs_spec[0]
            taps = kernel.size / kernel.shape[outputs] / math.prod(step.params["lhs_dilation"])
            total += 2 * step.outvars[0].aval.size * taps
        else:
            total += step.params.get("length", 1) * min(map(operations, jaxprs_in_params(step.params)), default=0)
    return total


def time_steps(name: str, precision: str, seconds: float) -> dict[str, float]:
    stage = matching_stage(name, precision)
    bags, block = devices.round_up(stage.bags, 1), stage.steps_a_call

    def prepare(steps: int) -> Any:
        return devices.local_share(stage.draw(generator(0, "steps"), steps * bags), steps, bags)

    def seconds_a_step(calls: int) -> float:
        """Compiled as for the whole schedule. The loop leaves the first call out of its rate."""
        with mock.patch.object(programs, "worth_optimising", lambda _, inputs: worth_optimising(stage.steps, inputs)):
            return 1 / Trainer(0).run(replace(stage, steps=(calls + 1) * block)).steps_per_second

    calls = 1
    while (step := seconds_a_step(calls)) * block * calls < seconds / 2:
        calls = math.ceil(seconds / step / block)
    found = {"seconds": step, "memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}
    found["input"] = statistics.median(timeit.repeat(lambda: prepare(block), number=1, repeat=9)) / block

    one_step = jax.vmap(stage.step, (None, 0), axis_name=devices.AXIS)
    program = jax.make_jaxpr(one_step)(initial_state(stage, 0), jax.tree.map(lambda leaf: leaf[:, 0], prepare(1)))
    return found | {"gflop": operations(program.jaxpr) / 1e9, "steps": stage.steps, "devices": jax.device_count()}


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
            f"| `{name}` | {1000 * seconds:,.2f} | {seconds * found['steps']:.0f} | {found['gflop']:,.2f} "
            f"| {found['gflop'] / seconds / rate / found['devices']:.0%} | {found['input'] / seconds:.1%} "
            f"| {found['memory']:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()

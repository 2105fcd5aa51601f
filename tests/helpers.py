import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy

from asm_jax import config, train, validation
from asm_jax.balancing.scheme import Balance
from asm_jax.core.bags import Membership
from asm_jax.data import sources, splits
from asm_jax.data.kinds.tables import plain_numbers
from asm_jax.data.sets import Groups, LabelledSet, Rows
from asm_jax.models.network import Network

QUICK = {"steps": 200}


def people(rows, seed, shift=0.0):
    """``size`` carries the label and ``tone`` the attribute; both are noisy."""
    rng = np.random.default_rng(seed)
    label, attribute = rng.integers(2, size=(2, rows))
    return pd.DataFrame(
        {
            "size": (3.0 * label + rng.standard_normal(rows)).round(2),
            "tone": (4.0 * attribute + rng.standard_normal(rows)).round(2),
            "noise": (shift + rng.standard_normal(rows)).round(2),
            "town": rng.choice(["Leeds", "York", "Hull"], rows),
            "sex": np.array(["female", "male"])[attribute],
            "income": np.array(["low", "high"])[label],
        }
    )


def without_rich_women(table):
    return table[(table.sex != "female") | (table.income != "high")].reset_index(drop=True)


def table_settings(folder, labelled=None, deployment=None, test=None):
    """Write the three files, and return the settings that name them."""
    tables = {
        "labelled": without_rich_women(people(2000, 0)) if labelled is None else labelled,
        "deployment": people(2000, 1).drop(columns=["sex", "income"]) if deployment is None else deployment,
        "test": people(800, 2) if test is None else test,
    }
    for name, table in tables.items():
        table.to_csv(Path(folder, f"{name}.csv"), index=False)
    files = {f"data.{name}": str(Path(folder, f"{name}.csv")) for name in tables}
    return {**files, "data.label": "income", "data.attribute": "sex"}


def corners(attribute=2.0, label=2.0, noise=0.2, kept=((1, 0), (1, 1))):
    """Write a benchmark's config, and return its name. Attribute and class each move four of eight numbers.

    ``kept`` is the share of each group that stays labelled.
    """
    Path("corners.py").write_text(
        f"""
import numpy as np
from asm_jax.config import TABLES, recipe
from asm_jax.data import splits
from asm_jax.data.kinds.tables import plain_numbers
from asm_jax.data.sets import Groups, LabelledSet, Rows

def corners(data, rng):
    a, y = rng.integers(2, size=(2, 5000))
    x = rng.normal(np.stack([{attribute} * (a - 0.5), {label} * (y - 0.5)], 1).repeat(4, 1), {noise})
    groups, everyone = Groups(("a", "b"), (0, 1)), LabelledSet(Rows.of(x.astype(np.float32)), y, a)
    labelled, *others = map(everyone.subset, splits.random_parts(5000, [0.4, 0.3], rng))
    return splits.benchmark(groups, plain_numbers(8), splits.thin(labelled, groups, np.array({kept}), rng), *others)

get_config = recipe(TABLES, {{"data": {{"source": corners}}}})
"""
    )
    return "corners.py"


def configured(name, settings=None):
    return validation.configured(config.load(name), settings or {})


def prepared(config):
    """The arguments of a method's stage, without balancing."""
    problem = sources.load(config).problem
    dealt = Membership.hard(np.arange(len(problem.deployment)) % len(problem.groups), len(problem.groups))
    return (
        problem,
        Balance(problem.groups.possible, dealt if config.within_class else None, by_group=config.within_class),
        Network.of(config.encoder, problem.encoding, problem.groups.shape, config.precision),
        config,
    )


def arguments(name, workdir, settings):
    return [f"--config={name}", f"--workdir={workdir}", *(f"--config.{key}={value}" for key, value in settings.items())]


def run(name, workdir, settings):
    """The training command, in this process."""
    train.main(arguments(name, workdir, settings))
    return results(workdir)


def start(name, workdir, settings, *flags, **environment):
    """The training command, in a process of its own."""
    command = [sys.executable, "-m", "asm_jax.train", *arguments(name, workdir, settings), *flags]
    return subprocess.Popen(
        command, env=os.environ | environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def finish(process, code=0):
    try:
        output, _ = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == code, output
    return output


def saved_steps(workdir):
    """The latest checkpoint of each stage."""
    steps = [path for path in Path(workdir).glob("checkpoints/*/*") if path.name.isdecimal()]
    return {path.parent.name: int(path.name) for path in sorted(steps, key=lambda path: int(path.name))}


def signal_after(process, workdir, stage, number):
    """Send the signal once the stage has saved a further checkpoint."""
    before = saved_steps(workdir).get(stage, 0)
    while saved_steps(workdir).get(stage, 0) <= before:
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.005)
    process.send_signal(number)


def results(workdir):
    return json.loads(Path(workdir, "metrics.json").read_text())


def weights(workdir):
    return safetensors.numpy.load_file(Path(workdir, "model", "weights.safetensors"))


def failed_checks(summary):
    return {check["name"]: check["message"] for check in summary["checks"] if not check["passed"]}


def blobs(missing, shape=(2, 2), apart=2.5, columns=8, rows=3000):
    """Each attribute value and each class shifts a column of its own."""
    rng = np.random.default_rng(0)
    a, y = (rng.integers(size, size=rows) for size in shape)
    x = rng.standard_normal((rows, columns), np.float32)
    x[np.arange(rows), a] += apart
    x[np.arange(rows), shape[0] + y] += apart
    groups = Groups(tuple("abcdef"[: shape[0]]), tuple(range(shape[1])))
    return splits.at_random(groups, plain_numbers(columns), LabelledSet(Rows.of(x), y, a), missing, rng)

"""Small files of random rows, in the formats of the public data sets."""

import gzip

import numpy as np
import pandas as pd

from asm_jax.data.benchmarks import acs, adult, mnist

ROWS = 1500


def adult_table(rng):
    table = pd.DataFrame({name: rng.choice(list("pqr"), ROWS) for name in adult.COLUMNS})
    table[adult.NUMBERS] = rng.integers(90, size=(ROWS, len(adult.NUMBERS)))
    return table.assign(sex=rng.choice(["Female", "Male"], ROWS), income=rng.choice(["<=50K", ">50K"], ROWS))


def write_adult(root, table):
    (root / "adult").mkdir(parents=True, exist_ok=True)
    for name, rows in zip(adult.CHECKSUMS, (table[:1000], table[1000:]), strict=True):
        rows.to_csv(root / "adult" / name, header=False, index=False)


def write_acs(root, rng):
    (root / "acs").mkdir()
    table = pd.DataFrame({name: rng.integers(1, 3, ROWS) for name in [*acs.INPUTS, "DIS", "ESR"]})
    table.assign(AGEP=rng.integers(17, 90, ROWS)).to_csv(root / "acs" / "psam_p00.csv", index=False)


def write_mnist(root, rng):
    (root / "mnist").mkdir()
    for name in mnist.CHECKSUMS:
        shape, values = ((ROWS, 28, 28), 256) if "images" in name else ((ROWS,), 10)
        header = bytes([0, 0, 8, len(shape)]) + np.array(shape, ">u4").tobytes()
        content = header + rng.integers(values, size=shape, dtype=np.uint8).tobytes()
        (root / "mnist" / name).write_bytes(gzip.compress(content, 1))

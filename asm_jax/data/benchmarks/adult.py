"""UCI Adult: income, by sex."""

from pathlib import Path

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from asm_jax.data import columns, reading, splits
from asm_jax.data.files.downloads import fetch
from asm_jax.data.files.storage import data_folder
from asm_jax.data.files.table import from_frame
from asm_jax.data.sets import Dataset, Groups, LabelledSet, Rows
from asm_jax.errors import UserError

URL = "https://archive.ics.uci.edu/ml/machine-learning-databases/adult"
CHECKSUMS = {
    "adult.data": "sha256:5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d",
    "adult.test": "sha256:a2a9044bc167a35b2361efbabec64e89d69ce82d9790d2980119aac5fd7e9c05",
}
COLUMNS = [
    "age", "workclass", "fnlwgt", "education", "education-num", "marital-status", "occupation", "relationship",
    "race", "sex", "capital-gain", "capital-loss", "hours-per-week", "native-country", "income",
]  # fmt: skip
NUMBERS = ["age", "education-num", "capital-gain", "capital-loss", "hours-per-week"]
GROUPS = Groups(("female", "male"), ("low_income", "high_income"))
SEXES = {"Female": 0, "Male": 1}
INCOMES = {"<=50K": 0, ">50K": 1, "<=50K.": 0, ">50K.": 1}


def load(data: ConfigDict, rng: np.random.Generator) -> Dataset:
    table = read_table(data)
    # fnlwgt is a survey weight, not a fact about the person.
    inputs = table.drop(columns=["fnlwgt", "sex", "income"])
    parts = splits.random_parts(len(table), [0.4, 0.4], rng)
    visible = from_frame(inputs.iloc[np.concatenate(parts[:2])], "Adult")
    encoding = columns.fit_encoding(visible, NUMBERS, [name for name in inputs if name not in NUMBERS])
    everyone = LabelledSet(
        Rows.of(reading.encode(from_frame(inputs, "Adult"), encoding)),
        table["income"].to_numpy(int),
        table["sex"].to_numpy(int),
    )
    labelled, deployment, test = map(everyone.subset, parts)
    labelled = splits.without(labelled, GROUPS, data.missing)
    return splits.benchmark(GROUPS, encoding, labelled, deployment, splits.equalise(test, GROUPS, rng))


def read_table(data: ConfigDict) -> pd.DataFrame:
    """The complete rows of both files, as in the papers."""
    paths = fetch(data_folder(data, "adult"), data.mirror or URL, CHECKSUMS)
    return pd.concat(map(_read_file, paths), ignore_index=True)


def _read_file(path: Path) -> pd.DataFrame:
    try:
        table = pd.read_csv(path, header=None, skipinitialspace=True, comment="|", na_values="?")
        table = table.dropna(how="all").set_axis(COLUMNS, axis="columns")
        for name, codes in (("sex", SEXES), ("income", INCOMES)):
            strange = table[name][~table[name].isin(codes)]
            if len(strange):
                raise ValueError(f"{name} is {strange.iloc[0]!r} in record {strange.index[0] + 1}")
            table[name] = table[name].map(codes)
        return table.dropna().astype(dict.fromkeys(NUMBERS, float))
    except ValueError as error:
        raise UserError(f"{path} is not in UCI Adult's format: {error}.") from error

"""American Community Survey person records (PUMS): employment, by disability."""

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from asm_jax.data import columns, reading, splits
from asm_jax.data.files.storage import data_folder
from asm_jax.data.files.table import from_frame
from asm_jax.data.sets import Dataset, Groups, LabelledSet, Rows
from asm_jax.errors import UserError

INPUTS = [
    "AGEP", "SCHL", "MAR", "RELP", "ESP", "CIT", "MIG", "MIL", "ANC", "NATIVITY", "DEAR", "DEYE", "DREM",
    "SEX", "RAC1P",
]  # fmt: skip
GROUPS = Groups(("disabled", "not_disabled"), ("not_employed", "employed"))


def load(data: ConfigDict, rng: np.random.Generator) -> Dataset:
    table = read_table(data)
    # Code 1 is "civilian, at work", both among the survey's six codes and in a binary extract.
    classes, attributes = (table["ESR"] == 1).to_numpy(int), (table["DIS"] == 2).to_numpy(int)
    everyone = LabelledSet(Rows.of(np.arange(len(table))), classes, attributes)
    labelled_share = np.where(GROUPS.select(data.missing, "data.missing"), 0, 0.7)
    labelled = splits.thin(everyone, GROUPS, labelled_share, rng).rows.index
    rest = np.setdiff1d(everyone.rows.index, labelled)
    deployment, test = (rest[part] for part in splits.random_parts(len(rest), [2 / 3], rng))
    visible = from_frame(table.iloc[np.concatenate([labelled, deployment])], "ACS")
    encoding = columns.fit_encoding(visible, INPUTS[:1], INPUTS[1:])
    encoded = LabelledSet(Rows.of(reading.encode(from_frame(table, "ACS"), encoding)), classes, attributes)
    return splits.benchmark(GROUPS, encoding, *map(encoded.subset, (labelled, deployment, test)))


def read_table(data: ConfigDict) -> pd.DataFrame:
    """People aged 17 to 89, with 0 for "not applicable"."""
    folder = data_folder(data, "acs")
    paths = sorted(path for path in folder.glob("*.csv*") if not path.name.startswith("."))
    if len(paths) != 1:
        raise UserError(
            f"Put exactly one PUMS person file from census.gov (such as psam_p12.csv, which may be gzipped) in "
            f"{folder}; it has {', '.join(path.name for path in paths) or 'none'}."
        )
    needed = [*INPUTS, "DIS", "ESR"]
    try:
        table = pd.read_csv(
            paths[0], usecols=lambda name: name.strip().upper() in [*needed, "RELSHIPP"], skipinitialspace=True
        )
        table = table.rename(columns=lambda name: name.strip().upper().replace("RELSHIPP", "RELP"))
        if absent := [name for name in needed if name not in table]:
            raise ValueError(f"it has no column {', '.join(absent)}")
        table = table[needed].fillna(0).astype(int).query("17 <= AGEP <= 89").reset_index(drop=True)
        for name, codes in (("DIS", range(1, 3)), ("ESR", range(7))):
            if strange := set(table[name]) - set(codes):
                raise ValueError(f"{name} has the unknown code {min(strange)}")
    except (ValueError, OSError, EOFError) as error:
        raise UserError(f"{paths[0]} is not a comma-separated PUMS person file: {error}.") from error
    return table

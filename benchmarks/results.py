"""A study's summary: a row for each scenario and variant. The published ones are in ``results/``."""

from collections import Counter
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.studies import Study

FOLDER = Path(__file__).with_name("results")
KEYS = ["scenario", "variant"]


def summary(study: Study, runs: pd.DataFrame) -> pd.DataFrame:
    """Means over seeds. ``spread`` and ``worst_seed`` are of the study's first measure."""
    first, *others = study.columns
    rows = []
    for (scenario, variant), chosen in runs.groupby(KEYS, sort=False):
        good = chosen[chosen.error == ""]
        row: dict[str, Any] = {"scenario": scenario, "variant": variant, "oracle": False, "seeds": len(good)}
        if len(good):
            row |= {"oracle": good.oracle.any(), first: good[first].mean()}
            row |= {"spread": good[first].std(), "worst_seed": good[first].min()}
            row |= {name: tally(good[name]) if name == "failed_checks" else good[name].mean() for name in others}
            row["seconds"] = round(good.seconds.mean())
        rows.append(row | {"failed_runs": len(chosen) - len(good) or None, "release": version("asm-jax")})
    return pd.DataFrame(rows).dropna(axis=1, how="all")


def tally(checks: pd.Series) -> str:
    return ", ".join(f"{name} ({count})" for name, count in Counter(" ".join(checks).split()).items())


def read(name: str) -> pd.DataFrame:
    return pd.read_csv(FOLDER / f"{name}.csv")


def publish(name: str, study: Study, new: pd.DataFrame) -> None:
    """The new rows replace those of the same scenario and variant."""
    path = FOLDER / f"{name}.csv"
    rows = pd.concat([new, *([read(name)] if path.exists() else [])]).drop_duplicates(KEYS).set_index(KEYS)
    order = [(scenario, variant) for scenario in study.scenarios for variant in study.variants]
    rows.loc[[key for key in order if key in rows.index]].convert_dtypes().to_csv(path, float_format="%.3f")


def merge(name: str, new: pd.DataFrame, keys: list[str]) -> None:
    """The new rows replace those with the same keys."""
    path = FOLDER / f"{name}.csv"
    rows = pd.concat([*([read(name)] if path.exists() else []), new.assign(release=version("asm-jax"))])
    rows.drop_duplicates(keys, keep="last").to_csv(path, index=False, float_format="%.3f")


def markdown(table: pd.DataFrame) -> str:
    def text(value: object) -> str:
        return "" if pd.isna(value) else f"{value:.3f}" if isinstance(value, float) else str(value)

    lines = [list(table.columns), ["---"] * table.shape[1], *table.convert_dtypes().astype(object).to_numpy()]
    return "".join(f"| {' | '.join(map(text, line))} |\n" for line in lines)

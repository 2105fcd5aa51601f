"""Input that no longer fits a model is refused or counted, by name."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import people

from asm_jax import SupportMatchingClassifier, predict
from asm_jax.data import columns
from asm_jax.data.files.table import from_frame
from asm_jax.data.reading import Reader
from asm_jax.errors import UserError

FIRST = Path(__file__).parent / "format_1"


def customers(rows, seed):
    rng, table = np.random.default_rng(seed), people(rows, seed)
    high = table.income == "high"
    return table.assign(
        size=(170 + 4 * table["size"]).round(1),
        gain=(rng.random(rows) < 0.1 + 0.6 * high) * rng.integers(1000, 20_000, rows),
        margin=high + rng.standard_normal(rows),
        plan=np.where(high ^ (rng.random(rows) < 0.15), "gold", "basic"),
        joined=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=rows), "D"),
    ).drop(columns="sex")


NEW = customers(300, 1)


@pytest.fixture(scope="module")
def model():
    table = customers(3000, 0)
    return SupportMatchingClassifier("erm", settings={"steps": 300}).fit(table, table.income)


@pytest.mark.parametrize(
    ("column", "values", "cause"),
    [
        ("size", None, "are blank"),
        ("size", NEW["size"] / 100, "other units"),
        ("size", NEW["size"] * 10, "other units"),
        ("gain", NEW.gain / 1000, "other units"),
        ("plan", NEW.plan.str[0], "were not seen"),
        ("margin", 0, "are 0"),
        ("plan", None, "are blank"),
    ],
)
def test_a_column_that_mattered_and_no_longer_fits_is_refused(model, column, values, cause, capsys):
    changed = NEW.assign(**{column: values})
    with pytest.raises(UserError, match=f"column '{column}': .* {cause}"):
        model.predict(changed)
    model.save("model")
    changed.to_csv("new.csv", index=False)
    flags = ["--model=model", "--input=new.csv", "--output=out.csv"]
    with pytest.raises(SystemExit, match="2"):
        predict.main(flags)
    assert f"column '{column}'" in capsys.readouterr().err
    assert not Path("out.csv").exists()
    predict.main([*flags, f"--accept={column.upper()}"])
    assert cause in capsys.readouterr().err
    assert len(pd.read_csv("out.csv")) == len(NEW)


def test_a_few_cells_or_a_few_rows_are_counted(model):
    with pytest.warns(UserWarning, match="'plan': 30 of 300 cells .* not seen in training .the first is in row 11"):
        model.predict(NEW.assign(plan=NEW.plan.mask(NEW.index.isin(range(10, 40)), "silver")))
    with pytest.warns(UserWarning, match="'size': 1 of 1 cells are blank"):
        model.predict(NEW[:1].assign(size=None))


@pytest.mark.parametrize(
    "change", [{"noise": NEW.noise * 1000}, {"town": "Paris"}, {"joined": NEW.joined + pd.Timedelta(days=36_500)}]
)
def test_a_column_that_did_not_matter_is_counted_and_does_no_harm(model, change):
    with pytest.warns(UserWarning, match=f"column '{next(iter(change))}'"):
        assert (model.predict(NEW.assign(**change)) == model.predict(NEW)).mean() > 0.97


def test_fresh_rows_seldom_raise_an_alarm_and_one_class_is_no_misfit(model):
    with warnings.catch_warnings(record=True, action="always") as raised:
        for seed in range(1, 52):
            model.predict(customers(2 ** (seed % 17), seed))
    assert len(raised) <= 1
    with pytest.warns(UserWarning, match="no longer resembles") as raised:
        model.predict(NEW[NEW.income == "high"])
    assert len(raised) == 1


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (NEW.assign(noise=NEW.noise + 0.8), r"column 'noise' \(\d+% are over [\d.]+, against \d+%\)\.$"),
        (NEW.assign(noise=NEW.noise / 3), "column 'noise'"),
        (NEW.assign(town="York"), r"column 'town' \(100% are 'york', against 3\d%\)\.$"),
        (NEW[:1].assign(size=NEW["size"] * 12), r"column 'size' \(100% are over"),
    ],
)
def test_drift_within_the_usual_range_or_in_one_row_is_told_by_column(model, batch, message):
    with pytest.warns(UserWarning, match=f"X no longer resembles the deployment set.* differs in {message}"):
        model.predict(batch)


def test_columns_that_are_mostly_blank_or_zero_raise_no_alarm_in_a_big_file():
    def sparse(rows, seed):
        rng = np.random.default_rng(seed)
        debt = (rng.random(rows) < 0.05) * rng.pareto(1, rows)
        return from_frame(pd.DataFrame({"debt": debt, "test": np.where(rng.random(rows) < 0.95, "", "done")}), "new")

    fresh = sparse(200_000, 0)
    for seed in range(1, 9):
        reader = Reader(columns.fit_encoding(sparse(2000, seed), ["debt"], ["test"]))
        reader.encode(fresh)
        reader.refuse_misfits("", [])
        assert not reader.notices()


def test_a_model_of_the_first_format_has_guards_too():
    model, rows = SupportMatchingClassifier.load(FIRST / "model"), people(200, 3)
    for change in (None, rows["size"] * 100, rows["size"] / 1000):
        with pytest.raises(UserError, match="column 'size'"):
            model.predict(rows.assign(size=change))
    with pytest.warns(UserWarning, match="column 'town': 10 of 200"):
        model.predict(rows.assign(town=rows.town.mask(rows.index < 10, "Paris")))

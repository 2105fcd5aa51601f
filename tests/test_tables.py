import gzip
import re
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, configured, people, run, table_settings, without_rich_women

from asm_jax import predict, train
from asm_jax.data import reading, sources
from asm_jax.data.files import delimited
from asm_jax.data.files.table import from_frame
from asm_jax.errors import UserError
from asm_jax.models.trained import TrainedModel

CLEAN = without_rich_women(people(200, 0))


def load(labelled=CLEAN, deployment=None, test=None, **settings):
    files = table_settings(".", labelled, people(200, 1) if deployment is None else deployment, test)
    return sources.load(configured("table", files | {f"data.{key}": value for key, value in settings.items()}))


def content(dataset):
    problem = dataset.problem
    return problem.labelled.rows[:], problem.labelled.classes, problem.labelled.attributes, problem.deployment.rows[:]


def text(change):
    return lambda path: path.write_bytes(change(CLEAN.to_csv(index=False)).encode())


SAVED_AS = {
    "shouting.csv": text(
        lambda clean: clean.replace("low", "LOW", 9).replace("income", "Income").replace("York", "york", 5)
    ),
    "full stops.csv": text(lambda clean: clean.replace("high", "high.", 9)),
    "spaces.csv": text(lambda clean: clean.replace(",", " , ")),
    "title.csv": text(lambda clean: "Survey of income, by sex\n\n" + clean.replace("\n", "\n\n", 7)),
    "totals.csv": text(lambda clean: clean + ",".join(map(str, CLEAN.iloc[:, :3].sum())) + ",Total,,\n"),
    "units row.csv": text(lambda clean: clean.replace("\n", "\n-,-,-,,,\n", 1)),
    "remarks.csv": lambda path: CLEAN.assign(remarks="checked").to_csv(path, index=False),
    "units.csv": text(lambda clean: re.sub(r"(?m)^(-?[\d.]+),", r"\1 cm,", clean).replace("-", "\N{MINUS SIGN}")),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(name):
    SAVED_AS[name](Path(name))
    files = table_settings(".", CLEAN, people(200, 1))
    clean, saved = (
        sources.load(configured("table", settings)) for settings in (files, files | {"data.labelled": name})
    )
    np.testing.assert_equal(content(saved), content(clean))
    assert saved.problem.groups == clean.problem.groups


def with_cell(column, value):
    table = CLEAN.astype({column: object})
    table.loc[4, column] = value
    return table


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "incom"}, "no column 'incom'. The nearest is 'income'"),
        ({"deployment": people(50, 1).rename(columns={"size": "sise"})}, "no column 'size'. The nearest is 'sise'"),
        ({"deployment": people(50, 1)[:0]}, "deployment.csv is empty"),
        ({"labelled": with_cell("size", np.inf)}, "row 5, column 'size': 'inf' is infinite"),
        ({"labelled": with_cell("size", "tall")}, "row 5, column 'size': 'tall' is not a number"),
        ({"labelled": with_cell("size", "tall").assign(tone=lambda t: t["size"])}, "categorical. labelled.csv, row 5"),
        ({"labelled": with_cell("sex", "NA")}, "could be a value or a blank"),
        ({"labelled": with_cell("income", -1)}, "'-1' could be a value or a blank"),
        ({"labelled": with_cell("income", "\\N")}, "could be a value or a blank"),
        ({"labelled": with_cell("income", "-")}, "could be a value or a blank"),
        ({"labelled": CLEAN.assign(income=np.resize(list("AaBb"), len(CLEAN)))}, "has both 'A' and 'a'"),
        ({"labelled": CLEAN.assign(income=np.resize(["01", "001", "10"], len(CLEAN)))}, "has both '001' and '01'"),
        ({"labelled": pd.concat([CLEAN, CLEAN["size"]], axis=1)}, "two columns named 'size'"),
        ({"labelled": people(5000, 0), "label": "size"}, "different values, like a measurement"),
        ({"labelled": people(9000, 0).assign(income=lambda t: t["size"] * 1000 // 1)}, "like a measurement"),
        (
            {
                "labelled": people(9000, 0).assign(sex=lambda t: "s" + (t.index % 1500).astype(str)),
                "deployment": people(50, 1).drop(columns="sex"),
                "test": people(50, 1).drop(columns="sex"),
            },
            "the limit is 2,000 groups",
        ),
        ({"deployment": people(200, 1).replace({"female": "F", "male": "M"})}, "'female', 'male', but deployment.csv"),
        ({"deployment": people(200, 1).replace({"female": "woman"})}, "Spell them alike"),
        ({"test": people(200, 1).replace({"female": "F", "male": "M"})}, "Spell them alike"),
        ({"deployment": people(200, 1).assign(town="LDS")}, "'town': 200 of 200 cells are blank or were not seen"),
        ({"deployment": people(200, 1).assign(tone=None)}, "'tone': 200 of 200 cells are blank"),
        ({"test": people(200, 1).assign(tone=lambda t: t.tone * 1000)}, "as if in other units"),
        ({"labelled": CLEAN.assign(income=np.resize(["yes", "no", "Y", "N"], len(CLEAN)))}, "both 'yes' and 'Y'"),
        ({"labelled": with_cell("income", "#VALUE!")}, "could be a value or a blank"),
        ({"labelled": CLEAN.assign(sex=CLEAN.sex.where(CLEAN.income == "low"))}, "No row of the class 'high' has an"),
        ({"deployment": with_cell("size", "Q1")}, "row 5, column 'size': 'Q1' is not a number"),
        ({"deployment": people(200, 1).assign(size="2024-01-01")}, "'2024-01-01' is not a number"),
        ({"test": with_cell("income", "middle")}, "has the class 'middle'"),
        ({"impossible": "male:low"}, "which has labelled rows"),
        ({"categorical": "twon"}, "The nearest is 'town'"),
    ],
)
def test_bad_tables_get_a_message_that_names_the_cause(options, message):
    with pytest.raises(UserError) as error:
        load(**options)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (b"", "is empty"),
        (CLEAN[CLEAN.income == "low"].to_csv().encode(), "only one class, 'low'"),
        (CLEAN.to_csv(index=False).encode() + b"1,2\n", "the header has 6 cells, but this row has 2"),
        (gzip.compress(b"x" * 99), "UTF-8"),
    ],
    ids=range(4),
)
def test_a_broken_file_ends_the_command_before_training(saved, message, capsys):
    settings = table_settings(".")
    Path("labelled.csv").write_bytes(saved)
    with pytest.raises(SystemExit, match="2"):
        train.main(["--config=table", *(f"--config.{key}={value}" for key, value in settings.items())])
    assert message in capsys.readouterr().err
    assert not Path("runs").exists()


def test_column_types_are_inferred_told_and_can_be_overridden():
    rows = np.arange(len(CLEAN))
    extra = {"number": rows[::-1] + 1000, "name": [f"p{row}" for row in rows], "planet": "Earth", "zone": rows % 3}
    labelled = CLEAN.assign(**extra)
    dataset = load(labelled, labelled, labelled)
    assert dataset.notices[:3] == (
        "Numbers: size, tone, noise, zone.",
        "Categories: town.",
        "Left out: number (like an ID), name (like an ID), planet (constant).",
    )
    assert "label column 'income'; it is ignored" in dataset.notices[3]
    encoding = load(labelled, labelled, labelled, categorical="zone", ignore="noise").problem.encoding
    assert encoding.columns == ["size", "tone", "town", "zone"]


def test_blanks_outliers_and_new_categories_follow_the_documented_rules():
    labelled = CLEAN.copy()
    labelled.loc[0, "size"], labelled.loc[1, "size"], labelled.loc[2, "income"], labelled.loc[3, "sex"] = (
        np.nan,
        1e12,
        None,
        " ",
    )
    dataset = load(labelled, test=people(50, 2).assign(town="Paris"), categorical="town")
    assert len(dataset.problem.labelled) == len(CLEAN) - 2
    assert any("1 of the rows" in notice and "blank label" in notice for notice in dataset.notices)
    assert len(dataset.problem.without_attribute) == 1
    _, size, _, _, blank = dataset.problem.labelled.rows[:].T
    assert (size[0], blank[0], blank[1:].any()) == (0, 1, False)
    assert 10 < size[1] < 25
    assert 0.5 < size[2:].std() < 1.5
    assert (dataset.test.rows[:][:, 3] == -1).all()


def test_groups_come_from_several_attributes_the_deployment_file_and_declarations():
    gapped = CLEAN.assign(income=CLEAN.income.map({"low": 10, "high": 3}))
    deployment = people(200, 1).assign(town=["Bath", ""] * 100)
    problem = load(
        gapped, deployment, gapped, attribute="sex,town", unlabelled_attributes="other/York", impossible="other/Bath:*"
    ).problem
    groups = problem.groups
    assert groups.classes == (3, 10)
    assert groups.attributes[:5] == ("female/Bath", "female/Hull", "female/Leeds", "female/York", "male/Bath")
    assert [groups.name(group) for group in groups.impossible] == ["other/Bath:3", "other/Bath:10"]
    assert problem.missing[groups.attributes.index("other/York")].all()
    assert set(problem.deployment.attributes) == {-1, 0, 4}
    assert problem.encoding.columns == ["noise", "size", "tone"]


@pytest.mark.parametrize(("exact", "classes"), [(True, ("A", "B", "a", "b")), (False, ("A", "B"))])
def test_the_user_says_whether_case_matters_in_short_labels(exact, classes):
    labelled = CLEAN.assign(income=np.resize(list("AAaBBb"), len(CLEAN)))
    assert load(labelled, test=labelled, exact_spelling=exact).problem.groups.classes == classes


def test_true_and_1_are_one_class_and_a_declared_blank_is_none():
    labelled = CLEAN.assign(income=np.resize(["1", "True", "1", "0", "False", "0", "-"], len(CLEAN)))
    assert load(labelled, test=labelled).problem.groups.classes == (0, 1)
    assert len(load(with_cell("income", -1), na_is_blank=True).problem.labelled) == len(CLEAN) - 1


def test_from_files_to_predictions(tmp_path, capsys, monkeypatch):
    names = {"low": "=1+1", "high": "<b>high</b>"}
    labelled, new = without_rich_women(people(2000, 0)).replace(names), people(600, 2).replace(names)
    new["person"] = ["007", "@home", *map(str, range(598))]
    deployment = people(2000, 1).query("income == 'low' or noise > 0.5").drop(columns="income").assign(noise=0.0)
    deployment["noise"] = np.random.default_rng(0).standard_normal(len(deployment))
    found = run("table", "w", table_settings(tmp_path, labelled, deployment, new) | QUICK)
    assert found["test"]["worst_group_accuracy"] > 0.85 > found["erm"]["worst_group_accuracy"]

    def predictions(source, *flags):
        predict.main(["--model=w", f"--input={source}", "--output=out.csv", *flags])
        return pd.read_csv("out.csv", dtype={"person": str})

    new.drop(columns=["sex", "income"]).to_parquet("new.parquet")
    whole = predictions("new.parquet", "--id=person")
    assert list(whole) == ["prediction", "probability_<b>high</b>", "probability_=1+1", "person"]
    assert set(whole.prediction) == {"'=1+1", "<b>high</b>"}
    assert list(whole.person[:3]) == ["007", "'@home", "0"]
    assert (whole.prediction.str.lstrip("'") == new.income).mean() == found["test"]["accuracy"]

    monkeypatch.setattr(delimited, "PIECE_CHARACTERS", 2000)
    pd.testing.assert_frame_equal(predictions("test.csv", "--id=person"), whole)
    assert predictions("test.csv", "--rates=deployment").iloc[:, 1].mean() < whole.iloc[:, 1].mean() - 0.02

    predict.main(["--model=w/model", "--serving", "--output=serving.bin"])
    encoded = reading.encode(from_frame(new, "new"), TrainedModel.load(Path("w")).network.encoding)
    served = jax.export.deserialize(bytearray(Path("serving.bin").read_bytes())).call(encoded[:7])
    np.testing.assert_allclose(served, whole.iloc[:7, 1:3], atol=1e-5)

    before = Path("out.csv").read_bytes()
    new.assign(size=[1] * 599 + ["huge"]).to_csv("bad.csv")
    for source, message in [("bad.csv", "row 600, column 'size'"), ("out.csv", "would overwrite the input")]:
        with pytest.raises(SystemExit, match="2"):
            predictions(source)
        assert message in capsys.readouterr().err
    assert Path("out.csv").read_bytes() == before
    new[:0].to_csv("none.csv", index=False)
    assert predictions("none.csv").empty

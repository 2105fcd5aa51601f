"""A filled-in sheet reaches the deployment rows that it is about, however it comes back."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import configured, people, run, table_settings, without_rich_women
from test_images import write_images

from asm_jax import evaluate, experiment
from asm_jax.data.own import arrays
from asm_jax.data.sets import UNKNOWN
from asm_jax.errors import UserError

POOL = people(500, 1).assign(ref=[f"p{row}" for row in range(500)], visits=np.resize(["1-5", "6-10", "=many"], 500))
LABELLED = without_rich_women(people(500, 0).assign(visits=POOL.visits))
ROWS = np.random.default_rng(0).permutation(500)[:40]
SHEET = POOL.iloc[ROWS].assign(row_under_header=ROWS + 1, suggestion_weight=12.5).replace("=many", "'=many")


def loaded(answers="sheet.csv", pool=POOL, labelled=LABELLED, **settings):
    files = table_settings(Path(), labelled, pool.drop(columns=["sex", "income"]))
    settings = {f"data.{key}": value for key, value in (settings | {"answers": answers, "test": ""}).items()}
    return experiment.load(configured("table", files | settings))


def answered(dataset):
    groups, deployment = dataset.problem.groups, dataset.problem.deployment
    rows = np.flatnonzero(deployment.answers != UNKNOWN)
    return {
        row: (groups.attributes[deployment.attributes[row]], groups.classes[deployment.answers[row]]) for row in rows
    }


def truth(rows):
    return {row: (POOL.sex[row], POOL.income[row]) for row in rows}


SAVED = {
    "as written": lambda: SHEET.to_csv("sheet.csv", index=False),
    "sorted, by a German Excel": lambda: (
        SHEET.sort_values("size")
        .assign(income=SHEET.income.str.title(), visits=SHEET.visits.replace({"1-5": "01. Mai", "6-10": "06. Okt"}))
        .to_csv("sheet.csv", index=False, sep=";", decimal=",", encoding="cp1252")
    ),
    "a workbook with notes": lambda: SHEET.assign(notes="sure").to_excel("sheet.xlsx", index=False, startrow=2),
    "drawn from another order": lambda: SHEET.assign(row_under_header=range(1, 41)).to_csv("sheet.csv", index=False),
    "without numbers": lambda: POOL.iloc[ROWS].to_csv("sheet.csv", index=False),
    "without inputs": lambda: SHEET[["row_under_header", "sex", "income"]].to_csv("sheet.csv", index=False),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_answers_find_their_rows(save):
    save()
    dataset = loaded(str(next(Path().glob("sheet.*"))))
    assert answered(dataset) == truth(ROWS)
    assert (len(dataset.problem.deployment), len(dataset.problem.labelled)) == (len(POOL), len(LABELLED))


def test_rounds_blanks_and_ids():
    SHEET[:20].assign(income=[None, "?", *SHEET.income[2:20]]).to_csv("first.csv", index=False)
    SHEET[15:][["ref", "sex", "income"]].to_csv("second.csv", index=False)
    dataset = loaded("first.csv,second.csv", id="ref")
    assert answered(dataset) == truth(ROWS[2:])
    assert (dataset.problem.deployment.attributes != UNKNOWN).sum() == len(ROWS)
    SHEET.assign(income=None, sex=None).to_csv("sheet.csv", index=False)
    assert loaded().problem.deployment.answers is None


def test_answered_rows_from_elsewhere_join_the_deployment_set():
    SHEET.to_csv("sheet.csv", index=False)
    dataset, new = loaded("sheet.csv,sheet.csv", POOL[:300]), ROWS[ROWS >= 300]
    assert answered(dataset) == truth(ROWS[ROWS < 300]) | dict(enumerate(truth(new).values(), 300))
    assert dataset.row_names(np.array([299, 300])) == [300, None]


def test_a_measurement_is_put_in_its_range():
    SHEET.assign(sex=["under 30", 41, *[72.5] * 38]).to_csv("sheet.csv", index=False)
    found = answered(loaded(labelled=LABELLED.assign(sex=LABELLED.index % 60 + 20), attribute_edges="30,50"))
    assert [found[row][0] for row in ROWS[:3]] == ["under 30", "30 to under 50", "50 or more"]


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        (SHEET.assign(income="hihg"), "row 1, column 'income': 'hihg' is none of the classes: high, low"),
        (SHEET.assign(sex="F"), "'F' is not among the attribute's values"),
        (pd.concat([SHEET.assign(income="low"), SHEET.assign(income="high")]), "row 1 and sheet.csv, row 41"),
        (SHEET[["sex", "income"]], "does not say which row"),
        (SHEET.assign(sex="female", income="high"), "data.impossible"),
    ],
)
def test_a_wrong_answer_is_refused_by_its_place(sheet, message):
    sheet.to_csv("sheet.csv", index=False)
    with pytest.raises(UserError, match=message):
        loaded(impossible="female:high" if message == "data.impossible" else "")


def test_a_sheet_in_the_labelled_file_is_sent_to_data_answers():
    with pytest.raises(UserError, match=r"give the sheet as data\.answers"):
        loaded("", labelled=pd.concat([LABELLED, SHEET.drop(columns="ref")]))


def test_a_run_scores_no_trained_row_and_is_not_resumed_with_other_answers(capsys):
    settings = table_settings(Path(), LABELLED, POOL.drop(columns=["sex", "income"]), pd.concat([POOL, LABELLED[:7]]))
    settings |= {"method": "erm", "steps": 25}
    SHEET.to_csv("sheet.csv", index=False)
    found = run("table", "w", settings | {"data.answers": "sheet.csv"})
    assert found["test"]["rows"] == len(POOL) - len(ROWS)
    for told in (str(found["notices"]), capsys.readouterr().out):
        assert "47 of the 507 labelled rows of the test set" in told
    shutil.copytree("w/model", "shared")
    pd.concat([POOL.drop(ROWS), LABELLED[:3]]).to_csv("mixed.csv", index=False)
    for model, left_out in [("w", 3), ("w/model", 3), ("shared", 0)]:
        evaluate.main([f"--model={model}", "--input=mixed.csv"])
        assert json.loads(Path("evaluation.json").read_text())["test"]["rows"] == 463 - left_out
    SHEET[1:].to_csv("sheet.csv", index=False)
    for changed in (settings | {"data.answers": "sheet.csv"}, settings):
        with pytest.raises(SystemExit, match="2"):
            run("table", "w", changed)
        assert "input data has changed" in capsys.readouterr().err


def test_images_are_found_by_their_paths():
    write_images(24)
    names = sorted(path.name for path in Path("deployment").iterdir())
    other = next(Path("labelled").rglob("*.png"))
    paths = [Path("deployment", names[2]).resolve(), f"C:\\moved\\deployment\\{names[5]}", other]
    pd.DataFrame({"path": paths, "label": ["tall", "flat", "flat"]}).to_csv("sheet.csv", index=False)
    settings = {"data.labelled": "labelled", "data.deployment": "deployment", "data.answers": "sheet.csv"}
    deployment = experiment.load(configured("images", settings)).problem.deployment
    assert {row: label for row, label in enumerate(deployment.answers) if label != UNKNOWN} == {2: 1, 5: 0, 24: 0}


@pytest.mark.parametrize("blank", [None, np.nan, pd.NA, -1])
def test_y_deployment(blank):
    y, answers = (LABELLED.income == "high").astype(int), [1.0, blank, 0] + [blank] * 497
    inputs = [arrays.checked(table[["size", "tone"]], "X") for table in (LABELLED, POOL)]
    given = arrays.Given(inputs[0], y, LABELLED.sex, inputs[1], None, None, answers)
    found = arrays.dataset(configured("table").data, given, None).problem.deployment.answers
    assert found.tolist() == [1, UNKNOWN, 0] + [UNKNOWN] * 497

"""suggest and evaluate, as commands and on the estimator."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import QUICK, people, without_rich_women
from PIL import Image
from sklearn.metrics import roc_auc_score
from test_images import write_images

from asm_jax import SupportMatchingClassifier, assessment, evaluate, predict, suggest
from asm_jax.data.files import delimited
from asm_jax.data.files.table import table_of
from asm_jax.data.own import coding
from asm_jax.data.sets import Groups
from asm_jax.errors import UserError
from asm_jax.evaluation import suggestions

FIRST = Path(__file__).parent / "format_1"
INPUTS = ["size", "tone", "noise", "town"]
LABELLED, POOL = without_rich_women(people(2000, 0)), people(2000, 1)
ANSWERED = POOL.index < 50
REST = POOL[~ANSWERED]


@pytest.fixture(scope="module")
def model():
    answers = POOL.income.where(ANSWERED)
    return SupportMatchingClassifier(settings=QUICK).fit(
        LABELLED[INPUTS], LABELLED.income, LABELLED.sex, POOL[INPUTS], y_deployment=answers
    )


@pytest.fixture
def _saved(model):
    model.save("model")
    POOL[INPUTS].to_csv("pool.csv", index=False)


def drawn(*flags, **reading):
    suggest.main(["--model=model", "--input=pool.csv", *flags])
    return pd.read_csv("to_label.csv", **reading)


def filled(sheet):
    truth = POOL.iloc[sheet.row_under_header - 1]
    return sheet.assign(income=truth.income.to_numpy(), sex=truth.sex.to_numpy())


def evaluated(name, *flags):
    evaluate.main(["--model=model", f"--input={name}", *flags])
    return json.loads(Path("evaluation.json").read_text())


def refused(capsys, command, *arguments):
    with pytest.raises(SystemExit, match="2"):
        command(*arguments)
    return capsys.readouterr().err


@pytest.mark.usefixtures("_saved")
@pytest.mark.filterwarnings("ignore:X no longer resembles")  # nor does a sheet, without its weights
def test_the_sheet_shows_the_rows_and_no_guess_and_its_answers_are_weighted(model):
    POOL.drop(columns="sex").assign(note="=1+1 é").to_csv("pool.csv", index=False)
    sheet = drawn("--rows=300")
    assert list(sheet) == ["row_under_header", "income", "sex", *INPUTS, "note", "suggestion_weight"]
    assert sheet[["income", "sex"]].isna().all(axis=None) and (sheet.note == "'=1+1 é").all()
    assert sheet.row_under_header.nunique() == 300 and sheet.row_under_header.min() > ANSWERED.sum()
    np.testing.assert_array_equal(sheet[INPUTS], POOL[INPUTS].iloc[sheet.row_under_header - 1])
    assert sheet.suggestion_weight.sum() == pytest.approx(len(REST), rel=0.1)

    sheet = filled(sheet)
    sheet.loc[280:, "income"] = None
    sheet.sort_values("town").rename(columns=lambda name: name.replace("_", " ").title()).to_excel(
        "back.xlsx", index=False
    )
    found, sheet = evaluated("back.xlsx"), sheet[:280]
    right, weights = model.predict(sheet) == sheet.income, sheet.suggestion_weight
    assert found["weighted"] and "20 rows of back.xlsx have no class" in found["notices"][0]
    test = found["test"]
    assert test["accuracy"] == pytest.approx(np.average(right, weights=weights)) != right.mean()
    area = roc_auc_score(sheet.income, model.predict_proba(sheet)[:, 1], sample_weight=weights)
    assert test["auc"] == pytest.approx(area)
    assert [group["missing_from_train"] for group in test["groups"]] == [True, False, False, False]
    own = model.evaluate(sheet, sheet.income, sheet.sex, weights)
    assert own["intervals"]["tpr"]["min_ratio"] == pytest.approx(tuple(test["intervals"]["tpr"]["min_ratio"]))
    assert f"{test['worst_group_accuracy']:.3f}" in Path("evaluation.html").read_text()


@pytest.mark.usefixtures("_saved")
def test_a_big_file_is_thinned_as_it_streams(monkeypatch):
    monkeypatch.setattr(delimited, "PIECE_CHARACTERS", 4000)
    monkeypatch.setattr(suggestions, "CANDIDATES_A_ROW", 4)
    POOL.drop(columns="income").to_csv("pool.csv", index=False, sep=";", decimal=",")
    sheet = drawn("--rows=200", sep=";", decimal=",")
    np.testing.assert_array_equal(sheet[[*INPUTS, "sex"]], POOL[[*INPUTS, "sex"]].iloc[sheet.row_under_header - 1])
    assert sheet.suggestion_weight.sum() == pytest.approx(len(REST), rel=0.1)
    assert np.average(sheet.row_under_header, weights=sheet.suggestion_weight) == pytest.approx(1025, abs=150)


@pytest.mark.usefixtures("_saved")
def test_nothing_but_an_untouched_sheet_or_an_evaluation_is_overwritten(capsys):
    drawn("--rows=10")
    sheet = drawn("--rows=20")
    for changed in (filled(sheet)[:1], sheet.assign(sex="male"), sheet.assign(notes="ask"), POOL):
        changed.to_csv("to_label.csv", index=False)
        before = Path("to_label.csv").read_bytes()
        assert "would overwrite to_label.csv" in refused(capsys, drawn)
        assert Path("to_label.csv").read_bytes() == before
    assert evaluated("to_label.csv") == evaluated("to_label.csv")
    assert "would overwrite model/model.json" in refused(capsys, evaluated, "to_label.csv", "--output=model/model")
    sheet.to_csv("blank.csv", index=False)
    assert "No row of blank.csv has a class" in refused(capsys, evaluated, "blank.csv")
    filled(sheet).drop(columns="suggestion_weight").to_csv("cut.csv", index=False)
    assert "lost its column suggestion_weight" in refused(capsys, evaluated, "cut.csv")
    assert "--label" in refused(capsys, evaluated, "pool.csv")
    assert "no column 'sxe'" in refused(capsys, evaluated, "to_label.csv", "--attribute=sxe")


def test_the_estimator_suggests_from_a_thinned_pool(model, monkeypatch):
    monkeypatch.setattr(suggestions, "CANDIDATES_A_ROW", 4)
    rows, weights = model.suggest(POOL[INPUTS], 300, attribute=POOL.sex, random_state=1)
    assert len(set(rows)) == 300 and not ANSWERED[rows].any() and rows.max() > 1500
    missing = ((POOL.sex == "female") & (POOL.income == "high")).to_numpy()
    assert weights @ missing[rows] == pytest.approx(missing[~ANSWERED].sum(), rel=0.15)
    assert missing[rows].mean() > missing.mean()


def test_rows_that_trained_the_model_are_not_scored(model):
    for rows in (LABELLED, POOL[ANSWERED]):
        with pytest.raises(UserError, match="Every labelled row of X has trained this model"):
            model.evaluate(rows, rows.income)
    with pytest.warns(UserWarning, match="50 of the 2,000 labelled rows of X have the inputs of rows that trained"):
        assert model.evaluate(POOL, POOL.income, POOL.sex) == model.evaluate(REST, REST.income, REST.sex)


@pytest.mark.usefixtures("_saved")
def test_an_exported_model_knows_a_file_that_trained_it_but_no_one_row(model):
    exact, content = model.model_.memory.trained_rows, b"".join(path.read_bytes() for path in Path("model").iterdir())
    assert sum(one.tobytes() in content for one in (*exact.prints, *exact.answered)) < 3
    shared = SupportMatchingClassifier.load("model")
    strangers = np.random.default_rng(0).integers(2**32, size=10_000, dtype=np.uint32)
    assert 0.05 < shared.model_.memory.trained_rows.matches(strangers).mean() < 0.07
    with pytest.raises(UserError, match="Every labelled row of X has trained this model"):
        shared.evaluate(POOL[ANSWERED], POOL.income[ANSWERED])
    assert shared.evaluate(REST, REST.income, REST.sex)["rows"] == len(REST)
    with pytest.warns(UserWarning, match="may have trained the model"):
        assert 360 < shared.evaluate(POOL[:450], POOL.income[:450], POOL.sex[:450])["rows"] < 400


@pytest.mark.usefixtures("_saved")
def test_a_threshold(model, capsys):
    REST.to_csv("new.csv", index=False)
    line = next(row for row in evaluated("new.csv")["test"]["thresholds"] if row["threshold"] == 0.8)
    assert evaluated("new.csv", "--threshold=0.8")["test"]["accuracy"] == pytest.approx(line["accuracy"])
    predict.main(["--model=model", "--input=new.csv", "--output=out.csv", "--threshold=High:0.2"])
    found = pd.read_csv("out.csv")
    np.testing.assert_array_equal(found.prediction == "high", found.probability_high > 0.2)
    np.testing.assert_array_equal(
        SupportMatchingClassifier.load("model", threshold=0.8).predict(REST), found.prediction
    )
    assert (found.prediction == "low").mean() == pytest.approx(line["predicted"])
    for wrong, message in [("80", "from 0 to 1"), ("half", "from 0 to 1"), ("rich:0.2", "classes are high, low")]:
        assert message in refused(capsys, evaluated, "new.csv", f"--threshold={wrong}")


@pytest.mark.usefixtures("_saved")
def test_a_sheets_weights_do_not_decide_how_its_numbers_are_read():
    # Every number, such as 1.250, could have a mark of thousands.
    rows = POOL[(POOL[INPUTS[:3]].abs() >= 1).all(axis=1)]
    rows[INPUTS].to_csv("pool.csv", index=False, sep=";", float_format="%.3f")
    sheet = drawn("--rows=40", sep=";", dtype=str)
    truth = rows.iloc[sheet.row_under_header.astype(int) - 1]
    sheet.assign(income=truth.income.to_numpy()).to_csv("back.csv", index=False, sep=";")
    truth.assign(suggestion_weight=sheet.suggestion_weight.to_numpy()).to_csv("plain.csv", index=False)
    assert evaluated("back.csv")["test"]["accuracy"] == evaluated("plain.csv")["test"]["accuracy"] > 0.8


@pytest.mark.usefixtures("_saved")
def test_the_commands_name_the_users_columns_and_say_what_is_wrong_with_a_path(capsys):
    REST.to_csv("new.csv", index=False)
    evaluated("new.csv")
    assert "<th>sex</th><th>income</th>" in Path("evaluation.html").read_text()
    assert "no such folder" in refused(capsys, evaluated, "new.csv", "--model=modle")
    REST[["income"]].to_csv("y.csv", index=False)
    assert "would overwrite y.csv" in refused(
        capsys, predict.main, ["--model=model", "--input=new.csv", "--output=y.csv"]
    )


def test_evaluate_passes_over_no_class_and_no_attribute_in_silence(model):
    with pytest.warns(UserWarning, match="7 rows of X have no class"):
        model.evaluate(REST, REST.income.where(REST.index >= 57), REST.sex)
    sites, lone = table_of({"site": pa.array([0, 1, None])}, "X"), Groups(("0",), ("low", "high"))
    assert assessment.attributes_of(lone, sites, ["site"]).tolist() == [0, coding.FOREIGN, 0]


def test_a_model_of_the_first_format_joins_the_loop():
    shutil.copytree(FIRST / "model", "model")
    POOL[INPUTS].to_csv("pool.csv", index=False)
    assert list(drawn())[1:3] == ["label", "attribute"]
    shutil.copyfile(FIRST.with_name("format_1_run.json"), "run.json")
    Path("to_label.csv").unlink()
    filled(drawn()).to_csv("back.csv", index=False)
    found, old = evaluated("back.csv"), SupportMatchingClassifier.load("model")
    low, high = found["test"]["intervals"]["accuracy"]
    assert low < old.score(POOL, POOL.income) < high and "no record of the rows" in found["notices"][0]
    assert old.summary_["estimated"] is None


@pytest.mark.filterwarnings("ignore:The model is near chance")
def test_images_get_a_contact_sheet_and_drift_is_named(capsys):
    write_images(120)
    files = sorted(Path("labelled").glob("*/*/*"))
    images = np.stack([np.asarray(Image.open(file).convert("RGB").resize((16, 16))) for file in files])
    for file, image in zip(files, images, strict=True):
        Image.fromarray(image).save(file, "png")
    labels, values = (np.array([file.parts[level] for file in files]) for level in (2, 1))
    model = SupportMatchingClassifier("erm", settings={"steps": 2}).fit(images[::2], labels[::2], values[::2], images)
    model.save("model")
    suggest.main(["--model=model", "--input=deployment", "--rows=12", "--output=out/sheet.csv"])
    sheet = pd.read_csv("out/sheet.csv")
    assert list(sheet) == ["picture", "path", "label", "attribute", "suggestion_weight"]
    assert Path("out/sheet.html").read_text().count("data:image/jpeg") == 12
    sheet.assign(label="tall").to_csv("moved.csv", index=False)
    assert evaluated("moved.csv")["test"]["rows"] == 12
    test = evaluated("labelled")["test"]
    assert 0.8 * len(files[1::2]) < sum(group["count"] for group in test["groups"]) <= len(files[1::2])
    assert "resembles" not in capsys.readouterr().err
    with pytest.warns(UserWarning, match="no longer resembles.* brightness"):
        model.predict(images // 3)


def test_score_reads_labels_as_fit_does(model):
    right = model.predict(REST) == REST.income
    assert model.score(REST, REST.income.str.upper().where(REST.index >= 60)) == pytest.approx(right[10:].mean())
    assert model.score(REST, REST.income.replace("low", "new")) == pytest.approx(
        (right & (REST.income != "low")).mean()
    )


def test_save_replaces_only_a_model_and_load_reads_its_own_summary(model):
    Path("metrics.json").write_text('{"checks": "mine"}')
    for _ in range(2):
        model.save(".")
    assert SupportMatchingClassifier.load(".").summary_["checks"] == model.summary_["checks"]
    Path("model.json").write_text('{"class_name": "Sequential"}')
    with pytest.raises(UserError, match=r"would overwrite model\.json"):
        model.save(".")

"""A value means the same in every container, and every row that goes in comes out."""

import csv
import io
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import configured, people, table_settings, without_rich_women
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from tables_in import FILES, OBJECTS, saved

from asm_jax import SupportMatchingClassifier, predict
from asm_jax.data import sources
from asm_jax.data.files import delimited, table_files
from asm_jax.errors import UserError


def members(rows, seed):
    """A column of every kind, each of which tells something of the label."""
    rng, table = np.random.default_rng(seed), people(rows, seed)
    high = (table.income == "high").to_numpy()
    return table.assign(
        size=table["size"].mask(rng.random(rows) < 0.1),
        pay=rng.integers(500, 3000, rows) + 500 * high,
        member=high ^ (rng.random(rows) < 0.2),
        town=pd.Series(rng.choice(["Leeds", 'The "Old" Town', "Köln, Süd", "two\nlines", None], rows), dtype=object),
        postcode=np.where(high ^ (rng.random(rows) < 0.3), "02134", "10001"),
        joined=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(10**6, size=rows) + 10**5 * high, "min"),
        waited=pd.to_timedelta(rng.integers(200_000, size=rows) + 50_000 * high, "s"),
    )


def inputs(table):
    return table.drop(columns=["sex", "income"])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    table = members(1000, 0)
    fitted = SupportMatchingClassifier("erm", settings={"steps": 200}).fit(inputs(table), table.income)
    fitted.save(folder := tmp_path_factory.mktemp("model"))
    return fitted, folder


def predicted(folder, source, *flags):
    predict.main([f"--model={folder}", f"--input={source}", "--output=out.csv", *flags])
    return pd.read_csv("out.csv", dtype={"key": str})


@pytest.mark.filterwarnings("ignore:X")
@settings(max_examples=6, phases=[Phase.generate])
@given(st.integers(1, 60), st.integers(1, 2**16))
def test_the_same_table_gets_the_same_predictions_in_every_container(model, rows, seed):
    (fitted, folder), table = model, inputs(members(rows, seed))
    expected = fitted.predict_proba(table)
    for name, convert in OBJECTS.items():
        np.testing.assert_array_equal(fitted.predict_proba(convert(table)), expected, name)
    for name in FILES:
        np.testing.assert_allclose(predicted(folder, saved(table, name)).iloc[:, 1:], expected, 0, 1e-6, err_msg=name)


def content(dataset):
    problem = dataset.problem
    return problem.labelled.rows[:], problem.labelled.classes, problem.labelled.attributes, problem.deployment.rows[:]


@pytest.mark.parametrize("name", FILES)
def test_training_reads_the_same_table_from_every_container(name):
    labelled = without_rich_women(members(200, 0))
    files = table_settings(".", labelled, members(200, 1), members(50, 2))
    clean, other = (
        sources.load(configured("table", files | more)) for more in ({}, {"data.labelled": saved(labelled, name)})
    )
    assert len(clean.problem.encoding.columns) == 9
    np.testing.assert_equal(content(other), content(clean))
    assert other.problem.groups == clean.problem.groups


CELLS = st.text('ab1 ,;"\n\ré', max_size=6)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=12), st.sampled_from(",;\t"), st.integers(1, 200))
@settings(max_examples=400)
def test_every_row_of_a_well_formed_file_comes_out(cells, delimiter, piece):
    rows = [[str(number + 10), first, "end", second] for number, (first, second) in enumerate(cells)]
    with Path("t.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([list("wxyz"), *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "PIECE_CHARACTERS", piece)
        patch.setattr(delimited.layout, "HEADER_WITHIN", 2)
        found = [row for part in table_files.pieces(Path("t.csv"), "wxyz") for row in part.arrow.to_pylist()]
    assert [[cell.strip(" ") for cell in row.values()] for row in found] == [[c.strip(" ") for c in r] for r in rows]


@given(st.lists(st.sampled_from(["ok", "ok", '"cut off', '5"', '"whole"', '"a, b"', '""', 'a "b" c', '"']), max_size=9))
@settings(max_examples=400)
@pytest.mark.parametrize("line", ["{number},{note}", "{note},{number}", "{number},{note},x", "x,{note}"])
def test_stray_quotes_lose_no_row_in_silence(line, notes):
    lines = [line.format(number=number, note=note) for number, note in enumerate(["ok", *notes])]
    Path("t.csv").write_text("\n".join([line.format(number="id", note="note"), *lines]) + "\n")
    try:
        found = len(table_files.read(Path("t.csv"), ["note"]))
    except UserError as error:
        found = str(error)
    assert found == len(lines) or ", line " in found


@given(st.text('a1, "\n\r', max_size=30))
@settings(max_examples=1500)
def test_the_quick_parser_agrees_with_the_careful_one_or_declines(text):
    lines = io.StringIO(text, newline="").readlines()
    if lines and (quick := delimited._one_row_a_line(lines, ",", 2)):
        careful, filled, _ = delimited._any_rows(lines, io.StringIO(), ",", 2, "", 1)
        assert filled.all()
        assert [[cell.strip() for cell in column.to_pylist()] for column in quick] == [
            [cell.strip() for cell in column.to_pylist()] for column in careful
        ]


@given(st.binary(max_size=60) | st.text('x,;"\n1{}:[', max_size=40).map(str.encode))
@settings(max_examples=200)
@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.xlsx", "t.parquet", "t.csv.gz", "t.zip"])
def test_any_bytes_are_read_or_refused_by_name(name, content):
    Path(name).write_bytes(content)
    try:
        outcome = table_files.read(Path(name), ["x"]).origin
    except UserError as error:
        outcome = str(error)
    assert name in outcome


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('x,note\n1,ok\n2,"cut off\n3,ok\n4,ok', "line 3: a quote opens"),
        ('x,note\n1,ok\n2,"cut off\n3,ok\n4,5"\n5,ok', "line 3: a quote opens"),
        ('x,note\n1,"cut off\n2,ok\n3,"cut too\n4,ok', "line 2: a quote opens"),
        ('x,note\n1,"cut\n2,ok\n-- page 2 --\n3,ok\n4,27"', "line 2: a quote opens"),
        ('x, note\n1, "cut off\n2, 5"\n3, ok', "line 2: a quote opens"),
        ('x,note,y\n1,"cut off,7\n2,5",8', "line 2: a quote opens"),
        ('x,"note\n1,ok\n2,ok', "line 1: a quote in the header"),
        ("x,note\n1,ok\n2\n3,ok", "line 3: the header has 2 cells, but this row has 1"),
        ("x,note\n1,ok\nx,note\n3,ok", "row 2 repeats the header"),
    ],
)
def test_a_broken_line_is_named(text, message):
    Path("t.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        table_files.read(Path("t.csv"), ["x", "note"])


@pytest.mark.parametrize(
    ("row", "note"),
    [
        ('7,,,"{}",12.50', "Good, I think.\n\nCheap, light, fast, and quiet."),
        ('7,"{}",5', "Good,I think.\nCheap,light,fast."),
        ('"{}",good', "Good, I think.\nBuy it."),
    ],
)
def test_paragraphs_with_commas_are_one_cell(row, note):
    names = ["note" if "{" in cell else f"x{position}" for position, cell in enumerate(row.split(","))]
    Path("t.csv").write_text(f"{','.join(names)}\n{row.format(note)}\n")
    assert table_files.read(Path("t.csv"), names)["note"].to_pylist() == [note]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("word", ["ÉÈ", "Ã", "€"])
def test_an_accent_far_down_a_file_is_read(encoding, word):
    Path("t.csv").write_text(
        "\ufeff" * encoding.endswith("be") + "x,y\n" + "plain,1\n" * 150_000 + f"{word},2", encoding
    )
    assert table_files.read(Path("t.csv"), ["x"])["x"][-1].as_py() == word


def test_output_rows_line_up_with_empty_rows_and_lines_but_not_totals(model, capsys):
    table = inputs(members(8, 1)).assign(town="Leeds")
    expected = predicted(model[1], saved(table, "plain.csv"))
    lines = Path("plain.csv").read_text().splitlines()
    totals = f"{table['size'].sum():.2f},{table.tone.sum():.2f},,Total,,,,,"
    Path("gaps.csv").write_text("\n".join([*lines[:3], ",,,,,,,,", lines[3], "", *lines[4:], "", totals, ",,,,,,,,"]))
    pd.testing.assert_frame_equal(predicted(model[1], "gaps.csv").drop(2).reset_index(drop=True), expected)
    assert [number for number, line in enumerate(Path("out.csv").read_text().splitlines()) if not line] == [5]
    assert "holds totals, and is left out" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("last", "rows"), [("Summe,10,26", 4), (",10,26", 4), ("TOTAL,10,", 4), ("total,3,4", 5), ("e,10,4", 5)]
)
def test_a_last_row_is_totals_only_if_it_adds_up(last, rows):
    Path("t.csv").write_text(f"kind,x,y\na,1,5\nb,2,6\nc,3,7\nd,4,8\n{last}\n")
    assert len(table_files.read(Path("t.csv"), ["x"])) == rows


def test_merged_cells_and_partition_folders_fill_their_rows():
    table = pd.DataFrame({"region": ["east", "east", "west"], "x": [1, 2, 3], "y": 0})
    table.set_index(["region", "x"]).to_excel("t.xlsx")
    table.to_parquet("parts", partition_cols=["region"])
    for name in ("t.xlsx", "parts"):
        assert table_files.read(Path(name), ["x"])["region"].to_pylist() == ["east", "east", "west"]
    with pd.ExcelWriter("two.xlsx") as book:
        for sheet in ("May", "June"):
            table.to_excel(book, sheet_name=sheet)
    with pytest.raises(UserError, match="several sheets: May, June"):
        table_files.read(Path("two.xlsx"), ["x"])


KEY = uuid.UUID(int=2**127 + 255)


@pytest.mark.parametrize(
    ("key", "text"),
    [
        (pa.array([KEY.bytes], pa.binary(16)).cast(pa.uuid()), str(KEY)),
        (pa.array([KEY.bytes]), KEY.hex),
        (pa.array([b"A-7"]), "A-7"),
        (pa.array([10**30 + 1], pa.decimal128(38, 0)), str(10**30 + 1)),
    ],
)
def test_an_id_of_any_type_is_copied(model, key, text):
    pq.write_table(pa.table(inputs(members(1, 1))).append_column("key", key), "t.parquet")
    assert predicted(model[1], "t.parquet", "--id=key").key[0] == text


def test_an_output_replaces_only_its_own_kind_and_keeps_its_mode(model, capsys):
    source, other = (saved(inputs(members(5, 1)), name) for name in ("plain.csv", "index.csv"))
    for flags in ([f"--input={source}", "--output=out.csv"], ["--serving", "--output=out.bin"]):
        output = Path(flags[1].removeprefix("--output="))
        output.touch(0o600)
        for _ in range(2):
            predict.main([f"--model={model[1]}", *flags])
        assert (output.stat().st_size > 0, output.stat().st_mode & 0o777) == (True, 0o600)
    assert "six months newer" in capsys.readouterr().out
    assert '"jax": "0.' in Path("out.bin.json").read_text()
    Path(other).write_text("id,y\n1,high\n2\n")
    weights = model[1] / "weights.safetensors"
    for flag, output in [("--serving", weights), ("--serving", Path(source)), (f"--input={source}", Path(other))]:
        before = output.read_bytes()
        with pytest.raises(SystemExit, match="2"):
            predict.main([f"--model={model[1]}", flag, f"--output={output}"])
        assert "would overwrite" in capsys.readouterr().err
        assert output.read_bytes() == before

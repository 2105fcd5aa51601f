"""What each column is taken for, and the values that it gives."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import configured
from hypothesis import given
from hypothesis import strategies as st

from asm_jax.data import columns, reading, sources
from asm_jax.data.files import table_files
from asm_jax.data.files.table import Conventions, from_frame
from asm_jax.data.kinds import dates, numbers
from asm_jax.data.kinds.categories import CategoryColumn
from asm_jax.errors import UserError

ROWS = 400
RNG = np.random.default_rng(0)
AMOUNTS = RNG.normal(30_000, 5_000, ROWS).round(2)
DISTINCT = RNG.choice(2 * ROWS, ROWS, replace=False) + 1000
CLASSES = (np.arange(ROWS) + RNG.normal(0, 100, ROWS) > ROWS / 2).astype(int)
RANKS = (CLASSES + RNG.standard_normal(ROWS)).argsort().argsort()
DAYS = pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(900, size=ROWS), "D")


def table(values, name="x"):
    return from_frame(pd.DataFrame({name: values}), "t")


def inferred(values, name="x", deployment=None):
    sets = [
        pd.DataFrame({name: v, "other": AMOUNTS[: len(v)]})
        for v in (values, values if deployment is None else deployment)
    ]
    encoding, notices = columns.infer_encoding(
        [from_frame(one, "t") for one in sets], [name, "other"], columns.Stated(classes=CLASSES)
    )
    return encoding, next(line.partition(":")[0] for line in notices if f" {name}" in line)


def some_of(*values):
    return np.resize(np.array(values, object), ROWS)


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("pay", DISTINCT * 30, "Numbers"),
        ("rank", RANKS, "Numbers"),
        ("days", np.sort(DISTINCT), "Numbers"),
        ("zip_median_income", (AMOUNTS * 10).round(), "Numbers"),
        ("lines_of_code", (AMOUNTS**2 / 1000).round(), "Numbers"),
        ("pay", [f"{amount:09.0f}" for amount in AMOUNTS], "Numbers"),
        ("pay", ["00", *AMOUNTS[1:].astype(int).astype(str)], "Numbers"),
        ("hour", [f"{hour:02}" for hour in DISTINCT % 24], "Numbers"),
        ("area", [f"{amount} sq ft" for amount in AMOUNTS], "Numbers"),
        ("respondent", DISTINCT, "Left out"),
        ("account", DISTINCT * 10**6 + 7, "Left out"),
        ("branch", some_of("20-45-77", "40-11-18"), "Categories"),
        ("codes", some_of("01", "001", "010", "10"), "Categories"),
        ("basket", some_of("[2, 7, 4]", "[1, 2, 3, 4]"), "Categories"),
        ("joined", DAYS.strftime("%m/%Y"), "Dates"),
        ("education-num", DISTINCT % 16, "Numbers"),
        ("pay", [f"{amount} EUR" for amount in AMOUNTS], "Numbers"),
        ("pay", [f"${amount:,.2f}" for amount in AMOUNTS], "Numbers"),
        ("share", some_of("30%", "45%", ""), "Numbers"),
        ("member", some_of("TRUE", "false", None), "Numbers"),
        ("customer_id", [*DISTINCT[:-2], DISTINCT[0], None], "Left out"),
        ("customerID", DISTINCT, "Left out"),
        ("__index_level_0__", np.arange(ROWS) % 100, "Left out"),
        ("x0", np.arange(ROWS) * 19 // 18, "Left out"),
        ("contact", [f"+44 20 7946 {number}" for number in DISTINCT], "Left out"),
        ("contact", [f"555-123-{number}" for number in DISTINCT], "Left out"),
        ("contact", [f"+1415555{number}" for number in DISTINCT], "Left out"),
        ("email", [f"p{row}@example.org" if row % 4 == 0 else None for row in range(ROWS)], "Left out"),
        ("store_id", DISTINCT % 7, "Categories"),
        ("area", some_of("02134", "10001", "60601"), "Categories"),
        ("diagnosis", some_of("V57", *(f"{code}.83" for code in range(250, 280))), "Categories"),
        ("version", some_of("1.2.3", "1.2.13", "1.10.0"), "Categories"),
        ("version", some_of("1.2.13", "1.3.10"), "Categories"),
        ("children", some_of("1", "2", "3+"), "Categories"),
        ("month", some_of("may", "jun"), "Categories"),
        ("band", pd.cut(AMOUNTS, 4), "Categories"),
        ("band", pd.arrays.IntervalArray.from_arrays(DISTINCT % 3, DISTINCT % 3 + 1), "Categories"),
        ("sparse", pd.arrays.SparseArray(DISTINCT % 3), "Numbers"),
        ("joined", DAYS.to_period("M"), "Dates"),
        ("joined", DAYS.to_period("Q"), "Dates"),
        ("joined", DAYS.strftime("%Y%m%d").astype(int), "Dates"),
        ("waited", some_of("2 h", "90 min", "1 day"), "Durations"),
        ("opens", DAYS.to_series().add(pd.to_timedelta(DISTINCT, "s").to_numpy()).dt.time.to_numpy(), "Durations"),
    ],
)
def test_a_column_is_taken_for_what_it_is(name, values, kind):
    assert inferred(values, name)[1] == kind


def test_what_only_tells_the_sets_apart_is_left_out():
    assert inferred(DISTINCT * 7, deployment=DISTINCT * 7 + 10**6)[1] == "Left out"
    assert inferred(2019 + DISTINCT % 2, deployment=np.full(ROWS, 2023))[1] == "Left out"
    encoding, _ = inferred(DAYS, deployment=DAYS + pd.Timedelta(days=1000))
    assert [column.part for column in encoding.numbers if column.name == "x"] == ["month", "day", "weekday"]


def test_the_columns_of_a_hospitals_file(real_data):
    path = str(real_data / "tables" / "diabetes.csv.gz")
    settings = {"data.labelled": path, "data.deployment": path, "data.label": "readmitted", "data.attribute": "gender"}
    quantities, categories, left_out = sources.load(configured("table", settings)).notices[:3]
    assert "encounter_id (like an ID), patient_nbr (like an ID)" in left_out
    assert "diag_1, diag_2, diag_3" in categories
    assert "num_medications, number_outpatient" in quantities


@pytest.mark.parametrize(
    ("values", "categories", "codes"),
    [
        (["AA", "Aa", "aa", "AA"], ("AA", "Aa", "aa"), [0, 1, 2, 0]),
        (["Male", "male", "MALE ", "f"], ("male", "f"), [0, 0, 0, 1]),
        (["No", "NO", "no", "Yes"], ("no", "yes"), [0, 0, 0, 1]),
        (["01", "001", "x", "01"], ("01", "001", "x"), [0, 1, 2, 0]),
        (["x", "NA", None, "?"], ("", "x"), [1, 0, 0, 0]),
    ],
)
def test_spellings_are_one_category_unless_they_are_codes(values, categories, codes):
    (column,) = inferred(some_of(*values))[0].categoricals
    assert (column.categories, column.read(table(values))[0].tolist()) == (categories, codes)


def test_a_rare_value_never_reaches_the_model():
    encoding, _ = inferred([*some_of("a@example.org", "b@example.org")[:-2], "c@example.org", "c@example.org"])
    assert encoding.categoricals[0].categories == ("a@example.org", "b@example.org")


def test_an_exact_name_wins_over_a_loose_one():
    frame = pd.get_dummies(pd.DataFrame({"charge": some_of("Theft", "theft", "other")}))
    encoding, _ = columns.infer_encoding([from_frame(frame, "t")] * 2, list(frame), columns.Stated())
    assert reading.encode(from_frame(frame, "t"), encoding)[:3].astype(bool).tolist() == [
        [0, 1, 0],
        [0, 0, 1],
        [1, 0, 0],
    ]
    with pytest.raises(UserError, match="no column 'charge_Theft'"):
        reading.encode(from_frame(frame.drop(columns="charge_Theft"), "t"), encoding)


STYLES = [
    "{:.2f}",
    "{:,.2f}",
    "{:.12e}",
    "${:,.2f}",
    "EUR {:.2f}",
    "{:.2f} km/h",
    "{:+.2f}%",
    lambda value: f"{value:,.2f} €".translate(str.maketrans(",.", ".,")),
    lambda value: f"{value:,.2f}".translate(str.maketrans(",.-", "\N{NARROW NO-BREAK SPACE},\N{MINUS SIGN}")),
    lambda value: f"CHF {value:,.2f}".replace(",", "'"),
    lambda value: f"(${-value:,.2f})" if value < 0 else f"${value:,.2f}",
    lambda value: f"{abs(value):.2f}" + "-" * (value < 0),
]


@given(st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=9))
@pytest.mark.parametrize("style", STYLES, ids=range(len(STYLES)))
def test_a_number_means_the_same_in_every_style(style, cents):
    values = [amount / 100 for amount in cents]
    assert numbers.read(table(list(map(getattr(style, "format", style), values))), "x").values.tolist() == values


@given(st.lists(st.text("0159.,-+e $%(k':/T\N{MINUS SIGN}", max_size=11), min_size=1, max_size=3))
@pytest.mark.parametrize("read", [numbers.read, dates.read_dates, dates.read_durations])
def test_any_text_is_read_or_refused_by_its_row(read, cells):
    try:
        outcome = np.shape(values[0] if isinstance(values := read(table(cells), "x"), tuple) else values)
    except UserError as error:
        outcome = str(error)[:6]
    assert outcome in ((len(cells),), "t, row")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pay\theight\n612\t160,7\n1.016\t180,2\n2.294\t175,0", [612, 1016, 2294]),
        ("pay\theight\n612\t160.7\n1.016\t180.2", [612, 1.016]),
        ('pay,height\n612,160.7\n"1,016",180.2', [612, 1016]),
        ("pay,height\n612,160\n1.016,180", [612, 1.016]),
        ('pay,height\n$612,160\n"$1,016",180', [612, 1016]),
        ('pay,height\n612,160\n"1,016",180', "row 2, column 'pay': '1,016' could be thousands or a decimal"),
        ("pay;height\n612;160\n1.016;180", "could be thousands or a decimal"),
        ("pay;height\n6,5;160\n1.5;180", "has a decimal comma, but other numbers in the column have a point"),
        ("pay;height\n6 cm;1\n7 cm;1\n1 m;1", "row 3, column 'pay': '1 m' is not in cm"),
        ("pay;height\n6k;1\n7k;1\n800;1", "'800' is not in k"),
    ],
)
def test_a_file_has_one_decimal_mark_and_a_column_one_unit(text, expected):
    Path("t.csv").write_text(text)
    found = table_files.read(Path("t.csv"), ["pay"])
    if isinstance(expected, list):
        assert numbers.read(found, "pay").values.tolist() == expected
    else:
        with pytest.raises(UserError, match=expected):
            numbers.read(found, "pay")


def test_a_doubtful_mark_follows_the_user_or_the_sizes_in_training():
    Path("t.csv").write_text("pay;height\n1.016;180")
    stated = table_files.read(Path("t.csv"), ["pay"], Conventions(decimal=","))
    assert numbers.read(stated, "pay").values == 1016
    for usual, expected in ((2000, 1016), (2, 1.016)):
        known = numbers.NumberColumn("pay", usual, usual / 4)
        assert numbers.read(table_files.read(Path("t.csv"), ["pay"]), "pay", known).values == expected


@pytest.mark.parametrize(
    "text",
    [
        "2024-01-31",
        "2024-01-31T00:00:00Z",
        "2024-01-31 01:00:00+01:00",
        "2024/1/31",
        "20240131",
        "2024年1月31日",
        "31/01/2024",
        "1/31/2024 12:00 AM",
        "1/31/24 0:00",
        "31.01.2024",
        "31.01.24",
        "31-Jan-24",
        "31JAN2024",
        "31JAN2024:00:00:00",
        "31/Jan/2024:00:00:00 +0000",
        "2024:01:31 00:00:00",
        "Wed Jan 31 00:00:00 UTC 2024",
        "31st January 2024",
        "January 31, 2024",
        "Wed, 31 Jan 2024 00:00:00 GMT",
        "Wed Jan 31 00:00:00 2024",
    ],
)
def test_a_date_is_the_same_in_every_spelling(text):
    seconds = dates.read_dates(table([text, None]), "x").seconds
    parts = [dates.PARTS[part](seconds) for part in dates.DATE_PARTS]
    np.testing.assert_equal(np.transpose(parts), [[19753, 1, 31, 2, 0], [np.nan] * 5])
    assert dates.recognises_dates(table([text])["x"])


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("1:30", 5400),
        ("01:30:00.5", 5400.5),
        ("12:30 AM", 1800),
        ("2:30 pm", 52200),
        ("PT1H30M", 5400),
        ("1h 30min", 5400),
        ("1 day, 1:00:00", 90000),
        ("-1 days +23:00:00", -3600),
        ("-0:30", -1800),
    ],
)
def test_a_duration_is_its_seconds(text, seconds):
    np.testing.assert_equal(dates.read_durations(table([text, ""]), "x"), [seconds, np.nan])


def test_day_and_month_are_asked_for_unless_a_cell_or_training_shows_them():
    with pytest.raises(UserError, match=r"row 2, .* could have the day or the month first.*data\.day_first"):
        dates.read_dates(table(["01/01/2024", "01/02/2024"]), "x")
    with pytest.raises(UserError, match="has the month first, but row 1 has the day first"):
        dates.read_dates(table(["13/01/2024", "01/13/2024"]), "x")
    encoding, _ = inferred(DAYS.strftime("%d/%m/%Y"))
    reader = reading.Reader(encoding)
    found, expected = (
        reader.encode(from_frame(pd.DataFrame({"x": [day], "other": 3e4}), "t")) for day in ("01/02/2021", "2021-02-01")
    )
    np.testing.assert_equal(found, expected)
    assert reader.notices() == ["t: column 'x' is read with the day first, as in training."]
    with pytest.raises(UserError, match="only later rows show the month first"):
        reader.encode(from_frame(pd.DataFrame({"x": ["01/22/2021"], "other": 3e4}), "t"))


@pytest.mark.parametrize("number", [45322, 1706659200, 1706659200000])
def test_a_date_may_come_back_as_a_count_of_days_or_milliseconds(number):
    assert dates.read_dates(table([number]), "x", near=1.6e9).seconds == 19753 * dates.DAY


@pytest.mark.parametrize(
    ("trained", "given"), [((True, False), ("t", "f")), ((1, 0), ("Yes", "No")), (("yes", "no"), (True, False))]
)
def test_truth_values_are_the_same_in_any_words(trained, given):
    encoding, _ = inferred(some_of(*trained))
    tables = (from_frame(pd.DataFrame({"x": x, "other": 3e4}), "t") for x in (trained, given))
    np.testing.assert_equal(*(reading.encode(one, encoding) for one in tables))


def test_a_model_of_the_first_format_keeps_apart_what_it_learnt_apart():
    column = CategoryColumn("x", ("true", "1", "?", "na", "2021-01-01t08:00:00"))
    assert [column.code(value) for value in ("True", 1, "?", "NA", "2021-01-01T08:00:00")] == [0, 1, 2, 3, 4]

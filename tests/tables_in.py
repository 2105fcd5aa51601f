"""One table, in every container and dialect that people bring."""

import csv
import json
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq


def _csv(**options):
    return lambda frame, path: frame.to_csv(path, index=False, **options)


def _text(change):
    return lambda frame, path: path.write_bytes(change(frame.to_csv(index=False, lineterminator="\n")).encode())


def _comma_space_quote(frame, path):
    rows = [frame.columns, *frame.astype(object).where(frame.notna(), "").to_numpy()]
    path.write_text("".join(", ".join('"' + str(cell).replace('"', '""') + '"' for cell in row) + "\n" for row in rows))


def _workbook(frame, path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["Made up"]}).to_excel(book, sheet_name="Notes", index=False)
        frame = frame.astype(dict.fromkeys(frame.select_dtypes("timedelta"), str))  # pandas would write bare numbers
        frame.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)


def _records(frame, path):
    first, *rest = frame.astype(object).where(frame.notna(), None).to_dict("records")
    rows = [first, *({key: value for key, value in row.items() if value is not None} for row in rest)]
    path.write_text("".join(json.dumps(row, default=str) + "\n" for row in rows))


def _parts(frame, path):
    path.mkdir(exist_ok=True)
    (path / "_SUCCESS").touch()
    size = len(frame) // 11 + 1
    for number in range(11):
        frame[number * size :][:size].to_parquet(path / f"part.{number}.parquet", index=False)


def _string_views(frame, path):
    table = pa.table(frame.astype("string").reset_index(drop=True))
    pq.write_table(table.cast(pa.schema([(name, pa.string_view()) for name in table.column_names])), path)


FILES = {
    "plain.csv": _csv(),
    "semicolons.csv": _csv(sep=";", decimal=","),
    "tabs.tsv": _csv(sep="\t"),
    "bars.txt": _csv(sep="|", na_rep="\\N"),
    "from R.csv": _csv(quoting=csv.QUOTE_NONNUMERIC, na_rep="NA"),
    "windows.csv": _csv(encoding="cp1252", lineterminator="\r\n"),
    "unicode.txt": _csv(encoding="utf-16", sep="\t"),
    "month names.csv": _csv(date_format="%d %b %Y %I:%M %p"),
    "index.csv": lambda frame, path: frame.to_csv(path),
    "reordered.csv": lambda frame, path: frame[frame.columns[::-1]].to_csv(path, index=False),
    "spaces.csv": _comma_space_quote,
    "excel.csv": _text(lambda clean: "\ufeffSurvey, by sex\n\n" + clean + ",,,,,\n\n"),
    "table.csv.gz": _csv(),
    "table.csv.bz2": _csv(),
    "table.csv.xz": _csv(),
    "table.csv.zip": _csv(),
    "table.parquet": lambda frame, path: frame.to_parquet(path),
    "views.parquet": _string_views,
    "parts": _parts,
    "table.xlsx": _workbook,
    "table.jsonl": _records,
}
OBJECTS = {
    "nullable types": lambda frame: frame.convert_dtypes(),
    "Arrow types": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "categories": lambda frame: frame.astype("category"),
    "objects": lambda frame: frame.astype(object),
    "array": lambda frame: frame.to_numpy(),
    "lists": lambda frame: frame.to_numpy().tolist(),
    "records": lambda frame: frame.to_dict("records"),
    "0 and 1": lambda frame: frame.astype(dict.fromkeys(frame.select_dtypes(bool), int)),
    "Arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "polars": pl.from_pandas,
}


def saved(frame, name):
    FILES[name](frame, Path(name))
    return name

"""Made-up files of any size, for timing."""

import io
import itertools
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse
from PIL import Image
from pyarrow.parquet import ParquetWriter

COLUMNS = 50
WORDS = "good bad book phone the a of and to in it is was for on with as at by this that but"


def table(rows: int, seed: int) -> pd.DataFrame:
    """40 numbers and 10 categories, some of which depend on the class or on the attribute."""
    rng = np.random.default_rng(seed)
    label, attribute = rng.integers(2, size=(2, rows))
    values = rng.standard_normal((COLUMNS, rows), np.float32)
    values[0::5] += label / 2
    values[1::5] += attribute
    cells = {f"n{i}": column.round(3) for i, column in enumerate(values[:40])}
    cells |= {f"c{i}": pd.cut(column, 8, labels=list("abcdefgh")) for i, column in enumerate(values[40:].clip(-2, 2))}
    return pd.DataFrame(cells).assign(y=label, a=attribute)


def sets(rows: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A labelled set without one group, and a deployment set; both of about this many rows."""
    return table(rows * 4 // 3, 0).query("y == 0 or a == 0"), table(rows, 1).drop(columns=["y", "a"])


def write_sets(folder: Path, rows: int) -> None:
    for name, frame in zip(("labelled", "deployment"), sets(rows), strict=True):
        frame.to_csv(folder / f"{name}.csv", index=False)


def write_new_rows(folder: Path, rows: int) -> None:
    table(rows, 2).to_parquet(folder / "new.parquet", row_group_size=100_000)


def write_long_deployment(folder: Path, rows: int) -> None:
    """Beside 50,000 labelled rows, in row groups of a million, as pandas writes them."""
    sets(50_000)[0].to_parquet(folder / "labelled.parquet")
    parts = (pa.table(table(10**6, seed).drop(columns=["y", "a"])) for seed in range(1, rows // 10**6 + 1))
    first = next(parts)
    with ParquetWriter(folder / "deployment.parquet", first.schema) as file:
        for part in itertools.chain([first], parts):
            file.write_table(part)


def write_many_groups(folder: Path, rows: int) -> None:
    """60 classes by 6 attribute values in 16 numbers. Each class lacks one value in the 36,000 labelled rows."""
    rng = np.random.default_rng(0)
    centres = 2 * rng.standard_normal((66, 16), np.float32)
    for name, count in ("labelled", 43_200), ("deployment", rows):
        y, a = rng.integers(60, size=count), rng.integers(6, size=count)
        frame = pd.DataFrame(centres[y] + centres[60 + a] + rng.standard_normal((count, 16), np.float32))
        frame = frame.add_prefix("n")
        (frame.assign(y=y, a=a)[y % 6 != a] if name == "labelled" else frame).to_parquet(folder / f"{name}.parquet")


def as_sparse(frame: pd.DataFrame) -> scipy.sparse.csr_array:
    """Each number picks one of 500 columns."""
    columns = (frame.iloc[:, :40].to_numpy().clip(-2.4, 2.4) * 100 + 250).astype(int) + 500 * np.arange(40)[None]
    places = np.arange(len(frame)).repeat(40), columns.ravel()
    return scipy.sparse.csr_array((np.ones(columns.size), places), (len(frame), 20_000))


def write_texts(folder: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    words = np.array(WORDS.split())
    for name, frame in zip(("labelled", "deployment"), (table(rows * 4 // 3, 0), table(rows, 1)), strict=True):
        chosen = np.column_stack([frame.y, frame.a + 2, rng.integers(4, len(words), (len(frame), 10))])
        frame = frame[["y", "a"]].assign(text=list(map(" ".join, words[chosen])))
        frame = frame.query("y == 0 or a == 0") if name == "labelled" else frame[["text"]]
        frame.to_csv(folder / f"{name}.csv", index=False)


def write_photographs(folder: Path, count: int) -> None:
    """Smooth JPEGs of 640 by 480, whose top half shows the class and whose bottom half the attribute."""
    rng = np.random.default_rng(0)
    for number, (a, y) in enumerate(rng.integers(2, size=(count, 2))):
        pixels = rng.integers(128, size=(8, 8, 3), dtype=np.uint8)
        pixels[:4, :, y] += 127
        pixels[4:, :, a] += 127
        place = folder / (f"labelled/{a}/{y}" if number % 2 and not (a and y) else "deployment")
        place.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).resize((640, 480)).save(place / f"{number}.jpg")


def write_faces(folder: Path, count: int) -> None:
    """A zip in CelebA's layout, of a few smooth JPEGs over and over."""
    rng, files = np.random.default_rng(0), []
    for _ in range(256):
        Image.fromarray(rng.integers(256, size=(8, 8, 3), dtype=np.uint8)).resize((178, 218)).save(
            file := io.BytesIO(), "jpeg", quality=50
        )
        files.append(file.getvalue())
    (folder := folder / "celeba").mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / "img_align_celeba.zip", "w") as archive:
        for number in range(count):
            archive.writestr(f"img_align_celeba/{number:06}.jpg", files[number % len(files)])
    lines = [f"{number:06}.jpg {number % 2 * 2 - 1} {number // 2 % 2 * 2 - 1}" for number in range(count)]
    (folder / "list_attr_celeba.txt").write_text("\n".join([str(count), "Male Smiling", *lines]))

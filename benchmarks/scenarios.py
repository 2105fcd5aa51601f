"""The problems that studies run on: the papers', harder variations of them, and new choices of label."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from asm_jax import experiment
from asm_jax.data import splits
from asm_jax.data.batches import generator
from asm_jax.data.benchmarks import adult, celeba
from asm_jax.data.files.storage import data_folder
from asm_jax.data.kinds.images import ImageEncoding
from asm_jax.data.kinds.numbers import TAIL, NumberColumn
from asm_jax.data.sets import Dataset, Groups, LabelledSet, Rows

Rng = np.random.Generator
Change = Callable[[Dataset, Rng], Dataset]


@dataclass(frozen=True)
class Scenario:
    config: str
    settings: dict[str, Any] = field(default_factory=dict)
    change: Change | None = None
    source: Callable[[ConfigDict, Rng], Dataset] | None = None

    def load(self, config: ConfigDict) -> Dataset:
        rng = generator(config.seed, "scenario")
        dataset = self.source(ConfigDict(config.data.to_dict()), rng) if self.source else experiment.load(config)
        return self.change(dataset, rng) if self.change else dataset


def sets(dataset: Dataset) -> list[LabelledSet]:
    assert dataset.hidden and dataset.test
    return [dataset.problem.labelled, dataset.hidden, dataset.test]


def rebuilt(dataset: Dataset, *new_sets: LabelledSet) -> Dataset:
    return splits.benchmark(dataset.problem.groups, dataset.problem.encoding, *new_sets)


def few_rows(count: int) -> Change:
    def change(dataset: Dataset, rng: Rng) -> Dataset:
        *training, test = sets(dataset)
        return rebuilt(dataset, *(rows.subset(rng.permutation(len(rows))[:count]) for rows in training), test)

    return change


def many_columns(dataset: Dataset, rng: Rng, count: int = 300) -> Dataset:
    """2,000 rows a set, with columns of noise added."""
    dataset = few_rows(2000)(dataset, rng)
    encoding: Any = dataset.problem.encoding
    noise = tuple(NumberColumn(f"noise {position}", 0, 1) for position in range(count))
    wide = [
        replace(rows, rows=Rows.of(np.hstack([rng.standard_normal((len(rows), count), np.float32), rows.rows[:]])))
        for rows in sets(dataset)
    ]
    return splits.benchmark(dataset.problem.groups, replace(encoding, numbers=noise + encoding.numbers), *wide)


def coin_attribute(dataset: Dataset, rng: Rng) -> Dataset:
    """The attribute becomes a coin toss, and one of its groups goes missing."""
    labelled, *others = (replace(rows, attributes=rng.integers(2, size=len(rows))) for rows in sets(dataset))
    return rebuilt(dataset, splits.without(labelled, dataset.problem.groups, "female:high_income"), *others)


def handful(dataset: Dataset, rng: Rng) -> Dataset:
    labelled, *others = sets(dataset)
    counts = np.array([len(labelled), 5, len(labelled), len(labelled)])
    return rebuilt(dataset, labelled.subset(splits.draw_per_group(adult.GROUPS.of(labelled), counts, rng)), *others)


def group_absent(dataset: Dataset, rng: Rng) -> Dataset:
    """The missing groups are in neither the deployment nor the test set."""
    seen = dataset.problem.seen
    return rebuilt(dataset, *(rows.subset(seen[rows.attributes, rows.classes]) for rows in sets(dataset)))


def drifted(shift: Callable[[Any, LabelledSet, Rng], LabelledSet]) -> Change:
    def change(dataset: Dataset, rng: Rng) -> Dataset:
        labelled, *others = sets(dataset)
        return rebuilt(dataset, labelled, *(shift(dataset.problem.encoding, rows, rng) for rows in others))

    return change


def brighter(encoding: Any, rows: LabelledSet, rng: Rng) -> LabelledSet:
    return replace(rows, rows=Rows.of(np.minimum(rows.rows[:], 215) + np.uint8(40)))


def restyled(style: Callable[[np.ndarray], np.ndarray]) -> Change:
    """Digits lose their colour, and those of the first attribute value get the style in its place."""

    def in_grey(rows: LabelledSet) -> LabelledSet:
        ink = rows.rows[:].max(-1)
        ink[rows.attributes == 0] = style(ink[rows.attributes == 0])
        return replace(rows, rows=Rows.of(ink[..., None].repeat(3, -1)))

    return lambda dataset, rng: rebuilt(dataset, *map(in_grey, sets(dataset)))


def on_stripes(ink: np.ndarray) -> np.ndarray:
    return np.maximum(ink, 160 * (np.arange(ink.shape[-1], dtype=np.uint8) % 4 // 2))


def lacking_fours(dataset: Dataset, rng: Rng) -> Dataset:
    """Of the two missing groups, one is in no set."""
    return rebuilt(dataset, *(splits.without(rows, dataset.problem.groups, "purple:4") for rows in sets(dataset)))


def longer_hours(encoding: Any, rows: LabelledSet, rng: Rng) -> LabelledSet:
    position, x = encoding.columns.index("hours-per-week"), rows.rows[:]
    column = encoding.numbers[position]
    hours = column.centre + TAIL * column.scale * np.sinh(x[:, position] / TAIL)
    x[:, position] = TAIL * np.arcsinh((1.3 * hours - column.centre) / (TAIL * column.scale))
    return replace(rows, rows=Rows.of(x))


def older(encoding: Any, rows: LabelledSet, rng: Rng) -> LabelledSet:
    age = rows.rows[:][:, 0]
    return rows.subset(rng.random(len(rows)) < 1 / (1 + np.exp(-1.5 * age)))


def new_celeba_task(label: str, attribute: str, size: int) -> Callable[[ConfigDict, Rng], Dataset]:
    def load(data: ConfigDict, rng: Rng) -> Dataset:
        folder, encoding, groups = data_folder(data, "celeba"), ImageEncoding(size), Groups(("0", "1"), (0, 1))
        table = celeba.read_attributes(folder / celeba.ATTRIBUTES).astype(int)
        images = Rows.of(celeba.read_images(folder, list(table.index), encoding))
        everyone = LabelledSet(images, table[label].to_numpy(), table[attribute].to_numpy())
        return splits.at_random(groups, encoding, everyone, data.missing, rng)

    return load


def missing(groups: str) -> dict[str, str]:
    return {"data.missing": groups}


def whole_faces(label: str, attribute: str, lacking: str) -> Scenario:
    """What a user gets for a folder of photographs."""
    settings = missing(lacking) | {"encoder.backbone": "dinov2-small"}
    return Scenario("images", settings, source=new_celeba_task(label, attribute, 140))


CELEBA_GROUPS = {
    "no_smiling_women": "female:smiling",
    "no_smiling_men": "male:smiling",
    "no_unsmiling_women": "female:not_smiling",
    "no_unsmiling_men": "male:not_smiling",
}
PAPERS = {
    **{name: Scenario(name) for name in ("digits", "cmnist", "cmnist_3digit", "cmnist_missing_colour", "adult")},
    "adult_no_women": Scenario("adult", missing("female:*")),
    "acs": Scenario("acs"),
    **{f"celeba_{name}": Scenario("celeba", missing(group)) for name, group in CELEBA_GROUPS.items()},
}
FEATURES = {
    "celeba_features_no_smiling_women": Scenario("celeba", {"encoder.backbone": "dinov2-small", "data.image_size": 70}),
    "pacs": Scenario("pacs"),
}
WHOLE_FACES = {
    f"celeba_whole_{name}": whole_faces("Smiling", "Male", lacking)
    for name, lacking in zip(CELEBA_GROUPS, ("0:1", "1:1", "0:0", "1:0"), strict=True)
}
STRESS = {
    "adult_nothing_missing": Scenario("adult", missing("")),
    "acs_nothing_missing": Scenario("acs", missing("")),
    "adult_coin_attribute": Scenario("adult", missing(""), coin_attribute),
    "adult_300_rows": Scenario("adult", change=few_rows(300)),
    "adult_300_rows_nothing_missing": Scenario("adult", missing(""), few_rows(300)),
    "adult_300_columns": Scenario("adult", change=many_columns),
    "adult_5_labelled": Scenario("adult", missing(""), handful),
    "adult_group_absent": Scenario("adult", change=group_absent),
    "adult_coinciding": Scenario("adult", missing("female:high_income,male:low_income")),
    "adult_longer_hours": Scenario("adult", change=drifted(longer_hours)),
    "adult_older": Scenario("adult", change=drifted(older)),
    "acs_older": Scenario("acs", change=drifted(older)),
    "cmnist_brighter": Scenario("cmnist", change=drifted(brighter)),
    "cmnist_group_absent": Scenario("cmnist", change=group_absent),
    "cmnist_one_of_two_absent": Scenario("cmnist_missing_colour", change=lacking_fours),
}
GREY_DIGITS = {
    "mnist_inverted": Scenario("cmnist_missing_colour", change=restyled(np.invert)),
    "mnist_on_stripes": Scenario("cmnist_missing_colour", change=restyled(on_stripes)),
}
SCENARIOS = PAPERS | FEATURES | STRESS | GREY_DIGITS | WHOLE_FACES
SCENARIOS["dialogue_acts"] = Scenario("dialogue_acts")
SCENARIOS["cmnist_few_steps"] = Scenario("cmnist", {"steps": 300})  # for batches of four times the usual rows

"""Write the manual's tables and plots from the CSV files in ``results/``.

python -m benchmarks.publish
"""

import re
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from benchmarks import answers, drift, intervals, results
from benchmarks.studies import PUBLISHED
from benchmarks.suite import rules
from benchmarks.suite.__main__ import by_part
from benchmarks.suite.problems import PARTS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PLACE = re.compile(r"(<!-- results: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
COMPARED = ("cmnist", "cmnist_3digit", "cmnist_missing_colour", "adult", "adult_no_women", "acs")
SHOWN = {
    "cmnist": "Coloured MNIST, purple 4s",
    "adult": "Adult, high-income women",
    "celeba_whole_no_smiling_women": "CelebA, smiling women",
}


def _rows(study: str, variants: str = "") -> pd.DataFrame:
    rows = results.read(study)
    rows = rows[rows.variant.str.match(variants)]
    unmarked = rows.oracle & (rows.variant != "oracle")
    return rows.assign(variant=rows.variant.mask(unmarked, rows.variant + " (oracle)"))


def _wide(rows: pd.DataFrame, down: str, across: str, measure: str = "robust") -> pd.DataFrame:
    table = rows.pivot(index=down, columns=across, values=measure)
    return table.loc[rows[down].unique(), rows[across].unique()].reset_index()


def headline() -> pd.DataFrame:
    rows = pd.concat([results.read("headline"), results.read("photographs").query("scenario != 'pacs'")])
    ours, erm = (rows[rows.variant == name].set_index("scenario") for name in ("asm", "erm"))
    authors = [PUBLISHED.get(scenario, {}).get("asm") for scenario in ours.index]
    table = {"ERM": erm.robust, "the authors'": authors, "ours": ours.robust, "our worst seed": ours.worst_seed}
    table |= {"our worst group": ours.worst_group, "probe": ours.probe, "seeds": ours.seeds}
    return pd.DataFrame(table, ours.index).reset_index()


def _readme() -> pd.DataFrame:
    table = headline().set_index("scenario").loc[list(SHOWN), ["ERM", "the authors'", "ours"]]
    return table.rename(SHOWN).reset_index(names="data, and what the labels lack")


def _suite() -> pd.DataFrame:
    table = by_part(results.read("suite").query("variant == 'default'"))
    return _in_words(_in_order(table).drop(columns=["variant", "rate_gap"]))


def _in_order(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_index("part").loc[list(PARTS)].reset_index()


def _suite_in_brief() -> pd.DataFrame:
    rows = results.read("suite").query("variant == 'default'")
    parts = {"development": "that it was developed on", "aside": "kept aside"}
    columns = {"floor": "best without the deployment set", "group_mean": "ours", "ceiling": "best with every label"}
    means = rows.groupby("part")[list(columns)].mean().loc[list(parts)].rename(columns=columns)
    return means.rename(lambda part: f"{(rows.part == part).sum()} {parts[part]}").reset_index(names="problems")


def _adversary() -> pd.DataFrame:
    rows = results.read("suite").query("part in ('development', 'aside')")
    return _in_words(rows.groupby("variant")[["group_mean", "worst_group", "rate_gap"]].mean().reset_index())


def _honesty() -> pd.DataFrame:
    table = _in_order(results.read("honesty")).drop(columns="release")
    return _in_words(table.rename(columns={"bad_runs": "bad runs flagged", "good_runs": "good runs flagged"}))


def _study(name: str, *columns: str) -> Callable[[], pd.DataFrame]:
    return lambda: _in_words(_rows(name)[list(columns)])


def _methods() -> pd.DataFrame:
    rows = _rows("methods")
    return rows[rows.scenario.isin(COMPARED)]


def _discriminators() -> pd.DataFrame:
    rows = _rows("discriminators", "papers' objective")
    return rows.assign(variant=rows.variant.str.extract(r", (\w+)")[0])


def _in_words(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(columns=lambda name: name.replace("_", " "))


TABLES: dict[str, Callable[[], pd.DataFrame]] = {
    "readme": _readme,
    "suite": _suite,
    "suite_in_brief": _suite_in_brief,
    "adversary": _adversary,
    "honesty": _honesty,
    "headline": headline,
    "methods": lambda: _wide(_methods(), "variant", "scenario"),
    "discriminators": lambda: _wide(_discriminators(), "scenario", "variant"),
    "within_class": _study("within_class", "scenario", "variant", "group_mean", "worst_group", "rate_gap", "probe"),
    "hard_digits": lambda: _wide(_rows("hard_digits"), "scenario", "variant"),
    "balancing": lambda: _wide(_rows("balancing"), "variant", "scenario"),
    "answers": answers.table,
    "rules": rules.table,
    **intervals.TABLES,
    **drift.TABLES,
}


def with_tables(page: str) -> str:
    return PLACE.sub(lambda place: place[1] + results.markdown(TABLES[place[2]]()) + place[3], page)


def plot(rows: pd.DataFrame, path: Path, across: int) -> None:
    """Each variant's mean and standard deviation, in a panel for each scenario."""
    from matplotlib.figure import Figure

    scenarios, variants = rows.scenario.unique(), list(rows.variant.unique())
    down = -(-len(scenarios) // across)
    figure = Figure((2 + 2.2 * across, 0.4 + down * (0.6 + 0.2 * len(variants))), layout="constrained")
    grid = figure.subplots(down, across, sharey=True, squeeze=False).ravel()
    for axes, scenario in zip(grid, scenarios, strict=False):
        own = rows[rows.scenario == scenario]
        axes.errorbar(own.robust, own.variant.map(variants.index), xerr=own.spread.fillna(0), fmt="o", markersize=4)
        axes.set_title(scenario.replace("_no_smiling_women", ""), loc="left", fontsize=10)
        axes.grid(alpha=0.3)
    for axes in grid[len(scenarios) :]:
        axes.set_visible(False)
    grid[0].set(yticks=range(len(variants)), yticklabels=variants, ylim=(len(variants) - 0.4, -0.6))
    figure.supxlabel("robust accuracy: mean and standard deviation over seeds", fontsize=10)
    figure.savefig(path, dpi=100)


def main() -> None:
    for page in PAGES:
        page.write_text(with_tables(page.read_text()))
    plot(_methods(), ROOT / "docs/plots/methods.png", across=3)
    plot(_discriminators(), ROOT / "docs/plots/discriminators.png", across=5)


if __name__ == "__main__":
    main()

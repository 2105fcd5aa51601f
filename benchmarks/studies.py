"""Named studies: which variants run on which scenarios."""

from dataclasses import dataclass, field
from typing import Any

from asm_jax.methods import METHODS
from asm_jax.models.discriminator import POOLINGS
from benchmarks.scenarios import FEATURES, GREY_DIGITS, PAPERS, STRESS, WHOLE_FACES

Variants = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Study:
    scenarios: tuple[str, ...]
    variants: Variants
    columns: tuple[str, ...] = ("robust",)
    """Measures for the table. The first also gets its spread, its worst seed and the box plot."""
    seeds: range = range(5)
    """Scenarios with photographs take the first three."""
    shared: dict[str, Any] = field(default_factory=dict)
    """Settings of every variant."""
    by_scenario: dict[str, Variants] = field(default_factory=dict)
    """Further settings of some variants, where they depend on the kind of data."""
    schedules: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Settings of every variant, by scenario."""

    def settings(self, scenario: str, variant: str) -> dict[str, Any]:
        of_all = self.shared | self.schedules.get(scenario, {})
        return of_all | self.variants[variant] | self.by_scenario.get(scenario, {}).get(variant, {})


def sweep(method: str, key: str, *values: Any) -> Variants:
    return {f"{method}, {key.rpartition('.')[2]} {value}": {"method": method, key: value} for value in values}


def poolings(label: str, settings: dict[str, Any], names: tuple[str, ...] = tuple(POOLINGS)) -> Variants:
    return {f"{label}, {name}": {**settings, "discriminator.pooling": name} for name in names}


OURS: Variants = {"asm": {}}
RATE = "optimiser.learning_rate"
ERM = {"erm": {"method": "erm"}}
DIGITS = "cmnist", "cmnist_3digit", "cmnist_missing_colour"
TABLES = "adult", "adult_no_women", "acs"
CELEBA = "celeba_features_no_smiling_women"
TRUE_BAGS = {"balancing": "oracle"}
"""The papers' objective: no class term on deployment rows."""
_SLOW_TABLES = {
    "steps": 1000,
    RATE: 3e-3,
    "loss.reconstruction": 0.1,
    "discriminator.row_widths": (64,),
    "discriminator.bag_widths": (64,),
}
SLOW: dict[str, dict[str, Any]] = {"cmnist": {"steps": 1000}, "adult": _SLOW_TABLES, "acs": _SLOW_TABLES}
"""The papers' objective learns missing groups from the adversary alone, and needs more than the default's schedule."""
BAG_AND_ROW = ("gated", "instance")

BASELINES = {name: {"method": name} for name in METHODS if name != "asm"}
BASELINES |= {"erm, unbalanced": {"method": "erm", "bags.balanced": False}}
BASELINES |= {"erm, slow": {"method": "erm", RATE: 3e-4}}
BASELINES |= {f"{name}, all labels": {"method": name, "hidden_labels": True} for name in ("erm", "dro", "gdro")}
BASELINES["gdro, all labels"]["gdro.step_size"] = 0.01  # its authors' value, for data with every group
_FOR_TABLES: Variants = {
    "crm": {RATE: 1e-2},
    "dfr": {RATE: 3e-4},
    "george": {"clustering.top": 8},
    "jtt": {"jtt.error_weight": 2.0},
    "mim": {"mim.weight": 1.0},
    "self_training": {RATE: 3e-4},
}
_FOR_FEATURES: Variants = {
    "crm": {RATE: 1e-2},
    "dro": {"dro.threshold": 0.01},
    "george": {"clustering.top": 8},
    "lff": {"lff.q": 0.3},
    "mim": {"mim.weight": 0.1},
}
TUNED: dict[str, Variants] = {
    **{name: {"crm": {RATE: 1e-2}, "self_training": {RATE: 1e-2}} for name in DIGITS},
    **dict.fromkeys(TABLES, _FOR_TABLES),
    **dict.fromkeys(FEATURES, _FOR_FEATURES),
}
"""Each is the tuning study's best, or within 0.01 of it."""

STUDIES = {
    "headline": Study(tuple(PAPERS), OURS | ERM, ("robust", "worst_group", "share_error", "probe"), range(10)),
    "discriminators": Study(
        ("cmnist", "adult", "acs", CELEBA, "pacs"),
        poolings("papers' objective", TRUE_BAGS),
        ("robust", "worst_group", "probe"),
        schedules=SLOW,
    ),
    "within_class": Study(
        ("cmnist", "adult", "acs", "celeba_whole_no_smiling_women", "pacs", "dialogue_acts"),
        {"bags": {}, "rows": {"discriminator.pooling": "instance"}, "no adversary": {"loss.adversarial": 0.0}},
        ("robust", "group_mean", "worst_group", "rate_gap", "probe"),
        range(3),
    ),
    "photographs": Study(
        (*WHOLE_FACES, "pacs"), OURS | ERM, ("robust", "group_mean", "worst_group", "missing_groups", "probe"), range(3)
    ),
    "discriminators_quick": Study(
        ("cmnist", "adult"), poolings("papers' objective", TRUE_BAGS), seeds=range(3), schedules=SLOW
    ),
    "discriminators_by_balancing": Study(
        ("cmnist", "adult"),
        poolings("none", {"balancing": "none"}, BAG_AND_ROW)
        | poolings("ranking", {"balancing": "ranking"}, BAG_AND_ROW),
        schedules=SLOW,
    ),
    "bag_size": Study(
        ("cmnist_few_steps", "adult"),
        {f"{size} rows": {"bags.size": size, "bags.count": 256 // size} for size in (2, 8, 32, 256)},
        shared=TRUE_BAGS,
        schedules=SLOW,
    ),
    "methods": Study(
        (*DIGITS, *TABLES, *FEATURES),
        OURS | BASELINES,
        ("robust", "worst_group", "missing_groups"),
        by_scenario=TUNED,
    ),
    "tuning": Study(
        ("cmnist", "adult", "acs", "pacs"),
        sweep("erm", RATE, 3e-4, 1e-3, 3e-3, 1e-2)
        | sweep("crm", RATE, 3e-4, 1e-3, 3e-3, 1e-2)
        | sweep("dro", "dro.threshold", 0.01, 0.1, 0.3, 1.0)
        | sweep("gdro", "gdro.step_size", 0.001, 0.01, 0.1, 1.0)
        | sweep("lff", "lff.q", 0.3, 0.7, 0.9)
        | sweep("jtt", "jtt.error_weight", 2.0, 4.0, 20.0)
        | sweep("mim", "mim.weight", 0.01, 0.1, 1.0, 3.0)
        | sweep("dann", "dann.weight", 0.1, 1.0, 3.0, 10.0)
        | sweep("self_training", RATE, 3e-4, 1e-3, 3e-3, 1e-2)
        | sweep("dfr", RATE, 1e-4, 3e-4, 1e-3, 3e-3)
        | {
            f"george, top {top}, step_size {size}": {"method": "george", "clustering.top": top, "gdro.step_size": size}
            for top in (2, 5, 8)
            for size in (0.001, 0.01, 0.1, 1.0)
        },
        seeds=range(9, 10),
    ),
    "balancing": Study(
        ("cmnist", "adult"),
        {name: {"balancing": name} for name in ("none", "kmeans", "ranking", "oracle")}
        | {"likelihood": {}}
        | {"ranking, warm start": {"balancing": "ranking", "clustering.warm_start": True}}
        | {"ranking, 8 clusters": {"balancing": "ranking", "clusters": 8}},
        ("robust", "clustering"),
        schedules=SLOW,
    ),
    "stop_gradient": Study(
        ("cmnist", "adult"),
        {"no stop": {"stop_gradient": False}, "stop": {"stop_gradient": True}},
        shared=TRUE_BAGS,
        schedules=SLOW,
    ),
    "colour": Study(
        DIGITS,
        {"erm, colour-blind stem": {"method": "erm", "encoder.colour_blind": True}},
        ("robust", "probe", "failed_checks"),
    ),
    "hard_digits": Study(
        (*GREY_DIGITS, *(name for name in STRESS if name.startswith("cmnist"))),
        OURS | ERM,
        ("robust", "group_mean", "failed_checks"),
        range(3),
    ),
}

_CELEBA = {
    "no_smiling_women": {"asm": 0.883, "erm": 0.771, "gdro, all labels": 0.915},
    "no_smiling_men": {"asm": 0.869, "erm": 0.780, "gdro, all labels": 0.914},
    "no_unsmiling_women": {"asm": 0.882, "erm": 0.732, "gdro, all labels": 0.917},
    "no_unsmiling_men": {"asm": 0.800, "erm": 0.687, "gdro, all labels": 0.908},
}
_FACES = "celeba", "celeba_features", "celeba_whole"
PUBLISHED = {
    "cmnist": {"asm": 0.985, "erm": 0.511, "kmeans": 0.785, "none": 0.955, "ranking": 0.985, "oracle": 0.994},
    "cmnist_3digit": {"asm": 0.910, "erm": 0.328},
    "cmnist_missing_colour": {"asm": 0.812, "erm": 0.488},
    "adult": {"asm": 0.687, "erm": 0.560, "none": 0.666, "ranking": 0.687, "oracle": 0.738},
    "adult_no_women": {"asm": 0.778},
    **{f"{kind}_{lacking}": figures for lacking, figures in _CELEBA.items() for kind in _FACES},
}
"""Robust accuracy from the run logs of wearepal/support-matching. For asm it is their best without labels.

Their CelebA is the whole face, as in ``celeba_whole``; our others are a crop of the mouth.
"""

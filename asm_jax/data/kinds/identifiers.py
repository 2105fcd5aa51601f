"""Columns that name rows. As inputs, they would tell the model which set a row is from, and nothing else."""

import re
from collections import Counter

import numpy as np
from jaxtyping import Int

from asm_jax.data.kinds import categories
from asm_jax.data.kinds.numbers import FEW_VALUES, Values

ROW_INDEX = re.compile(r"(?i)unnamed: \d+|__index_level_\d+__|level_\d+")
KEYS = {"id", "uid", "uuid", "guid", "key", "nbr", "mrn", "ssn", "isbn"}
SERIALS = {"no", "nr", "num", "number", "index", "idx", "#", "code", "ref", "phone"}
"""These also end the names of quantities, such as ``education-num`` and ``lines_of_code``."""
POSTCODE = re.compile(r"(.* )?(zip|zipcode|postcode|plz|(zip|post|postal) code)")
APART = 0.95
LONG = 10**6
"""An account number has more digits than this."""


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|#", name)] or [""]


def _filled(values: Values) -> Values:
    return values[~np.isnan(values)]


def _whole(values: Values) -> bool:
    return np.array_equal(values, np.floor(values), equal_nan=True)


def distance(first: Values, second: Values) -> float:
    """Kolmogorov and Smirnov's: 1 if every value of one set is below every value of the other."""
    first, second = np.sort(_filled(first)), np.sort(_filled(second))
    if not (len(first) and len(second)):
        return 0.0
    both = np.concatenate([first, second])
    shares = [np.searchsorted(values, both, "right") / len(values) for values in (first, second)]
    return float(np.abs(shares[0] - shares[1]).max())


def are_disjoint(first: Values, second: Values) -> bool:
    """Whether their `distance` is 1, without sorting them."""
    first, second = _filled(first), _filled(second)
    return bool(len(first) and len(second) and (first.max() < second.min() or second.max() < first.min()))


def is_code(name: str, labelled: Values) -> bool:
    """Whether numbers stand for categories, as in ``store_id`` or ``zip``."""
    return bool(_words(name)[-1] == "id" or POSTCODE.fullmatch(" ".join(_words(name)))) and _whole(labelled)


def are_numbers(
    name: str, labelled: Values, deployment: Values, classes: Int[np.ndarray, " rows"] | None, sampled_from: int = 0
) -> bool:
    """A quantity can be distinct in every row, or sort the file, so that alone is not enough."""
    if not _whole(labelled):
        return False
    filled, words = _filled(labelled), _words(name)
    distinct = len(np.unique(filled))
    if ROW_INDEX.fullmatch(name):
        return True
    if words[-1] in KEYS or (words[0] == "id" and len(words) == 2):
        return distinct > min(max(len(filled) / 2, FEW_VALUES), categories.MOST)
    if distinct <= max(0.9 * len(filled), FEW_VALUES):
        return False
    if _counts_rows(filled) > 0.9 or (_counts_rows(filled) > 0.5 and _counts_rows(_filled(deployment)) > 0.9):
        return True
    # The rest only look like IDs: spread evenly, and packed tight, long or named so; or apart in the two sets.
    even = distance(filled, np.linspace(filled.min(), filled.max(), 1000)) < 0.05 + 2 / np.sqrt(distinct)
    tight = np.ptp(filled) < 2 * (len(labelled) + (sampled_from or len(deployment)))
    hinted = tight or filled.min() >= LONG or words[-1] in SERIALS or words[-1].endswith("id")
    suspect = (even and hinted) or distance(labelled, deployment) > APART
    return bool(suspect) and not (classes is not None and _tells_of(labelled, classes))


def _counts_rows(values: Values) -> float:
    return max(np.count_nonzero(np.diff(values) == step) for step in (1, -1)) / max(len(values) - 1, 1)


def _tells_of(values: Values, classes: Int[np.ndarray, " rows"]) -> bool:
    """Whether the classes differ over the values' quartiles, by a chi-squared test at about one in a thousand."""
    quartiles = values.argsort().argsort() * 4 // len(values)
    counts = np.bincount(np.unique(classes, return_inverse=True)[1] * 4 + quartiles, minlength=4 * len(set(classes)))
    expected = counts.reshape(-1, 4).mean(1).repeat(4)
    freedom = 3 * (len(counts) // 4 - 1)
    return bool(((counts - expected) ** 2 / expected).sum() > freedom + 5 * np.sqrt(2 * freedom))


def are_words(spellings: Counter[str]) -> bool:
    blank = [spelling for spelling in spellings if len(spelling) < 5 and not categories.loose_key(spelling)]
    rows = spellings.total() - sum(spellings[spelling] for spelling in blank)
    return len(spellings) - len(blank) > max(rows / 2, FEW_VALUES)

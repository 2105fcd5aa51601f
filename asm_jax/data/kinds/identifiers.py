"""Columns that name rows. As inputs, they would tell the model which set a row is from, and nothing else."""

import re
from collections import Counter

import numpy as np

from asm_jax.data.kinds import categories
from asm_jax.data.kinds.numbers import FEW_VALUES, Values

ROW_INDEX = re.compile(r"(?i)unnamed: \d+|__index_level_\d+__|level_\d+")
KEYS = {"id", "uid", "uuid", "guid", "key", "nbr", "mrn", "ssn", "isbn", "phone", "telephone"}
SERIALS = {"no", "nr", "num", "number", "index", "idx", "#", "code"}
"""These also end the names of quantities, such as ``education-num``."""
POSTCODES = {"zip", "zipcode", "postcode", "postal", "plz"}
APART = 0.95


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|#", name)] or [""]


def _whole(values: Values) -> bool:
    return bool((values == np.round(values)).all())


def distance(first: Values, second: Values) -> float:
    """Kolmogorov and Smirnov's: 1 if every value of one set is below every value of the other."""
    first, second = (np.sort(values[~np.isnan(values)]) for values in (first, second))
    both = np.concatenate([first, second])
    shares = [np.searchsorted(values, both, "right") / max(len(values), 1) for values in (first, second)]
    return float(np.abs(shares[0] - shares[1]).max(initial=0))


def is_code(name: str, labelled: Values) -> bool:
    """Whether numbers stand for categories, as in ``store_id`` or ``zip``."""
    named = _words(name)[-1] == "id" or POSTCODES & set(_words(name))
    return bool(named) and _whole(labelled[~np.isnan(labelled)])


def are_numbers(name: str, labelled: Values, deployment: Values) -> bool:
    """A quantity can be distinct in every row, or sort the file, so that alone is not enough."""
    filled = labelled[~np.isnan(labelled)]
    if not _whole(filled):
        return False
    if ROW_INDEX.fullmatch(name):
        return True
    distinct, words = len(np.unique(filled)), _words(name)
    mostly_distinct = distinct > max(len(filled) / 2, FEW_VALUES)
    if words[-1] in KEYS or words[0] == "id":
        return mostly_distinct or distinct > categories.MOST
    if not mostly_distinct:
        return False
    counts_rows = max((np.diff(filled) == step).mean() for step in (1, -1)) > 0.5 and distinct > 0.9 * len(filled)
    serial = words[-1] in SERIALS and (words[-1] != "index" or len(words) == 1 or words[-2] == "row")
    return serial or counts_rows or (distinct > 0.9 * len(filled) and distance(labelled, deployment) > APART)


def are_words(spellings: Counter[str]) -> bool:
    blank = [spelling for spelling in spellings if len(spelling) < 5 and not categories.loose_key(spelling)]
    rows = spellings.total() - sum(spellings[spelling] for spelling in blank)
    return len(spellings) - len(blank) > max(rows / 2, FEW_VALUES)

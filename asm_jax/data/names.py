"""When two spellings are the same name or value."""

import csv
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal

NOT_AVAILABLE = ("na", "n/a", "#n/a", "nan", "nat", "null", "?", "<na>", "\\n")
"""How programs and people write a blank, in lower case."""
TRUTHS = {"true": "1", "false": "0"}
YES_AND_NO = {"yes": "1", "y": "1", "t": "1", "no": "0", "n": "0", "f": "0"}
"""Truth values too, where a column is known to hold those."""
EXPONENT = re.compile(r"-?\d(\.\d+)?e[-+]\d\d?")
WHOLE = re.compile(r"(-?\d+)[.,]0{1,2}")
PADDED = re.compile(r"(-?)0*(\d+)(?:\.(\d*?)0*|,(\d\d??)0?)?")
MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)(?:[T ]00:00(?::00)?|([T ][\d:]+))(?:\.0+)?")
SHORT_WORDS = ("no", "ok")


def name_key(name: str) -> str:
    """Letter case and stray spaces make no difference."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def exact_key(value: object) -> str:
    """The value without what a container does to it: 1, 1.0 and True are one, as are a date and its midnight."""
    if value is None or value != value:
        return ""
    key = " ".join(unicodedata.normalize("NFKC", str(value)).replace("\N{MINUS SIGN}", "-").split())
    key = key.removesuffix(".") or key
    if match := MOMENT.fullmatch(key):
        return match[1] + (match[2] or "").replace("T", " ")
    key = f"{Decimal(key):f}" if EXPONENT.fullmatch(key) else key
    return match[1] if (match := WHOLE.fullmatch(key)) else TRUTHS.get(key.lower(), key)


def value_key(value: object) -> str:
    """Nor do letter case and padding zeros make a difference."""
    key = exact_key(value).casefold()
    if match := PADDED.fullmatch(key):
        return f"{match[1]}{match[2]}.{match[3] or match[4] or ''}".removesuffix(".").removesuffix(".0")
    return key


def first_format_key(value: object) -> str:
    """How a model of format 1 spells its categories."""
    key = "" if value is None or value != value else name_key(str(value))
    key = key.removesuffix(".") or key
    return "".join(whole.groups()) if (whole := re.fullmatch(r"(-?)0*(\d+)(?:[.,]0{1,2})?", key)) else key


def rival_codes(values: Iterable[object]) -> list[str]:
    """Spellings that only case or zeros tell apart, if that may be on purpose: Aa and aa, or 01 and 001.

    Male and MALE are one word, and show that the whole column was typed loosely.
    """
    spellings = defaultdict(set)
    for value in values:
        spellings[value_key(value)].add(exact_key(value))
    rivals = {key: sorted(several) for key, several in spellings.items() if len(several) > 1}
    return next(iter(rivals.values())) if rivals and all(map(_is_code, rivals)) else []


def _is_code(key: str) -> bool:
    plain = re.fullmatch(r"[\w./]+", key) and key not in (*SHORT_WORDS, *NOT_AVAILABLE)
    return bool(plain) and len(set(filter(str.isalpha, key))) <= 2


def listed(setting: str) -> list[str]:
    """The entries of a comma-separated setting. Quotes protect an entry that has a comma."""
    return [entry.strip() for entry in next(csv.reader([setting], skipinitialspace=True), []) if entry.strip()]


def listing(entry: str) -> str:
    """One entry, as such a setting."""
    return '"' + entry.replace('"', '""') + '"' if set(entry) & set(',"') else entry


def some(names: Iterable[object], limit: int = 8) -> str:
    """A list for a message."""
    words = list(map(str, names))
    return ", ".join(words[:limit]) + (f" and {len(words) - limit:,} more" if len(words) > limit else "")

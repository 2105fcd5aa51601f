"""Numbers as people write them: ``-1.5e3``, ``(1,234.50)``, ``1.234,5 EUR``, ``30%``, ``180 cm``, ``TRUE``."""

import re
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from asm_jax.data.names import NOT_AVAILABLE, TRUTHS

SPREADSHEET_ERRORS = ("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
NO_NUMBER = ("", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "none", *NOT_AVAILABLE, *SPREADSHEET_ERRORS)
PLAIN = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
CURRENCIES = "usd|eur|gbp|jpy|cny|inr|chf|cad|aud|nzd|sek|nok|dkk|pln|czk|brl|mxn|zar|krw"
SYMBOLS = {"usd": "$", "us$": "$", "eur": "€", "gbp": "£", "inr": "₹"}
AMOUNT = (
    rf"^(?P<sign>[-+(]?) ?(?P<before>[a-z]{{0,2}}\p{{Sc}}|{CURRENCIES}|(?:rs|kr)\.?|) ?(?P<inner_sign>[-+(]?)"
    r"(?P<digits>\d{1,3}(?:[ ']\d{3})+(?:[.,]\d*)?|[.,]?\d[\d.,]*(?:e[-+]?\d+)?|inf|infinity)"
    r"(?P<inner_close>[-)]?) ?(?P<after>(?:sq )?[\pL\p{Sc}%‰°/][\pL\p{Sc}%°/²³]{0,9}\.?|[ck]?m[23]|)(?P<close>[-)]?)$"
)
VALID = {
    decimal: rf"^[-+]?((\d*|[1-9]\d{{0,2}}([{group}]\d{{2,3}})*[{group}]\d{{3}})([{decimal}]\d*)?(e[-+]?\d+)?|inf.*)$"
    for decimal, group in (".,", ",.")
}
"""The digits that make sense with each decimal mark. ``1,250`` does with both."""


class Numerals(NamedTuple):
    digits: pa.Array
    """With their sign and marks. Null where the cell is blank or unreadable."""
    units: pa.Array | None
    """Empty where a number has none."""
    unreadable: pa.Array


def filled(text: pa.Array) -> pa.Array:
    """Trimmed and in lower case, with null for every way to write a blank."""
    text = pc.utf8_lower(pc.utf8_trim_whitespace(text))
    return pc.if_else(pc.is_in(text, pa.array(NO_NUMBER)), None, text)


def split(text: pa.Array) -> Numerals:
    cells = filled(text)
    digits, units = cells, None
    dressed = pc.any(pc.invert(pc.match_substring_regex(cells, r"^[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?$"))).as_py()
    if dressed and not pc.any(pc.match_substring_regex(cells, r"[\d\p{Sc}]|inf|true|false")).as_py():
        return Numerals(pa.nulls(len(cells), pa.string()), None, cells.is_valid())  # plain words
    if dressed:
        encoded = cells.dictionary_encode()
        digits, units = (part.take(encoded.indices) for part in _undress(encoded.dictionary))
    digits = pc.if_else(pc.or_(*(valid(digits, mark) for mark in VALID)), digits, None)
    return Numerals(digits, units, pc.and_(cells.is_valid(), digits.is_null()))


def _undress(cells: pa.Array) -> tuple[pa.Array, pa.Array]:
    spellings = {r"[\x{2212}\x{2013}]": "-", r"\p{Zs}+": " ", r"\x{2019}": "'", r"^(\p{Sc}) ?-$": r"\10"}
    for pattern, replacement in (spellings | {f"^{word}$": digit for word, digit in TRUTHS.items()}).items():
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    found = pc.extract_regex(cells, AMOUNT)

    def part(*names: str) -> pa.Array:
        return pc.binary_join_element_wise(*(pc.struct_field(found, name) for name in names), "")

    signs = part("sign", "inner_sign", "inner_close", "close")
    sign = pa.array(["", "", "-", "-"]).take(pc.index_in(signs, pa.array(["", "+", "-", "()"])))
    digits = pc.binary_join_element_wise(sign, pc.replace_substring_regex(part("digits"), "[ ']", ""), "")
    units = pc.replace_substring_regex(part("before", "after"), r"^(\pL{3,})s\.?$|\.$", r"\1")
    for spelling, symbol in SYMBOLS.items():
        units = pc.replace_substring_regex(units, rf"^[{symbol}]?{re.escape(spelling)}$", symbol)
    return digits, units


def valid(digits: pa.Array, mark: str) -> pa.Array:
    return pc.match_substring_regex(digits, VALID[mark])


def marks_that_fit(digits: pa.Array) -> set[str]:
    """The decimal marks with which all the digits make sense."""
    return {mark for mark in VALID if pc.all(valid(digits, mark), min_count=0).as_py()}


def values(digits: pa.Array, mark: str) -> pa.Array:
    ungrouped = pc.replace_substring(digits, "," if mark == "." else ".", "")
    return pc.replace_substring(ungrouped, ",", ".").cast(pa.float64())

"""Parsing of missing-value markers, and of numbers with locale formats, currencies or units."""

import re
import unicodedata

import pyarrow as pa
import pyarrow.compute as pc
lazy from babel.numbers import is_currency

MISSING_MARKERS = frozenset(
    {"", "?", "NA", "na", "N/A", "n/a", "<NA>", "NaN", "nan", "NAN", "-nan", "NULL", "null", "\\N"}
    | {"#N/A", "#NV", "#DIV/0!", "#VALUE!", "#WERT!", "#NUM!", "#ZAHL!", "#REF!", "#NAME?"}
)
PLACEHOLDERS = frozenset({"-", "--", "–", "—", "."})
"""Markers that are missing only in a numeric column: in a text column, "-" can be a class."""
MAX_NON_NUMERIC_FRACTION = 0.05
"""A column with a larger fraction of non-numeric values is text, not numbers with exceptions."""
_GROUP_SEPARATORS = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}'’"


def _build_number_pattern(decimal_mark: str, thousands_mark: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{thousands_mark}{_GROUP_SEPARATORS}][0-9]{{3}})+"
    digits = rf"(?:(?:{grouped}|[0-9]+)(?:[{decimal_mark}][0-9]*)?|[{decimal_mark}][0-9]+)"
    return rf"^[-+−]?(?:{digits}(?:[eE][-+]?[0-9]+|[ \xa0]?%)?|(?i:inf|infinity))$"


NUMBER_PATTERNS = {".": _build_number_pattern(".", ","), ",": _build_number_pattern(",", ".")}
"""The regular expression for a number, by decimal mark."""
_NUMBER = re.compile("|".join(NUMBER_PATTERNS.values()))


def is_number(cell: str) -> bool:
    return bool(_NUMBER.match(cell))


def is_word(cell: str) -> bool:
    return cell not in MISSING_MARKERS and cell not in PLACEHOLDERS and not is_number(cell)


def parse_plain_numbers(text: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Return `text` cast to int64 or else float64, or `None` if neither cast succeeds."""
    for number_type in (pa.int64(), pa.float64()):
        try:
            # A failing cast is slow, so a short prefix is tried first.
            text[:100].cast(number_type)
            return text.cast(number_type)
        except pa.ArrowInvalid:
            continue
    return None


def parse_formatted_numbers(text: pa.ChunkedArray, decimal_mark: str) -> pa.ChunkedArray:
    """Return `text` as numbers. Every cell must match `NUMBER_PATTERNS[decimal_mark]`."""
    text = pc.replace_substring_regex(text, rf"[^-+−%0-9A-Za-z{decimal_mark}]", "")
    # "%" becomes an exponent, because 7 / 100 and 0.07 need not be the same float.
    for pattern, replacement in ((decimal_mark, "."), ("−", "-"), ("%", "e-2")):
        text = pc.replace_substring(text, pattern, replacement)
    return parse_plain_numbers(text)


_CURRENCY = r"[A-Z]{0,3}\p{Sc}|[A-Z]{3}|Rs\.?|Fr\.|kr\.?"
_UNIT = r"[\pL\p{Sc}°‰][\pL\p{Sc}°/·.]*[23]?"
_MAX_UNIT_LENGTH = 12
"""Not part of `_UNIT`, because a bounded repetition takes 10 ms to compile for each column."""
_QUANTITY = (
    rf"^(?P<lead>[-+−(\[]?) *(?P<currency>{_CURRENCY})? *(?P<digits>[-−(]?[0-9.,'’ ]*[0-9]"
    rf"(?:\.?[eE][-+]?[0-9]+)?(?:[.,][-–]?)? ?%?\)?-?|-) *(?P<unit>{_UNIT})? *(?P<tail>[)\]-]?)$"
)
_REWRITES = (
    (r"^-$", "0"),  # In accounting format, a dash after a currency sign is zero.
    (r"[.,][-–]$", ""),  # "12,- €" is 12, not a negative number.
    (r"^\[(.*)\]$", r"\1"),  # NumPy's format for a one-element array.
    (r"^\((.*)\)$", r"-\1"),
    (r"^(.*[0-9%])-$", r"-\1"),
)


def match_numbers(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a mask of the cells that are numbers, with or without a unit or currency."""
    return pc.match_substring_regex(text, f"{_NUMBER.pattern}|{_QUANTITY}")


def strip_units(text: pa.ChunkedArray) -> tuple[pa.ChunkedArray, list[str]] | None:
    """Return quantities such as `$5`, `5 kg`, `(5)` and `5-` as bare numbers, and their units.

    Return `None` if any cell is not a quantity.
    """
    text = pc.utf8_normalize(text, "NFKC")
    if pc.all(pc.match_substring_regex(text, "[-0-9]")).as_py() is False:  # Fast path for text.
        return None
    parts = pc.extract_regex(text, _QUANTITY)
    if parts.null_count > text.null_count:
        return None
    lead, currency, digits, unit, tail = parts.flatten()
    if any(len(name.rstrip("23")) > _MAX_UNIT_LENGTH for name in _get_unique_values(unit)):
        return None
    bare = pc.binary_join_element_wise(lead, pc.utf8_rtrim(digits, " "), tail, "")
    for pattern, replacement in _REWRITES:
        bare = pc.replace_substring_regex(bare, pattern, replacement)
    prefixes = _get_unique_values(currency)
    if not all(map(_is_currency_prefix, prefixes)):
        return None
    # A missing suffix counts as a unit (900 and 5k), unless the value is 0 or the other suffixes
    # are currency signs, which are often omitted.
    suffixes = _get_unique_values(unit.filter(pc.not_equal(bare, "0")))
    if all(unicodedata.category(suffix[0]) == "Sc" for suffix in suffixes - {""}):
        suffixes.discard("")
    units = {re.sub(r"(?<=...)s$", "", suffix) for suffix in suffixes} | prefixes - {""}
    return bare, sorted(units)


def _get_unique_values(text: pa.ChunkedArray) -> set[str]:
    return set(pc.unique(text).drop_null().to_pylist())


def _is_currency_prefix(prefix: str) -> bool:
    """Return false for three capitals that are not an ISO 4217 code, as in "ICD 250"."""
    return not re.fullmatch("[A-Z]{3}", prefix) or is_currency(prefix)

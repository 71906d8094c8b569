"""Canonical forms of written numbers. They are strings, so that no digit of a code is lost."""

import re

_GROUPED_NUMBERS = [
    re.compile(r"([1-9]\d{0,2}(?:(?:,\d{2,3})*,\d{3}|(?:'\d{3})+))(?:\.(\d+))?"),
    re.compile(r"([1-9]\d{0,2}(?:[.']\d{3})+),(\d+)"),
    re.compile(r"([1-9]\d{0,2}(?:(?:\.\d{3}){2,}|\.000))()"),
]
_DECIMAL = re.compile(r"(\d*)[.,](\d+)")
_VERSION_LIKE = re.compile(r"\d+\.[1-4]0")
_THOUSANDS_LIKE = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_NON_DIGITS = re.compile(r"\D")

ROMAN_NUMERALS = {
    tens + units: str(10 * tens_digit + units_digit)
    for tens_digit, tens in enumerate(["", "x", "xx", "xxx", "xl", "l", "lx", "lxx", "lxxx"])
    for units_digit, units in enumerate(
        ["", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"]
    )
    if tens or units
}
"""Values of the numerals 1 to 89. Those with C, D or M are usually abbreviations: `CD`, `MIX`."""
AMBIGUOUS_ROMAN_NUMERALS = frozenset(["i", "v", "x", "l", "xl", "li", "lv", "lx"])
"""These are also words, letters or sizes, and count as numerals only in some contexts."""


def split_numbers(digits: str) -> list[str]:
    """Parse ASCII `digits` with separators into decimal strings without thousands separators.

    `1.234,50` gives `["1234.5"]`, and `1.2.3` gives `["1", "2", "3"]`. Trailing zeros of a fraction
    are dropped, except where the number may be a version (`3.10`) or have a thousands separator
    (`2.500`).
    """
    for pattern in _GROUPED_NUMBERS:
        if grouped := pattern.fullmatch(digits):
            return [_format_decimal(_NON_DIGITS.sub("", grouped[1]), grouped[2] or "")]
    if _VERSION_LIKE.fullmatch(digits) or _THOUSANDS_LIKE.fullmatch(digits):
        return [digits]
    if decimal := _DECIMAL.fullmatch(digits):
        return [_format_decimal(*decimal.groups())]
    if "," in digits:
        return [number for item in digits.split(",") for number in split_numbers(item)]
    return _NON_DIGITS.sub(" ", digits).split()


def is_number(token: str) -> bool:
    """Return whether a normalized `token` is a number, with or without a sign and decimals."""
    return token[-1:].isnumeric() and (token.isascii() or token.isnumeric())


def normalize_number(token: str) -> str:
    """Convert an unambiguous Roman numeral to digits, or strip an integer's leading zeros.

    `ix` becomes `9`, and `007` becomes `7`. Any other `token` is returned unchanged.
    """
    if token[0] == "0" and token.isdigit():
        return token.lstrip("0") or "0"
    if token.startswith("-0") and token[1:].isdigit():
        return "-" + normalize_number(token[1:])
    return token if token in AMBIGUOUS_ROMAN_NUMERALS else ROMAN_NUMERALS.get(token, token)


def get_possible_values(number: str) -> list[str]:
    """Return the one or two canonical values that the normalized token `number` may denote.

    `2.500` gives `["2.5", "2500"]`, because its period may be a thousands separator.
    """
    if "." not in number:
        return [number]
    decimal = _format_decimal(*number.split("."))
    return [decimal, number.replace(".", "")] if _THOUSANDS_LIKE.fullmatch(number) else [decimal]


def _format_decimal(integer: str, fraction: str) -> str:
    """Join the digit strings `integer` and `fraction` with a period, without redundant zeros.

    `("01", "50")` gives `1.5`, and `("2", "0")` gives `2`.
    """
    return f"{integer.lstrip('0') or 0}.{fraction}".rstrip("0").removesuffix(".")

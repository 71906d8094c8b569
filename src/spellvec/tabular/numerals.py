"""Locale-independent number parsing: a point or a comma may separate decimals or thousands."""

import functools
import math
import re
from collections.abc import Iterable

_DIGIT = re.compile(r"\d")
_TO_ASCII = str.maketrans("−－．，\u00a0\u202f’", "--.,'''")


@functools.cache
def _compile_pattern(mark: str) -> re.Pattern[str]:
    """Compile the pattern of a number whose decimal mark is `mark`."""
    thousands = ",'" if mark == "." else ".'"
    integer = rf"(\d+|[1-9]\d{{0,2}}([{thousands}]\d{{3}})+)"
    return re.compile(rf"[-+]?({integer}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d{{1,3}})?")


@functools.lru_cache(4096)
def parse_number(text: str) -> dict[str, float]:
    """Return the value of `text` under each decimal mark, "." or ",", for which it is valid."""
    if not _DIGIT.search(text):
        return {}
    text = text.strip().translate(_TO_ASCII)
    values = {}
    for mark, thousands in ((".", ","), (",", ".")):
        if _compile_pattern(mark).fullmatch(text):
            value = float(text.replace(thousands, "").replace("'", "").replace(mark, "."))
            if math.isfinite(value):
                values[mark] = value
    return values


def infer_decimal_mark(column: Iterable[dict[str, float]]) -> str | None:
    """Return the decimal mark that the `parse_number` results in `column` imply, or None.

    `2,5` implies a comma, and `1,250` implies neither mark.
    """
    marks = {mark for values in column if len(values) == 1 for mark in values}
    return marks.pop() if len(marks) == 1 else None


def is_ambiguous(values: dict[str, float]) -> bool:
    """Return whether the `parse_number` result `values` depends on the decimal mark."""
    return len(set(values.values())) > 1

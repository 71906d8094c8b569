"""Normalize the cells of a compared column as texts, numbers or dates."""

import dataclasses
import datetime
import re
from collections.abc import Sequence
from typing import Self

import numpy as np
import numpy.typing as npt
import regex

from spellvec.core.arrays import Ints
from spellvec.search.tokenization import TOKENIZER
from spellvec.tabular.numerals import infer_decimal_mark, parse_number

MAX_VALUE_LENGTH = 1000
"""Characters of a cell that are compared."""
_MISSING_MARKERS = frozenset(
    [
        "N/A",
        "n/a",
        "#N/A",
        "NA",
        "<NA>",
        "nan",
        "NaN",
        "NaT",
        "null",
        "NULL",
        "None",
        "none",
        "unknown",
        "Unknown",
        "UNKNOWN",
    ]
)
_MIN_PARSED_FRACTION = 0.9
_SAMPLE_SIZE = 200
_CURRENCY = regex.compile(r"(?i)\p{Sc}|\b(?:usd|eur|gbp)\b")
_INTEGER = re.compile(r"0*([0-9]+?)(?:\.0)?")
_PARENTHESES = frozenset("()")
_DATE_SEPARATORS = re.compile(r"(?:(?<=\d)(?:st|nd|rd|th))?[-/., ]+")
_DATE_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_ISO_DATE = re.compile(r"(\d{4})-(\d\d)-(\d\d)")
_TIME = re.compile(r"[ T](\d\d?):(\d\d)(:[\d.]+)? ?([AP]M)? ?(Z|UTC|[-+][\d:]+)?$")
_NUMERIC_DATE = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})")


@dataclasses.dataclass
class Field:
    """One compared column, over the rows of both tables."""

    name: str
    is_text: bool
    """Whether it holds neither numbers nor dates."""
    value_ids: Ints
    """Shape (rows,). Indices into `values`; 0 is the missing value."""
    values: list[str]
    """The distinct values as space-separated tokens, starting with the empty one."""
    raw_values: list[str]
    """One cell for each of `values`, as it was written."""
    numbers: npt.NDArray[np.float64] | None
    """Shape (values,), with NaN where a value is not a number. `None` unless most are."""

    @classmethod
    def from_cells(cls, name: str, columns: Sequence[Sequence[str]]) -> Self:
        """Normalize `columns`, one from each table. Each may have its own notation."""
        distinct_cells = [list(dict.fromkeys(column)) for column in columns]
        texts = [list(map(_clean_cell, cells)) for cells in distinct_cells]
        dates = list(map(_parse_dates, texts))
        # Eight digits are a date only beside a column of dates; else they are compared as digits.
        is_date = any(dates) and not all(map(_has_only_integers, texts))
        parsed = [None if is_date else _parse_numbers(side) for side in texts]
        is_numeric = all(side is not None for side in parsed)
        raw_values, ids_by_value, value_ids = [""], {"": 0}, []
        for index, column in enumerate(columns):
            canonical = (dates[index] if is_date else parsed[index] if is_numeric else None) or {}
            tokenized = _tokenize_texts([text for text in texts[index] if text not in canonical])
            ids_by_cell = {}
            for cell, text in zip(distinct_cells[index], texts[index], strict=True):
                value = canonical.get(text) or tokenized[text]
                ids_by_cell[cell] = ids_by_value.setdefault(value, len(ids_by_value))
                if len(raw_values) < len(ids_by_value):
                    raw_values.append(text)
            value_ids.append(np.fromiter(map(ids_by_cell.get, column), np.int32, len(column)))
        values = list(ids_by_value)
        numbers = (
            np.array([parse_number(v).get(".", np.nan) for v in values]) if is_numeric else None
        )
        is_text = not (is_date or is_numeric)
        return cls(name, is_text, np.concatenate(value_ids), values, raw_values, numbers)

    def select_rows(self, rows: Ints) -> Self:
        return dataclasses.replace(self, value_ids=self.value_ids[rows])

    @property
    def is_quantity(self) -> bool:
        """Whether it has fractions or times of day. Integers and dates are codes, with typos."""
        if self.numbers is not None:
            return bool((self.numbers % 1 > 0).any())
        return not self.is_text and 2 * sum(" " in value for value in self.values) >= len(
            self.values
        )


def _clean_cell(cell: str) -> str:
    text = " ".join(cell[:MAX_VALUE_LENGTH].split())
    return "" if text in _MISSING_MARKERS else text


def _tokenize_texts(texts: list[str]) -> dict[str, str]:
    tokens = TOKENIZER.tokenize_lines("\n".join(texts))
    lines = " ".join(token for token in tokens if token not in _PARENTHESES).split("\n")
    return dict(zip(texts, map(str.strip, lines), strict=False))


def _has_only_integers(texts: list[str]) -> bool:
    return all(_INTEGER.fullmatch(text) for text in texts[:_SAMPLE_SIZE] if text)


def _is_mostly_parsed(results: Sequence[object]) -> bool:
    return sum(map(bool, results)) >= _MIN_PARSED_FRACTION * len(results)


def _parse_numbers(texts: list[str]) -> dict[str, str] | None:
    """Map the numbers among `texts` to canonical strings, or return `None` if there are few."""
    texts = list(filter(None, texts))
    if not _is_mostly_parsed([parse_number(_CURRENCY.sub("", t)) for t in texts[:_SAMPLE_SIZE]]):
        return None
    # Integers are not converted to floats, which would lose the digits of a long code.
    canonical = {text: match[1] for text in texts if (match := _INTEGER.fullmatch(text))}
    parsed_numbers = {t: parse_number(_CURRENCY.sub("", t)) for t in texts if t not in canonical}
    mark = infer_decimal_mark(parsed_numbers.values()) or "."
    for text, values in parsed_numbers.items():
        if values:
            canonical[text] = f"{values.get(mark, max(values.values())):.15g}"
    return canonical if _is_mostly_parsed([text in canonical for text in texts]) else None


def _parse_dates(texts: list[str]) -> dict[str, str] | None:
    """Map the dates in `texts` to `YYYYMMDD` or `YYYYMMDD HHMM`; `None` if there are few."""
    texts = list(filter(None, texts))
    sample = [_parse_date(text, is_month_first=False) for text in texts[:_SAMPLE_SIZE]]
    if 2 * sum(map(bool, sample)) <= len(sample):
        return None
    matches = [match for text in texts if (match := _NUMERIC_DATE.match(text))]
    is_month_first = sum((int(m[2]) > 12) - (int(m[1]) > 12) for m in matches) > 0
    return {t: date for t in texts if (date := _parse_date(t, is_month_first=is_month_first))}


def _parse_date(text: str, *, is_month_first: bool) -> str | None:
    if match := _ISO_DATE.fullmatch(text):
        return "".join(match.groups())
    if match := _TIME.search(text):
        date = _parse_date(text[: match.start()], is_month_first=is_month_first)
        hour = int(match[1]) % 12 + 12 * (match[4] == "PM") if match[4] else int(match[1])
        return date and f"{date} {hour:02}{match[2]}".removesuffix(" 0000")
    if not 8 <= len(text) <= 20:
        return None
    if text.isdecimal():
        return text if len(text) == 8 else None
    if match := _NUMERIC_DATE.fullmatch(text):
        day, month, year = match.groups()
        day, month = (month, day) if is_month_first else (day, month)
        return f"{year}{month:0>2}{day:0>2}"
    spaced = _DATE_SEPARATORS.sub(" ", text)
    for date_format in _DATE_FORMATS:
        try:
            return datetime.datetime.strptime(spaced, date_format).strftime("%Y%m%d")
        except ValueError:
            continue
    return None

"""Parsing of label cells into classes, scores or tags, without changing their values."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from spellvec.errors import SpellvecError
from spellvec.finetuning.labeled_rows import LabeledRow
from spellvec.tabular.numerals import infer_decimal_mark, is_ambiguous, parse_number
from spellvec.tabular.table import to_text

_MISSING_VALUE = re.compile(r"(?i)nan?|n/a|<na>|null|none|\\N|-|#n/a|#[a-z/0]+[!?]")
_STRING = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
# No printed list has a space before its bracket, as the words `[ 2 ]` do.
_LIST_LITERAL = re.compile(
    rf"\[\s*(?:(?:{_STRING}|-?\d++)[,\s]*+)+(?<! )\]|[({{](?:{_STRING}[,\s]*+)+[)}}]"
)
_INTEGER = re.compile(r"(-?\d+)(\.0)?")
_DECIMAL_MARKS = {"point": ".", "comma": ","}


def get_label_text(row: LabeledRow) -> str:
    """Return the single label of `row` as typed, stripped and in Unicode NFC."""
    if isinstance(row.label, bool):
        return str(row.label).lower()
    if isinstance(row.label, list):
        if len(row.label) > 1:
            raise build_multilabel_error(row)
        return get_label_text(row._replace(label=next(iter(row.label), None)))
    return unicodedata.normalize("NFC", to_text(row.location, row.label).strip())


def build_multilabel_error(row: LabeledRow, other_remedy: str = "") -> SpellvecError:
    """Build the error for a `row` that has several labels where one is expected."""
    return SpellvecError(
        f"{row.location} has several labels for one text, {row.label!r:.60}. Pass "
        f"`task='multilabel'` to learn them all, or keep one on each row{other_remedy}."
    )


def validate_not_list_literal(location: str, cell: Any) -> None:
    """Raise if `cell` is the `repr` of a Python list, which is how pandas saves lists in CSV."""
    if isinstance(cell, str) and _LIST_LITERAL.fullmatch(cell.strip()):
        raise SpellvecError(
            f"{location} holds {cell!r:.40}, a Python list written as text. Save the table as "
            "JSON Lines or Parquet, which keep lists, or join each list's items with spaces."
        )


def parse_words(location: str, cell: Any) -> list[str]:
    """Return the words or tags of `cell`, which is a list or a whitespace-separated string."""
    if not isinstance(cell, list):
        validate_not_list_literal(location, cell)
        return to_text(location, cell).split()
    words = [to_text(location, item) for item in cell]
    if any(not word and item != "" for word, item in zip(words, cell, strict=True)):
        raise SpellvecError(f"{location} has a missing value in {cell!r:.40}. Fix or remove it.")
    return words


def parse_tags(row: LabeledRow) -> list[str]:
    """Return the tags in the label cell of `row`, stripped and in Unicode NFC."""
    return [unicodedata.normalize("NFC", t.strip()) for t in parse_words(row.location, row.label)]


def parse_classes(rows: Sequence[LabeledRow], *, verbatim: bool) -> list[str]:
    """Return the class name of each of `rows`, with `1.0` and `1` merged.

    With `verbatim`, the user has declared the labels to be classes, so even `NA` is accepted.
    """
    names = list(map(get_label_text, rows))
    for row, name in zip(rows, names, strict=True):
        if not name or "\n" in name:
            raise SpellvecError(f"{row.location} has {name!r:.40} for its label. Fix or remove it.")
        if not verbatim and _MISSING_VALUE.fullmatch(name):
            raise SpellvecError(
                f"{row.location} has {name!r} for its label, which may be a missing value. Remove "
                "such rows or, if that is a class, pass `task='classes'`."
            )
    # pandas often writes an integer column as floats, with 1.0 for 1.
    if all(map(_INTEGER.fullmatch, names)) and not (verbatim and all("." in n for n in names)):
        return [name.removesuffix(".0") for name in names]
    integers = set() if verbatim else set(filter(str.isdecimal, names))
    return [name[:-2] if name.endswith(".0") and name[:-2] in integers else name for name in names]


def parse_class_sets(rows: Sequence[LabeledRow], *, verbatim: bool) -> list[tuple[str, ...]]:
    """Return the sorted classes of each multilabel row. `verbatim` is as for `parse_classes`.

    A cell is a list or a string. Strings are split at the first of `|`, `;` and `,` that any cell
    contains, or else at whitespace.
    """
    all_text = "".join(row.label for row in rows if isinstance(row.label, str))
    separator = next((sign for sign in "|;," if sign in all_text), None)
    sets = []
    for row in rows:
        validate_not_list_literal(row.location, row.label)
        items = row.label
        if not isinstance(items, list):
            items = [item for item in get_label_text(row).split(separator) if item.strip()]
        sets.append([row._replace(label=item) for item in items])
    if all(len(items) > 1 and all(map(_is_flag, items)) for items in sets):
        raise SpellvecError(
            f"{rows[0].location} has {rows[0].label!r:.40}, which is a binary indicator vector. "
            "List the names or indices of only the labels that apply."
        )
    names = iter(parse_classes([item for items in sets for item in items], verbatim=verbatim))
    return [tuple(sorted({next(names) for _ in items})) for items in sets]


def _is_flag(row: LabeledRow) -> bool:
    return get_label_text(row).lower() in ("0", "1", "0.0", "1.0", "false", "true")


def align_label_spellings(names: list[str], known: list[str]) -> list[str]:
    """Return the class `names`, with integers written as they are in `known`: `1` or `1.0`."""
    integers = {match[1]: name for name in known if (match := _INTEGER.fullmatch(name))}
    return [
        name if name in known else integers.get(name.removesuffix(".0"), name) for name in names
    ]


def parse_scores(
    rows: Sequence[LabeledRow], decimal: str | None, separator: str | None, role: str = "label"
) -> list[float]:
    """Return the numeric label of each of `rows`; raise if one is not a number or is ambiguous.

    Args:
        decimal: "point", "comma", or None to infer the decimal mark.
        separator: the delimiter of the file. A semicolon suggests decimal commas.
        role: what error messages call the cell.
    """
    is_label = role == "label"
    column = [parse_number(get_label_text(row)) for row in rows]
    mark = _DECIMAL_MARKS[decimal] if decimal else infer_decimal_mark(column)
    # Fixed decimals appear in every number, whereas a thousands separator is absent from 950.
    points_are_decimal = separator != ";" and all(
        "." in get_label_text(row) for row, values in zip(rows, column, strict=True) if values
    )
    scores = []
    for row, values in zip(rows, column, strict=True):
        if not isinstance(row.label, str | list):  # a native JSON or Parquet number
            values = {".": values["."]} if "." in values else {}
        elif decimal or (mark and is_ambiguous(values)):
            values = {key: value for key, value in values.items() if key == mark}
        elif is_ambiguous(values) and points_are_decimal:
            values = {".": values["."]}
        if not values:
            raise SpellvecError(
                f"{row.location} has {get_label_text(row)!r:.40} for its {role}; expected a number"
                f"{f' with a decimal {decimal}' if decimal else ''}. Fix or remove it"
                + (" or, if the labels are classes, pass `task='classes'`." if is_label else ".")
            )
        if is_ambiguous(values):
            remedy = "`decimal='point'` or `decimal='comma'`"
            if is_label:
                remedy = f"`task='scores'` with {remedy}, or `task='classes'` to keep the labels"
                remedy += " as typed"
            raise SpellvecError(
                f"{row.location} has {row.label!r} for its {role}, which could be "
                f"{values['.']:g} or {values[',']:g}. Pass {remedy}."
            )
        scores.append(next(iter(values.values())))
    return scores


def normalize_label(label: str) -> str:
    """Reduce a label to the form that its near-duplicates share."""
    plain = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    return plain.removesuffix(".") if plain[-2:-1].isalpha() else plain


def validate_distinct_labels(name: str, labels: list[str]) -> None:
    """Raise if two `labels` of the file `name` differ only in case, spacing or a period."""
    seen: dict[str, str] = {}
    for label in labels:
        if (other := seen.setdefault(normalize_label(label), label)) != label:
            raise SpellvecError(
                f"With {name}, the labels include both {other!r} and {label!r}. Use one spelling "
                "if they are the same label, or more distinct names if they are not."
            )

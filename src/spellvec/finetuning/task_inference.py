"""Inference of the task kind from the labels. Ambiguous ones raise an error that names `task`."""

import functools
import re
from collections import Counter
from collections.abc import Sequence

from spellvec.core.settings.finetune_settings import TaskKind
from spellvec.errors import SpellvecError
from spellvec.finetuning.labeled_rows import LabeledRow, LabeledRows
from spellvec.finetuning.labels import (
    build_multilabel_error,
    get_label_text,
    parse_words,
    validate_not_list_literal,
)
from spellvec.tabular.numerals import parse_number
from spellvec.tabular.table import to_text

_TAG_SAMPLE_SIZE = 5000
_MAX_TYPICAL_CLASSES = 20
_MAX_RATING = 10
_TAGGING_COLUMN = re.compile(r"(?i)tokens|words|[ux]?pos|\w+_tags")
_SPAN_TAG = re.compile(r"[BI]-\w+")
_LABEL_SEPARATOR = re.compile(r"\s*[,;|]\s*|\s+")
_AMOUNT = re.compile(r"[-+]?[$€£¥]\s?\d[\d.,]*|[-+]?\d[\d.,]*\s?[$€£¥%]")


def infer_task_kind(rows: LabeledRows) -> TaskKind:
    """Return whether the labels of `rows` are classes, multilabel sets, scores or tags."""
    distinct_rows, label_ids = rows.group_by_label()
    if rows.is_fasttext:
        is_multilabel = any(len(set(row.label.split())) > 1 for row in distinct_rows)
        return "multilabel" if is_multilabel else "classes"
    for row in distinct_rows:
        validate_not_list_literal(row.location, row.label)
    path, column = rows.name, rows.label_column.strip().lower()
    has_tag_column = any(map(_TAGGING_COLUMN.fullmatch, (rows.columns[0].strip(), column)))
    sample = [rows[row] for row in range(0, len(rows), len(rows) // _TAG_SAMPLE_SIZE + 1)]
    if _has_tag_labels(path, sample, has_tag_column=has_tag_column):
        return "tags"
    if any(isinstance(row.label, list) and len(row.label) != 1 for row in distinct_rows):
        return "multilabel"
    names = list(map(get_label_text, distinct_rows))
    counts = Counter(map(names.__getitem__, label_ids))
    numbers = {name: values for name in counts if (values := parse_number(name))}
    if 2 * sum(counts[name] for name in numbers) > len(rows):
        if rows.separator != ";" and column != "score":  # semicolons go with decimal commas
            _validate_not_index_lists(distinct_rows, names)
        return _infer_numeric_kind(path, counts, numbers, column)
    for row, name in zip(distinct_rows, names, strict=True):
        parts = _LABEL_SEPARATOR.split(name)
        if len(parts) > 1 and all(part and part in counts for part in parts):
            raise build_multilabel_error(row, " or, if that is one class, pass `task='classes'`")
    if all(map(_AMOUNT.fullmatch, counts)):
        raise SpellvecError(
            f"{path} has amounts such as {names[0]!r} for labels. To learn them as scores, remove "
            "the units; to learn them as classes, pass `task='classes'`."
        )
    if len(counts) > _MAX_TYPICAL_CLASSES and _is_mostly_unique(counts):
        raise SpellvecError(
            f"{path} has {len(counts):,} different labels in {len(rows):,} rows, so they may not "
            "be classes. Check `label`, or name the task with `task`."
        )
    return "classes"


def _build_task_error(path: str, cause: str, other: TaskKind) -> SpellvecError:
    """Build the error for labels that could be classes or the kind `other`, because of `cause`."""
    return SpellvecError(
        f"The labels of {path} could be classes or {other}: {cause}. Pass `task='classes'`, which "
        f"keeps them as typed, or `task='{other}'`."
    )


def _is_mostly_unique(counts: Counter[str]) -> bool:
    """Return whether the labels in `counts` occur less than twice on average."""
    return 2 * len(counts) > counts.total()


def _has_tag_labels(path: str, rows: Sequence[LabeledRow], *, has_tag_column: bool) -> bool:
    """Return whether the labels of `rows` have one tag per word; raise if that is ambiguous.

    `has_tag_column` is whether a column has a name typical of tagging data, such as `upos`.
    """
    labels = [parse_words(row.location, row.label) for row in rows]
    multipart = [parts for parts in labels if len(parts) > 1]
    if not multipart:
        return all(isinstance(row.label, list) and _count_words(row) == 1 for row in rows)
    # Neither a class name nor a list of classes repeats a word, but a tag sequence does.
    tag_like = sum(len(set(p)) < len(p) or any(map(_SPAN_TAG.fullmatch, p)) for p in multipart)
    if 2 * tag_like > len(multipart) and 2 * len(multipart) > len(rows):
        return True
    aligned = [
        parts for row, parts in zip(rows, labels, strict=True) if len(parts) == _count_words(row)
    ]
    lengths = {len(parts) for parts in aligned} - {0, 1}
    if not lengths or 2 * len(aligned) <= len(rows):
        return False
    all_aligned = len(aligned) == len(rows)
    is_tokenized = isinstance(rows[0].texts[0], list)
    if has_tag_column or tag_like or (all_aligned and len(lengths) > 2) or is_tokenized:
        return True
    if isinstance(rows[0].label, list):
        if not all_aligned:
            return False
        raise SpellvecError(
            f"The lists of {path} could hold a tag for each word, or several labels for each text. "
            "Pass `task='tags'` or `task='multilabel'`."
        )
    names = Counter(" ".join(parts) for parts in labels)
    parts = [part for name in names for part in name.split()]
    reuses_parts = len(set(parts)) < len(parts)
    if _is_mostly_unique(names) or any(map(str.isupper, names)) or (reuses_parts and all_aligned):
        cause = f"{' '.join(multipart[0])!r:.40} has a part for each word"
        raise _build_task_error(path, cause, "tags")
    return False


def _count_words(row: LabeledRow) -> int:
    text = row.texts[0]
    return len(text if isinstance(text, list) else to_text(row.location, text).split())


def _validate_not_index_lists(rows: Sequence[LabeledRow], names: list[str]) -> None:
    """Raise if labels with commas may be lists of class indices: `1,3` along with `1` and `3`."""
    distinct = set(names)
    lists = {name: name.split(",") for name in distinct if "," in name}
    if lists and all(len({*parts} & distinct) == len(parts) for parts in lists.values()):
        row = next(row for row, name in zip(rows, names, strict=True) if name in lists)
        raise build_multilabel_error(row, " or, if that is one number, pass `task='scores'`")


def _infer_numeric_kind(
    path: str, counts: Counter[str], numbers: dict[str, dict[str, float]], column: str
) -> TaskKind:
    """Return "classes" for integer labels and "scores" for decimals; raise if that is ambiguous.

    Args:
        counts: the number of rows with each label.
        numbers: each numeric label's value under each possible decimal mark.
        column: the lower-case name of the label column.
    """
    build_error = functools.partial(_build_task_error, path, other="scores")
    padded = next((name for name in numbers if re.match(r"0\d", name)), None)
    if not any(value % 1 for values in numbers.values() for value in values.values()):
        values = {min(values.values()) for values in numbers.values()}
        are_indices = min(values) <= 1 and max(values) < 2 * len(values)
        are_many = len(values) > (4 if _is_mostly_unique(counts) else _MAX_TYPICAL_CLASSES)
        if are_many and not (are_indices or padded or column in ("class", "category")):
            raise build_error(f"they are {len(values):,} different whole numbers")
        if cause := _describe_equal_values({n.removesuffix(".0"): v for n, v in numbers.items()}):
            raise build_error(cause)
        return "classes"
    if column == "score":
        return "scores"
    if column in ("class", "category", "labels", "tags"):
        raise build_error(f"they are numbers with decimals, in a column {column!r}")
    if padded:
        raise build_error(f"{padded!r} starts with a zero, as a code does")
    # Measurements either all have the same number of decimals, or all lack trailing zeros.
    decimals = {name: match[1] for name in numbers if (match := re.search(r"[.,](\d+)$", name))}
    ends_in_zero = [name for name, part in decimals.items() if len(part) == 2 and part[1] == "0"]
    short = [name for name, part in decimals.items() if len(part) == 1]
    if cause := _describe_equal_values({name: numbers[name] for name in decimals}):
        raise build_error(cause)
    if ends_in_zero and short:
        raise build_error(f"both {ends_in_zero[0]!r} and {short[0]!r} occur, as in codes")
    if _has_sparse_codes(counts, numbers, max(map(len, decimals.values()), default=1)):
        raise build_error(f"{len(numbers):,} numbers with decimals repeat, as codes do")
    return "scores"


def _has_sparse_codes(
    counts: Counter[str], numbers: dict[str, dict[str, float]], decimal_count: int
) -> bool:
    """Return whether decimals repeat far more than measurements over their range would."""
    values = [min(values.values(), key=abs) for values in numbers.values()]
    if 4 * len(counts) > 3 * counts.total():
        return False
    is_varied = len(values) > _MAX_TYPICAL_CLASSES
    if max(map(abs, values)) <= _MAX_RATING:
        return not is_varied and any(4 * value % 1 for value in values)
    step_count = (max(values) - min(values)) * 10 ** min(decimal_count, 15) + 1
    return not is_varied or 10 * len(values) < step_count


def _describe_equal_values(numbers: dict[str, dict[str, float]]) -> str | None:
    """Return a description of two labels that denote the same number, or None if there are none."""
    seen: dict[float, str] = {}
    for name, values in numbers.items():
        if (other := seen.setdefault(min(values.values(), key=abs), name)) != name:
            return f"{other!r} and {name!r} may be one number, typed in two ways"
    return None

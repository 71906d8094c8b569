"""Training examples and their `Task`, parsed from labeled rows."""

import dataclasses
import itertools
import json
import statistics
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import xxhash

from spellvec.core.arrays import Floats
from spellvec.core.settings.finetune_settings import FinetuneSettings, TaskKind
from spellvec.errors import SpellvecError
from spellvec.finetuning.labeled_rows import LabeledRow, LabeledRows, read_rows
from spellvec.finetuning.labels import (
    align_label_spellings,
    parse_class_sets,
    parse_classes,
    parse_scores,
    parse_tags,
    parse_words,
    validate_distinct_labels,
)
from spellvec.finetuning.row_weights import parse_sample_weights
from spellvec.finetuning.task import LabelType, Task, Texts
from spellvec.finetuning.task_inference import infer_task_kind
from spellvec.tabular.frames import read_columns
from spellvec.tabular.header import TOTAL_LABEL
from spellvec.tabular.numerals import parse_number
from spellvec.tabular.table import to_text

MAX_LABELS = 10_000


class Example(NamedTuple):
    """One row's texts and its label."""

    texts: Texts
    label: Any


@dataclasses.dataclass(frozen=True)
class Examples:
    """Examples stored by column. A label is a class, a tuple of classes, a score or a tag list."""

    texts: list[list[Any]]
    labels: list[Any]
    weights: Floats | None = None
    """(rows,), the factor of each row's loss."""

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[Example]:
        return map(Example, zip(*self.texts, strict=True), self.labels, strict=True)

    @classmethod
    def from_rows(cls, examples: Iterable[Example]) -> Self:
        rows = list(examples)
        texts = zip(*(example.texts for example in rows), strict=True)
        return cls(list(map(list, texts)), [example.label for example in rows])

    def select_rows(self, rows: list[int]) -> Examples:
        """Return the examples at the indices `rows`."""
        *texts, labels = ([cells[row] for row in rows] for cells in (*self.texts, self.labels))
        return Examples(texts, labels, None if self.weights is None else self.weights[rows])

    def apply_weights(self, weights: Floats | None) -> Examples:
        """Return the examples with `weights`, without the rows whose weight is 0."""
        examples = dataclasses.replace(self, weights=weights)
        if weights is None or weights.all():
            return examples
        examples = examples.select_rows(np.flatnonzero(weights).tolist())
        if len(set(examples.labels)) < 2:
            raise SpellvecError(
                "Fewer than two labels have a weight above zero. Check `sample_weight` and "
                "`class_weight`."
            )
        return examples

    def compute_hash(self) -> str:
        """Return a hex digest of all texts and labels."""
        return xxhash.xxh3_128_hexdigest(json.dumps([self.texts, self.labels]).encode())


def read_examples(
    source: Any,
    settings: FinetuneSettings,
    log_message: Callable[[str], object] = str,
    sample_weights: Any = None,
) -> tuple[Task, Examples]:
    """Read the training data `source` (a path or a data frame), and infer its `Task`.

    `sample_weights` is an array that replaces the column `settings.sample_weight`.
    """
    rows = _validate_rows(read_rows(source, settings, None))
    if sample_weights is not None:
        (cells,) = read_columns({"sample_weight": sample_weights}, ["sample_weight"])
        rows = dataclasses.replace(rows, weights=cells)
    if not rows.is_fasttext:
        text_columns = " and ".join(map(repr, rows.columns))
        log_message(f"columns: texts from {text_columns}, labels from {rows.label_column!r}")
    kind = settings.task or infer_task_kind(rows)
    if kind == "tags" and len(rows.columns) > 1:
        raise SpellvecError(
            f"Tags are for one text, and {rows.name} has two: {' and '.join(rows.columns)}. Choose "
            "one with `text`."
        )
    examples = _parse_examples(rows, kind, settings)
    task = Task(kind=kind, columns=rows.columns, labels=[])
    labels_seen = set(itertools.chain(*examples.labels) if kind == "tags" else examples.labels)
    if len(labels_seen) < 2:
        raise SpellvecError(
            f"Every row of {rows.name} has the same label. Add a second, or change `label`."
        )
    if kind == "scores":
        mean, std = statistics.fmean(examples.labels), statistics.pstdev(examples.labels)
        return dataclasses.replace(task, mean=mean, std=std), examples
    names = sorted(set().union(*labels_seen) if kind == "multilabel" else labels_seen)
    if len(names) > MAX_LABELS:
        raise SpellvecError(
            f"{rows.name} has {len(names):,} different labels; the limit is {MAX_LABELS:,}. "
            "Check `label`."
        )
    validate_distinct_labels(rows.name, names)
    label_type = _infer_label_type(rows, names)
    if label_type == "int":
        names.sort(key=int)
    examples = examples.apply_weights(parse_sample_weights(rows, settings.decimal))
    return dataclasses.replace(task, labels=names, label_type=label_type), examples


def read_held_out(source: Any, task: Task, settings: FinetuneSettings) -> Examples:
    """Read the validation data `source`, with its labels spelled as those of `task` are."""
    rows = _validate_rows(read_rows(source, settings, task.columns))
    examples = _parse_examples(rows, task.kind, settings)
    if not task.is_classification:
        return examples
    is_multilabel = task.kind == "multilabel"
    labels_seen = sorted(set().union(*examples.labels) if is_multilabel else set(examples.labels))
    spellings = dict(zip(labels_seen, align_label_spellings(labels_seen, task.labels), strict=True))
    validate_distinct_labels(rows.name, sorted({*spellings.values(), *task.labels}))
    if labels_seen and not set(spellings.values()) & set(task.labels):
        raise SpellvecError(
            f"{rows.name} has labels such as {labels_seen[0]!r}, and the training rows such as "
            f"{task.labels[0]!r}. Use the same labels in both."
        )
    if is_multilabel:
        return Examples(examples.texts, [tuple(map(spellings.get, row)) for row in examples.labels])
    return Examples(examples.texts, [spellings[label] for label in examples.labels])


def _validate_rows(rows: LabeledRows) -> LabeledRows:
    """Return `rows`; raise if there are none, a text column is empty, or the last is a total."""
    if not rows:
        raise SpellvecError(f"{rows.name} has no rows under its header. Add labeled rows.")
    for name, cells, option in zip(rows.columns, rows.texts, ("`text`", "`pair`"), strict=False):
        if not any(str(cell or "").strip() for cell in cells):
            raise SpellvecError(
                f"The column {name!r} of {rows.name} is empty on every row. Fill it, or choose "
                f"another with {option}."
            )
    last = rows[len(rows) - 1]
    has_no_text = all(
        isinstance(text, str) and (not text.strip() or TOTAL_LABEL.fullmatch(text.strip()))
        for text in last.texts
    )
    if has_no_text and parse_number(str(last.label)) and rows.labels.count(last.label) == 1:
        raise SpellvecError(
            f"{last.location} is the last, and has the text {last.texts[0]!r}, as a row of totals "
            "does. Remove it or, if it is an example, move it up."
        )
    return rows


def _parse_examples(rows: LabeledRows, kind: TaskKind, settings: FinetuneSettings) -> Examples:
    """Parse the cells of `rows` for a task of `kind`. Each distinct label is parsed only once."""
    if kind == "tags":
        return Examples.from_rows(map(_parse_tagged_row, rows))
    texts = [_parse_texts(rows, cells) for cells in rows.texts]
    distinct_rows, label_ids = rows.group_by_label()
    if rows.is_fasttext:
        distinct_rows = [r._replace(label=[*dict.fromkeys(r.label.split())]) for r in distinct_rows]
    verbatim = rows.is_fasttext or settings.task == kind
    labels: list[Any]
    if kind == "scores":
        labels = parse_scores(distinct_rows, settings.decimal, rows.separator)
    else:
        parse = parse_classes if kind == "classes" else parse_class_sets
        labels = parse(distinct_rows, verbatim=verbatim)
    return Examples(texts, list(map(labels.__getitem__, label_ids)))


def _parse_texts(rows: LabeledRows, cells: list[Any]) -> list[str]:
    """Convert the `cells` of a text column of `rows` to stripped strings."""
    if set(map(type, cells)) != {str}:
        cells = [to_text(rows.locate_row(row), cell) for row, cell in enumerate(cells)]
    return list(map(str.strip, cells))


def _parse_tagged_row(row: LabeledRow) -> Example:
    """Return the words and tags of `row`; raise unless their counts are equal and positive."""
    words, tags = parse_words(row.location, row.texts[0]), list(filter(None, parse_tags(row)))
    if len(words) != len(tags) or not words:
        raise SpellvecError(
            f"{row.location} has {len(words)} words and {len(tags)} tags. Tag each word or, if "
            "the labels are not tags, name the task with `task`."
        )
    return Example((words,), tags)


def _infer_label_type(rows: LabeledRows, names: list[str]) -> LabelType:
    """Return the Python type of in-memory labels, which predictions keep; "str" for a file."""
    if not rows.in_memory:
        return "str"
    types = set(map(type, rows.labels))
    if types == {list}:
        types = set(map(type, itertools.chain.from_iterable(rows.labels)))
    if types == {bool} and set(names) <= {"false", "true"}:
        return "bool"
    is_integer = types <= {int, float} and all(name.removeprefix("-").isdecimal() for name in names)
    return "int" if is_integer else "str"

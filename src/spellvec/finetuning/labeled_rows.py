"""Reading of unparsed labeled rows from a table, from fastText's format, or from memory."""

import dataclasses
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from spellvec.core.settings.base_settings import ReaderOptions
from spellvec.core.settings.finetune_settings import FinetuneSettings
from spellvec.errors import SpellvecError
from spellvec.tabular.frames import get_column_names, read_columns, to_columns, to_table
from spellvec.tabular.header import HeaderRule
from spellvec.tabular.reader import InputFile
from spellvec.tabular.table import Table, normalize_name

TEXT_COLUMNS = (
    "text",
    "sentence1",
    "question1",
    "text1",
    "premise",
    "question",
    "sentence",
    "tokens",
    "words",
)
_PAIR_COLUMNS = {
    "sentence1": "sentence2",
    "question1": "question2",
    "text1": "text2",
    "premise": "hypothesis",
    "question": "sentence",
    "text": "text_pair",
}
LABEL_COLUMNS = (
    "label",
    "gold_label",
    "labels",
    "is_duplicate",
    "score",
    "tags",
    "ner_tags",
    "upos",
    "class",
    "category",
    "target",
    "intent",
)
_LABEL_PREFIX = "__label__"
FASTTEXT_LABEL = re.compile(rf"(?<!\S){_LABEL_PREFIX}(\S*)")
COLUMN_NAMES = (*TEXT_COLUMNS, *_PAIR_COLUMNS.values(), *LABEL_COLUMNS)
_EXPLICIT_LABEL_COLUMNS = ("label", "gold_label", "labels")
_FASTTEXT_SAMPLE_SIZE = 5
_LIST_SEPARATOR = re.compile(r"[,;|]|__label__")
_LABEL_STEM = re.compile(r"\w+")


class LabeledRow(NamedTuple):
    """A row's unparsed cells, and its `location` for error messages."""

    location: str
    texts: list[Any]
    label: Any


@dataclasses.dataclass(frozen=True, kw_only=True)
class LabeledRows:
    """Rows stored by column: creating an object per row would take longer than training."""

    name: str
    """The name of the file, for error messages."""
    columns: list[str]
    texts: list[list[Any]]
    """The cells of each of `columns`."""
    label_column: str
    labels: list[Any]
    weights: list[Any] | None = None
    """The cells of the column `sample_weight`."""
    locate_row: Callable[[int], str]
    separator: str | None = None
    """The delimiter of a CSV or TSV file."""
    is_fasttext: bool = False
    in_memory: bool = False

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row: int) -> LabeledRow:
        texts = [cells[row] for cells in self.texts]
        return LabeledRow(self.locate_row(row), texts, self.labels[row])

    def __iter__(self) -> Iterator[LabeledRow]:
        return map(self.__getitem__, range(len(self)))

    def group_by_label(self) -> tuple[list[LabeledRow], list[int]]:
        """Return the first row of each distinct label cell, and each row's index among those."""
        # 1, 1.0 and True would be equal keys, and a list is not hashable.
        types = set(map(type, self.labels))
        keys = self.labels if types in ({str}, {int}) else list(map(repr, self.labels))
        first_rows = dict(zip(reversed(keys), reversed(range(len(keys))), strict=True))
        rows = sorted(first_rows.values())
        label_ids = {keys[row]: label_id for label_id, row in enumerate(rows)}
        return [self[row] for row in rows], list(map(label_ids.__getitem__, keys))


def read_rows(source: Any, settings: FinetuneSettings, trained: list[str] | None) -> LabeledRows:
    """Read the text and label columns of `source`, which is a path or in-memory data.

    For validation data, `trained` has the names of the training data's text columns.
    """
    if trained:
        settings = dataclasses.replace(settings, sample_weight=None)
    if not isinstance(source, str | os.PathLike):
        return _read_frame(source, settings, trained)
    requested = [settings.text, settings.pair, settings.label, settings.sample_weight]
    rule = HeaderRule(requested, COLUMN_NAMES)
    file = InputFile(Path(source), ReaderOptions.from_dict(vars(settings)), rule)
    if not is_fasttext(file):
        table = file.read_table()
        indices = _select_columns(table, settings, trained)
        row_numbers, cells = [], []
        for row_number, row in table.drop_filler_rows().iter_cells(indices):
            row_numbers.append(row_number)
            cells += row
        columns = [cells[offset :: len(indices)] for offset in range(len(indices))]
        return _build_rows(table, indices, columns, row_numbers, settings)
    if settings.pair or settings.sample_weight or len(trained or ()) > 1:
        raise SpellvecError(
            f"{file.name} is in fastText's format, which has no "
            f"{'weights' if settings.sample_weight else 'pairs of texts'}. Use a table."
        )
    rows = _read_fasttext(file.name, file.read_lines())
    if not settings.task and not trained:
        _validate_fasttext_labels(rows)
    return rows


def is_fasttext(file: InputFile) -> bool:
    """Return whether `file` starts with a labelled line, and not with a header."""
    if not file.first_lines or file.is_binary or file.is_json:
        return False
    if FASTTEXT_LABEL.search(file.first_lines[0]):
        return True
    has_label = any(map(FASTTEXT_LABEL.search, file.first_lines[:_FASTTEXT_SAMPLE_SIZE]))
    return has_label and not re.search("[\t,;]", file.first_lines[0]) and not file.is_table()


def select_trained_columns(
    table: Table, trained: list[str], text: str | None, pair: str | None
) -> list[int]:
    """Return the indices of the columns `text` and `pair`, by default the `trained` ones."""
    if len(trained) == 1:
        return [table.select_text_column(text, trained, "`text`")]
    return [
        table.require_column([text or trained[0]], "`text`"),
        table.require_column([pair or trained[1]], "`pair`"),
    ]


def select_text_column(table: Table, column: str | None, option: str = "`text`") -> int:
    """Return the index of the first text of a labelled row."""
    names = [name for name in TEXT_COLUMNS if table.find_columns([name])]
    partners = set(map(_PAIR_COLUMNS.get, names))
    names = ["text"] if "text" in names or not names else [n for n in names if n not in partners]
    return table.select_text_column(column, names, option)


def select_label_column(table: Table, column: str | None, option: str | None = "`label`") -> int:
    """Return the index of `column`, of the one that is called a label, or of the only candidate."""
    explicit = next(([n] for n in _EXPLICIT_LABEL_COLUMNS if table.find_columns([n])), None)
    return table.require_column([column] if column else explicit or LABEL_COLUMNS, option)


def _select_columns(
    table: Table, settings: FinetuneSettings, trained: list[str] | None
) -> list[int]:
    """Return the indices of the texts, of the label, and then of any sample weights."""
    if trained:
        indices = select_trained_columns(table, trained, settings.text, settings.pair)
    else:
        indices = [select_text_column(table, settings.text)]
        if settings.pair:
            indices.append(table.require_column([settings.pair], "`pair`"))
        elif not settings.text and (
            name := _PAIR_COLUMNS.get(normalize_name(table.columns[indices[0]]))
        ):
            indices += table.find_columns([name])
    indices.append(select_label_column(table, settings.label))
    if settings.sample_weight:
        indices.append(table.require_column([settings.sample_weight], "`sample_weight`"))
        if indices[-1] in indices[:-1]:
            raise SpellvecError(
                f"The column {settings.sample_weight!r} of {table.name} is both the weights and "
                "the texts or labels. Choose another with `sample_weight`, `text` or `label`."
            )
    return indices


def _build_rows(
    table: Table,
    indices: list[int],
    columns: list[list[Any]],
    row_numbers: Sequence[int],
    settings: FinetuneSettings,
) -> LabeledRows:
    """Build the rows from `columns`, the cells of `table` at the `indices` of `_select_columns`."""
    text_count = len(indices) - (2 if settings.sample_weight else 1)
    return LabeledRows(
        name=table.name,
        columns=[table.columns[index] for index in indices[:text_count]],
        texts=columns[:text_count],
        label_column=table.columns[indices[text_count]],
        labels=columns[text_count],
        weights=columns[-1] if settings.sample_weight else None,
        locate_row=lambda row: table.locate_row(row_numbers[row]),
        separator=table.delimiter,
    )


def _read_fasttext(name: str, lines: Iterable[str]) -> LabeledRows:
    """Parse `lines` in fastText's format. A label cell has a line's labels, joined by spaces."""
    line_numbers, texts, labels = [], [], []
    for line_number, line in enumerate(lines, 1):
        first, _, text = line.partition(" ")
        if first.startswith(_LABEL_PREFIX) and first.isprintable() and _LABEL_PREFIX not in text:
            line_labels = [first[len(_LABEL_PREFIX) :]]
        elif line.strip():
            parts = FASTTEXT_LABEL.split(line)
            line_labels, text = parts[1::2], "".join(parts[::2])
        else:
            continue
        if not line_labels or "" in line_labels:
            raise SpellvecError(
                f"{name}, line {line_number:,} lacks a label. Add one, such as __label__sport."
            )
        line_numbers.append(line_number)
        texts.append(text)
        labels.append(" ".join(line_labels))
    return LabeledRows(
        name=name,
        columns=["text"],
        texts=[texts],
        label_column="label",
        labels=labels,
        locate_row=lambda row: f"{name}, line {line_numbers[row]:,}",
        is_fasttext=True,
    )


def _validate_fasttext_labels(rows: LabeledRows) -> None:
    """Raise if a label seems joined to the first word of its text, or to another label."""
    counts = Counter(label for labels in dict.fromkeys(rows.labels) for label in labels.split())
    joined_label = next(filter(_LIST_SEPARATOR.search, counts), None)
    # After any other mark, joined labels show as a few stems with many rarely repeated suffixes.
    stems = {match[0] if (match := _LABEL_STEM.match(label)) else label for label in counts}
    single_count = sum(count == 1 for count in Counter(rows.labels).values())
    if not joined_label and 2 * len(stems) <= len(counts) < 2 * single_count:
        joined_label = next((label for label in counts if label not in stems), None)
    if joined_label:
        row = next(row for row, labels in enumerate(rows.labels) if joined_label in labels.split())
        raise SpellvecError(
            f"{rows.locate_row(row)} has the label {joined_label!r:.60}, which seems joined to the "
            "next word. Put a space after each label or, if it is a class, pass `task='classes'`."
        )


def _read_frame(source: Any, settings: FinetuneSettings, trained: list[str] | None) -> LabeledRows:
    """Read the text and label columns of an in-memory data frame, mapping or list of records."""
    source = to_columns(source)
    keys = list(source) if isinstance(source, Mapping) else get_column_names(source)
    if keys is None:
        raise SpellvecError(
            "finetune takes a file's name, a data frame, or columns such as {'text': texts, "
            f"'label': labels}}, and was given {source!r:.60}."
        )
    table = to_table(source, "the data")
    indices = _select_columns(table, settings, trained)
    columns = read_columns(source, [keys[index] for index in indices])
    rows = _build_rows(table, indices, columns, (), settings)
    has_sets = {set, frozenset, tuple} & set(map(type, rows.labels))
    return dataclasses.replace(
        rows,
        texts=[["" if cell is None else cell for cell in cells] for cells in rows.texts],
        labels=list(map(_to_list, rows.labels)) if has_sets else rows.labels,
        locate_row=lambda row: f"Row {row:,} of the data, counted from 0,",
        in_memory=True,
    )


def _to_list(cell: Any) -> Any:
    """Convert a tuple or a set (sorted) to a list. Return any other `cell` unchanged."""
    if isinstance(cell, set | frozenset):
        return sorted(cell, key=str)
    return list(cell) if isinstance(cell, tuple) else cell

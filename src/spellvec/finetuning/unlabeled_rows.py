"""The input of `spellvec predict`: the rows of a table, or plain lines."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from spellvec.core.settings.base_settings import ReaderOptions
from spellvec.errors import SpellvecError
from spellvec.finetuning.labeled_rows import (
    COLUMN_NAMES,
    FASTTEXT_LABEL,
    is_fasttext,
    select_trained_columns,
)
from spellvec.finetuning.labels import parse_words
from spellvec.finetuning.task import Task
from spellvec.tabular.header import HeaderRule
from spellvec.tabular.reader import InputFile
from spellvec.tabular.table import Row, Table


def open_unlabeled(
    path: Path, task: Task, options: ReaderOptions, pair: str | None = None
) -> tuple[Table, list[int]]:
    """Return every row of `path`, empty ones too, and the indices of the task's text columns."""
    if options.lines and pair:
        raise SpellvecError("`lines=True` reads no columns. Drop it, or drop `pair`.")
    rule = HeaderRule([options.column, pair], [*task.columns, *COLUMN_NAMES])
    file = InputFile(path, options, rule)
    has_labels = task.is_classification and not (options.column or pair) and is_fasttext(file)
    if not has_labels and (pair or file.is_table()):
        table = file.read_table()
        return table, select_trained_columns(table, task.columns, options.column, pair)
    lines = file.read_lines()
    if has_labels:  # a test file's labels are not its texts
        lines = (FASTTEXT_LABEL.sub("", line) for line in lines)
    if len(task.columns) == 1:
        return Table.from_texts(file.name, lines), [0]
    return Table(file.name, list(task.columns), _split_pairs(file.name, lines)), [0, 1]


def get_model_input(table: Table, row: Row, indices: list[int], task: Task) -> Any:
    """Return a row in the form that `predict` takes."""
    texts = [table.get_text(*row, index) for index in indices]
    if task.kind == "tags":
        return parse_words(table.locate_row(row[0]), row[1][indices[0]])
    return texts if texts[1:] else texts[0]


def _split_pairs(name: str, lines: Iterable[str]) -> Iterator[Row]:
    """Yield the line number and the two tab-separated texts of each line of the file `name`."""
    for line_number, line in enumerate(lines, 1):
        if line.strip() and line.count("\t") != 1:
            raise SpellvecError(
                f"{name}, line {line_number:,}: this model labels pairs. Put one tab between the "
                "two texts."
            )
        yield line_number, list(line.partition("\t")[::2])

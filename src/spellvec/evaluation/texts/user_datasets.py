"""Readers of users' tables as classification, similarity and matching datasets."""

import itertools
from collections import defaultdict
from pathlib import Path

import numpy as np

from spellvec.core.settings.base_settings import ReaderOptions
from spellvec.errors import SpellvecError
from spellvec.evaluation.rated_pairs import MIN_PAIR_COUNT, parse_scores
from spellvec.evaluation.texts.text_datasets import (
    MAX_TEXT_COUNT,
    ClassificationDataset,
    MatchingDataset,
    SimilarityDataset,
    build_classification_dataset,
)
from spellvec.finetuning.labeled_rows import (
    COLUMN_NAMES,
    LabeledRow,
    select_label_column,
    select_text_column,
)
from spellvec.finetuning.labels import get_label_text, parse_classes
from spellvec.finetuning.sampling import group_texts, select_held_out_rows
from spellvec.tabular.header import HeaderRule
from spellvec.tabular.reader import InputFile
from spellvec.tabular.table import Table, to_text

_TEST_FRACTION = 0.2
_LEFT_COLUMNS = ("text1", "sentence1", "question1", "left")
_RIGHT_COLUMNS = ("text2", "sentence2", "question2", "right")
_MATCH_COLUMNS = ("match", "answer", "document")
_SCORE_COLUMNS = ("score", "similarity", "label", "is_duplicate")


def read_classification_table(path: Path, options: ReaderOptions) -> ClassificationDataset:
    """Read labeled texts. A `split` column selects the test rows; without it, 20% are held out."""
    table = _read_table(path, options)
    if pair_columns := table.find_columns([*_RIGHT_COLUMNS, "hypothesis", "text_pair"]):
        raise SpellvecError(
            f"{path} has a second text column, {table.columns[pair_columns[0]]!r}, but `labelled` "
            "takes one text per row. Pass rated pairs to `text_pairs`."
        )
    split = table.find_columns(["split"])
    text_index = select_text_column(table, options.column, "`column`")
    rows = _read_rows(table, [text_index, *split, select_label_column(table, None, None)])
    for row in rows:
        if not row.texts[0]:
            raise SpellvecError(f"{row.location} has no text. Correct or remove the row.")
    is_test = list(map(_is_test_row, rows)) if split else _select_test_rows(rows)
    train = [row for row, in_test in zip(rows, is_test, strict=True) if not in_test]
    return build_classification_dataset(path, train, list(itertools.compress(rows, is_test)))


def read_similarity_table(path: Path, options: ReaderOptions) -> SimilarityDataset:
    """Read a table with two text columns and a column of similarity scores."""
    table = _read_table(path, options)
    rows = _read_rows(
        table, _find_named_columns(table, _LEFT_COLUMNS, _RIGHT_COLUMNS, _SCORE_COLUMNS)
    )
    if len(rows) < MIN_PAIR_COUNT:
        raise SpellvecError(f"{path} has {len(rows)} pairs; expected at least {MIN_PAIR_COUNT}.")
    for row in rows:
        if not all(row.texts):
            raise SpellvecError(
                f"{row.location} lacks one of its texts. Correct or remove the row."
            )
    left, right = ([row.texts[side] for row in rows] for side in (0, 1))
    scores = parse_scores([(row.location, get_label_text(row)) for row in rows])
    return SimilarityDataset(left, right, scores)


def read_matching_table(path: Path, options: ReaderOptions) -> list[MatchingDataset]:
    """Read (query, match) rows, graded if there is a column `relevance`.

    The catalog is all distinct matches, even those without a query. A grade of 0 or less is not
    relevant, and a query without a relevant match is dropped.
    """
    table = _read_table(path, options)
    grade_columns = table.find_columns(["relevance"])
    query_column, match_column = _find_named_columns(table, ("query",), _MATCH_COLUMNS)
    rows = _read_rows(table, [query_column, *grade_columns, match_column])
    catalog_indices: dict[str, int] = {}
    for row in rows:
        if not (match := get_label_text(row)):
            raise SpellvecError(f"{row.location} has no match. Fill it in, or remove the row.")
        catalog_indices.setdefault(match, len(catalog_indices))
    rows = [row for row in rows if row.texts[0]]
    grades = parse_scores([(row.location, row.texts[1] if grade_columns else "1") for row in rows])
    judgments: dict[str, dict[int, float]] = defaultdict(dict)
    for row, grade in zip(rows, grades, strict=True):
        if grade > 0:
            gains, index = judgments[row.texts[0]], catalog_indices[get_label_text(row)]
            gains[index] = max(grade, gains.get(index, 0))
    if not judgments or len(catalog_indices) < 2:
        raise SpellvecError(f"{path} needs at least one query and two different matches.")
    answers = [list(gains) for gains in judgments.values()]
    all_gains = [list(gains.values()) for gains in judgments.values()] if grade_columns else None
    return [MatchingDataset(list(catalog_indices), list(judgments), answers, all_gains)]


def _read_table(path: Path, options: ReaderOptions) -> Table:
    """Open `path` as a table whose header may use any of the recognized column names."""
    names = [*COLUMN_NAMES, *_LEFT_COLUMNS, *_RIGHT_COLUMNS, *_SCORE_COLUMNS, *_MATCH_COLUMNS]
    return InputFile(path, options, HeaderRule([options.column], names)).read_table()


def _find_named_columns(table: Table, *columns: tuple[str, ...]) -> list[int]:
    """Return an index for each tuple of alternative names in `columns`: the first that exists."""
    present = [
        [name for name in names if table.find_columns([name])][:1] or names for names in columns
    ]
    return [table.require_column(names, None) for names in present]


def _read_rows(table: Table, indices: list[int]) -> list[LabeledRow]:
    """Read the columns at `indices`, of which the last holds the labels."""
    rows = []
    cells = itertools.islice(table.drop_filler_rows().iter_cells(indices), MAX_TEXT_COUNT + 1)
    for row_number, (*values, label) in cells:
        location = table.locate_row(row_number)
        texts = [to_text(location, value).strip() for value in values]
        rows.append(LabeledRow(location, texts, label))
    if len(rows) > MAX_TEXT_COUNT:
        raise SpellvecError(f"{table.name} has over {MAX_TEXT_COUNT:,} rows. Use a smaller sample.")
    for row in rows:
        if isinstance(row.label, list) and len(row.label) > 1:
            raise SpellvecError(
                f"{row.location} has a list for its {table.columns[indices[-1]]}: "
                f"{row.label!r:.40}. Write one value per row."
            )
    return rows


def _is_test_row(row: LabeledRow) -> bool:
    """Return whether the row's split, its second text cell, is "test" rather than "train"."""
    if (split := row.texts[1].lower()) not in ("train", "test"):
        raise SpellvecError(
            f"{row.location} has {split!r:.40} for its split. Write train or test on every row, or "
            "remove the column."
        )
    return bool(split == "test")


def _select_test_rows(rows: list[LabeledRow]) -> list[bool]:
    """Return, for each row, whether it is in the test set. Duplicate texts stay in one set."""
    group_ids = group_texts(row.texts[0] for row in rows)
    labels = [[label] for label in parse_classes(rows, verbatim=True)]
    indices = select_held_out_rows(group_ids, labels, _TEST_FRACTION, len(rows))
    return list(np.isin(np.arange(len(rows)), indices))

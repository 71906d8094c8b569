"""Reading of a user's file of word pairs with similarity scores."""

import re
from pathlib import Path
from typing import NamedTuple

from spellvec.core.settings.base_settings import ReaderOptions
from spellvec.errors import SpellvecError
from spellvec.tabular.header import HeaderRule, is_number
from spellvec.tabular.numerals import infer_decimal_mark, is_ambiguous, parse_number
from spellvec.tabular.reader import InputFile
from spellvec.tabular.table import Row

MIN_PAIR_COUNT = 3
_MAX_SAMPLED_CELLS = 2000
"""The number of cells per column from which its type is inferred."""
_INVALID_SCORE_PATTERN = re.compile(
    r"(?i)|n/?a|nan|null|none|[-?]+|#.+|[-+]?inf(inity)?|.*\d[.,]\d.*"
)
_SCORE_HEADER_PATTERN = re.compile(r"(?i)score|simil|human|mean|rating|gold|simlex")


class RatedWordPair(NamedTuple):
    """Two words and their human similarity rating."""

    first: str
    second: str
    score: float


def read_pairs(path: Path, options: ReaderOptions) -> list[RatedWordPair]:
    """Read two word columns and one score column, skipping comments, titles and header rows."""
    table = InputFile(path, options, HeaderRule(min_width=3)).read_table("\t;, ")
    comment_marks = ("#",) if table.delimiter == " " else ()
    rows = [
        (row_number, cells)
        for row_number, cells in table.read_text_rows()
        if not cells[0].startswith("# ") and cells[0] not in comment_marks
    ]
    start = next((index for index, (_, cells) in enumerate(rows) if _has_score(cells)), len(rows))
    preamble, rows = rows[:start], rows[start:]
    if len(rows) < MIN_PAIR_COUNT:
        raise SpellvecError(
            f"{path} has {len(rows)} rows of two words and a score; expected at least "
            f"{MIN_PAIR_COUNT}. Separate the columns by tabs, commas or semicolons."
        )
    header = table.columns or (preamble[-1][1] if preamble else [])
    left, right, score = _infer_columns(path, rows, header)
    padded = header + [""] * (max(right, score) + 1)
    if table.columns or (padded[right] and _INVALID_SCORE_PATTERN.fullmatch(padded[score])):
        rows, header = [*preamble[-1:], *rows], []  # not a header, but a pair with an invalid score
    word_pairs, score_cells = [], []
    for row_number, cells in rows:
        if cells == header:  # concatenated files repeat their header
            continue
        padded = cells + [""] * max(left, right, score)
        location, words = table.locate_row(row_number), (padded[left], padded[right])
        if newline_count := "".join(words).count("\n"):
            raise SpellvecError(
                f"{location}: a quoted word continues to line {row_number + newline_count}. Write "
                "one pair per line."
            )
        has_open_quote = "".join(words).count('"') % 2
        if has_open_quote or not (all(words) and is_number(padded[score])):
            raise SpellvecError(
                f"{location}: {cells!r:.80} is not two words and a score. Correct or remove it."
            )
        word_pairs.append(words)
        score_cells.append((location, padded[score]))
    scores = parse_scores(score_cells)
    return [RatedWordPair(*words, value) for words, value in zip(word_pairs, scores, strict=True)]


def parse_scores(rows: list[tuple[str, str]]) -> list[float]:
    """Parse a score column from (location, cell) `rows`, inferring its decimal separator."""
    column = [parse_number(cell) for _, cell in rows]
    for (location, cell), values in zip(rows, column, strict=True):
        if not values:
            raise SpellvecError(f"{location}: {cell!r:.40} is not a score. Correct or remove it.")
    mark = infer_decimal_mark(column)
    ambiguous = [row for row, values in zip(rows, column, strict=True) if is_ambiguous(values)]
    # If all scores are ambiguous, both interpretations give the same ranking.
    if mark is None and 0 < len(ambiguous) < len(rows):
        location, cell = ambiguous[0]
        raise SpellvecError(
            f"{location}: {cell!r} could have decimals or thousands. Write the scores without a "
            "thousands separator, or all with the same number of decimals."
        )
    return [values[mark] if mark in values else min(values.values(), key=abs) for values in column]


def _has_score(cells: list[str]) -> bool:
    """Return whether a row has at least three non-empty cells, of which one is a number."""
    return sum(map(bool, cells)) >= 3 and any(map(is_number, cells))


def _infer_columns(path: Path, rows: list[Row], header: list[str]) -> tuple[int, int, int]:
    """Return the column indices of the first word, the second word and the score."""
    textual: list[int] = []
    numeric: list[int] = []
    for column in range(max(len(row) for _, row in rows)):
        cells = [row[column] for _, row in rows if len(row) > column and row[column]]
        if cells := cells[:: len(cells) // _MAX_SAMPLED_CELLS + 1]:
            (numeric if 2 * sum(map(is_number, cells)) > len(cells) else textual).append(column)
    if len(textual) < 2 or not numeric:
        raise SpellvecError(
            f"{path} lacks two columns of words and one of scores. Write all three on each row."
        )
    # A numeric column before the words is treated as row ids, if another one follows the words.
    numeric = [column for column in numeric if column > textual[1]] or numeric
    named = [i for i in numeric if i < len(header) and _SCORE_HEADER_PATTERN.search(header[i])]
    if len(numeric) > 1 and (not named or numeric[-1] >= len(header)):
        raise SpellvecError(
            f"{path} has {len(numeric)} numeric columns, so the score is ambiguous. Name one "
            "column 'score' or, if the decimal separator is a comma, use semicolons or tabs."
        )
    return textual[0], textual[1], (named or numeric)[0]

"""Reading and validation of a user's file of (misspelling, intended word) pairs."""

import json
import os
import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import xxhash

from spellvec.core.settings.base_settings import ReaderOptions
from spellvec.errors import SpellvecError
from spellvec.spelling.edit_learning import SpellingPairs
from spellvec.tabular.header import HeaderRule, is_number
from spellvec.tabular.reader import InputFile
from spellvec.tabular.table import SAMPLE_SIZE
from spellvec.text.corpus_sources import PathName

type SpellingSource = PathName | Mapping[str, str] | Iterable[Sequence[Any]]
_SPELLING_COLUMN = re.compile(
    r"(?i)(?!.*\b(correct|right)(\b|_)).*(spelling|mis+pel|typo|typed|wrong|incorrect|error|"
    r"mistake|variant|source|original|input|noisy)"
)
_WORD_COLUMN = re.compile(
    r"(?i).*(word|correct|right|intended|expected|target|normali[sz]ed|standard|output|clean)"
)
_MAX_HEADER_SIMILARITY = 0.6


def read_spellings(
    path: PathName | None, encoding: str = "utf-8", sheet: str | None = None
) -> list[tuple[str, str]]:
    """Read (misspelling, intended word) pairs from a delimited text file or a spreadsheet.

    An optional header may name the two columns, in either order. Pairs of equal strings are
    dropped. A malformed row, or a file without pairs, raises `SpellvecError`.

    Args:
        path: the file. `None` gives an empty list.
        encoding: the text encoding of the file.
        sheet: the name of the worksheet to read from a workbook.
    """
    if not path:
        return []
    options = ReaderOptions(encoding=encoding, sheet=sheet)
    table = InputFile(Path(path), options, HeaderRule(min_width=2)).read_table()
    rows = table.read_text_rows()
    header = table.columns or (rows[0][1] if _is_header([cells for _, cells in rows]) else [])
    rows = [(row_number, cells) for row_number, cells in rows if cells != header]
    indices = _select_columns(table.name, header, [cells for _, cells in rows[:SAMPLE_SIZE]])
    pairs = []
    for row_number, cells in rows:
        pair = [cells[index] for index in indices if index < len(cells) and cells[index]]
        has_extra_word = any(c and not is_number(c) for c in cells[len(header) or indices[1] + 1 :])
        if len(pair) < 2 or has_extra_word:
            raise SpellvecError(
                f"{table.locate_row(row_number)}: {cells!r:.80} is not a spelling and its word. "
                "Put a tab, comma or semicolon between the two, and name any other column in a "
                "header with 'spelling' and 'word'."
            )
        if pair[0] != pair[1]:
            pairs.append((pair[0], pair[1]))
    if not pairs:
        raise SpellvecError(
            f"{path} has no pair of different spellings. Give a spelling, a tab and the intended "
            "word on each line."
        )
    return pairs


def load_spelling_pairs(source: SpellingSource | None, name: str) -> list[tuple[str, str]]:
    """Return the (misspelling, word) pairs of a file, a mapping, or rows that start with a pair.

    `name` identifies `source` in error messages.
    """
    if source is None or isinstance(source, str | os.PathLike):
        return read_spellings(source)
    pairs = []
    for row in source.items() if isinstance(source, Mapping) else source:
        match row:
            case [str(spelling), str(word), *_] if spelling.strip() and word.strip():
                pairs.append((spelling.strip(), word.strip()))
            case _:
                raise SpellvecError(f"{name} has {row!r:.60}; expected a spelling and its word.")
    return pairs


def _is_header(rows: Sequence[list[str]]) -> bool:
    """Return whether the first of `rows` is a header, and not a (misspelling, word) pair.

    The evidence for a header is a recognized column name, a numeric column below it, or title case
    above lowercase rows. Two similar cells, such as `eror` and `error`, normally count as a pair.
    """
    from rapidfuzz.distance import Indel

    first, *others = rows[:SAMPLE_SIZE]
    names = [cell for cell in first if cell]
    if len(names) < 2 or any(map(is_number, names)):
        return False
    left, right = names[0].lower(), names[1].lower()
    if Indel.normalized_similarity(left, right) > _MAX_HEADER_SIMILARITY:
        return left.endswith(right) != right.endswith(left) and all(_find_named_columns(names))
    has_title_case = all(name[0].isupper() for name in names) and all(
        "".join(cells).islower() for cells in others
    )
    has_known_name = any(_find_named_columns(names)) and min(map(len, names)) > 3
    has_numeric_column = bool(others) and all(any(map(is_number, cells)) for cells in others)
    return has_known_name or has_numeric_column or (bool(others) and has_title_case)


def _find_named_columns(header: Sequence[str]) -> tuple[list[int], list[int]]:
    """Return the indices of the misspelling columns and of the intended-word columns of `header`.

    Columns are recognized by name: `typo` or `source` for the former, `word` or `target` for the
    latter, and so on. A name that matches both counts as a misspelling column.
    """
    spellings = [index for index, name in enumerate(header) if _SPELLING_COLUMN.match(name)]
    words = [index for index, name in enumerate(header) if _WORD_COLUMN.match(name)]
    return spellings, [index for index in words if index not in spellings]


def _select_columns(name: str, header: Sequence[str], rows: Sequence[list[str]]) -> list[int]:
    """Return [index of the misspelling column, index of the intended-word column] of a table.

    Numeric columns are skipped. Without a header, the first two other columns are used. With more
    than two, a header that does not identify both raises `SpellvecError`.

    Args:
        name: the table's name, for the error message.
        header: the column names; empty if there is no header.
        rows: a sample of the data rows.
    """
    width = len(header) or len(rows[0])
    columns = [
        [cells[i] for cells in rows if cells[i : i + 1] not in ([], [""])] for i in range(width)
    ]
    indices = [index for index, cells in enumerate(columns) if not all(map(is_number, cells))]
    indices = indices if len(indices) > 1 else [0, 1]
    if not header:
        return indices[:2]
    spellings, words = ([i for i in named if i in indices] for named in _find_named_columns(header))
    if len(spellings) == len(words) == 1:
        return spellings + words
    if len(indices) > 2:
        raise SpellvecError(
            f"{name} has the columns {', '.join(map(repr, header[:20]))}. Name one 'spelling' and "
            "one 'word'."
        )
    # In `word, correction` the word is the spelling.
    is_reversed = spellings == indices[1:] or words == indices[:1]
    return indices[::-1] if is_reversed else indices


def normalize_spelling_pairs(
    path: PathName | None, pairs: SpellingPairs, fold: Callable[[str], str], words: Container[str]
) -> list[tuple[str, str]]:
    """Normalize both strings of each pair, and drop duplicate pairs and pairs of equal strings.

    Args:
        path: the file that `pairs` came from, for the error message.
        pairs: (misspelling, intended word).
        fold: the tokenizer's normalization of a word, such as lowercasing.
        words: the vocabulary.

    Raises:
        SpellvecError: the columns appear to be swapped, because the first has more vocabulary
            words than twice the second's, plus two.
    """
    distinct = dict.fromkeys((fold(spelling), fold(word)) for spelling, word in pairs)
    first, second = (sum(pair[side] in words for pair in distinct) for side in (0, 1))
    if first > 2 * second + 2:
        raise SpellvecError(
            f"{path} has {first} known words in its first column, and {second} in its second. Put "
            "the spelling first, and the intended word after it."
        )
    return [(spelling, word) for spelling, word in distinct if spelling != word]


def fingerprint_spelling_pairs(pairs: SpellingPairs) -> dict[str, str]:
    """Return `{"spellings": hex digest of pairs}`, or `{}` if `pairs` is empty.

    A training run stores it with its checkpoints, to detect changed pairs when it is resumed.
    """
    return {"spellings": xxhash.xxh3_64_hexdigest(json.dumps(pairs).encode())} if pairs else {}

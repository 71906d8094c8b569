"""Parallel text as one corpus: each line is a sentence, a separator and its translation."""

import functools
import itertools
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from spellvec.core.settings.base_settings import CorpusReaderOptions
from spellvec.errors import SpellvecError
from spellvec.tabular.frames import FRAME_NAME, get_column_names, select_columns, to_cell
from spellvec.tabular.reader import read_texts
from spellvec.tabular.table import to_text
from spellvec.text.corpus_sources import parse_paths

PAIR_SEPARATOR = "\ue000"
MAX_SENTENCE_WORDS = 120
"""The limit for each side. A pair then fits in the smallest corpus page, and is never split."""
_PAIR_BATCH_SIZE = 4096
_USAGE = "Give two files, the source and then its translation; or, in Python, pairs of texts."


def read_parallel_corpus(source: Any, options: CorpusReaderOptions) -> Iterator[str]:
    """Return the chunks of `source`: two line-aligned files, a two-column frame or text pairs."""
    paths = parse_paths(source)
    if paths is None:
        return _iter_chunks(source if get_column_names(source) is None else _iter_rows(source))
    if len(paths) != 2 or options.paragraphs:
        raise SpellvecError(f"Parallel text requires one sentence per line on each side. {_USAGE}")

    read_side = functools.partial(read_texts, options=options)
    # Trailing blank lines are not counted, since they cannot misalign a pair.
    counts = [
        max((n for n, line in enumerate(read_side(path), 1) if line.strip()), default=0)
        for path in paths
    ]
    if counts[0] != counts[1]:
        raise SpellvecError(
            f"{paths[0]} has {counts[0]:,} lines and {paths[1]} has {counts[1]:,}. Each line of "
            "one must translate the same line of the other."
        )
    return _iter_chunks(itertools.islice(zip(*map(read_side, paths), strict=False), counts[0]))


def _iter_rows(frame: Any) -> Iterator[list[str]]:
    """Yield the [source, translation] rows of a data frame that has exactly two columns."""
    names = get_column_names(frame) or []
    if len(names) != 2:
        raise SpellvecError(
            f"{FRAME_NAME} has {len(names)} columns. Expected 2: the source, then its translation."
        )
    for pair in zip(*select_columns(frame, list(map(str, names))), strict=True):
        yield [to_text(FRAME_NAME, cell) for cell in pair]


def _iter_chunks(pairs: Iterable[Any]) -> Iterator[str]:
    """Yield chunks with a line for each of `pairs`. Skip and warn of empty or overlong sides."""
    skipped_count = 0
    for batch in itertools.batched(pairs, _PAIR_BATCH_SIZE, strict=False):
        lines = []
        for pair in batch:
            if isinstance(pair, tuple | list):
                pair = ["" if (cell := to_cell(side)) is None else cell for side in pair]
            if not isinstance(pair, list) or [type(side) for side in pair] != [str, str]:
                raise SpellvecError(f"{pair!r:.60} is not a pair of texts. {_USAGE}")
            source, target = (side.replace(PAIR_SEPARATOR, " ").split() for side in pair)
            if all(0 < len(side) <= MAX_SENTENCE_WORDS for side in (source, target)):
                lines.append(" ".join([*source, PAIR_SEPARATOR, *target]) + "\n")
        skipped_count += len(batch) - len(lines)
        yield "".join(lines)
    if skipped_count:
        reason = f"a side is empty or has over {MAX_SENTENCE_WORDS} words"
        warnings.warn(f"{skipped_count:,} pairs are left out: {reason}.", stacklevel=2)

"""Word counting in bounded memory, and vocabulary selection."""

import itertools
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from spellvec.core.arrays import Ints, find_kth_largest
from spellvec.errors import SpellvecError
from spellvec.text.corpus_sources import Chunk
from spellvec.text.disk_array import DiskArray
from spellvec.text.token_indexer import LINE_END, TokenIndexer
from spellvec.text.tokenizer import UNKNOWN_TOKEN

MIN_VOCABULARY_SIZE = 5
MAX_COUNTED_WORDS = 10_000_000
"""Above this many distinct words, the rarest are evicted during counting, as in word2vec."""
_MAX_RARE_WORDS = 60_000


def count_words(
    indexer: TokenIndexer, chunks: Iterable[Chunk], out: DiskArray, on_tokens: Callable[[int], None]
) -> tuple[list[str], Ints, Ints]:
    """Append the token ids of `chunks` to `out`, and call `on_tokens` with each block's count.

    Returns:
        For each token id: its word, its count, and the first position in `out` at which the id
        stands for that word. The position is 0 unless the id was reused after an eviction.
    """
    counts: Ints = np.zeros(0, np.int64)
    valid_from: Ints = np.zeros(0, np.int64)
    max_evicted_count = 0
    for token_ids in _drop_empty_lines(indexer.encode_chunks(chunks)):
        out.append(token_ids)
        new_counts = np.bincount(token_ids[token_ids >= 0], minlength=len(counts))
        on_tokens(int(new_counts.sum()))
        new_counts[: len(counts)] += counts
        counts = new_counts
        if len(indexer) > MAX_COUNTED_WORDS:
            threshold = int(find_kth_largest(counts, MAX_COUNTED_WORDS // 2))
            indexer.evict_words(is_evicted := counts <= threshold)
            valid_from = np.pad(valid_from, (0, len(counts) - len(valid_from)))
            valid_from[is_evicted] = out.size
            counts[is_evicted], max_evicted_count = 0, max(threshold, max_evicted_count)
    if max_evicted_count:
        warnings.warn(
            f"The corpus has over {MAX_COUNTED_WORDS:,} distinct words. When that limit was "
            f"reached, counts of {max_evicted_count} or less were reset to zero.",
            stacklevel=2,
        )
    words = indexer.words
    words += [""] * (len(counts) - len(words))
    return words, counts, np.pad(valid_from, (0, len(counts) - len(valid_from)))


def _drop_empty_lines(blocks: Iterable[Ints]) -> Iterator[Ints]:
    """Yield `blocks` of token ids without any `LINE_END` that is first or follows another."""
    after_line_end = True
    for token_ids in blocks:
        is_end = np.concatenate([[after_line_end], token_ids == LINE_END])
        after_line_end = is_end[-1]
        yield token_ids[~(is_end[1:] & is_end[:-1])]


def select_vocabulary(
    partitions: list[tuple[list[str], Ints]], min_count: int, merge_rare: bool
) -> tuple[list[str], Ints, dict[str, int]]:
    """Sum the (words, counts) of all `partitions`, and keep the words that reach `min_count`.

    With `merge_rare`, `UNKNOWN_TOKEN` is added with the total count of the other words.

    Returns:
        The vocabulary by descending count, its counts, and the counts of up to `_MAX_RARE_WORDS`
        words below `min_count`.
    """
    totals: Counter[str] = Counter()
    for words, counts in partitions:
        totals.update(dict(zip(words, counts.tolist(), strict=True)))
    kept = Counter({word: count for word, count in totals.items() if count >= min_count})
    if len(kept) < MIN_VOCABULARY_SIZE:
        raise SpellvecError(
            f"Too few words to train on: the corpus has {totals.total():,} tokens, and {len(kept)} "
            f"distinct words occur at least {min_count} times; {MIN_VOCABULARY_SIZE} are required. "
            "Give more text, or lower `min_count`."
        )
    if merge_rare:
        kept[UNKNOWN_TOKEN] += totals.total() - kept.total()
    rare = (item for item in totals.items() if 0 < item[1] < min_count)
    vocabulary, kept_counts = zip(*kept.most_common(), strict=True)
    return list(vocabulary), np.array(kept_counts), dict(itertools.islice(rare, _MAX_RARE_WORDS))

"""Lexical features of texts for search: words, their character n-grams, and codes."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence

import numpy as np
import numpy.typing as npt
from scipy import sparse

from spellvec.core.arrays import Floats, Ints, compute_offsets
from spellvec.search.lexicon import Lexicon
from spellvec.search.number_forms import get_possible_values, is_number, normalize_number
from spellvec.search.tokenization import (
    CELL_SEPARATOR,
    QUALIFIER_END,
    QUALIFIER_START,
    SYMBOL,
    TOKENIZER,
    rewrite_for_tokenizer,
)
from spellvec.text.sparse_features import (
    Hashes,
    TokenizedTexts,
    build_count_matrix,
    combine_hashes,
    find_hash_indices,
    hash_ngrams,
    hash_strings,
    tokenize_texts,
)
from spellvec.text.token_indexer import Mask

_NGRAM_SIZES = (2, 3)
MAX_CODE_TOKENS = 4
MAX_CODE_LETTERS = 6
_MIN_LONG_NAME_LETTERS = 8
"""Shorter runs of letters are often parts of a code that is written without separators."""
_MAX_WORD_COUNT = 60_000
"""Within the range of float16."""
_TEXT_BATCH_SIZE = 1 << 17
_STRING_BATCH_SIZE = 1 << 16
QUALIFIER_WEIGHT = 0.6
"""The weight of a word that occurs only in a text's qualifier. Other words have 1."""


@dataclasses.dataclass(frozen=True)
class HashedFeatures:
    """A sparse feature matrix whose column j is the feature with the hash `hashes[j]` (sorted)."""

    hashes: Hashes
    matrix: sparse.csr_array
    document_frequencies: Ints
    """(features,): the number of texts that contain each feature."""

    def get_document_frequencies(self, hashes: Hashes) -> Ints:
        """Return how many texts contain the feature of each of `hashes`; 0 for an unknown hash."""
        if not len(self.hashes) or not len(hashes):
            return np.zeros(len(hashes), np.int64)
        indices = find_hash_indices(self.hashes, hashes)
        return np.where(indices >= 0, self.document_frequencies[indices], 0)

    def align_columns(self, matrix: sparse.csr_array, hashes: Hashes) -> sparse.csr_array:
        """Remap `matrix`, whose column j is the feature `hashes[j]`, to the columns of `self`.

        The result is (rows of `matrix`, `len(self.hashes)`). Features not in `self` are dropped.
        """
        columns = find_hash_indices(self.hashes, hashes)[matrix.indices]
        is_known, index_dtype = columns >= 0, self.matrix.indices.dtype
        entries = matrix.data[is_known], columns[is_known].astype(index_dtype)
        offsets = compute_offsets(is_known)[matrix.indptr].astype(index_dtype)
        return sparse.csr_array((*entries, offsets), shape=(matrix.shape[0], len(self.hashes)))


@dataclasses.dataclass(frozen=True)
class TextTerms:
    """The lexical features of a list of texts.

    N-grams are stored per distinct word and not per text, which takes a tenth of the memory.
    """

    words: HashedFeatures
    """(texts, words): 1, or less for a word that is only in a qualifier or a minor column."""
    vocabulary: list[str]
    """The normalized word of each column of `words`."""
    word_counts: npt.NDArray[np.float16]
    """For each entry of `words.matrix.data`, the word's count, weighted by table column."""
    ngrams: HashedFeatures
    """(words, n-grams): counts."""
    codes: HashedFeatures
    """(texts, codes): 1 where the text contains the code."""
    code_lengths: Floats
    """(codes,): the length of each code in characters."""
    is_name: Mask
    """(words,): whether the word is neither a number, a symbol nor a common word."""
    is_long_name: Mask
    """(words,): whether the word is a name of at least 8 letters."""
    name_bits: Hashes
    """For each text, a 64-bit Bloom filter of its long names."""
    sequence_hashes: Hashes
    """For each text, the hash of its normalized tokens in order; 0 if it has none."""
    required_bits: Hashes
    """For each text, a 64-bit Bloom filter of its numbers, signs and currencies."""
    provided_bits: Hashes
    """`required_bits`, plus alternative parses of the numbers: `10 000` also provides 10000."""

    def __len__(self) -> int:
        """Return the number of texts."""
        return int(self.words.matrix.shape[0])


def extract_terms(
    texts: Sequence[str], lexicon: Lexicon, column_weights: Sequence[float] = ()
) -> TextTerms:
    """Tokenize `texts`, and extract their word, character n-gram and code features, without IDF.

    Args:
        lexicon: distinguishes ordinary words from names and parts of codes.
        column_weights: if given, each text is one cell per weight, joined by `CELL_SEPARATOR`.
    """
    if column_weights:
        texts = [cell for text in texts for cell in text.split(CELL_SEPARATOR)]
    tokens, in_qualifier = _extract_qualifiers(_tokenize_in_batches(texts))
    cell_lengths = np.diff(tokens.offsets)
    tokens = dataclasses.replace(tokens, offsets=tokens.offsets[:: len(column_weights) or 1])
    normalized = list(map(normalize_number, tokens.words))
    hashes = _hash_in_batches(normalized)
    words, first_indices = _count_features(hashes, tokens.token_ids, tokens.offsets)
    counts = words.matrix.data
    presence: Floats | float = 1
    if (is_weighted := len(set(column_weights)) > 1) or in_qualifier.any():
        columns = words.hashes.searchsorted(hashes).astype(np.int32)[tokens.token_ids]
        weights = np.array(column_weights or [1], np.float32)
        weights = np.resize(weights, len(cell_lengths)).repeat(cell_lengths)
        if is_weighted:
            counts = _weight_words(words.matrix, columns, tokens.offsets, weights, add=True)
        weights /= max(column_weights, default=1)
        # A number is an identifier even in a qualifier.
        is_numeric = _to_mask(map(is_number, normalized))[tokens.token_ids]
        weights[in_qualifier & ~is_numeric] *= QUALIFIER_WEIGHT
        presence = _weight_words(words.matrix, columns, tokens.offsets, weights, add=False)
    word_counts = np.minimum(counts, _MAX_WORD_COUNT).astype(np.float16)
    words.matrix.data[:] = presence
    column_words = [normalized[index] for index in first_indices.tolist()]
    is_value = _to_mask(
        not w.isalpha() and (is_number(w) or bool(SYMBOL.fullmatch(w))) for w in column_words
    )
    is_name = ~is_value & ~_to_mask(map(lexicon.common.__contains__, column_words))
    is_long_name = is_name & _to_mask(len(word) >= _MIN_LONG_NAME_LETTERS for word in column_words)
    codes, code_lengths, is_numeric_code = _extract_codes(tokens, normalized, lexicon)
    required_bits = compute_bloom_filters(words, is_value)
    return TextTerms(
        words,
        column_words,
        word_counts,
        _count_ngrams(column_words, words.document_frequencies),
        codes,
        code_lengths,
        is_name,
        is_long_name,
        compute_bloom_filters(words, is_long_name),
        _hash_sequences(hashes[tokens.token_ids], tokens.offsets),
        required_bits,
        required_bits | compute_bloom_filters(codes, is_numeric_code),
    )


def _weight_words(
    counts: sparse.csr_array, columns: Ints, offsets: Ints, token_weights: Floats, *, add: bool
) -> Floats:
    """Return, for each entry of `counts.data`, the maximum or with `add` the sum of its weights.

    Args:
        counts: (texts, words), the word counts, with sorted indices.
        columns: (tokens,), the word of each token. Text i has `offsets[i] : offsets[i + 1]`.
        token_weights: (tokens,).
    """
    text_indices = np.arange(len(offsets) - 1).repeat(np.diff(offsets))
    order = (text_indices * counts.shape[1] + columns).argsort(kind="stable")
    entry_offsets = compute_offsets(counts.data.astype(np.int64))
    return reduce_segments(np.add if add else np.maximum, token_weights[order], entry_offsets)


def hash_token_lists(token_lists: list[list[str]]) -> Hashes:
    """Return the `TextTerms.sequence_hashes` of texts that have these normalized tokens."""
    hashes = hash_strings(list(itertools.chain.from_iterable(token_lists)))
    return _hash_sequences(hashes, compute_offsets(list(map(len, token_lists))))


def compute_bloom_filters(features: HashedFeatures, is_included: Mask) -> Hashes:
    """Return a 64-bit Bloom filter for each text (row of `features`), as a (texts,) array.

    Each feature of the text sets two bits, if it is selected by the column mask `is_included`.
    """
    if not is_included.any():
        return np.zeros(features.matrix.shape[0], np.uint64)
    hashes, matrix, one = features.hashes, features.matrix, np.uint64(1)
    bits = ((one << (hashes & 63)) | (one << (hashes >> 58))) * is_included
    return reduce_segments(np.bitwise_or, bits[matrix.indices], matrix.indptr)


def reduce_segments[Scalar: np.generic](
    reduction: np.ufunc, values: npt.NDArray[Scalar], offsets: Ints
) -> npt.NDArray[Scalar]:
    """Reduce each segment `values[offsets[i] : offsets[i + 1]]` to a scalar, as (segments,).

    Args:
        reduction: a binary ufunc, such as `np.add` for sums. An empty segment gives 0.
        values: a 1-D array.
        offsets: (segments + 1,), ascending, with `offsets[-1] == len(values)`.
    """
    reduced = np.zeros(len(offsets) - 1, values.dtype)
    is_filled = offsets[1:] > offsets[:-1]
    reduced[is_filled] = reduction.reduceat(values, offsets[:-1][is_filled])
    return reduced


def _extract_qualifiers(
    tokens: TokenizedTexts,
) -> tuple[TokenizedTexts, Mask]:
    """Remove the qualifier markers `(` and `)` from `tokens`.

    Return the remaining tokens, and a mask over them that is True for those inside a qualifier,
    such as `illinois` in `Springfield (Illinois)`.
    """
    if QUALIFIER_START not in tokens.words and QUALIFIER_END not in tokens.words:
        return tokens, np.zeros(len(tokens.token_ids), np.bool_)
    words = np.array(tokens.words, object)
    is_start = (words == QUALIFIER_START)[tokens.token_ids]
    is_marker = is_start | (words == QUALIFIER_END)[tokens.token_ids]
    is_boundary = np.append(is_marker, False)
    is_boundary[tokens.offsets] = True
    in_qualifier = is_start[is_boundary[:-1]][is_boundary[:-1].cumsum() - 1]
    is_kept = ~is_marker
    offsets = compute_offsets(is_kept)[tokens.offsets]
    return TokenizedTexts(tokens.words, tokens.token_ids[is_kept], offsets), in_qualifier[is_kept]


def _hash_sequences(token_hashes: Hashes, offsets: Ints) -> Hashes:
    """Return an order-sensitive hash of each text's token sequence; 0 for an empty text.

    Text i has the tokens `token_hashes[offsets[i] : offsets[i + 1]]`.
    """
    positions = np.arange(len(token_hashes)) - offsets[:-1].repeat(np.diff(offsets))
    return reduce_segments(
        np.add, combine_hashes(token_hashes, positions.astype(np.uint64)), offsets
    )


def _tokenize_in_batches(texts: Sequence[str]) -> TokenizedTexts:
    """Normalize and tokenize `texts` with the search tokenizer, in batches to limit memory.

    Each batch has its own token ids, so a word may occur several times in the result's `words`.
    """
    words: list[str] = []
    token_ids, lengths = [], []
    for batch in _split_into_batches(len(texts), _TEXT_BATCH_SIZE):
        rewritten = [rewrite_for_tokenizer(text) for text in texts[batch]]
        tokens = tokenize_texts(rewritten, TOKENIZER)
        token_ids.append(tokens.token_ids + len(words))
        lengths.append(np.diff(tokens.offsets))
        words += tokens.words
    offsets = compute_offsets(np.concatenate(lengths))
    return TokenizedTexts(words, np.concatenate(token_ids), offsets)


def _to_mask(flags: Iterable[bool]) -> Mask:
    """Collect `flags` into a 1-D Boolean array."""
    return np.fromiter(flags, np.bool_)


def _split_into_batches(count: int, batch_size: int = _STRING_BATCH_SIZE) -> list[slice]:
    """Return consecutive slices of `batch_size` that cover `count` items.

    There is always at least one slice, possibly empty, so per-batch results can be concatenated.
    """
    return [slice(start, start + batch_size) for start in range(0, count + 1, batch_size)]


def _hash_in_batches(strings: Sequence[str]) -> Hashes:
    """Return a 64-bit hash of each of `strings`, computed in batches to limit memory."""
    batches = _split_into_batches(len(strings))
    return np.concatenate([hash_strings(strings[batch]) for batch in batches])


def _count_features(hashes: Hashes, indices: Ints, offsets: Ints) -> tuple[HashedFeatures, Ints]:
    """Build the (texts, distinct hashes) matrix of how often each text has each feature.

    Text i has the features `hashes[indices[offsets[i] : offsets[i + 1]]]`. Also return, for each
    column, the index of the first occurrence of its hash in `hashes`.
    """
    distinct, first_indices, columns = np.unique(hashes, return_index=True, return_inverse=True)
    matrix = build_count_matrix(columns.astype(np.int32)[indices], offsets, len(distinct))
    frequencies = np.bincount(matrix.indices, minlength=len(distinct))
    return HashedFeatures(distinct, matrix, frequencies), first_indices


def _count_ngrams(words: list[str], word_frequencies: Ints) -> HashedFeatures:
    """Build the (words, n-grams) count matrix of the character bigrams and trigrams of `words`.

    An n-gram's document frequency is estimated as the sum of `word_frequencies`, the words'
    document frequencies, over the words that contain it.
    """
    batches = []
    for batch in _split_into_batches(len(words)):
        hashes, offsets = hash_ngrams(words[batch], *_NGRAM_SIZES)
        distinct, columns = np.unique(hashes, return_inverse=True)
        batches.append((distinct, columns.astype(np.int32), offsets))
    if len(batches) == 1:
        hashes = distinct
        matrix = build_count_matrix(columns, offsets, len(hashes))
    else:
        hashes = np.unique(np.concatenate([distinct for distinct, _, _ in batches]))
        counts = (
            build_count_matrix(find_hash_indices(hashes, distinct)[columns], offsets, len(hashes))
            for distinct, columns, offsets in batches
        )
        matrix = sparse.vstack(list(counts), format="csr")
    weights = word_frequencies.repeat(np.diff(matrix.indptr))
    frequencies = np.bincount(matrix.indices, weights, len(hashes))
    return HashedFeatures(hashes, matrix, frequencies.astype(np.int64))


def _extract_codes(
    tokens: TokenizedTexts, normalized_words: list[str], lexicon: Lexicon
) -> tuple[HashedFeatures, Floats, Mask]:
    """Extract each text's codes: alphanumeric identifiers, regardless of how they are spaced.

    A code concatenates 1 to 4 adjacent tokens that are numbers or short non-words, with at least
    one number. `WH-1000XM4` has 1000, 4, wh1000, 1000xm, xm4, wh1000xm, 1000xm4 and wh1000xm4.

    Args:
        normalized_words: the normalized form of each of `tokens.words`.

    Returns:
        The binary (texts, codes) features, each code's length, and whether it has no letters.
    """
    is_numeric = _to_mask(map(is_number, normalized_words))
    if not is_numeric.any():
        empty = sparse.csr_array((len(tokens.offsets) - 1, 0), dtype=np.float32)
        no_codes = HashedFeatures(np.empty(0, np.uint64), empty, np.empty(0, np.int64))
        return no_codes, np.empty(0, np.float32), np.empty(0, np.bool_)
    values = [get_possible_values(word) if "." in word else (word,) for word in normalized_words]
    words = np.array([word_values[0] for word_values in values], object)
    written_words = np.array(tokens.words, object)
    word_lengths = np.fromiter(map(len, words), np.int32, len(words))
    is_ordinary = _to_mask(map(lexicon.ordinary.__contains__, normalized_words))
    may_join = is_numeric | ((word_lengths <= MAX_CODE_LETTERS) & ~is_ordinary)

    token_ids = tokens.token_ids
    joins_next = may_join[token_ids]
    joins_next[:-1] &= may_join[token_ids[1:]]
    joins_next[tokens.offsets[tokens.offsets > 0] - 1] = False

    starts = np.flatnonzero(may_join[token_ids])
    has_number = np.zeros(len(starts), np.bool_)
    code_starts, hashes, lengths, numeric_flags = [], [], [], []
    for last in range(MAX_CODE_TOKENS):
        has_number |= is_numeric[token_ids[starts + last]]
        code_starts.append(starts[has_number])
        for batch in _split_into_batches(len(code_starts[-1])):
            ngrams = token_ids[code_starts[-1][batch, None] + np.arange(last + 1)]
            parts = words[ngrams]
            # After another number, leading zeros are digits of the code: `10 050` is 10050.
            continues_number = is_numeric[ngrams[:, :-1]]
            parts[:, 1:][continues_number] = written_words[ngrams[:, 1:][continues_number]]
            joined = parts.sum(axis=1).tolist()
            hashes.append(hash_strings(joined))
            lengths.append(np.fromiter(map(len, joined), np.float32, len(joined)))
            numeric_flags.append(is_numeric[ngrams].all(axis=1))
        continues = joins_next[starts + last]
        starts, has_number = starts[continues], has_number[continues]
        if not len(starts):
            break
    is_ambiguous = _to_mask(len(word_values) > 1 for word_values in values)
    if is_ambiguous.any():
        code_starts.append(np.flatnonzero(is_ambiguous[token_ids]))
        second_values = [values[token_id][1] for token_id in token_ids[code_starts[-1]].tolist()]
        hashes.append(_hash_in_batches(second_values))
        lengths.append(np.fromiter(map(len, second_values), np.float32))
        numeric_flags.append(np.ones(len(second_values), np.bool_))
    starts = np.concatenate(code_starts)
    order = starts.argsort(kind="stable")
    offsets = starts[order].searchsorted(tokens.offsets)
    codes, indices = _count_features(np.concatenate(hashes), order, offsets)
    codes.matrix.data[:] = 1
    return codes, np.concatenate(lengths)[indices], np.concatenate(numeric_flags)[indices]

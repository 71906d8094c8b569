"""A symmetric-deletion (SymSpell-style) hash index from a string to similarly spelled words.

A skeleton is a normalized spelling. A string has two: the plain skeleton is its letters without
accents, hyphens, apostrophes and doubled letters; the merged skeleton also maps frequently confused
letters to one class. A key is the first seven letters of a skeleton after up to two deletions, so
`recieve` and `receive` share the key `receve`. The index builds quickly, so it is never saved.
"""

import itertools

import numpy as np
import numpy.typing as npt

from spellvec.core.arrays import Ints, concatenate_ranges
from spellvec.spelling.edit_model import BAND_RADIUS, MAX_ALIGNED_LENGTH, EditModel
from spellvec.spelling.letters import BOUNDARY, LETTERS_BY_DIGIT, EncodedStrings
from spellvec.spelling.sound_keys import SoundHashes

NO_SOUND = 1
"""The sound hash of a word that is not indexed by its sound."""
MAX_CANDIDATES = 16
MAX_INDEXED_WORDS = 160_000
"""Less frequent words are never candidates, which bounds time and memory."""
# A rare word is only the best correction of a very similar string, so it needs fewer keys.
_MAX_TWO_DELETION_WORDS = 20_000
_MAX_TWO_SKELETON_WORDS = 60_000
_WORD_BATCH_SIZE = 5000
_MAX_WORDS_PER_KEY = 12
_KEY_LENGTH = 7
_MULTIPLIERS = (0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D, 0x27D4EB2F, 0x165667B1, 0xD3A2646D, 0xFD7046C5)
_MERGED_ID_OFFSET = 1 << 16
# A hit is one int64: from the high bits, string index, approximate cost in 1/4 nats, word index.
_COST_SHIFT = 20
_STRING_SHIFT = 40
_DIFFERENCE_COST = 4 << _COST_SHIFT
_COST_MARGIN = 32 << _COST_SHIFT
_LETTER_BUCKETS = 64
Hashes = npt.NDArray[np.uint32]
Signatures = npt.NDArray[np.uint64]

_DELETIONS = [
    positions
    for count in range(3)
    for positions in itertools.combinations(range(_KEY_LENGTH + 1), count)
    if positions[:1] != (_KEY_LENGTH,)
]
"""The deletion patterns: for each key of a skeleton, the positions that it omits."""
_ONE_DELETION_KEYS = 1 + _KEY_LENGTH
"""The number of leading patterns that delete at most one letter."""
_POSITIONS = np.arange(_KEY_LENGTH + 2)[:, None]
_MIN_LENGTHS = np.array([[max([(1, 2, 5)[len(d)], *(i + 1 for i in d)])] for d in _DELETIONS])
"""(patterns, 1) minimum skeleton length to which each pattern applies."""


def _build_key_multipliers() -> Hashes:
    """Build the (deletion patterns, 9) uint32 matrix that hashes a string's index keys.

    An index key is a string's first seven letters after deleting up to two. The dot product of a
    row with the first nine letter ids is the hash of one key; omitted positions hold 0.
    """
    multipliers = np.zeros((len(_DELETIONS), len(_POSITIONS)), np.uint32)
    for row, deleted in zip(multipliers, _DELETIONS, strict=True):
        row[[i for i in range(len(row)) if i not in deleted][:_KEY_LENGTH]] = _MULTIPLIERS
    return multipliers


def _build_signature_bits() -> Signatures:
    """Build the (64 × 64,) uint64 lookup from two adjacent letters to their Bloom filter bits.

    Entry (first % 64) × 64 + second % 64 has one bit set for the unordered letter pair and one for
    the second letter. A string's signature is the OR of these entries, so the Hamming distance of
    two signatures estimates how much the spellings differ.
    """
    first, second = np.indices((_LETTER_BUCKETS, _LETTER_BUCKETS), np.uint64)
    pair = ((first**3 + first**2 + second**3 + second**2) * _MULTIPLIERS[0] >> 16) % 40
    return ((np.uint64(1) << 40 + second % 24) | (np.uint64(1) << pair)).ravel()


_KEY_MULTIPLIERS = _build_key_multipliers()
_SIGNATURE_BITS = _build_signature_bits()


class CandidateIndex:
    """A hash table from keys (spellings with up to two letters deleted) to vocabulary words."""

    def __init__(
        self,
        edit_model: EditModel,
        words: EncodedStrings,
        log_frequencies: npt.NDArray[np.float64],
        sounds: SoundHashes | None,
    ) -> None:
        """Build the hash table, with at most the 12 most frequent words under each key.

        Args:
            edit_model: supplies the alphabet and the classes of frequently confused letters.
            words: the vocabulary, most frequent first. Words with a digit are not indexed.
            log_frequencies: (words,) natural logarithms of the relative frequencies.
            sounds: (words, 2) hashes of phonetic keys, which are further keys of the table.
        """
        self._skeleton_lookup = _build_skeleton_lookup(edit_model)
        self._lengths = words.lengths
        self._priors = np.rint(-4 * log_frequencies).astype(np.int64) << _COST_SHIFT
        self._priors += np.arange(len(log_frequencies))
        self._signatures = np.empty(len(log_frequencies), np.uint64)
        is_digit = edit_model.alphabet.is_digit(words.letter_ids)
        has_digit = np.logical_or.reduceat(is_digit, words.starts)
        is_indexed = ~has_digit & (words.lengths <= MAX_ALIGNED_LENGTH)
        entries = self._build_entries(words, is_indexed)
        if sounds is not None:
            self._sounds = sounds.T.copy()
            rows = np.flatnonzero(is_indexed & (sounds[:, 0] != NO_SOUND))
            sound_entries = sounds[rows].T.astype(np.uint64) << 32 | rows.view(np.uint64)
            entries = np.concatenate([entries, *sound_entries])
        entries.sort()
        halves = entries.view(np.uint32).reshape(-1, 2).T
        word_indices, hashes = halves if np.little_endian else halves[::-1]
        is_kept, limit = np.ones(len(entries), bool), _MAX_WORDS_PER_KEY
        np.not_equal(hashes[limit:], hashes[:-limit], out=is_kept[limit:])
        self._word_indices, self._hashes = word_indices[is_kept], hashes[is_kept]
        self._shift = 32 - max(len(self._hashes).bit_length() - 2, 1)
        buckets = np.right_shift(self._hashes, self._shift, out=entries[: len(self._hashes)])
        self._bucket_sizes = np.bincount(buckets.view(np.int64), minlength=1 << 32 - self._shift)
        self._bucket_starts = self._bucket_sizes.cumsum() - self._bucket_sizes

    def find_candidates(
        self, typed: EncodedStrings, sounds: SoundHashes | None
    ) -> tuple[Ints, Ints, Ints]:
        """Find up to 16 indexed words that are spelled similarly to each `typed` string.

        A candidate shares an index key (a normalized prefix with up to two letters deleted) with
        its string, and differs in length by at most 3. Candidates are ranked by an approximate
        cost, from word frequency and letter overlap; those 8 nats behind the best are dropped.
        The strings' (strings, 2) `sounds` are keys too, and a match reduces the cost.

        Returns:
            Three (candidates,) arrays: the index of the string in `typed`, the candidate's rank
            for that string (0 is best), and its index among the indexed words.
        """
        signatures, rows, keys = self._hash_keys(typed, skeleton_count=2, key_count=len(_DELETIONS))
        if sounds is not None:
            rows = np.concatenate([rows, np.arange(sounds.size) >> 1])
            keys = np.concatenate([keys, sounds.ravel()])
        buckets = (keys >> self._shift).astype(np.intp)
        sizes = self._bucket_sizes[buckets]
        entries = concatenate_ranges(self._bucket_starts[buckets], sizes)
        matches = (self._hashes[entries] == keys.repeat(sizes)).nonzero()[0]
        rows, words = rows.repeat(sizes)[matches], self._word_indices[entries[matches]].astype(int)

        length_deltas = abs(self._lengths[words] - typed.lengths[rows])
        differences = length_deltas + np.bitwise_count(self._signatures[words] ^ signatures[rows])
        hits = (rows << _STRING_SHIFT) + differences * _DIFFERENCE_COST + self._priors[words]
        is_in_band = length_deltas <= BAND_RADIUS
        best_hits = np.full(len(signatures), np.iinfo(np.int64).max)
        np.minimum.at(best_hits, rows[is_in_band], hits[is_in_band])
        if sounds is not None:
            similar = (self._sounds[1][words] == sounds[:, 1][rows]).nonzero()[0]
            is_homophone = self._sounds[0][words[similar]] == sounds[rows[similar], 0]
            bonuses = np.where(is_homophone, differences[similar], differences[similar] // 4)
            hits[similar] -= bonuses * _DIFFERENCE_COST
        hits = np.sort(hits[is_in_band & (hits - best_hits[rows] < _COST_MARGIN)])
        hits = np.concatenate([hits[:1], hits[1:][hits[1:] != hits[:-1]]])
        rows = hits >> _STRING_SHIFT
        ranks = np.arange(len(rows)) - rows.searchsorted(rows)
        top = (ranks < MAX_CANDIDATES).nonzero()[0]
        return rows[top], ranks[top], hits[top] & (1 << _COST_SHIFT) - 1

    def _build_entries(
        self, words: EncodedStrings, is_indexed: npt.NDArray[np.bool_]
    ) -> npt.NDArray[np.uint64]:
        """Return the unsorted hash table entries, `key_hash << 32 | word_index`, of `words`.

        There is one entry for each key (a normalized prefix with up to two letters deleted) of
        each word that the (words,) mask `is_indexed` selects. Less frequent words, which come
        later, get fewer keys. As a side effect, fill `_signatures`, the words' letter bitmasks.
        """
        capacity = len(_DELETIONS) * _MAX_TWO_DELETION_WORDS
        entries, count = np.empty(capacity + 2 * _ONE_DELETION_KEYS * len(is_indexed), np.uint64), 0
        for start in range(0, len(is_indexed), _WORD_BATCH_SIZE):
            stop = start + _WORD_BATCH_SIZE
            self._signatures[start:stop], rows, keys = self._hash_keys(
                words.slice_strings(start, stop),
                2 if start < _MAX_TWO_SKELETON_WORDS else 1,
                len(_DELETIONS) if start < _MAX_TWO_DELETION_WORDS else _ONE_DELETION_KEYS,
            )
            rows = rows + start
            batch = (keys.astype(np.uint64) << 32 | rows.view(np.uint64))[is_indexed[rows]]
            entries[count : count + len(batch)] = batch
            count += len(batch)
        return entries[:count]

    def _hash_keys(
        self, strings: EncodedStrings, skeleton_count: int, key_count: int
    ) -> tuple[Signatures, Ints, Hashes]:
        """Hash the index keys of `strings`, and compute their letter signatures.

        A skeleton is a string without accents, hyphens, apostrophes and doubled letters. A key is
        the first seven letters of a skeleton after up to two deletions.

        Args:
            strings: the strings, as letter ids.
            skeleton_count: 1, or 2 to add a skeleton in which frequently confused letters are
                merged. That skeleton only gets keys with at most one deletion.
            key_count: how many deletion patterns to apply, those with the fewest deletions first.

        Returns:
            The (strings,) 64-bit masks of each string's letters and adjacent letter pairs; then,
            for each key, the (keys,) index of its string and its (keys,) uint32 hash.
        """
        count = len(strings.lengths)
        letter_ids = self._skeleton_lookup[:skeleton_count].take(strings.letter_ids, axis=1)
        letter_ids[1:, 0] = -1  # the two rows share one boundary when flattened
        letter_ids = letter_ids[letter_ids >= 0]
        is_kept = letter_ids == BOUNDARY
        is_kept[1:] |= letter_ids[1:] != letter_ids[:-1]
        skeletons = EncodedStrings.from_letter_ids(letter_ids[is_kept].view(np.uint32))
        is_valid = _MIN_LENGTHS[:key_count] <= skeletons.lengths
        is_valid[_ONE_DELETION_KEYS:, count:] = False
        prefixes = skeletons.to_columns(1, len(_POSITIONS) + 1) * (skeletons.lengths > _POSITIONS)
        hashes = np.einsum("kp,ps->ks", _KEY_MULTIPLIERS[:key_count], prefixes)[is_valid]
        buckets = skeletons.letter_ids % _LETTER_BUCKETS
        bits = _SIGNATURE_BITS.take(buckets[:-1] * _LETTER_BUCKETS + buckets[1:])
        signatures = np.bitwise_or.reduceat(bits, skeletons.starts)[:count]
        return signatures, is_valid.reshape(-1, count).nonzero()[1], hashes


def _build_skeleton_lookup(edit_model: EditModel) -> npt.NDArray[np.int32]:
    """Build the (2, 65536) lookup from a letter id to its id in a skeleton (normalized spelling).

    Row 0, the plain skeleton, drops accents, hyphens and apostrophes (marked -1), and maps digits
    to the letters that they resemble. Row 1, the merged skeleton, also maps each letter to its
    class of frequently confused letters in `edit_model`, offset so that the rows share no letter.
    """
    alphabet, classes = edit_model.alphabet, edit_model.letter_classes
    plain = np.arange(_MERGED_ID_OFFSET, dtype=np.int32)
    plain[: len(classes)][classes < 0] = -1
    for digit, letters in LETTERS_BY_DIGIT.items():
        plain[alphabet.get_letter_ids(digit)] = alphabet.get_letter_ids(letters + digit)[0]
    merged = np.where(plain > BOUNDARY, plain + _MERGED_ID_OFFSET, plain)
    letter_ids = np.flatnonzero(plain[: alphabet.unknown_id] > BOUNDARY)
    merged[letter_ids] = classes[plain[letter_ids]] + _MERGED_ID_OFFSET
    return np.stack([plain, merged])

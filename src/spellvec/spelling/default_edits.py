"""The prior edit model: hand-set rates of typing, phonetic and OCR errors for any alphabet."""

from collections.abc import Sequence

import numpy as np

from spellvec.spelling.edit_learning import SAMPLED_WORDS, build_edit_model, count_letter_trigrams
from spellvec.spelling.edit_model import DELETE, FIRST_REPLACEMENT, KEEP, SWAP, EditModel
from spellvec.spelling.letters import BOUNDARY, HOMOGLYPHS, LETTERS_BY_DIGIT, EditAlphabet

_PHONETIC_GROUPS = "ckq csz xs dt bp fv vw gj mn iy дт бп вф гк жш зс"
_OCR_GROUPS = "ilt ft fl ij ir rt ceo nu mn hb hn uv vy as gq fs инп шщц"
# OCR splits a narrow letter off a wide one: `m` becomes `rn`.
_WIDE_LETTERS = "mnuh"
_NARROW_LETTERS = "irl"
_MIN_LETTER_PROBABILITY = 1e-4


def build_default_edit_model(words: Sequence[str]) -> EditModel:
    """Build an untrained edit model, with hand-set rates of typing, phonetic and OCR errors.

    An edit model gives the probability that a letter of a misspelled word is kept, deleted,
    transposed, replaced or followed by an insertion, given the letters on either side.

    Args:
        words: the vocabulary, most frequent first. It sets the alphabet and letter frequencies.
    """
    alphabet = EditAlphabet.from_words(words[:SAMPLED_WORDS])
    vowels, accents, joiners, digits = alphabet.get_category_masks()
    size, get_ids = alphabet.unknown_id + 1, alphabet.get_letter_ids
    counts = count_letter_trigrams(alphabet, words).sum(axis=(0, 2))
    weights = np.sqrt(counts) * np.select([accents, joiners, digits], [0.3, 0.1, 0], 1)
    weights[[BOUNDARY, alphabet.unknown_id]] = 0
    letter_probabilities = weights / max(weights.sum(), 1) + _MIN_LETTER_PROBABILITY
    vowel_probabilities = weights * vowels / max(weights[vowels].sum(), 1)

    rates = np.zeros((size, FIRST_REPLACEMENT + 2 * size))  # (letter, operation)
    replace, insert = np.split(rates[:, FIRST_REPLACEMENT:], 2, axis=1)
    rates[:, KEEP] = np.where(accents | joiners, 0.6, 0.9)
    rates[:, DELETE] = np.select([accents | joiners, vowels], [0.25, 0.033], 0.014)
    rates[:, SWAP] = 0.016
    replace[:] = 0.025 * letter_probabilities
    replace[vowels] = 0.02 * letter_probabilities + 0.03 * vowel_probabilities
    replace[np.ix_(accents, accents)] += 0.02
    replace[np.ix_(joiners, joiners)] += 0.02
    for group in map(get_ids, f"{_PHONETIC_GROUPS} {_OCR_GROUPS} {HOMOGLYPHS}".split()):
        replace[np.ix_(group, group)] += 0.015
    for digit, letters in LETTERS_BY_DIGIT.items():
        replace[get_ids(letters), get_ids(digit)] = 0.01
    replace[np.diag_indices(size)] = 0
    insert[:] = 0.009 * letter_probabilities + 0.012 * vowel_probabilities
    insert[np.ix_(vowels, accents)] += 0.002
    insert[np.diag_indices(size)] += np.where(vowels, 0.003, 0.025)
    insert[:, digits] *= 0.01
    insert[BOUNDARY] *= 0.15
    rates[BOUNDARY, : FIRST_REPLACEMENT + size] = 0
    replace[:, BOUNDARY] = insert[:, BOUNDARY] = 0

    # The first letter has the lowest error rate, then the last. A double letter often loses one.
    left, right = np.tile(rates, (size, 1, 1)), np.ones((size, *rates.shape))
    left[BOUNDARY, :, DELETE:FIRST_REPLACEMENT] *= 0.25
    left[BOUNDARY, :, FIRST_REPLACEMENT : FIRST_REPLACEMENT + size] *= 0.3
    left[np.arange(size), np.arange(size), DELETE] = 0.17
    right[:, BOUNDARY, DELETE:] = 0.3
    doubled = np.arange(size)[:, None]
    left[doubled, doubled, FIRST_REPLACEMENT + np.flatnonzero(digits)] *= 30  # `g00d`
    narrow_insertions = FIRST_REPLACEMENT + size + np.array(get_ids(_NARROW_LETTERS), int)
    ocr_splits = np.ix_(range(size), get_ids(_WIDE_LETTERS), narrow_insertions)
    left[ocr_splits] *= 4
    right[ocr_splits] *= 4
    return build_edit_model(alphabet, left, right, words)

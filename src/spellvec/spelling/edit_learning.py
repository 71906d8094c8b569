"""Training of the edit model from (misspelling, intended word) pairs, by Viterbi EM."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from spellvec.core.arrays import Ints
from spellvec.spelling.edit_model import (
    BAND_RADIUS,
    COST_UNITS_PER_NAT,
    DELETE,
    FIRST_REPLACEMENT,
    KEEP,
    MAX_ALIGNED_LENGTH,
    SWAP,
    UNREACHABLE_COST,
    EditModel,
)
from spellvec.spelling.letters import BOUNDARY, DIGITS, EditAlphabet, EncodedStrings

Rates = npt.NDArray[np.float64]
SpellingPairs = Sequence[tuple[str, str]]
SAMPLED_WORDS = 50_000
"""The number of leading vocabulary words from which letter statistics are computed."""
_EM_ITERATIONS = 2
_PAIR_BATCH_SIZE = 4096
# A pseudo-count is the amount of evidence that it takes to move a rate.
_TYPE_PSEUDO_COUNT = 1.0
_LETTER_PSEUDO_COUNT = 6.0
_EDIT_PSEUDO_COUNT = 0.5
_CONTEXT_PSEUDO_COUNT = 2.0
_MAX_COLLISION_PROBABILITY = 0.19
"""The limit on the probability that two random letters are in the same class."""
# The step back in the lattice for a replacement, a transposition, a deletion and an insertion.
_ROW_STEPS = np.array([1, 2, 1, 0])
_DIAGONAL_STEPS = np.array([0, 0, -1, 1])


def train_edit_model(
    prior: EditModel, pairs: SpellingPairs, words: Sequence[str], min_prior_fraction: float = 0.1
) -> EditModel:
    """Adapt an edit model (the probabilities of letter edits in context) to example misspellings.

    Each of two EM iterations aligns the pairs, and moves the prior's edit rates toward the
    observed edit counts, in proportion to the evidence.

    Args:
        prior: the model to start from. It is returned unchanged if no pair is usable.
        pairs: (misspelling, intended word). A pair is ignored if the lengths differ by more than 3,
            or if the word has more than 40 letters.
        words: the vocabulary, for letter frequencies.
        min_prior_fraction: an approximate lower bound on each rate, as a fraction of the prior's,
            so that error types absent from `pairs` are still corrected.
    """
    alphabet, model = prior.alphabet, prior
    typed, intended = (alphabet.encode_strings([pair[side] for pair in pairs]) for side in (0, 1))
    is_in_band = abs(typed.lengths - intended.lengths) <= BAND_RADIUS
    usable = np.flatnonzero(is_in_band & (intended.lengths <= MAX_ALIGNED_LENGTH))
    for _ in range(_EM_ITERATIONS if len(usable) else 0):
        batches = np.array_split(usable, len(usable) // _PAIR_BATCH_SIZE + 1)
        edits = np.hstack([_align_pairs(model, intended.take(b), typed.take(b)) for b in batches])
        left_rates, right_rates = _reestimate_rates(prior, edits, min_prior_fraction)
        model = build_edit_model(alphabet, left_rates, right_rates, words)
    return model


def build_edit_model(
    alphabet: EditAlphabet, left_rates: Rates, right_rates: Rates, words: Sequence[str]
) -> EditModel:
    """Build an `EditModel`: quantize edit rates to int8 costs, and cluster the confused letters.

    The probability of an edit operation on a letter is the product of its two rates.

    Args:
        alphabet: defines the letter ids.
        left_rates: (previous letter, letter, operation) factors.
        right_rates: (letter, next letter, operation) factors.
        words: the vocabulary, for letter frequencies.
    """
    costs = np.rint(-COST_UNITS_PER_NAT * np.log(np.array([left_rates, right_rates]) + 1e-12))
    left_costs, right_costs = costs.clip(-127, 127).astype(np.int8)
    trigram_counts = count_letter_trigrams(alphabet, words)
    edit_counts = _compute_expected_counts(trigram_counts, left_rates, right_rates).sum(axis=0)
    classes = _cluster_confused_letters(alphabet, trigram_counts.sum(axis=(0, 2)), edit_counts)
    return EditModel(alphabet, left_costs, right_costs, classes)


def count_letter_trigrams(alphabet: EditAlphabet, words: Sequence[str]) -> Rates:
    """Count the letter trigrams of the first 50,000 `words`, joined by word boundaries.

    Returns:
        Float64 counts, indexed by the letter ids (previous, letter, next). Each axis has
        `alphabet.unknown_id + 1` entries: the boundary, the alphabet, and any other character.
    """
    ids = np.minimum(alphabet.encode_strings(words[:SAMPLED_WORDS]).letter_ids, alphabet.unknown_id)
    return _count_coordinates((alphabet.unknown_id + 1,) * 3, ids[:-2], ids[1:-1], ids[2:])


def _align_pairs(model: EditModel, words: EncodedStrings, typed: EncodedStrings) -> Ints:
    """Backtrace the lowest-cost edit sequence that turns each of `words` into its `typed` string.

    Returns:
        A (4, edits) array with a column for each edit operation of all pairs, `KEEP` included. The
        rows are the ids of the word's previous letter, the edited letter and the next letter, and
        the operation code. A pair that `model` cannot align contributes no columns.
    """
    lattice, unknown_id = model.compute_lattice(words, typed), model.alphabet.unknown_id
    pairs: Ints = np.arange(len(words.lengths))
    rows, diagonals = words.lengths, typed.lengths - words.lengths + BAND_RADIUS
    active = lattice.totals[rows, diagonals, pairs] < UNREACHABLE_COST
    edits = [np.stack([words.starts[active], np.full(active.sum(), KEEP)])]
    while (active := active & ((rows > 0) | (diagonals > BAND_RADIUS))).any():
        pairs, rows, diagonals = pairs[active], rows[active], diagonals[active]
        active = active[active]
        cell, deletions = (rows, diagonals, pairs), lattice.delete[rows, pairs]
        costs = [lattice.replace[cell], lattice.swap[cell], deletions, lattice.insert[cell]]
        from_rows, from_diagonals = rows - _ROW_STEPS[:, None], diagonals - _DIAGONAL_STEPS[:, None]
        is_valid = (from_rows >= 0) & (from_diagonals >= 0) & (from_diagonals <= 2 * BAND_RADIUS)
        totals = lattice.totals[from_rows * is_valid, from_diagonals * is_valid, pairs] + costs
        step = np.where(is_valid, totals, 2 * UNREACHABLE_COST).argmin(axis=0)
        positions = words.starts[pairs] + rows
        typed_ids = typed.letter_ids[typed.starts[pairs] + rows + diagonals - BAND_RADIUS]
        clipped = np.minimum(typed_ids, unknown_id).astype(np.intp)
        is_match = words.letter_ids[positions] == typed_ids
        replace = np.where(is_match, KEEP, FIRST_REPLACEMENT + clipped)
        operations = np.choose(step, [replace, SWAP, DELETE, model.first_insertion + clipped])
        edits.append(np.stack([positions - (operations == SWAP), operations]))
        rows, diagonals = rows - _ROW_STEPS[step], diagonals - _DIAGONAL_STEPS[step]
    positions, operations = np.hstack(edits)
    trigrams = words.letter_ids.take(np.add.outer([-1, 0, 1], positions), mode="clip")
    trigrams[0, trigrams[1] == BOUNDARY] = BOUNDARY  # not the last letter of the previous word
    return np.vstack([np.minimum(trigrams, unknown_id), operations])


def _reestimate_rates(prior: EditModel, edits: Ints, min_fraction: float) -> tuple[Rates, Rates]:
    """Multiply each edit rate of `prior` by its smoothed ratio of observed to expected counts.

    This M-step is repeated over successively narrower groups: all edits of a type, those of one
    letter, the single edit, and that edit beside each neighboring letter. A few examples therefore
    change broad groups of rates, and many examples change specific ones.

    Args:
        prior: the edit model whose rates are scaled.
        edits: (4, n) observed edits, as rows of previous letter, letter, next letter and operation.
        min_fraction: the lower bound on each left-context rate, as a fraction of the prior's.

    Returns:
        The rate factors by (previous letter, letter, operation), and by (letter, next letter,
        operation). An edit's probability is their product.
    """
    left, right = (np.exp(c / -COST_UNITS_PER_NAT) for c in (prior.left_costs, prior.right_costs))
    size, (previous, letter, following, operation) = len(left), edits
    min_rates = min_fraction * left
    # Digits replace letters on purpose, so their absence from a list of typos is no evidence.
    digits = FIRST_REPLACEMENT + np.array(prior.alphabet.get_letter_ids(DIGITS))
    min_rates[..., digits] = left[..., digits]
    trigram_counts = _count_coordinates((size,) * 3, *edits[:3, operation < prior.first_insertion])
    left_counts = _count_coordinates(left.shape, previous, letter, operation)
    right_counts = _count_coordinates(right.shape, letter, following, operation)

    types = _classify_edit_types(prior.alphabet)
    rows, columns = np.indices(types.shape)
    for groups, pseudo_count in (
        (types, _TYPE_PSEUDO_COUNT),
        (types * size + rows, _LETTER_PSEUDO_COUNT),
        (types * types.shape[1] + columns, _LETTER_PSEUDO_COUNT),
        (rows * types.shape[1] + columns, _EDIT_PSEUDO_COUNT),
    ):
        observed, expected = (
            np.bincount(groups.ravel(), counts.sum(axis=0).ravel())[groups]
            for counts in (left_counts, _compute_expected_counts(trigram_counts, left, right))
        )
        left *= (observed + pseudo_count) / (expected + pseudo_count)
    expected = right * np.einsum("bxa,bxo->xao", trigram_counts, left)
    right *= (right_counts + _CONTEXT_PSEUDO_COUNT) / (expected + _CONTEXT_PSEUDO_COUNT)
    expected = _compute_expected_counts(trigram_counts, left, right)
    left *= (left_counts + _CONTEXT_PSEUDO_COUNT) / (expected + _CONTEXT_PSEUDO_COUNT)
    return np.maximum(left, min_rates), right


def _compute_expected_counts(trigram_counts: Rates, left_rates: Rates, right_rates: Rates) -> Rates:
    """Compute the expected count of each edit operation, by (previous letter, letter, operation).

    It is count × left rate × right rate, summed over the next letter.

    Args:
        trigram_counts: (previous letter, letter, next letter) counts in the intended words.
        left_rates: (previous letter, letter, operation) factors of an edit's probability.
        right_rates: (letter, next letter, operation) factors.
    """
    return np.asarray(left_rates * np.einsum("bxa,xao->bxo", trigram_counts, right_rates))


def _count_coordinates(shape: tuple[int, ...], *coordinates: Ints) -> Rates:
    """Return a float64 histogram of `shape`; `coordinates` has one index array for each axis."""
    counts = np.zeros(shape)
    np.add.at(counts, coordinates, 1)
    return counts


def _classify_edit_types(alphabet: EditAlphabet) -> Ints:
    """Return a (letter, operation) matrix of type ids, which group edits that share statistics.

    Edits have the same type if they apply the same action (keep, delete, transpose, replace,
    insert or double) to the same category of letter, and write the same category. The categories
    are vowel, accent, joiner (hyphen or apostrophe), digit and other.
    """
    masks = alphabet.get_category_masks()
    categories = np.arange(1, len(masks) + 1) @ masks
    size, replacements = len(categories), FIRST_REPLACEMENT + categories
    insertions = replacements + len(masks) + 1
    doubling = FIRST_REPLACEMENT + 2 * (len(masks) + 1)
    types: Ints = np.tile([*range(FIRST_REPLACEMENT), *replacements, *insertions], (size, 1))
    np.fill_diagonal(types[:, FIRST_REPLACEMENT + size :], doubling)
    return types + (doubling + 1) * categories[:, None]


def _cluster_confused_letters(alphabet: EditAlphabet, counts: Rates, edit_counts: Rates) -> Ints:
    """Greedily merge the letters that most often replace each other into equivalence classes.

    Merging stops before the probability that two random letters share a class exceeds 0.19, so
    that words remain distinguishable. Digits are never merged.

    Args:
        alphabet: defines the letter ids.
        counts: (letters,) occurrences of each letter.
        edit_counts: (letters, operations) expected count of each edit operation.

    Returns:
        (letters,) int32: the id of a representative letter of each letter's class, or -1 for
        accents, hyphens and apostrophes, which are often omitted.
    """
    size = len(counts)
    _, accents, joiners, digits = alphabet.get_category_masks()
    confusions = edit_counts[:, FIRST_REPLACEMENT : FIRST_REPLACEMENT + size]
    confusions = confusions + confusions.T
    is_mergeable = (counts > 0) & ~(accents | joiners | digits)
    clusters = [[i] for i in range(1, alphabet.unknown_id) if is_mergeable[i]]
    while len(clusters) > 1:
        indicators = np.array([np.isin(np.arange(size), cluster) for cluster in clusters], float)
        frequencies = indicators @ counts / counts[1:].sum()
        # The gain of a merge is the misspellings that it matches, per false match that it adds.
        collisions = np.outer(frequencies, frequencies)
        gains = np.triu(indicators @ confusions @ indicators.T / (collisions + 1e-4), 1).round(6)
        first, second = np.unravel_index(gains.argmax(), gains.shape)
        collision_probability = frequencies @ frequencies + 2 * collisions[first, second]
        if collision_probability > _MAX_COLLISION_PROBABILITY or not gains.any():
            break
        clusters[first] += clusters.pop(second)
    classes = np.where(accents | joiners, -1, np.arange(size)).astype(np.int32)
    for cluster in clusters:
        classes[cluster] = cluster[0]
    return classes

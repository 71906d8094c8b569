"""Prior vectors for a corpus's words in the space of a base model, from their contexts.

Training on a small corpus leaves a word's vector mostly noise, far from all the model's words.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from spellvec.core.arrays import Floats, get_nonzero_row_mask, normalize_rows
from spellvec.text.corpus import Corpus
from spellvec.text.token_indexer import LINE_END
from spellvec.training.distributed import ProcessGroup

_WINDOW_WORDS = 5
_MAX_SAMPLE_TOKENS = 4_000_000
_CONTEXT_WEIGHT = 0.7
_SMALL_CORPUS_TOKENS = 2_000_000
"""Above this size training does better than the prior, and the context weight decreases."""
_SAME_SENSE_COSINE = 0.4
"""The typical cosine of a word and its contexts when it is used in the base model's sense."""


def compute_prior_vectors(
    corpus: Corpus, vectors: Floats, frequent: Floats, mask: NDArray[np.bool_], world: ProcessGroup
) -> Floats:
    """Return (selected words, dim): each word's context direction plus its base direction.

    The base direction is weighted by its agreement with the context direction.

    Args:
        corpus: the new training text.
        vectors: (corpus words, dim); the base model's vectors, with zeros for unknown words.
        frequent: (words, dim); the vectors of the base model's most frequent words.
        mask: (corpus words,); selects the words that get a prior.
        world: the processes, over which the contexts are summed.
    """
    directions = normalize_rows(vectors)
    contexts = normalize_rows(world.all_reduce(_compute_context_weights(corpus, mask) @ directions))
    # In some models all vectors share a direction, which would make any two agree.
    selected, mean = directions[mask], normalize_rows(frequent).mean(axis=0)
    cosines = np.vecdot(normalize_rows(selected - mean), normalize_rows(contexts - mean))
    base_weights = (cosines * get_nonzero_row_mask(contexts) / _SAME_SENSE_COSINE).clip(0, 1)
    context_weight = _CONTEXT_WEIGHT * min(_SMALL_CORPUS_TOKENS / corpus.token_count, 1) ** 0.5
    return np.asarray(context_weight * contexts + base_weights[:, None] * selected, np.float32)


def _compute_context_weights(corpus: Corpus, mask: NDArray[np.bool_]) -> sparse.csr_array:
    """Return (words in `mask`, corpus words): positive PMI × the square root of the pair's count.

    Of a large corpus, only an evenly spaced sample is counted.
    """
    tokens = corpus.read_pages(corpus.sample_pages(_MAX_SAMPLE_TOKENS))
    line_ids, is_word = np.cumsum(tokens == LINE_END), tokens != LINE_END
    positions = np.flatnonzero(is_word & mask[tokens])
    word_rows, shape = np.cumsum(mask) - 1, (int(mask.sum()), len(mask))
    counts = sparse.csr_array(shape, dtype=np.float32)
    for offset in (*range(-_WINDOW_WORDS, 0), *range(1, _WINDOW_WORDS + 1)):
        centers = positions[(positions + offset >= 0) & (positions + offset < len(tokens))]
        contexts = centers + offset
        is_pair = is_word[contexts] & (line_ids[contexts] == line_ids[centers])
        is_pair &= tokens[contexts] != tokens[centers]
        weights = np.full(is_pair.sum(), _WINDOW_WORDS + 1 - abs(offset), np.float32)
        pairs = word_rows[tokens[centers[is_pair]]], tokens[contexts[is_pair]]
        counts += sparse.csr_array((weights, pairs), shape)
    row_sums = counts.sum(axis=1).repeat(np.diff(counts.indptr))
    pmi = np.log(counts.data / row_sums * corpus.token_count / corpus.counts[counts.indices])
    counts.data = (pmi.clip(min=0) * np.sqrt(counts.data)).astype(np.float32)
    return counts

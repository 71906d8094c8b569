"""Distillation targets: the vocabulary, and its embeddings from one or more teacher models."""

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from spellvec.core.arrays import Floats, get_nonzero_row_mask, iter_slices, normalize_rows
from spellvec.core.settings.base_settings import CorpusReaderOptions
from spellvec.errors import SpellvecError
from spellvec.models.table_vectors import TableVectors
from spellvec.models.word_vectors import Vocabulary, WordVectors
from spellvec.spelling.bigram_model import CorpusBigrams
from spellvec.text.corpus import read_corpus
from spellvec.text.corpus_sources import PathName, Source, read_chunks
from spellvec.text.token_indexer import Mask
from spellvec.text.tokenizer import Tokenizer
from spellvec.text.word_counts import MIN_VOCABULARY_SIZE
from spellvec.training.loop import Run
from spellvec.training.static.postprocessing import FREQUENT_WORD_COUNT

_WHITENING_POWER = 0.4
"""0 leaves the variances unchanged, and 1 is full whitening."""
_DEFAULT_MERGED_DIM = 300
_CORPUS_MIN_COUNT = 3
_MIN_CORPUS_WORDS = 10_000
"""This many of a corpus's most frequent words are kept, even below `_CORPUS_MIN_COUNT`."""
_MAX_WORD_LIST_CHUNKS = 32
Teacher = WordVectors | PathName


def get_teacher_name(teacher: Teacher) -> str:
    """Return a model's method or a path's last component; its directories are not recorded."""
    return teacher.provenance.method if isinstance(teacher, WordVectors) else Path(teacher).name


def build_targets(
    teachers: Sequence[WordVectors],
    words: Source | None,
    limit: int | None,
    dim: int | None,
    options: CorpusReaderOptions,
    run: Run,
) -> tuple[TableVectors, CorpusBigrams | None]:
    """Return the target embeddings as a static model, and the bigrams if `words` is a corpus.

    A single static teacher keeps its vector space, unless `dim` differs from its own. Otherwise the
    teachers are merged into `dim` dimensions. Of the first `limit` words, those that no teacher can
    embed are dropped, except that a teacher's own vocabulary keeps its zero vectors.
    """
    first = teachers[0]
    keeps_space = len(teachers) == 1 and not first.contextual and dim in (None, first.dim)
    total_dim = sum(teacher.dim for teacher in teachers)
    if dim and dim > total_dim:
        raise SpellvecError(f"`dim` is {dim}, but the teachers' total is {total_dim}. Lower it.")
    vocabulary, bigrams = _select_words(teachers, words, options, keeps_space)
    if limit:
        vocabulary = _filter_vocabulary(vocabulary, np.arange(len(vocabulary.words)) < limit)
    matrices = [_embed_words(teacher, vocabulary.words, run) for teacher in teachers]
    merged_dim = dim or min(_DEFAULT_MERGED_DIM, total_dim)
    embeddings = matrices[0] if keeps_space else merge_embeddings(matrices, merged_dim)
    del matrices
    has_vector = get_nonzero_row_mask(embeddings)
    if not (has_vector.all() or (keeps_space and words is None)):
        vocabulary, embeddings = _filter_vocabulary(vocabulary, has_vector), embeddings[has_vector]
    targets = TableVectors(vocabulary, embeddings)
    if len(targets) < MIN_VOCABULARY_SIZE:
        raise SpellvecError(
            f"The teachers have vectors for {len(targets)} of the words; {MIN_VOCABULARY_SIZE} "
            "are required. Give more `words`, or another teacher."
        )
    run.progress.log_message(f"targets: {len(targets):,} words of {targets.dim} dimensions")
    return targets, bigrams


def _select_words(
    teachers: Sequence[WordVectors],
    source: Source | None,
    options: CorpusReaderOptions,
    keeps_space: bool,
) -> tuple[Vocabulary, CorpusBigrams | None]:
    """Return the vocabulary of `source`, a word list or a corpus, and a corpus's bigram counts.

    Without `source`, it is the first static teacher's vocabulary. With `keeps_space`, the words are
    normalized and tokenized as in the first teacher.
    """
    if source is None:
        for teacher in teachers:
            if not teacher.contextual:
                return teacher.vocabulary, None
        raise SpellvecError("No teacher has a static vocabulary. Give `words`, a corpus or list.")
    tokenizer = teachers[0].text_tokenizer if keeps_space else Tokenizer()
    saved_tokenizer = teachers[0].tokenizer if keeps_space else tokenizer
    chunks = read_chunks(source, options)
    head = list(itertools.islice(chunks, _MAX_WORD_LIST_CHUNKS))
    head_text = "".join(chunk for chunk in head if isinstance(chunk, str)).replace("\ufeff", "")
    lines = list(filter(None, map(str.strip, head_text.split("\n"))))
    # A word list may have phrases on under a fifth of its lines.
    is_short = len(head) < _MAX_WORD_LIST_CHUNKS
    if is_short and 5 * sum(len(line.split()) > 1 for line in lines) < len(lines):
        fold = teachers[0].fold if keeps_space else tokenizer.fold
        words = list(dict.fromkeys(filter(None, map(fold, lines))))
        return Vocabulary(words=words, tokenizer=saved_tokenizer), None
    with read_corpus(itertools.chain(head, chunks), tokenizer) as corpus:
        size = max(int((corpus.counts >= _CORPUS_MIN_COUNT).sum()), _MIN_CORPUS_WORDS)
        words, counts = corpus.words[:size], corpus.counts[:size]
        vocabulary = Vocabulary(words=words, counts=counts, tokenizer=saved_tokenizer)
        return vocabulary, CorpusBigrams.from_corpus(corpus)


def _filter_vocabulary(vocabulary: Vocabulary, is_kept: Mask) -> Vocabulary:
    """Return `vocabulary` with only the words and counts where `is_kept`, of shape (words,)."""
    words = list(itertools.compress(vocabulary.words, is_kept))
    counts = None if vocabulary.counts is None else vocabulary.counts[is_kept]
    return dataclasses.replace(vocabulary, words=words, counts=counts)


def merge_embeddings(matrices: Sequence[Floats], dim: int) -> Floats:
    """Merge the teachers' (words, teacher dim) `matrices` into unit rows of shape (words, `dim`).

    Each matrix is centered and partly whitened, and PCA reduces their concatenation. A zero row
    marks a missing word, and stays zero if all teachers lack it.
    """
    with threadpool_limits(1, "blas"):  # The result must not depend on the core count.
        whitened = []
        for matrix in matrices:
            has_vector, matrix = get_nonzero_row_mask(matrix), normalize_rows(matrix)
            matrix -= matrix[has_vector][:FREQUENT_WORD_COUNT].mean(axis=0)
            matrix[~has_vector] = 0
            variances, axes = _compute_principal_axes(matrix)
            scales = variances.clip(min=1e-4 * variances[0] + 1e-30) ** (-_WHITENING_POWER / 2)
            whitened.append(normalize_rows(matrix @ (axes * scales)))
        concatenated = np.hstack(whitened)
        return normalize_rows(concatenated @ _compute_principal_axes(concatenated)[1][:, :dim])


def _compute_principal_axes(embeddings: Floats) -> tuple[Floats, Floats]:
    """Return the frequent words' principal variances and axes (as columns), largest first."""
    frequent = embeddings[:FREQUENT_WORD_COUNT]
    variances, axes = np.linalg.eigh(frequent.T @ frequent)
    return variances[::-1], axes[:, ::-1]


def _embed_words(teacher: WordVectors, words: list[str], run: Run) -> Floats:
    """Return the (words, dim) embeddings of `words` from `teacher`; missing words get zeros."""
    if words is teacher.words:
        return teacher.vectors
    batches = list(iter_slices(len(words)))
    embeddings = np.empty((len(words), teacher.dim), np.float32)
    with run.progress.show_bar("running a teacher", len(batches)) as advance:
        for batch in batches:
            embeddings[batch] = teacher.embed(words[batch], missing="zeros")
            advance(batch.stop - batch.start)
    if not embeddings.any():
        raise SpellvecError(
            f"The teacher {teacher!r} has none of the words. Give other `words`, or remove it."
        )
    return embeddings

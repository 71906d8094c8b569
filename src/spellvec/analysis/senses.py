"""`senses`: word sense induction, by clustering the contextual vectors of a word's occurrences."""

from typing import Any, NamedTuple, Unpack

import numpy as np
from scipy.cluster import hierarchy

from spellvec.core.arrays import Floats, Ints, iter_slices, normalize_rows
from spellvec.core.options import validate_option_names
from spellvec.core.settings.base_settings import CorpusReaderOptions
from spellvec.core.settings.inference_settings import SenseSettings
from spellvec.errors import SpellvecError
from spellvec.formats.loading import ensure_model
from spellvec.keywords import SenseOptions
from spellvec.models.word_vectors import WordVectors
from spellvec.text.concordance import Occurrence, sample_occurrences
from spellvec.text.corpus_sources import PathName, Source, read_chunks
from spellvec.text.segmentation import Segmenter

_OCCURRENCE_BATCH_SIZE = 128
_MIN_MERGE_DISTANCE = 0.1
"""Templated lines are nearly identical, and would otherwise make any difference a sense."""
_MIN_CLUSTER_SIZE = 3
_MIN_CLUSTER_FRACTION = 0.03


class Sense(NamedTuple):
    """A cluster of a word's occurrences."""

    share: float
    """The fraction of the sampled occurrences that have this sense."""
    occurrences: int
    """The count in the whole corpus, estimated from `share`."""
    uses: list[Occurrence]
    """The sampled occurrences, nearest to the cluster's centroid first."""

    @property
    def example(self) -> str:
        """The most typical occurrence, with its context."""
        return str(self.uses[0])


def senses(
    word: str,
    corpus: Source,
    model: WordVectors | PathName,
    *,
    device: str = "auto",
    **options: Unpack[SenseOptions],
) -> list[Sense]:
    """Cluster the occurrences of a word or phrase in a corpus into senses, most frequent first.

    Args:
        word: the word or phrase.
        corpus: a path, several paths, or an iterable of texts or of token lists.
        model: any contextual model, such as "google-bert/bert-base-uncased".
        device: where the model runs, unless it is already loaded.
        **options: the flags of `spellvec senses`, with underscores: `count`, `sample`, `seed`...
    """
    validate_option_names("senses", options, (SenseSettings, CorpusReaderOptions))
    settings = SenseSettings.from_dict(options)
    chunks = Segmenter()(read_chunks(corpus, CorpusReaderOptions.from_dict(options)))
    model = ensure_model(model, device=device)
    layers = _select_layers(model, settings.layer)
    sample, total = sample_occurrences(
        word, chunks, settings.sample, settings.seed, keep_case=settings.keep_case
    )
    if not sample:
        raise SpellvecError(f"{word!r} does not occur in the corpus. Check its spelling.")
    # A duplicate line counts toward `share`, but is no evidence of a separate sense.
    distinct = list(dict.fromkeys(sample))
    vectors = _embed_occurrences(model, distinct, layers)
    labels, results = cluster_vectors(vectors, settings.count), []
    for label in np.unique(labels):
        indices = np.flatnonzero(labels == label)
        order = np.argsort(-vectors[indices] @ vectors[indices].sum(0), kind="stable")
        ranks = {distinct[index]: rank for rank, index in enumerate(indices[order])}
        cluster = sorted(filter(ranks.__contains__, sample), key=ranks.__getitem__)
        count = round(total * len(cluster) / len(sample))
        results.append(Sense(len(cluster) / len(sample), count, cluster))
    return sorted(results, key=lambda sense: -sense.share)


def _select_layers(model: WordVectors, layer: int | None) -> list[int]:
    """Return `[layer]`, or the top third of the layers of the contextual `model` for `None`."""
    if not model.contextual:
        raise SpellvecError(
            f"This {model.provenance.method} model gives a word the same vector in every context. "
            "Use an elmo, cove, gpt or bert model, such as google-bert/bert-base-uncased."
        )
    if layer is None:
        return list(range(model.layers))[-max((model.layers - 1) // 3, 1) :]
    if layer not in range(-model.layers, model.layers):
        raise SpellvecError(f"`layer` is {layer}; expected 0 to {model.layers - 1} for this model.")
    return [layer]


def _embed_occurrences(model: WordVectors, sample: list[Occurrence], layers: list[int]) -> Floats:
    """Return a unit row for each occurrence: the word's hidden states in `layers`, concatenated.

    Each feature is standardized over all tokens of the contexts, because raw contextual vectors
    are anisotropic, to a degree that differs between models.
    """
    split = model.tokenizer.tokenize if model.tokenizer else str.split
    rows, token_count = [], 0
    sums, squares = np.zeros((2, len(layers), model.dim))
    for batch in iter_slices(len(sample), _OCCURRENCE_BATCH_SIZE):
        lines = [(split(a), split(word) or [word], split(b)) for a, word, b in sample[batch]]
        outputs = model.embed_tokens([left + word + right for left, word, right in lines], "all")
        for (left, word, _), output in zip(lines, outputs, strict=True):
            states = output[layers].astype(float)  # (layers, tokens, dim)
            rows.append(states[:, len(left) : len(left) + len(word)].mean(1))
            sums += states.sum(1)
            squares += np.square(states).sum(1)
            token_count += states.shape[1]
    std = np.sqrt((squares / token_count - np.square(sums / token_count)).clip(min=1e-12))
    scaled = ((np.array(rows) - sums / token_count) / std).reshape(len(sample), -1)
    # Features that no context changes, such as CoVe's static half, would inflate all similarities.
    return normalize_rows(scaled[:, scaled.std(0) > 1e-3].astype(np.float32))


def cluster_vectors(vectors: Floats, count: int | None = None) -> Ints:
    """Return a cluster label for each unit row of `vectors`, for `count` clusters or any number.

    Ward's method gives many small clusters. The nearest two are then merged until all centroids are
    further apart than two rows of a typical small cluster, a scale that adapts to any model.
    """
    if len(vectors) < 2 or not vectors.size:
        return np.zeros(len(vectors), int)
    cosines = (vectors @ vectors.T).astype(float)
    distances = np.sqrt((2 - 2 * cosines[np.triu_indices(len(vectors), 1)]).clip(min=0))
    initial_count = min(round(2 * len(vectors) ** 0.5), len(vectors) // _MIN_CLUSTER_SIZE)
    linkage = hierarchy.linkage(distances, "ward")
    labels = hierarchy.fcluster(linkage, max(initial_count, count or 1), "maxclust")
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    one_hot = np.eye(len(sizes), dtype=int)[labels]
    sums = one_hot.T @ cosines @ one_hot
    threshold = max(1 - float(np.median(_compute_mean_cosines(sums, sizes))), _MIN_MERGE_DISTANCE)
    min_size = max(_MIN_CLUSTER_SIZE, _MIN_CLUSTER_FRACTION * len(vectors))
    while len(sizes) > (count or 1):
        # Cosine distances between centroids, corrected for the sampling noise of small clusters.
        norms = sizes * np.sqrt(_compute_mean_cosines(sums, sizes).clip(min=1e-3))
        distances = 1 - sums / np.outer(norms, norms)
        np.fill_diagonal(distances, np.inf)
        if distances.min() > threshold or (sizes >= min_size).sum() <= (count or 0):
            if not count and sizes.min() >= min_size:
                break
            # The smallest cluster exceeds `count`, or is too small to be reliable, so merge it.
            distances[np.arange(len(sizes)) != sizes.argmin()] = np.inf
        first, second = np.unravel_index(distances.argmin(), distances.shape)
        new_labels = np.arange(len(sizes))
        new_labels[second] = first
        new_labels -= new_labels > second
        one_hot = np.eye(len(sizes) - 1, dtype=int)[new_labels]
        labels, sizes, sums = new_labels[labels], sizes @ one_hot, one_hot.T @ sums @ one_hot
    return labels


def _compute_mean_cosines(sums: Any, sizes: Any) -> Any:
    """Return the mean cosine between two distinct rows of each cluster; 1 for a singleton.

    Args:
        sums: (clusters, clusters) summed cosines of all pairs of rows, by pair of clusters.
        sizes: (clusters,) row counts.
    """
    return np.where(sizes > 1, (sums.diagonal() - sizes) / (sizes * (sizes - 1)).clip(min=1), 1)

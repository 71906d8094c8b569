"""The data of the report's word map: t-SNE coordinates, neighbors and spelling variants."""

from collections import defaultdict
from typing import Any

import numpy as np
from sklearn.cluster import AgglomerativeClustering
from sklearn.manifold import TSNE

from spellvec.core.arrays import normalize_rows
from spellvec.models.character.character_vectors import CharacterVectors
from spellvec.models.word_vectors import WordVectors

MAX_PLOTTED_WORDS = 1500
MAX_SEARCHABLE_WORDS = 30_000
_NEIGHBOR_COUNT = 8
_MAX_CLUSTER_COUNT = 10


def build_word_map(model: WordVectors) -> dict[str, Any]:
    """Project the most frequent words of `model` to 2D, and return the data for word_map.js.

    Returns:
        words, counts: the searchable words, most frequent first, and their corpus counts.
        points, clusters: the coordinates and cluster id of the first `MAX_PLOTTED_WORDS` words.
        anchors: for each searchable word, the index of the nearest plotted word.
        neighbours: for each searchable word, a list of [word index, cosine].
        variants: (misspelling, correction) pairs.
    """
    words = model.words[:MAX_SEARCHABLE_WORDS]
    vectors = normalize_rows(model.embed(words))
    plotted = vectors[:MAX_PLOTTED_WORDS]
    points, clusters = np.zeros((len(plotted), 2)), np.zeros(len(plotted), int)
    if min(plotted.shape) > 2 and np.ptp(plotted, axis=0).any():
        tsne = TSNE(perplexity=min(30, len(plotted) / 4), max_iter=500, random_state=0)
        points = tsne.fit_transform(plotted)
        cluster_count = min(_MAX_CLUSTER_COUNT, len(plotted) // 10 + 1)
        clusters = AgglomerativeClustering(cluster_count).fit_predict(points)
    word_ids = {word: index for index, word in enumerate(words)}
    queries = [[word] for word in words]
    nearest = model.most_similar_batch(queries, topn=_NEIGHBOR_COUNT, candidates=words)
    return {
        "words": words,
        "counts": [] if model.counts is None else model.counts[:MAX_SEARCHABLE_WORDS].tolist(),
        "points": points.astype(float).round(2).tolist(),
        "clusters": clusters.tolist(),
        "anchors": (vectors @ plotted.T).argmax(axis=1).tolist() if words else [],
        "neighbours": [[[word_ids[w], round(cosine, 2)] for w, cosine in row] for row in nearest],
        "variants": list(_get_variants(model).items()),
    }


def group_variants(model: WordVectors) -> list[tuple[str, list[str]]]:
    """Return (word, its misspellings) pairs, in descending order of their misspelling count."""
    by_word = defaultdict(list)
    for spelling, word in _get_variants(model).items():
        by_word[word].append(spelling)
    return sorted(by_word.items(), key=lambda item: -len(item[1]))


def _get_variants(model: WordVectors) -> dict[str, str]:
    """Return the map from misspelling to correction that a character model stores, or {}."""
    spellings = model.spellings if isinstance(model, CharacterVectors) else None
    return spellings.variants if spellings else {}

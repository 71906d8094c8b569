"""Inference with the text network, which corrects the weighted mean of a text's word vectors."""

import dataclasses
import functools
from typing import Any, Self, cast

import numpy as np

from spellvec.core.arrays import (
    Arrays,
    Floats,
    Ints,
    compute_offsets,
    concatenate_ranges,
    iter_equal_length_bags,
    iter_slices,
    normalize_rows,
    sum_bags,
)
from spellvec.core.system import map_parallel
from spellvec.models.character.encoder_runtime import open_session
from spellvec.models.character.quantized_embeddings import QuantizedEmbeddings
from spellvec.models.model_state import ModelFiles

WINDOW_SIZE = 64
"""The maximum number of tokens in one input of the network."""
FEATURES_FILE = "text_features.onnx"
WINDOWS_FILE = "text_windows.onnx"
# The names of the ONNX inputs and outputs.
ROWS_NAME = "rows"
WEIGHTS_NAME = "weights"
FEATURES_NAME = "features"
TOKENS_NAME = "tokens"
VECTORS_NAME = "vectors"
_BATCH_SIZE = 2048
"""In rows for the feature graph, and in tokens for the window graph."""


@dataclasses.dataclass(frozen=True)
class TextNetwork:
    """Two ONNX graphs, and the shifts: learned vectors added to frequent words in a text."""

    graphs: dict[str, bytes]
    """By file name: one maps a word to its features, the other a window of words to its vector."""
    architecture: dict[str, Any]
    """The hyperparameters that rebuild the network in torch."""
    shifted_word_ids: Ints
    """(shifts,) the word id that each shift applies to, or -1."""
    shifts: QuantizedEmbeddings
    vocabulary_size: int

    @classmethod
    def from_state(cls, files: ModelFiles, vocabulary_size: int) -> Self | None:
        """Load the text network from `files`; return `None` if the model has none."""
        if "text_network" not in files.config:
            return None
        names, word_ids = (FEATURES_FILE, WINDOWS_FILE), files.weights["shifted_words"]
        graphs = {name: (files.directory / name).read_bytes() for name in names}
        shifts = QuantizedEmbeddings.from_state(files.weights, len(word_ids), "shifts")
        return cls(graphs, files.config["text_network"], word_ids, shifts, vocabulary_size)

    def to_state(self) -> tuple[dict[str, Any], Arrays]:
        """Return the network's entries in the model's configuration and in its weights."""
        weights = self.shifts.to_state("shifts") | {"shifted_words": self.shifted_word_ids}
        return {"text_network": self.architecture}, weights

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @functools.cached_property
    def shift_indices(self) -> Ints:
        """The lookup from a word id to its row in `shifts`, or -1."""
        return build_shift_indices(self.shifted_word_ids, self.vocabulary_size)

    @functools.cached_property
    def _sessions(self) -> tuple[Any, Any]:
        return open_session(self.graphs[FEATURES_FILE]), open_session(self.graphs[WINDOWS_FILE])

    def add_shift(self, row: Floats, word_id: int) -> None:
        """Add the shift of `word_id`, if it has one, to its (dim,) `row`, in place."""
        if (index := self.shift_indices.item(word_id)) >= 0:
            row += self.shifts.get_row(index)

    def add_shifts(self, rows: Floats, word_ids: Ints) -> None:
        """Add the shifts of the (words,) `word_ids` to their (words, dim) `rows`, in place."""
        shift_indices = self.shift_indices[word_ids]
        shifted = (shift_indices >= 0).nonzero()[0]
        rows[shifted] += self.shifts.get_rows(shift_indices[shifted])

    def compute_features(self, rows: Floats, weights: Floats, threads: int | None = 1) -> Floats:
        """Return the (words, width) features of shifted `rows` with these pooling `weights`."""
        rows, weights = np.ascontiguousarray(rows), np.ascontiguousarray(weights)
        run = self._sessions[0].run

        def compute_batch(batch: slice) -> Floats:
            inputs = {ROWS_NAME: rows[batch], WEIGHTS_NAME: weights[batch]}
            return cast(Floats, run([FEATURES_NAME], inputs)[0])

        batches = map_parallel(compute_batch, list(iter_slices(len(rows), _BATCH_SIZE)), threads)
        return np.concatenate(batches) if len(batches) > 1 else batches[0]

    def embed_windows(
        self, rows: Floats, weights: Floats, features: Floats, tokens: Ints
    ) -> Floats:
        """Return the unit vectors of (windows, length) `tokens`, which index the other arrays."""
        inputs = {
            ROWS_NAME: np.ascontiguousarray(rows),
            WEIGHTS_NAME: np.ascontiguousarray(weights),
            FEATURES_NAME: np.ascontiguousarray(features),
            TOKENS_NAME: tokens.astype(np.int64, copy=False),
        }
        return cast(Floats, self._sessions[1].run([VECTORS_NAME], inputs)[0])

    def embed(
        self,
        rows: Floats,
        weights: Floats,
        features: Floats,
        token_rows: Ints,
        offsets: Ints,
        threads: int | None,
    ) -> Floats:
        """Return the (texts, dim) unit vectors of texts, with zeros for an empty text.

        Args:
            rows: (words, dim) shifted vectors.
            weights: (words,) pooling weights.
            features: (words, width) result of `compute_features`.
            token_rows: (tokens,) indices in those three arrays.
            offsets: (texts + 1,) offsets of each text in `token_rows`.
        """
        # A strided array would be copied for every run.
        rows, weights, features = map(np.ascontiguousarray, (rows, weights, features))
        offsets, window_counts = _split_into_windows(offsets)
        vectors = np.empty((len(offsets) - 1, rows.shape[1]), np.float32)

        def fill_vectors(batch: tuple[Ints, Ints]) -> None:
            vectors[batch[0]] = self.embed_windows(rows, weights, features, token_rows[batch[1]])

        threads = 1 if len(token_rows) <= _BATCH_SIZE else threads
        map_parallel(fill_vectors, list(iter_equal_length_bags(offsets, _BATCH_SIZE)), threads)
        totals = np.add.reduceat(weights[token_rows], offsets[:-1])
        if len(vectors) == len(window_counts) and totals.all() and window_counts.all():
            return vectors
        sums = sum_bags(vectors, np.arange(len(vectors)), totals, compute_offsets(window_counts))
        return normalize_rows(sums)


def build_shift_indices(shifted_word_ids: Ints, vocabulary_size: int) -> Ints:
    """Return the (vocabulary_size + 2,) lookup from word id to index in `shifted_word_ids`, or -1.

    The negative ids `UNKNOWN_WORD` and `LINE_END` index its last two entries.
    """
    lookup = np.full(vocabulary_size + 2, -1, np.int32)
    # A model may be loaded with only its first words.
    indices = np.flatnonzero((shifted_word_ids >= 0) & (shifted_word_ids < vocabulary_size))
    lookup[shifted_word_ids[indices]] = indices
    return lookup


def _split_into_windows(offsets: Ints) -> tuple[Ints, Ints]:
    """Split the texts at token `offsets` evenly, into windows of at most `WINDOW_SIZE` tokens.

    Returns:
        The (windows + 1,) token offsets of the windows, and the (texts,) window counts.
    """
    lengths = offsets[1:] - offsets[:-1]
    counts = -(-lengths // WINDOW_SIZE)
    text_ids, ranks = np.arange(len(counts)).repeat(counts), concatenate_ranges(0 * counts, counts)
    starts = offsets[text_ids] + ranks * lengths[text_ids] // counts[text_ids]
    return np.concatenate([starts, offsets[-1:]]), counts

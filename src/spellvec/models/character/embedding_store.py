"""Storage of a character model's vocabulary embeddings: the interface, and unquantized stores."""

import dataclasses
import itertools
from typing import Protocol, cast

import numpy as np

from spellvec.core.arrays import Arrays, Floats, Ints, compute_inverse_norms, iter_slices
from spellvec.models.character.encoder_runtime import OnnxEncoder
from spellvec.models.character.quantized_embeddings import QuantizedEmbeddings

_ROW_BATCH_SIZE = 512


class EmbeddingStore(Protocol):
    """A (words, dim) embedding matrix, whose rows may be decoded or computed on demand."""

    def to_state(self) -> Arrays:
        """Return the tensors for saving, by key."""

    def get_row(self, index: int) -> Floats:
        """Return row `index` as a new (dim,) vector."""

    def get_rows(self, indices: Ints) -> Floats:
        """Return the rows at `indices` as a new (indices, dim) matrix."""

    def to_matrix(self) -> Floats:
        """Return all rows as a (words, dim) matrix."""


@dataclasses.dataclass(frozen=True)
class DenseEmbeddings:
    """An `EmbeddingStore` that holds the float32 matrix itself."""

    embedding_matrix: Floats

    def to_state(self) -> Arrays:
        return {"vectors": self.embedding_matrix}

    def get_row(self, index: int) -> Floats:
        return cast(Floats, self.embedding_matrix[index].copy())

    def get_rows(self, indices: Ints) -> Floats:
        return self.embedding_matrix[indices]

    def to_matrix(self) -> Floats:
        return self.embedding_matrix


@dataclasses.dataclass(frozen=True)
class EncoderEmbeddings:
    """An `EmbeddingStore` that computes each row by running `encoder` on its word."""

    encoder: OnnxEncoder
    words: list[str]
    patches: Arrays = dataclasses.field(default_factory=dict)
    """The stored rows and the residual corrections of format versions 1 and 2: docs/formats.md."""

    @property
    def is_patched(self) -> bool:
        """Whether `patches` makes any row differ from the encoder's output."""
        return "correction_signs" in self.patches or len(self.patches.get("kept_indices", ())) > 0

    def to_state(self) -> Arrays:
        return self.patches

    def get_row(self, index: int) -> Floats:
        return cast(Floats, self.get_rows(np.array([index]))[0])

    def get_rows(self, indices: Ints) -> Floats:
        words, patches = [self.words[index] for index in indices], self.patches
        if not self.is_patched:
            return self.encoder.encode(words)
        positions = patches["kept_indices"].searchsorted(indices)
        is_kept = np.append(patches["kept_indices"], -1)[positions] == indices
        rows, positions = np.zeros((len(words), self.encoder.dim), np.float32), positions[is_kept]
        if not is_kept.all():
            rows[~is_kept] = self.encoder.encode(list(itertools.compress(words, ~is_kept)))
        if "correction_signs" in patches:
            for batch in iter_slices(len(indices), _ROW_BATCH_SIZE):
                self._add_residuals(rows[batch], indices[batch])
        rows[is_kept] = patches["kept_rows"][positions] * patches["kept_scales"][positions]
        return rows

    def to_matrix(self) -> Floats:
        return self.get_rows(np.arange(len(self.words)))

    def _add_residuals(self, rows: Floats, indices: Ints) -> None:
        """Add the 1-bit residuals of the words `indices` to `rows` in place, preserving norms."""
        norms = 1 / compute_inverse_norms(rows)[:, None]
        steps = self.patches["correction_sizes"][indices] * norms
        packed_signs = self.patches["correction_signs"][indices]
        rows += np.unpackbits(packed_signs, axis=1, count=rows.shape[1]) * (2 * steps) - steps
        rows *= norms * compute_inverse_norms(rows)[:, None]


def load_embedding_store(weights: Arrays, encoder: OnnxEncoder, words: list[str]) -> EmbeddingStore:
    """Return the store of the embeddings of `words`, of the type that `weights` has tensors for."""
    if "rows_codes" in weights:
        return QuantizedEmbeddings.from_state(weights, len(words))
    if "vectors" in weights:
        return DenseEmbeddings(weights["vectors"][: len(words)])
    return EncoderEmbeddings(encoder, words, weights)

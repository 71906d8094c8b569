"""Combine a trained encoder and the vocabulary's embeddings into a `CharacterVectors` model."""

import itertools

import numpy as np

from spellvec.core.arrays import normalize_rows
from spellvec.methods.bicharaconv import product_quantization
from spellvec.models.character.character_vectors import CharacterVectors
from spellvec.models.character.embedding_store import DenseEmbeddings, EmbeddingStore
from spellvec.models.character.encoder_runtime import OnnxEncoder
from spellvec.models.character.quantized_embeddings import QuantizedEmbeddings
from spellvec.models.word_vectors import WordVectors
from spellvec.spelling.spelling_model import SpellingModel
from spellvec.training.loop import Run

_BAND_START_RANKS = (0, 1_000, 10_000, 30_000, 100_000, 1_000_000)
_BAND_SAMPLE_SIZE = 2000
_MAX_RELATIVE_CHANGE = 0.03
"""A vector that changed by at most this fraction of its norm keeps the base model's codes."""


def assemble_model(
    targets: WordVectors, encoder: OnnxEncoder, spellings: SpellingModel, keep_table: str, run: Run
) -> CharacterVectors:
    """Build the final model, and record the encoder's fit in `run.report`.

    Args:
        targets: The vocabulary, with the vectors that `encoder` was trained to reproduce.
        encoder: The exported character encoder.
        spellings: The edit model and the known variants, for the resolver.
        keep_table: How to store `targets`: "all" (float32), "none", or otherwise quantized.
        run: The training run.
    """
    encoder.threads = run.threads
    _report_frequency_bands(targets, encoder, run)
    if keep_table == "none":
        return CharacterVectors(targets.vocabulary, encoder)
    store = DenseEmbeddings(targets.vectors) if keep_table == "all" else _quantize(targets, run)
    spellings = spellings.with_vocabulary(targets.words, targets.vectors)
    return CharacterVectors(targets.vocabulary, encoder, store, spellings)


def _quantize(targets: WordVectors, run: Run) -> EmbeddingStore:
    """Quantize `targets`, reusing the codes of `run.base_model` to avoid rounding twice."""
    base = run.base_model
    if not (isinstance(base, CharacterVectors) and isinstance(base.rows, QuantizedEmbeddings)):
        return product_quantization.quantize_embeddings(targets.vectors, run.threads)
    base_ids = np.array([base.key_to_index.get(word, -1) for word in targets.words])
    changes = np.linalg.norm(targets.vectors - base.vectors[base_ids], axis=1)
    base_ids[changes > _MAX_RELATIVE_CHANGE * np.linalg.norm(targets.vectors, axis=1)] = -1
    return product_quantization.requantize_embeddings(targets.vectors, base.rows, base_ids)


def _report_frequency_bands(targets: WordVectors, encoder: OnnxEncoder, run: Run) -> None:
    """Report the int8 encoder's mean cosine to `targets` on a sample of each frequency band."""
    bands = run.report["frequency_bands"] = {}
    for start, stop in itertools.pairwise((*_BAND_START_RANKS, len(targets))):
        if band := range(start, min(stop, len(targets))):
            sample = slice(start, band.stop, len(band) // _BAND_SAMPLE_SIZE + 1)
            encoded = normalize_rows(encoder.encode(targets.words[sample]))
            cosine = float((encoded * normalize_rows(targets.vectors[sample])).sum(axis=1).mean())
            name = f"{start + 1:,}-{band.stop:,}"
            bands[name] = {"cosine": round(cosine, 3)}
            run.progress.log_message(
                f"words {name} by frequency: the encoder's mean cosine is {cosine:.2f}"
            )

"""Build an encoder from settings or from a saved architecture, and batch its input."""

import dataclasses
from typing import Any

import numpy as np

from spellvec.core.arrays import Ints, iter_length_batches
from spellvec.core.settings.encoder_settings import EncoderSettings
from spellvec.methods.bicharaconv.compact_encoder import CompactConfig, CompactEncoder
from spellvec.methods.bicharaconv.paper_encoder import PaperConfig, PaperEncoder
from spellvec.models.character.encoder_runtime import validate_trainable
from spellvec.spelling.letters import is_vowel, strip_accents
from spellvec.text.alphabet import FIRST_CHARACTER_ID, Alphabet

EncoderNetwork = CompactEncoder | PaperEncoder

_COMPACT_SIZES: dict[str, dict[str, Any]] = {
    "small": {"channels": 32, "pooled": 128, "width": 320, "hidden": 224, "blocks": 2},
    "base": {"channels": 64, "pooled": 256, "width": 512, "hidden": 768, "blocks": 2},
}
_MAX_PATTERN_ROWS = {"small": 34_019, "base": 48_017}
_PURE_PATTERN_CHANNELS = 256
_HYBRID_PATTERN_CHANNELS = 176
"""For a model that also stores the embeddings of its vocabulary."""
_PHONETIC_CLASSES = ("cksqzx", "dt", "gj", "mn", "fv", "bp")
_BASE_PADDING_BUDGET = 64
"""Padded positions that any length bucket may contain."""


def build_network(
    settings: EncoderSettings, alphabet: Alphabet, vocabulary_size: int, *, rescaled: bool = False
) -> EncoderNetwork:
    """Build an untrained encoder of `settings.size`. For `rescaled`, see `CompactConfig`."""
    common: Any = {"letters": alphabet.size, "dim": settings.dim, "bilinear": settings.bilinear}
    if str(settings.size) == "paper-pooled":
        common |= {"channels": settings.dim, "slope": 0.0, "average_pooling": True}
    if settings.size not in _COMPACT_SIZES:
        return PaperEncoder(PaperConfig(**common))
    characters = list(enumerate(alphabet.characters, FIRST_CHARACTER_ID))
    class_ids: dict[str, int] = {}
    sounds = [class_ids.setdefault(_get_phonetic_class(c), index) for index, c in characters]
    channels = _PURE_PATTERN_CHANNELS if settings.keep_table == "none" else _HYBRID_PATTERN_CHANNELS
    config = CompactConfig(
        **common,
        **_COMPACT_SIZES[settings.size],
        vowels=[index for index, character in characters if is_vowel(character)],
        sounds=[*range(FIRST_CHARACTER_ID), *sounds],
        pattern_rows=min(_MAX_PATTERN_ROWS[settings.size], 2001 + 2 * vocabulary_size),
        pattern_channels=channels if settings.patterns else 0,
        rescaled=rescaled,
    )
    return CompactEncoder(config)


def _get_phonetic_class(character: str) -> str:
    """Return a key shared by characters of similar pronunciation, ignoring case and accents."""
    letter = strip_accents(character.lower()) or character
    return next((letters[0] for letters in _PHONETIC_CLASSES if letter in letters), letter)


def encode_length_buckets(
    alphabet: Alphabet, words: list[str], device: str
) -> tuple[list[Ints], Ints]:
    """Encode `words` as character ids, bucketed by length to limit padding.

    Returns:
        The buckets, each (words, length), and each word's row in their concatenation.
    """
    lengths = np.fromiter(map(len, words), np.intp, len(words))
    # On a GPU, padding costs less than launching kernels for many buckets.
    max_padding = _BASE_PADDING_BUDGET + int(lengths.sum()) * (0.01 if device == "cpu" else 1)
    buckets = list(iter_length_batches(lengths, max_padding=max_padding))
    encoded = [alphabet.encode_characters([words[i] for i in rows.tolist()]) for rows in buckets]
    return encoded, np.concatenate(buckets).argsort()


def get_architecture(network: EncoderNetwork) -> dict[str, Any]:
    """Return the description of `network` that a model's config.json stores."""
    family = "paper" if isinstance(network, PaperEncoder) else "compact"
    return {"family": family, **dataclasses.asdict(network.config)}


def build_from_architecture(architecture: dict[str, Any]) -> EncoderNetwork:
    """Build an untrained network from the result of `get_architecture`."""
    config = {name: value for name, value in architecture.items() if name != "family"}
    if architecture["family"] == "paper":
        return PaperEncoder(PaperConfig(**config))
    validate_trainable(architecture)
    return CompactEncoder(CompactConfig(**config))

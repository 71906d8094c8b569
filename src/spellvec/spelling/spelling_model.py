"""What a model stores about spelling: the inputs of its resolver."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from spellvec.core.arrays import Arrays, Floats
from spellvec.spelling.affixes import Affixes
from spellvec.spelling.edit_model import EditModel
from spellvec.spelling.lexicon import Lexicon
from spellvec.spelling.sound_keys import MAX_SOUND_WORDS, SoundHashes, hash_sounds

_FREQUENCIES_KEY = "resolver_shares"
_SOUNDS_KEY = "sound_hashes"
_WORD_FEATURE_PREFIX = "word_feature_"
FORMAT_3_WEIGHTS = {
    "frequency": 0.9,
    "edit": 0.74,
    "unedited": 4.0,
    "other_case": -3.0,
    "cosine": 2.0,
    "encoded": -0.8,
    "compound_short_parts": -1.0,
    "new_word": -4.5,
    "new_word_letters": 0.6,
    "new_word_margin": 2.5,
}
"""The weights of every model of format version 3, which stores none. An absent weight is 0."""
DEFAULT_WEIGHTS = FORMAT_3_WEIGHTS | {
    "same_sound": 1.5,
    "other_script": -50.0,
    "word_and_number": -50.0,
    "dropped_prefix": -50.0,
    "coinage": -6.5,
    "prefixed": -9.0,
    "prefixed_frequency": 0.3,
    "prefixed_productivity": 0.2,
    "prefixed_stem_length": -0.5,
    "prefixed_length": -1.0,
    "suffixed": -24.0,
    "suffixed_productivity": 0.4,
    "new_word_margin": 5.0,
    "compound_damping": 1.0,
}
"""The weights of a newly trained model. A weight of -50 makes its feature a rule."""


@dataclasses.dataclass(frozen=True)
class SpellingModel:
    """The parameters of the resolver."""

    edit_model: EditModel
    variants: dict[str, str] = dataclasses.field(default_factory=dict)
    """Misspellings that always resolve to one vocabulary word."""
    frequencies: Floats | None = None
    """(words,) frequencies in the text to be resolved, if they differ from the model's own."""
    weights: Mapping[str, float] = dataclasses.field(default_factory=DEFAULT_WEIGHTS.copy)
    """The log-linear model's weight for each feature of `OutcomeScorer`."""
    lexicon: Lexicon | None = None
    affixes: Affixes | None = None
    sound_hashes: SoundHashes | None = None
    """(leading words, 2) from `hash_sounds`."""
    word_features: Mapping[str, npt.NDArray[np.uint8]] = dataclasses.field(default_factory=dict)
    """(words,) arrays from a dictionary, each optional. `name` is 1 for a name or an abbreviation.
    `inflections` is the percent odds that a word was typed for another of its inflections."""

    @classmethod
    def from_state(
        cls, config: dict[str, Any], arrays: Arrays, variants: dict[str, str], word_count: int
    ) -> Self:
        """Load the parameters for the first `word_count` words. Format 3 gets its fixed weights."""
        frequencies, sound_hashes = (
            arrays[key][:word_count] if key in arrays else None
            for key in (_FREQUENCIES_KEY, _SOUNDS_KEY)
        )
        return cls(
            EditModel.from_state(config["rule_letters"], arrays),
            variants,
            frequencies,
            config.get("resolver_weights", FORMAT_3_WEIGHTS),
            Lexicon.from_state(arrays),
            Affixes.from_state(config["affixes"], arrays) if "affixes" in config else None,
            sound_hashes,
            {
                key.removeprefix(_WORD_FEATURE_PREFIX): array[:word_count]
                for key, array in arrays.items()
                if key.startswith(_WORD_FEATURE_PREFIX)
            },
        )

    def to_state(self) -> tuple[dict[str, Any], Arrays]:
        """Return the config entries and the arrays to save. `variants` has a file of its own."""
        config: dict[str, Any] = {"rule_letters": self.edit_model.alphabet.letters}
        if self.weights != FORMAT_3_WEIGHTS:  # so that a model of format 3 keeps its fingerprint
            config["resolver_weights"] = dict(self.weights)
        if self.affixes:
            config["affixes"] = self.affixes.patterns
        optional = {_FREQUENCIES_KEY: self.frequencies, _SOUNDS_KEY: self.sound_hashes}
        arrays: Arrays = {key: array for key, array in optional.items() if array is not None}
        arrays |= {_WORD_FEATURE_PREFIX + name: array for name, array in self.word_features.items()}
        for component in (self.edit_model, self.lexicon, self.affixes):
            arrays |= component.to_state() if component else {}
        return config, arrays

    def with_vocabulary(self, words: Sequence[str], vectors: Floats) -> Self:
        """Return a copy with the affixes and sounds of `words`, from their (words, dim) vectors."""
        return dataclasses.replace(
            self,
            affixes=Affixes.from_vocabulary(words, vectors),
            sound_hashes=hash_sounds(words[:MAX_SOUND_WORDS]),
        )

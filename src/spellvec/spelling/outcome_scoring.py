"""The resolver's log-linear model: named features of each outcome, times the model's weights.

An outcome explains an unknown string: as a misspelling of one candidate word, as a compound (known
words run together, or one with an affix), or as a new word. Scores are in nats.
"""

import functools
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from spellvec.core.arrays import Ints
from spellvec.spelling.candidate_generator import CandidateGenerator, Scores, SpellingCandidates
from spellvec.spelling.compound_splitting import split_concatenated
from spellvec.spelling.letters import VOWELS, get_script
from spellvec.spelling.spelling_model import SpellingModel

Features = dict[str, npt.NDArray[Any]]
# Saved models depend on these constants, as on the definition of each feature.
_UNEDITED_MIN_LOG_PROB = -1.2
_FAR_EDIT_LOG_PROB = -10.0
_RARE_LOG_FREQUENCY = -13.0
_MIN_LOG_PROB_PER_DIGIT_RUN = -9.0
_CODE_LOG_PROB_PER_CHARACTER = -3.0
_MIN_LOG_PROB = -99.0
_MAX_DEFICIT = 6.0
_SHORT_LENGTH = 7
_MAX_AFFIX_LENGTH = 3
_MAX_CANDIDATE_TO_STEM_RATIO = 300
"""`thi5` is no word and a number, because `this` is over this many times as frequent as `thi`."""
_ELONGATION = re.compile(r"(\D)\1{3,}|(\D\D)\2{2,}")
_DIGIT_RUN = re.compile(r"[\d@$!|]+")
_CODE_SHAPE = re.compile(r"^\d|\d$")
_WORD_AND_NUMBER = re.compile(r"(\D+)\d+|[1-9]\d*(\D+)")
_VOWELLESS = re.compile(f"[b-z](?<![{VOWELS}])[^\\W\\d{VOWELS}\u0080-\U0010ffff]+", re.IGNORECASE)


class Compound(NamedTuple):
    """A string as known words run together, or as one known word with an affix."""

    word_ids: tuple[int, ...]
    affix_id: int | None
    features: dict[str, float]
    score: float
    is_coinage: bool


class OutcomeFeatures(NamedTuple):
    """The features of a batch of strings, by the name of their weight."""

    word_ids: Ints
    """(strings, 16) candidates."""
    is_possible: npt.NDArray[np.bool_]
    """(strings, 16) False for padding, and for words that a number or a code cannot stand for."""
    candidates: Features
    """Each broadcasts to (strings, 16)."""
    new_word: Features
    """Each broadcasts to (strings,)."""
    derivations: dict[int, Compound]
    """By string index, its best reading as a known word with an affix."""


class OutcomeScorer:
    """Computes the features and scores of all outcomes that need no vectors."""

    def __init__(
        self,
        spellings: SpellingModel,
        words: list[str],
        word_to_id: Mapping[str, int],
        frequencies: Scores,
        is_cased: bool,
    ) -> None:
        """Score with `spellings` against the vocabulary `words`, of (words,) `frequencies`."""
        self.spellings, self.words, self.word_to_id = spellings, words, word_to_id
        self.frequencies, self._is_cased = frequencies, is_cased
        self.weights = defaultdict(float, spellings.weights)

    @functools.cached_property
    def candidate_generator(self) -> CandidateGenerator:
        """The index of the vocabulary, built on first use."""
        edit_model, hashes = self.spellings.edit_model, self.spellings.sound_hashes
        return CandidateGenerator(edit_model, self.words, self.frequencies, sound_hashes=hashes)

    @functools.cached_property
    def priors(self) -> Scores:
        """(words,) weighted log frequencies."""
        return self.weights["frequency"] * self._log_frequencies

    @functools.cached_property
    def _log_frequencies(self) -> Scores:
        return np.log(self.frequencies)

    @functools.cached_property
    def _is_non_ascii(self) -> npt.NDArray[np.bool_]:
        return ~np.fromiter(map(str.isascii, self.words), bool, len(self.words))

    def compute_features(self, strings: Sequence[str]) -> OutcomeFeatures:
        """Generate the candidates of the unknown `strings`, and describe each outcome."""
        spellings = [_ELONGATION.sub(_shorten_elongation, string) for string in strings]
        generated = self.candidate_generator.generate_candidates(spellings)
        is_possible = generated.edit_log_probs > -np.inf
        edits = np.where(is_possible, generated.edit_log_probs, 0)
        frequencies = self._log_frequencies[generated.word_ids]
        lengths, is_vowelless = np.array(
            [(len(s) or 1, _VOWELLESS.fullmatch(s) is not None) for s in spellings], float
        ).T
        has_sound, has_consonants = generated.sound_matches.transpose(2, 0, 1)
        is_abbreviation = has_consonants * is_vowelless[:, None]
        candidates = {
            "frequency": frequencies,
            "rare_word": np.minimum(frequencies - _RARE_LOG_FREQUENCY, 0),
            "edit": edits,
            "far_edit": np.minimum(edits - _FAR_EDIT_LOG_PROB, 0),
            "edit_per_letter": edits / lengths[:, None],
            "unedited": edits > _UNEDITED_MIN_LOG_PROB,
            "same_sound": has_sound,
            "same_sound_edit": has_sound * edits,
            "same_consonants": has_consonants,
            "same_consonants_edit": has_consonants * edits,
            "abbreviation": is_abbreviation,
            "abbreviation_edit": is_abbreviation * edits,
        }
        new_word = {
            "new_word": np.ones(1),
            "new_word_letters": generated.new_word_log_probs,
            "new_word_length": lengths,
            "new_word_short": np.maximum(_SHORT_LENGTH - lengths, 0),
            "new_word_vowelless": is_vowelless,
        }
        if (name_flags := self.spellings.word_features.get("name")) is not None:
            candidates["name"] = is_name = name_flags[generated.word_ids]
            candidates["rare_name"] = is_name * candidates["rare_word"]
            is_homophone = has_sound > is_name
            unweighted = np.where(is_possible, frequencies + edits, _MIN_LOG_PROB)
            deficits = unweighted.max(axis=1, keepdims=True) - unweighted
            candidates["homophone_deficit"] = is_homophone * np.minimum(deficits, _MAX_DEFICIT)
            new_word["new_word_homophone"] = is_homophone.any(axis=1)
        if self.spellings.lexicon:
            candidates["lexicon"] = self.spellings.lexicon.get_log_odds(strings)[:, None]
        features = OutcomeFeatures(generated.word_ids, is_possible, candidates, new_word, {})
        self._add_string_features(strings, generated, features)
        return features

    def score_features(self, features: Features) -> Scores:
        """Return the weighted sum of `features`, in their broadcast shape."""
        weights = self.weights
        return np.asarray(sum(weights[name] * features[name] for name in features if weights[name]))

    def score_new_words(self, strings: Sequence[str], features: OutcomeFeatures) -> Scores:
        """Return the (strings,) scores as new words. A code's depends on its length, at worst."""
        scores = self.score_features(features.new_word)
        for index, string in enumerate(strings):
            if not string.isalpha() and _CODE_SHAPE.search(string):
                scores[index] = max(scores[index], _CODE_LOG_PROB_PER_CHARACTER * (len(string) + 1))
        return scores

    def find_concatenation(self, string: str, min_score: float) -> Compound | None:
        """Return the best split of `string` into known words, if one scores over `min_score`."""
        min_score -= self.weights["compound"]
        penalty, word_ids = split_concatenated(string, self.word_to_id, self.priors.data, min_score)
        if not word_ids:
            return None
        frequency = sum(map(self._log_frequencies.data.__getitem__, word_ids))
        features = {"compound": 1, "frequency": frequency, "compound_short_parts": penalty}
        return self._create_compound(word_ids, None, features)

    def _create_compound(
        self,
        word_ids: tuple[int, ...],
        affix_id: int | None,
        features: dict[str, float],
        is_coinage: bool = False,
    ) -> Compound:
        score = sum(self.weights[name] * value for name, value in features.items())
        return Compound(word_ids, affix_id, features, score, is_coinage)

    def _add_string_features(
        self, strings: Sequence[str], generated: SpellingCandidates, features: OutcomeFeatures
    ) -> None:
        """Add to `features` those that few strings have, each of which is one rule."""
        word_ids, words, affixes = generated.word_ids, self.words, self.spellings.affixes
        indicators: Features = defaultdict(lambda: np.zeros(word_ids.shape, bool))
        has_non_ascii = (self._is_non_ascii[word_ids] & features.is_possible).any(axis=1).tolist()
        for index, string in enumerate(strings):
            if self._is_cased:
                case = _classify_case(string)
                cases = [_classify_case(words[i]) != case for i in word_ids[index].tolist()]
                indicators["other_case"][index] = cases
            if has_non_ascii[index] or not string.isascii():
                scripts = _get_scripts(string)
                indicators["other_script"][index] = [
                    bool(scripts) and scripts.isdisjoint(_get_scripts(words[i]))
                    for i in word_ids[index].tolist()
                ]
            if not string.isalpha():
                features.is_possible[index] &= self._can_stand_for(string, generated, index)
                match = _WORD_AND_NUMBER.fullmatch(string)
                if match and (stem_id := self.word_to_id.get(match[1] or match[2])) is not None:
                    max_frequency = _MAX_CANDIDATE_TO_STEM_RATIO * self.frequencies[stem_id]
                    is_peer = self.frequencies[word_ids[index]] < max_frequency
                    indicators["word_and_number"][index] = is_peer
            elif affixes and (derivations := affixes.find_derivations(string, self.word_to_id)):
                compounds = [self._describe_derivation(*pair) for pair in derivations]
                features.derivations[index] = max(compounds, key=lambda compound: compound.score)
                for affix_id, stem_id in derivations:
                    if affixes.is_prefix(affix_id):
                        indicators["dropped_prefix"][index] |= word_ids[index] == stem_id
                if any(compound.is_coinage for compound in compounds):
                    indicators["coinage"][index] = True
        features.candidates.update(indicators)

    def _describe_derivation(self, affix_id: int, stem_id: int) -> Compound:
        affixes = self.spellings.affixes
        assert affixes
        kind = "prefixed" if affixes.is_prefix(affix_id) else "suffixed"
        features = {
            kind: 1,
            f"{kind}_frequency": self._log_frequencies.data[stem_id],
            f"{kind}_productivity": math.log(affixes.counts[affix_id] / len(self.words)),
            f"{kind}_stem_length": len(self.words[stem_id]),
            f"{kind}_length": min(len(affixes.patterns[affix_id].strip("-")), _MAX_AFFIX_LENGTH),
        }
        is_coinage = affixes.is_coinage(affix_id, self.words[stem_id], self.word_to_id)
        return self._create_compound((stem_id,), affix_id, features, is_coinage)

    def _can_stand_for(
        self, string: str, generated: SpellingCandidates, index: int
    ) -> npt.NDArray[np.bool_] | bool:
        """Return which candidates in row `index` the non-alphabetic `string` may be a typo for.

        Digits must replace letters one for one: with any other edit, the string is a code.
        """
        letter_count, digit_count = sum(map(str.isalpha, string)), sum(map(str.isdigit, string))
        if letter_count < max(digit_count, 2 if digit_count else 1) or string.split() != [string]:
            return False
        if not digit_count:
            return True
        lengths = [len(self.words[word_id]) for word_id in generated.word_ids[index].tolist()]
        min_log_prob = _MIN_LOG_PROB_PER_DIGIT_RUN * len(_DIGIT_RUN.findall(string))
        is_near = generated.edit_log_probs[index] >= min_log_prob
        return np.asarray(np.equal(lengths, len(string)) & is_near)


def _shorten_elongation(match: re.Match[str]) -> str:
    """Shorten a repetition: `noooooo` becomes `nooo`, and `hahahaha` becomes `haha`."""
    return match[1] * 3 if match[1] else match[2] * 2


def _classify_case(word: str) -> int:
    """Return 0 for lowercase, 1 for capitalized and 2 for uppercase."""
    return word[:1].isupper() + word.isupper()


@functools.lru_cache(maxsize=1 << 12)
def _get_scripts(string: str) -> frozenset[str]:
    """Return the writing systems of the letters of `string`."""
    return frozenset(filter(None, map(get_script, string)))

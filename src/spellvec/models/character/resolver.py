"""The resolver: a distribution over what an unknown string stands for, and the string's vector.

`OutcomeScorer` scores each outcome from the string's letters. The resolver adds the encoder's
evidence, takes the softmax, and mixes the outcomes' vectors.
"""

import dataclasses
import functools
import itertools
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from spellvec.core.arrays import (
    Floats,
    Ints,
    compute_inverse_norms,
    compute_offsets,
    has_unit_rows,
    normalize_rows,
)
from spellvec.core.system import map_parallel
from spellvec.models.character.embedding_store import EmbeddingStore
from spellvec.models.character.encoder_runtime import OnnxEncoder, batch_words_by_length
from spellvec.spelling.candidate_generator import CandidateGenerator, Scores
from spellvec.spelling.compound_splitting import split_at_separators
from spellvec.spelling.letters import strip_marks
from spellvec.spelling.outcome_scoring import Compound, OutcomeFeatures, OutcomeScorer

Mask = npt.NDArray[np.bool_]
TOP_CANDIDATE_COUNT = 4
# The outcome columns after the candidates.
COMPOUND = TOP_CANDIDATE_COUNT
NEW_WORD = TOP_CANDIDATE_COUNT + 1
MAX_TYPO_COUNT_RATIO = 0.2
"""In one body of text, a misspelling is at most this frequent relative to its word."""
_MIN_LITERAL_COUNT = 5
# Saved models depend on these constants. Margins are in nats.
AMBIGUITY_MARGIN = 2.5
"""The encoder runs only if the new word, or a second outcome, is this close to the best."""
_PRUNING_MARGIN = 5.0
_PRUNING_MARGIN_BEHIND_NEW_WORD = 11.0
_NEW_WORD_PENALTY_BESIDE_PARTS = 7.0
"""Long known parts describe a string better than the encoder does."""
_LARGE_VOCABULARY_SIZE = 150_000
"""The cosine counts up to twice as much where the encoder had this many words to learn from."""
_ATTESTED_LOG_ODDS = 2.0
"""With this much evidence from the lexicon, a vector does not lean on the candidates."""
_DAMPING_POWER = 0.3
_DAMPING_FACTOR = 0.4


class Resolutions(NamedTuple):
    """The outcomes of a batch of strings: 4 candidates, `COMPOUND` and `NEW_WORD`."""

    word_ids: Ints
    """(strings, 4) the known words that each string may be a misspelling of."""
    probabilities: Scores
    """(strings, 6)."""
    vectors: Floats
    """(strings, dim)."""
    pooling_weights: Floats
    """(strings,) weights in the mean of a text."""
    log_evidence: Scores
    """(strings,) log of the softmax's denominator."""
    mixture_weights: Floats
    """(strings, 6) each outcome's weight in `vectors`."""
    literal_vectors: Floats
    """(strings, dim) the mixture of the last two outcomes alone, which keep the spelling."""
    literal_pooling_weights: Floats


@dataclasses.dataclass(frozen=True, kw_only=True)
class Resolver:
    """Resolves unknown strings against one model's vocabulary."""

    scorer: OutcomeScorer
    variants: Mapping[str, int]
    """Misspellings that always resolve to one word id."""
    pooling_weights: Floats
    """(words + 1,) weights in the mean of a text; the last is that of a new word."""
    embeddings: EmbeddingStore
    encoder: OnnxEncoder
    literal_words: Container[str] = frozenset()
    """Strings that are never misspellings."""

    def resolve_strings(self, strings: Sequence[str]) -> Resolutions:
        """Resolve `strings`, none of which is a known word, in parallel batches."""
        if len(strings) == 1 or len(batches := batch_words_by_length(strings)) == 1:
            return self._resolve_batch(strings)
        first = self._resolve_batch(strings[:1])  # this also builds what the threads share
        arrays = [np.empty((len(strings), *a.shape[1:]), a.dtype) for a in map(np.asarray, first)]

        def fill_batch(indices: Ints) -> None:
            batch = self._resolve_batch([strings[index] for index in indices])
            for array, part in zip(arrays, batch, strict=True):
                array[indices] = part

        map_parallel(fill_batch, batches, self.encoder.threads)
        return Resolutions._make(arrays)

    def find_literal_words(self, counts: Mapping[str, int]) -> list[str]:
        """Return the unknown strings that are too frequent in `counts` to be misspellings, sorted.

        Only strings that would otherwise be corrected are returned, and none that merely lacks
        its word's apostrophe, hyphen or accents.
        """
        words, word_to_id = self.scorer.words, self.scorer.word_to_id
        strings = [s for s, n in counts.items() if n >= _MIN_LITERAL_COUNT and s not in word_to_id]
        if not strings:
            return []
        word_ids, probabilities = self.resolve_strings(strings)[:2]
        literal_words = []
        for string, ids, row in zip(strings, word_ids, probabilities[:, :COMPOUND], strict=True):
            word = words[ids[row.argmax()]]
            is_frequent = counts[string] >= MAX_TYPO_COUNT_RATIO * counts.get(word, 0)
            if row.any() and is_frequent and strip_marks(string) != strip_marks(word):
                literal_words.append(string)
        return sorted(literal_words)

    def compute_exact_probabilities(self, resolutions: Resolutions) -> Scores:
        """Return the (strings, 4) probabilities of the candidates in exactly their inflection.

        Who writes `advertisments` sometimes means `advertisement`.
        """
        probabilities = resolutions.probabilities[:, :COMPOUND]
        if (percent_odds := self.scorer.spellings.word_features.get("inflections")) is None:
            return probabilities
        return np.asarray(probabilities / (1 + percent_odds[resolutions.word_ids] / 100))

    @property
    def candidate_generator(self) -> CandidateGenerator:
        """The index of the vocabulary, built on first use."""
        return self.scorer.candidate_generator

    @property
    def words(self) -> list[str]:
        """The vocabulary."""
        return self.scorer.words

    @property
    def word_to_id(self) -> Mapping[str, int]:
        """The index of each word in `words`."""
        return self.scorer.word_to_id

    @property
    def frequencies(self) -> Scores:
        """(words,) relative frequencies in the text to be resolved."""
        return self.scorer.frequencies

    @functools.cached_property
    def center(self) -> Floats | None:
        """The mean of the frequent words' rows; None for unit rows, whose mixtures are unit too."""
        rows = self.embeddings.get_rows(np.arange(min(len(self.scorer.words), 1000)))
        return None if has_unit_rows(rows) else rows.mean(axis=0)

    def compute_encoder_features(self, rows: Floats) -> dict[str, Floats]:
        """Describe how near each outcome's vector is to the encoder's, which is the last one.

        Args:
            rows: (strings, outcomes, dim) vectors.

        Returns:
            Features that broadcast to (strings, outcomes - 1).
        """
        centered = rows if self.center is None else rows - self.center
        scales = compute_inverse_norms(centered)
        products = np.einsum("sod,sd->so", centered[:, :-1], centered[:, -1])
        reliability = 1 + min(len(self.scorer.words) / _LARGE_VOCABULARY_SIZE, 1)
        cosines = reliability * products * scales[:, :-1] * scales[:, -1:]
        return {
            "cosine": cosines,
            "encoded": np.full(1, reliability, np.float32),
        }

    def embed_compounds(self, compounds: Sequence[Compound]) -> tuple[Floats, Floats]:
        """Return the (compounds, dim) vectors and the (compounds,) pooling weights."""
        word_ids = np.array([word_id for compound in compounds for word_id in compound.word_ids])
        vectors, weights = _pool_parts(
            self.embeddings.get_rows(word_ids),
            self.pooling_weights[word_ids],
            compute_offsets([len(compound.word_ids) for compound in compounds])[:-1],
        )
        derived = [index for index, c in enumerate(compounds) if c.affix_id is not None]
        if derived and (affixes := self.scorer.spellings.affixes):
            affix_ids = np.array([compounds[index].affix_id for index in derived])
            vectors[derived] = affixes.derive_vectors(affix_ids, vectors[derived])
            weights[derived] = self.pooling_weights[-1]
        return vectors, weights

    def _resolve_batch(self, strings: Sequence[str]) -> Resolutions:
        word_ids, scores, features = self._score_spellings(strings)
        rows = np.zeros((*scores.shape, self.encoder.dim), np.float32)  # (strings, outcomes, dim)
        weights = np.ones(scores.shape, np.float32)
        weights[:, :COMPOUND] = self.pooling_weights[word_ids]
        is_damped = self._add_compounds(strings, features.derivations, scores, rows, weights)

        best = scores.max(axis=1, keepdims=True)
        is_kept = scores > np.maximum(
            scores[:, :NEW_WORD].max(axis=1, keepdims=True) - _PRUNING_MARGIN,
            best - _PRUNING_MARGIN_BEHIND_NEW_WORD,
        )
        min_new_word_scores = best[:, 0] - self.scorer.weights["new_word_margin"]
        is_kept[:, NEW_WORD] = scores[:, NEW_WORD] > min_new_word_scores
        scores[~is_kept] = -np.inf
        indices, columns = is_kept[:, :COMPOUND].nonzero()
        rows[indices, columns] = self.embeddings.get_rows(word_ids[indices, columns])
        # The encoder is the slowest step, and adds nothing where the letters leave no doubt.
        is_close = scores > best - AMBIGUITY_MARGIN
        is_encoded = is_close[:, NEW_WORD] | (is_close.sum(axis=1) > 1)
        if len(encoded := is_encoded.nonzero()[0]):
            rows[encoded, NEW_WORD] = self.encoder.encode([strings[i] for i in encoded.tolist()])
            similarities = self.compute_encoder_features(rows[encoded])
            scores[encoded, :NEW_WORD] += self.scorer.score_features(similarities)

        probabilities = np.exp(scores - best)
        totals = probabilities.sum(axis=1)
        probabilities /= totals[:, None]
        mixture_weights = self._compute_mixture_weights(probabilities, is_encoded, is_damped)
        if (log_odds := features.candidates.get("lexicon")) is not None:
            is_attested = (log_odds[:, 0] >= _ATTESTED_LOG_ODDS) & is_encoded
            mixture_weights[is_attested] = probabilities[is_attested]
        vectors = np.einsum("so,sod->sd", mixture_weights, rows)
        return Resolutions(
            word_ids,
            probabilities,
            normalize_rows(vectors) if self.center is None else vectors,
            (probabilities * weights).sum(axis=1, dtype=np.float32),
            best[:, 0] + np.log(totals),
            mixture_weights,
            np.einsum("so,sod->sd", _normalize_literal(mixture_weights), rows[:, COMPOUND:]),
            (_normalize_literal(probabilities) * weights[:, COMPOUND:]).sum(axis=1),
        )

    def _score_spellings(self, strings: Sequence[str]) -> tuple[Ints, Scores, OutcomeFeatures]:
        """Return the (strings, 4) top candidates, the (strings, 6) scores and their features.

        The score of `COMPOUND` is left at -inf.
        """
        features = self.scorer.compute_features(strings)
        word_ids, candidate_scores = (
            features.word_ids,
            self.scorer.score_features(features.candidates),
        )
        candidate_scores[~features.is_possible] = -np.inf
        scores = np.full((len(strings), NEW_WORD + 1), -np.inf)
        scores[:, NEW_WORD] = self.scorer.score_new_words(strings, features)
        for index, string in enumerate(strings):
            if string in self.literal_words:
                candidate_scores[index] = -np.inf
            elif (word_id := self.variants.get(string)) is not None:
                candidate_scores[index] = scores[index, NEW_WORD] = -np.inf
                word_ids[index, 0], candidate_scores[index, 0] = (
                    word_id,
                    self.scorer.priors[word_id],
                )
        order = (-candidate_scores).argsort(axis=1, kind="stable")
        top = np.arange(len(strings))[:, None], order[:, :TOP_CANDIDATE_COUNT]
        scores[:, :COMPOUND] = candidate_scores[top]
        return word_ids[top], scores, features

    def _add_compounds(
        self,
        strings: Sequence[str],
        derivations: dict[int, Compound],
        scores: Scores,
        rows: Floats,
        weights: Floats,
    ) -> Mask:
        """Fill the `COMPOUND` column of `scores`, `rows` and `weights` for strings with parts.

        Returns:
            (strings,) True where the compound is a guess that leans on the candidates, as a new
            word does. A coinage or a separator is no such guess.
        """
        is_damped = np.zeros(len(strings), bool)
        word_to_id = self.scorer.word_to_id
        separated: dict[int, list[str]] = {}
        compounds: dict[int, Compound] = {}
        for index, (candidate_score, new_word_score) in enumerate(scores[:, ::NEW_WORD].tolist()):
            string = strings[index]
            if new_word_score == -np.inf:  # a stored variant
                continue
            if parts := split_at_separators(string, word_to_id):
                separated[index] = parts
                if string.split() != [string] or all(map(word_to_id.__contains__, parts)):
                    scores[index, NEW_WORD] = -np.inf
                continue
            compound, penalty = select_compound(
                self.scorer, string, derivations.get(index), candidate_score, new_word_score
            )
            if compound:
                compounds[index], is_damped[index] = compound, not compound.is_coinage
                scores[index, COMPOUND:] = compound.score, new_word_score - penalty
        if indices := list(compounds):
            pooled = self.embed_compounds(list(compounds.values()))
            rows[indices, COMPOUND], weights[indices, COMPOUND] = pooled
        if indices := list(separated):
            column = indices, COMPOUND
            scores[column], rows[column], weights[column] = self._resolve_parts(separated)
        return is_damped

    def _compute_mixture_weights(
        self, probabilities: Scores, is_encoded: Mask, is_damped: Mask
    ) -> Floats:
        """Return each outcome's (strings, 6) weight in the vector.

        A new word is often related to its candidates, as a plural or a variant name is. Giving them
        more weight than their probability brings the vector nearer to the true one. The encoder's
        vector has a minimum weight where it was computed, and otherwise none.
        """
        weights, settings = probabilities.copy(), self.scorer.weights
        if settings["compound_damping"] and is_damped.any():
            candidates = probabilities[:, :COMPOUND].sum(axis=1) + 1e-30
            damped = candidates * _damp_odds(probabilities[:, COMPOUND] / candidates)
            np.copyto(weights[:, COMPOUND], damped, where=is_damped)
        odds = probabilities[:, NEW_WORD] / (probabilities[:, :NEW_WORD].sum(axis=1) + 1e-30)
        odds = is_encoded * (_damp_odds(odds) + settings["min_encoder_odds"])
        weights[:, NEW_WORD] = (weights[:, :NEW_WORD].sum(axis=1) + 1e-30) * odds
        return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)

    def _resolve_parts(self, separated: dict[int, list[str]]) -> tuple[Scores, Floats, Floats]:
        """Return the score, vector and pooling weight of each list of parts, known or not."""
        parts = list(itertools.chain(*separated.values()))
        word_ids = np.array([self.scorer.word_to_id.get(part, -1) for part in parts])
        vectors = self.embeddings.get_rows(word_ids.clip(min=0))
        weights, priors = self.pooling_weights[word_ids], self.scorer.priors[word_ids]
        if (is_unknown := word_ids < 0).any():
            resolved = self.resolve_strings(list(itertools.compress(parts, is_unknown)))
            vectors[is_unknown], weights[is_unknown] = resolved.vectors, resolved.pooling_weights
            priors[is_unknown] = resolved.log_evidence
        starts = compute_offsets(list(map(len, separated.values())))[:-1]
        return np.add.reduceat(priors, starts), *_pool_parts(vectors, weights, starts)


def select_compound(
    scorer: OutcomeScorer,
    string: str,
    derivation: Compound | None,
    candidate_score: float,
    new_word_score: float,
) -> tuple[Compound | None, float]:
    """Return the better of `derivation` and a split of `string`, and the new word's penalty.

    A split must come close to the best `candidate_score`, and to `new_word_score`.
    """
    min_score = max(
        candidate_score - AMBIGUITY_MARGIN,
        new_word_score - _NEW_WORD_PENALTY_BESIDE_PARTS,
        derivation.score if derivation else -np.inf,
    )
    if split := scorer.find_concatenation(string, min_score):
        return split, max(
            _NEW_WORD_PENALTY_BESIDE_PARTS - split.features["compound_short_parts"], 0
        )
    return derivation, 0


def _pool_parts(vectors: Floats, weights: Floats, starts: Ints) -> tuple[Floats, Floats]:
    """Return the weighted mean and the total weight of each run of (parts, dim) `vectors`."""
    totals = np.add.reduceat(weights, starts)
    sums = np.add.reduceat(vectors * weights[:, None], starts)
    return np.asarray(sums / totals[:, None]), totals


def _damp_odds(odds: Scores) -> Scores:
    """Shrink large `odds` of a literal reading against the candidates: 100 becomes 1.6."""
    return np.asarray(np.minimum(odds, _DAMPING_FACTOR * odds**_DAMPING_POWER))


def _normalize_literal(weights: Scores | Floats) -> Floats:
    """Return the `COMPOUND` and `NEW_WORD` columns of (strings, 6) `weights`, summing to 1."""
    literal = weights[:, COMPOUND:]
    return (literal / (literal[:, :1] + literal[:, 1:] + 1e-30)).astype(np.float32)

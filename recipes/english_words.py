"""The vocabulary of the bundled model: frequent English words, without misspellings."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import numpy as np
import wordfreq
from sklearn.linear_model import LogisticRegression

from spellvec.core.arrays import iter_slices, normalize_rows
from spellvec.core.settings.base_settings import CorpusReaderOptions
from spellvec.models.word_vectors import WordVectors
from spellvec.spelling.candidate_generator import CandidateGenerator
from spellvec.spelling.default_edits import build_default_edit_model
from spellvec.spelling.edit_learning import SpellingPairs, train_edit_model
from spellvec.spelling.letters import strip_accents
from spellvec.text.corpus import read_corpus
from spellvec.text.corpus_sources import read_chunks
from spellvec.text.tokenizer import Tokenizer

VOCABULARY_SIZE = 150_000
_FREQUENCY_SCALE = 1e9
"""All frequencies here are occurrences per billion words."""
_MAX_SCOWL_SIZE = 70  # larger lists contain archaic forms that are typos today
_MAX_TRUSTED_SCOWL_SIZE = 50
_MAX_DICTIONARY_TYPO_RATIO = 20
_STRONG_TYPO_RATIO = 15
_MIN_SHORT_FORM_FREQUENCY = 4000
_MIN_DESCRIBED_FREQUENCY = 100
_MIN_FUNCTION_WORD_FREQUENCY = 4_000_000
_MIN_COMMON_WORD_FREQUENCY = 100_000
_MIN_RELATED_COSINE = 0.3
_PLAIN_WORD_PATTERN = re.compile(r"[a-z0-9][a-z0-9'.,+#-]*")
# wordfreq splits at hyphens and replaces digits with zeros, so it cannot count these tokens.
_CORPUS_ONLY_PATTERN = re.compile(r"-|\d\d|\d[.,]|^\d+$|^'s$")


def select_vocabulary(
    scowl: Path,
    corpus: list[Path],
    spellings: SpellingPairs,
    required_words: Collection[str],
    web_model: WordVectors,
) -> dict[str, int]:
    """Return the vocabulary with each word's occurrences per billion, the most frequent first.

    Args:
        scowl: The directory of the SCOWL word lists.
        corpus: Edited English text. Its frequencies are mixed with those of wordfreq.
        spellings: Known (misspelling, correction) pairs.
        required_words: Words that are always included.
        web_model: Vectors trained on web text, whose vocabulary includes common misspellings.
    """
    tokenizer = Tokenizer()
    dictionary, trusted_words, ordinary_words = read_scowl(scowl, tokenizer)
    with read_corpus(read_chunks(corpus, CorpusReaderOptions()), tokenizer, 2) as text:
        scaled_counts = text.counts * _FREQUENCY_SCALE / text.token_count
        edited = Counter(dict(zip(text.words, scaled_counts, strict=True)))
    probabilities = wordfreq.get_frequency_dict("en", "large")
    general = Counter({word: _FREQUENCY_SCALE * p for word, p in probabilities.items()})
    frequencies = Counter()
    for word in sorted(general.keys() | edited.keys()):
        is_token = tokenizer.tokenize(word) == [word] or general[word] > 30_000  # keeps `it's`
        if word == "'s" or (is_token and _PLAIN_WORD_PATTERN.fullmatch(strip_accents(word))):
            mixed = 0.8 * general[word] + 0.2 * edited[word]
            frequencies[word] = edited[word] if _CORPUS_ONLY_PATTERN.search(word) else mixed
    for word in required_words:
        frequencies[word] = max(frequencies[word], general[word], _MIN_DESCRIBED_FREQUENCY)

    unverified = [w for w in frequencies if w not in trusted_words and w not in required_words]
    typo_ratios = _estimate_typo_ratios(unverified, frequencies, spellings, web_model)
    misspellings = {typo for typo, _ in spellings}
    without_apostrophe = {word.replace("'", "") for word in dictionary if general[word] > 10_000}

    def is_concatenation(word: str) -> bool:
        """Return whether `word` is a function word followed by a common word, without a space."""
        return any(
            general[word[:split]] > _MIN_FUNCTION_WORD_FREQUENCY
            and general[word[split:]] > _MIN_COMMON_WORD_FREQUENCY
            for split in range(1, len(word) - 2)
        )

    def is_correctly_spelled(word: str) -> bool:
        if word not in typo_ratios or _CORPUS_ONLY_PATTERN.search(word) or word[-1].isdigit():
            return True
        ratio = typo_ratios[word]
        if word in dictionary:
            may_be_typo = ratio > _MAX_DICTIONARY_TYPO_RATIO
        elif word in misspellings or word in without_apostrophe:
            return False
        else:
            may_be_typo = ratio > 1 or is_concatenation(word) or re.search(r"(.)\1\1", word)
        if not may_be_typo or (len(word) <= 3 and general[word] > _MIN_SHORT_FORM_FREQUENCY):  # lol
            return True
        # Typos are much rarer in edited text than on the web, so a high frequency there clears it.
        if ratio < _STRONG_TYPO_RATIO and not is_concatenation(word):
            return edited[word] > general[word] / 8
        return edited[word] > max(200, general[word] / 2)

    def compute_priority(word: str) -> float:
        """Favor ordinary words over names, and both over hyphenated words, which can be split."""
        factor = 30 if word in ordinary_words else 0.2 if _CORPUS_ONLY_PATTERN.search(word) else 1
        return np.inf if word in required_words else factor * frequencies[word]

    ranked = sorted(filter(is_correctly_spelled, frequencies), key=compute_priority, reverse=True)
    words = sorted(ranked[:VOCABULARY_SIZE], key=frequencies.__getitem__, reverse=True)
    return {word: max(round(frequencies[word]), 1) for word in words}


def _estimate_typo_ratios(
    strings: list[str], frequencies: Counter, spellings: SpellingPairs, web_model: WordVectors
) -> dict[str, float]:
    """Map each of `strings` to its expected count as a typo, divided by its observed count.

    The expected count is the largest that any one word at least twice as frequent would produce.
    """
    words, counts = zip(*frequencies.most_common(), strict=True)
    counts = np.array(counts).clip(min=1)
    vectors = web_model.embed(words, missing="zeros")
    mean = vectors[:100_000].mean(axis=0)
    vectors = normalize_rows(vectors - vectors.any(axis=1, keepdims=True) * mean)
    word_ids = {word: index for index, word in enumerate(words)}
    # On the web, misspellings occur in distinctive contexts, so a linear probe can detect them.
    positives = [word_ids[typo] for typo, _ in spellings if typo in word_ids]
    positives = [index for index in positives if vectors[index].any()]
    train_ids = [*positives, *np.flatnonzero(vectors.any(axis=1))[20_000::10]]
    labels = np.arange(len(train_ids)) < len(positives)
    probe = LogisticRegression(class_weight="balanced").fit(vectors[train_ids], labels)
    has_typo_vector = probe.predict_proba(vectors)[:, 1] > 0.7
    edit_model = train_edit_model(build_default_edit_model(words), spellings, words)
    generator = CandidateGenerator(edit_model, words, counts / counts.sum())
    typo_ratios = []
    for batch in iter_slices(len(strings), 512):
        string_ids = np.array([word_ids[string] for string in strings[batch]])
        candidates = generator.generate_candidates(strings[batch])
        count_ratios = counts[candidates.word_ids] / counts[string_ids, None]
        cosines = np.einsum("sd,scd->sc", vectors[string_ids], vectors[candidates.word_ids])
        is_related, is_typo = cosines > _MIN_RELATED_COSINE, has_typo_vector[string_ids, None]
        # The evidence from the web vectors scales the candidate's typo rate.
        rates = np.select([is_related & is_typo, is_related | is_typo], [100, 3], 0.2)
        ratios = count_ratios * np.exp(candidates.edit_log_probs) * rates * (count_ratios > 2)
        typo_ratios += ratios.max(axis=1).tolist()
    return dict(zip(strings, typo_ratios, strict=True))


def read_scowl(directory: Path, tokenizer: Tokenizer) -> tuple[set[str], set[str], set[str]]:
    """Return all SCOWL words, those of its small lists, and those not names or abbreviations."""
    dictionary, trusted_words, ordinary_words = set(), set(), set()
    for path in directory.iterdir():
        match = re.fullmatch(r"(?:english|american|british|british_z)-([a-z-]+)\.(\d+)", path.name)
        if match and int(match[2]) <= _MAX_SCOWL_SIZE:
            words = set(tokenizer.fold(path.read_text("utf-8")).split())
            dictionary |= words
            if int(match[2]) <= _MAX_TRUSTED_SCOWL_SIZE:
                trusted_words |= words
            if match[1] in ("words", "contractions"):
                ordinary_words |= words
    return dictionary, trusted_words, ordinary_words

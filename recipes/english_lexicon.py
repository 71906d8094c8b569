"""What dictionaries and corpora say about English strings that have no row in the model."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from resolver_fitting import iter_string_batches
from scipy.special import expit

from spellvec.io.streams import read_lines
from spellvec.spelling.lexicon import Lexicon
from spellvec.spelling.outcome_scoring import OutcomeScorer

_WORD = re.compile(r"[^\W\d_]{2,}")
_SCOWL_FILE = re.compile(r"(?:english|american|british|british_z)-[a-z-]+\.(\d+)")
_MIN_WEB_FREQUENCY = 1e-8
_MISSPELLING_LOG_ODDS = -6.0
_MAX_LEXICON_SIZE = 160_000


@dataclass(frozen=True)
class WordSources:
    """Three independent lists of lowercase strings. Only the first has no misspellings."""

    scowl_sizes: dict[str, int]
    """The smallest SCOWL list that has each word, from 10 (common) to 95 (archaic)."""
    web_frequencies: dict[str, float]
    edited_counts: Counter

    def get_strings(self) -> list[str]:
        """Return every alphabetic string that a source has."""
        strings = {*self.scowl_sizes, *self.web_frequencies, *self.edited_counts}
        return sorted(filter(str.isalpha, strings))

    def compute_features(self, strings, spelling_features):
        """Return (strings, features) evidence that each is a real word; zeros if no source has it.

        A source lists misspellings too, so its evidence also depends on the (strings, n)
        `spelling_features`, which say how probable the string is as a misspelling.
        """
        sizes = np.array([self.scowl_sizes.get(string, 100) for string in strings])
        web = np.array([self.web_frequencies.get(string, 0) for string in strings])
        edited = np.array([self.edited_counts[string] for string in strings])
        columns = [
            sizes <= 70,
            sizes <= 80,
            sizes <= 95,
            web > 0,
            np.log(np.maximum(web / _MIN_WEB_FREQUENCY, 1)),
            edited > 0,
            edited > 1,
            np.log(np.maximum(edited, 1)),
            (edited > 0) & (web > 0),
        ]
        for is_listed in (web > 0, edited > 0, sizes <= 95):
            columns += [is_listed * feature for feature in spelling_features.T]
        return np.stack(columns, axis=1, dtype=np.float32)


def read_scowl_sizes(directory: Path) -> dict[str, int]:
    """Return the size of the smallest SCOWL list in `directory` that has each word."""
    sizes = {}
    for path in directory.iterdir():
        if match := _SCOWL_FILE.fullmatch(path.name):
            for word in path.read_text("utf-8").lower().split():
                sizes[word] = min(int(match[1]), sizes.get(word, 100))
    return sizes


def count_cased_words(path: Path) -> Counter:
    """Count the runs of letters in the text file `path`, as they are written."""
    return Counter(word for line in read_lines(path) for word in _WORD.findall(line))


def lowercase_counts(*counters: Counter) -> Counter:
    """Sum `counters` over case."""
    totals = Counter()
    for counter in counters:
        for word, count in counter.items():
            totals[word.lower()] += count
    return totals


def describe_spellings(scorer: OutcomeScorer, strings: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return how each of `strings` relates to its nearest word, ignoring any lexicon.

    Returns:
        (strings, 7) features of about unit scale, which do not depend on the scorer's weights; and
        the (strings,) log odds of the best candidate against a new word, which do.
    """
    columns, log_odds = np.empty((len(strings), 7), np.float32), np.empty(len(strings))
    for rows in iter_string_batches(strings):
        batch = [strings[row] for row in rows]
        features = scorer.compute_features(batch)
        features.candidates.pop("lexicon", None)
        candidates, new_word = features.candidates, features.new_word
        scores = np.where(features.is_possible, candidates["frequency"] + candidates["edit"], -35)
        best = np.arange(len(rows)), scores.argmax(axis=1)
        columns[rows] = np.transpose([
            scores[best].clip(-35) / 5 + 5,
            np.where(features.is_possible, candidates["edit"], -20)[best].clip(-20) / 5 + 2,
            candidates["same_sound"][best],
            candidates["same_consonants"][best],
            new_word["new_word_letters"].clip(-40) / 10 + 2,
            new_word["new_word_short"] / 2,
            candidates.get("coinage", np.zeros(scores.shape))[best],
        ])  # fmt: skip
        scores = np.where(features.is_possible, scorer.score_features(candidates), -99)
        log_odds[rows] = scores.max(axis=1) - scorer.score_new_words(batch, features)
    return columns, log_odds


def build_lexicon(scorer, sources: WordSources, source_weights, misspellings: set[str]) -> Lexicon:
    """Store the log odds of the strings whose probability as a misspelling they change the most.

    Args:
        scorer: scores with the fitted weights.
        sources: the strings, and their evidence.
        source_weights: the weight of each column of `WordSources.compute_features`.
        misspellings: strings that are known to be misspelled.
    """
    strings = sorted({*sources.get_strings(), *misspellings} - scorer.word_to_id.keys())
    spelling_features, typo_log_odds = describe_spellings(scorer, strings)
    features = sources.compute_features(strings, spelling_features)
    log_odds = features @ source_weights
    # A word that a dictionary or edited text vouches for is exempt from the prior on homophones.
    is_vouched = np.array([
        sources.scowl_sizes.get(string, 100) <= 70 or sources.edited_counts[string] >= 5
        for string in strings
    ])  # fmt: skip
    log_odds -= is_vouched * spelling_features[:, 2] * scorer.weights["new_word_homophone"]
    log_odds[[string in misspellings for string in strings]] = _MISSPELLING_LOG_ODDS
    changes = abs(expit(typo_log_odds) - expit(typo_log_odds - log_odds))
    counts = [
        sources.web_frequencies.get(s, 0) / _MIN_WEB_FREQUENCY + sources.edited_counts[s]
        for s in strings
    ]
    top = np.argsort(-changes * np.sqrt(1 + np.array(counts)), kind="stable")[:_MAX_LEXICON_SIZE]
    return Lexicon.from_log_odds({strings[index]: log_odds[index] for index in top})

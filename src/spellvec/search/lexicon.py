"""A model's frequent words, which distinguish ordinary words from names and codes."""

import functools
from collections.abc import Sequence

from spellvec.search.tokenization import TOKENIZER

_COMMON_WORD_COUNT = 30_000
_SHORT_WORD_MAX_RANK = 300
_SHORT_WORD_MAX_LETTERS = 3
_HALF_WEIGHT_RANK = 100


class Lexicon:
    """The search tokens of a model's frequent words."""

    def __init__(self, words_by_frequency: Sequence[str]) -> None:
        """Tokenize a vocabulary that is in descending order of frequency.

        `common` maps the tokens of all its words to their ranks, from 1. `ordinary` omits single
        letters and all but the most frequent short words, since nearly any three letters are some
        rare abbreviation.
        """
        tokens = dict.fromkeys(TOKENIZER.tokenize_lines(" ".join(words_by_frequency)))
        self.common = {token: rank for rank, token in enumerate(tokens, 1)}
        top_words = TOKENIZER.tokenize_lines(" ".join(words_by_frequency[:_SHORT_WORD_MAX_RANK]))
        self.ordinary = {word for word in self.common if len(word) > _SHORT_WORD_MAX_LETTERS}
        self.ordinary.update(word for word in top_words if len(word) > 1)

    def get_content_weight(self, token: str) -> float:
        """Return a weight in (0, 1] that is low for a function word, such as `how` or `the`.

        It is smooth inverse frequency under Zipf's law. A number or an uncommon word has 1.
        """
        rank = self.common.get(token) if token.isalpha() else None
        return rank / (rank + _HALF_WEIGHT_RANK) if rank else 1


def build_lexicon(words_by_frequency: Sequence[str]) -> Lexicon:
    """Build the sets of common words from a model's vocabulary, sorted by descending frequency.

    Only the first 30,000 `words_by_frequency` are used. Consecutive calls with the same words
    return one shared `Lexicon`, which must not be modified.
    """
    return _build_cached_lexicon(tuple(words_by_frequency[:_COMMON_WORD_COUNT]))


_build_cached_lexicon = functools.lru_cache(maxsize=1)(Lexicon)

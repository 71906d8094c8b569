"""Removal of the writing systems that a model has no vocabulary for, before embedding.

A character encoder gives any string a vector. In a script that it was not trained on, that vector
is noise, which hides the signal of the character n-grams.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from spellvec.models.word_vectors import WordVectors
from spellvec.spelling.letters import get_script

_VOCABULARY_SAMPLE_SIZE = 20_000
_MIN_VOCABULARY_FRACTION = 0.002


def detect_scripts(base: WordVectors) -> list[str] | None:
    """Return the scripts of `base`'s vocabulary, or None if it may embed any script."""
    if base.contextual or not base.words:
        return None
    words = base.words[:: len(base.words) // _VOCABULARY_SAMPLE_SIZE + 1]
    counts = Counter(get_script(word[-1]) for word in words if word)
    min_count = _MIN_VOCABULARY_FRACTION * len(words)
    return sorted(script for script, count in counts.items() if script and count >= min_count)


def find_other_letters(texts: Sequence[str], scripts: Collection[str] | None) -> set[str]:
    """Return the non-ASCII letters and marks of `texts` that are not in `scripts`."""
    if scripts is None:
        return set()
    characters = set("".join(text for text in texts if not text.isascii()))
    allowed = {"", *scripts}
    return {c for c in characters if not c.isascii() and get_script(c) not in allowed}


def remove_other_scripts(texts: Sequence[str], scripts: Collection[str] | None) -> list[str]:
    """Remove the letters that are not in `scripts`, and empty a text that has mostly those."""
    if not (letters := find_other_letters(texts, scripts)):
        return list(texts)
    pattern = re.compile(f"[{''.join(sorted(letters))}]+")

    def remove_letters(text: str) -> str:
        remainder = pattern.sub(" ", text)
        is_minor = 2 * sum(map(str.isalpha, remainder)) < sum(map(str.isalpha, text))
        return "" if is_minor else remainder

    return [text if text.isascii() else remove_letters(text) for text in texts]

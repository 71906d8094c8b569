"""Word segmentation with ICU for scripts without spaces, and the detection of such text."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

import regex

from spellvec.core.registry import translate_import_errors

_IDEOGRAPHS = r"\p{Han}\p{Hiragana}\p{Katakana}ー"
_ALPHABETS = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_UNSPACED = regex.compile(rf"[{_IDEOGRAPHS}{_ALPHABETS}]{{2,}}")
# A run that is longer than nearly any word. Katakana is excluded, since loanwords are often long.
_LONG_UNSPACED = regex.compile(rf"[\p{{Han}}\p{{Hiragana}}]{{7,}}|[{_ALPHABETS}]{{20,}}")
_JAPANESE = regex.compile(
    r"\p{Hiragana}{2}\p{Katakana}+\p{Hiragana}|\p{Han}\p{Hiragana}+\p{Han}{2}"
)
# Voicing marks with the kana before them; half-width, circled and squared kana; radicals and
# compatibility ideographs. Thai and Lao are excluded: ICU's dictionaries lack NFKC's vowels.
_UNNORMALIZED_CJK = re.compile(
    "[\u3041-\u30ff]?"
    "[\u3099\u309a\uff66-\uff9f\u32d0-\u3357\u2e80-\u2fd5\uf900-\ufaff\U0002f800-\U0002fa1d]+"
)
_MIN_UNSPACED_FRACTION = 0.01
_MIN_UNSPACED_CHARACTERS = 500
"""Fewer are assumed to be quotations, unless they are a third of the text."""
_WINDOW_CHARACTERS = 1 << 21


def segment_words(text: str) -> str:
    """Insert spaces between the words of Chinese, Japanese, Thai, Lao, Khmer and Burmese."""
    return text if text.isascii() else _UNSPACED.sub(_segment_match, _normalize_cjk(text))


def _normalize_cjk(text: str) -> str:
    return _UNNORMALIZED_CJK.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)


def _segment_match(match: regex.Match[str]) -> str:
    with translate_import_errors():
        from icu4py.breakers import WordBreaker
    return f" {' '.join(WordBreaker(match[0], 'und'))} "


def has_unspaced_words(words: list[str]) -> bool:
    """Return whether over a tenth of the vocabulary `words` is in scripts without spaces."""
    return len(_UNSPACED.findall(" ".join(words))) > 0.1 * len(words)


class Segmenter:
    """A filter over corpus chunks that starts segmenting at the first unsegmented chunk.

    A presegmented corpus therefore keeps its words, and one with a few quotations does not require
    ICU. `is_active` tells whether segmentation has started.
    """

    def __init__(self, *, is_enabled: bool = True) -> None:
        self._is_enabled = is_enabled
        self.is_active = False

    def __call__[Chunk](self, chunks: Iterable[Chunk]) -> Iterator[Chunk | str]:
        """Yield `chunks`, segmented where necessary. Token lists are never changed."""
        window_length = 0
        for chunk in chunks:
            if not (self._is_enabled and isinstance(chunk, str)):
                yield chunk
                continue
            window_length = max(min(window_length + len(chunk), _WINDOW_CHARACTERS), len(chunk))
            self.is_active = self.is_active or _is_unsegmented(chunk, window_length)
            yield segment_words(chunk) if self.is_active else chunk


def _is_unsegmented(text: str, window_length: int) -> bool:
    """Return whether `text` has enough long runs without spaces to require segmentation.

    The threshold is relative to `window_length`, the characters of `text` and of recent chunks.
    """
    threshold = max(_MIN_UNSPACED_FRACTION * window_length, _MIN_UNSPACED_CHARACTERS)
    threshold = min(threshold, window_length / 3)
    # These scripts take three bytes a character, so the byte length rules out most texts.
    if text.isascii() or len(text.encode("utf-8", "surrogatepass")) < len(text) + 2 * threshold:
        return False
    normalized = _normalize_cjk(text)
    runs = _LONG_UNSPACED.findall(normalized) + _JAPANESE.findall(normalized)
    return sum(map(len, runs)) >= threshold * len(normalized) / len(text)

"""Splitting of strings that are several words, joined by separators or concatenated."""

import re
from collections.abc import Mapping, Sequence

from spellvec.text.tokenizer import Tokenizer

_SEPARATORS = re.compile(r"[_\u200c\u200d]+|(?<!\d)[-']|[-'](?!\d)")
_THREE_LETTERS = re.compile(r"[^\W\d_]{3}")
_DIGIT = re.compile(r"\d")
_TOKENIZER = Tokenizer(keep_case=True, revision=2)  # fixed, since saved models depend on it
_MIN_PART_LENGTH = 3
_MAX_RANK_BY_LENGTH = {1: 12, 2: 150}
"""A part under `_MIN_PART_LENGTH` must be among this many most frequent words."""
_PENALTY_BY_LENGTH = {1: 4.5, 2: 4.0, 3: 3.0, 4: 1.0}
"""In nats. A short word often occurs inside a misspelling by chance."""
_MAX_STRING_LENGTH = 48
_MAX_TWO_WORD_SCORE = -18.0
"""The summed scores of two frequent words, an upper bound that prunes the search."""


def split_at_separators(string: str, word_to_id: Mapping[str, int]) -> list[str]:
    """Split `string` at whitespace or punctuation: `credit_card` gives `credit` and `card`.

    A token that is in the vocabulary `word_to_id`, such as `well-known`, stays whole. Separated
    single letters are joined: `u.s.a` gives `usa`.

    Returns:
        The parts, or an empty list if `string` is a single word, a number or a code.
    """
    if string.isalnum():
        return []
    if string.split() != [string]:
        return string.split()
    if _is_numeric(string):
        return []
    parts = [
        part
        for token in _TOKENIZER.tokenize(string)
        for part in ([token] if token in word_to_id else filter(None, _SEPARATORS.split(token)))
    ]
    if len(parts) > 1 and all(len(part) == 1 and part.isalpha() for part in parts):
        return ["".join(parts)]
    # The mean of the parts ignores order, so it would equate `model 3/4` and `model 4/3`.
    return [] if parts == [string] or sum(map(_is_numeric, parts)) > 1 else parts


def _is_numeric(string: str) -> bool:
    """Return whether `string` is a number or a code: it has a digit and no run of three letters."""
    return bool(_DIGIT.search(string)) and not _THREE_LETTERS.search(string)


def split_concatenated(
    string: str, word_to_id: Mapping[str, int], scores: Sequence[float], min_score: float
) -> tuple[float, tuple[int, ...]]:
    """Segment `string` into two or more vocabulary words (`waterbottle`) by Viterbi search.

    A segmentation's score is the sum of its words' `scores`, minus a penalty for each short word.

    Args:
        string: the string to segment. It must be alphanumeric, with at most 48 characters.
        word_to_id: the vocabulary, with ids in descending order of frequency.
        scores: each word's log prior in nats, by word id.
        min_score: the score that a segmentation must exceed.

    Returns:
        The best segmentation's total penalty in nats and its word ids; (0, ()) if there is none.
    """
    length, get_id = len(string), word_to_id.get
    if length > _MAX_STRING_LENGTH or not string.isalnum():
        return 0, ()
    lower = string if string.islower() or len(string.lower()) != length else string.lower()
    if lower is string and min_score >= _MAX_TWO_WORD_SCORE:  # the common case: two words or none
        for cut in range(1, length):
            if string[cut:] in word_to_id and string[:cut] in word_to_id:
                break
        else:
            return 0, ()
    best: dict[int, tuple[float, tuple[int, ...]]] = {0: (0.0, ())}  # by prefix length
    for start in range(length):
        if start not in best:
            continue
        prefix_score, word_ids = best[start]
        can_split_suffix = not start or prefix_score + _MAX_TWO_WORD_SCORE > min_score
        for stop in range(start + 1 if can_split_suffix else length, length + 1 - (not start)):
            index = get_id(string[start:stop])
            if index is None and (lower is string or (index := get_id(lower[start:stop])) is None):
                continue
            is_valid = stop - start >= _MIN_PART_LENGTH or index < _MAX_RANK_BY_LENGTH[stop - start]
            is_valid = is_valid and string[start:stop].isalpha()
            # An integer may end a name.
            if not is_valid and stop == length and start >= _MIN_PART_LENGTH:
                is_valid = string[start:].isdigit() and string[:start].isalpha()
            if is_valid:
                score = prefix_score + scores[index] - _PENALTY_BY_LENGTH.get(stop - start, 0)
                if score > best.get(stop, (min_score,))[0]:
                    best[stop] = score, (*word_ids, index)
    score, word_ids = best.get(length, best[0])
    return sum(scores[index] for index in word_ids) - score, word_ids

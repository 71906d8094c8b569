"""A string heuristic for whether two words are forms of the same word."""

from spellvec.spelling.letters import strip_accents


def is_variant(word: str, other: str) -> bool:
    """Return whether two words differ only by case, accents, a short suffix or a few typos.

    The suffix has at most 3 letters. The allowed edit distance, with transpositions, is 0 if the
    shorter word has under 4 letters, 1 if it has under 8, and otherwise 2.
    """
    from rapidfuzz.distance import OSA

    short, long = sorted((strip_accents(w.casefold()) for w in (word, other)), key=len)
    is_stem = len(short) >= 3 and long.startswith(short)
    if is_stem and len(long) - len(short) <= min(3, len(short) - 2):
        return True
    max_distance = min(len(short) // 4, 2)
    return OSA.distance(short, long, score_cutoff=max_distance) <= max_distance

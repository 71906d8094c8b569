"""Word vectors from WordNet's synsets, in the vector space of an existing embedding matrix."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from spellvec.core.arrays import compute_offsets, normalize_rows, sum_bags

_SENSE_KEY_POS = {"1": "noun", "2": "verb", "3": "adj", "4": "adv", "5": "adj"}
_POINTER_POS = {"n": "noun", "v": "verb", "a": "adj", "s": "adj", "r": "adv"}
# Pointer symbols: hypernym, instance hypernym, similar to, derivationally related, pertainym.
_RELATIONS = ("@", "@i", "&", "+", "\\")
_SUFFIX_RULES = {
    "noun": ("s:", "es:", "ies:y", "men:man"),
    "verb": ("s:", "es:", "ies:y", "ed:", "ed:e", "ing:", "ing:e"),
    "adj": ("er:", "er:e", "est:", "est:e"),
    "adv": (),
}


def compute_sense_vectors(wordnet: Path, words, probabilities, vectors):
    """Return a (words, dim) matrix: the weighted mean of each word's synset vectors, or zeros.

    A synset's vector combines those of its lemmas, its definition and its related synsets.

    Args:
        wordnet: The directory of the WordNet database.
        words: The vocabulary.
        probabilities: (words,) unigram probabilities, for smooth inverse frequency weights.
        vectors: (words, dim) embeddings.
    """
    word_ids = {word: index for index, word in enumerate(words)}
    word_weights = 1e-4 / (1e-4 + probabilities)
    synsets = {
        (pos, line[:8]): line
        for pos in _SUFFIX_RULES
        for line in (wordnet / f"data.{pos}").read_text("latin-1").splitlines()
        if not line.startswith(" ")
    }
    synset_ids = {key: index for index, key in enumerate(synsets)}

    def build_bag(text):
        indices = [word_ids[w] for w in re.findall("[a-z]+", text.lower()) if w in word_ids]
        return [(index, word_weights[index]) for index in indices]

    names, definitions, related = [], [], []
    for line in synsets.values():
        head, _, gloss = line.partition(" | ")
        fields = head.split()
        lemmas = fields[4 : 4 + 2 * int(fields[3], 16) : 2]
        names.append(build_bag(" ".join(lemma.partition("(")[0] for lemma in lemmas)))
        definitions.append(build_bag(gloss.partition('; "')[0]))
        pointers = re.findall(r" (\S{1,2}) (\d{8}) ([nvasr]) ", head)
        targets = [(_POINTER_POS[p], offset) for sign, offset, p in pointers if sign in _RELATIONS]
        related.append([(synset_ids[target], 1) for target in targets])
    base = _average_bags(names, vectors) + _average_bags(definitions, vectors)
    synset_vectors = normalize_rows(base + _average_bags(related, base))

    senses_by_lemma = defaultdict(list)
    for line in (wordnet / "index.sense").read_text("latin-1").splitlines():
        key, offset, rank, tag_count = line.split()
        lemma, _, kind = key.partition("%")
        pos = _SENSE_KEY_POS[kind[0]]
        weight = (1 + int(tag_count)) ** 0.5 / int(rank)
        senses_by_lemma[pos, lemma].append((synset_ids[pos, offset], weight))
    irregular = {
        (pos, line.split()[0]): line.split()[1:]
        for pos in _SUFFIX_RULES
        for line in (wordnet / f"{pos}.exc").read_text("latin-1").splitlines()
    }

    def find_senses(word):
        """Return the (synset index, weight) pairs of all possible lemmas of `word`."""
        if len(word) < 3:  # `in` and `as` are listed only as inch and arsenic
            return []
        forms = [
            (pos, form) for pos in _SUFFIX_RULES for form in [word, *irregular.get((pos, word), [])]
        ]
        for pos, endings in _SUFFIX_RULES.items():
            for old, new in (ending.split(":") for ending in endings):
                if word.endswith(old) and len(word) - len(old) + len(new) > 2:
                    forms.append((pos, word.removesuffix(old) + new))
        return [sense for form in dict.fromkeys(forms) for sense in senses_by_lemma.get(form, [])]

    return _average_bags(list(map(find_senses, words)), synset_vectors)


def _average_bags(bags, vectors):
    """Return the L2-normalized weighted sum of `vectors` for each list of (row, weight) pairs."""
    rows, weights = zip(*(pair for bag in bags for pair in bag), strict=True)
    offsets = compute_offsets(list(map(len, bags)))
    return normalize_rows(sum_bags(vectors, np.array(rows), np.float32(weights), offsets))

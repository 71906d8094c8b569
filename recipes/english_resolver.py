"""Fit the bundled model's resolver on misspellings and on real words that the model lacks.

The words, rows, encoder, edit model and text network stay as they are.
src/spellvec/models/README.md gives the command and its inputs.
"""

import argparse
import dataclasses
import itertools
import random
from collections import Counter
from pathlib import Path

import numpy as np
import wordfreq
from english_errors import abbreviate, make_homophones, misspell_by_ear
from english_lexicon import (
    WordSources,
    build_lexicon,
    count_cased_words,
    describe_spellings,
    lowercase_counts,
    read_scowl_sizes,
)
from english_words import read_scowl
from resolver_fitting import COMPOUND, NEW_WORD, collect_outcomes, fit_weights

import spellvec
from spellvec.core.registry import ENGLISH_MODEL_DIRECTORY
from spellvec.models.character.character_vectors import CharacterVectors
from spellvec.spelling.default_edits import build_default_edit_model
from spellvec.spelling.lexicon import Lexicon
from spellvec.spelling.spelling_model import DEFAULT_WEIGHTS, SpellingModel
from spellvec.spelling.spelling_pairs import read_spellings
from spellvec.spelling.typo_generator import TypoGenerator
from spellvec.text.tokenizer import Tokenizer

# The rules, and the weights that synthetic errors cannot teach: the edit model explains those
# errors too well to leave the encoder any evidence.
FIXED_WEIGHTS = {
    name: DEFAULT_WEIGHTS[name] for name in ("dropped_prefix", "coinage", "unedited")
} | {
    "lexicon": -1.0,
    "cosine": 2.0,
    "homophone_deficit": 0.3,
    "new_word_homophone": 0.0,
    "min_encoder_odds": 0.3,
}
HOMOPHONE_LOG_PRIOR = -2.5
"""Wikipedia has far more names that sound like a common word than typed text has."""
REAL_WORD = -1
# By kind of example: its weight, and the power of the intended word's frequency that scales it.
KIND_WEIGHTS = {
    "listed": (1.0, 0.4),
    "by ear": (0.8, 0.2),
    "homophones": (0.6, 0.2),
    "typed": (1.0, 0.2),
    "abbreviated": (1.0, 0),
    "names": (1.0, 0),
    "terms": (0.9, 0),
    "prefixed": (0.3, 0),
    "joined": (1.0, 0),
}
WEB_TYPO_WEIGHT = 4.0
"""A misspelling that the web has is typed more often than one that it lacks."""
LISTED_WEB_TYPO_WEIGHT = 3.0
"""A further factor, since the list has been cleared of the benchmarks' common misspellings."""
SOURCE_DROPOUT = 0.25
"""The fraction of real words that are hidden from the sources, as a user's own terms are."""
INFLECTION_PERCENT = 8
"""The odds that a misspelling also has the wrong inflection, where the others are as frequent."""
INFLECTION_COUNT = 8


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="+", type=Path, help="two or more files of edited English")
    parser.add_argument("--spellings", type=Path, required=True, help="misspellings and words")
    parser.add_argument("--scowl", type=Path, default="/usr/share/dict/scowl")
    arguments = parser.parse_args()
    model = fit_resolver(
        spellvec.load("en"), arguments.corpus, arguments.spellings, arguments.scowl
    )
    model.save(ENGLISH_MODEL_DIRECTORY, overwrite=True)


def fit_resolver(model, corpus: list[Path], spellings_path: Path, scowl: Path) -> CharacterVectors:
    """Return `model` with the current tokenizer, and new resolver weights, affixes and lexicon.

    The last file of `corpus` supplies the real words to fit on, and is no source until then.
    """
    pairs = read_spellings(spellings_path)
    *counts, fitting_counts = map(count_cased_words, corpus)
    web = wordfreq.get_frequency_dict("en", "large")
    sources = WordSources(read_scowl_sizes(scowl), web, lowercase_counts(*counts))
    spellings = SpellingModel(model.spellings.edit_model, weights=DEFAULT_WEIGHTS | FIXED_WEIGHTS)
    spellings = spellings.with_vocabulary(model.words, model.vectors)
    ordinary_words = read_scowl(scowl, model.tokenizer)[2]
    word_features = compute_word_features(model, spellings.affixes, ordinary_words)
    model = replace_spellings(model, spellings, word_features=word_features)

    examples = make_examples(model, pairs, sources, fitting_counts)
    weights, source_weights = fit_examples(model, examples, sources)
    model = replace_spellings(model, weights=weights | {"new_word_homophone": HOMOPHONE_LOG_PRIOR})
    sources.edited_counts.update(lowercase_counts(fitting_counts))
    misspellings = {typo for typo, _ in pairs if typo.isalpha()}
    lexicon = build_lexicon(model.resolver.scorer, sources, source_weights, misspellings)
    return replace_spellings(model, lexicon=lexicon)


def replace_spellings(model, spellings=None, **changes) -> CharacterVectors:
    """Return `model` with the current tokenizer, and `spellings` (or its own) after `changes`."""
    result = CharacterVectors(
        dataclasses.replace(model.vocabulary, tokenizer=Tokenizer()),
        model.encoder,
        model.rows,
        dataclasses.replace(spellings or model.spellings, **changes),
        model.context,
        model.text_network,
    )
    result.provenance = model.provenance
    return result


def compute_word_features(model, affixes, ordinary_words: set[str]) -> dict[str, np.ndarray]:
    """Return `SpellingModel.word_features`. The most productive suffixes count as inflections."""
    is_name = np.array([word not in ordinary_words for word in model.words])
    suffix_ids = [i for i in range(len(affixes.patterns)) if not affixes.is_prefix(i)]
    relative_frequencies = np.zeros(len(model))
    for word_id in np.flatnonzero(~is_name):
        derivations = affixes.find_derivations(model.words[word_id], model.key_to_index)
        for stem_id in {s for a, s in derivations if a in suffix_ids[:INFLECTION_COUNT]}:
            relative_frequencies[[word_id, stem_id]] += model.frequencies[[stem_id, word_id]]
    odds = INFLECTION_PERCENT * np.sqrt((relative_frequencies / model.frequencies).clip(max=20))
    return {"name": is_name.astype(np.uint8), "inflections": np.rint(odds).astype(np.uint8)}


def make_examples(model, pairs, sources: WordSources, cased_counts: Counter):
    """Return (kind, string, label) triples. A label is a word id, or `REAL_WORD`."""
    rng, known, affixes = random.Random(0), model.key_to_index, model.spellings.affixes
    words = [word for word in model.words[:80_000] if word.isalpha() and len(word) > 2]
    names = [word for word in words if model.spellings.word_features["name"][known[word]]]
    words = [word for word in words if sources.scowl_sizes.get(word, 100) <= 60]

    def sample_words(population, count, length_power=1):
        weights = [
            model.frequencies[known[w]] ** 0.7 * min(len(w), 8) ** length_power for w in population
        ]
        return rng.choices(population, weights, k=count)

    typed = sample_words(words, 3000) + sample_words(names, 900)
    generator = TypoGenerator(build_default_edit_model(model.words), model.words)
    typos = generator.misspell_words(typed, np.random.default_rng(0))
    misspellings = {
        "listed": rng.sample(pairs, 14_000),
        "by ear": [(misspell_by_ear(word, rng), word) for word in sample_words(words, 12_000)],
        "homophones": make_homophones(sample_words(words, 40_000, length_power=0), rng),
        "typed": zip(typos, typed, strict=True),
        "abbreviated": [(abbreviate(w), w) for w in sample_words(words, 900) if len(w) > 4],
    }
    counts = lowercase_counts(cased_counts)
    unknown = [word for word in counts if word not in known and word.isascii()]
    # A lowercase string that occurs once, and is in no dictionary, is often a typo.
    terms = [
        w for w in unknown if w in cased_counts and (counts[w] > 1 or w in sources.scowl_sizes)
    ]
    prefixes = [pattern[:-1] for pattern in affixes.patterns if pattern.endswith("-")]
    stems = [
        w for w in words[300:30_000] if 3 < len(w) < 9 and (f"{w}s" in known or f"{w}ed" in known)
    ]
    prefix_sample = rng.choices(prefixes, affixes.counts[: len(prefixes)] ** 1.5, k=8000)
    real_words = {
        "names": rng.sample([word for word in unknown if word not in cased_counts], 9000),
        "terms": rng.sample(terms, 12_000),
        "prefixed": [prefix + rng.choice(stems) for prefix in prefix_sample],
        "joined": map("".join, itertools.batched(sample_words(words, 2000), 2, strict=True)),
    }
    examples = [
        *((k, s, known[w]) for k, group in misspellings.items() for s, w in group if w in known),
        *((kind, string, REAL_WORD) for kind, group in real_words.items() for string in group),
    ]
    return [example for example in examples if example[1].isalpha() and example[1] not in known]


def fit_examples(model, examples, sources: WordSources):
    """Return the resolver's weights, and those of the sources, fitted jointly on `examples`."""
    kinds, strings, labels = zip(*examples, strict=True)
    kinds, strings, labels = np.array(kinds), list(strings), np.array(labels)
    is_on_web = np.array([string in sources.web_frequencies for string in strings]) & (labels >= 0)
    example_weights = np.where(is_on_web, WEB_TYPO_WEIGHT, 1)
    example_weights[is_on_web & (kinds == "listed")] *= LISTED_WEB_TYPO_WEIGHT
    for kind, (weight, power) in KIND_WEIGHTS.items():
        factors = model.frequencies[labels[kinds == kind]].clip(max=1e-3) ** power
        example_weights[kinds == kind] *= weight * factors / factors.mean()
    evidence = sources.compute_features(
        strings, describe_spellings(model.resolver.scorer, strings)[0]
    )
    evidence[
        (labels == REAL_WORD) & (np.random.default_rng(0).random(len(labels)) < SOURCE_DROPOUT)
    ] = 0
    encodings = model.encoder.encode(strings)
    source_names = [f"source {index}" for index in range(evidence.shape[1])]
    weights, source_weights = model.spellings.weights, np.zeros(len(source_names))
    # Which outcomes the resolver considers depends on the weights, so they are collected again.
    for rows in (slice(0, None, 5), slice(1, None, 4), slice(None)):
        lexicon = Lexicon.from_log_odds(dict(zip(strings, evidence @ source_weights, strict=True)))
        resolver = replace_spellings(model, weights=weights, lexicon=lexicon).resolver
        outcomes = collect_outcomes(resolver, strings[rows], encodings[rows])
        del outcomes.features["lexicon"]
        is_candidate = np.arange(NEW_WORD + 1) < COMPOUND
        for name, column in zip(source_names, evidence[rows].T, strict=True):
            outcomes.features[name] = -column[:, None] * is_candidate
        # A misspelling whose word is no candidate counts as literal: no candidate should claim it.
        is_possible = outcomes.offsets > -np.inf
        is_correct = np.pad(outcomes.word_ids == labels[rows, None], [(0, 0), (0, 2)]) & is_possible
        is_correct[:, COMPOUND:] = ~is_correct.any(axis=1, keepdims=True)
        is_compound = np.isin(kinds[rows], ("joined", "prefixed")) & is_possible[:, COMPOUND]
        is_correct[is_compound, NEW_WORD] = False
        weights = weights | dict(zip(source_names, source_weights, strict=True))
        weights = fit_weights(outcomes, is_correct, example_weights[rows], weights, FIXED_WEIGHTS)
        source_weights = np.array([weights.pop(name) for name in source_names])
    return weights, source_weights


if __name__ == "__main__":
    main()

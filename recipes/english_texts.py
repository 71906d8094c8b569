"""The training texts of the text network of `en`."""

import itertools
import re
from pathlib import Path

import numpy as np

from spellvec.core.settings.base_settings import CorpusReaderOptions
from spellvec.distillation.passages import sample_passages
from spellvec.text.corpus_sources import read_text_lines

_MIN_SWAP_RANK = 150
_MAX_SWAP_RANK = 40_000
_NEIGHBOR_COUNT = 40
_SWAP_RATE = 0.4
_UNRELATED_SWAP_FRACTION = 0.25
_WORD_PATTERN = re.compile(r"([^\W\d_]{3,})")


def build_training_texts(model, everyday: Path, captions: Path, edited: Path, wordnet: Path):
    """Mix corpora, glosses and augmented texts. Nearly half are informal, as users' texts are."""
    queries, caption_lines, edited_lines = (
        read_text_lines(corpus, CorpusReaderOptions()) for corpus in (everyday, captions, edited)
    )
    examples, definitions = _read_glosses(wordnet)
    return [
        *queries,
        *examples,
        *definitions[::4],
        *caption_lines[::8],
        *model.words[:20_000],
        *sample_passages(edited_lines, 150_000),
        *_augment_texts(model, queries + examples),
    ]


def _read_glosses(wordnet: Path) -> tuple[list[str], list[str]]:
    """Return WordNet's examples and definitions, which cover words rare in the corpora."""
    glosses = [
        line.partition(" | ")[2]
        for part in ("adj", "adv", "noun", "verb")
        for line in (wordnet / f"data.{part}").read_text("latin-1").splitlines()
        if not line.startswith(" ")
    ]
    examples = itertools.chain(*(re.findall('"(.+?)"', gloss) for gloss in glosses))
    return list(examples), [gloss.partition('; "')[0] for gloss in glosses]


def _augment_texts(model, texts: list[str]):
    """Yield each of `texts` with some content words replaced by neighbors or by random words."""
    rng = np.random.default_rng(0)
    words = list(filter(_WORD_PATTERN.fullmatch, model.words[_MIN_SWAP_RANK:_MAX_SWAP_RANK]))
    vectors, word_ids = model.embed(words), {word: index for index, word in enumerate(words)}
    batches = np.array_split(vectors, 40)
    rankings = (np.argpartition(-batch @ vectors.T, _NEIGHBOR_COUNT) for batch in batches)
    neighbor_ids = np.concatenate([ranking[:, :_NEIGHBOR_COUNT] for ranking in rankings])
    for text in texts:
        parts = _WORD_PATTERN.split(text)  # the words are at the odd indices
        draws = rng.random((len(parts) // 2, 3)).tolist()
        for index, (swap, kind, draw) in zip(range(1, len(parts), 2), draws, strict=True):
            if swap < _SWAP_RATE and (word_id := word_ids.get(parts[index].lower())) is not None:
                random_id = int(len(words) * draw**3)  # skewed toward frequent words
                neighbor_id = neighbor_ids[word_id, int(_NEIGHBOR_COUNT * draw)]
                parts[index] = words[random_id if kind < _UNRELATED_SWAP_FRACTION else neighbor_id]
        yield "".join(parts)

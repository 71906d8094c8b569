"""Benchmark phrase detection and `compare`. Prints one JSON line per result.

python benchmarks/corpora.py phrases finding swaps --wiki wiki.txt.xz
python benchmarks/corpora.py seeds --early 1850.txt.xz --late 1900.txt.xz
"""

import random
import re
import time

from measure import print_row, run_benchmarks

import spellvec
from spellvec.core.settings.base_settings import CorpusReaderOptions
from spellvec.text.collocations import find_collocations
from spellvec.text.corpus import read_corpus
from spellvec.text.corpus_sources import read_chunks, read_text_lines
from spellvec.text.tokenizer import Tokenizer

COUNT_BANDS = ((30, 60), (60, 150), (150, 400), (400, 1500), (1500, 6000))


def benchmark_phrases(args):
    """Train word2vec with and without phrases; print the time and the similarity score."""
    for phrases in (False, True):
        start = time.perf_counter()
        model = spellvec.train(args.wiki, "word2vec", phrases=phrases, epochs=5, quiet=True)
        seconds = time.perf_counter() - start
        (scores,) = spellvec.evaluate(model, tasks="similarity").values()
        print_row(
            "phrases", phrases=phrases, seconds=seconds, similarity=scores["similarity"]["score"]
        )
    print_row("new york", neighbours=[word for word, _ in model.most_similar("new york")])


def benchmark_phrase_detection(args):
    """Time phrase detection in spellvec and in gensim, both on already tokenized text."""
    from gensim.models.phrases import ENGLISH_CONNECTOR_WORDS, Phrases

    chunks = read_chunks(args.wiki, CorpusReaderOptions())
    with read_corpus(chunks, Tokenizer(), 3, mark_boundaries=True) as corpus:
        start = time.perf_counter()
        collocations = find_collocations(corpus, 3, lambda value: [value])
        print_row("spellvec", seconds=time.perf_counter() - start, phrases=len(collocations))
        lines = list(map(str.split, corpus.decode_lines(corpus.tokens.read(0, corpus.tokens.size))))
    start = time.perf_counter()
    peer = Phrases(lines, 10, 0.5, scoring="npmi", connector_words=ENGLISH_CONNECTOR_WORDS).freeze()
    print_row("gensim", seconds=time.perf_counter() - start, phrases=len(peer.phrasegrams))


def benchmark_swaps(args):
    """Swap 20 word pairs in a random half of the lines, and count those that `compare` finds."""
    rng, halves = random.Random(0), ([], [])
    for line in read_text_lines(args.wiki, CorpusReaderOptions()):
        halves[rng.random() >= 0.5].append(line)
    first, second = (spellvec.train(half, "word2vec", epochs=6, quiet=True) for half in halves)
    changes = spellvec.compare(first, second)
    print_row("no swap", significant=sum(c.significant for c in changes), words=len(changes))
    swapped = {}
    for low, high in COUNT_BANDS:
        band = [w for w in first.words if low <= first.count(w) < high and w.isalpha()]
        words = rng.sample(band, 8)
        swapped |= zip(words, reversed(words), strict=True)
    lines = [
        re.sub(r"[\w'-]+", lambda match: swapped.get(match[0].lower(), match[0]), line)
        for line in halves[1]
    ]
    changes = spellvec.compare(first, spellvec.train(lines, "word2vec", epochs=6, quiet=True))
    print_row("swaps", of_40_in_the_top_50=sum(c.word in swapped for c in changes[:50]))


def benchmark_seeds(args):
    """Measure the overlap between the top 50 semantic changes of two training seeds."""
    top_words = []
    for seed in (0, 1):
        models = (
            spellvec.train(corpus, "word2vec", seed=seed, quiet=True)
            for corpus in (args.early, args.late)
        )
        top_words.append({change.word for change in spellvec.compare(*models)[:50]})
    print_row("seeds", of_the_top_50_in_both=len(top_words[0] & top_words[1]))


if __name__ == "__main__":
    benchmarks = {
        "phrases": benchmark_phrases,
        "finding": benchmark_phrase_detection,
        "swaps": benchmark_swaps,
        "seeds": benchmark_seeds,
    }
    run_benchmarks(__doc__, benchmarks, wiki="English text", early="older text", late="newer text")

"""Compare `Index` with character TF-IDF and sparse_dot_topn, on a million short texts.

python benchmarks/matching.py CORPUS...

The catalog is the first distinct lines or clauses of 3 to 14 words in the corpora. A noisy query
is a catalog text with one word deleted and a typo in a third of the others. An unseen query is a
held-out text. Each tool runs in a separate process, on all cores.
"""

import itertools
import random
import re
import statistics
import string
import sys
import tempfile
import time
from pathlib import Path

from measure import call_in_subprocess, create_parser, get_peak_memory_bytes, print_table

TOPN = 10
QUERY_BATCH_SIZE = 2000
SINGLE_QUERY_COUNT = 100
RECALL_QUERY_COUNT = 500
TYPO_RATE = 1 / 3
CLAUSE_END = re.compile(r"[,.;:?!]\s+|[()]")


def read_short_texts(corpora, count):
    """Return the first `count` distinct lines or clauses of 3 to 14 words."""
    from spellvec.io.streams import read_lines

    texts = {}
    for line in itertools.chain.from_iterable(map(read_lines, corpora)):
        for text in [line] if line.count(" ") < 14 else CLAUSE_END.split(line):
            if 3 <= len(words := text.split()) <= 14:
                texts[" ".join(words)] = None
        if len(texts) >= count:
            return list(texts)[:count]
    raise SystemExit(f"The corpora have only {len(texts):,} distinct short texts. Add another.")


def corrupt_text(text, rng):
    """Delete one word of `text` if it has over three, and add typos at `TYPO_RATE`."""

    def add_typo(word):
        index, letter = rng.randrange(len(word)), rng.choice(string.ascii_lowercase)
        current, following = word[index], word[index + 1 : index + 2]
        edits = (following, letter + following, current + letter + following, following + current)
        return word[:index] + rng.choice(edits) + word[index + 2 :]

    words = text.lower().split()
    if len(words) > 3:
        del words[rng.randrange(len(words))]
    return " ".join(add_typo(word) if rng.random() < TYPO_RATE else word for word in words)


def time_call(function, *arguments):
    """Return the result of the call and its duration in seconds."""
    clock = time.process_time if "--cpu-time" in sys.argv else time.perf_counter
    start = clock()
    return function(*arguments), clock() - start


def format_agreement(first, second):
    """Format the percentage of positions at which two lists are equal."""
    return f"{statistics.mean(a == b for a, b in zip(first, second, strict=False)):.1%}"


def measure_search(build, catalog, noisy, sources):
    """Time the construction and the queries of one index; return the index and the figures.

    Args:
        build: Maps the catalog to an index and a function that returns each query's top position.
        catalog: The texts to index.
        noisy: The queries.
        sources: For each query, the catalog position of the text that it was derived from.
    """
    (index, search), build_seconds = time_call(build, catalog)
    built_gb = get_peak_memory_bytes() / 1e9
    positions, batch_seconds = time_call(search, noisy[SINGLE_QUERY_COUNT:])
    latencies = sorted(time_call(search, [query])[1] for query in noisy[:SINGLE_QUERY_COUNT])
    p95_latency = latencies[len(latencies) * 95 // 100]
    throughput = QUERY_BATCH_SIZE / batch_seconds
    top1_accuracy = format_agreement(positions, sources[SINGLE_QUERY_COUNT:])
    return index, {
        "Build, s": f"{build_seconds:.0f}",
        "Peak memory after the build, GB": f"{built_gb:.2f}",
        "Peak memory after the queries, GB": f"{get_peak_memory_bytes() / 1e9:.2f}",
        "One query, median, ms": f"{1000 * statistics.median(latencies):.1f}",
        "One query, 95th percentile, ms": f"{1000 * p95_latency:.1f}",
        f"A batch of {QUERY_BATCH_SIZE:,}, queries a second": f"{throughput:.0f}",
        "A noisy query's source comes first": top1_accuracy,
    }


def benchmark_spellvec(model, catalog, noisy, sources, unseen):
    """Measure `Index`: search, agreement with exhaustive search, adding, saving and loading."""
    import spellvec

    def search_top(index, queries, **options):
        return [hits and hits[0].position for hits in index.search(queries, TOPN, **options)]

    def build_index(texts):
        index = spellvec.Index(texts, model)
        return index, lambda queries: search_top(index, queries)

    index, row = measure_search(build_index, catalog, noisy, sources)
    for name, queries in (("noisy", noisy[:RECALL_QUERY_COUNT]), ("unseen", unseen)):
        row[f"First match is the exhaustive search's, {name} queries"] = format_agreement(
            search_top(index, queries), search_top(index, queries, exhaustive=True)
        )
    _, add_seconds = time_call(lambda: (index.add(unseen), index.search(unseen[0])))
    row[f"Add {len(unseen)} texts and search, s"] = f"{add_seconds:.2f}"
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "index")
        row["Save, s"] = f"{time_call(index.save, path)[1]:.0f}"
        row["Saved, MB"] = f"{sum(file.stat().st_size for file in path.rglob('*')) / 1e6:.0f}"
        row["Load, s"] = f"{time_call(spellvec.Index.load, path)[1]:.0f}"
    return row


def benchmark_tfidf(catalog, noisy, sources):
    """Measure trigram TF-IDF, the fastest common setup: 2- to 4-grams have far more postings."""
    import numpy as np
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sparse_dot_topn import sp_matmul_topn

    from spellvec.core.system import get_core_count

    def build_index(texts):
        tfidf = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), dtype=np.float32)
        postings = tfidf.fit_transform(texts).T.tocsr()

        def search_top(queries):
            threads = get_core_count() if len(queries) > 1 else None
            top = sp_matmul_topn(tfidf.transform(queries), postings, TOPN, n_threads=threads)
            return np.asarray(top.argmax(axis=1)).ravel().tolist()

        return None, search_top

    return measure_search(build_index, catalog, noisy, sources)[1]


def build_inputs(corpora, size):
    """Return the catalog, the noisy queries, their source positions and the unseen queries."""
    rng = random.Random(0)
    texts = read_short_texts(corpora, size + RECALL_QUERY_COUNT)
    rng.shuffle(texts)
    sources = rng.sample(range(size), SINGLE_QUERY_COUNT + QUERY_BATCH_SIZE)
    noisy = [corrupt_text(texts[index], rng) for index in sources]
    return texts[:size], noisy, sources, texts[size:]


def main():
    parser = create_parser(__doc__)
    parser.allow_abbrev = False  # time_call looks for --cpu-time in sys.argv
    parser.add_argument("corpora", nargs="+", type=Path)
    parser.add_argument("--texts", type=int, default=1_000_000, help="size of the catalog")
    parser.add_argument("--model", default="en")
    parser.add_argument("--cpu-time", action="store_true", help="use CPU time, on a busy machine")
    args = parser.parse_args()
    catalog, noisy, sources, unseen = build_inputs(args.corpora, args.texts)
    words = statistics.mean(text.count(" ") + 1 for text in catalog)
    print(f"{len(catalog):,} texts of {words:.1f} words; the best {TOPN} for each query.\n")
    figures = call_in_subprocess(benchmark_spellvec, args.model, catalog, noisy, sources, unseen)
    tfidf_figures = call_in_subprocess(benchmark_tfidf, catalog, noisy, sources)
    print_table(
        ["", f"Index, {args.model}", "TF-IDF of trigrams, sparse_dot_topn"],
        [[name, figure, tfidf_figures.get(name, "")] for name, figure in figures.items()],
    )


if __name__ == "__main__":
    main()

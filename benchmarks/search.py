"""Compare `Index` with bm25s and dense retrievers on document search: nDCG@10 and CPU time.

python benchmarks/search.py SET.json.xz... [--systems NAME...] [--sample COUNT]

A set is xz-compressed JSON with `documents`, `queries`, their misspelled copies `noisy`, and
`relevance`: for each query, a list of [document position, gain]. Set OMP_NUM_THREADS=1, so that
idle threads do not add to the CPU time. A model that cannot be downloaded is reported and skipped.
"""

import functools
import json
import lzma
import random
import statistics
import time
from pathlib import Path

import numpy as np
from measure import create_parser, print_row

TOPN = 10
SINGLE_QUERY_COUNT = 100


def load_spellvec():
    """Return a function from documents to a function from queries to their best positions."""
    import spellvec

    model = spellvec.load("en")

    def build_index(documents):
        index = spellvec.Index(documents, model)
        return lambda queries: [[m.position for m in row] for row in index.search(queries, TOPN)]

    return build_index


def load_bm25s():
    """Return the index builder of bm25s, with English stop words and the Snowball stemmer."""
    import bm25s
    import Stemmer

    tokenize = functools.partial(
        bm25s.tokenize, stopwords="en", stemmer=Stemmer.Stemmer("english"), show_progress=False
    )

    def build_index(documents):
        index = bm25s.BM25()
        index.index(tokenize(documents), show_progress=False)
        return lambda queries: index.retrieve(tokenize(queries), k=TOPN, show_progress=False)[0]

    return build_index


def build_dense_index(encode, documents):
    """Return an exact search by the dot product of the unit vectors that `encode` gives."""
    vectors = encode(documents)
    return lambda queries: np.argsort(-encode(queries) @ vectors.T, axis=1)[:, :TOPN]


def load_potion():
    """Return the index builder of model2vec's retrieval model."""
    from model2vec import StaticModel

    model = StaticModel.from_pretrained("minishlab/potion-retrieval-32M", normalize=True)
    return functools.partial(build_dense_index, model.encode)


def load_minilm():
    """Return the index builder of all-MiniLM-L6-v2 on the CPU."""
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    encode = functools.partial(model.encode, normalize_embeddings=True)
    return functools.partial(build_dense_index, encode)


SYSTEMS = {
    "spellvec": load_spellvec,
    "bm25s": load_bm25s,
    "potion-retrieval-32M": load_potion,
    "all-MiniLM-L6-v2": load_minilm,
}


def time_call(function, argument):
    """Return `function(argument)` and its CPU time in seconds."""
    start = time.process_time()
    return function(argument), time.process_time() - start


def measure_system(build_index, dataset):
    """Return the times to index and search `dataset`, and the nDCG@10 in percent."""
    from spellvec.evaluation.texts.text_scores import compute_ndcg

    search, index_seconds = time_call(build_index, dataset["documents"])
    # Single queries come first, so that the batch has not filled any cache for them.
    singles = [time_call(search, [query])[1] for query in dataset["queries"][:SINGLE_QUERY_COUNT]]
    clean, batch_seconds = time_call(search, dataset["queries"])
    figures = {
        "index_seconds": index_seconds,
        "first_query_seconds": singles[0],
        "one_query_ms": 1000 * statistics.median(singles),
        "batch_seconds": batch_seconds,
    }
    for name, rankings in (("clean", clean), ("noisy", search(dataset["noisy"]))):
        scores = map(compute_ndcg, rankings, map(dict, dataset["relevance"]), strict=True)
        figures[name] = round(100 * statistics.mean(scores), 1)
    return figures


def estimate_times(build_index, dataset, sample_size):
    """Extrapolate the times to index and search `dataset` from `sample_size` random texts each."""
    documents, queries = (
        random.Random(0).sample(dataset[key], min(sample_size, len(dataset[key])))
        for key in ("documents", "queries")
    )
    search, index_seconds = time_call(build_index, documents)
    batch_seconds = time_call(search, queries)[1]
    return {
        "estimated_index_seconds": index_seconds * len(dataset["documents"]) / len(documents),
        "estimated_batch_seconds": batch_seconds * len(dataset["queries"]) / len(queries),
    }


def main():
    parser = create_parser(__doc__)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--sample", type=int, help="time MiniLM on this many texts, with no score")
    args = parser.parse_args()
    for system in args.systems:
        try:
            build_index = SYSTEMS[system]()
        except OSError as error:
            print_row(system, unavailable=str(error).splitlines()[0])
            continue
        for path in args.sets:
            dataset = json.loads(lzma.decompress(path.read_bytes()))
            if args.sample and SYSTEMS[system] is load_minilm:
                figures = estimate_times(build_index, dataset, args.sample)
            else:
                figures = measure_system(build_index, dataset)
            print_row(system, dataset=path.name.split(".")[0], **figures)


if __name__ == "__main__":
    main()

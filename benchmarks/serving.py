"""Compare the latency and throughput of serving with model2vec, fastText and SymSpell, in Markdown.

python benchmarks/serving.py --sets DIR [texts predict batches words search start-up]

A latency is the median over distinct inputs, on a newly loaded model that has had one warm-up
call. The tools alternate in blocks of inputs, so that a change of load affects both.
"""

import functools
import json
import statistics
import tempfile
import time
from pathlib import Path

import text_peers as peers
from measure import create_parser, measure_process, print_table

import spellvec

BLOCK_SIZE = 100
BATCH_RUNS = 5
START_UP_RUNS = 3
EXAMPLE_STEP = 5
SEARCH_COUNT = 200
WARMUP_TEXT = "a zorblaxing frist text"
POOLINGS = ("auto", "mean")


@functools.cache
def read_set(directory, name):
    return json.loads((directory / f"{name}.json").read_text("utf-8"))


def read_queries(args):
    """Return the distinct clean texts of each dataset, by title."""
    banking, sts = read_set(args.sets, "banking"), read_set(args.sets, "sts")
    return {
        "Banking77": list(dict.fromkeys(banking["test"])),
        "STS": list(dict.fromkeys(sts["left"])),
    }


def load_model(args):
    """Load a model with empty caches, and build its lazily built components."""
    model = spellvec.load(args.model)
    model.embed_texts(WARMUP_TEXT)
    return model


def time_call(function, argument):
    start = time.perf_counter()
    function(argument)
    return time.perf_counter() - start


def time_each(functions, inputs):
    """Return the median seconds that each of `functions` takes on one of `inputs`."""
    seconds = [[] for _ in functions]
    for start in range(0, len(inputs), BLOCK_SIZE):
        for function, samples in zip(functions, seconds, strict=True):
            samples += [time_call(function, item) for item in inputs[start : start + BLOCK_SIZE]]
    return list(map(statistics.median, seconds))


def compare_latency(title, function, peer, inputs):
    seconds, peer_seconds = time_each([function, peer], inputs)
    ratio = f"{seconds / peer_seconds:.2f}× the time"
    return [title, f"{1e6 * seconds:,.1f} µs", f"{1e6 * peer_seconds:,.1f} µs", ratio]


def compare_rate(title, count, seconds, peer_seconds):
    rates = (f"{count / figure:,.0f} a second" for figure in (seconds, peer_seconds))
    return [title, *rates, f"{peer_seconds / seconds:.3f}× the rate"]


def benchmark_texts(args):
    encode = peers.load_potion()
    for name, texts in read_queries(args).items():
        for pooling in POOLINGS:
            embed = functools.partial(load_model(args).embed_texts, pooling=pooling)
            yield compare_latency(f"One clean text, {pooling}, {name}", embed, encode, texts)
    for name, file_name in (("Banking77", "banking"), ("STS", "sts")):
        model, texts, seen = load_model(args), [], set()
        for text in read_set(args.sets, file_name)["noisy"]:
            if unknown := set(model.tokenizer.tokenize(text)) - seen - model.key_to_index.keys():
                texts.append(text)
                seen |= unknown
        title = f"One text with a new misspelling, {name}"
        yield compare_latency(title, model.embed_texts, encode, texts)


def benchmark_predict(args):
    banking = read_set(args.sets, "banking")
    rows = {
        "text": banking["train"][::EXAMPLE_STEP],
        "label": banking["train_labels"][::EXAMPLE_STEP],
    }
    with tempfile.TemporaryDirectory() as directory:
        spellvec.finetune(args.model, rows).save(path := Path(directory) / "classifier")
        for name, texts in read_queries(args).items():
            predict = spellvec.load(path).predict
            predict(WARMUP_TEXT)
            yield compare_latency(f"One prediction, {name}", predict, peers.load_potion(), texts)


def benchmark_batches(args):
    encode, sts = peers.load_potion(), read_set(args.sets, "sts")
    batches = {
        "Banking77": read_set(args.sets, "banking")["train"],
        "STS": sts["left"] + sts["right"],
    }
    for name, texts in batches.items():
        for pooling in POOLINGS:
            embed = functools.partial(load_model(args).embed_texts, pooling=pooling)
            runs = [(time_call(embed, texts), time_call(encode, texts)) for _ in range(BATCH_RUNS)]
            seconds, peer_seconds = map(min, zip(*runs, strict=True))
            title = f"A batch, {pooling}, {name}"
            yield compare_rate(f"{title}: first call", len(texts), runs[0][0], peer_seconds)
            yield compare_rate(f"{title}: fastest call", len(texts), seconds, peer_seconds)


def benchmark_words(args):
    model, banking, sts = load_model(args), *(read_set(args.sets, n) for n in ("banking", "sts"))
    texts = [*banking["noisy"], *sts["noisy"], *sts["left"]]
    tokens = list(map(model.tokenizer.tokenize, texts))
    words = list(dict.fromkeys(word for line in tokens for word in line))
    known = [word for word in words if word in model.key_to_index]
    unknown = [word for word in words if word not in model.key_to_index]
    get_vector = peers.train_fasttext_vectors(list(map(" ".join, tokens)), model.dim)
    yield compare_latency("A known word; fastText", model.__getitem__, get_vector, known)
    seconds = time_call(model.embed, unknown)
    peer_seconds = time_call(lambda strings: list(map(get_vector, strings)), unknown)
    yield compare_rate("Unknown strings in a batch; fastText", len(unknown), seconds, peer_seconds)
    title = "One unknown string; SymSpell"
    yield compare_latency(title, load_model(args).__getitem__, peers.load_symspell(), unknown)


def benchmark_search(args):
    texts, queries = read_set(args.sets, "banking")["train"], read_queries(args)["Banking77"]
    for size in (4000, 6000, 10_000):
        index = spellvec.Index(texts[:size], load_model(args))
        (seconds,) = time_each([index.search], queries[:SEARCH_COUNT])
        yield [f"A search of {size:,} texts", f"{1e6 * seconds:,.0f} µs", "", ""]
        samples = []
        for text, query in zip(queries[-20:], queries, strict=False):
            index.add([text])
            samples.append(time_call(index.search, query))
        yield ["The same, after an addition", f"{1e6 * statistics.median(samples):,.0f} µs", "", ""]


def benchmark_start_up(args):
    for call in ("['word']", ".embed_texts('a clean text')", f".embed_texts({WARMUP_TEXT!r})"):
        command = ["-c", f"import spellvec; spellvec.load({args.model!r}){call}"]
        seconds = min(measure_process(command)["seconds"] for _ in range(START_UP_RUNS))
        yield [f"A new process: `model{call}`", f"{seconds:.2f} s", "", ""]


BENCHMARKS = {
    "texts": benchmark_texts,
    "predict": benchmark_predict,
    "batches": benchmark_batches,
    "words": benchmark_words,
    "search": benchmark_search,
    "start-up": benchmark_start_up,
}


def main():
    parser = create_parser(__doc__)
    parser.add_argument("parts", nargs="*", choices=BENCHMARKS, help="default: all")
    parser.add_argument("--model", default="en")
    parser.add_argument("--sets", type=Path, required=True, help="directory of prepared datasets")
    args = parser.parse_args()
    rows = (row for part in args.parts or BENCHMARKS for row in BENCHMARKS[part](args))
    print_table(["", args.model, f"{peers.POTION}, or the named peer", "Ratio"], rows)


if __name__ == "__main__":
    main()

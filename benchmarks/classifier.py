"""Compare `finetune`'s classifier with scikit-learn and fastText. Prints Markdown tables.

python benchmarks/classifier.py banking chat --sets DIR
python benchmarks/classifier.py large --wiki FILE... --work DIR [--rows 100000]

`large` trains on Wikipedia sentences. A sentence's label is the k-means cluster of its paragraph's
TF-IDF vector, so the labels are synthetic and noisy. The rows are cached in --work.
"""

import itertools
import json
import random
import re
import time
from functools import partial
from pathlib import Path

from measure import call_in_subprocess, create_parser, get_peak_memory_bytes, print_table
from text_peers import THREAD_COUNT

CHAT_DATASETS = ("sofmattress", "powerplay11")
TEST_ROW_COUNT = 20_000
CLUSTERED_PARAGRAPH_COUNT = 20_000
SENTENCE_END = re.compile(r"(?<=[a-z)][.?!]) (?=[A-Z])")


# Each load_* function imports its library and returns `fit`, which returns a `predict` function.
def load_spellvec(model):
    from spellvec import finetune, load

    def fit(*data):
        """Train on (texts, labels), or on one file."""
        source = dict(zip(("text", "label"), data, strict=True)) if len(data) == 2 else data[0]
        return finetune(load(model), source, threads=THREAD_COUNT, quiet=True).predict

    return fit


def load_pipeline(feature_names, model="en", logistic=False):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline, make_union
    from sklearn.svm import LinearSVC

    from spellvec.integrations.sklearn import TextVectorizer

    features = {
        "words": TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        "characters": TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
        "raw vectors": TextVectorizer(model),
        "vectors": TextVectorizer(model, normalize=True),
    }
    classifier = LogisticRegression() if logistic else LinearSVC(random_state=0)
    pipeline = make_pipeline(make_union(*map(features.get, feature_names)), classifier)
    return lambda texts, labels: pipeline.fit(texts, labels).predict


def load_text_classifier(model):
    from spellvec.integrations.sklearn import TextClassifier

    return lambda *data: TextClassifier(model, n_jobs=THREAD_COUNT).fit(*data).predict


def load_fasttext(**options):
    import fasttext

    def fit(path):
        model = fasttext.train_supervised(str(path), thread=THREAD_COUNT, verbose=0, **options)
        return lambda texts: [top[0].removeprefix("__label__") for top in model.predict(texts)[0]]

    return fit


def measure_tool(load_tool, train_data, test_sets):
    """Return import, training and training CPU seconds, peak MB, and each test set's accuracy."""
    import_start = time.perf_counter()
    fit = load_tool()
    start, cpu_start = time.perf_counter(), time.process_time()
    predict = fit(*train_data)
    times = start - import_start, time.perf_counter() - start, time.process_time() - cpu_start
    peak_mb = get_peak_memory_bytes() / 1e6
    accuracies = [
        sum(map(str.__eq__, labels, map(str, predict(texts)), strict=True)) / len(labels)
        for texts, labels in test_sets
    ]
    return *times, peak_mb, *accuracies


def compare_tools(model, title, peers, train_data, test_sets, run_count):
    """Print a table of spellvec and `peers`, each by the fastest of `run_count` new processes."""
    tools = {"spellvec": partial(load_spellvec, model)} | peers
    call_in_subprocess(measure_tool, tools["spellvec"], (["a", "b"], ["a", "b"]), [])  # JIT warm-up
    results, rows = {}, []
    for name, load_tool in tools.items():
        arguments = load_tool, train_data, list(test_sets.values())
        runs = [call_in_subprocess(measure_tool, *arguments) for _ in range(run_count)]
        results[name] = min(runs, key=lambda run: run[1])
    for name, (import_seconds, seconds, cpu_seconds, peak_mb, *accuracies) in results.items():
        cells = [f"{value:.2f}" for value in (import_seconds, seconds, cpu_seconds)]
        cells += [f"{results['spellvec'][1] / seconds:.2f}×", f"{peak_mb:,.0f}"]
        rows.append([name, *cells, *(f"{100 * accuracy:.1f}" for accuracy in accuracies)])
    header = [title, "Import, s", "Training, s", "CPU, s", "Ours takes", "Peak MB", *test_sets]
    print_table(header, rows)


def read_dataset(directory, name):
    """Return a prepared dataset's training (texts, labels), and its test sets by name."""
    data = json.loads((directory / f"{name}.json").read_text("utf-8"))
    test_sets = {key: (data[key], data["test_labels"]) for key in ("test", "noisy") if key in data}
    return (data["train"], data["train_labels"]), test_sets


def benchmark_banking(args):
    """Compare training time and accuracy with TF-IDF on Banking77."""
    both = partial(load_pipeline, ["words", "characters"])
    peers = {
        "TF-IDF of words and characters, LinearSVC": both,
        "TF-IDF of words, LinearSVC": partial(load_pipeline, ["words"]),
    }
    compare_tools(args.model, "Banking77", peers, *read_dataset(args.sets, "banking"), args.runs)


def benchmark_chat(args):
    """Compare the accuracy of the scikit-learn integrations on chatbot queries."""

    def bind_pipeline(*feature_names, **options):
        return partial(load_pipeline, feature_names, args.model, **options)

    tools = {
        "TextClassifier": partial(load_text_classifier, args.model),
        "TextVectorizer and TF-IDF, LinearSVC": bind_pipeline("vectors", "words", "characters"),
        "TextVectorizer, LinearSVC": bind_pipeline("vectors"),
        "TextVectorizer without normalize, LogisticRegression": bind_pipeline(
            "raw vectors", logistic=True
        ),
        "TF-IDF, LinearSVC": bind_pipeline("words", "characters"),
    }
    datasets, rows = [read_dataset(args.sets, name) for name in CHAT_DATASETS], []
    for name, load_tool in tools.items():
        scores = [measure_tool(load_tool, train, tests.values())[-1] for train, tests in datasets]
        rows.append([name, *(f"{100 * x:.1f}" for x in (*scores, sum(scores) / len(scores)))])
    print_table(["Chat bots' queries", *CHAT_DATASETS, "Mean"], rows)


def benchmark_large(args):
    """Compare with fastText. All tools read one file, lowercased and tokenized for fastText."""
    train, test = (args.work / f"{x}-{args.rows}-{args.labels}.txt" for x in ("train", "test"))
    if not train.exists():
        call_in_subprocess(write_labeled_sentences, args, train, test)
    lines = [line.split(" ", 1) for line in test.read_text("utf-8").splitlines()]
    labels = [label.removeprefix("__label__") for label, _ in lines]
    tests = {"test": ([text for _, text in lines], labels)}
    peers = {
        "fastText": load_fasttext,
        "fastText, wordNgrams=2": partial(load_fasttext, wordNgrams=2),
    }
    title = f"{args.rows:,} sentences, {args.labels} labels"
    compare_tools(args.model, title, peers, [train], tests, 1)


def write_labeled_sentences(args, train_path, test_path):
    """Write the sentences of --wiki in fastText's format, labeled by paragraph cluster."""
    from sklearn.cluster import KMeans
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import Normalizer

    from spellvec.io.streams import read_lines
    from spellvec.text.token_indexer import TokenIndexer, iter_tokenized_text
    from spellvec.text.tokenizer import Tokenizer

    paragraphs, sentences, paragraph_ids = [], [], []
    for line in filter(str.strip, itertools.chain(*map(read_lines, args.wiki))):
        sentences += SENTENCE_END.split(line)
        paragraph_ids += [len(paragraphs)] * (len(sentences) - len(paragraph_ids))
        paragraphs.append(line)
        if len(sentences) >= args.rows + TEST_ROW_COUNT:
            break
    else:
        raise SystemExit(f"--wiki has only {len(sentences):,} sentences. Pass more files.")
    clusterer = make_pipeline(
        TfidfVectorizer(stop_words="english", min_df=5, sublinear_tf=True),
        TruncatedSVD(100, random_state=0),
        Normalizer(),
        KMeans(args.labels, random_state=0),
    ).fit(paragraphs[:CLUSTERED_PARAGRAPH_COUNT])
    labels = clusterer.predict(paragraphs)[paragraph_ids]
    indexer = TokenIndexer(Tokenizer(split="punctuation"))
    lines = "".join(iter_tokenized_text(["\n".join(sentences) + "\n"], indexer)).split("\n")
    rows = [f"__label__{label} {line}\n" for label, line in zip(labels, lines, strict=False)]
    test_path.write_text("".join(rows[args.rows :]), "utf-8")
    train_path.write_text("".join(random.Random(0).sample(rows[: args.rows], args.rows)), "utf-8")


def main():
    benchmarks = {"banking": benchmark_banking, "chat": benchmark_chat, "large": benchmark_large}
    parser = create_parser(__doc__)
    parser.add_argument("parts", nargs="+", choices=benchmarks)
    parser.add_argument("--model", default="en")
    parser.add_argument("--sets", type=Path, help="directory of prepared datasets")
    parser.add_argument("--runs", type=int, default=3, help="runs per tool on Banking77")
    parser.add_argument("--wiki", type=Path, nargs="+", help="English Wikipedia paragraphs")
    parser.add_argument("--work", type=Path, help="cache directory")
    parser.add_argument("--rows", type=int, default=1_000_000, help="training rows of large")
    parser.add_argument("--labels", type=int, default=20, help="number of labels of large")
    args = parser.parse_args()
    for part in args.parts:
        for name in ("wiki", "work") if part == "large" else ("sets",):
            if not getattr(args, name):
                parser.error(f"{part} requires --{name}")
    if args.work:
        args.work.mkdir(parents=True, exist_ok=True)
    for part in args.parts:
        benchmarks[part](args)


if __name__ == "__main__":
    main()

"""Compare text embeddings with TF-IDF, fastText, WordLlama, potion and MiniLM, in Markdown.

python benchmarks/texts.py quality speed --sets DIR --wiki FILE --chat FILE --work DIR

quality  the scores of spellvec evaluate --task texts; or only vectors, classifier or matching
speed    embed_texts on long texts, on short noisy texts, and on single queries

The peers' scores are cached in --work for each --sets; delete a file there to recompute it.
The fastText vectors are trained once on --wiki with spellvec, and cached in --work as a .bin that
the fasttext package loads.
"""

import functools
import hashlib
import itertools
import json
import random
import statistics
import time
from pathlib import Path

import text_peers as peers
from measure import call_in_subprocess, create_parser, measure_process, print_table

JOBS = ("vectors", "classifier", "matching")
TOOLS = ("spellvec", "mean", "TF-IDF", "fastText", "WordLlama", "potion", "MiniLM")
WIKI_WORD_COUNT = 1_500_000
CHAT_LINE_COUNT = 20_000
SINGLE_QUERY_COUNT = 500
MAX_RUNS = 3
TIME_BUDGET_SECONDS = 60.0
# The invented word forces a model to load all of its lazily loaded components.
WARMUP_TEXT = "a zorblaxing frist text"


def ensure_fasttext_model(args):
    """Return the path of the fastText .bin in --work, and train it if it does not exist."""
    path = args.work / f"{args.wiki.name}.bin"
    if not path.exists():
        model = f"spellvec.train({str(args.wiki)!r}, 'fasttext', min_count=5, epochs=5)"
        measure_process(["-c", f"import spellvec; {model}.save({str(path)!r}, 'fasttext-bin')"])
    return path


def tokenize_texts(texts):
    """Pre-tokenize `texts` as in training, since fastText splits only at spaces."""
    from spellvec.text.tokenizer import Tokenizer

    return [" ".join(words) for words in map(Tokenizer().tokenize, texts)]


def benchmark_quality(args, jobs):
    """Print each tool's scores in percent, with the best of each row in bold."""
    from spellvec.evaluation.texts.text_datasets import read_prepared_datasets
    from spellvec.evaluation.texts.text_scores import score_texts

    sets = read_prepared_datasets(args.sets)
    digest = hashlib.sha256(repr((sets, args.wiki.name)).encode()).hexdigest()[:12]
    load_system = functools.cache(lambda tool: _load_system(tool, args))
    columns = {}
    for tool, job in itertools.product(args.tools, jobs):
        if tool == "mean" and job != "vectors":
            continue
        cache_path = args.work / f"{tool}-{job}-{digest}.json"
        if tool in ("spellvec", "mean") or not cache_path.exists():
            scores = score_texts(load_system(tool), sets, [job])
            cache_path.write_text(json.dumps({k: s.samples[0] for k, s in scores.items()}), "utf-8")
        column = columns.setdefault(_get_title(tool, args), {})
        column.update(json.loads(cache_path.read_text("utf-8")))
    rows = []
    for row in dict.fromkeys(itertools.chain(*columns.values())):
        cells = [f"{100 * scores[row]:.1f}" if row in scores else "" for scores in columns.values()]
        best = max(filter(None, cells), key=float)
        rows.append([row, *(f"**{cell}**" if cell == best else cell for cell in cells)])
    print_table(["", *columns], rows)


def _load_system(tool, args):
    """Return the `EmbeddingSystem` that `score_texts` scores for `tool`."""
    import numpy as np

    import spellvec
    from spellvec.evaluation.texts import baselines

    class FastTextSystem(baselines.EmbeddingSystem):
        def fit_classifier(self, texts, labels):
            predict = peers.train_fasttext_classifier(tokenize_texts(texts), labels)
            return baselines.FittedClassifier(
                lambda inputs: predict(tokenize_texts(inputs))[0],
                lambda inputs: np.array(predict(tokenize_texts(inputs))[1]),
            )

    match tool:
        case "spellvec":
            return baselines.SpellvecSystem(spellvec.load(args.model))
        case "mean":
            return baselines.EmbeddingSystem(peers.load_spellvec(args.model, pooling="mean"))
        case "TF-IDF":
            return baselines.TfIdfSystem()
        case "fastText":
            embed = peers.load_fasttext(ensure_fasttext_model(args))
            return FastTextSystem(lambda texts: embed(tokenize_texts(texts)))
        case "WordLlama":
            return baselines.EmbeddingSystem(peers.load_wordllama())
        case "potion":
            return baselines.EmbeddingSystem(peers.load_potion())
    embed = peers.load_minilm(*peers.download_minilm(int8=False))
    return baselines.EmbeddingSystem(_cache_embeddings(embed))


def _cache_embeddings(embed):
    """Memoize `embed` per text: the jobs reuse most texts, and a transformer takes minutes."""
    import numpy as np

    vectors = {}

    def embed_cached(texts):
        if uncached := [text for text in dict.fromkeys(texts) if text not in vectors]:
            vectors.update(zip(uncached, embed(uncached), strict=True))
        return np.array([vectors[text] for text in texts])

    return embed_cached


def _get_title(tool, args):
    return {"spellvec": args.model, "mean": f'{args.model}, pooling="mean"'}.get(tool, tool)


def benchmark_speed(args):
    """Print throughput and latency, each from a new process that has embedded one short text."""
    from spellvec.io.streams import read_lines

    def get_loader(tool):
        match tool:
            case "spellvec":
                return functools.partial(peers.load_spellvec, args.model)
            case "mean":
                return functools.partial(peers.load_spellvec, args.model, pooling="mean")
            case "fastText":
                return functools.partial(peers.load_fasttext, ensure_fasttext_model(args))
            case "potion":
                return peers.load_potion
            case "MiniLM":
                return functools.partial(peers.load_minilm, *peers.download_minilm(int8=True))
        return peers.load_wordllama

    def select_tools(*peer_names):
        return [tool for tool in ("spellvec", "mean", *peer_names) if tool in args.tools]

    def get_label(tool):
        return "MiniLM, int8" if tool == "MiniLM" else _get_title(tool, args)

    wiki = _take_lines(read_lines(args.wiki), WIKI_WORD_COUNT)
    chat = list(itertools.islice(filter(str.strip, read_lines(args.chat)), CHAT_LINE_COUNT))
    clean, noisy = _read_noisy_pairs(args.sets)

    rows = []
    for title, texts, peer_names in (
        ("Wikipedia", wiki, ["fastText"]),
        ("noisy twins", noisy, ["WordLlama", "potion", "MiniLM"]),
        ("chat lines", chat, ["WordLlama", "potion", "MiniLM"]),
    ):
        runs = {
            tool: _measure_fastest(
                get_loader(tool), tokenize_texts(texts) if tool == "fastText" else texts
            )
            for tool in select_tools(*peer_names)
        }
        peer = runs.get(peer_names[-1])
        words = sum(len(text.split()) for text in texts)
        for tool, (start_up, seconds, cpu_seconds) in runs.items():
            times = (f"{figure:.3f}" for figure in (start_up, seconds, cpu_seconds))
            ratio = f"{peer[1] / seconds:.1f}× {peer_names[-1]}" if peer else ""
            size = f"{title}: {len(texts):,} texts, {words:,} words"
            rows.append([size, get_label(tool), *times, f"{len(texts) / seconds:,.0f}", ratio])
    times = ["Start-up, s", "Embedding, s", "CPU, s"]
    print_table(["Input", "Tool", *times, "Texts a second", "Speed-up"], rows)

    tools = select_tools("WordLlama", "potion", "MiniLM")
    rows = [[get_label(tool)] for tool in tools]
    for texts in (clean, noisy, chat):
        queries = random.Random(0).sample(list(dict.fromkeys(texts)), SINGLE_QUERY_COUNT)
        for row, tool in zip(rows, tools, strict=True):
            median, p95 = call_in_subprocess(_time_each, get_loader(tool), queries)
            row.append(f"{1e3 * median:.3f} / {1e3 * p95:.3f}")
    print_table(["One query alone, ms: median / 95th percentile", "Clean", "Noisy", "Chat"], rows)


def _take_lines(lines, word_count):
    """Return the first non-blank `lines`, up to the one that reaches `word_count` words."""
    selected = []
    for line in filter(str.strip, lines):
        selected.append(line)
        if (word_count := word_count - len(line.split())) <= 0:
            break
    return selected


def _read_noisy_pairs(directory):
    """Return the clean and the misspelled texts of the datasets that have both."""
    clean, noisy = [], []
    for path in sorted(directory.glob("*.json")):
        if "noisy" in (data := json.loads(path.read_text("utf-8"))):
            clean += data.get("test") or data["right"]
            noisy += data["noisy"]
    return clean, noisy


def _measure_fastest(load_tool, texts):
    """Return the minimum of each `_time_batch` figure over up to `MAX_RUNS` new processes."""
    runs = []
    while len(runs) < MAX_RUNS and sum(run[0] + run[1] for run in runs) < TIME_BUDGET_SECONDS:
        runs.append(call_in_subprocess(_time_batch, load_tool, texts))
    return [min(figures) for figures in zip(*runs, strict=True)]


def _time_batch(load_tool, texts):
    """Return the start-up seconds (import, load, first text), and wall and CPU time of `texts`."""
    load_start = time.perf_counter()
    embed = load_tool()
    embed([WARMUP_TEXT])
    start, cpu_start = time.perf_counter(), time.process_time()
    embed(texts)
    return start - load_start, time.perf_counter() - start, time.process_time() - cpu_start


def _time_each(load_tool, queries):
    """Return the median and the 95th percentile of the seconds to embed one query."""
    embed, seconds = load_tool(), []
    embed([WARMUP_TEXT])
    for query in queries:
        start = time.perf_counter()
        embed([query])
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), statistics.quantiles(seconds, n=20)[-1]


def main():
    parser = create_parser(__doc__)
    parser.add_argument("parts", nargs="+", choices=["quality", *JOBS, "speed"])
    parser.add_argument("--model", default="en")
    parser.add_argument("--sets", type=Path, required=True, help="directory of prepared datasets")
    parser.add_argument("--wiki", type=Path, required=True, help="English Wikipedia paragraphs")
    parser.add_argument("--chat", type=Path, help="for speed: noisy texts, one per line")
    parser.add_argument("--work", type=Path, required=True, help="cache directory")
    parser.add_argument(
        "--tools", nargs="+", choices=TOOLS, default=TOOLS, help='mean is pooling="mean"'
    )
    args = parser.parse_args()
    if "speed" in args.parts and not args.chat:
        parser.error("speed requires --chat")
    args.work.mkdir(parents=True, exist_ok=True)
    if jobs := [job for job in JOBS if {job, "quality"} & set(args.parts)]:
        benchmark_quality(args, jobs)
    if "speed" in args.parts:
        benchmark_speed(args)


if __name__ == "__main__":
    main()

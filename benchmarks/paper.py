"""Reproduce the experiments of the BiCharaConv paper on one corpus.

    python benchmarks/paper.py CORPUS... --work DIR --tables methods blocks gamma lengths

Prints each run's scores when it ends, then Markdown tables. Each run uses one thread, so its scores
do not depend on --jobs. They are cached in DIR, so an interrupted command resumes.
"""

import functools
import hashlib
import json
import multiprocessing
import statistics
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from measure import create_parser, print_row, print_table
from threadpoolctl import threadpool_limits

import spellvec
from spellvec.core.system import get_core_count
from spellvec.evaluation.datasets import SIMILARITY_SETS
from spellvec.evaluation.task_definitions import PAPER_FIGURES, PAPER_MODELS
from spellvec.models.table_vectors import TableVectors

TASKS = ("concreteness", "similarity", "features")
OVERALL_MEASURES = (*TASKS, "mean")
COMMON_SETTINGS = {"dim": 300, "min_count": 5, "epochs": 5}
METHODS = {
    "GloVe": COMMON_SETTINGS | {"method": "glove", "epochs": 15},
    "fastText": COMMON_SETTINGS | {"method": "fasttext"},
    "word2vec": COMMON_SETTINGS | {"method": "word2vec"},
    "BiCharaConv": COMMON_SETTINGS | {"method": "bicharaconv", "size": "small"},
}
# Only the paper's losses, with a vocabulary small enough for a run to converge on one core.
ABLATION = {
    "recipe": "end-to-end",
    "size": "small",
    "dim": 100,
    "min_count": 500,
    "typo_rate": 0,
    "refine": False,
    "batch_size": 16_500,
    "steps": 500,
}
NO_PATTERNS = ABLATION | {"patterns": False, "steps": 1000}
BLOCKS = {
    "no patterns, blocks": NO_PATTERNS,
    "no patterns, no blocks": NO_PATTERNS | {"bilinear": False},
    "patterns, blocks": ABLATION | {"gamma": 0.1},
    "patterns, no blocks": ABLATION | {"bilinear": False},
}
GAMMAS = {f"γ = {gamma}": ABLATION | {"gamma": gamma} for gamma in (0, 0.1, 1, 10, 100)}
LENGTHS = {
    f"{name}, {steps} steps": BLOCKS[f"{name}, blocks"] | {"steps": steps}
    for name in ("no patterns", "patterns")
    for steps in (250, 500, 1000)
}
TABLES = {"methods": METHODS, "blocks": BLOCKS, "gamma": GAMMAS, "lengths": LENGTHS}
PUBLISHED = PAPER_FIGURES | {"mean": (0.55, 0.56, 0.56)}


def train_and_score(corpus, work_directory, name, settings):
    """Return the scores of a model trained with `settings`. They are cached in a JSON file."""
    run = json.dumps([[path.name for path in corpus], settings], sort_keys=True)
    path = work_directory / f"{hashlib.sha256(run.encode()).hexdigest()[:16]}.json"
    if not path.exists():
        with threadpool_limits(1):
            model = spellvec.train(corpus, threads=1, quiet=True, **settings)
            scores = evaluate_model(model)
            if "recipe" in settings:
                scores |= evaluate_end_to_end(model)
            else:
                scores |= evaluate_model(model, "paper", ", paper's protocol")
        path.write_text(json.dumps(scores), "utf-8")
        print_row(name, seed=settings["seed"], **scores)
    return json.loads(path.read_text("utf-8"))


def evaluate_end_to_end(model):
    """Return scores on the training vocabulary, the effective rank and the triplet accuracy."""
    vectors = model.embed(model.words)
    variances = np.linalg.eigvalsh(np.cov(vectors.T))
    # The paper's protocol skips items with other words. Its probe needs components of about 1.
    static_model = TableVectors(model.vocabulary, vectors * model.dim**0.5)
    return evaluate_model(static_model, "paper", ", trained words") | {
        "dimensions in use": float(variances.sum() ** 2 / (variances**2).sum()),
        "triplets in order": model.provenance.report["held_out_triplets_in_order"]["after"],
    }


def evaluate_model(model, protocol="default", suffix=""):
    """Return the scores of `TASKS` and their mean, with `suffix` appended to each key."""
    (results,) = spellvec.evaluate(model, tasks=TASKS, protocol=protocol).values()
    scores = {measure: cell["score"] or 0 for measure, cell in results.items()}
    scores["mean"] = statistics.mean(scores[task] for task in TASKS)
    return {measure + suffix: score for measure, score in scores.items()}


def format_cell(runs, measure, published=None):
    """Format the mean ± standard deviation of `measure` over `runs`, and the published score."""
    values = [scores[measure] for scores in runs]
    digits = 1 if max(values) > 1 else 3
    text = f"{statistics.mean(values):.{digits}f}"
    if len(values) > 1:
        text += f" ± {statistics.stdev(values):.{digits}f}"
    return text if published is None else f"{text} ({published:.2f})"


def print_methods(title, measures, results):
    """Print a table with a row for each of `measures` and a column for each method."""
    rows = []
    for measure in measures:
        published = dict(zip(PAPER_MODELS, PUBLISHED[measure.partition(",")[0]], strict=True))
        cells = [format_cell(results[name], measure, published.get(name)) for name in METHODS]
        rows.append([measure.removeprefix("features-"), *cells])
    print_table([title, *METHODS], rows)


def print_ablation(title, last_measure, results):
    """Print a table with a row for each configuration in `results`."""
    measures = ["similarity, trained words", "concreteness, trained words", "mean", last_measure]
    rows = [[name, *(format_cell(runs, m) for m in measures)] for name, runs in results.items()]
    print_table([title, *measures], rows)


def print_results(table, results):
    if table == "methods":
        print_methods(
            "Table 1",
            [*OVERALL_MEASURES, *(f"{m}, paper's protocol" for m in OVERALL_MEASURES)],
            results,
        )
        print_methods("Table 2", SIMILARITY_SETS, results)
        print_methods("Table 3", [m for m in PAPER_FIGURES if m.startswith("features-")], results)
    elif table == "blocks":
        print_ablation("Table 4", "triplets in order", results)
    elif table == "gamma":
        print_ablation("Table 5", "dimensions in use", results)
    else:
        print_ablation("Length", "triplets in order", results)


def main():
    parser = create_parser(__doc__)
    parser.add_argument("corpus", nargs="+", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--jobs", type=int, default=get_core_count(), help="number of parallel runs"
    )
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn")) as workers:
        futures = {table: {name: [] for name in TABLES[table]} for table in args.tables}
        submit = functools.partial(workers.submit, train_and_score, args.corpus, args.work)
        for seed in range(args.seeds):
            for table, rows in futures.items():
                for name, runs in rows.items():
                    runs.append(submit(name, TABLES[table][name] | {"seed": seed}))
        results = {
            table: {name: [run.result() for run in runs] for name, runs in rows.items()}
            for table, rows in futures.items()
        }
    for table, rows in results.items():
        print_results(table, rows)


if __name__ == "__main__":
    main()

"""The `spellvec evaluate` and `spellvec report` commands."""

import json
from typing import Any

import click

import spellvec
from spellvec.cli import flags
from spellvec.core.settings.base_settings import ReaderOptions
from spellvec.evaluation.results import Measure, Results, iter_coverage_warnings
from spellvec.evaluation.task_definitions import JOBS, PAPER_FIGURES, PAPER_MODELS, PROTOCOLS, TASKS

_tasks_option = click.option(
    "--task",
    "tasks",
    multiple=True,
    type=click.Choice(TASKS),
    help="Task to run; repeatable.  [default: the English word tasks, unless you pass data]",
)
_pairs_option = flags.define_paths("--pairs", "Rows of two words and their similarity score.")
_sets_option = click.option(
    "--sets",
    metavar="DIR",
    help="Prepared text datasets, in JSON.  [default for --task texts: SPELLVEC_DATA/texts]",
)


@flags.define_command(options=[ReaderOptions])
@click.argument("models", nargs=-1)
@_tasks_option
@_pairs_option
@flags.define_paths("--spellings", "Rows of a misspelling and its word; also scores edit distance.")
@click.option("--text", metavar="FILE", help="Held-out text, for a language model's perplexity.")
@_sets_option
@flags.define_paths("--labelled", "Table with the columns text and label.")
@flags.define_paths("--text-pairs", "Table with the columns text1, text2 and score.")
@flags.define_paths("--matches", "Table of query, match and, for nDCG@10, relevance.")
@click.option(
    "--table",
    "tables",
    multiple=True,
    metavar="FILE",
    help="Table to deduplicate, or one of two to link. Needs no MODELS.",
)
@click.option("--known-pairs", metavar="FILE", help="True pairs for --table: row and match_row.")
@click.option(
    "--job",
    "jobs",
    multiple=True,
    type=click.Choice(JOBS),
    help="Job to score on the text datasets, against TF-IDF; repeatable.  [default: all]",
)
@click.option(
    "--candidates",
    metavar="FILE",
    help="Candidate words for typos and analogies.  [default: the 30,000 most frequent words "
    "known to all models]",
)
@flags.define_choice(
    "--protocol",
    choices=PROTOCOLS,
    help="paper skips items with a missing word, and probes unnormalized vectors.",
)
@flags.json_flag
def evaluate(models: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Score MODELS on the same items. The word benchmarks are downloaded on first use."""
    results = spellvec.evaluate(models, **options)
    with_paper = options["protocol"] == "paper"
    click.echo(json.dumps(results, indent=1) if as_json else _format_results(results, with_paper))
    for warning in iter_coverage_warnings(results):
        click.echo(warning, err=True)


@flags.define_command()
@click.argument("models", nargs=-1, required=True)
@click.option("-o", "--output", required=True, metavar="FILE", help="Output HTML file.")
@_tasks_option
@_pairs_option
@_sets_option
@click.option("--overwrite", is_flag=True, help="Replace an existing output file.")
def report(models: tuple[str, ...], **options: Any) -> None:
    """Write an HTML report on MODELS: a word map, neighbors, semantic changes and scores."""
    spellvec.report(models, **options)
    click.echo(f"saved {options['output']}", err=True)


def _format_results(results: Results, with_paper: bool) -> str:
    """Format `results` in aligned columns, one for each model and, if `with_paper`, the paper's."""
    rows = [["", *results, *(f"paper: {name}" for name in PAPER_MODELS if with_paper)]]
    for measure in dict.fromkeys(name for scores in results.values() for name in scores):
        cells = [_format_measure(scores.get(measure)) for scores in results.values()]
        cells += [f"{figure:.2f}" for figure in PAPER_FIGURES.get(measure, ()) if with_paper]
        rows.append([measure, *cells])
    # The row of a measure that the paper does not report is shorter than the header.
    widths = [max(len(row[i]) for row in rows if i < len(row)) for i in range(len(rows[0]))]
    lines = ["   ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in rows]
    if any("interval" in score for scores in results.values() for score in scores.values()):
        lines += ["", "Each cell: score [95% bootstrap interval] fraction of the items covered."]
    return "\n".join(lines)


def _format_measure(measure: Measure | None) -> str:
    """Format a score with its interval and coverage, if it has them. None gives an empty cell."""
    if measure is None or "interval" not in measure:
        return f"{measure['score']:.3f}" if measure else ""
    if measure["score"] is None or measure["interval"] is None:
        return f"{'too few items':20} {measure['coverage']:4.0%}"
    low, high = measure["interval"]
    return f"{measure['score']:.3f} [{low:.3f}, {high:.3f}] {measure['coverage']:4.0%}"

"""The `spellvec predict` command."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import spellvec
from spellvec.cli import flags
from spellvec.cli.terminal import emit_table, escape_line
from spellvec.core.settings.base_settings import ReaderOptions
from spellvec.io.streams import iter_line_batches

_ROW_BATCH_SIZE = 8192
Predictions = list[tuple[Any, float]]
"""One row's (label, probability) pairs, the most probable first."""


@flags.define_command(options=[ReaderOptions])
@flags.model_argument
@flags.file_argument
@flags.define_count("-k", "--top-k", help="Number of labels to print, the most probable first.")
@click.option("--probabilities", is_flag=True, help="Print each label's probability after it.")
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    help="Minimum probability of a label.  [default: 0; 0.5 for a multi-label task]",
)
@click.option("--text", help="Alias of --column.  [default: as in training]")
@click.option("--pair", help="Column of the second text.  [default: as in training]")
@click.option("--keep-columns", is_flag=True, help="Print FILE's rows as CSV, with the labels.")
@flags.add_table_output_options
@flags.device_option
def predict(
    source: str,
    file: Path,
    top_k: int | None,
    probabilities: bool,
    threshold: float | None,
    text: str | None,
    pair: str | None,
    keep_columns: bool,
    output: Path | None,
    overwrite: bool,
    as_json: bool,
    device: str,
    **options: Any,
) -> None:
    """Print a fine-tuned MODEL's label for each row of FILE, or of standard input.

    FILE has named columns, as in training, or one text or tab-separated pair of texts per line.
    Multiple labels are tab-separated, and the line is empty if the classifier abstains.
    With --keep-columns, --output or --json, the result is FILE's table with the labels added.
    """
    from spellvec.finetuning.unlabeled_rows import get_model_input, open_unlabeled
    from spellvec.tabular.table import Row, deduplicate_names

    if text and options["column"]:
        raise click.UsageError("--text is an alias of --column. Pass only one of them.")
    reader_options = ReaderOptions.from_dict(options | {"column": text or options["column"]})
    flags.validate_table_output(output, overwrite=overwrite, as_json=as_json)
    model = spellvec.load(source, device=device)
    if not isinstance(model, spellvec.Predictor):
        raise spellvec.SpellvecError(
            f"{source} has not been fine-tuned for a task. Run spellvec finetune first."
        )
    task = model.task

    def predict_batch(inputs: list[Any]) -> list[Predictions]:
        if task.is_classification or top_k or probabilities or threshold is not None:
            return model.predict_top(inputs, top_k, threshold=threshold)
        return [[(label, 1.0)] for label in model.predict(inputs)]

    predict_batch([])  # raises if an option does not apply to the task
    table, column_indices = open_unlabeled(file, task, reader_options, pair)

    def iter_batches() -> Iterator[Iterator[tuple[Row, Predictions]]]:
        for rows in iter_line_batches(table.rows, file, _ROW_BATCH_SIZE):
            inputs = [get_model_input(table, row, column_indices, task) for row in rows]
            yield zip(rows, predict_batch(inputs), strict=True)

    if not (keep_columns or output or as_json):
        for batch in iter_batches():
            click.echo("\n".join(_format_line(labels, probabilities) for _, labels in batch))
        return
    # The labels of a multi-label task go in one cell, unless --top-k requests one per rank.
    rank_count = min(top_k or int(task.kind != "multilabel"), task.output_count)
    added_columns = ["prediction", "probability"][: 1 + probabilities] * max(rank_count, 1)
    output_rows = (
        [*table.get_output_cells(*row), *_build_cells(labels, rank_count, probabilities)]
        for row, labels in itertools.chain.from_iterable(iter_batches())
    )
    columns = deduplicate_names([*table.columns, *added_columns])
    emit_table(columns, output_rows, output, overwrite=overwrite, as_json=as_json)


def _build_cells(labels: Predictions, rank_count: int, with_probabilities: bool) -> list[Any]:
    """Return the output cells of `rank_count` ranks. With 0, one cell lists all the labels."""
    ranks: list[tuple[Any, Any]] = [(label, round(p, 4)) for label, p in labels]
    if not rank_count:
        ranks = [([label for label, _ in ranks], [p for _, p in ranks])]
    ranks += [(None, None)] * (rank_count - len(ranks))
    return [cell for rank in ranks for cell in rank[: 1 + with_probabilities]]


def _format_line(labels: Predictions, with_probabilities: bool) -> str:
    """Join one row's labels, and optionally their probabilities, with tabs."""
    if with_probabilities:
        return "\t".join(f"{_format_label(label)}\t{p:.4f}" for label, p in labels)
    return "\t".join(_format_label(label) for label, _ in labels)


def _format_label(label: Any) -> str:
    """Format a label or tag list. It comes from a model file, so control characters are escaped."""
    text = " ".join(map(str, label)) if isinstance(label, list) else str(label)
    return escape_line(text).replace("\t", r"\t")

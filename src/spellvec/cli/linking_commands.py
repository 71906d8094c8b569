"""The `spellvec link` and `spellvec dedupe` commands."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import spellvec
from spellvec.cli import flags
from spellvec.cli.terminal import emit_table, escape_line
from spellvec.core.settings.base_settings import ReaderOptions

if TYPE_CHECKING:
    from spellvec.linking.linkage import LinkageSummary
    from spellvec.linking.record_tables import RecordTable


def _add_shared_options(function: Any) -> Any:
    for decorator in (
        click.option(
            "--review", type=Path, metavar="TABLE", help="Write the 50 least certain pairs here."
        ),
        click.option(
            "--labels",
            metavar="FILE",
            help="Known pairs, in the columns row, match_row and is_match, as from --review.",
        ),
        click.option(
            "--min-probability",
            type=click.FloatRange(0.001, 1),
            default=0.5,
            show_default=True,
            help="Minimum probability of a match.",
        ),
        flags.define_paths("--exclude", "Column to leave out; repeatable.", "NAME"),
        flags.define_paths("--exact", "Column that must be equal; repeatable.", "NAME"),
        click.option(
            "--column",
            "columns",
            multiple=True,
            metavar="NAME",
            help="Column to compare; repeatable.  [default: all, except ids]",
        ),
    ):
        function = decorator(function)
    return function


def _define_command(function: Any) -> click.Command:
    """Define a command whose repeatable --column replaces that of `ReaderOptions`."""
    command: click.Command = flags.define_command(options=[ReaderOptions])(function)
    command.params = [parameter for parameter in command.params if parameter.name != "column"]
    return command


@_define_command
@click.argument("left", type=Path)
@click.argument("right", type=Path)
@_add_shared_options
@click.option("--many-to-one", is_flag=True, help="Let rows of LEFT share a match.")
@click.option("--right-sheet", help="Worksheet of RIGHT, if it differs from --sheet.")
@flags.add_table_output_options
def link(
    left: Path, right: Path, many_to_one: bool, right_sheet: str | None, **values: Any
) -> None:
    """Write each row of LEFT with its match in RIGHT, or with none. No labels are needed.

    The columns that both tables have are compared. Pair two names as --column name=title.
    """
    if str(left) == str(right) == "-":
        raise click.UsageError("Only one of LEFT and RIGHT can be standard input.")
    job = _Job(values)
    tables = job.read_table(left), job.read_table(right, right_sheet)
    links = spellvec.link_records(*tables, many_to_one=many_to_one, **job.keywords)
    links_by_row = {link.left: link for link in links}
    rows = (links_by_row.get(row, (row, None, None)) for row in range(len(tables[0])))
    job.write_results(_build_pair_columns(*tables), _iter_pair_rows(rows, *tables))
    headline = f"Linked {len(links_by_row):,} of {len(tables[0]):,} rows."
    job.report(headline, links.summary, *tables)


@_define_command
@click.argument("table", type=Path)
@_add_shared_options
@click.option("--keep-one", is_flag=True, help="Write only the most complete row of each cluster.")
@flags.add_table_output_options
def dedupe(table: Path, keep_one: bool, **values: Any) -> None:
    """Write the rows of TABLE with a cluster_id, which is equal for duplicates."""
    from spellvec.tabular.table import deduplicate_names

    job = _Job(values)
    records = job.read_table(table)
    cluster_ids = spellvec.cluster_duplicates(records, **job.keywords)
    positions = sorted(cluster_ids.representatives) if keep_one else range(len(records))
    job.write_results(
        deduplicate_names([*records.header.columns, "cluster_id"]),
        ((*records.get_cells(position), cluster_ids[position]) for position in positions),
    )
    headline = f"Found {len(cluster_ids.representatives):,} clusters in {len(records):,} rows."
    job.report(headline, cluster_ids.summary, records, records)


class _Job:
    """The options that both commands have, and the input and output that they control."""

    def __init__(self, values: dict[str, Any]) -> None:
        names = "columns", "exact", "exclude", "labels", "min_probability"
        self.keywords = {name: values.pop(name) for name in names}
        self._output, self._review = values.pop("output"), values.pop("review")
        self._overwrite, self._as_json = values.pop("overwrite"), values.pop("as_json")
        self._reader_options = values
        flags.validate_table_output(self._output, overwrite=self._overwrite, as_json=self._as_json)
        flags.validate_table_output(self._review, overwrite=self._overwrite, as_json=False)
        if self._output and self._review and self._output.resolve() == self._review.resolve():
            raise click.UsageError("--output and --review name the same file; change one.")

    def read_table(self, path: Path, sheet: str | None = None) -> RecordTable:
        from spellvec.linking.linkage import read_tables

        options = self._reader_options | ({"sheet": sheet} if sheet else {})
        columns, exact = self.keywords["columns"], self.keywords["exact"]
        return read_tables({str(path): path}, columns, exact, options)[0][0]

    def write_results(self, columns: list[str], rows: Iterator[tuple[Any, ...]]) -> None:
        emit_table(columns, rows, self._output, overwrite=self._overwrite, as_json=self._as_json)

    def report(
        self, headline: str, summary: LinkageSummary, left: RecordTable, right: RecordTable
    ) -> None:
        """Print `summary` to standard error, and write the pairs to review."""
        from spellvec.linking.pair_labels import LABEL_COLUMN
        from spellvec.tabular.table import deduplicate_names

        if summary.precision is not None:
            headline += (
                f" Estimated precision {summary.precision:.0%}, recall {summary.recall:.0%}."
            )
        lines = [headline]
        if weights := sorted(summary.weights.items(), key=lambda item: -item[1]):
            lines += ["Column weights: " + ", ".join(f"{n} {weight:.2f}" for n, weight in weights)]
        if summary.ignored_columns:
            lines += ["Left out as ids: " + ", ".join(summary.ignored_columns)]
        if summary.unpaired_columns:
            names = ", ".join(summary.unpaired_columns)
            lines += [f"In one table only: {names}. To compare two, use --column LEFT=RIGHT."]
        if self._review:
            columns = deduplicate_names([LABEL_COLUMN, *_build_pair_columns(left, right)])
            rows = ((None, *row) for row in _iter_pair_rows(summary.uncertain_pairs, left, right))
            emit_table(columns, rows, self._review, overwrite=self._overwrite, as_json=False)
            lines += [
                f"Wrote {len(summary.uncertain_pairs)} pairs to {self._review}. Set their "
                f"{LABEL_COLUMN} to yes or no, and pass that file to --labels."
            ]
        click.echo("\n".join(map(escape_line, lines)), err=True)


def _build_pair_columns(left: RecordTable, right: RecordTable) -> list[str]:
    """Return the header of `_iter_pair_rows`. A clash renames the table's column, not ours."""
    from spellvec.linking.pair_labels import MATCH_PREFIX
    from spellvec.tabular.table import deduplicate_names

    right_names = [MATCH_PREFIX + name for name in right.header.columns]
    names = ["row", "probability", f"{MATCH_PREFIX}row", *left.header.columns, *right_names]
    row, probability, match_row, *names = deduplicate_names(names)
    return [row, *names[: len(left.columns)], probability, match_row, *names[len(left.columns) :]]


def _iter_pair_rows(links: Any, left: RecordTable, right: RecordTable) -> Iterator[tuple[Any, ...]]:
    """Yield both rows of each of `links`, numbered from 1. A `right` of None gives empty cells."""
    empty_cells = [None] * (len(right.columns) + 1)
    for position, match, probability in links:
        cells = empty_cells if match is None else [match + 1, *right.get_cells(match)]
        yield position + 1, *left.get_cells(position), probability, *cells

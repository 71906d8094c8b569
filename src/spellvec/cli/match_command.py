"""The `spellvec match` command."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import spellvec
from spellvec.cli import flags
from spellvec.cli.terminal import emit_table
from spellvec.core.registry import ENGLISH_MODEL_DIRECTORY
from spellvec.core.settings.base_settings import ReaderOptions

if TYPE_CHECKING:
    from spellvec.tabular.table import Table


@flags.define_command(options=[ReaderOptions])
@click.argument("queries", type=Path)
@click.argument("catalogue", type=Path, required=False)
@click.option(
    "--catalogue-column",
    "catalog_columns",
    multiple=True,
    help="Text column of CATALOGUE, if it differs from --column. Repeat it to search several.",
)
@click.option("--catalogue-sheet", help="Worksheet of CATALOGUE.")
@flags.define_count("-n", "--topn", help="Matches per row.  [default: 1; for near-duplicates, 10]")
@click.option(
    "--min-score",
    type=click.FloatRange(0, 1),
    help="Minimum score of a match.  [default: 0; for near-duplicates, 0.8]",
)
@click.option("--exhaustive", is_flag=True, help="Score every row, even in a large catalog.")
@click.option("-m", "--model", "source", metavar="MODEL", help="[default: the bundled en]")
@flags.device_option
@flags.add_table_output_options
def match(
    queries: Path,
    catalogue: Path | None,
    catalog_columns: tuple[str, ...],
    catalogue_sheet: str | None,
    topn: int | None,
    min_score: float | None,
    exhaustive: bool,
    source: str | None,
    device: str,
    output: Path | None,
    overwrite: bool,
    as_json: bool,
    column: str | None,
    **options: Any,
) -> None:
    """Join each row of QUERIES to the nearest rows of CATALOGUE, by spelling and meaning.

    Without CATALOGUE, list the pairs of rows of QUERIES that are near-duplicates.

    A file is a table (CSV, TSV, a workbook, JSON Lines or Parquet), or has one text per line.
    The default column is text, name, title or query. CATALOGUE may also be a saved index.
    """
    from spellvec.search import joining

    is_saved_index = (catalogue or queries).is_dir()
    if is_saved_index and source:
        raise click.UsageError("A saved index has its own model; omit --model.")
    if (catalog_columns or catalogue_sheet) and not catalogue:
        raise click.UsageError("--catalogue-* options require CATALOGUE; use --column and --sheet.")
    if str(queries) == str(catalogue) == "-":
        raise click.UsageError("Only one of QUERIES and CATALOGUE can be standard input.")
    flags.validate_table_output(output, overwrite=overwrite, as_json=as_json)

    reader_options = ReaderOptions.from_dict(options)
    left = _open_table(queries, column, None, reader_options, "--") if catalogue else None
    if is_saved_index:
        index = spellvec.Index.load(catalogue or queries, device=device)
        right = joining.IndexedTable.from_index(index)
    else:
        if not catalogue:
            table, text_index = _open_table(queries, column, None, reader_options, "--")
        else:
            # --sheet applies to QUERIES, unless only CATALOGUE is a workbook.
            sheet = catalogue_sheet or (None if left and left[0].is_sheet else options["sheet"])
            reader_options = dataclasses.replace(reader_options, sheet=sheet)
            first_column = catalog_columns[0] if catalog_columns else None
            table, text_index = _open_table(
                catalogue, first_column, column, reader_options, "--catalogue-"
            )
        other_indices = [
            table.require_column([name], "--catalogue-column") for name in catalog_columns[1:]
        ]
        model = spellvec.load(source or ENGLISH_MODEL_DIRECTORY, device=device)
        right = joining.IndexedTable.from_table(
            table, [text_index, *other_indices], model, exhaustive=exhaustive
        )

    limits: dict[str, Any] = {"topn": topn, "min_score": min_score}
    search_options = {name: limit for name, limit in limits.items() if limit is not None}
    if left:
        search_options.setdefault("topn", 1)
        rows = joining.iter_joined_rows(*left, right, exhaustive=exhaustive, **search_options)
    else:
        rows = joining.iter_duplicate_rows(right, exhaustive=exhaustive, **search_options)
    columns = joining.build_joined_columns((left[0] if left else right).columns, right.columns)
    emit_table(columns, rows, output, overwrite=overwrite, as_json=as_json)


def _open_table(
    path: Path, column: str | None, hint: str | None, options: ReaderOptions, flag_prefix: str
) -> tuple[Table, int]:
    """Open `path` as a table, and return it with the index of its text column.

    Args:
        path: A table, or a file with one text per line.
        column: The name of the text column. None selects it automatically.
        hint: The other file's text column. It is used if `column` is None and this file has it.
        options: How the file is read.
        flag_prefix: "--" or "--catalogue-", for the flags that error messages name.
    """
    from spellvec.tabular.header import HeaderRule
    from spellvec.tabular.reader import InputFile
    from spellvec.tabular.table import PRIMARY_TEXT_COLUMNS, Table, normalize_name

    options = dataclasses.replace(options, lines=options.lines and not column)
    file = InputFile(path, options, HeaderRule([column or hint]))
    # With a .txt of queries, --column names the catalog's column.
    has_header = (
        column and file.first_lines and normalize_name(file.first_lines[0]) == column.lower()
    )
    is_plain = not column or (".txt" in path.name.lower() and not has_header)
    if is_plain and not file.is_table():
        return Table.from_texts(file.name, file.read_lines()), 0
    table = file.read_table(sheet_option=f"{flag_prefix}sheet")
    column = column or (hint if hint and table.find_columns([hint]) else None)
    return table, table.select_text_column(column, PRIMARY_TEXT_COLUMNS, f"{flag_prefix}column")

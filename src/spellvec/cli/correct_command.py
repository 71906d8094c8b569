"""The `spellvec correct` command."""

import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import spellvec
from spellvec.cli import flags
from spellvec.cli.terminal import emit_table, escape_controls
from spellvec.core.settings.base_settings import ReaderOptions

if TYPE_CHECKING:
    from spellvec.models.character.text_correction import Correction, TextCorrector
    from spellvec.tabular.table import Table

_CHANGE_COLUMNS = "spelling", "word", "probability", "context"
_CONTEXT_CHARACTERS = 30
_LAST_LINE_END = re.compile(r"(?s).*[\r\n]")
_LAST_SPACE = re.compile(r"(?s).*\s|.*")


@flags.define_command(options=[ReaderOptions])
@flags.file_argument
@click.option("-m", "--model", "source", default="en", metavar="MODEL", show_default=True)
@flags.define_paths("--protect", "A word that is never changed. Repeatable.", metavar="WORD")
@click.option("--protected-words", metavar="FILE", help="A file of such words, one per line.")
@click.option("--variants", metavar="FILE", help="Spellings to replace, as from spellvec variants.")
@click.option(
    "--min-probability",
    type=click.FloatRange(0, 1),
    default=0.5,
    show_default=True,
    help="Minimum probability of a correction; 1 applies only --variants.",
)
@click.option("--changes", is_flag=True, help="Print a table of the changes instead of the text.")
@flags.add_table_output_options
def correct(
    file: Path,
    source: str,
    protect: tuple[str, ...],
    protected_words: str | None,
    variants: str | None,
    min_probability: float,
    changes: bool,
    output: Path | None,
    overwrite: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Print FILE, or standard input, with its misspellings corrected and all else as typed.

    FILE is plain text, or a table of which one column is corrected. For plain text, --output may
    have any name.
    """
    from spellvec.io.atomic_write import validate_output_file
    from spellvec.models.character.text_correction import TextCorrector
    from spellvec.tabular.reader import InputFile, read_texts
    from spellvec.tabular.table import Table
    from spellvec.tabular.writer import has_table_extension

    reader = InputFile(file, ReaderOptions.from_dict(options))
    is_table = reader.is_table()
    writes_table = is_table or changes or as_json or (output and has_table_extension(output))
    if writes_table:
        flags.validate_table_output(output, overwrite=overwrite, as_json=as_json)
    elif output:
        validate_output_file(output, overwrite=overwrite)
    listed = read_texts(Path(protected_words), ReaderOptions()) if protected_words else ()
    model = spellvec.load(source, device="cpu")._get_correction_model()
    corrector = TextCorrector(model, [*protect, *listed], min_probability, variants)
    if not writes_table:
        blocks = _align_blocks(reader.read_text(translate=False))
        _write_text((next(corrector.correct_texts([b])) for b in blocks), output, overwrite)
        return
    table = reader.read_table() if is_table else Table.from_texts(reader.name, reader.read_lines())
    index = table.select_text_column(options["column"])
    results = _correct_rows(corrector, table, index)
    if changes:
        columns, rows = [table.row_unit, *_CHANGE_COLUMNS], _list_changes(results, index)
        stdout_format = "csv"
    else:
        columns, rows = table.columns, _apply_changes(results, index)
        stdout_format = "jsonl" if reader.is_json else "tsv" if table.delimiter == "\t" else "csv"
    emit_table(
        columns, rows, output, overwrite=overwrite, as_json=as_json, stdout_format=stdout_format
    )


type _CorrectedRows = Iterator[tuple[int, list[Any], list[Correction]]]
"""Each row's number, its cells, and the corrections of its text."""


def _correct_rows(corrector: TextCorrector, table: Table, index: int) -> _CorrectedRows:
    """Find the corrections of the column at `index`, in batches. Only strings are corrected."""
    from spellvec.core.arrays import iter_text_batches
    from spellvec.models.character.text_correction import BATCH_CHARACTERS, BATCH_TEXT_COUNT

    pending: list[tuple[int, list[Any]]] = []

    def iter_texts() -> Iterator[str]:
        for row_number, cells in table.rows:
            table.get_text(row_number, cells, index)  # raises for an absent key
            pending.append((row_number, table.get_output_cells(row_number, cells)))
            yield cells[index] if isinstance(cells[index], str) else ""

    for texts in iter_text_batches(iter_texts(), BATCH_CHARACTERS, BATCH_TEXT_COUNT):
        for row, corrections in zip(pending, corrector.find_corrections(texts), strict=True):
            yield *row, corrections
        pending.clear()


def _apply_changes(rows: _CorrectedRows, index: int) -> Iterator[list[Any]]:
    """Yield the cells of `rows`, with the one at `index` corrected."""
    from spellvec.models.character.text_correction import apply_corrections

    for _, cells, corrections in rows:
        if corrections:
            cells[index] = apply_corrections(cells[index], corrections)
        yield cells


def _list_changes(rows: _CorrectedRows, index: int) -> Iterator[list[Any]]:
    """Yield the row number and the `_CHANGE_COLUMNS` of each correction in `rows`."""
    for row_number, cells, corrections in rows:
        text = cells[index]
        for start, end, word, probability in corrections:
            context = text[max(start - _CONTEXT_CHARACTERS, 0) : end + _CONTEXT_CHARACTERS]
            yield [
                row_number,
                text[start:end],
                word,
                round(probability, 2),
                " ".join(context.split()),
            ]


def _align_blocks(blocks: Iterable[str]) -> Iterator[str]:
    """Cut `blocks` of text after their last line end or, in a very long line, their last space."""
    from spellvec.models.character.text_correction import BATCH_CHARACTERS

    pending = ""
    for block in blocks:
        pending += block
        match = _LAST_LINE_END.match(pending)
        if not match and len(pending) > BATCH_CHARACTERS:
            match = _LAST_SPACE.match(pending)
        if match:
            yield match[0]
            pending = pending[match.end() :]
    yield pending


def _write_text(blocks: Iterable[str], output_path: Path | None, overwrite: bool) -> None:
    """Write `blocks` as UTF-8 with their own line endings, to `output_path` or else to stdout."""
    from spellvec.io.atomic_write import open_output_file

    if output_path:
        with open_output_file(output_path, overwrite=overwrite) as file:
            file.writelines(block.encode() for block in blocks)
    elif sys.stdout.isatty():
        sys.stdout.writelines(escape_controls(block.replace("\r\n", "\n")) for block in blocks)
    else:
        sys.stdout.buffer.writelines(block.encode() for block in blocks)

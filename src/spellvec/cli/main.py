"""The entry point of the `spellvec` command, and its error handling."""

import gc
import io
import os
import sys
import warnings
from typing import Any

import click

import spellvec
from spellvec.cli import (
    compare_command,
    correct_command,
    evaluate_commands,
    language_commands,
    linking_commands,
    match_command,
    predict_command,
    train_commands,
    variants_command,
    vector_commands,
)
from spellvec.cli.terminal import escape_controls, replace_keywords_with_flags
from spellvec.core.registry import translate_import_errors


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(spellvec.__version__)
def commands() -> None:
    """Word vectors for any string, misspelled, rare and new words included."""


for module in (
    compare_command,
    correct_command,
    evaluate_commands,
    language_commands,
    linking_commands,
    match_command,
    predict_command,
    train_commands,
    variants_command,
    vector_commands,
):
    for command in vars(module).values():
        if isinstance(command, click.Command):
            commands.add_command(command)


def main() -> None:
    """Run the command line. User errors print one message, without a traceback, and exit with 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    gc.set_threshold(100_000)  # garbage collection would take 25% of the import time of torch
    warnings.showwarning = _show_warning
    try:
        try:
            with translate_import_errors():
                commands(prog_name="spellvec")
        finally:
            _flush_stdout()
    except BrokenPipeError:  # the reader, such as `head`, has exited
        sys.exit(1)
    except spellvec.SpellvecError as error:
        sys.exit(replace_keywords_with_flags(f"Error: {error}", commands))
    except OSError as error:
        prefix = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        sys.exit(escape_controls(f"Error: {prefix}{error.strerror or error}."))


def _flush_stdout() -> None:
    """Flush stdout, so that a write error is reported once and not again at interpreter exit."""
    try:
        if sys.stdout is not None:
            sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        error.filename = "standard output"
        raise


def _show_warning(message: Warning | str, *args: Any, **kwargs: Any) -> None:
    """Replace `warnings.showwarning`: print `message` on stderr, without its source location."""
    click.echo(replace_keywords_with_flags(f"Note: {message}", commands), err=True)

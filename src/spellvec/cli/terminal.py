"""Terminal output: control-character escaping, table output, and flag names in messages."""

import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click

_KEYWORD_PATTERN = re.compile(r"`([a-z_]+)(?:=([^`]+))?`")
# Control characters except tab and newline, and the bidirectional formatting characters.
_CONTROL_PATTERN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_controls(text: str) -> str:
    """Escape the control characters in `text`, so that it cannot inject terminal commands."""
    return _CONTROL_PATTERN.sub(lambda match: ascii(match[0])[1:-1], text)


def escape_line(text: str) -> str:
    """Escape the control characters and newlines in `text`, so that it prints as one line."""
    return escape_controls(text).replace("\n", r"\n")


def escape_if_terminal(text: str) -> str:
    """Escape control characters if stdout is a terminal. A pipe or file gets `text` unchanged."""
    return escape_controls(text) if sys.stdout.isatty() else text


def emit_table(
    columns: Sequence[str],
    rows: Iterable[Sequence[Any]],
    output_path: Path | None,
    *,
    overwrite: bool,
    as_json: bool,
    stdout_format: str = "csv",
) -> None:
    """Write a table to `output_path`, or else to stdout as JSON Lines or `stdout_format`."""
    from spellvec.tabular import writer

    if output_path:
        writer.write_table(output_path, columns, rows, overwrite=overwrite)
    else:
        lines = writer.format_lines("jsonl" if as_json else stdout_format, columns, rows)
        sys.stdout.writelines(map(escape_controls, lines) if sys.stdout.isatty() else lines)


def replace_keywords_with_flags(message: object, command: click.Command | None = None) -> str:
    """Rewrite the backticked keywords in `message` as flags, and escape control characters.

    For example, `min_count` becomes --min-count and `device='cpu'` becomes --device cpu. If
    `command` is given, only its options and those of its subcommands are rewritten.
    """
    flags = _collect_flags(command) if command else {}

    def replace_keyword(match: re.Match[str]) -> str:
        name, value = match[1], (match[2] or "True").strip("'")
        flag = flags.get(name) if command else format_flag(name)
        return flag + f" {value}" * (value != "True") if flag else match[0]

    return escape_controls(_KEYWORD_PATTERN.sub(replace_keyword, str(message)))


def format_flag(keyword: str) -> str:
    """Return the flag for a Python keyword: --min-count for `min_count`."""
    return "--" + keyword.replace("_", "-")


def _collect_flags(command: click.Command) -> dict[str, str]:
    """Map each option name of `command` and of its subcommands to its long flag."""
    flags = {str(p.name): p.opts[-1] for p in command.params if isinstance(p, click.Option)}
    for subcommand in getattr(command, "commands", {}).values():
        flags |= _collect_flags(subcommand)
    return flags

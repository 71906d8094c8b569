"""The `spellvec compare` command."""

import json

import click

import spellvec
from spellvec.cli import flags
from spellvec.cli.terminal import escape_controls


@flags.define_command()
@click.argument("first")
@click.argument("second")
@flags.define_count("-n", "--topn", default=50, help="Number of words to list.")
@flags.define_count("--min-count", default=10, help="Minimum count of a word in each model.")
@flags.json_flag
def compare(first: str, second: str, topn: int, min_count: int, as_json: bool) -> None:
    """List the words whose usage differs most between the models FIRST and SECOND."""
    from spellvec.tabular.writer import escape_formula

    changes = spellvec.compare(first, second, min_count=min_count)
    count = sum(change.significant for change in changes)
    click.echo(f"{count:,} of {len(changes):,} shared words differ significantly.", err=True)
    if as_json:
        fields = "word", "change", "significant", "counts"
        records = [
            {name: getattr(change, name) for name in fields} | {"neighbours": change.neighbours()}
            for change in changes[:topn]
        ]
        click.echo(json.dumps(records))
        return
    click.echo("word\tchange\tsignificant\tcount 1\tcount 2\tneighbours 1\tneighbours 2")
    for change in changes[:topn]:
        cells = [change.word, f"{change.change:.2f}", "yes" if change.significant else "no"]
        cells += ["" if count is None else str(count) for count in change.counts]
        cells += map(", ".join, change.neighbours())
        line = "\t".join(escape_formula(" ".join(cell.split())) for cell in cells)
        click.echo(escape_controls(line))

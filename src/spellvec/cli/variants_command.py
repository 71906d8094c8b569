"""The `spellvec variants` command."""

import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

import spellvec
from spellvec.cli import flags
from spellvec.cli.terminal import escape_controls
from spellvec.core.settings.base_settings import CorpusReaderOptions, Tokenization

if TYPE_CHECKING:
    from spellvec.spelling.variant_detection import Variant


@flags.define_command(options=[Tokenization, CorpusReaderOptions])
@flags.corpus_argument
@click.option("-m", "--model", metavar="MODEL", help="Treat this model's words as correct.")
@click.option("--spellings", metavar="FILE", help="Rows of a misspelling and its word to train on.")
@flags.define_count("--min-count", default=1, help="Minimum count of a listed spelling.")
@flags.define_choice(
    "--format",
    "output_format",
    choices=["table", "solr"],
    help="solr is a synonyms file, which Elasticsearch and OpenSearch also read.",
)
@flags.json_flag
def variants(min_count: int, output_format: str, as_json: bool, **options: Any) -> None:
    """List the misspellings in CORPUS, grouped by their correction."""
    variants_by_word: dict[str, list[Variant]] = defaultdict(list)
    for variant in spellvec.variants(**options):
        if variant.occurrences >= min_count:
            variants_by_word[variant.word].append(variant)
    groups = sorted(variants_by_word.values(), key=lambda group: -sum(v.occurrences for v in group))
    if as_json:
        click.echo(json.dumps([variant._asdict() for group in groups for variant in group]))
    else:
        for line in (_format_synonyms if output_format == "solr" else _format_table)(groups):
            click.echo(escape_controls(line))


def _format_table(groups: list[list[Variant]]) -> Iterator[str]:
    """Yield a tab-separated header, and one line for each variant."""
    from spellvec.tabular.writer import escape_formula

    yield "spelling\tword\tcount\tprobability"
    for variant in itertools.chain.from_iterable(groups):
        spelling, word = escape_formula(variant.spelling), escape_formula(variant.word)
        yield f"{spelling}\t{word}\t{variant.occurrences}\t{variant.probability:.2f}"


def _format_synonyms(groups: list[list[Variant]]) -> Iterator[str]:
    """Yield one line of equivalent Solr synonyms for each group.

    An explicit mapping `a => b` would remove `a` from the query. The correct word comes first,
    because `expand=false` maps the other terms to the first.
    """
    for group in groups:
        terms = [group[0].word, *(variant.spelling for variant in group)]
        yield ", ".join(re.sub(r"[\\,=#]", r"\\\g<0>", term) for term in terms)

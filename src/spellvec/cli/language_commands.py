"""The language model commands: generate, fill-mask, translate, score and senses."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import spellvec
from spellvec.cli import flags
from spellvec.cli.terminal import escape_controls, escape_line
from spellvec.core.settings.base_settings import CorpusReaderOptions, ReaderOptions
from spellvec.core.settings.inference_settings import (
    FillSettings,
    SamplingSettings,
    SenseSettings,
    TranslationSettings,
)
from spellvec.io.streams import STANDARD_INPUT, iter_line_batches

_LINE_BATCH_SIZE = 1024


@flags.define_command(options=[SamplingSettings, ReaderOptions])
@flags.model_argument
@click.argument("prompts", nargs=-1, metavar="[PROMPT]...")
@click.option("-n", "--count", default=1, type=click.IntRange(1, 10**6), help="Texts per prompt.")
@flags.device_option
@flags.json_flag
def generate(
    source: str, prompts: tuple[str, ...], count: int, device: str, as_json: bool, **options: Any
) -> None:
    """Continue each PROMPT with an NPLM, ELMo or GPT MODEL; without one, generate a whole line.

    A PROMPT of - reads one prompt from each line of standard input.
    """
    sampling = vars(SamplingSettings.from_dict(options))  # validate before the slow model load
    method = _load_method(source, device, "generate", "generate text", "an nplm, elmo or gpt")
    inputs = _expand_arguments(prompts or ("",), options)
    texts = method([prompt for prompt in inputs for _ in range(count)], **sampling)
    if as_json:
        click.echo(json.dumps(texts))
    else:
        for text in texts:
            click.echo(escape_controls(text) if len(texts) == 1 else escape_line(text))


@flags.define_command("fill-mask", options=[ReaderOptions])
@flags.model_argument
@click.argument("texts", nargs=-1, metavar="[TEXT]...")
@click.option("-n", "--topn", default=FillSettings.topn, show_default=True, help="Rows per TEXT.")
@flags.device_option
@flags.json_flag
def fill_mask(
    source: str, texts: tuple[str, ...], topn: int, device: str, as_json: bool, **options: Any
) -> None:
    """Print a BERT MODEL's most probable words for the [MASK] tokens of each TEXT.

    Without a TEXT, read one from each line of standard input.
    """
    FillSettings(topn=topn)  # validate before the slow model load
    method = _load_method(source, device, "fill_mask", "fill masks", "a bert")
    inputs = _expand_arguments(texts or ("-",), options)
    if as_json:
        click.echo(json.dumps([[f._asdict() for f in method(text, topn)] for text in inputs]))
        return
    for text in inputs:
        rows = [f"  {f.probability:.3f}  {' '.join(f.words)}" for f in method(text, topn)]
        click.echo("\n".join(map(escape_line, [text, *rows])))


@flags.define_command(options=[TranslationSettings, ReaderOptions])
@flags.model_argument
@flags.file_argument
@flags.device_option
def translate(source: str, file: Path, beams: int, device: str, **options: Any) -> None:
    """Print a CoVe MODEL's translation of each line of FILE, or of standard input."""
    TranslationSettings(beams=beams)  # validate before the slow model load
    method = _load_method(source, device, "translate", "translate", "a cove")
    for batch in iter_line_batches(_read_texts(file, options), file, _LINE_BATCH_SIZE):
        click.echo("\n".join(map(escape_line, method(batch, beams))))


@flags.define_command(options=[ReaderOptions])
@flags.model_argument
@flags.file_argument
@flags.device_option
@flags.json_flag
def score(source: str, file: Path, device: str, as_json: bool, **options: Any) -> None:
    """Print the likelihood under MODEL of each line of FILE, or of standard input.

    The tab-separated columns are the perplexity, the natural log probability and the line.
    """
    method = _load_method(source, device, "score_lines", "score text", "an nplm, elmo, gpt or bert")
    records = []
    for batch in iter_line_batches(_read_texts(file, options), file, _LINE_BATCH_SIZE):
        for line, row in zip(batch, method(batch), strict=True):
            if as_json:  # JSON has no NaN
                fields = {key: None if math.isnan(x) else x for key, x in row._asdict().items()}
                records.append({"text": line} | fields)
            else:
                click.echo(f"{row.perplexity:.2f}\t{row.log_probability:.3f}\t{escape_line(line)}")
    if as_json:
        click.echo(json.dumps(records))


@flags.define_command(options=[SenseSettings, CorpusReaderOptions])
@click.argument("word")
@flags.corpus_argument
@click.option(
    "-m",
    "--model",
    required=True,
    metavar="MODEL",
    help="A contextual model, such as google-bert/bert-base-uncased.",
)
@flags.define_count("-n", "--examples", default=3, help="Number of examples per sense.")
@flags.device_option
@flags.json_flag
def senses(examples: int, as_json: bool, **options: Any) -> None:
    """Cluster the occurrences of WORD in CORPUS by sense, and print typical examples of each."""
    clusters = spellvec.senses(**options)
    if as_json:
        rows = [s._asdict() | {"uses": [u._asdict() for u in s.uses[:examples]]} for s in clusters]
        click.echo(json.dumps(rows))
        return
    total_count = sum(sense.occurrences for sense in clusters)
    sample_size = sum(len(sense.uses) for sense in clusters)
    click.echo(f"{total_count:,} occurrences, of which {sample_size:,} were sampled", err=True)
    for number, sense in enumerate(clusters, 1):
        click.echo(f"sense {number}: {sense.share:.0%}")
        for example in list(dict.fromkeys(sense.uses))[:examples]:
            click.echo(escape_line(f"  {example.before}[{example.word}]{example.after}"))


def _load_method(source: str, device: str, method_name: str, action: str, expected: str) -> Any:
    """Load the model at `source`, and return its bound method `method_name`.

    If the model lacks that method, the error says that it cannot do `action`, and names the
    `expected` kinds of model.
    """
    model = spellvec.load(source, device=device)
    if not hasattr(model, method_name):
        raise spellvec.SpellvecError(
            f"{source} cannot {action}: its training method is {model.provenance.method}. "
            f"Give {expected} model."
        )
    return getattr(model, method_name)


def _expand_arguments(arguments: tuple[str, ...], options: dict[str, Any]) -> Iterator[str]:
    """Yield `arguments`, with each "-" replaced by the non-blank lines of standard input."""
    for text in arguments:
        if text == "-":
            yield from filter(str.strip, _read_texts(STANDARD_INPUT, options))
        else:
            yield text


def _read_texts(file: Path, options: dict[str, Any]) -> Iterator[str]:
    """Read the lines or the text column of `file`, with the `ReaderOptions` in `options`."""
    from spellvec.tabular.reader import read_texts

    return read_texts(file, ReaderOptions.from_dict(options))

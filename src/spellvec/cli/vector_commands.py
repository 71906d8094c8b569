"""The word vector commands: neighbors, embed, info, convert and tokenize."""

import dataclasses
import itertools
import json
import re
from pathlib import Path
from typing import Any

import click

import spellvec
from spellvec.cli import flags
from spellvec.cli.terminal import escape_controls, escape_if_terminal, escape_line
from spellvec.core.registry import ENGLISH_MODEL_DIRECTORY, list_writable_formats
from spellvec.core.settings.base_settings import CorpusReaderOptions, ReaderOptions, Tokenization
from spellvec.io.streams import iter_line_batches

_LINE_BATCH_SIZE = 16_384
_model_option = click.option(
    "-m",
    "--model",
    "source",
    metavar="MODEL",
    default=str(ENGLISH_MODEL_DIRECTORY),
    help="Model directory, vector file or hub id.  [default: the bundled en]",
)
_limit_option = flags.define_count("--limit", help="Maximum number of words to load.")
_model_encoding_option = click.option(
    "--model-encoding", default="utf-8", show_default=True, help="Text encoding of a vector file."
)


@flags.define_command()
@click.argument("words", nargs=-1, required=True)
@_model_option
@flags.define_count("-n", "--topn", default=10, help="Number of neighbors.")
@click.option("--min-count", type=int, help="Minimum corpus count of a neighbor.")
@click.option("--exclude-variants", is_flag=True, help="Exclude other spellings of the word.")
@_limit_option
@flags.device_option
@_model_encoding_option
@flags.json_flag
def neighbors(
    words: tuple[str, ...],
    source: str,
    limit: int | None,
    device: str,
    model_encoding: str,
    as_json: bool,
    **options: Any,
) -> None:
    """Print the known words nearest to each of WORDS.

    Quote an analogy, and put spaces around its operators: "king - man + woman".
    """
    model = spellvec.load(source, limit=limit, device=device, encoding=model_encoding)
    if not model.words:
        raise spellvec.SpellvecError(
            f"{source} lists no words to search. Pass the .bin that floret wrote beside it."
        )
    terms = {query: _parse_query(model, query) for query in words}
    results = dict(zip(terms, model.most_similar_batch(terms.values(), **options), strict=True))
    for query, nearest in results.items():
        for term, _ in terms[query]:
            if model.fold(term) not in model.key_to_index:
                click.echo(_describe_unknown_word(model, term), err=True)
        if not as_json:
            lines = [query, *(f"  {cosine:.3f}  {neighbor}" for neighbor, cosine in nearest)]
            click.echo("\n".join(map(escape_line, lines)))
    if as_json:
        click.echo(json.dumps(results))


def _parse_query(model: spellvec.WordVectors, query: str) -> list[tuple[str, float]]:
    """Split "a - b + c" into (word, sign) pairs. A query in the vocabulary is not split."""
    if model.fold(query) in model.key_to_index:
        return [(query, 1.0)]
    tokens = ["+", *re.split(r"\s+([-+\u2212\u2013])\s+", query)]
    pairs = itertools.batched(tokens, 2, strict=True)
    return [(word, 1.0 if sign == "+" else -1.0) for sign, word in pairs]


def _describe_unknown_word(model: spellvec.WordVectors, word: str) -> str:
    """Return a note on how `model` embeds the out-of-vocabulary `word`."""
    explanation = "its vector is computed from its characters"
    if model.has_resolver and (corrections := model.resolve(word)):
        explanation = "it may be " + " or ".join(f"{c!r} ({p:.0%})" for c, p in corrections)
    return f"{word!r} is not a known word; {explanation}."


@flags.define_command(options=[ReaderOptions])
@flags.file_argument
@_model_option
@click.option("--texts", is_flag=True, help="Embed every line as a text; print only the vectors.")
@flags.define_choice(
    "--pooling",
    choices=["auto", "mean"],
    help="mean uses the weighted mean of a text's word vectors, without the text network.",
)
@flags.define_choice(
    "--missing",
    choices=["error", "zeros"],
    help="Result for a word outside a closed vocabulary; with --texts, for a line of such words.",
)
@_limit_option
@flags.device_option
@_model_encoding_option
def embed(
    file: Path,
    source: str,
    texts: bool,
    pooling: Any,
    missing: Any,
    limit: int | None,
    device: str,
    model_encoding: str,
    **options: Any,
) -> None:
    """Print a vector for each line or table row of FILE, or of standard input.

    A line with one word or known phrase gets its word vector. Any other is embedded as a text.
    """
    import numpy as np

    from spellvec.formats.vector_text import format_numbers
    from spellvec.models.key_lookup import get_key_tokenizer
    from spellvec.tabular.reader import read_texts
    from spellvec.text.subword_ngrams import encode_word_bytes

    model = spellvec.load(source, limit=limit, device=device, encoding=model_encoding)
    keys = model.key_to_index
    raw_lines = read_texts(file, ReaderOptions.from_dict(options))
    lines = (line if line in keys else " ".join(line.split()) for line in raw_lines)
    for batch in iter_line_batches(lines, file, _LINE_BATCH_SIZE):
        is_spaced = ((not line or " " in line) and model.fold(line) not in keys for line in batch)
        is_text = np.fromiter(is_spaced, bool) | texts
        vectors = np.empty((len(batch), model.dim), np.float32)
        vectors[~is_text] = model.embed(itertools.compress(batch, ~is_text), missing)
        if is_text.any():
            vectors[is_text] = model.embed_texts(itertools.compress(batch, is_text), pooling)
        if missing == "error" and not model.open_vocabulary:
            # Pooling skips out-of-vocabulary words, whereas `embed` raises for the first one.
            is_strict = is_text & ~vectors.any(axis=1) if texts else is_text
            tokenizer = model.tokenizer or get_key_tokenizer(model)
            strict_lines = itertools.compress(batch, is_strict)
            model.embed(word for line in strict_lines for word in tokenizer.tokenize(line))
        labels = [b"" if texts else encode_word_bytes(escape_if_terminal(x)) + b"\t" for x in batch]
        rows = zip(labels, format_numbers(vectors), strict=True)
        click.echo(b"".join(b"%b%b\n" % row for row in rows), nl=False)


@flags.define_command()
@flags.model_argument
@_model_encoding_option
@flags.json_flag
def info(source: str, model_encoding: str, as_json: bool) -> None:
    """Describe a model: its size, tokenizer and training settings."""
    model = spellvec.load(source, device="cpu", encoding=model_encoding)
    metadata = {
        "dim": model.dim,
        "words": len(model),
        "kind": model.kind,
        "layers": model.layers,
        "open_vocabulary": model.open_vocabulary,
        "resolver": model.has_resolver,
        "fingerprint": model.fingerprint,
        "tokenizer": model.tokenizer and model.tokenizer.to_dict(),
        **dataclasses.asdict(model.provenance),
    }
    outline = escape_controls("\n".join(_format_outline(metadata)))
    click.echo(json.dumps(metadata, indent=1) if as_json else outline)


def _format_outline(mapping: dict[str, Any], indent: str = "") -> list[str]:
    """Format the nested `mapping` as indented "key: value" lines, omitting None and empty dicts."""
    lines = []
    for name, value in mapping.items():
        if isinstance(value, dict):
            lines += [f"{indent}{name}:", *_format_outline(value, indent + "  ")] if value else []
        elif value is not None:
            lines.append(f"{indent}{name}: {value}")
    return lines


@flags.define_command()
@click.argument("source")
@click.argument("dest")
@click.option("--to", required=True, type=click.Choice(list_writable_formats()), help="New format.")
@click.option("--overwrite", is_flag=True, help="Replace an existing DEST.")
@_limit_option
@_model_encoding_option
def convert(
    source: str, dest: str, to: str, overwrite: bool, limit: int | None, model_encoding: str
) -> None:
    """Write a model in another format. A DEST that ends in .gz, .bz2, .xz or .zst is compressed."""
    model = spellvec.load(source, limit=limit, device="cpu", encoding=model_encoding)
    model.save(dest, to, overwrite=overwrite)


@flags.define_command(options=[Tokenization, CorpusReaderOptions])
@flags.file_argument
@click.option("-m", "--model", "source", metavar="MODEL", help="Use this model's tokenizer.")
def tokenize(file: Path, source: str | None, **options: Any) -> None:
    """Tokenize each line of FILE, or of standard input, as training does, and print the tokens."""
    from spellvec.text.corpus_sources import read_chunks
    from spellvec.text.token_indexer import TokenIndexer, iter_tokenized_text
    from spellvec.text.tokenizer import Tokenizer

    tokenizer = Tokenizer(**Tokenization.validate_values(options))
    chunks = read_chunks(file, CorpusReaderOptions.from_dict(options))
    if source and tokenizer != Tokenizer():
        raise click.UsageError("--model cannot be used with --keep-case, --split or --language.")
    if source:
        indexer = spellvec.load(source, device="cpu").numbering()
    else:
        indexer, chunks = TokenIndexer(tokenizer), tokenizer.create_segmenter()(chunks)
    for text in iter_tokenized_text(chunks, indexer):
        click.echo(escape_if_terminal(text), nl=False)

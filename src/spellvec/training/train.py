"""`train`: resolve the options, read the corpus, and run a method on it."""

import dataclasses
import hashlib
import json
import os
from typing import Any, Unpack

from spellvec.core import registry
from spellvec.core.options import validate_option_names
from spellvec.core.settings import base_settings
from spellvec.errors import SpellvecError
from spellvec.keywords import TrainOptions
from spellvec.models.provenance import Provenance
from spellvec.models.word_vectors import WordVectors
from spellvec.spelling import spelling_pairs
from spellvec.text.corpus import Corpus
from spellvec.text.corpus_sources import Source, read_text_lines
from spellvec.text.tokenizer import Tokenizer
from spellvec.training.corpus_loading import open_corpus
from spellvec.training.job import OutputPath, start_job
from spellvec.training.loop import Run
from spellvec.training.saved_settings import read_saved_settings, translate_missing_path_errors
from spellvec.training.starting_model import load_base_model

_NOMINAL_TOKEN_COUNT = 1_000_000
_NOMINAL_VOCABULARY_SIZE = 10_000
_WHITESPACE_TOKENIZER = Tokenizer(keep_case=True, split="spaces")


def train(
    corpus: Source,
    method: str | None = None,
    *,
    output: OutputPath = None,
    config: str | os.PathLike[str] | None = None,
    **options: Unpack[TrainOptions],
) -> WordVectors:
    """Train a model on a corpus.

    Args:
        corpus: a path, several paths, or an iterable of texts or of token lists.
        method: bicharaconv, the default; word2vec, fasttext, glove, nplm, cove, elmo, gpt or bert.
        output: a directory to save the model in. With it, the run also writes checkpoints.
        config: a model directory or its config.json, whose method and settings are reused.
        **options: the flags of `spellvec train METHOD`, with underscores: `min_count=2`.
    """
    saved: dict[str, Any] = {}
    if config is not None:
        method, saved = read_saved_settings(config, method)
        saved = {name: value for name, value in saved.items() if name not in options}
    method = method or "bicharaconv"
    if (entry := registry.METHODS.get(method)) is None:
        raise SpellvecError(f"Unknown method {method!r}; use one of {', '.join(registry.METHODS)}.")
    validate_option_names(method, {**saved, **options}, entry.option_groups)
    runtime = base_settings.RuntimeOptions.from_dict(options)
    with translate_missing_path_errors(config, saved, entry.settings):
        base_model, values = load_base_model(entry.settings, saved, options, runtime.threads)
    # Resolving for a nominal corpus rejects conflicting options before the real one is read.
    nominal = entry.settings.resolve(values, _NOMINAL_TOKEN_COUNT, _NOMINAL_VOCABULARY_SIZE, "cpu")
    inputs = base_settings.TrainingInputOptions.from_dict(vars(nominal))
    reader_options = base_settings.CorpusReaderOptions.from_dict(values)
    tokenizer_options = entry.tokenization.validate_values(values) if entry.tokenization else {}
    tokenizer = Tokenizer(**tokenizer_options) if tokenizer_options else _WHITESPACE_TOKENIZER
    if base_model is not None and entry.settings.keeps_model_tokenizer:
        tokenizer = dataclasses.replace(base_model.text_tokenizer, **tokenizer_options)
    with start_job(output, runtime, prefers_gpu=entry.prefers_gpu) as job:
        run, encoding = job.run, reader_options.encoding
        run.base_model = base_model
        with translate_missing_path_errors(config, saved, entry.settings):
            if inputs.valid:
                run.validation_lines = read_text_lines(inputs.valid, reader_options)
            pairs = spelling_pairs.read_spellings(inputs.spellings, encoding, reader_options.sheet)
            plain_text = base_settings.CorpusReaderOptions(encoding=encoding)
            phrases = read_text_lines(inputs.phrase_list, plain_text) if inputs.phrase_list else []
        trainer = registry.import_object(entry.trainer)
        chunks = registry.import_object(entry.reader)(corpus, reader_options)
        with open_corpus(chunks, entry, tokenizer, inputs, phrases, run) as data:
            size, word_count = data.token_count, len(data.words)
            run.progress.log_message(f"corpus: {size:,} words in a vocabulary of {word_count:,}")
            settings = entry.settings.resolve(values, size, word_count, run.device)
            run.spellings = spelling_pairs.normalize_spelling_pairs(
                inputs.spellings, pairs, tokenizer.fold, set(data.words) if pairs else ()
            )
            config_values = settings.to_dict() | vars(reader_options) | tokenizer_options
            identity = _compute_data_identity(data, phrases, run)
            record = Provenance(method=method, settings=config_values, corpus=identity)
            sources = [] if base_model is None else [base_model]
            return job.train_and_save(record, lambda: trainer(data, settings, run), sources)


def _compute_data_identity(corpus: Corpus, phrases: list[str], run: Run) -> dict[str, Any]:
    """Return the sizes and hashes by which a resumed run verifies that its inputs are unchanged."""
    data = {"sha256": corpus.sha256, "words": corpus.token_count, "vocabulary": len(corpus.words)}
    for name, lines in (("phrases'", phrases or None), ("held-out", run.validation_lines)):
        if lines is not None:
            data[f"{name} sha256"] = hashlib.sha256(json.dumps(lines).encode()).hexdigest()
    base = {} if run.base_model is None else {"starting model": run.base_model.fingerprint}
    return data | spelling_pairs.fingerprint_spelling_pairs(run.spellings) | base

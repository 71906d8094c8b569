"""`distill(texts=...)`: add a text network to a character model, fitted to a sentence encoder."""

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import xxhash

from spellvec.core.arrays import iter_slices, normalize_rows
from spellvec.core.options import validate_option_names
from spellvec.core.settings.base_settings import CorpusReaderOptions, RuntimeOptions
from spellvec.core.settings.encoder_settings import TextDistillationSettings
from spellvec.distillation.passages import add_fragments, sample_passages
from spellvec.distillation.teachers import Teacher, get_teacher_name
from spellvec.errors import SpellvecError
from spellvec.formats.loading import ensure_model
from spellvec.methods.bicharaconv.corpus_variants import get_spellings
from spellvec.methods.bicharaconv.text_components import build_context
from spellvec.models.character.character_vectors import require_character_model
from spellvec.models.provenance import Provenance
from spellvec.models.word_vectors import WordVectors
from spellvec.spelling.bigram_model import CorpusBigrams
from spellvec.spelling.spelling_pairs import (
    fingerprint_spelling_pairs,
    normalize_spelling_pairs,
    read_spellings,
)
from spellvec.text.corpus_sources import Source, read_chunks
from spellvec.text.token_indexer import split_lines
from spellvec.training.job import OutputPath, start_job
from spellvec.training.loop import Run

MAX_PASSAGE_COUNT = 500_000
MIN_PASSAGE_COUNT = 50
_PASSAGE_BATCH_SIZE = 8192


def distill_texts(
    sources: Sequence[Teacher],
    texts: Source,
    init: Teacher,
    output: OutputPath,
    limit: int | None,
    options: Mapping[str, Any],
) -> WordVectors:
    """Return the model `init` with a text network, fitted to the teachers' embeddings of `texts`.

    `sources` are the teachers, and `limit` is the maximum number of passages. The other parameters
    are those of `distill`.
    """
    option_groups = TextDistillationSettings, CorpusReaderOptions, RuntimeOptions
    validate_option_names("distill with `texts`", options, option_groups)
    spellings_path = TextDistillationSettings.validate_values(options)["spellings"]
    reader_options = CorpusReaderOptions.from_dict(options)
    pairs = read_spellings(spellings_path, reader_options.encoding, reader_options.sheet)
    with start_job(output, RuntimeOptions.from_dict(options)) as job:
        run = job.run
        base = require_character_model(ensure_model(init, run.threads, run.device), "`init`")
        chunks = read_chunks(texts, reader_options)
        teachers = [ensure_model(source, run.threads, run.device) for source in sources]
        sample = _drop_empty_passages(sample_passages(chunks, limit or MAX_PASSAGE_COUNT), base)
        if len(sample) < MIN_PASSAGE_COUNT:
            raise SpellvecError(
                f"`texts` has {len(sample)} distinct passages; {MIN_PASSAGE_COUNT} are required. "
                "Give more text, with a sentence or a paragraph on each line."
            )
        passages = _drop_empty_passages(add_fragments(sample), base)
        run.progress.log_message(f"texts: {len(sample):,} passages, and fragments of them")
        pairs = normalize_spelling_pairs(spellings_path, pairs, base.fold, base.key_to_index)
        settings = TextDistillationSettings.from_passage_count(
            options, len(passages), is_continued=bool(base.text_network)
        )
        digest = xxhash.xxh3_64_hexdigest("\n".join(sample).encode(errors="replace"))
        names = {"teachers": list(map(get_teacher_name, sources)), "init": get_teacher_name(init)}
        provenance = Provenance(
            method="distill-texts",
            settings=names | settings.to_dict(),
            corpus={"passages": len(sample), "texts": digest, "starting model": base.fingerprint}
            | {"targets": " ".join(teacher.fingerprint for teacher in teachers)}
            | fingerprint_spelling_pairs(pairs),
        )

        def train_model() -> WordVectors:
            from spellvec.methods.text_network import text_network_training as training

            words, token_ids = base.number_words(sample)
            context = build_context(base, CorpusBigrams.from_token_ids(words, [token_ids]), base)
            model = base.with_texts(context, base.text_network)
            embed_passages = functools.partial(_embed_passages, teachers, passages, run)
            targets = run.compute_checkpointed("teacher", embed_passages)
            inputs = training.Passages.from_token_stream(*base.number_words(passages))
            edits = get_spellings(base, base.words).edit_model
            network = training.fit_text_network(model, inputs, targets, edits, pairs, settings, run)
            run.report["words"] = dataclasses.asdict(base.provenance)
            return model.with_texts(context, network)

        return job.train_and_save(provenance, train_model, [base, *teachers])


def _drop_empty_passages(passages: list[str], model: WordVectors) -> list[str]:
    """Return the `passages` in which the tokenizer of `model` finds at least one token."""
    _, offsets = split_lines(model.number_words(passages)[1])
    return list(itertools.compress(passages, np.diff(offsets)))


def _embed_passages(
    teachers: list[WordVectors], passages: list[str], run: Run
) -> npt.NDArray[np.float16]:
    """Return the teachers' concatenated unit embeddings, of shape (passages, sum of their dims)."""
    embeddings = np.empty((len(passages), sum(teacher.dim for teacher in teachers)), np.float16)
    batches = list(iter_slices(len(passages), _PASSAGE_BATCH_SIZE))
    with run.progress.show_bar("running a teacher", len(batches)) as advance:
        for batch in batches:
            texts = passages[batch]
            embeddings[batch] = np.hstack([normalize_rows(t.embed_texts(texts)) for t in teachers])
            advance(sum(text.count(" ") + 1 for text in texts))
    if not embeddings.any():
        raise SpellvecError("The teachers return only zero vectors for `texts`. Choose others.")
    return embeddings

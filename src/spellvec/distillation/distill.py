"""`distill`: the second stage of BiCharaConv training, with existing embeddings as its targets."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import numpy as np

from spellvec.core import registry
from spellvec.core.options import validate_option_names
from spellvec.core.settings.base_settings import CorpusReaderOptions, RuntimeOptions
from spellvec.core.settings.encoder_settings import EncoderSettings
from spellvec.distillation.teachers import Teacher, build_targets, get_teacher_name
from spellvec.distillation.text_distillation import distill_texts
from spellvec.errors import SpellvecError
from spellvec.formats.loading import ensure_model
from spellvec.io.atomic_write import validate_output_file
from spellvec.keywords import DistillOptions
from spellvec.methods.bicharaconv.assembly import assemble_model
from spellvec.methods.bicharaconv.corpus_variants import get_spellings
from spellvec.methods.bicharaconv.text_components import build_context, inherit_text_network
from spellvec.models.provenance import Provenance
from spellvec.models.word_vectors import WordVectors
from spellvec.spelling.edit_learning import train_edit_model
from spellvec.spelling.spelling_pairs import (
    fingerprint_spelling_pairs,
    normalize_spelling_pairs,
    read_spellings,
)
from spellvec.text.corpus_sources import Source
from spellvec.text.word_counts import MIN_VOCABULARY_SIZE
from spellvec.training.job import OutputPath, start_job


def distill(
    teachers: Teacher | Sequence[Teacher],
    *,
    output: OutputPath = None,
    words: Source | None = None,
    texts: Source | None = None,
    init: Teacher | None = None,
    limit: int | None = None,
    save_targets: OutputPath = None,
    targets_only: bool = False,
    **options: Unpack[DistillOptions],
) -> WordVectors:
    """Fit a character encoder, or a text network, to the vectors of one or more teachers.

    A single static teacher keeps its vector space, letter case and scale. Several teachers, or a
    contextual one, are merged into a new space.

    Args:
        teachers: models, or any sources that `load` accepts.
        output: the directory to save the model in.
        words: a corpus, or a word list with one word per line. The default is the vocabulary of
            the first static teacher.
        texts: a corpus. The result is then `init` with a text network, fitted to the teachers'
            vectors of these texts.
        init: the character model that gets the text network. The default is `en`.
        limit: keep only this many of the first words; with `texts`, sample this many passages.
        save_targets: a file to save the target vectors in, as int8. It can be a teacher later.
        targets_only: return the target vectors as a static model, and train nothing.
        **options: the flags of `spellvec distill`, with underscores.
    """
    sources = [teachers] if isinstance(teachers, WordVectors | str | os.PathLike) else [*teachers]
    if not sources:
        raise SpellvecError("`teachers` is empty. Give at least one teacher.")
    if limit is not None and limit < MIN_VOCABULARY_SIZE:
        raise SpellvecError(f"`limit` is {limit}. It must be at least {MIN_VOCABULARY_SIZE}.")
    if texts is not None:
        if words is not None or save_targets is not None or targets_only:
            raise SpellvecError(
                "`texts` trains a text network, and cannot be combined with `words` or "
                "`save_targets`. Distill the words first, and then pass that model as `init`."
            )
        return distill_texts(sources, texts, "en" if init is None else init, output, limit, options)
    if init is not None:
        raise SpellvecError("`init` names the model that gets a text network. Give `texts` too.")
    option_groups = EncoderSettings, CorpusReaderOptions, RuntimeOptions
    validate_option_names("distill", options, option_groups)
    values, runtime = EncoderSettings.validate_values(options), RuntimeOptions.from_dict(options)
    targets_path = None if save_targets is None else Path(save_targets).expanduser()
    if targets_path:
        validate_output_file(targets_path, overwrite=runtime.overwrite or runtime.resume)
    reader_options = CorpusReaderOptions.from_dict(options)
    pairs = read_spellings(values["spellings"], reader_options.encoding, reader_options.sheet)
    prefers_gpu = registry.METHODS["bicharaconv"].prefers_gpu
    with start_job(None if targets_only else output, runtime, prefers_gpu=prefers_gpu) as job:
        run = job.run
        models = [ensure_model(source, run.threads, runtime.device) for source in sources]
        targets, bigrams = build_targets(models, words, limit, values["dim"], reader_options, run)
        teacher_names = {"teachers": list(map(get_teacher_name, sources))}
        targets.provenance = Provenance(method="targets", settings=teacher_names)
        if targets_path and run.world.is_main:
            _save_targets(targets, targets_path, runtime)
            run.progress.log_message(f"saved {targets_path}")
        if targets_only:
            return targets
        values["dim"] = targets.dim
        settings = EncoderSettings.resolve(values, 0, len(targets), run.device)
        pairs = normalize_spelling_pairs(
            settings.spellings, pairs, targets.fold, targets.key_to_index
        )
        base = models[0] if targets.words is models[0].words else None
        spellings = get_spellings(base, targets.words)
        edit_model = train_edit_model(spellings.edit_model, pairs, targets.words)
        spellings = dataclasses.replace(spellings, edit_model=edit_model)
        provenance = Provenance(
            method="distill",
            settings=teacher_names | settings.to_dict(),
            corpus={"vocabulary": len(targets), "targets": targets.fingerprint}
            | fingerprint_spelling_pairs(pairs),
        )

        def train_model() -> WordVectors:
            # Imported here, since `targets_only` does not require torch.
            from spellvec.methods.bicharaconv.encoder_training import fit_to_teacher

            encoder = fit_to_teacher(targets, edit_model, settings, run)
            model = assemble_model(targets, encoder, spellings, settings.keep_table, run)
            context = build_context(model, bigrams, base)
            return model.with_texts(context, inherit_text_network(model, base))

        return job.train_and_save(provenance, train_model, models)


def _save_targets(targets: WordVectors, path: Path, runtime: RuntimeOptions) -> None:
    """Save `targets` as int8. On resume, validate an existing `path` against them and keep it."""
    if runtime.overwrite or not (runtime.resume and path.exists()):
        targets.save(path, "int8", overwrite=runtime.overwrite)
        return
    saved = ensure_model(path, device="cpu")
    tolerance = np.abs(targets.vectors).max() / 50
    has_same_shape = saved.words == targets.words and saved.dim == targets.dim
    if not (has_same_shape and np.allclose(saved.vectors, targets.vectors, atol=tolerance)):
        raise SpellvecError(
            f"{path} holds other targets than these teachers produce. Choose another path, or "
            "pass `overwrite=True`."
        )

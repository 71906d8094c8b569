"""The two training recipes for BiCharaConv: two-stage, and the paper's end-to-end recipe."""

from spellvec.core import registry
from spellvec.core.arrays import Floats, compute_inverse_norms, normalize_rows
from spellvec.core.settings.encoder_settings import BiCharaConvSettings
from spellvec.core.system import release_freed_memory
from spellvec.methods import fasttext
from spellvec.methods.bicharaconv import corpus_variants
from spellvec.methods.bicharaconv.assembly import assemble_model
from spellvec.methods.bicharaconv.text_components import build_context, inherit_text_network
from spellvec.methods.word2vec.prediction_stage import train_embeddings
from spellvec.models.character import character_vectors
from spellvec.models.character.character_vectors import CharacterVectors
from spellvec.models.character.encoder_runtime import validate_trainable
from spellvec.models.table_vectors import TableVectors
from spellvec.models.word_vectors import WordVectors
from spellvec.spelling.bigram_model import CorpusBigrams
from spellvec.spelling.spelling_model import SpellingModel
from spellvec.spelling.variant_detection import VARIANT_THRESHOLD, Variant
from spellvec.text.corpus import Corpus, replace_words
from spellvec.training.loop import Run
from spellvec.training.static import postprocessing
from spellvec.training.static.warm_start import WarmStart


def train(corpus: Corpus, settings: BiCharaConvSettings, run: Run) -> CharacterVectors:
    """Train a BiCharaConv model on `corpus` with `settings.recipe`."""
    # torch is imported only after stage one has freed its matrices, to lower the peak memory.
    registry.require_packages("torch", "onnx", "onnxscript")
    if settings.recipe == "end-to-end":
        from spellvec.methods.bicharaconv.end_to_end import train_end_to_end

        return train_end_to_end(corpus, settings, run)
    base = run.base_model
    spellings, ambiguous_variants = _learn_spellings(corpus, settings, run)
    release_freed_memory()
    with replace_words(corpus, spellings.variants) as merged:
        if base is None:
            vectors = run.compute_checkpointed(
                "targets", lambda: _train_targets(merged, settings, run)
            )
            targets = TableVectors(postprocessing.build_vocabulary(merged), vectors)
        else:
            targets = _adapt_targets(base, merged, settings, run)
            spellings = corpus_variants.adapt_spellings(spellings, base, merged, targets.words)
        bigrams = CorpusBigrams.from_corpus(merged)
    corpus_variants.blend_ambiguous_variants(targets, ambiguous_variants)
    release_freed_memory()

    from spellvec.methods.bicharaconv.encoder_training import fit_encoder

    encoder = fit_encoder(targets, corpus.words, spellings.edit_model, settings, run)
    release_freed_memory()
    model = assemble_model(targets, encoder, spellings, settings.keep_table, run)
    release_freed_memory()
    return model.with_texts(build_context(model, bigrams, base), inherit_text_network(model, base))


def _learn_spellings(
    corpus: Corpus, settings: BiCharaConvSettings, run: Run
) -> tuple[SpellingModel, list[Variant]]:
    """Return the spelling model for `corpus`, and the variants below the merging threshold."""
    base = run.base_model
    variants, edit_model = run.world.broadcast(
        corpus_variants.find_corpus_variants(corpus, base, run.spellings, run.threads)
        if run.world.is_main
        else ([], None)
    )
    assert edit_model
    if settings.keep_table == "none" or not settings.variants:
        return SpellingModel(edit_model), []
    vocabulary = set(corpus.words)
    variants = [variant for variant in variants if variant.spelling in vocabulary]
    merged = {v.spelling: v.word for v in variants if v.probability >= VARIANT_THRESHOLD}
    ambiguous = [v for v in variants if v.probability < VARIANT_THRESHOLD]
    count = run.report["variants"] = len(merged)
    run.progress.log_message(f"spellings: {count:,} frequent variants are merged with their words")
    inherited = {} if base is None else corpus_variants.get_spellings(base, corpus.words).variants
    inherited = {variant: word for variant, word in inherited.items() if variant not in vocabulary}
    return SpellingModel(edit_model, inherited | merged), ambiguous


def _adapt_targets(
    base: WordVectors, corpus: Corpus, settings: BiCharaConvSettings, run: Run
) -> TableVectors:
    """Run stage one from the vectors of `base`, preserving their norms."""
    encoder = character_vectors.require_character_model(base, "`init`").encoder
    validate_trainable(encoder.architecture)  # fail before stage one, not after it
    warm_start = WarmStart.from_base_model(base, corpus, run.world)
    stage_settings = settings.get_stage_one_settings()
    input_embeddings = run.compute_checkpointed(
        "adapted table",
        lambda: train_embeddings(corpus, stage_settings, run, "table", warm_start)["inputs"],
    )
    vocabulary, merged_vectors = warm_start.merge_vectors(input_embeddings)
    vectors = normalize_rows(merged_vectors)
    vectors /= compute_inverse_norms(base.embed(vocabulary.words))[:, None]
    return TableVectors(vocabulary, vectors)


def _train_targets(corpus: Corpus, settings: BiCharaConvSettings, run: Run) -> Floats:
    """Run stage one from scratch, and return a centered unit vector for each word of `corpus`."""
    frequent = slice(postprocessing.FREQUENT_WORD_COUNT)
    if settings.objective == "skip-gram":
        stage_settings = settings.get_stage_one_settings()
        vectors = normalize_rows(fasttext.train(corpus, stage_settings, run, "table").vectors)
        postprocessing.refine_embeddings(vectors, vectors[frequent], corpus.token_count)
    else:
        from spellvec.methods.bicharaconv.triplets import train_triplet_embeddings

        vectors = normalize_rows(train_triplet_embeddings(corpus, settings, run))
        vectors -= vectors[frequent].mean(axis=0)  # equation 7 has already whitened them
    return normalize_rows(vectors)

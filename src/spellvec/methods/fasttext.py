"""fastText (Bojanowski et al. 2017): skip-gram and CBOW over hashed character n-grams."""

import numpy as np

from spellvec.core.settings.static_settings import FastTextSettings
from spellvec.errors import SpellvecError
from spellvec.methods.word2vec.prediction_stage import train_embeddings
from spellvec.models.subword_vectors import SubwordVectors
from spellvec.models.word_vectors import WordVectors
from spellvec.text.corpus import Corpus
from spellvec.text.subword_ngrams import NgramHasher
from spellvec.training.loop import Run
from spellvec.training.static import postprocessing
from spellvec.training.static.warm_start import WarmStart


def train(
    corpus: Corpus, settings: FastTextSettings, run: Run, name: str = "fasttext"
) -> WordVectors:
    """Train a fastText model on `corpus`, in a stage called `name`.

    If `run.base_model` is set, only word vectors are trained, and its n-gram rows are kept.
    """
    if isinstance(run.base_model, SubwordVectors):
        warm_start = WarmStart.from_base_model(run.base_model, corpus, run.world)
        state = train_embeddings(corpus, settings, run, name, warm_start)
        model = run.base_model.with_vectors(*warm_start.merge_vectors(state["inputs"]))
        if settings.keep_state:
            state = warm_start.merge_training_state(state, state["inputs"], model)
    elif run.base_model is not None:
        raise SpellvecError(
            "fasttext's `init` must be a fastText model, and this one has no n-grams. To continue "
            "training plain word vectors, use the method word2vec."
        )
    else:
        hasher = NgramHasher(min_n=settings.min_n, max_n=settings.max_n, buckets=settings.buckets)
        hashes, offsets = hasher.hash_words(corpus.words)
        buckets, indices = np.unique(hashes, return_inverse=True)  # only these buckets get a row
        state = train_embeddings(corpus, settings, run, name, subwords=(indices, offsets))
        rows = state["inputs"].copy() if settings.keep_state else state["inputs"]
        vocabulary = postprocessing.build_vocabulary(corpus)
        word_rows, ngram_rows = np.split(rows, [len(corpus.words)])
        model = SubwordVectors(vocabulary, hasher, word_rows, ngram_rows, buckets.astype(np.int32))
        if settings.refine:
            frequent_vectors = model.embed(corpus.words[: postprocessing.FREQUENT_WORD_COUNT])
            postprocessing.refine_embeddings(rows, frequent_vectors, corpus.token_count)
    model.training_state = state if settings.keep_state else {}
    return model

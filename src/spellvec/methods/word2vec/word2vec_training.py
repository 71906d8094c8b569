"""The entry point of word2vec (Mikolov et al. 2013): skip-gram and CBOW."""

from spellvec.core.settings.static_settings import Word2VecSettings
from spellvec.methods.word2vec.prediction_stage import train_embeddings
from spellvec.models.word_vectors import WordVectors
from spellvec.text.corpus import Corpus
from spellvec.training.loop import Run
from spellvec.training.static.postprocessing import build_static_model
from spellvec.training.static.warm_start import WarmStart


def train(corpus: Corpus, settings: Word2VecSettings, run: Run) -> WordVectors:
    """Train skip-gram or CBOW on `corpus`, and return the input embeddings as a static model.

    If `run.base_model` is set, training starts from it, and the result includes its words.
    """
    base = run.base_model
    warm_start = None if base is None else WarmStart.from_base_model(base, corpus, run.world)
    state = train_embeddings(corpus, settings, run, "word2vec", warm_start)
    return build_static_model(corpus, settings, state["inputs"], state, warm_start)

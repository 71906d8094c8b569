"""Train the NPLM network and the n-gram model, and fit their mixture weight on held-out text."""

import dataclasses

import numpy as np

from spellvec.core.arrays import Ints
from spellvec.core.settings.language_model_settings import NplmSettings
from spellvec.methods.nplm.kneser_ney import KneserNey, Probabilities
from spellvec.methods.nplm.nplm_model import NGRAM_KEY_PREFIX, Nplm
from spellvec.methods.nplm.nplm_network import NplmConfig, NplmNetwork, build_contexts
from spellvec.networks.torch_runtime import get_network_weights
from spellvec.text.corpus import Corpus
from spellvec.training import sequence_batches
from spellvec.training.language_stage import LanguageStage, report_held_out_scores
from spellvec.training.loop import Run
from spellvec.training.network_stage import configure_torch
from spellvec.training.static import postprocessing

_PAPER_HIDDEN_SIZE = 100


def train(corpus: Corpus, settings: NplmSettings, run: Run) -> Nplm:
    """Train an NPLM on `corpus`, and record its held-out scores in `run.report`."""
    config = NplmConfig(
        classes=len(corpus.words) + 1,  # a class id is a token id plus 1, so `LINE_END` becomes 0
        window=settings.window,
        dim=settings.dim,
        hidden=2 * settings.dim if settings.size == "small" else _PAPER_HIDDEN_SIZE,
        direct=settings.direct,
        tied=settings.size == "small",
        dropout=settings.dropout,
    )

    def make_batches(ids: Ints, count: int, rng: np.random.Generator) -> list[tuple[Ints, Ints]]:
        class_ids = ids.astype(np.int64) + 1
        contexts = build_contexts(class_ids, settings.window)
        batches = sequence_batches.make_shuffled_batches(len(class_ids), count, rng)
        return [(contexts[batch], class_ids[batch]) for batch in batches]

    pages, validation_lines = sequence_batches.split_held_out(corpus, run)
    local_sample = sequence_batches.read_token_sample(corpus, pages) + 1
    sample = np.concatenate(run.world.all_gather(local_sample))
    sample = sample[(sample > 0) | (np.roll(sample, 1) > 0)]  # each page ends with two boundaries
    with configure_torch(run, settings.seed):
        network = NplmNetwork(config)
        network.softmax.initialize_bias(np.bincount(sample, minlength=config.classes))
        batches = sequence_batches.ShardedBatches(corpus, pages, settings, run, make_batches)
        rates = {"table.weight": 0.5}
        run.train("nplm", LanguageStage(network, batches, settings, run, rates, weight_decay=0.1))
        vectors = network.input_embeddings.weight.numpy(force=True)[1 : config.classes].copy()
        frequent_vectors = vectors[: postprocessing.FREQUENT_WORD_COUNT]
        postprocessing.refine_embeddings(vectors, frequent_vectors, corpus.token_count)
        ngrams = KneserNey.fit(sample, config.classes, settings.window + 1).arrays
        weights = get_network_weights(network) | {NGRAM_KEY_PREFIX + k: ngrams[k] for k in ngrams}
        vocabulary = postprocessing.build_vocabulary(corpus)
        model = Nplm(vocabulary, vectors, dataclasses.asdict(config), weights, run.device)
        if validation_lines:
            probabilities = model.probabilities(model.numbered(validation_lines))
            model.network_share = fit_mixture_weight(*probabilities)
        report_held_out_scores(model, validation_lines, run)
    return model


def fit_mixture_weight(first: Probabilities, second: Probabilities) -> float:
    """Return the maximum-likelihood weight of `first` in a mixture with `second`, fitted by EM."""
    weight = 0.5
    for _ in range(100):
        weight = float(np.mean(weight * first / (weight * first + (1 - weight) * second)))
    return round(weight, 4)

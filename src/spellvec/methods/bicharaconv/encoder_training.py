"""Stage two: train an encoder to map clean and misspelled words to target vectors."""

import dataclasses
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor
from torch.nn import functional

from spellvec.core.arrays import Floats, Ints, has_unit_rows, normalize_rows
from spellvec.core.settings.encoder_settings import EncoderSettings
from spellvec.methods.bicharaconv import encoder_factory
from spellvec.methods.bicharaconv.compact_encoder import CompactEncoder
from spellvec.methods.bicharaconv.encoder_export import export_encoder, load_or_build_network
from spellvec.methods.bicharaconv.encoder_factory import EncoderNetwork, encode_length_buckets
from spellvec.methods.bicharaconv.ridge_initialization import initialize_from_regression
from spellvec.models.character.encoder_runtime import OnnxEncoder
from spellvec.models.word_vectors import WordVectors
from spellvec.spelling.edit_model import EditModel
from spellvec.spelling.typo_generator import TypoGenerator
from spellvec.text.alphabet import MAX_ENCODED_WORD_LENGTH, Alphabet
from spellvec.training.loop import Run, compute_linear_decay
from spellvec.training.network_stage import NetworkStage, configure_torch
from spellvec.training.optimizers import MuonAdam
from spellvec.training.static.postprocessing import FREQUENT_WORD_COUNT

CONTRASTIVE_TEMPERATURE = 0.065
ADAM_RATE_MULTIPLIERS = {
    "patterns.weight": 10.0,
    "stem.weight": 2.0,
    "project.weight": 0.2,
    "project.1.weight": 0.2,
}
"""Adam's learning rates by parameter name, as multiples of Muon's."""
_COUNT_CAP_RANK = 1000
_MAX_FIT_WORDS = 150_000
_CHANGED_WORD_WEIGHT = 0.25
"""The total extra sampling weight of words whose vectors differ from the base model's."""
_GPU_NEGATIVE_COUNT = 30_000
_OVERSIZED_BATCH_FRACTION = 0.1
_TYPO_EXTRA_CHARACTERS = 3
_NORM_LOSS_WEIGHT = 0.3


@dataclasses.dataclass(frozen=True)
class WordDataset:
    """An encoder's training words, with their target vectors (words, dim)."""

    words: list[str]
    targets: Floats
    weights: npt.NDArray[Any]
    """Each word's unnormalized sampling probability."""

    @classmethod
    def from_counts(
        cls, words: list[str], targets: Floats, counts: npt.NDArray[Any], power: float
    ) -> WordDataset:
        """Weight `words` by `counts ** power`, with counts capped at the 1,000th largest."""
        max_count = np.sort(counts)[::-1][:_COUNT_CAP_RANK][-1]
        return cls(words, targets, np.minimum(counts, max_count) ** power)


def fit_encoder(
    model: WordVectors, words: list[str], edit_model: EditModel, settings: EncoderSettings, run: Run
) -> OnnxEncoder:
    """Train an encoder to reproduce the vectors of `model`, with typos from `edit_model`.

    Training continues from the encoder of `run.base_model`, if there is one. Otherwise it starts
    from a new encoder whose alphabet covers `words`.
    """
    with configure_torch(run, settings.seed):
        network, alphabet = load_or_build_network(run.base_model, settings, words)
        dataset = _build_dataset(model, run.base_model, settings.count_power)
        if run.base_model is None:
            _initialize_patterns(network, alphabet, dataset)
        run.train("encoder", FittingStage(network, alphabet, dataset, edit_model, settings, run))
        return export_encoder(network, alphabet)


def fit_to_teacher(
    teacher: WordVectors, edit_model: EditModel, settings: EncoderSettings, run: Run
) -> OnnxEncoder:
    """Train a new encoder to reproduce the most frequent vectors of `teacher`, norms included."""
    words, targets = teacher.words[:_MAX_FIT_WORDS], np.array(teacher.vectors[:_MAX_FIT_WORDS])
    frequencies, alphabet = teacher.frequencies[: len(words)], Alphabet.from_words(words)
    dataset = WordDataset.from_counts(words, targets, frequencies, settings.count_power)
    rescaled = not has_unit_rows(targets[:FREQUENT_WORD_COUNT])
    with configure_torch(run, settings.seed):
        network = encoder_factory.build_network(settings, alphabet, len(words), rescaled=rescaled)
        if rescaled:
            assert isinstance(network, CompactEncoder)
            network.initialize_output_scale(torch.from_numpy(targets[:FREQUENT_WORD_COUNT]))
        _initialize_patterns(network, alphabet, dataset)
        run.train("encoder", FittingStage(network, alphabet, dataset, edit_model, settings, run))
        return export_encoder(network, alphabet)


def _initialize_patterns(network: EncoderNetwork, alphabet: Alphabet, dataset: WordDataset) -> None:
    """Initialize the pattern embeddings, if any, by regression on the most frequent words."""
    if isinstance(network, CompactEncoder) and network.config.pattern_channels:
        targets = dataset.targets[:_MAX_FIT_WORDS]
        if network.config.rescaled:
            targets = normalize_rows(targets - network.centre.numpy())
        words, weights = dataset.words[:_MAX_FIT_WORDS], dataset.weights[:_MAX_FIT_WORDS]
        initialize_from_regression(network, alphabet, words, targets, weights)


def _build_dataset(model: WordVectors, base: WordVectors | None, count_power: float) -> WordDataset:
    """Build the dataset for `model`, oversampling words by their cosine distance from `base`."""
    dataset = WordDataset.from_counts(model.words, model.vectors, model.frequencies, count_power)
    if base is None:
        return dataset
    base_vectors = normalize_rows(base.embed(model.words))
    distances = (1 - np.einsum("ij,ij->i", normalize_rows(model.vectors), base_vectors)).clip(min=0)
    extra = _CHANGED_WORD_WEIGHT * distances / max(distances.sum(), 100)
    return dataclasses.replace(dataset, weights=dataset.weights / dataset.weights.sum() + extra)


def _compute_graph_width(dataset: WordDataset, batch_size: int) -> int:
    """Return the CUDA graph's input width in characters. The rare wider batch runs eagerly."""
    lengths = np.array(list(map(len, dataset.words)))
    quantile = 1 - _OVERSIZED_BATCH_FRACTION / batch_size
    max_length = np.quantile(lengths, quantile, method="inverted_cdf", weights=dataset.weights)
    return min(int(max_length) + _TYPO_EXTRA_CHARACTERS, MAX_ENCODED_WORD_LENGTH) + 2


class FittingStage(NetworkStage):
    """Sample words, misspell some, and regress the encoder's outputs onto the words' targets.

    The loss is the cosine distance, plus a cross-entropy with other words' targets as negatives.
    """

    def __init__(
        self,
        network: EncoderNetwork,
        alphabet: Alphabet,
        dataset: WordDataset,
        edit_model: EditModel,
        settings: EncoderSettings,
        run: Run,
    ) -> None:
        optimizer = MuonAdam(network, settings.learning_rate, run.device, ADAM_RATE_MULTIPLIERS)
        super().__init__(network, optimizer, run, settings.seed)
        self.steps = self.steps_per_epoch = settings.steps
        self._alphabet, self._words, self._settings = alphabet, dataset.words, settings
        # Direction and norm get separate losses; in a joint one, the norm would dominate.
        self._center = getattr(network, "centre", None)
        self._targets = self.to_tensor(dataset.targets)
        self._typo_generator = TypoGenerator(edit_model, dataset.words)
        self._cdf = np.cumsum(dataset.weights) / dataset.weights.sum()
        is_cpu = self.device == "cpu"
        self._graph_width = 0 if is_cpu else _compute_graph_width(dataset, settings.batch_size)
        # Frequent words get higher typo rates: their misspellings are more common, and their clean
        # forms are sampled often enough anyway. The mean over all samples stays `typo_rate`.
        skew = np.sqrt(dataset.weights)
        skew = skew / np.average(skew, weights=dataset.weights) - 1
        max_deviation = min(settings.typo_rate, 1 - settings.typo_rate)
        self._typo_rates = settings.typo_rate + skew * max_deviation / max(1.5 * skew.max(), 1)

    def get_lr_factor(self, step: int) -> float:
        return compute_linear_decay(step, self.steps, warmup_fraction=0.03)

    def sample_batch(self, step: int) -> tuple[list[str], Ints]:
        """Draw a stratified sample of words. Return their spellings, some with typos, and ids."""
        rng = np.random.default_rng([self._settings.seed, step])
        size = self._settings.batch_size
        word_ids = np.searchsorted(self._cdf[:-1], (np.arange(size) + rng.random(size)) / size)
        words = [self._words[word_id] for word_id in word_ids.tolist()]
        return self._typo_generator.misspell_words(words, rng, self._typo_rates[word_ids]), word_ids

    def compute_loss(self, step: int) -> tuple[Tensor, int]:
        spellings, word_ids = self.sample_batch(step)
        candidate_ids = np.unique(word_ids)
        if self.device != "cpu":
            frequent_ids = np.arange(min(_GPU_NEGATIVE_COUNT, len(self._words)))
            candidate_ids = np.union1d(candidate_ids, frequent_ids)
        local_rows = slice(self.world.rank, None, self.world.size)
        spellings, word_ids = spellings[local_rows], word_ids[local_rows]
        with self.enable_mixed_precision():
            if max(map(len, spellings)) + 2 <= self._graph_width:
                character_ids = self._alphabet.encode_characters(spellings, self._graph_width)
                vectors = self.run_graphed_forward(self.to_tensor(character_ids))  # (batch, dim)
            else:
                buckets, rows = encode_length_buckets(self._alphabet, spellings, self.device)
                vectors = self.network(*map(self.to_tensor, buckets))
                word_ids = word_ids[rows.argsort()]
            targets, target_norms = self._split_norms(self._targets[self.to_tensor(candidate_ids)])
            labels = self.to_tensor(np.searchsorted(candidate_ids, word_ids))
            loss = vectors.new_ones(())
            if self._center is not None:
                vectors, norms = self._split_norms(vectors)
                norm_loss = functional.huber_loss(norms.log(), target_norms[labels].log())
                loss = loss + _NORM_LOSS_WEIGHT * norm_loss
            logits = (vectors / CONTRASTIVE_TEMPERATURE) @ targets.T  # (batch, candidates)
            contrastive_loss = functional.cross_entropy(logits, labels)
        cosines = (vectors * targets[labels]).sum(1)
        return loss - cosines.mean() + self._settings.contrast * contrastive_loss, len(word_ids)

    def _split_norms(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Subtract the network's center from `vectors`; return their directions and their norms."""
        centered = vectors if self._center is None else vectors - self._center
        norms = centered.norm(dim=1).clamp(min=1e-12)
        return centered / norms[:, None], norms

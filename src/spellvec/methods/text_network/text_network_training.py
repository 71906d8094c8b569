"""Train a text network to reproduce a teacher's passage vectors, from clean and misspelled text."""

import dataclasses
import functools
import math
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.nn import functional

from spellvec.core import arrays
from spellvec.core.arrays import Floats, Ints, normalize_rows
from spellvec.core.settings.encoder_settings import TextDistillationSettings
from spellvec.methods.text_network.text_network_export import export_text_network, load_text_module
from spellvec.methods.text_network.text_network_module import TextConfig, TextModule
from spellvec.methods.text_network.typo_pool import TypoPool
from spellvec.models.character import text_network_runtime as runtime
from spellvec.models.character.character_vectors import CharacterVectors
from spellvec.models.character.text_resolution import ResolvedStrings, ResolvedTexts, TextResolver
from spellvec.spelling.edit_learning import SpellingPairs
from spellvec.spelling.edit_model import EditModel
from spellvec.text.token_indexer import LINE_END, split_lines
from spellvec.training.loop import Run, compute_linear_decay
from spellvec.training.network_stage import NetworkStage, configure_torch
from spellvec.training.optimizers import MuonAdam

_MAX_SHIFTED_WORDS = 24_000
_MIN_SHIFTED_WORD_COUNT = 8
_MEAN_VECTOR_WEIGHT = 0.35
"""The weight of the mean word vector in a target; the teacher's vector has weight 1."""
_TEMPERATURE = 0.07
_MAX_ALIGNMENT_PASSAGES = 50_000
_PASSAGE_BATCH_SIZE = 16_384
_CPU_PADDING_FRACTION = 0.03
"""The padding allowed in each length bucket, as a fraction of the batch's tokens."""
_ADAM_RATE_MULTIPLIERS = {"shifts.weight": 0.15, "linear.weight": 0.05}


class Passages(NamedTuple):
    """Nonempty texts. Passage i is `token_ids[offsets[i] : offsets[i + 1]]`, into `words`."""

    words: list[str]
    token_ids: Ints
    offsets: Ints

    @classmethod
    def from_token_stream(cls, words: list[str], token_ids: Ints) -> Passages:
        """Split `token_ids` into passages at each `LINE_END`."""
        return cls(words, *split_lines(token_ids))

    def take(self, indices: Ints) -> tuple[Ints, Ints]:
        """Return the concatenated token ids and lengths of `indices`, truncated to one window."""
        starts = self.offsets[indices]
        lengths = np.minimum(self.offsets[indices + 1] - starts, runtime.WINDOW_SIZE)
        return self.token_ids[arrays.concatenate_ranges(starts, lengths)], lengths


def fit_text_network(
    model: CharacterVectors,
    passages: Passages,
    teacher_vectors: npt.NDArray[np.float16],
    edit_model: EditModel,
    pairs: SpellingPairs,
    settings: TextDistillationSettings,
    run: Run,
) -> runtime.TextNetwork:
    """Train a text network for `model`, continuing from its current one if it has one.

    `teacher_vectors` is (passages, teacher dim). Typos come from `edit_model` and from the user's
    (misspelling, word) `pairs`.
    """
    counts = np.bincount(passages.token_ids, minlength=len(passages.words))
    typo_pool = TypoPool.from_counts(passages.words, counts, edit_model, pairs, settings.seed)
    strings = model.strings(passages.words + typo_pool.spellings)
    dataset = _PassageDataset(model.reader, strings, passages, typo_pool)
    word_ids = strings.hypotheses.word_ids[: len(counts), -1]
    shifted_ids = _select_shifted_words(model, word_ids, counts)
    targets = dataset.compute_targets(teacher_vectors)
    with configure_torch(run, settings.seed):
        if model.text_network:
            module = load_text_module(model.text_network, shifted_ids)
        else:
            scale = float(np.linalg.norm(strings.vectors[: len(counts)], axis=1).mean())
            module = TextModule(TextConfig(dim=model.dim, scale=scale), len(shifted_ids))
        shift_indices = runtime.build_shift_indices(shifted_ids, len(model))
        run.train("text network", TextStage(module, shift_indices, dataset, targets, settings, run))
        return export_text_network(module, shifted_ids, len(model))


def _select_shifted_words(model: CharacterVectors, word_ids: Ints, counts: Ints) -> Ints:
    """Return the ids that get a shift: `word_ids` by descending `counts`, then those with one.

    `word_ids` holds each corpus word's id in `model`, or a negative value.
    """
    order = np.argsort(-counts, kind="stable")
    is_frequent = counts[order] >= min(_MIN_SHIFTED_WORD_COUNT, int(counts.max()))
    existing_ids = model.text_network.shifted_word_ids.tolist() if model.text_network else []
    candidates = dict.fromkeys([*word_ids[order[is_frequent]].tolist(), *existing_ids, 0])
    return np.array([index for index in candidates if 0 <= index < len(model)][:_MAX_SHIFTED_WORDS])


@dataclasses.dataclass(frozen=True)
class _PassageDataset:
    """The training passages. `strings` holds their words, followed by the typos of `typo_pool`."""

    resolver: TextResolver
    strings: ResolvedStrings
    passages: Passages
    typo_pool: TypoPool

    def resolve_texts(self, token_ids: Ints, lengths: Ints) -> ResolvedTexts:
        """Resolve concatenated texts of `lengths` in context, as inference does."""
        distinct_ids, token_ids = np.unique(token_ids, return_inverse=True)
        stream = np.insert(token_ids, lengths.cumsum(), LINE_END)
        return self.resolver.resolve_texts(self.strings.take(distinct_ids), stream)

    def compute_targets(self, teacher: npt.NDArray[np.float16]) -> Floats:
        """Align the `teacher` vectors with the passages' mean word vectors, and blend the two.

        The result is (passages, dim), with unit rows.
        """
        batches = np.array_split(np.arange(len(teacher)), len(teacher) // _PASSAGE_BATCH_SIZE + 1)
        texts = (self.resolve_texts(*self.passages.take(batch)) for batch in batches)
        targets = np.concatenate([normalize_rows(self.resolver.compute_means(t)) for t in texts])
        sample = slice(None, None, len(teacher) // _MAX_ALIGNMENT_PASSAGES + 1)
        with threadpool_limits(1, "blas"):  # keeps the result independent of the core count
            source, means = normalize_rows(teacher[sample].astype(np.float32)), targets[sample]
            rotation = _fit_rotation(source - source.mean(axis=0), means - means.mean(axis=0))
            offset = means.mean(axis=0) - source.mean(axis=0) @ rotation
            for batch in batches:
                aligned = normalize_rows(teacher[batch].astype(np.float32)) @ rotation + offset
                blend = normalize_rows(aligned) + _MEAN_VECTOR_WEIGHT * targets[batch]
                targets[batch] = normalize_rows(blend)
        return targets


def _fit_rotation(source: Floats, target: Floats) -> Floats:
    """Reduce `source` by PCA to the width of `target`, and solve orthogonal Procrustes."""
    components = np.linalg.eigh(source.T @ source)[1][:, -target.shape[1] :]
    return components @ arrays.solve_procrustes(source @ components, target)


class TextStage(NetworkStage):
    """Minimize the cosine distance to `targets`, plus an in-batch similarity distillation loss."""

    network: TextModule

    def __init__(
        self,
        module: TextModule,
        shift_indices: Ints,
        dataset: _PassageDataset,
        targets: Floats,
        settings: TextDistillationSettings,
        run: Run,
    ) -> None:
        optimizer = MuonAdam(module, settings.learning_rate, run.device, _ADAM_RATE_MULTIPLIERS)
        super().__init__(module, optimizer, run, settings.seed)
        self.steps = self.steps_per_epoch = settings.steps
        self._shift_indices = shift_indices % module.shifts.num_embeddings
        self._dataset, self._settings = dataset, settings
        self._targets = self.to_tensor(targets)
        self._get_epoch_order = functools.lru_cache(2)(
            lambda epoch: np.random.default_rng([settings.seed, epoch]).permutation(len(targets))
        )

    def get_lr_factor(self, step: int) -> float:
        return compute_linear_decay(step, self.steps, warmup_fraction=0.03)

    def sample_batch(self, step: int) -> tuple[Ints, ResolvedTexts]:
        """Return this rank's passage indices for `step`, and their resolved texts, with typos."""
        dataset, size = self._dataset, min(self._settings.batch_size, len(self._targets))
        epoch, batch_index = divmod(step, len(self._targets) // size)
        indices = self._get_epoch_order(epoch)[batch_index * size :][:size]
        indices = indices[self.world.rank :: self.world.size]
        token_ids, lengths = dataset.passages.take(indices)
        rng = np.random.default_rng([self._settings.seed, self.world.rank, step, 1])
        noisy = dataset.typo_pool.inject_typos(token_ids, lengths, self._settings.typo_rate, rng)
        return indices, dataset.resolve_texts(noisy, lengths)

    def compute_loss(self, step: int) -> tuple[Tensor, int]:
        indices, texts = self.sample_batch(step)
        vectors, targets = self._encode_texts(texts), self._targets[self.to_tensor(indices)]
        # A passage's similarities to the batch's targets should match those of its own target.
        soft_labels = (targets @ targets.T / _TEMPERATURE).softmax(1)  # (batch, batch)
        contrastive_loss = functional.cross_entropy(vectors @ targets.T / _TEMPERATURE, soft_labels)
        distance = 1 - (vectors * targets).sum(1).mean()
        return distance + self._settings.contrast * contrastive_loss, len(texts.token_rows)

    def _encode_texts(self, texts: ResolvedTexts) -> Tensor:
        """Run the module on `texts`, bucketed by length, and return (texts, dim) unit vectors."""
        module, mixtures, to_tensor = self.network, texts.mixtures, self.to_tensor
        shifts = module.shifts(to_tensor(self._shift_indices[texts.word_ids]))
        rows = to_tensor(texts.vectors) + module.config.scale * shifts  # (words, dim)
        indices, offsets = to_tensor(mixtures.indices), to_tensor(mixtures.offsets[:-1])
        mixture_weights = to_tensor(mixtures.mixture_weights)
        mixture_rows = functional.embedding_bag(
            indices, rows, offsets, mode="sum", per_sample_weights=mixture_weights
        )
        rows, weights = torch.cat([rows, mixture_rows]), to_tensor(texts.compute_row_weights())
        features = module.features(rows, weights)  # (words + mixtures, width)
        lengths = np.diff(texts.offsets)
        fraction = _CPU_PADDING_FRACTION if self.device == "cpu" else math.inf
        max_padding = len(texts.token_rows) * fraction
        buckets, pooled = list(arrays.iter_length_batches(lengths, max_padding=max_padding)), []
        for bucket in buckets:
            positions = np.arange(lengths[bucket].max())
            padded = texts.token_rows.take(texts.offsets[bucket, None] + positions, mode="clip")
            tokens, mask = to_tensor(padded), to_tensor(positions < lengths[bucket, None])
            pooled.append(module.windows.pool_windows(rows, weights, features, tokens, mask))
        vectors = module.windows.project_pooled(*map(torch.cat, zip(*pooled, strict=True)))
        return functional.embedding(to_tensor(np.concatenate(buckets).argsort()), vectors)

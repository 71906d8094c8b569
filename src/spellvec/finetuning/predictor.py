"""The base class of fine-tuned models: labels, probabilities and abstention from logits."""

import abc
import functools
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from spellvec.core.arrays import Floats, Ints, compute_offsets, iter_slices
from spellvec.errors import SpellvecError
from spellvec.finetuning.task import Task, Texts
from spellvec.models.arguments import validate_positive_int
from spellvec.models.neighbor_search import Neighbors
from spellvec.models.word_vectors import Pooling, TextRole, WordVectors
from spellvec.tabular.frames import Frame
from spellvec.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from spellvec.models.character.text_correction import CorrectionModel

_MAX_BATCH_OUTPUTS = 1 << 22
_MAX_BATCH_ROWS = 1 << 15
_FOLD = Tokenizer(keep_case=True).fold


def compute_probabilities(task: Task, logits: Floats) -> Floats:
    """Return the sigmoid of `logits` for a multilabel task, and otherwise their row softmax.

    SciPy's functions are not used, because importing `scipy.special` slows start-up.
    """
    if task.kind == "multilabel":
        return np.exp(-np.logaddexp(0, -logits))
    exponentials: Floats = np.exp(logits - logits.max(axis=1, keepdims=True))
    return exponentials / exponentials.sum(axis=1, keepdims=True)


def rank_labels(
    task: Task, probabilities: Floats, top_k: int | None, threshold: float | None
) -> list[list[int]]:
    """Return each row's top label indices that reach `threshold`, most probable first.

    By default these are the best class or, for a multilabel task, all labels that reach 0.5.
    """
    is_multilabel = task.kind == "multilabel"
    if threshold is None:
        threshold = 0.5 if is_multilabel and top_k is None else 0
    top_k = top_k or (len(task.labels) if is_multilabel else 1)
    if top_k == 1:
        best = enumerate(probabilities.argmax(axis=1).tolist())
        return [[index] if probabilities[row, index] >= threshold else [] for row, index in best]
    counts = (probabilities >= threshold).sum(axis=1).clip(max=top_k)
    order = np.argsort(-probabilities, axis=1, kind="stable")[:, : counts.max(initial=0)]
    return [row[:count] for row, count in zip(order.tolist(), counts.tolist(), strict=True)]


Label = str | int | bool
Prediction = Label | float | list[Label] | None
"""A class, or None for abstention; a score; or a list of a text's labels or its words' tags."""
PredictionInput = Iterable[str | Sequence[str] | Mapping[str, object]] | Frame
"""One text; texts, pairs of texts or lists of words; or a table with the training's columns."""


class Predictor(WordVectors):
    """A model that `finetune` has trained for a task. It still embeds words and texts."""

    task: Task
    """The task's kind, input columns and labels."""
    _is_fine_tuned = True

    @abc.abstractmethod
    def _compute_outputs(self, rows: Sequence[Texts]) -> Floats:
        """Return the (rows, outputs) logits or standardized scores; for tagging, a row per word."""

    @property
    def labels(self) -> list[Label]:
        """The classes or tags, in the order of the columns of `predict_proba`."""
        if self.task.label_type == "bool":
            return [name == "true" for name in self.task.labels]
        return list(
            map(int, self.task.labels) if self.task.label_type == "int" else self.task.labels
        )

    def predict(
        self, texts: PredictionInput, *, threshold: float | None = None
    ) -> list[Prediction]:
        """Return a label or score for each text or pair of texts, or a tag for each word.

        Args:
            texts: the inputs. A classifier abstains on an empty text, and returns None.
            threshold: also abstain if no label's probability reaches this. A multilabel classifier
                lists the labels that reach it, by default 0.5.
        """
        task = self.task
        if task.is_classification or threshold is not None:
            top_labels = self.predict_top(texts, threshold=threshold)
            if task.kind == "multilabel":
                return [[label for label, _ in row] for row in top_labels]
            return [row[0][0] if row else None for row in top_labels]
        rows = task.parse_rows(texts)
        outputs = self._compute_in_batches(rows)
        if task.kind == "scores":
            return list((outputs[:, 0] * task.std + task.mean).tolist())
        tags = map(self.labels.__getitem__, outputs.argmax(axis=1).tolist())
        return [[next(tags) for _ in words] for (words,) in rows]

    def predict_top(
        self, texts: PredictionInput, top_k: int | None = None, *, threshold: float | None = None
    ) -> list[list[tuple[Label, float]]]:
        """Return a classifier's most probable labels for each text, as (label, probability) pairs.

        Args:
            texts: the inputs. A text on which the classifier abstains gets no pairs.
            top_k: the maximum number of labels. By default, the labels are those of `predict`.
            threshold: omit labels with a lower probability.
        """
        if not self.task.is_classification:
            raise SpellvecError(
                f"This model predicts {self.task.kind}. Top-k, probabilities and a threshold are "
                "for a classifier of texts."
            )
        top_k = None if top_k is None else validate_positive_int("top_k", top_k)
        is_probability = isinstance(threshold, numbers.Real) and 0 <= threshold <= 1
        if threshold is not None and not is_probability:
            raise SpellvecError(f"`threshold` is {threshold!r}; it must be from 0 to 1.")
        labels, results = self.labels, []
        for batch in self._iter_batches(self.task.parse_rows(texts)):
            probabilities, is_empty = self._classify(batch)
            ranked = rank_labels(self.task, probabilities, top_k, threshold)
            results += [
                [] if empty else [(labels[index], float(row[index])) for index in indices]
                for row, indices, empty in zip(probabilities, ranked, is_empty, strict=True)
            ]
        return results

    def predict_proba(self, texts: PredictionInput) -> Floats | list[Floats]:
        """Return probabilities for `texts`: (texts, labels), or a (words, tags) array per text."""
        if self.task.kind == "scores":
            raise SpellvecError("This model predicts scores, with no probabilities. Use predict.")
        rows = self.task.parse_rows(texts)
        if self.task.is_classification:
            return self._concatenate(self._classify(batch)[0] for batch in self._iter_batches(rows))
        probabilities = compute_probabilities(self.task, self._compute_in_batches(rows))
        return np.split(probabilities, compute_offsets([len(row[0]) for row in rows])[1:])[:-1]

    def _classify(self, rows: Sequence[Texts]) -> tuple[Floats, list[bool]]:
        """Return (rows, labels) probabilities, and which rows are empty. Those favor no class."""
        is_empty = [not _FOLD("".join(row)).strip() for row in rows]
        probabilities = compute_probabilities(self.task, self._compute_outputs(rows))
        if any(is_empty):
            probabilities[is_empty] = (self.task.kind != "multilabel") / self.task.output_count
        return probabilities, is_empty

    def _iter_batches(self, rows: list[Texts]) -> Iterator[list[Texts]]:
        size = min(_MAX_BATCH_OUTPUTS // self.task.output_count, _MAX_BATCH_ROWS)
        return (rows[batch] for batch in iter_slices(len(rows), size))

    def _compute_in_batches(self, rows: list[Texts]) -> Floats:
        """Return `_compute_outputs(rows)`, computed in batches to limit memory."""
        return self._concatenate(map(self._compute_outputs, self._iter_batches(rows)))

    def _concatenate(self, parts: Iterable[Floats]) -> Floats:
        return np.concatenate([np.zeros((0, self.task.output_count), np.float32), *parts])


class PredictorOnBase(Predictor):
    """A task model on top of a frozen `base` model, to which it delegates all embedding."""

    def __init__(self, base: WordVectors, task: Task) -> None:
        super().__init__(base.vocabulary, base.dim)
        self.base, self.task = base, task
        self.layers = base.layers
        self.contextual = base.contextual
        self.open_vocabulary = base.open_vocabulary
        self.has_resolver = base.has_resolver

    @functools.cached_property
    def _vectors(self) -> Floats:
        return self.base.vectors

    def _embed_texts(self, texts: list[str], pooling: Pooling) -> Floats:
        return self.base._embed_texts(texts, pooling)

    def _embed_for_role(self, texts: list[str], role: TextRole) -> Floats:
        return self.base._embed_for_role(texts, role)

    def _get_correction_model(self) -> CorrectionModel:
        return self.base._get_correction_model()

    def _resolve_unknown(self, words: list[str]) -> list[Neighbors]:
        return self.base._resolve_unknown(words)

    def _embed_known(self, word_ids: Ints) -> Floats:
        return self.base._embed_known(word_ids)

    def _embed_unknown(self, words: list[str]) -> Floats:
        return self.base._embed_unknown(words)

    def _embed_tokens(self, sentences: list[list[str]], layers: list[int]) -> list[Floats]:
        return self.base._embed_tokens(sentences, layers)

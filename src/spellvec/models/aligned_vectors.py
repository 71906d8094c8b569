"""Alignment of one model to the vector space of another, by orthogonal Procrustes."""

from typing import TYPE_CHECKING, Self

import numpy as np

from spellvec.core.arrays import Floats, Ints, normalize_rows, solve_procrustes
from spellvec.errors import SpellvecError
from spellvec.models.model_state import ModelFiles, ModelState
from spellvec.models.neighbor_search import Neighbors
from spellvec.models.provenance import Provenance
from spellvec.models.word_vectors import Pooling, TextRole, Vocabulary, WordVectors

if TYPE_CHECKING:
    from spellvec.models.character.text_correction import CorrectionModel

_MIN_SHARED_WORDS = 20
_MAX_ANCHOR_WORDS = 10_000
_OUTLIER_FRACTION = 0.2


class AlignedVectors(WordVectors):
    """The result of `aligned_to`: a base model, and a rotation into another model's space."""

    kind = "aligned"

    def __init__(self, vocabulary: Vocabulary, base: WordVectors, rotation: Floats) -> None:
        super().__init__(vocabulary, rotation.shape[1])
        self._base, self._rotation = base, rotation
        self.open_vocabulary, self.has_resolver = base.open_vocabulary, base.has_resolver

    @classmethod
    def _fit_rotation(cls, model: WordVectors, target: WordVectors) -> Self:
        """Align `model` to `target`, with their most frequent shared words as anchors."""
        if model.dim > target.dim:
            raise SpellvecError(
                f"This model has {model.dim} dimensions, which do not fit in the other's "
                f"{target.dim}. Align the other model to this one."
            )
        source_ids, target_ids = find_shared_words(model, target)
        sources = normalize_rows(model._embed_known(source_ids[:_MAX_ANCHOR_WORDS]))
        targets = normalize_rows(target._embed_known(target_ids[:_MAX_ANCHOR_WORDS]))
        # Words whose usage differs would bias the rotation, so a second fit excludes them.
        cosines = (sources @ solve_procrustes(sources, targets) * targets).sum(axis=1)
        is_inlier = cosines >= np.quantile(cosines, _OUTLIER_FRACTION)
        rotation = solve_procrustes(sources[is_inlier], targets[is_inlier])
        aligned = cls(model.vocabulary, model, rotation)
        fingerprints = {"starting model": model.fingerprint, "space": target.fingerprint}
        aligned.provenance = Provenance(method="aligned", corpus=fingerprints)
        return aligned

    def to_state(self) -> ModelState:
        return ModelState(weights={"rotation": self._rotation}, base=self._base)

    @classmethod
    def from_state(cls, vocabulary: Vocabulary, files: ModelFiles) -> Self:
        return cls(vocabulary, files.base, files.weights["rotation"])

    def _embed_known(self, word_ids: Ints) -> Floats:
        return self._base._embed_known(word_ids) @ self._rotation

    def _embed_unknown(self, words: list[str]) -> Floats:
        vectors = self._base.embed(words, missing="zeros") @ self._rotation
        return vectors if self.open_vocabulary else np.zeros_like(vectors)

    def _get_correction_model(self) -> CorrectionModel:
        return self._base._get_correction_model()

    def _resolve_unknown(self, words: list[str]) -> list[Neighbors]:
        return self._base._resolve_unknown(words)

    def _embed_texts(self, texts: list[str], pooling: Pooling) -> Floats:
        return self._base.embed_texts(texts, pooling) @ self._rotation

    def _embed_for_role(self, texts: list[str], role: TextRole) -> Floats:
        return self._base._embed_for_role(texts, role) @ self._rotation


def find_shared_words(first: WordVectors, second: WordVectors) -> tuple[Ints, Ints]:
    """Return the word IDs in `first` and in `second` of the words that both static models know.

    The words are sorted by the larger of their two IDs, so those frequent in both come first.
    """
    if any(model.contextual or model._is_fine_tuned for model in (first, second)):
        raise SpellvecError(
            "Only static models can be aligned or compared, and this one is contextual or "
            "fine-tuned. Make a static one from it with spellvec distill."
        )
    second_ids = second._get_word_ids(first.words)
    first_ids = np.flatnonzero(second_ids >= 0)
    if len(first_ids) < _MIN_SHARED_WORDS:
        raise SpellvecError(
            f"The two models share {len(first_ids)} words; expected at least {_MIN_SHARED_WORDS}. "
            "Give models of one language, with the same `keep_case`."
        )
    first_ids = first_ids[np.maximum(first_ids, second_ids[first_ids]).argsort(kind="stable")]
    return first_ids, second_ids[first_ids]

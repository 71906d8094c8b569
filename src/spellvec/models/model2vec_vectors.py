"""model2vec models, which embed a word or a text as the mean of its subword embeddings."""

import itertools
from typing import NamedTuple, Self

import numpy as np

from spellvec.core import arrays
from spellvec.core.arrays import Arrays, Floats, Ints
from spellvec.models.model_state import ModelFiles, ModelState
from spellvec.models.word_vectors import TextRole, Vocabulary, WordVectors
from spellvec.text.subword_tokenizer import SubwordTokenizer

TOKENIZER_FILE = "tokenizer.json"
_TEXT_BATCH_SIZE = 4096
_AVERAGING_KEYS = ("normalize", "unknown", "most_characters", "most_tokens")
"""The config keys under which the fields of `Averaging` are saved, in field order."""


class Averaging(NamedTuple):
    """The options for truncating a text and averaging its subword embeddings."""

    normalize: bool
    """Whether the mean is scaled to unit length."""
    unknown_token_id: int | None = None
    """A token that is excluded from the mean."""
    max_characters: int | None = None
    max_tokens: int | None = None


class Model2Vec(WordVectors):
    """A model2vec model: the vector of a word or a text is the mean of its subword embeddings."""

    kind = "model2vec"
    open_vocabulary = True

    def __init__(
        self,
        vocabulary: Vocabulary,
        subwords: SubwordTokenizer,
        tensors: Arrays,
        averaging: Averaging,
        role_prompts: dict[str, str],
    ) -> None:
        """Create a model in which token i has the vector `embeddings[mapping[i]] * weights[i]`.

        Those three names are keys of `tensors`, where "mapping" and "weights" are optional.
        """
        super().__init__(vocabulary, tensors["embeddings"].shape[1])
        self.subwords, self.averaging, self.role_prompts = subwords, averaging, role_prompts
        self._tensors = tensors

    def to_state(self) -> ModelState:
        prompts = {"prompts": self.role_prompts} if self.role_prompts else {}
        config = {"averaging": dict(zip(_AVERAGING_KEYS, self.averaging, strict=True)), **prompts}
        return ModelState(config, self._tensors, files={TOKENIZER_FILE: self.subwords.serialized})

    @classmethod
    def from_state(cls, vocabulary: Vocabulary, files: ModelFiles) -> Self:
        subwords = SubwordTokenizer((files.directory / TOKENIZER_FILE).read_bytes())
        averaging = Averaging(*(files.config["averaging"][key] for key in _AVERAGING_KEYS))
        return cls(vocabulary, subwords, files.weights, averaging, files.config.get("prompts", {}))

    def whole_words(self) -> list[str]:
        """Return the words that the subword tokenizer encodes as a single token."""
        texts = self.subwords.decode([[index] for index in range(self.subwords.vocabulary_size)])
        words = list(dict.fromkeys(text.strip().removeprefix("▁") for text in texts))
        encoded = zip(words, self._encode_texts(words), strict=True)
        return [word for word, token_ids in encoded if len(token_ids) == 1 and word[:1].isalnum()]

    def _embed_known(self, word_ids: Ints) -> Floats:
        return self._pool_texts([self.words[word_id] for word_id in word_ids])

    def _embed_unknown(self, words: list[str]) -> Floats:
        return self._pool_texts(words)

    def _embed_for_role(self, texts: list[str], role: TextRole) -> Floats:
        prompt = self.role_prompts.get(role, "")
        return self._pool_texts([prompt + text for text in texts])

    def _pool_texts(self, texts: list[str]) -> Floats:
        """Return the mean of each text's subword embeddings, as shape (len(texts), dim)."""
        embeddings, mapping = self._tensors["embeddings"], self._tensors.get("mapping")
        means = np.empty((len(texts), self.dim), np.float32)
        for batch in arrays.iter_slices(len(texts), _TEXT_BATCH_SIZE):
            encoded = self._encode_texts(texts[batch])
            token_ids = np.fromiter(itertools.chain(*encoded), np.intp)
            weights = np.ones(len(token_ids), np.float32)
            if "weights" in self._tensors:
                weights[:] = self._tensors["weights"][token_ids]
            rows = token_ids if mapping is None else mapping[token_ids]
            lengths = np.array(list(map(len, encoded)))
            sums = arrays.sum_bags(embeddings, rows, weights, arrays.compute_offsets(lengths))
            means[batch] = sums / lengths.clip(min=1)[:, None]
        if self.averaging.normalize:
            means = arrays.normalize_rows(means)
        # model2vec rounds its output to the precision of its embeddings.
        is_half_precision = embeddings.dtype == np.float16
        return means.astype(np.float16).astype(np.float32) if is_half_precision else means

    def _encode_texts(self, texts: list[str]) -> list[list[int]]:
        """Return the token IDs of each truncated text, without the unknown token."""
        _, unknown_id, max_characters, max_tokens = self.averaging
        encoded = self.subwords.encode([text[:max_characters] for text in texts])
        return [[i for i in token_ids[:max_tokens] if i != unknown_id] for token_ids in encoded]

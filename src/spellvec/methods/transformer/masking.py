"""Build BERT's masked-token and next-sentence examples from a stream of subword ids."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import regex

from spellvec.contextual.subword_encoding import encode_subwords
from spellvec.core.arrays import Ints, compute_offsets
from spellvec.networks.torch_runtime import IGNORE_INDEX

MASK_FRACTION = 0.15
_SENTENCE_END = regex.compile(r"(?<=\p{Sentence_Terminal})\s+")


class MaskedPairs(NamedTuple):
    """A batch of segment pairs. The first three fields are (pairs, length)."""

    input_ids: Ints
    token_type_ids: Ints
    labels: Ints
    """The original token id at the positions to predict, and `IGNORE_INDEX` elsewhere."""
    is_random: Ints
    """(pairs,): 1 if the second segment comes from a random position, and 0 if it follows."""


@dataclasses.dataclass(frozen=True)
class SentenceStream:
    """Concatenated sentences, and the index in `token_ids` at which each starts."""

    token_ids: Ints
    starts: Ints

    @classmethod
    def from_lines(cls, lines: list[str], tokenizer: Any) -> SentenceStream:
        """Split `lines` into sentences, and encode them with a transformers `tokenizer`."""
        sentences = [sentence for line in lines for sentence in _SENTENCE_END.split(line)]
        encoded = encode_subwords(tokenizer.backend_tokenizer, sentences)
        token_ids = [token_id for ids in encoded for token_id in ids] or [tokenizer.unk_token_id]
        return cls(np.array(token_ids), compute_offsets(list(map(len, encoded)))[:-1])

    def sample_pairs(
        self, count: int, length: int, tokenizer: Any, rng: np.random.Generator, *, training: bool
    ) -> MaskedPairs:
        """Sample `count` masked examples [CLS] A [SEP] B [SEP], with `length` tokens per segment.

        A ends before a sentence; B starts that sentence or a random one. With `training`, 10% of
        the selected tokens stay unchanged, and 10% become random tokens instead of [MASK].
        """
        starts, random_starts = rng.choice(self.starts, (2, count, 1))
        is_random = rng.permutation(np.arange(count) + rng.integers(2)) % 2
        second_starts = np.where(is_random[:, None], random_starts, starts)
        first = self.token_ids.take(starts + np.arange(-length, 0), mode="wrap")
        second = self.token_ids.take(second_starts + np.arange(length), mode="wrap")
        cls_ids = np.full((count, 1), tokenizer.cls_token_id)
        sep_ids = np.full((count, 1), tokenizer.sep_token_id)
        ids = np.hstack([cls_ids, first, sep_ids, second, sep_ids])
        sort_keys = rng.random(ids.shape)
        sort_keys[:, [0, length + 1, -1]] = 1  # special tokens sort last
        is_selected = sort_keys.argsort(1).argsort(1) < max(round(MASK_FRACTION * 2 * length), 1)
        labels = np.where(is_selected, ids, IGNORE_INDEX)
        draws = rng.random(ids.shape) * training
        ids = np.where(is_selected & (draws < 0.8), tokenizer.mask_token_id, ids)
        ids = np.where(is_selected & (draws > 0.9), rng.choice(self.token_ids, ids.shape), ids)
        type_ids = np.tile(np.arange(ids.shape[1]) > length + 1, (count, 1)).astype(np.int64)
        return MaskedPairs(ids, type_ids, labels, is_random)

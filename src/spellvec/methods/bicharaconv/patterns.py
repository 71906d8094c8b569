"""Hashed character patterns that identify a word, yet are mostly invariant to misspelling.

Each hash indexes an embedding matrix, and the encoder reads the sum of the rows. For `recieve`:

    the first letter and one or two others     r+c, r+ci, r+c_e, r+i, r+ie, ...
    trigrams with at most one skipped letter   rec, re_i, r_ci, eci, ...
    the consonant skeleton, rcv                rcv; its prefixes rc and rcv; its suffixes cv and rcv
    the phonetic skeleton, where v is f        rcf
    the letters in any order                   ceeeirv

`receive` has the same skeleton and the same letters, so it shares the last three kinds. A skip does
not change a hash, so its r+ce equals the r+c_e above. Plain n-grams that overlap `ie` would differ.

These are the paper's AND and OR of characters, looked up instead of computed. Every hash is a sum
of mixed character ids, so a few small matrix products compute them all; a single word's latency is
proportional to the operator count. The products run in float64, where these integers are exact.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from spellvec.text.alphabet import WORD_BOUNDARY_ID

_HASH_PRIME = 1_048_573
# A position's window holds the characters at these offsets, and then the word's first letter.
_WINDOW_OFFSETS = (-1, 0, 1, 2, 3)
_CURRENT = 1
_FIRST_LETTER = len(_WINDOW_OFFSETS)
# A shape lists the offsets of a skip-gram. Shapes of equal length share a hash function, so `abc`
# still matches after an insertion. The first letter is rarely misspelled, so anchoring a short
# shape to it makes the shape specific at little risk.
_ANCHORED_SHAPES = ((0,), (0, 1), (0, 2))
_UNANCHORED_SHAPES = ((0, 1, 2), (0, 1, 3), (0, 2, 3))
# A skeleton is the first letter and the consonants, without repeats: `rcv` for `recieve`.
_AFFIX_LENGTHS = (2, 3, 4, 5, 6, 7)
_UNBOUNDED_RANK = 1000
# A letter contributes four hash terms: its id with its rank in the skeleton, its phonetic class
# with that rank, its id with its rank from the end, and its id alone.
_WRITTEN, _PHONETIC, _BACKWARD, _UNORDERED = range(4)


class PatternHasher(nn.Module):
    """Map character ids to pattern hashes. There are no trainable parameters.

    The buffer names below are ONNX initializer names.

    Args:
        alphabet_size: The number of character ids.
        vowels: The ids of the vowels.
        sounds: For each character id, the id of its phonetic class.
    """

    reach: Tensor
    """(6,): the padded index of each window column at position 0."""
    unknown: Tensor
    """(1,): the row of `traits` for characters outside the alphabet."""
    moves: Tensor
    """(6,): 1 for the window columns that advance with the position."""
    shapes: Tensor
    """(6, shapes): each window column's coefficient in each skip-gram hash."""
    shape_ends: Tensor
    """(6, shapes): selects each shape's last character."""
    traits: Tensor
    """(alphabet_size + 1, 2): the phonetic class minus the id, and whether it is a consonant."""
    terms: Tensor
    """(4, 4): maps (id, phonetic class, rank, rank from the end) to the four hash terms."""
    cuts: Tensor
    """(cuts, 1): the last skeleton rank that each partial sum includes."""
    cuts_from_end: Tensor
    """(cuts, 1): 1 for the cuts that are relative to the skeleton's length."""
    parts: Tensor
    """(4 × cuts, skeleton hashes): each partial sum's coefficient in each skeleton hash."""
    fewest: Tensor
    """(skeleton hashes,): the minimum skeleton length for which each hash is valid."""

    def __init__(self, alphabet_size: int, vowels: Sequence[int], sounds: Sequence[int]) -> None:
        super().__init__()
        traits = [[0, i > WORD_BOUNDARY_ID and i not in vowels] for i in range(alphabet_size + 1)]
        for character_id, sound in enumerate(sounds):
            traits[character_id][0] = sound - character_id
        cuts = (_UNBOUNDED_RANK, *_AFFIX_LENGTHS, *(-length for length in _AFFIX_LENGTHS))
        constants = {
            "traits": traits,
            "terms": [[1009, 0, 1013, 1019], [0, 1021, 0, 0], [1, 1, 0, 0], [0, 0, 1, 0]],
            "cuts": [[cut] for cut in cuts],
            "cuts_from_end": [[cut < 0] for cut in cuts],
            **_build_shape_buffers(),
            **_build_skeleton_buffers(),
        }
        indices = {"reach": [*(i + 1 for i in _WINDOW_OFFSETS), 2], "unknown": [alphabet_size]}
        indices["moves"] = [1] * len(_WINDOW_OFFSETS) + [0]
        for buffers, dtype in ((constants, torch.float64), (indices, torch.int64)):
            for name, values in buffers.items():
                self.register_buffer(name, torch.as_tensor(values, dtype=dtype), persistent=False)

    def gather_windows(self, character_ids: Tensor) -> Tensor:
        """Map (words, length) to (words, length, 6): offsets −1 to 3, then the first letter."""
        positions = torch.arange(character_ids.shape[1], device=character_ids.device)
        indices = positions[:, None] * self.moves + self.reach  # (length, 6)
        padded = functional.pad(character_ids, (1, 3))
        return functional.embedding(indices, padded.T).permute(2, 0, 1)

    def forward(self, around: Tensor) -> tuple[Tensor, Tensor]:
        """Hash `around`, from `gather_windows`. Return the hashes and a mask of the valid ones."""
        codes = _mix_bits(around).double()  # (words, length, 6)
        bigrams = around[..., :2]  # (words, length, 2): the previous and the current character
        traits = functional.embedding(bigrams.minimum(self.unknown), self.traits)  # (..., 2, 2)
        ids = bigrams.double()
        sounds = ids + traits[..., 0]
        previous, sound = sounds[..., :_CURRENT], sounds[..., _CURRENT:]  # (words, length, 1)
        # `is_new`: not a repeat of the previous sound. `kept`: part of the skeleton.
        is_new = ((sound != previous) & (sound > WORD_BOUNDARY_ID)).double()
        is_first = previous == WORD_BOUNDARY_ID
        kept = torch.where(is_first, is_new, is_new * traits[:, :, _CURRENT, 1:])
        ranks = kept.cumsum(1)  # (words, length, 1)
        total = ranks[:, -1:]  # (words, 1, 1): the skeleton's length
        features = torch.cat([ids[..., _CURRENT:], sound, ranks, total - ranks], dim=2)
        terms = _mix_bits((features @ self.terms).long()).double()  # (words, length, 4)
        terms = terms * torch.cat([kept, kept, kept, is_new], dim=2)
        in_cut = (ranks.mT <= self.cuts + total * self.cuts_from_end).double()  # (_, cuts, length)
        hashes = [(codes @ self.shapes).flatten(1), (in_cut @ terms).flatten(1) @ self.parts]
        mask = [(codes @ self.shape_ends).flatten(1), total[:, 0] + 1 - self.fewest]
        # Both are (words, length × shapes + skeleton hashes).
        return torch.cat(hashes, dim=1).long(), torch.cat(mask, dim=1) > 0


def _build_shape_buffers() -> dict[str, Tensor]:
    """Build the `shapes` and `shape_ends` buffers of `PatternHasher`."""
    shapes = (*_ANCHORED_SHAPES, *_UNANCHORED_SHAPES)
    factors, ends = torch.zeros(2, _FIRST_LETTER + 1, len(shapes))
    for column, shape in enumerate(shapes):
        for index, offset in enumerate(shape):
            factors[_CURRENT + offset, column] = _mix_bits(torch.tensor(4 * len(shape) + index))
        factors[_FIRST_LETTER, column] = shape in _ANCHORED_SHAPES
        ends[_CURRENT + shape[-1], column] = 1
    return {"shapes": factors, "shape_ends": ends}


def _build_skeleton_buffers() -> dict[str, Tensor]:
    """Build the `parts` and `fewest` buffers of `PatternHasher`.

    A prefix is more informative than a short skip-gram, so a second factor gives it a second row.
    """
    count = len(_AFFIX_LENGTHS)
    # Each hash is ({(cut, term): factor}, minimum skeleton length).
    hashes = [({(0, term): f}, 0) for term in (_WRITTEN, _PHONETIC, _UNORDERED) for f in (1, 3)]
    for cut, length in enumerate(_AFFIX_LENGTHS, 1):
        hashes += [({(cut, _WRITTEN): factor}, length) for factor in (5, 7)]
        hashes += [({(cut, _PHONETIC): factor}, length) for factor in (5, 7) if 3 <= length <= 6]
        hashes.append(({(0, _BACKWARD): 1, (count + cut, _BACKWARD): -1}, length))  # a suffix
    parts = torch.zeros(1 + 2 * count, 4, len(hashes))
    for column, (factors, _) in enumerate(hashes):
        for (cut, term), factor in factors.items():
            parts[cut, term, column] = factor
    return {"parts": parts.flatten(0, 1), "fewest": torch.tensor([length for _, length in hashes])}


def _mix_bits(values: Tensor) -> Tensor:
    """Hash integers nonlinearly, modulo `_HASH_PRIME`. Only multiples of the prime map to 0."""
    scaled = values * 40_503 % _HASH_PRIME
    return scaled * scaled * scaled % _HASH_PRIME

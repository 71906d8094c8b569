"""Evidence, from dictionaries and corpora, on whether a string without a row is a real word."""

import dataclasses
import zlib
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import numpy.typing as npt

from spellvec.core.arrays import Arrays

_UNITS_PER_NAT = 4
_SAVED_KEYS = ("lexicon_hashes", "lexicon_log_odds")


@dataclasses.dataclass(frozen=True)
class Lexicon:
    """A sorted hash table of five bytes a string. With 200,000, one lookup in 20,000 collides."""

    hashes: npt.NDArray[np.uint32]
    log_odds: npt.NDArray[np.int8]
    """In 1/4 nats: positive for a real word, and negative for a common misspelling."""

    @classmethod
    def from_log_odds(cls, log_odds: Mapping[str, float]) -> Self:
        """Build the table from each string's `log_odds` in nats, which must not be empty."""
        hashes, indices = np.unique(_hash_strings(list(log_odds)), return_index=True)
        units = np.rint(_UNITS_PER_NAT * np.array(list(log_odds.values())))
        return cls(hashes, units.clip(-127, 127).astype(np.int8)[indices])

    @classmethod
    def from_state(cls, weights: Arrays) -> Self | None:
        """Load the saved `lexicon_*` arrays, if `weights` has them."""
        return cls(*(weights[key] for key in _SAVED_KEYS)) if _SAVED_KEYS[0] in weights else None

    def to_state(self) -> Arrays:
        """Return the arrays for saving, by `lexicon_*` key."""
        return dict(zip(_SAVED_KEYS, (self.hashes, self.log_odds), strict=True))

    def get_log_odds(self, strings: Sequence[str]) -> npt.NDArray[np.float64]:
        """Return the (strings,) log odds in nats that each is a real word; 0 if it is absent."""
        hashes = _hash_strings(strings)
        indices = self.hashes[:-1].searchsorted(hashes)
        return np.asarray(
            (self.hashes[indices] == hashes) * self.log_odds[indices] / _UNITS_PER_NAT
        )


def _hash_strings(strings: Sequence[str]) -> npt.NDArray[np.uint32]:
    """Return the (strings,) CRC-32 of each lowercased string."""
    return np.array([zlib.crc32(s.lower().encode(errors="replace")) for s in strings], np.uint32)

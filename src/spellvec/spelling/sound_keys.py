"""Phonetic keys, which are equal for spellings that sound alike: `sord` and `sword`.

The rules cover spellings that most languages of the Latin alphabet share, and the silent letters of
English. Any other letter is kept, so in another script a key only ignores doubled letters.
"""

import re
import zlib
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from spellvec.spelling.letters import VOWELS, decompose_lowercase

SoundHashes = npt.NDArray[np.uint32]
MAX_SOUND_WORDS = 80_000
"""Only this many leading vocabulary words are found by their sound."""
# Saved models store hashes of these keys, so other rules need a new format version.
_REWRITES = [
    (re.compile(pattern), sound)
    for pattern, sound in (
        (r"[st]ch|[cst]i(?=[aou])|[cs]h(?![lr])", "ʃ"),
        (r"c(?=[eiy])", "s"),
        (r"ph", "f"),
        (r"th", "þ"),
        (r"qu", "kw"),
        (r"gh(?![aeiou])|b(?=t)|d(?=g)|w(?=r)|w(?<=sw)(?=or|er)|l(?<=[aou]l)(?=[km])", ""),
        (r"\n(?:[gkp](?=n)|p(?=s))", "\n"),
        (r"m[bn](?=\n)", "m"),
        (r"h(?<=[^\naeiou]h)", ""),
        (r"x", "ks"),
        (r"e[ai]|ie|[iu](?=r[^aeiouyr])", "e"),
        (r"a[iy]", "a"),
        (r"o[auw]", "o"),
    )
]
_LETTER_SOUNDS = str.maketrans("cqzjy", "kksgi", "'-" + "".join(map(chr, range(0x300, 0x370))))
_DOUBLED = re.compile(r"(.)(?=\1)")
_VOWEL = re.compile(f"[{VOWELS}]")


def hash_sounds(strings: Sequence[str]) -> SoundHashes:
    """Return (strings, 2) hashes: of each string's phonetic key, and of that key's consonants."""
    text = decompose_lowercase("\n".join(["", *(s.replace("\n", " ") for s in strings), ""]))
    for pattern, sound in _REWRITES:
        text = pattern.sub(sound, text)
    text = _DOUBLED.sub("", text.translate(_LETTER_SOUNDS))
    keys = f"{text}{_VOWEL.sub('', text)}".encode(errors="replace").split(b"\n")
    del keys[0], keys[len(strings)], keys[-1]
    return np.fromiter(map(zlib.crc32, keys), np.uint32, len(keys)).reshape(2, -1).T

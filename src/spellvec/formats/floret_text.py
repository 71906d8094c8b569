"""Reader for .floret files: a header, then each bucket's index and vector. They list no words."""

import re

from spellvec.errors import SpellvecError
from spellvec.formats import vector_text
from spellvec.formats.load_request import LoadRequest
from spellvec.formats.vector_rows import make_row_error, validate_row_count
from spellvec.models.subword_vectors import FloretVectors
from spellvec.models.word_vectors import Vocabulary, WordVectors
from spellvec.text.subword_ngrams import FloretNgramHasher

# Bucket count, dim, min_n, max_n, hash count, hash seed, and the word's start and end markers.
_HEADER = re.compile(
    rb"(?:\xef\xbb\xbf)?" + rb"(\d{1,10})[ \t]+" * 6 + rb"([^\s\d]+)[ \t]+([^\s\d]+)[ \t]*[\r\n]"
)


def sniff(request: LoadRequest) -> bool:
    """Return whether the file starts with floret's header line."""
    return bool(_HEADER.match(request.head))


def read(request: LoadRequest) -> WordVectors:
    """Read all buckets, whatever the request's limit, as a `FloretVectors` without known words."""
    path, encoding, lines = request.path, request.encoding, vector_text.iter_lines(request.stream)
    header = next(lines).split()
    buckets, dim, min_n, max_n, hashes, seed = map(int, header[:6])
    if not dim or not 1 <= hashes <= 4 or seed >> 32 or header[6:] != [b"<", b">"]:
        raise SpellvecError(f"{path} has an invalid floret header. Copy or download it again.")
    collector = vector_text.read_rows(LoadRequest(path), lines, dim)
    validate_row_count(path, len(collector.words), buckets, None)
    for index, label in enumerate(collector.words):
        if label != str(index):
            raise make_row_error(path, index + 1, f"it is numbered {label!r:.40}; expected {index}")
    ngrams = FloretNgramHasher(
        min_n=min_n, max_n=max_n, buckets=buckets, hashes=hashes, seed=seed, encoding=encoding
    )
    return FloretVectors(Vocabulary(words=[]), ngrams, collector.vectors[:0], collector.vectors)

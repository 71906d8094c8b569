"""A toy format: a magic line, then a JSON object that maps words to vectors."""

import json

from spellvec.io.atomic_write import open_output_file
from spellvec.models.table_vectors import from_vectors

MAGIC = b"toy vectors\n"


def sniff(request):
    return request.head.startswith(MAGIC)


def read(request):
    rows = list(json.loads(request.stream.read()[len(MAGIC) :]).items())[: request.limit]
    return from_vectors(*zip(*rows, strict=True))


def write(model, path, *, overwrite):
    rows = dict(zip(model.words, model.vectors.tolist(), strict=True))
    with open_output_file(path, overwrite=overwrite) as file:
        file.write(MAGIC + json.dumps(rows).encode())

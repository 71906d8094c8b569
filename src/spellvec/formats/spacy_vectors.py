"""Reader for the word vectors of a spaCy pipeline."""

import importlib.util
from pathlib import Path

import numpy as np

from spellvec.errors import SpellvecError
from spellvec.formats.load_request import LoadRequest
from spellvec.io.corruption import translate_load_errors
from spellvec.models.table_vectors import TableVectors
from spellvec.models.word_vectors import Vocabulary, WordVectors


def find_installed_pipeline(name: str) -> Path | None:
    """Return the directory of the pipeline package `name`, if any, without importing it."""
    spec = importlib.util.find_spec(name) if name.isidentifier() else None
    directories = map(Path, (spec and spec.submodule_search_locations) or ())
    return next(filter(_find_vocab_directories, directories), None)


def _find_vocab_directories(directory: Path) -> list[Path]:
    """Return the `vocab` directories with vectors in a pipeline or a pipeline's package."""
    patterns = ("vocab/key2row", "*/vocab/key2row") if (directory / "meta.json").is_file() else ()
    return [path.parent for pattern in patterns for path in directory.glob(pattern)]


def sniff(request: LoadRequest) -> bool:
    """Return whether the directory is a spaCy pipeline, or the package of one."""
    return bool(_find_vocab_directories(request.path))


def read(request: LoadRequest) -> WordVectors:
    """Read the pipeline's vectors as a `TableVectors`, without loading its components."""
    from spacy.vocab import Vocab  # `load` translates a failure into `MissingExtraError`

    directory = _find_vocab_directories(request.path)[0]
    with translate_load_errors(directory.parent):
        vocab = Vocab().from_disk(directory, exclude=["lookups"])
        if not (key_rows := list(vocab.vectors.key2row.items())[: request.limit]):
            raise SpellvecError(
                f"The spaCy pipeline {directory.parent} has no word vectors. Give one that has "
                "them, such as en_core_web_lg."
            )
        words = [vocab.strings[key] for key, _ in key_rows]
        embeddings = np.asarray(vocab.vectors.data, np.float32)[[row for _, row in key_rows]]
    return TableVectors(Vocabulary(words=words), embeddings)

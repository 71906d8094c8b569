"""`load`: locate a model, detect its format, and call that format's reader."""

import codecs
import contextlib
import os
from pathlib import Path

from spellvec.core import registry
from spellvec.errors import SpellvecError
from spellvec.formats import hub, model_directory, spacy_vectors
from spellvec.formats.load_request import LoadRequest
from spellvec.io.corruption import translate_load_errors
from spellvec.models.arguments import validate_positive_int
from spellvec.models.word_vectors import WordVectors


def load(
    source: str | os.PathLike[str],
    *,
    limit: int | None = None,
    threads: int | None = None,
    device: str = "auto",
    encoding: str = "utf-8",
    revision: str | None = None,
) -> WordVectors:
    """Load a model, or a word2vec, GloVe, fastText, floret or CSV file, which may be compressed.

    Args:
        source: a path; "en" for the bundled model; a spaCy package; or a Hugging Face hub id.
            To select one of several files in a zip archive, give `archive.zip/file.txt`.
        limit: keep only this many words, from the start of the vocabulary.
        threads: maximum thread count for a network. None uses all cores.
        device: the device for a torch network: "cpu", "cuda", or "auto" for a GPU if there is one.
            Static models and character models always run on the CPU.
        encoding: the text encoding of the words in a vector file.
        revision: a hub model's commit, tag or branch; the same as `owner/name@revision`.
    """
    limit = None if limit is None else validate_positive_int("limit", limit)
    threads = None if threads is None else validate_positive_int("threads", threads)
    if device not in registry.DEVICES:
        raise SpellvecError(f"device is {device!r}; expected {', '.join(registry.DEVICES)}.")
    encoding = _normalize_encoding(encoding)
    is_on_hub = isinstance(source, str) and hub.is_hub_id(source)
    if revision is not None and not is_on_hub:
        raise SpellvecError(f"revision is for a hub id, and {source} is not one. Omit it.")
    path = Path(source).expanduser()
    if source == "en" and not (path / model_directory.CONFIG_FILE).exists():
        path = registry.ENGLISH_MODEL_DIRECTORY
    elif is_on_hub:
        path = hub.download_model(str(source), revision)
    elif not path.exists():
        path = spacy_vectors.find_installed_pipeline(os.fspath(source)) or path
    request = LoadRequest(path, limit, encoding, threads, device)
    if not path.is_dir():
        from spellvec.formats import vector_files

        with vector_files.open_request(request) as request:
            return _read_model(request, is_directory=False)
    if encoding != "utf-8":
        raise SpellvecError(f"encoding is for a vector file, and {source} is not one. Omit it.")
    with translate_load_errors(path), registry.translate_import_errors():
        return _read_model(request, is_directory=True)


def ensure_model(
    source: WordVectors | str | os.PathLike[str], threads: int | None = None, device: str = "auto"
) -> WordVectors:
    """Return `source` unchanged if it is a model; otherwise load it with `threads` and `device`."""
    if isinstance(source, WordVectors):
        return source
    return load(source, threads=threads, device=device)


def _read_model(request: LoadRequest, *, is_directory: bool) -> WordVectors:
    """Read `request` with the first format whose `sniff` accepts it, or the fallback format."""
    formats = [f for f in registry.FORMATS.values() if f.read and f.is_directory == is_directory]
    matches = (f for f in formats if f.sniff and f.import_function(f.sniff)(request))
    reader = next(matches, None) or next(f for f in formats if not f.sniff)
    model: WordVectors = reader.import_function(reader.read)(request)
    model.threads = request.threads
    return model


def _normalize_encoding(encoding: str) -> str:
    """Return the canonical name of `encoding`. It must extend ASCII, as rows are split as bytes."""
    with contextlib.suppress(LookupError, UnicodeError, TypeError):
        if b"0 \n".decode(encoding) == "0 \n":
            return codecs.lookup(encoding).name.removesuffix("-sig")
    raise SpellvecError(
        f"encoding is {encoding!r}, which is unknown or does not extend ASCII. Give one such as "
        "cp1252, or save the file as UTF-8."
    )

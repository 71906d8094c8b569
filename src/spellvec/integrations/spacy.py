"""spaCy vectors for any token, which are saved and loaded with the pipeline."""

import io
import tempfile
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
from spacy.attrs import ORTH
from spacy.language import Language
from spacy.util import Config, load_config
from spacy.vectors import BaseVectors, Vectors

from spellvec.core.arrays import Floats
from spellvec.errors import SpellvecError
from spellvec.formats.loading import ensure_model, load
from spellvec.models.word_vectors import WordVectors
from spellvec.text.corpus_sources import PathName

_REGISTRY_NAME = "spellvec.Vectors.v1"
_MODEL_DIRECTORY_NAME = "spellvec"


def add_vectors(nlp: Language, model: WordVectors | PathName = "en") -> Language:
    """Give the pipeline `nlp` the vectors of a `model`, or of any source for `load`; return it."""
    if nlp.vocab.vectors_length and any(_uses_static_vectors(pipe) for _, pipe in nlp.components):
        raise SpellvecError(
            "This pipeline's components were trained on its own vectors, and would fail with "
            "others. Start from a blank pipeline, or from one without vectors."
        )
    nlp.vocab.vectors = SpellvecVectors(nlp.vocab.strings, ensure_model(model))
    _register_in_config(nlp.config)
    return nlp


def _register_in_config(config: Config) -> None:
    """Name these vectors in a pipeline's `config`, and `_install_vectors` as a callback."""
    section = config["nlp"]
    section["vectors"] = {"@vectors": _REGISTRY_NAME}
    callback = {"@vectors": _REGISTRY_NAME, "as_callback": True}
    for hook in ("after_creation", "after_pipeline_creation"):
        if section.get(hook) in (None, callback):
            section[hook] = callback
            return


def _install_vectors(nlp: Language) -> Language:
    """Replace the vectors of a vocabulary that another pipeline created.

    `spacy train --paths.vectors` loads a pipeline into the vocabulary of the one that it trains,
    and then ignores `[nlp.vectors]`.
    """
    if not isinstance(nlp.vocab.vectors, SpellvecVectors):
        nlp.vocab.vectors = SpellvecVectors(nlp.vocab.strings, None)
    return nlp


def _uses_static_vectors(component: Any) -> bool:
    """Return whether the network of a pipeline `component` has a static vectors layer."""
    layers: Any = getattr(getattr(component, "model", None), "walk", list)()
    return any(layer.name == "static_vectors" for layer in layers)


def empty_vectors(as_callback: bool = False) -> Callable[[Any], Any]:
    """Return a factory of empty vectors, which spaCy then deserializes. This is an entry point.

    Args:
        as_callback: return a function of the pipeline, instead of one of the vocabulary.
    """
    return _install_vectors if as_callback else lambda vocab: SpellvecVectors(vocab.strings, None)


class SpellvecVectors(BaseVectors):  # type: ignore[misc]
    """spaCy's vectors interface over a spellvec `model`, which is None until deserialized."""

    attr, mode, name = ORTH, "spellvec", None
    is_full = True
    data = np.zeros((0, 0), np.float32)
    """spaCy inspects this array to choose between NumPy and CuPy."""

    def __init__(self, strings: Any, model: Any) -> None:
        self._strings = strings
        self.model: WordVectors = model
        self.key2row: dict[int, int] = {}  # spaCy reads it; a computed vector has no row

    @property
    def strings(self) -> Any:
        return self._strings

    @strings.setter
    def strings(self, strings: Any) -> None:
        """Ignore `strings`: while unpickling a vocabulary, spaCy assigns a temporary store."""

    def __getitem__(self, key: int | str) -> Floats:
        return cast(Floats, self.get_batch([key])[0])

    def __contains__(self, key: int | str) -> bool:
        return self.model is not None and self.strings.as_string(key) in self.model

    def keys(self) -> list[int]:
        """Return the string store hashes of the vocabulary words."""
        return [] if self.model is None else list(map(self.strings.as_int, self.model.words))

    def get_batch(self, keys: Iterable[int | str]) -> Floats:
        """Embed `keys`, which are strings or their hashes. A missing word gets zeros."""
        words = [key if isinstance(key, str) else self.strings[int(key)] for key in keys]
        return self.model.embed(words, missing="zeros")

    @property
    def shape(self) -> tuple[int, int]:
        return (0, 0) if self.model is None else (len(self.model), self.model.dim)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def n_keys(self) -> int:
        return self.shape[0]

    @property
    def vectors_length(self) -> int:
        return self.shape[1]

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def to_disk(self, path: str | Path, **options: Any) -> None:
        """Save the model in a subdirectory of `path`."""
        self.model.save(Path(path, _MODEL_DIRECTORY_NAME), overwrite=True)
        # A pipeline that got these vectors from `_install_vectors` has just saved a config that
        # names spaCy's own class, with which it would load without vectors.
        config_path = Path(path).parent / "config.cfg"
        if Path(path).name == "vocab" and config_path.exists():
            config = load_config(config_path)
            if config.get("nlp", {}).get("vectors") == {"@vectors": "spacy.Vectors.v1"}:
                _register_in_config(config)
                config.to_disk(config_path, interpolate=False)

    def from_disk(self, path: str | Path, **options: Any) -> Self:
        """Load the model that `to_disk` saved under `path`."""
        self.model = load(Path(path, _MODEL_DIRECTORY_NAME))
        return self

    def to_bytes(self, **options: Any) -> bytes:
        """Serialize the model as a ZIP archive of its directory."""
        if self.model is None:
            return b""
        buffer = io.BytesIO()
        with tempfile.TemporaryDirectory() as directory, zipfile.ZipFile(buffer, "w") as archive:
            self.to_disk(directory)
            for path in filter(Path.is_file, sorted(Path(directory).rglob("*"))):
                entry = zipfile.ZipInfo(path.relative_to(directory).as_posix())
                archive.writestr(entry, path.read_bytes())
        return buffer.getvalue()

    def from_bytes(self, data: bytes, **options: Any) -> Self:
        """Load the model from the `data` that `to_bytes` returned."""
        if not zipfile.is_zipfile(io.BytesIO(data)):
            # After sourcing a component, spaCy restores the empty vectors that it started with.
            if not data or not Vectors().from_bytes(data, exclude=["strings"]).size:
                return self
            raise SpellvecError("The data holds spaCy's own vectors; expected a spellvec model.")
        # The model memory-maps its files, which Windows then cannot delete.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
            zipfile.ZipFile(io.BytesIO(data)).extractall(directory)
            return self.from_disk(directory)

    def __reduce__(self) -> tuple[Any, ...]:
        return SpellvecVectors, (self.strings, self.model)

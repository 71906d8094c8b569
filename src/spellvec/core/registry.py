"""The registries of training methods, model kinds and file formats, which import code lazily."""

import contextlib
import dataclasses
import importlib.util
import pkgutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from spellvec.core.options import Options
from spellvec.core.settings import encoder_settings, language_model_settings, static_settings
from spellvec.core.settings.base_settings import (
    CorpusReaderOptions,
    RuntimeOptions,
    SentenceTokenization,
    Settings,
    Tokenization,
)
from spellvec.errors import MissingExtraError

ENGLISH_MODEL_DIRECTORY = Path(__file__).parents[1] / "models" / "en"
DEVICES = ("auto", "cpu", "cuda")
_EXTRAS = {
    "classify": "numba llvmlite rich threadpoolctl",
    "train": "torch onnx onnxscript onnx_ir",
    "evaluate": "sklearn pooch plotly jinja2",
    "transformers": "transformers",
    "search": "faiss",
    "segment": "icu4py",
    "parquet": "pyarrow",
    "spacy": "spacy",
}
"""The import names of the packages that each extra installs."""
_INCLUDED_EXTRAS = {
    "train": ("classify", "evaluate"),
    "transformers": ("train", "classify", "evaluate"),
}
_MODULE_EXTRAS = {
    "spellvec.training.train": "train",
    "spellvec.distillation.": "train",
    "spellvec.methods.transformer.": "transformers",
    "spellvec.finetuning.transformer_predictor": "transformers",
    "spellvec.formats.transformers_directory": "transformers",
}
"""By prefix, the modules that require a larger extra than their first imports do."""


@dataclasses.dataclass(frozen=True)
class Method:
    """A training method: its settings, its trainer, and how it reads a corpus."""

    summary: str
    settings: type[Settings]
    trainer: str
    """`module:function`, which takes a Corpus, the resolved settings and a Run."""
    tokenization: type[Tokenization] | None = Tokenization
    """None for a method that has its own tokenizer, and needs the raw text."""
    reader: str = "spellvec.text.corpus_sources:read_chunks"
    """`module:function`, which reads the `corpus` argument of `train` as chunks of text."""
    merges_rare_words: bool = False
    """Whether words under `min_count` are replaced by the unknown token instead of dropped."""
    needs_whole_corpus: bool = False
    """Whether each process under torchrun needs all the text, and not just its partition."""
    prefers_gpu: bool = True
    """Whether `device="auto"` selects a GPU. False while its custom GPU code is unverified."""

    @property
    def option_groups(self) -> tuple[type[Options], ...]:
        """The classes that define all the options of this method."""
        groups = self.settings, self.tokenization, CorpusReaderOptions, RuntimeOptions
        return tuple(filter(None, groups))


METHODS = {
    "bicharaconv": Method(
        "A network that computes a vector from any word's characters.",
        encoder_settings.BiCharaConvSettings,
        "spellvec.methods.bicharaconv.recipes:train",
        prefers_gpu=False,
    ),
    "word2vec": Method(
        "Skip-gram or CBOW: one vector for each vocabulary word.",
        static_settings.Word2VecSettings,
        "spellvec.methods.word2vec.word2vec_training:train",
        prefers_gpu=False,
    ),
    "fasttext": Method(
        "Skip-gram or CBOW over character n-grams, which also embed unseen words.",
        static_settings.FastTextSettings,
        "spellvec.methods.fasttext:train",
        prefers_gpu=False,
    ),
    "glove": Method(
        "Word vectors fitted to the logarithms of co-occurrence counts.",
        static_settings.GloveSettings,
        "spellvec.methods.glove.glove_training:train",
        prefers_gpu=False,
        needs_whole_corpus=True,
    ),
    "nplm": Method(
        "Bengio's neural language model, interpolated with a Kneser-Ney n-gram model.",
        language_model_settings.NplmSettings,
        "spellvec.methods.nplm.nplm_training:train",
        SentenceTokenization,
        merges_rare_words=True,
    ),
    "cove": Method(
        "The encoder of a translation model. CORPUS is the source file, then its translation.",
        language_model_settings.CoveSettings,
        "spellvec.methods.cove.cove_training:train",
        None,
        reader="spellvec.text.parallel_corpus:read_parallel_corpus",
    ),
    "elmo": Method(
        "A bidirectional LSTM language model over the character encoder.",
        language_model_settings.ElmoSettings,
        "spellvec.methods.elmo.elmo_training:train",
        SentenceTokenization,
    ),
    "gpt": Method(
        "A transformer that predicts the next token.",
        language_model_settings.GptSettings,
        "spellvec.methods.transformer.gpt:train",
        None,
    ),
    "bert": Method(
        "A transformer that predicts masked tokens, and whether a sentence comes next.",
        language_model_settings.BertSettings,
        "spellvec.methods.transformer.bert:train",
        None,
    ),
}

KINDS = {
    "table": "spellvec.models.table_vectors:TableVectors",
    "subword": "spellvec.models.subword_vectors:SubwordVectors",
    "floret": "spellvec.models.subword_vectors:FloretVectors",
    "model2vec": "spellvec.models.model2vec_vectors:Model2Vec",
    "character": "spellvec.models.character.character_vectors:CharacterVectors",
    "aligned": "spellvec.models.aligned_vectors:AlignedVectors",
    "nplm": "spellvec.methods.nplm.nplm_model:Nplm",
    "cove": "spellvec.methods.cove.cove_model:Cove",
    "elmo": "spellvec.methods.elmo.elmo_model:Elmo",
    "transformer": "spellvec.methods.transformer.transformer_model:Transformer",
    "sentence-transformer": "spellvec.methods.transformer.sentence_transformer:SentenceTransformer",
    "task-ngrams": "spellvec.finetuning.ngrams.ngram_classifier:NgramClassifier",
    "task-head": "spellvec.finetuning.head_predictor:HeadPredictor",
    "task-transformer": "spellvec.finetuning.transformer_predictor:TransformerPredictor",
}


@dataclasses.dataclass(frozen=True)
class Format:
    """A file format: its module, and the names of its functions there, or None if unsupported."""

    module: str
    sniff: str | None = "sniff"
    """Returns whether a load request is in this format. The first match in `FORMATS` reads it."""
    read: str | None = "read"
    """Loads the model of a load request. Without `sniff`, it is the fallback for any input."""
    write: str | None = "write"
    """Takes a model, a path and the keyword `overwrite`."""
    is_directory: bool = False

    def import_function(self, name: str | None) -> Any:
        """Import the function `name` from this format's module."""
        return import_object(f"{self.module}:{name}")


FORMATS = {
    "spacy": Format("spellvec.formats.spacy_vectors", write=None, is_directory=True),
    "spellvec": Format("spellvec.formats.model_directory", is_directory=True),
    "model2vec": Format("spellvec.formats.model2vec_directory", write=None, is_directory=True),
    "transformers": Format("spellvec.formats.transformers_directory", None, "read", None, True),
    "fasttext-bin": Format("spellvec.formats.fasttext_binary"),
    "int8": Format("spellvec.formats.int8_file"),
    "floret": Format("spellvec.formats.floret_text", write=None),
    "word2vec-binary": Format("spellvec.formats.word2vec_binary"),
    "glove": Format("spellvec.formats.vector_text", sniff=None),  # it also reads the next three
    "word2vec-text": Format("spellvec.formats.vector_text", None, None, "write_with_header"),
    "fasttext-vec": Format("spellvec.formats.vector_text", None, None, "write_with_header"),
    "csv": Format("spellvec.formats.csv_export", None, None, "write_csv"),
    "projector": Format("spellvec.formats.csv_export", None, None, "write_projector"),
    "onnx": Format("spellvec.formats.onnx_file", None, None),
}


def list_writable_formats() -> list[str]:
    """Return the names of the formats that a model can be saved in."""
    return [name for name, entry in FORMATS.items() if entry.write]


def get_model_class(kind: str) -> Any:
    """Import and return the `WordVectors` subclass for `kind`, a key of `KINDS`."""
    return import_object(KINDS[kind])


def get_module_extra(name: str) -> str | None:
    """Return the extra that `_MODULE_EXTRAS` lists for `module` or `module:attribute`."""
    return next((extra for key, extra in _MODULE_EXTRAS.items() if name.startswith(key)), None)


def import_object(name: str) -> Any:
    """Import `module` or `module:attribute`; raise `MissingExtraError` if it needs an extra."""
    with translate_import_errors():
        # Without a colon, pkgutil would hide a submodule's failed import.
        return pkgutil.resolve_name(name if ":" in name else f"{name}:")


def require_packages(*packages: str) -> None:
    """Raise `MissingExtraError` if one of `packages` is not installed, without importing any."""
    for package in packages:
        if importlib.util.find_spec(package) is None:
            import_object(package)


def _find_feature_extra(error: ImportError) -> str | None:
    """Return the extra of the outermost `_MODULE_EXTRAS` module whose import `error` aborted."""
    import traceback  # at module level, this would add 10% to the time of `import spellvec`

    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    modules = (f.f_globals.get("__name__", "") for f in frames if f.f_code.co_name == "<module>")
    return next(filter(None, map(get_module_extra, modules)), None)


@contextlib.contextmanager
def translate_import_errors(feature_extra: str | None = None) -> Iterator[None]:
    """Translate a failed import into a `MissingExtraError` for the smallest sufficient extra.

    Args:
        feature_extra: the extra that the block requires as a whole. It is named if it includes
            the missing package, so that one installation is enough. By default it is the extra
            of the module that the block failed to import.
    """
    try:
        yield
    except (ModuleNotFoundError, MissingExtraError) as error:
        package = (error.name or "").partition(".")[0]
        extra = next((name for name, names in _EXTRAS.items() if package in names.split()), None)
        feature_extra = feature_extra or _find_feature_extra(error)
        if extra in _INCLUDED_EXTRAS.get(feature_extra or "", ()):
            extra = feature_extra
        elif extra is None or isinstance(error, MissingExtraError):
            raise
        missing_extra_error = MissingExtraError(
            f"This needs the {extra} extra ({package} is not installed). "
            f'In a clone of spellvec, run: pip install ".[{extra}]"'
        )
        missing_extra_error.name = package
        raise missing_extra_error from None

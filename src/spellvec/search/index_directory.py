"""The directory format of a saved index, which docs/matching.md describes.

It stores only what is costly to recompute. Lexical features are rebuilt on loading, so the scoring
can change without a new format version.
"""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spellvec.core.arrays import Arrays
from spellvec.errors import SpellvecError
from spellvec.formats.loading import load
from spellvec.formats.model_directory import validate_output_directory
from spellvec.io import checksums
from spellvec.io.atomic_write import lock_output, stage_output
from spellvec.io.corruption import translate_load_errors
from spellvec.io.tensor_files import map_arrays, save_arrays
from spellvec.models.word_vectors import WordVectors
from spellvec.search.catalog import TextCatalog
from spellvec.search.embedding import SearchEmbedder
from spellvec.search.records import RecordId, RecordSchema, parse_columns
from spellvec.search.scoring import Int8TextVectors

FORMAT_VERSION = 2
_CONFIG_FILE = "index.json"
_TEXTS_FILE = "texts.json"
_IDS_FILE = "ids.json"
_VECTORS_FILE = "vectors.safetensors"
_MODEL_DIRECTORY = "model"
_FORMAT_1_DEFAULTS = {
    "uses_prompts": False,
    "literal_words": [],
    "columns": {},
    "id_column": None,
    "has_ids": False,
}


class IndexState(NamedTuple):
    """The persisted contents of an `Index`."""

    texts: list[str]
    ids: list[RecordId | None] | None
    """The id of each of `texts`, with None for a removed one; None for an index without ids."""
    shards: list[Int8TextVectors]
    """The embeddings of the distinct non-blank texts, in order. Shard boundaries affect scores."""
    schema: RecordSchema
    embedder: SearchEmbedder
    exhaustive: bool


def write_index(state: IndexState, directory: Path, *, overwrite: bool) -> None:
    """Atomically write the config, texts, embeddings and model of `state` to `directory`.

    An existing index there is replaced only with `overwrite`.
    """
    _validate_index_output(directory, overwrite=overwrite)
    with lock_output(directory), stage_output(directory) as staging:
        staging.mkdir()
        state.embedder.model.save(staging / _MODEL_DIRECTORY)
        config = {
            "format": "spellvec-index",
            "format_version": FORMAT_VERSION,
            "exhaustive": state.exhaustive,
            "uses_prompts": state.embedder.uses_prompts,
            "literal_words": state.embedder.literal_words,
            "columns": state.schema.column_weights,
            "id_column": state.schema.id_column,
            "has_ids": state.ids is not None,
            "shards": len(state.shards),
        }
        (staging / _CONFIG_FILE).write_text(json.dumps(config, indent=1) + "\n", "utf-8")
        for name, values in ((_TEXTS_FILE, state.texts), (_IDS_FILE, state.ids)):
            if values is not None:
                content = json.dumps(values, separators=(",", ":"))
                (staging / name).write_text(content + "\n", "utf-8")
        arrays: Arrays = {}
        for index, shard in enumerate(state.shards):
            arrays |= {f"codes.{index}": shard.codes, f"scales.{index}": shard.scales}
        save_arrays(arrays, staging / _VECTORS_FILE)
        checksums.write_checksums(staging)
        _validate_index_output(directory, overwrite=overwrite)  # another save may have come first


def _validate_index_output(directory: Path, *, overwrite: bool) -> None:
    """Raise SpellvecError unless an index can be saved to `directory` without losing other files.

    `directory` must be absent or empty or, with `overwrite`, contain only an index.
    """
    if directory.is_dir() and checksums.list_model_files(directory):
        if not (directory / _CONFIG_FILE).is_file():
            raise SpellvecError(
                f"{directory} exists and is not an index, so even `overwrite=True` does not "
                "replace it. Choose another path."
            )
        if not overwrite:
            raise SpellvecError(
                f"{directory} already holds an index. Change the path, or pass `overwrite=True`."
            )
    validate_output_directory(directory, overwrite=True)


def read_index(directory: Path, device: str) -> IndexState:
    """Read and validate the index saved in `directory`, and load its model on `device`.

    Raise SpellvecError if it is not an index, is corrupt, or has a newer format version.
    """
    if not (directory / _CONFIG_FILE).is_file():
        raise SpellvecError(
            f"{directory} is not an index: it has no {_CONFIG_FILE}. Pass a path from Index.save."
        )
    with translate_load_errors(directory):
        config = json.loads((directory / _CONFIG_FILE).read_bytes())
        if config["format_version"] > FORMAT_VERSION:
            raise SpellvecError(
                f"{directory} has index format version {config['format_version']}; "
                f"expected at most {FORMAT_VERSION}. Upgrade spellvec."
            )
        if config["format_version"] == 1:
            config |= _FORMAT_1_DEFAULTS
        checksums.verify_checksums(directory)
        model = load(directory / _MODEL_DIRECTORY, device=device)
        texts = json.loads((directory / _TEXTS_FILE).read_bytes())
        if not isinstance(texts, list) or set(map(type, texts)) - {str}:
            raise ValueError(f"{_TEXTS_FILE} is not a list of texts")
        ids = json.loads((directory / _IDS_FILE).read_bytes()) if config["has_ids"] else None
        if ids is not None and len(ids) != len(texts):
            raise ValueError(f"{_IDS_FILE} does not have one id for each text")
        arrays = map_arrays(directory / _VECTORS_FILE)
        shards = [
            Int8TextVectors(arrays[f"codes.{index}"], arrays[f"scales.{index}"])
            for index in range(config["shards"])
        ]
        row_count = len(TextCatalog().filter_new_texts(texts))
        if sum(map(len, shards)) != row_count or not all(_is_valid_shard(s, model) for s in shards):
            raise ValueError(f"{_VECTORS_FILE} does not fit the texts and the model")
        schema = RecordSchema(parse_columns(config["columns"] or None), config["id_column"])
        embedder = SearchEmbedder(
            model, uses_prompts=bool(config["uses_prompts"]), literal_words=config["literal_words"]
        )
        return IndexState(texts, ids, shards, schema, embedder, bool(config["exhaustive"]))


def _is_valid_shard(shard: Int8TextVectors, model: WordVectors) -> bool:
    """Return whether `shard` has rows, with int8 (rows, `model.dim`) codes and float32 scales."""
    codes, scales = shard.codes, shard.scales
    layout: tuple[object, ...] = (codes.dtype, codes.shape, scales.dtype, scales.ndim)
    return len(shard) > 0 and layout == (np.int8, (len(shard), model.dim), np.float32, 1)

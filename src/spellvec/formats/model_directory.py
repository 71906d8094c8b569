"""Reader and writer for spellvec's own model directory, which docs/formats.md specifies."""

import contextlib
import dataclasses
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from spellvec.core import registry
from spellvec.errors import SpellvecError
from spellvec.formats.load_request import LoadRequest
from spellvec.io import checksums, onnx_validation
from spellvec.io.atomic_write import lock_output, stage_output, validate_writable
from spellvec.io.checksums import CHECKSUMS_FILE
from spellvec.io.tensor_files import map_arrays, save_arrays
from spellvec.models.model_state import ModelFiles
from spellvec.models.provenance import Provenance
from spellvec.models.word_vectors import Vocabulary, WordVectors
from spellvec.text.tokenizer import Tokenizer

FORMAT_VERSION = 4
CONFIG_FILE = "config.json"
WORDS_FILE = "words.json"
WEIGHTS_FILE = "weights.safetensors"
TRAINING_STATE_FILE = "training-state.safetensors"
BASE_DIRECTORY = "base"
_VERSION_1_FILES = [CONFIG_FILE, WORDS_FILE, WEIGHTS_FILE, TRAINING_STATE_FILE, "encoder.onnx"]
"""Format version 1 has no checksums file that lists its files."""


def validate_output_directory(directory: Path, *, overwrite: bool) -> None:
    """Raise `SpellvecError` if saving to `directory` would fail, or delete anything but a model."""
    if directory.exists():
        if not directory.is_dir():
            raise SpellvecError(f"{directory} is a file. Give the name of a new directory.")
        if directory.samefile(Path.cwd()) or directory.resolve().is_mount():
            raise SpellvecError(
                f"{directory} is the current directory or a mount point, which saving would "
                "replace. Give a new directory inside it."
            )
        if file_names := checksums.list_model_files(directory):
            _validate_replaceable(directory, file_names, overwrite=overwrite)
    validate_writable(directory)


def _validate_replaceable(directory: Path, file_names: list[str], *, overwrite: bool) -> None:
    """Require `overwrite`, and that all `file_names` in `directory` belong to a saved model."""
    if (model_files := _list_saved_files(directory)) is None:
        raise SpellvecError(
            f"{directory} exists and is not a model directory, so even `overwrite=True` does not "
            "replace it. Choose another name."
        )
    if not overwrite:
        raise SpellvecError(
            f"{directory} already holds a model. Choose another name, or pass `overwrite=True`."
        )
    if others := [name for name in file_names if name not in (*model_files, CHECKSUMS_FILE)]:
        raise SpellvecError(
            f"{directory} also holds {others[0]}, which `overwrite=True` would delete. Move it, "
            "or choose another name."
        )


def _list_saved_files(directory: Path) -> list[str] | None:
    """Return the file names of the model in `directory`, or None if it contains no model."""
    with contextlib.suppress(OSError, ValueError):
        return list(checksums.read_checksums(directory / CHECKSUMS_FILE))
    with contextlib.suppress(OSError, ValueError):
        if read_config(directory).get("format") == "spellvec":
            return _VERSION_1_FILES
    return None


def write(model: WordVectors, directory: Path, *, overwrite: bool) -> None:
    """Save `model` atomically: write it to a staging directory, and rename that to `directory`."""
    validate_output_directory(directory, overwrite=overwrite)
    with lock_output(directory), stage_output(directory) as staging_directory:
        _write_files(model, staging_directory)
        # Another process may have saved to `directory` since the first validation.
        validate_output_directory(directory, overwrite=overwrite)


def _write_files(model: WordVectors, directory: Path) -> None:
    """Create `directory` with the files of `model`, and those of its base model below it."""
    directory.mkdir()
    state = model.to_state()
    if state.write_files:
        state.write_files(directory)
    for name, content in state.files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
    config = {"dim": model.dim} | state.config  # a model's own "dim" entry takes precedence
    config |= {
        "format": "spellvec",
        "format_version": FORMAT_VERSION,
        "kind": model.kind,
        "tokenizer": model.tokenizer and model.tokenizer.to_dict(),
        **model.provenance.recorded(),
    }
    (directory / CONFIG_FILE).write_text(json.dumps(config, indent=1) + "\n", "utf-8")
    words_json = json.dumps(model.words, separators=(",", ":"))
    (directory / WORDS_FILE).write_text(words_json + "\n", "utf-8")
    weights = dict(state.weights)
    if (counts := model.counts) is not None:
        weights["counts"] = counts.astype(np.int32 if counts.max() < 2**31 else np.int64)
    save_arrays(weights, directory / WEIGHTS_FILE)
    if model.training_state:
        save_arrays(model.training_state, directory / TRAINING_STATE_FILE)
    if state.base is not None:
        _write_files(state.base, directory / BASE_DIRECTORY)
    for path in directory.rglob("*.safetensors"):
        shutil.copymode(directory / CONFIG_FILE, path)  # safetensors ignores the umask
    checksums.write_checksums(directory)


def sniff(request: LoadRequest) -> bool:
    """Return whether spellvec was the last to save the directory.

    When transformers saves such a directory again, it keeps spellvec's config entries but drops
    the checksums.
    """
    if not (request.path / CONFIG_FILE).is_file():
        return False
    config = read_config(request.path)
    is_native = config.get("format") == "spellvec" and "model_type" not in config
    return is_native or (request.path / CHECKSUMS_FILE).exists()


def read(request: LoadRequest) -> WordVectors:
    """Validate the format version and the checksums, and load the model."""
    directory, version = request.path, read_config(request.path)["format_version"]
    if version > FORMAT_VERSION:
        raise SpellvecError(
            f"{directory} has format version {version}, and this spellvec reads up to "
            f"{FORMAT_VERSION}. Upgrade spellvec."
        )
    if version != 1 or (directory / CHECKSUMS_FILE).exists():  # version 1 has no checksums
        checksums.verify_checksums(directory)
    return _build_model(request)


def read_config(directory: Path) -> dict[str, Any]:
    """Parse the config.json in `directory`. Raise `ValueError` unless it is a JSON object."""
    try:
        return dict(json.loads((directory / CONFIG_FILE).read_bytes()))
    except ValueError, TypeError:
        raise ValueError(f"{CONFIG_FILE} is not a JSON object") from None


def _build_model(request: LoadRequest) -> WordVectors:
    """Build the model in a verified directory, and any base model, to which no limit applies."""
    directory, limit, config = request.path, request.limit, read_config(request.path)
    if config["kind"] not in registry.KINDS:
        raise SpellvecError(
            f"{directory} is a model of the kind {config['kind']!r}, which this spellvec does not "
            "support. Upgrade spellvec."
        )
    for graph_path in directory.glob("*.[oO][nN][nN][xX]"):
        if not checksums.is_system_metadata(graph_path.name):
            onnx_validation.validate_self_contained(graph_path)
    weights = map_arrays(directory / WEIGHTS_FILE)
    vocabulary = Vocabulary(
        words=json.loads((directory / WORDS_FILE).read_bytes())[:limit],
        counts=weights.pop("counts")[:limit].astype(np.int64) if "counts" in weights else None,
        tokenizer=config["tokenizer"] and Tokenizer.from_config(config["tokenizer"]),
    )
    base_request = dataclasses.replace(request, path=directory / BASE_DIRECTORY, limit=None)
    base = _build_model(base_request) if (base_request.path / CONFIG_FILE).exists() else None
    files = ModelFiles(config, weights, base, directory, request.threads, request.device)
    model: WordVectors = registry.get_model_class(config["kind"]).from_state(vocabulary, files)
    model.provenance, model.threads = Provenance.from_dict(config), request.threads
    if limit is None and (directory / TRAINING_STATE_FILE).exists():
        model.training_state = map_arrays(directory / TRAINING_STATE_FILE)
    return model

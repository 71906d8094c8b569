"""The serializable state of a model, as it is written to and read from a model directory."""

import dataclasses
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import xxhash

from spellvec.core.arrays import Arrays, iter_hash_bytes

_UNHASHED_CONFIG_KEYS = ("transformers_version", "_name_or_path")


@dataclasses.dataclass(frozen=True)
class ModelState:
    """The data to save that is specific to one kind of model. `WordVectors.to_state` returns it."""

    config: dict[str, Any] = dataclasses.field(default_factory=dict)
    weights: Arrays = dataclasses.field(default_factory=dict)
    base: Any = None
    """The `WordVectors` that this model wraps, if any."""
    files: dict[str, bytes] = dataclasses.field(default_factory=dict)
    """The contents of additional files, by relative path."""
    write_files: Callable[[Path], object] | None = None
    """A callback that gets the output directory, for a library that can only save to one."""
    get_written_weights: Callable[[], Arrays] = dict
    """A callback that returns the weights that `write_files` saves, for `compute_digest`."""

    def compute_digest(self, metadata: list[Any]) -> str:
        """Return the hexadecimal XXH3 hash of this state and of JSON-serializable `metadata`."""
        config = {k: value for k, value in self.config.items() if k not in _UNHASHED_CONFIG_KEYS}
        base = self.base and self.base.fingerprint
        digest = xxhash.xxh3_64(json.dumps([metadata, config, base], sort_keys=True).encode())
        for chunk in iter_hash_bytes(self.weights | self.get_written_weights()):
            digest.update(chunk)
        for _, content in sorted(self.files.items()):
            digest.update(content)
        return digest.hexdigest()


@dataclasses.dataclass(frozen=True)
class ModelFiles:
    """A loaded model directory and the runtime options, for `WordVectors.from_state`."""

    config: dict[str, Any]
    weights: Arrays
    base: Any
    """The loaded `WordVectors` that the model wraps, or None."""
    directory: Path
    threads: int | None
    device: str = "auto"
    """The device for a torch network: "auto", "cpu" or "cuda"."""

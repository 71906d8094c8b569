"""The checkpoints of one run: one file per stage, in a directory next to the output."""

import contextlib
import dataclasses
import json
import os
import shutil
from pathlib import Path
from typing import Any

import safetensors.numpy

from spellvec.core.arrays import Arrays
from spellvec.errors import SpellvecError
from spellvec.io.atomic_write import copy_permissions, flush_to_disk
from spellvec.io.checksums import hash_arrays
from spellvec.io.tensor_files import save_arrays
from spellvec.training.distributed import ProcessGroup

_FILE_SUFFIX = ".safetensors"
_DIRECTORY_SUFFIX = ".checkpoints"
_TEMPORARY_DIRECTORY = ".spellvec-partial"


def get_checkpoint_directory(output: Path) -> Path:
    """Return `<output>.checkpoints`, with symbolic links in `output` resolved."""
    output = output.resolve()
    return output.with_name(output.name + _DIRECTORY_SUFFIX)


def has_checkpoints(directory: Path) -> bool:
    """Return whether `directory` holds a checkpoint, which marks an unfinished run."""
    return any(map(_is_checkpoint, directory.glob(f"*{_FILE_SUFFIX}")))


def _is_checkpoint(path: Path) -> bool:
    """Return whether a run wrote `path`; false for a user's file, even a renamed checkpoint."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
    except safetensors.SafetensorError, OSError:
        return False
    has_keys = metadata.keys() >= {"step", "identity", "checksum"}
    return has_keys and metadata.get("stage", path.stem) == path.stem


@dataclasses.dataclass
class Checkpoints:
    """Saves and loads the states of a run's stages. Only the main process accesses the disk."""

    directory: Path
    identity: dict[str, Any]
    """Everything that the result depends on, such as the settings and the data's hashes."""
    world: ProcessGroup
    interval_seconds: float

    def save(self, stage: str, step: int, state: Arrays) -> None:
        """Atomically replace the checkpoint of `stage` by `state`, to be resumed at `step`."""
        if not self.world.is_main:
            return
        output = self.directory.with_name(self.directory.name.removesuffix(_DIRECTORY_SUFFIX))
        if output.is_dir() and not self.directory.exists():  # keep them as private as the model
            self.directory.mkdir(mode=0o700)
            copy_permissions(output, self.directory)
        temporary_path = self.directory / _TEMPORARY_DIRECTORY / f"{stage}{_FILE_SUFFIX}"
        temporary_path.parent.mkdir(parents=True, exist_ok=True)
        metadata = {"stage": stage, "step": str(step), "identity": json.dumps(self.identity)}
        try:
            save_arrays(state, temporary_path, metadata | {"checksum": hash_arrays(state)})
            flush_to_disk(temporary_path)
            os.replace(temporary_path, self.directory / temporary_path.name)
        finally:
            shutil.rmtree(temporary_path.parent, ignore_errors=True)

    def load(self, stage: str) -> tuple[int, Arrays] | None:
        """Return the next step and the state of `stage` in every process, or None if unsaved."""
        path = self.directory / f"{stage}{_FILE_SUFFIX}"
        should_read = self.world.is_main and path.exists()
        return self.world.broadcast(self._read_file(path) if should_read else None)

    def clear(self) -> None:
        """Delete the checkpoints, and their directory unless it holds other files or is a link."""
        if not self.world.is_main:
            return
        shutil.rmtree(self.directory / _TEMPORARY_DIRECTORY, ignore_errors=True)
        for path in filter(_is_checkpoint, self.directory.glob(f"*{_FILE_SUFFIX}")):
            path.unlink()
        with contextlib.suppress(OSError):
            self.directory.rmdir()

    def _read_file(self, path: Path) -> tuple[int, Arrays]:
        """Return the next step and the state in `path`, if its checksum and identity match."""
        try:
            with safetensors.safe_open(path, "numpy") as file:
                metadata = file.metadata()
            identity, state = json.loads(metadata["identity"]), safetensors.numpy.load_file(path)
            if metadata["checksum"] != hash_arrays(state):
                raise ValueError
        except safetensors.SafetensorError, ValueError, LookupError, TypeError:
            raise SpellvecError(
                f"{path} is damaged or is not a checkpoint. Move or delete it to train that stage "
                "again."
            ) from None
        changes = [
            f"{name} was {identity.get(name)!r:.20} and is now {value!r:.20}"
            for name, value in self.identity.items()
            if identity.get(name) != value
        ]
        if changes:
            raise SpellvecError(
                f"Cannot resume from {self.directory}: {'; '.join(changes)}. Revert the change, or "
                "restart with `overwrite=True` instead of `resume=True`."
            )
        return int(metadata["step"]), state

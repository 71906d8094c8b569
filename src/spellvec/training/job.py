"""The setup and teardown of a run: output directory, device, processes, checkpoints and saving."""

import contextlib
import dataclasses
import importlib.metadata
import os
import platform
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from spellvec.core import registry
from spellvec.core.settings.base_settings import RuntimeOptions
from spellvec.core.system import get_core_count
from spellvec.errors import SpellvecError
from spellvec.formats.loading import load
from spellvec.formats.model_directory import read_config, validate_output_directory
from spellvec.io.atomic_write import lock_output
from spellvec.models.provenance import Provenance
from spellvec.models.word_vectors import WordVectors
from spellvec.networks import devices
from spellvec.training.checkpoints import Checkpoints, get_checkpoint_directory, has_checkpoints
from spellvec.training.distributed import ProcessGroup
from spellvec.training.loop import Run
from spellvec.training.progress import Progress

OutputPath = str | os.PathLike[str] | None
_PACKAGES = "spellvec", "numpy", "numba", "torch", "onnx", "onnxruntime", "regex", "transformers"
_OVERWROTE_SOURCE_KEY = "replaced its source"
_SOURCE_MODEL_KEYS = ("starting model", "targets")
"""The keys of `Provenance.corpus` that identify the models that a run has read."""


@dataclasses.dataclass(frozen=True)
class Job:
    """A `Run`, with the directory in which its model will be saved."""

    run: Run
    output_directory: Path | None
    runtime_options: RuntimeOptions

    def train_and_save(
        self, record: Provenance, build: Callable[[], WordVectors], sources: Sequence[WordVectors]
    ) -> WordVectors:
        """Build the model with checkpoints enabled, attach its provenance, and save it.

        With `resume`, a model that an identical run has already saved is returned instead.

        Args:
            record: everything that the model depends on.
            build: trains and returns the model.
            sources: the models that the run reads; the output may overwrite one of them.
        """
        run, directory, options = self.run, self.output_directory, self.runtime_options
        world, versions = run.world, _get_package_versions()
        record = dataclasses.replace(record, settings=record.settings | {"device": run.device})
        if directory:
            identity = {"method": record.method, "the number of processes": world.size}
            data = {f"the data's {name}": value for name, value in record.corpus.items()}
            identity |= record.settings | data | {"spellvec": versions.get("spellvec")}
            path = get_checkpoint_directory(directory)
            run.checkpoints = Checkpoints(path, identity, world, options.checkpoint_seconds)
            saved = world.broadcast(_read_provenance(directory) if world.is_main else None)
            overwrites_source = world.broadcast(any(m.provenance == saved for m in sources))
            is_same = saved is not None and _is_same_run(saved, record, overwrites_source)
            # A run that was killed just after its save has nothing left to resume.
            if world.broadcast(options.resume and is_same):
                run.checkpoints.clear()
                run.progress.log_message(f"{directory} already holds this run's model")
                return self._load_saved_model(directory, saved)
            if world.is_main:
                validate_output_directory(directory, overwrite=options.overwrite)
            if not options.resume:
                run.checkpoints.clear()
            if overwrites_source:
                corpus = record.corpus | {_OVERWROTE_SOURCE_KEY: True}
                record = dataclasses.replace(record, corpus=corpus)
        model = build()
        if directory:
            run.signals.start()
        model.provenance = dataclasses.replace(record, versions=versions, report=run.report)
        if directory and run.checkpoints and world.is_main:
            model.save(directory, overwrite=options.overwrite)
            run.checkpoints.clear()
            run.progress.log_message(f"saved {directory}")
        run.signals.stop()
        if run.signals.pending_signal:
            raise KeyboardInterrupt(f"Stopped after training. The model is saved in {directory}.")
        return model

    def _load_saved_model(self, directory: Path, saved: Provenance | None) -> WordVectors:
        """Load the model whose provenance is `saved`; a host without it gets the main process's."""
        world, threads = self.run.world, self.run.threads
        is_local = _read_provenance(directory) == saved
        if not all(world.all_gather(is_local)):
            model = load(directory, threads=threads, device="cpu") if world.is_main else None
            if (model := world.broadcast(model)) is not None and not is_local:
                return model
        return load(directory, threads=threads, device=self.run.device)


def _read_provenance(directory: Path) -> Provenance | None:
    """Return the provenance of the model in `directory`, or None if no run has saved one there."""
    try:
        return Provenance.from_dict(read_config(directory))
    except OSError, ValueError, KeyError:
        return None


def _is_same_run(saved: Provenance, record: Provenance, overwrites_source: bool) -> bool:
    """Return whether `saved` has the method, the settings and the data of `record`.

    A run that has overwritten its source model reads its own result when it is repeated, so the
    identity of the source is then not compared.
    """
    ignored = {_OVERWROTE_SOURCE_KEY}
    if overwrites_source and _OVERWROTE_SOURCE_KEY in saved.corpus:
        ignored.update(_SOURCE_MODEL_KEYS)
    keys = {*saved.corpus, *record.corpus} - ignored
    has_same_data = all(saved.corpus.get(key) == record.corpus.get(key) for key in keys)
    return has_same_data and (saved.method, saved.settings) == (record.method, record.settings)


@contextlib.contextmanager
def start_job(
    output: OutputPath, options: RuntimeOptions, *, prefers_gpu: bool = True
) -> Iterator[Job]:
    """Choose the device, lock `output` and join the process group, before any data is read.

    Without `prefers_gpu`, the device "auto" is the CPU.
    """
    if options.device == "auto" and not prefers_gpu:
        options = dataclasses.replace(options, device="cpu")
    directory = None if output is None else Path(output).expanduser()
    if directory is None and options.resume:
        raise SpellvecError("`resume=True` requires `output`, to read OUTPUT.checkpoints.")
    # On Linux, huge pages avoid the page faults of torch's large, short-lived arrays.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    world = ProcessGroup.from_environment()
    with contextlib.ExitStack() as stack:
        stack.enter_context(registry.translate_import_errors())
        devices.validate_gpu_count(options.device, world.local_size)
        device = devices.resolve_device(options.device, world.local_rank)
        if directory and world.is_main:
            can_replace = options.overwrite or options.resume
            validate_output_directory(directory, overwrite=can_replace)
            stack.enter_context(lock_output(directory))
            if not can_replace and has_checkpoints(path := get_checkpoint_directory(directory)):
                raise SpellvecError(
                    f"{path} holds an unfinished run. Pass `resume=True` to continue it, or "
                    "`overwrite=True` to restart."
                )
        stack.enter_context(world.initialize(device))
        stack.enter_context(devices.translate_memory_errors())
        max_threads = options.threads or max(get_core_count() // world.local_size, 1)
        threads = stack.enter_context(devices.limit_threads(max_threads))
        run = Run(device, threads, Progress(quiet=options.quiet or not world.is_main), world)
        stack.callback(run.signals.stop)
        yield Job(run, directory, options)


def _get_package_versions() -> dict[str, Any]:
    """Return the versions of Python and of the installed packages that affect a model."""
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        for distribution in importlib.metadata.distributions(name=package):
            versions.setdefault(package, distribution.version)
    return versions

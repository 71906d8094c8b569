"""Atomic replacement of a file or directory, with locking and preserved permissions."""

import contextlib
import ctypes
import errno
import functools
import operator
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from spellvec.errors import SpellvecError
from spellvec.io.signals import defer_signals, unwind_on_termination

_AT_FDCWD = -100
_RENAME_EXCHANGE = 2
_DISK_FULL_ERRNOS = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


def validate_writable(path: Path) -> None:
    """Raise unless an entry can be created in the nearest existing ancestor of `path`."""
    ancestor = next(parent for parent in path.resolve().parents if parent.exists())
    try:
        with defer_signals(), translate_disk_full(path):
            tempfile.TemporaryDirectory(dir=ancestor).cleanup()
    except OSError as error:
        raise SpellvecError(
            f"Cannot write {path}: {ancestor}: {error.strerror}. Choose another output path."
        ) from None


def validate_output_file(path: Path, *, overwrite: bool) -> None:
    """Raise unless `path` is writable, and is either new or a regular file to `overwrite`."""
    if path.exists() and not path.is_file():
        raise SpellvecError(f"{path} is a directory or a device. Give the path of a regular file.")
    if path.exists() and not overwrite:
        raise SpellvecError(f"{path} exists. Choose another name, or pass `overwrite=True`.")
    validate_writable(path)


@contextlib.contextmanager
def translate_disk_full(path: Path) -> Iterator[None]:
    """Report a full disk, quota or file size limit as an error that names `path`."""
    try:
        yield
    except OSError as error:
        if error.errno not in _DISK_FULL_ERRNOS:
            raise
        raise SpellvecError(
            f"Cannot write {path}: {error.strerror}. Free some disk space, or choose an output on "
            "another disk."
        ) from None


@contextlib.contextmanager
def lock_output(path: Path) -> Iterator[None]:
    """Hold an exclusive, reentrant lock on `path`; raise if another process holds it.

    The lock file is removed when the block ends, also by SIGTERM or SIGHUP. The operating system
    releases the lock of a killed process.
    """
    import filelock

    path = path.resolve()
    lock_path = path.with_name(f".{path.name}.lock")
    lock = filelock.FileLock(lock_path, is_singleton=True)

    def release_lock() -> None:
        with defer_signals():
            if lock.lock_counter == 1:
                with contextlib.suppress(OSError):
                    lock_path.unlink()
            lock.release()

    with unwind_on_termination(), contextlib.ExitStack() as cleanup:
        with defer_signals(), translate_disk_full(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(blocking=False)
            except filelock.Timeout:
                raise SpellvecError(
                    f"Another run is writing {path}. Wait for it to end, or choose another name."
                ) from None
            cleanup.callback(release_lock)
        yield


@contextlib.contextmanager
def stage_output(path: Path) -> Iterator[Path]:
    """Yield a temporary path that atomically replaces `path` if the block succeeds.

    The block creates a file or a directory there. The caller must hold `lock_output(path)`.
    """
    target = path.resolve()
    staging = target.with_name(f".{target.name}.saving")
    staged, backup = staging / "new" / target.name, staging / "old"

    def remove_staging() -> None:
        with defer_signals():
            if backup.exists() and not target.exists():
                backup.rename(target)
            shutil.rmtree(staging, ignore_errors=True)

    remove_staging()  # recover from a save that was killed
    try:
        with translate_disk_full(path):
            staging.mkdir(mode=0o700)  # the replacement of a private model is never readable
            staged.parent.mkdir()
            yield staged
            flush_to_disk(staged)
            if target.exists():
                _inherit_permissions(target, staged)
            if not target.is_dir():
                os.replace(staged, target)
            elif not _swap_directories(staged, target):
                target.rename(backup)
                staged.rename(target)
    finally:
        remove_staging()


def _inherit_permissions(original: Path, replacement: Path) -> None:
    """Give each path under `replacement` the permissions of its counterpart under `original`.

    A file without a counterpart loses the group and other bits that any original file lacks.
    """
    modes = [path.stat().st_mode for path in original.rglob("*") if path.is_file()]
    denied_bits = functools.reduce(operator.or_, (~mode & 0o077 for mode in modes), 0)
    for path in [*replacement.rglob("*"), replacement]:
        if (counterpart := original / path.relative_to(replacement)).exists():
            copy_permissions(counterpart, path)
        elif path.is_file():
            path.chmod(path.stat().st_mode & ~denied_bits)


def copy_permissions(source: Path, target: Path) -> None:
    """Copy the mode and ACLs of `source` to `target`, and its group and owner where permitted.

    If the group cannot be copied, `target` gets no group permissions.
    """
    source_stat = source.stat()
    if sys.platform != "win32":
        for uid, gid in ((-1, source_stat.st_gid), (source_stat.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(target, uid, gid)
    with contextlib.suppress(PermissionError):  # a file system without modes
        shutil.copystat(source, target)
        os.utime(target)
        if target.stat().st_gid != source_stat.st_gid:
            target.chmod(source_stat.st_mode & ~stat.S_IRWXG)


def flush_to_disk(path: Path) -> None:
    """Fsync the file `path`, or each file under it, so that the data is durable before a rename."""
    for file_path in filter(Path.is_file, [path, *path.rglob("*")]):
        with file_path.open("r+b") as file:
            os.fsync(file.fileno())


def _swap_directories(first: Path, second: Path) -> bool:
    """Exchange two directories atomically with Linux's `renameat2`; return whether it succeeded."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    arguments = _AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE
    return rename is not None and not rename(*arguments)


@contextlib.contextmanager
def open_output_file(path: Path, *, overwrite: bool) -> Iterator[BinaryIO]:
    """Open `path` for an atomic binary write, compressed if it ends in .gz, .bz2, .xz or .zst."""
    import xopen

    validate_output_file(path, overwrite=overwrite)
    with lock_output(path), stage_output(path) as staged:
        file = xopen.xopen(staged, "wb", threads=0)
        try:
            with file:
                yield file
        finally:
            # After a failed write, GzipFile's buffer would print a traceback when finalized.
            with contextlib.suppress(AttributeError, OSError, ValueError):
                file._buffer.close()  # type: ignore[attr-defined]

"""The checksum manifest of a saved directory. It detects corruption, not tampering."""

import json
import mmap
import re
from pathlib import Path

import xxhash

from spellvec.core.arrays import Arrays, iter_hash_bytes

CHECKSUMS_FILE = "checksums.json"
_SYSTEM_METADATA = re.compile(
    r"""(?ix) (?:^|/) (?:
        \._[^/]* | \.DS_Store | __MACOSX | \.AppleDouble | \.localized | Icon\r   # macOS
      | (?:eh)?thumbs\.db | desktop\.ini | [^/]*[:\uf03a]Zone\.Identifier         # Windows
      | \.directory | @eaDir                                                     # KDE, Synology
    ) (?:/|\Z)"""
)


def is_system_metadata(relative_path: str) -> bool:
    """Return whether an operating system or file manager, not a user, creates this file."""
    return _SYSTEM_METADATA.search(relative_path) is not None


def list_model_files(directory: Path) -> list[str]:
    """Return the sorted relative paths of the files under `directory`, except system metadata."""
    names = (p.relative_to(directory).as_posix() for p in directory.rglob("*") if p.is_file())
    return sorted(name for name in names if not is_system_metadata(name))


def write_checksums(directory: Path) -> None:
    """Write the manifest of the files under `directory` into it."""
    checksums = {name: _hash_file(directory / name) for name in list_model_files(directory)}
    (directory / CHECKSUMS_FILE).write_bytes(_serialize_checksums(checksums))


def read_checksums(path: Path) -> dict[str, str]:
    """Read the manifest at `path` as {relative path: checksum}; raise ValueError if invalid."""
    content = _read_json_bytes(path)
    try:
        entries: dict[str, str] = json.loads(content)["files"]
    except ValueError, LookupError, TypeError:
        entries = {}
    if content != _serialize_checksums(entries):
        raise ValueError(f"{CHECKSUMS_FILE} does not match its own checksum")
    if any(Path(name).anchor or ".." in Path(name).parts for name in entries):
        raise ValueError(f"{CHECKSUMS_FILE} names a file outside the directory")
    return {name: checksum for name, checksum in entries.items() if not is_system_metadata(name)}


def verify_checksums(directory: Path) -> None:
    """Raise ValueError if a file in the manifest of `directory` is missing or modified."""
    for name, expected in read_checksums(directory / CHECKSUMS_FILE).items():
        if not (directory / name).is_file():
            raise ValueError(f"{name} is missing")
        if _hash_file(directory / name) != expected:
            raise ValueError(f"{name} does not match its checksum")


def hash_arrays(arrays: Arrays) -> str:
    """Return the XXH3 hex digest of the names, dtypes, shapes and data of `arrays`."""
    digest = xxhash.xxh3_64()
    for chunk in iter_hash_bytes(arrays):
        digest.update(chunk)
    return digest.hexdigest()


def _serialize_checksums(checksums: dict[str, str]) -> bytes:
    """Return the content of a manifest: `checksums`, and a checksum of that mapping."""
    digest = xxhash.xxh3_64_hexdigest(json.dumps(checksums).encode())
    return json.dumps({"files": checksums, "checksum": digest}, indent=1).encode() + b"\n"


def _read_json_bytes(path: Path) -> bytes:
    """Read `path` with CRLF converted to LF, because git may change a text file's line endings."""
    return path.read_bytes().replace(b"\r\n", b"\n")


def _hash_file(path: Path) -> str:
    """Return the XXH3 hex digest of the file at `path`."""
    if path.suffix == ".json" or not path.stat().st_size:  # an empty file cannot be memory-mapped
        return xxhash.xxh3_64_hexdigest(_read_json_bytes(path))
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return xxhash.xxh3_64_hexdigest(content)

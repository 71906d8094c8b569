"""Downloading of models from the Hugging Face hub."""

import re
from pathlib import Path

from spellvec.errors import SpellvecError
from spellvec.io.checksums import CHECKSUMS_FILE, read_checksums
from spellvec.io.corruption import translate_load_errors

_HUB_ID = re.compile(r"[A-Za-z0-9][\w.-]*/[A-Za-z0-9][\w.-]*", re.ASCII)
_FILE_EXTENSION = re.compile(r"(?i)\.(txt|vec|bin|gz|bz2|xz|zst|zip|safetensors|[ct]sv|floret)$")
# These patterns exclude pickles, code, and other frameworks' copies of the weights.
_ALLOWED_PATTERNS = ["*.json", "vocab.txt", "merges.txt", "*.model", "model*.safetensors"]


def is_hub_id(source: str) -> bool:
    """Return whether `source` is `owner/name`, with an optional `@revision`.

    Anything that resembles a local path is not, so that a mistyped path is never sent to the hub.
    """
    repository = source.partition("@")[0]
    is_local = Path(repository).parent.exists() or _FILE_EXTENSION.search(source)
    return bool(_HUB_ID.fullmatch(repository)) and not is_local


def download_model(source: str, revision: str | None = None) -> Path:
    """Download the model with the hub id `source`, and return its directory in the hub's cache."""
    import huggingface_hub

    from spellvec.formats.sentence_modules import read_modules

    repository, separator, inline_revision = source.partition("@")
    if separator and (not inline_revision or revision not in (None, inline_revision)):
        raise SpellvecError(f"{source} needs one revision: give it after @, or as revision.")
    revision = inline_revision or revision

    def download_files(allowed: list[str], ignored: list[str]) -> Path:
        try:
            directory = huggingface_hub.snapshot_download(
                repository, revision=revision, allow_patterns=allowed, ignore_patterns=ignored
            )
        except Exception as error:  # the errors of the hub and its HTTP client share no other base
            cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
            raise SpellvecError(
                f"{source} does not exist locally, and its download from the Hugging Face hub "
                f"failed ({cause}). Check the name, the revision and the connection; a private "
                "model needs HF_TOKEN."
            ) from None
        return Path(directory)

    directory = download_files(_ALLOWED_PATTERNS, ["*/*"])
    with translate_load_errors(repository):
        if (directory / CHECKSUMS_FILE).exists():
            return download_files([CHECKSUMS_FILE, *read_checksums(directory / CHECKSUMS_FILE)], [])
        subdirectories = [module.path for module in read_modules(directory) if module.path != "."]
    if subdirectories:
        download_files([f"{path}/{p}" for path in subdirectories for p in _ALLOWED_PATTERNS], [])
    return directory

"""Parsing of modules.json, where sentence-transformers and model2vec list a model's pipeline."""

import json
from pathlib import Path
from typing import Any, NamedTuple, get_args

from spellvec.errors import SpellvecError
from spellvec.models.word_vectors import TextRole

MODULES_FILE = "modules.json"
MODEL_SETTINGS_FILE = "config_sentence_transformers.json"


class PipelineModule(NamedTuple):
    """One entry of modules.json."""

    type: str
    """The fully qualified class name."""
    path: str
    """The module's directory relative to the model's, or "."."""

    @property
    def name(self) -> str:
        """`type`, unqualified for sentence-transformers' classes, which move between releases."""
        is_builtin = self.type.startswith("sentence_transformers.")
        return self.type.rpartition(".")[2] if is_builtin else self.type


def read_modules(directory: Path) -> list[PipelineModule]:
    """Return the pipeline of the model in `directory`, which is empty without a modules.json."""
    entries = read_optional_json(directory / MODULES_FILE)
    modules = [PipelineModule(entry["type"], Path(entry["path"]).as_posix()) for entry in entries]
    if any(Path(module.path).anchor or ".." in Path(module.path).parts for module in modules):
        raise ValueError(f"{MODULES_FILE} names a path outside the model directory")
    return modules


def read_optional_json(path: Path) -> Any:
    """Parse the JSON file at `path`, or return an empty dictionary if it does not exist."""
    return json.loads(path.read_bytes()) if path.exists() else {}


def get_role_prompts(settings: dict[str, Any]) -> dict[str, str]:
    """Return the non-empty "query" and "document" prompts from the model's `settings`.

    `encode_query` and `encode_document` use neither the default prompt nor any other name.
    """
    prompts = settings.get("prompts") or {}
    return {role: prompts[role] for role in get_args(TextRole) if prompts.get(role)}


def make_unsupported_error(directory: Path, step: str) -> SpellvecError:
    """Return the error for a model whose pipeline has a `step` that spellvec does not implement."""
    return SpellvecError(
        f"{directory} has a step that spellvec lacks ({step}), and its vectors would be wrong "
        "without it. Use sentence-transformers for it, or choose another model."
    )

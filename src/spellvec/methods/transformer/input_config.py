"""Validation of sentence_bert_config.json, the settings of a `Transformer` module."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from spellvec.formats.sentence_modules import make_unsupported_error
from spellvec.models.word_vectors import TextRole

# Settings that are applied, or that do not affect the vectors.
_ACCEPTED_SETTINGS = {
    *("max_seq_length", "do_lower_case", "query_length", "document_length"),
    *("unpad_inputs", "backend", "trust_remote_code", "cache_dir"),
}
_REQUIRED_VALUES = {
    "transformer_task": "feature-extraction",
    "module_output_name": "token_embeddings",
}
_TEXT_MODALITY = {"method": "forward", "method_output_name": "last_hidden_state"}
_LOADER_ARGUMENT_GROUPS = {
    *("model_args", "model_kwargs", "config_args", "config_kwargs"),
    *("tokenizer_args", "processor_kwargs"),
}
_IGNORED_LOADER_ARGUMENTS = {"trust_remote_code", "attn_implementation", "dtype", "torch_dtype"}
_TOKENIZER_CALL_GROUPS = "text", "common"


def validate_input_config(directory: Path, config: dict[str, Any]) -> None:
    """Raise `SpellvecError` for any setting that would change the vectors and is not applied."""
    if description := next(_iter_unsupported_settings(config), None):
        raise make_unsupported_error(directory, description)


def _iter_unsupported_settings(config: dict[str, Any]) -> Iterator[str]:
    """Yield a description of each unsupported setting in `config`."""
    for name, value in config.items():
        if name in _ACCEPTED_SETTINGS or not value:
            continue
        if name == "modality_config":
            if "message" in value:
                yield "a chat template"
            if value.get("text") != _TEXT_MODALITY:
                yield f"modality_config.text={value.get('text')!r}"
        elif name == "processing_kwargs":
            for group in _TOKENIZER_CALL_GROUPS:
                for key, argument in (value.get(group) or {}).items():
                    if not _is_supported_tokenizer_argument(key, argument):
                        yield f"{name}.{group}.{key}={argument!r}"
        elif name in _LOADER_ARGUMENT_GROUPS:
            for key in sorted(value.keys() - _IGNORED_LOADER_ARGUMENTS):
                yield f"{name}.{key}={value[key]!r}"
        elif value != _REQUIRED_VALUES.get(name):
            yield f"{name}={value!r}"


def _is_supported_tokenizer_argument(key: str, value: Any) -> bool:
    if key == "truncation":
        return value in (True, "longest_first", "only_first")
    if key == "add_special_tokens":
        return value is True
    return key in ("max_length", "padding", "pad_to_multiple_of", "return_tensors")


def get_max_length(config: dict[str, Any], role: TextRole | None) -> int | None:
    """Return the token limit for `role`, special tokens included; `None` is the tokenizer's."""
    max_length: int | None = config.get(f"{role}_length") if role else None
    for group in _TOKENIZER_CALL_GROUPS:
        arguments = (config.get("processing_kwargs") or {}).get(group) or {}
        max_length = arguments.get("max_length", max_length)
    return max_length

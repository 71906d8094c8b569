"""Export of a character encoder as one ONNX file. docs/formats.md specifies its inputs."""

import json
import warnings
from pathlib import Path

from spellvec.errors import SpellvecError
from spellvec.io.atomic_write import open_output_file
from spellvec.models.character.character_vectors import CharacterVectors
from spellvec.models.word_vectors import WordVectors

# Protobuf field numbers: ModelProto.metadata_props, and the key and the value of one entry.
_METADATA_FIELD = 14
_KEY_FIELD = 1
_VALUE_FIELD = 2


def write(model: WordVectors, path: Path, *, overwrite: bool) -> None:
    """Write the encoder's graph, with the alphabet and the tokenizer as JSON metadata."""
    if not isinstance(model, CharacterVectors):
        raise SpellvecError(
            f"Only a character encoder can be exported to ONNX, and this is a {model.kind} model. "
            "Make one from it with spellvec distill."
        )
    tokenizer = model.tokenizer and model.tokenizer.to_dict()
    metadata = {"alphabet": model.encoder.alphabet.characters, "tokenizer": tokenizer}
    with open_output_file(path, overwrite=overwrite) as file:
        file.write(model.encoder.graph)
        # Protobuf merges appended fields, so this works without the onnx package.
        for key, value in metadata.items():
            entry = _encode_field(_KEY_FIELD, key.encode())
            entry += _encode_field(_VALUE_FIELD, json.dumps(value).encode())
            file.write(_encode_field(_METADATA_FIELD, entry))
    if not model.is_pure_encoder:
        warnings.warn(
            "The ONNX file holds the encoder alone, so its vectors for known words and "
            "misspellings are less accurate. For exact known-word vectors, export word2vec-text.",
            stacklevel=2,
        )


def _encode_field(field_number: int, content: bytes) -> bytes:
    """Encode a length-delimited protobuf field: its tag, its length as a varint, and `content`."""
    prefix, length = bytearray([field_number << 3 | 2]), len(content)
    while length >= 0x80:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*prefix, length]) + content

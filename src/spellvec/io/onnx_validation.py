"""Rejection of ONNX files with external data, by a protobuf scan that needs no `onnx` package."""

import mmap
from pathlib import Path

from spellvec.errors import SpellvecError

# From onnx.proto: message type -> field number -> type, for the fields that can contain a tensor.
_NESTED_MESSAGES = {
    "model": {7: "graph", 20: "training", 25: "function"},
    "training": {1: "graph", 2: "graph"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {13: "external data"},
}
_WIRE_VARINT = 0
_WIRE_LENGTH_DELIMITED = 2
_FIXED_WIRE_BYTES = {1: 8, 5: 4}


def validate_self_contained(path: Path) -> None:
    """Raise if a tensor of the ONNX file at `path` refers to external data.

    ONNX Runtime would read any file that a tensor names, and expose its bytes as vectors.
    """
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if _has_external_data(data, "model", 0, len(data)):
            raise SpellvecError(
                f"{path} names external data, so running it would read other local files. spellvec "
                "never writes such a model: download it again from a trusted source."
            )


def _has_external_data(data: mmap.mmap, message_type: str, offset: int, end: int) -> bool:
    """Return whether the protobuf message in `data[offset:end]` has a tensor with external data."""
    if message_type == "external data":
        return True
    if message_type == "node" and data.find(b"location", offset, end) < 0:
        return False  # external data requires that key, and parsing every node would be slow
    while offset < end:
        tag, offset = _read_varint(data, offset)
        wire_type, nested_type = tag & 7, _NESTED_MESSAGES[message_type].get(tag >> 3)
        if tag >> 32 or wire_type not in (_WIRE_VARINT, _WIRE_LENGTH_DELIMITED, *_FIXED_WIRE_BYTES):
            raise ValueError("its ONNX file is malformed")
        if wire_type in _FIXED_WIRE_BYTES:
            offset += _FIXED_WIRE_BYTES[wire_type]
            continue
        value, offset = _read_varint(data, offset)
        if wire_type == _WIRE_LENGTH_DELIMITED:
            if nested_type and _has_external_data(data, nested_type, offset, offset + value):
                return True
            offset += value
    if offset != end:
        raise ValueError("its ONNX file is truncated")
    return False


def _read_varint(data: mmap.mmap, offset: int) -> tuple[int, int]:
    """Decode the protobuf varint at `offset` in `data`; return its value and the next offset."""
    value = shift = 0
    while (byte := data[offset]) > 0x7F and shift < 64:
        value |= (byte & 0x7F) << shift
        offset, shift = offset + 1, shift + 7
    return value | byte << shift, offset + 1

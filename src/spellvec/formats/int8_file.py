"""The int8 format: quantized vectors with their counts and tokenizer, in one safetensors file."""

import json
import re
from pathlib import Path

import numpy as np

from spellvec.core.arrays import Arrays, quantize_preserving_norms
from spellvec.errors import SpellvecError
from spellvec.formats.load_request import LoadRequest
from spellvec.formats.vector_rows import validate_has_words, warn_if_unseen_words_lost
from spellvec.io.atomic_write import lock_output, stage_output, validate_output_file
from spellvec.io.checksums import hash_arrays
from spellvec.io.corruption import translate_load_errors
from spellvec.io.tensor_files import map_arrays, save_arrays
from spellvec.models.provenance import Provenance
from spellvec.models.table_vectors import TableVectors
from spellvec.models.word_vectors import Vocabulary, WordVectors
from spellvec.text.tokenizer import Tokenizer

_METADATA = {"format": "spellvec-int8-1"}
_SIGNATURE = re.compile(rb'(?s).{8}\{"__metadata__":\{"format":"spellvec-int8-1"')


def sniff(request: LoadRequest) -> bool:
    """Return whether the safetensors header starts with this format's metadata."""
    return bool(_SIGNATURE.match(request.head))


def write(model: WordVectors, path: Path, *, overwrite: bool) -> None:
    """Write the known words' vectors as int8 codes, with one scale for each word."""
    if path.suffix in (".gz", ".bz2", ".xz", ".zst"):
        raise SpellvecError(f"An int8 file cannot be compressed. Remove {path.suffix} from {path}.")
    validate_output_file(path, overwrite=overwrite)
    validate_has_words(model)
    warn_if_unseen_words_lost(model)
    codes, scales = quantize_preserving_norms(model.vectors)
    description = {
        "words": model.words,
        "tokenizer": model.tokenizer and model.tokenizer.to_dict(),
        "provenance": model.provenance.recorded(),
    }
    arrays: Arrays = {"codes": codes, "scales": scales}
    arrays["description"] = np.frombuffer(json.dumps(description).encode(), np.uint8)
    if model.counts is not None:
        arrays["counts"] = model.counts.astype(np.int64)
    arrays["checksum"] = np.frombuffer(hash_arrays(arrays).encode(), np.uint8)
    with lock_output(path), stage_output(path) as staging_path:
        save_arrays(arrays, staging_path, _METADATA)


def read(request: LoadRequest) -> WordVectors:
    """Verify the file's checksum, and dequantize its vectors into a `TableVectors`."""
    limit = request.limit
    with translate_load_errors(request.path):
        arrays = map_arrays(request.path)
        if arrays.pop("checksum").tobytes() != hash_arrays(arrays).encode():
            raise ValueError("it does not match its checksum")
        description = json.loads(arrays["description"].tobytes())
        vocabulary = Vocabulary(
            words=description["words"][:limit],
            counts=arrays["counts"][:limit].copy() if "counts" in arrays else None,
            tokenizer=description["tokenizer"] and Tokenizer.from_config(description["tokenizer"]),
        )
        model = TableVectors(vocabulary, arrays["codes"][:limit] * arrays["scales"][:limit])
        model.provenance = Provenance.from_dict(description["provenance"])
    return model

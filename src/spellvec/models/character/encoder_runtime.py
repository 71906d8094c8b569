"""Inference with a character encoder, in ONNX Runtime."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from spellvec.core.arrays import Floats, Ints, iter_length_batches
from spellvec.core.system import map_parallel
from spellvec.errors import SpellvecError
from spellvec.text.alphabet import MAX_ENCODED_WORD_LENGTH, Alphabet

INPUT_NAME = "characters"
OUTPUT_NAME = "vectors"
_CHARACTER_BATCH_SIZE = 4096


@dataclasses.dataclass(eq=False, repr=False)
class OnnxEncoder:
    """A network that computes a word's vector from its characters."""

    graph: bytes
    """The ONNX file, weights included."""
    alphabet: Alphabet
    dim: int
    architecture: dict[str, Any]
    """The hyperparameters that rebuild the network in torch."""
    threads: int | None = None
    """Maximum thread count. `None` uses all cores."""

    def encode(self, words: Sequence[str]) -> Floats:
        """Return the (words, dim) vectors of `words`."""
        run, to_ids = self.session.run, self.alphabet.encode_characters
        if len(words) == 1:
            return cast(Floats, run([OUTPUT_NAME], {INPUT_NAME: to_ids(words)})[0])
        vectors = np.empty((len(words), self.dim), np.float32)

        def encode_batch(batch: Ints) -> None:
            (vectors[batch],) = run([OUTPUT_NAME], {INPUT_NAME: to_ids([words[i] for i in batch])})

        map_parallel(encode_batch, batch_words_by_length(words), self.threads)
        return vectors

    @functools.cached_property
    def session(self) -> Any:
        """The ONNX Runtime session, which is opened on first use and is not pickled."""
        return open_session(self.graph)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "session"}


def open_session(graph: bytes) -> Any:
    """Open a single-threaded CPU session of ONNX Runtime on the serialized model `graph`."""
    # ONNX Runtime would otherwise send telemetry over the network.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # ONNX Runtime's thread pool does not survive a fork; our threads last for one call.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    # Loading validated these bytes as ONNX, so they must not be parsed as another format.
    options.add_session_config_entry("session.load_model_format", "ONNX")
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def batch_words_by_length(words: Sequence[str]) -> list[Ints]:
    """Group the indices of `words` into batches of similar length and 4,096 padded characters."""
    lengths = np.fromiter(map(len, words), np.intp, len(words)).clip(max=MAX_ENCODED_WORD_LENGTH)
    return list(iter_length_batches(lengths + 2, _CHARACTER_BATCH_SIZE))


def validate_trainable(architecture: dict[str, Any]) -> None:
    """Raise `SpellvecError` for the `architecture` of a compact encoder of format version 1."""
    if architecture["family"] != "paper" and "sounds" not in architecture:
        raise SpellvecError(
            "This encoder has format version 1: it gives vectors, but cannot be trained further. "
            "Convert it to a trainable model with spellvec distill."
        )

"""Convert between the torch encoder and the int8 ONNX graph that a model stores."""

from pathlib import Path

import numpy as np
import torch
from onnx import NodeProto, TensorProto
from onnx.helper import make_node

from spellvec.core.arrays import Arrays, Floats, quantize_int8
from spellvec.core.settings.encoder_settings import EncoderSettings
from spellvec.methods.bicharaconv import encoder_factory
from spellvec.methods.bicharaconv.encoder_factory import EncoderNetwork
from spellvec.models.character.character_vectors import require_character_model
from spellvec.models.character.encoder_runtime import INPUT_NAME, OUTPUT_NAME, OnnxEncoder
from spellvec.models.word_vectors import WordVectors
from spellvec.networks import onnx_export
from spellvec.text.alphabet import Alphabet

_PATTERNS_KEY = "patterns.weight"
_CORPUS_DEPENDENT_KEYS = "letters", "vowels", "sounds", "pattern_rows"
"""Architecture entries that reach the graph only through tensors."""


def export_encoder(network: EncoderNetwork, alphabet: Alphabet) -> OnnxEncoder:
    """Export `network` as an int8 ONNX graph, which runs without torch."""
    network, architecture = network.cpu().eval(), encoder_factory.get_architecture(network)
    example = torch.from_numpy(alphabet.encode_characters(["an", "example", "batch"]))
    inputs = {INPUT_NAME: (example, {0: "words", 1: "width"})}
    # The trace depends only on the corpus-independent sizes and on this package's source.
    sizes = {key: size for key, size in architecture.items() if key not in _CORPUS_DEPENDENT_KEYS}
    cache_key = str([sizes, *map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))])
    graph = onnx_export.export_int8_graph(
        network, "bicharaconv", inputs, OUTPUT_NAME, {_PATTERNS_KEY: _rewrite_int8_sum}, cache_key
    )
    return OnnxEncoder(graph, alphabet, network.config.dim, architecture)


def _rewrite_int8_sum(embeddings: Floats, nodes: list[NodeProto]) -> tuple[Arrays, list[NodeProto]]:
    """Replace the float sum of pattern `embeddings` in `nodes` with an integer matrix product.

    The embeddings stay int8 at run time, which takes a quarter of the memory and time. Each row's
    scale is an integer multiple of one step, so the sum is exact in any batch. The multiples stay
    below 128, because AVX2 would saturate above that.

    Returns:
        The new initializers and the graph's new nodes.
    """
    _, scales = quantize_int8(embeddings)
    step = scales.max() / np.float32(127)
    scales = np.ceil(scales / step).clip(1, 127) * step
    gather = next(node for node in nodes if _PATTERNS_KEY in node.input)
    product = next(node for node in nodes if gather.output[0] in node.input)
    indices, mask = gather.input[1], product.input[0]
    suffixes = onnx_export.CODES_SUFFIX, onnx_export.SCALES_SUFFIX, ".step", ".shape"
    codes_key, scales_key, step_key, shape_key = (_PATTERNS_KEY + suffix for suffix in suffixes)
    initializers: Arrays = {
        codes_key: np.rint(embeddings / scales).clip(-127, 127).astype(np.int8),
        scales_key: scales,
        step_key: np.asarray(step),
        shape_key: np.array([0, 1, -1], np.int64),
    }
    nodes = [node for node in nodes if node is not gather]
    position = nodes.index(product)
    nodes[position : position + 1] = [
        make_node("Div", [scales_key, step_key], ["ratios"]),
        make_node("Round", ["ratios"], ["multiples"]),
        make_node("Gather", ["multiples", indices], ["column"]),
        make_node("Reshape", ["column", shape_key], ["row"]),
        make_node("Mul", ["row", mask], ["masked"]),
        make_node("Cast", ["masked"], ["factors"], to=TensorProto.UINT8),
        make_node("Gather", [codes_key, indices], ["codes"]),
        make_node("MatMulInteger", ["factors", "codes"], ["integer_sum"]),
        make_node("Cast", ["integer_sum"], ["float_sum"], to=TensorProto.FLOAT),
        make_node("Mul", ["float_sum", step_key], product.output),
    ]
    return initializers, nodes


def load_encoder_network(encoder: OnnxEncoder) -> EncoderNetwork:
    """Rebuild the trainable torch network from the dequantized weights of `encoder`."""
    network = encoder_factory.build_from_architecture(encoder.architecture)
    onnx_export.load_graph_weights(network, encoder.graph)
    return network.eval()


def load_or_build_network(
    base: WordVectors | None, settings: EncoderSettings, words: list[str]
) -> tuple[EncoderNetwork, Alphabet]:
    """Return the network and alphabet of `base`, or new ones for `words` if `base` is `None`."""
    if base is None:
        alphabet = Alphabet.from_words(words)
        return encoder_factory.build_network(settings, alphabet, len(words)), alphabet
    encoder = require_character_model(base, "`init`").encoder
    return load_encoder_network(encoder), encoder.alphabet

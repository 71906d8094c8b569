"""Export of a torch module as an int8 ONNX model, and import of the weights from that model.

The ONNX file is the only saved copy of the module's weights.
"""

import contextlib
import inspect
import logging
import os
import warnings
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any

import onnx
import torch
import xxhash
from onnx import helper
from onnx.numpy_helper import from_array, to_array
from torch import Tensor, nn

from spellvec.core.arrays import Arrays, Floats, quantize_int8
from spellvec.core.system import get_cache_directory
from spellvec.errors import SpellvecError
from spellvec.io.atomic_write import open_output_file

CODES_SUFFIX = ".int8"
SCALES_SUFFIX = ".scales"
OnnxNodes = list[onnx.NodeProto]
WeightRewrite = Callable[[Floats, OnnxNodes], tuple[Arrays, OnnxNodes]]
"""Maps a weight matrix and the graph's nodes to the initializers and nodes that replace them."""
ExampleInputs = Mapping[str, tuple[Tensor, dict[int, str]]]
"""By input name: an example tensor, and the names of its dynamic axes."""
_OPSET_VERSION = 18


def export_int8_graph(
    module: nn.Module,
    title: str,
    inputs: ExampleInputs,
    output: str,
    rewrites: Mapping[str, WeightRewrite] | None = None,
    structure: str = "",
) -> bytes:
    """Serialize `module` as ONNX, with its matrices quantized to int8 with one scale per row.

    Args:
        module: its tensors become initializers under their torch names.
        title: the name of the graph.
        inputs: the example inputs to trace with.
        output: the name of the graph's output.
        rewrites: by parameter name, a replacement for the default quantization.
        structure: the cache key of the trace, because tracing takes seconds. It must cover all
            that the computation depends on, except parameters and buffers. "" disables the cache.
    """
    key = xxhash.xxh3_128_hexdigest(f"{structure} {torch.__version__} {_OPSET_VERSION}".encode())
    cache_path = get_cache_directory() / "traces" / f"{key}.onnx"
    tensors = dict(module.named_buffers()) | (parameters := dict(module.named_parameters()))
    if structure and os.path.isfile(cache_path):
        model = onnx.load_from_string(cache_path.read_bytes())
    else:
        model = _trace_module(module, inputs, output, tensors)
        if structure:
            with (
                contextlib.suppress(OSError, SpellvecError),
                open_output_file(cache_path, overwrite=True) as file,
            ):
                file.write(model.SerializeToString())
    graph = model.graph
    initializers, dequantize_nodes, nodes = [], [], list(graph.node)
    for tensor in graph.initializer:
        name = tensor.name
        weights = tensors[name].numpy(force=True) if name in tensors else to_array(tensor)
        if name not in parameters or weights.ndim < 2:
            arrays = {name: weights}
        elif rewrites and name in rewrites:
            arrays, nodes = rewrites[name](weights, nodes)
        else:
            codes, scales, floats = name + CODES_SUFFIX, name + SCALES_SUFFIX, name + ".float"
            arrays = dict(zip((codes, scales), quantize_int8(weights), strict=True))
            cast_node = helper.make_node("Cast", [codes], [floats], to=onnx.TensorProto.FLOAT)
            dequantize_nodes += [cast_node, helper.make_node("Mul", [floats, scales], [name])]
        initializers += [from_array(array, key) for key, array in arrays.items()]
    quantized_model = helper.make_model(
        helper.make_graph(dequantize_nodes + nodes, title, graph.input, graph.output, initializers),
        opset_imports=model.opset_import,
        functions=model.functions,
        ir_version=model.ir_version,
    )
    return bytes(quantized_model.SerializeToString())


def _trace_module(
    module: nn.Module, inputs: ExampleInputs, output: str, tensor_names: Container[str]
) -> Any:
    """Trace `module` to an ONNX model whose initializers in `tensor_names` have no data."""
    examples, axes = zip(*inputs.values(), strict=True)
    with _silence_exporter():
        program: Any = torch.onnx.export(
            module,
            examples,
            input_names=list(inputs),
            output_names=[output],
            dynamic_shapes=(axes,) if inspect.getfullargspec(module.forward).varargs else axes,
            opset_version=_OPSET_VERSION,
            optimize=False,  # it would fold and rename the weights; ONNX Runtime optimizes at load
            verbose=False,
        )
    graph = (model := program.model_proto).graph
    for item in (model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        item.ClearField("metadata_props")  # stack traces, which contain local paths
    for tensor in graph.initializer:
        if tensor.name in tensor_names:
            tensor.CopyFrom(onnx.TensorProto(name=tensor.name))
    return model


def load_graph_weights(module: nn.Module, graph: bytes) -> None:
    """Load the dequantized weights of `graph`, from `export_int8_graph`, into `module`."""
    arrays = {t.name: to_array(t) for t in onnx.load_from_string(graph).graph.initializer}
    weights = module.state_dict()
    for name in weights:
        if name + CODES_SUFFIX in arrays:
            weights[name] = torch.tensor(arrays[name + CODES_SUFFIX] * arrays[name + SCALES_SUFFIX])
        elif not name.endswith("num_batches_tracked"):
            weights[name] = torch.tensor(arrays[name])
    module.load_state_dict(weights)


@contextlib.contextmanager
def _silence_exporter() -> Iterator[None]:
    """Suppress the ONNX exporter's warnings about optional packages and deprecations."""
    logger = logging.getLogger("torch.onnx")
    with warnings.catch_warnings(action="ignore"), contextlib.ExitStack() as cleanup:
        cleanup.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.ERROR)
        yield

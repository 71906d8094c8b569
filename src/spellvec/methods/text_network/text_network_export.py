"""Convert between the trainable `TextModule` and the `TextNetwork` that a model stores."""

import dataclasses

import numpy as np
import torch

from spellvec.core.arrays import Ints
from spellvec.methods.bicharaconv.product_quantization import quantize_rows
from spellvec.methods.text_network.text_network_module import TextConfig, TextModule
from spellvec.models.character import text_network_runtime as runtime
from spellvec.models.character.text_network_runtime import FEATURES_FILE, WINDOWS_FILE, TextNetwork
from spellvec.networks.onnx_export import export_int8_graph, load_graph_weights

_FOUR_BIT_SHIFT_COUNT = 2000
"""The shifts of this many most frequent words get 4 bits per value; the others get 2."""


def export_text_network(module: TextModule, shifted_ids: Ints, vocabulary_size: int) -> TextNetwork:
    """Export `module` as two int8 ONNX graphs, and the quantized shifts of `shifted_ids`."""
    module, config = module.cpu().eval(), module.config
    inputs = {
        runtime.ROWS_NAME: (torch.ones(5, config.dim), {0: "words"}),
        runtime.WEIGHTS_NAME: (torch.ones(5), {0: "words"}),
    }
    features = export_int8_graph(module.features, "text_features", inputs, runtime.FEATURES_NAME)
    inputs[runtime.FEATURES_NAME] = torch.ones(5, config.width), {0: "words"}
    inputs[runtime.TOKENS_NAME] = torch.zeros(3, 4, dtype=torch.long), {0: "windows", 1: "length"}
    windows = export_int8_graph(module.windows, "text_windows", inputs, runtime.VECTORS_NAME)
    shift_matrix = module.shifts.weight.detach().numpy()[:-1] * np.float32(config.scale)
    group_sizes = np.where(np.arange(len(shift_matrix)) < _FOUR_BIT_SHIFT_COUNT, 2, 4)
    shifts = quantize_rows(shift_matrix, group_sizes, is_centered=True)
    graphs = {FEATURES_FILE: features, WINDOWS_FILE: windows}
    architecture = dataclasses.asdict(config)
    return TextNetwork(graphs, architecture, shifted_ids.astype(np.int32), shifts, vocabulary_size)


def load_text_module(network: TextNetwork, shifted_ids: Ints) -> TextModule:
    """Rebuild the trainable module, with a shift for each of `shifted_ids`; new shifts are zero."""
    module = TextModule(TextConfig(**network.architecture), len(shifted_ids))
    load_graph_weights(module.features, network.graphs[FEATURES_FILE])
    load_graph_weights(module.windows, network.graphs[WINDOWS_FILE])
    shift_indices = network.shift_indices[shifted_ids]
    rows = np.flatnonzero(shift_indices >= 0)
    shifts = network.shifts.get_rows(shift_indices[rows]) / np.float32(module.config.scale)
    module.shifts.weight.data[rows] = torch.from_numpy(shifts)
    return module

import errno
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx import helper

import spellvec
from spellvec import SpellvecError
from spellvec.formats import model_directory
from spellvec.formats.loading import ensure_model
from spellvec.io import checksums

SAVED_MODELS = Path(__file__).parent / "saved" / "v2"


@pytest.mark.parametrize("limit", [3.0, np.float32(3), np.uint8(3)])
def test_limit_accepts_any_integral_number(tmp_path, limit):
    model = spellvec.load(SAVED_MODELS / "table")
    model.save(tmp_path / "table.txt", "glove")
    for source in (SAVED_MODELS / "table", tmp_path / "table.txt"):
        assert spellvec.load(source, limit=limit).words == model.words[:3]
        assert spellvec.load(source, limit=1e3).words == model.words


@pytest.mark.parametrize(
    "options",
    [
        *({"limit": limit} for limit in (2.5, "3", float("nan"), float("inf"), True, 0)),
        {"threads": 1.5},
        {"device": "gpu"},
        {"encoding": "latin-99"},
        {"encoding": "cp1252"},
        {"revision": "main"},
    ],
)
def test_invalid_argument_error_names_the_argument(options):
    with pytest.raises(SpellvecError, match=rf"^{next(iter(options))} is "):
        spellvec.load(SAVED_MODELS / "table", **options)


@pytest.mark.parametrize(
    ("error", "kind", "message"),
    [
        (torch.OutOfMemoryError("CUDA out of memory."), SpellvecError, "memory.*`device='cpu'`"),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), SpellvecError, "of memory"),
        (OSError(errno.ENOMEM, "Cannot allocate memory"), SpellvecError, "of memory"),
        (MemoryError(), SpellvecError, "of memory"),
        (RuntimeError("CUDA driver is too old"), RuntimeError, "driver"),
        (PermissionError(errno.EACCES, "Permission denied"), PermissionError, "denied"),
    ],
)
def test_system_error_is_not_reported_as_corruption(monkeypatch, error, kind, message):
    def raise_error(path):
        raise error

    monkeypatch.setattr(model_directory, "map_arrays", raise_error)
    with pytest.raises(kind, match=message) as raised:
        spellvec.load(SAVED_MODELS / "table")
    assert "damaged" not in str(raised.value)


@pytest.mark.parametrize("kind", ["nplm", "cove", "elmo", "gpt", "bert"])
def test_network_is_moved_to_the_requested_device(monkeypatch, kind):
    def run_network(model):
        return model.score_text(["river piano"]) if kind == "nplm" else model

    devices = []
    monkeypatch.setattr(torch.nn.Module, "to", lambda self, device: devices.append(device) or self)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr("spellvec.networks.devices._probe_gpu", lambda index: None)
    run_network(ensure_model(SAVED_MODELS / kind, device="cpu"))
    run_network(spellvec.load(SAVED_MODELS / kind))
    assert devices == ["cpu", "cuda"]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SpellvecError, match="no CUDA GPU"):
        run_network(spellvec.load(SAVED_MODELS / kind, device="cuda"))


def make_graph(nodes=(), **tensors):
    return helper.make_graph(nodes, "inner", [], [], **tensors)


def make_constant_node(value):
    return helper.make_node("Constant", [], ["unused"], value=value)


def make_sparse_tensor(tensor):
    return helper.make_sparse_tensor(tensor, helper.make_tensor("at", 7, [1], [0]), [4])


def make_function(nodes=(), **attributes):
    return helper.make_function("own", "f", [], [], nodes, [], **attributes)


TENSOR_LOCATIONS = {
    "initializer": lambda t: {"graph": make_graph(initializer=[t])},
    "sparse initializer": lambda t: {
        "graph": make_graph(sparse_initializer=[make_sparse_tensor(t)])
    },
    "attribute": lambda t: {"graph": make_graph([make_constant_node(t)])},
    "list attribute": lambda t: {"graph": make_graph([make_constant_node([t])])},
    "sparse attribute": lambda t: {
        "graph": make_graph([make_constant_node(make_sparse_tensor(t))])
    },
    "branch": lambda t: {"graph": make_graph([make_constant_node(make_graph(initializer=[t]))])},
    "branches": lambda t: {
        "graph": make_graph([make_constant_node([make_graph([make_constant_node(t)])])])
    },
    "function": lambda t: {"functions": [make_function([make_constant_node(t)])]},
    "default": lambda t: {
        "functions": [make_function(attribute_protos=[helper.make_attribute("a", t)])]
    },
    "training": lambda t: {"training_info": [{"algorithm": make_graph(initializer=[t])}]},
}


@pytest.mark.parametrize("location", TENSOR_LOCATIONS)
@pytest.mark.parametrize("external", [True, False])
def test_onnx_graph_with_external_data_is_rejected(tmp_path, location, external):
    copy = shutil.copytree(SAVED_MODELS / "character", tmp_path / "model")
    tensor = onnx.TensorProto(name="location", data_type=1, dims=[1], raw_data=bytes(4))
    if external:
        onnx.external_data_helper.set_external_data(tensor, "notes.txt")
    with (copy / "encoder.onnx").open("ab") as file:  # protobuf merges what is appended
        file.write(onnx.ModelProto(**TENSOR_LOCATIONS[location](tensor)).SerializeToString())
    (copy / checksums.CHECKSUMS_FILE).unlink()
    checksums.write_checksums(copy)
    if external:
        with pytest.raises(SpellvecError, match=r"encoder\.onnx names external data"):
            spellvec.load(copy)
    else:
        assert spellvec.load(copy).kind == "character"

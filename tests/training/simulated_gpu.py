"""A second torch device, "gpu", whose tensors are stored on the CPU.

Like CUDA, it rejects operations that mix devices, applies CUDA's autocast rules, and rejects host
synchronization during graph capture. It has no sparse tensors, cuDNN or NCCL. Importing this module
registers the device for the life of the process, so import it in a child process only.
"""

import contextlib
import re
from pathlib import Path
from unittest import mock

import torch
import torch._dynamo  # its import fails once torch is patched
from torch.utils import _python_dispatch as dispatch
from torch.utils import backend_registration
from torch.utils._pytree import tree_leaves, tree_map_only

INDEXING_OPERATORS = {"index", "index_put", "index_put_", "_index_put_impl_"}
DYNAMIC_TAGS = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}
AUTOCAST_KEY = torch._C.DispatchKey.AutocastPrivateUse1
capturing_graphs = []


class DeviceModule(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16, torch.float16]

    def get_rng_state(self, *_):
        return torch.get_rng_state()

    def set_rng_state(self, *_):
        pass


backend_registration._setup_privateuseone_for_python_backend("gpu", DeviceModule())
DEVICE = torch.device("gpu", 0)


class DeviceTensor(torch.Tensor):
    """A tensor on `DEVICE` that wraps `cpu_tensor`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, cpu_tensor):
        layout = cpu_tensor.shape, cpu_tensor.stride(), cpu_tensor.storage_offset()
        tensor = cls._make_wrapper_subclass(cls, *layout, dtype=cpu_tensor.dtype, device=DEVICE)
        tensor.cpu_tensor = cpu_tensor
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return run_operator(operator, args, kwargs or {})

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("A tensor on the device must be copied to the host first.")
        return self.cpu_tensor.numpy(force=True).copy()

    def tolist(self):
        return self.cpu_tensor.tolist()

    # transformers finds tied weights through these two.
    def data_ptr(self):
        return self.cpu_tensor.data_ptr()

    def storage(self):
        return self.cpu_tensor.storage()


class DeviceMode(dispatch.TorchDispatchMode):
    """Intercepts factory functions too, which have no tensor argument."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return run_operator(operator, args, kwargs or {})


def exclude_dispatch_key(key):
    return torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(key))


def run_operator(operator, args, kwargs):
    """Validate the devices of an operator's arguments, and run it on their CPU tensors."""
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    reads_device = any(isinstance(tensor, DeviceTensor) for tensor in tensors)
    target = kwargs.get("device")
    writes_device = reads_device if target is None else torch.device(target).type == DEVICE.type
    if not reads_device and not writes_device:
        return operator(*args, **kwargs)

    name = operator.overloadpacket.__name__
    is_indexing = name in INDEXING_OPERATORS
    reads_host = any(tensor.ndim and not isinstance(tensor, DeviceTensor) for tensor in tensors)
    allows_host = name == "copy_" or (is_indexing and isinstance(args[0], DeviceTensor))
    if reads_device and reads_host and not allows_host:
        raise RuntimeError(f"{operator}: expected all tensors to be on the same device")
    if is_indexing:
        is_dynamic = any(index is not None and index.dtype == torch.bool for index in args[1])
    else:
        is_dynamic = not DYNAMIC_TAGS.isdisjoint(operator.tags)
    is_transfer = bool(tensors) and reads_device != writes_device
    if capturing_graphs and (reads_host or is_dynamic or is_transfer):
        raise RuntimeError(f"{operator} synchronizes with the host during graph capture")

    cpu_args, cpu_kwargs = tree_map_only(DeviceTensor, lambda t: t.cpu_tensor, (args, kwargs))
    if target is not None:
        cpu_kwargs["device"] = "cpu"
    with exclude_dispatch_key(torch._C.DispatchKey.AutocastCPU):
        result = operator(*cpu_args, **cpu_kwargs)
    if capturing_graphs and not operator.is_view:
        capturing_graphs[-1].calls.append((operator, cpu_args, cpu_kwargs, result))
    if not writes_device or (name == "copy_" and not isinstance(args[0], DeviceTensor)):
        return result
    result = tree_map_only(torch.Tensor, DeviceTensor, result)
    if reads_device and (operator.is_view or operator._schema.is_mutable):
        return dispatch.return_and_correct_aliasing(operator, args, kwargs, result)
    return result


class RecordedGraph:
    """Replaces `torch.cuda.CUDAGraph`: it replays operators into their recorded outputs."""

    def __init__(self, **_):
        self.calls = []

    @torch.no_grad()
    def replay(self):
        for operator, args, kwargs, outputs in self.calls:
            results = tree_leaves(operator(*args, **kwargs))
            for output, result in zip(tree_leaves(outputs), results, strict=True):
                if output is not None and output is not result:
                    output.copy_(result)


@contextlib.contextmanager
def capture_graph(graph, **_):
    capturing_graphs.append(graph)
    try:
        yield
    finally:
        capturing_graphs.pop()


def make_autocast_kernel(operator, dtype, *, respects_dtype_argument):
    def cast_tensor(tensor):
        is_eligible = tensor.is_floating_point() and tensor.dtype != torch.float64
        return tensor.to(dtype) if is_eligible and tensor.device == DEVICE else tensor

    def run_kernel(*args, **kwargs):
        has_dtype = any(isinstance(value, torch.dtype) for value in (*args, *kwargs.values()))
        with exclude_dispatch_key(AUTOCAST_KEY):
            if not (respects_dtype_argument and has_dtype):
                args, kwargs = tree_map_only(torch.Tensor, cast_tensor, (args, kwargs))
            return operator(*args, **kwargs)

    return run_kernel


def register_autocast(library):
    """Register CUDA's autocast policies, which are read from the header in torch's wheel."""
    header = (Path(torch.__file__).parent / "include/ATen/autocast_mode.h").read_text()
    dtypes = dict.fromkeys(["FP32", "FP32_SET_OPT_DTYPE"], torch.float32)
    for policy, dtype in (dtypes | {"LOWER_PRECISION_FP": torch.bfloat16}).items():
        macro = header.split(f"define AT_FORALL_{policy}(_)")[1].split("\n\n")[0]
        for name, overload in re.findall(r"_\((\w+)(?:, (\w+))?\)", macro):
            operator = getattr(getattr(torch.ops.aten, name), overload or "default")
            kernel = make_autocast_kernel(operator, dtype, respects_dtype_argument="OPT" in policy)
            library.impl(operator, kernel, AUTOCAST_KEY.name)


def run_lstm(inputs, state, weights, *options):
    """Run an LSTM as cuDNN does: in float16 under autocast, whatever autocast's dtype."""
    assert {tensor.device for tensor in (inputs, *state, *weights)} == {DEVICE}
    dtype = torch.float16 if torch.is_autocast_enabled(DEVICE.type) else inputs.dtype
    tensors = tree_map_only(
        torch.Tensor, lambda tensor: tensor.to(dtype).cpu().float(), (inputs, state, weights)
    )
    return tuple(output.to(DEVICE, dtype) for output in torch.lstm(*tensors, *options))


@contextlib.contextmanager
def simulate_gpu():
    """Route `torch.cuda`'s streams, graphs and random state to the simulated device."""
    torch.__future__.set_swap_module_params_on_conversion(True)  # `to` keeps weights tied
    torch._C._set_only_lift_cpu_tensors(True)  # `torch.tensor(device=)` reaches `DeviceMode`
    torch.autograd.set_multithreading_enabled(False)
    fallbacks, operators = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
    fallbacks.fallback(torch.library.fallthrough_kernel, AUTOCAST_KEY.name)
    register_autocast(operators)
    operators.impl("lstm.input", run_lstm, "AutogradPrivateUse1")
    no_swapping = mock.patch("torch.__future__._swap_module_params_on_conversion", False)
    with (
        mock.patch.multiple(
            torch.cuda,
            CUDAGraph=RecordedGraph,
            Stream=object,
            current_device=lambda: 0,
            get_rng_state=lambda *_: torch.get_rng_state(),
            graph=capture_graph,
            is_bf16_supported=lambda **_: True,
            manual_seed=torch.default_generator.manual_seed,
            set_rng_state=mock.Mock(),
            stream=contextlib.nullcontext,
            synchronize=mock.Mock(),
        ),
        mock.patch("torch.cuda.graphs.graph_pool_handle", return_value=None),
        mock.patch("torch.onnx.export", dispatch._disable_current_modes()(torch.onnx.export)),
        mock.patch("torch.nn.Module.load_state_dict", no_swapping(torch.nn.Module.load_state_dict)),
        DeviceMode(),
    ):
        yield

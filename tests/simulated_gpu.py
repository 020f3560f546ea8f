"""A CUDA GPU simulated on the CPU, by marking which storages are "on" it.

with simulated_gpu(capability=(8, 6), free=12e9) as gpu:
    ...
gpu.peak["gpu"], gpu.peak["host"], gpu.moved["gpu"], gpu.attention_shapes, gpu.waits

It computes real values, refuses operations on mixed devices, replays CUDA graphs and counts bytes. It has one thread,
and knows nothing of compilation, races between streams or fragmentation. With `hollow=True` it skips large operations,
so that the full-size model can be counted.
"""

import weakref
from collections import Counter
from contextlib import ExitStack, contextmanager, nullcontext
from unittest import mock

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes, is_traceable_wrapper_subclass
from torch.utils._pytree import tree_map_only

CUDA, CPU, aten = torch.device("cuda", 0), torch.device("cpu"), torch.ops.aten
TAKE_HOST_INDICES = {aten.index.Tensor, aten.index_put_.default, aten.index_put.default, aten._index_put_impl_.default}
READ_BY_THE_HOST = {aten._local_scalar_dense.default, aten.nonzero.default, aten.equal.default}
LARGE = 2**15  # elements


def tensors_in(value):
    if isinstance(value, torch.Tensor):
        return [value]
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return [tensor for part in parts for tensor in tensors_in(part)]


def is_on_gpu(tensor):
    with torch._C.DisableTorchFunction():
        if is_traceable_wrapper_subclass(tensor):
            return is_on_gpu(getattr(tensor, tensor.__tensor_flatten__()[0][0]))
        return getattr(tensor.untyped_storage(), "side", None) == "gpu"


def side_of(device):
    return "gpu" if isinstance(device, int) or torch.device(device).type == "cuda" else "host"


class Gpu:
    """The counts. Storage that a file backs is on neither side."""

    def __init__(self, hollow):
        self.hollow, self.live, self.making, self.recording = hollow, Counter(), None, None
        self.reset()

    def reset(self):
        self.peak, self.moved, self.attention_shapes, self.replays = Counter(self.live), Counter(), set(), 0
        self.waits = 0  # times that the host has waited for the GPU

    def wait(self, *_):
        self.waits += 1

    def count(self, tensor, side):
        if tensor.is_meta or hasattr(storage := tensor.untyped_storage(), "side"):
            return
        storage.side = side
        self.live[side] += storage.nbytes()
        self.peak[side] = max(self.peak[side], self.live[side])
        weakref.finalize(storage, self.live.subtract, {side: storage.nbytes()})

    @contextmanager
    def making_on(self, side):
        earlier, self.making = self.making, side
        try:
            yield
        finally:
            self.making = earlier

    def copy(self, tensor, side, dtype=None):
        if is_traceable_wrapper_subclass(tensor):
            names, context = tensor.__tensor_flatten__()
            inner = {name: self.copy(getattr(tensor, name), side) for name in names}
            return type(tensor).__tensor_unflatten__(inner, context, tensor.shape, tensor.stride())
        if self.recording:
            raise RuntimeError("A copy between host and GPU cannot be recorded in a graph.")
        self.waits += side == "host"
        self.moved[side] += tensor.numel() * tensor.element_size()
        with self.making_on(side):
            return torch.Tensor.to(tensor, dtype or tensor.dtype, copy=True)


class Devices(TorchFunctionMode):
    """Answers questions about a tensor's device, and takes `cuda` out of every call."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        if name == "__get__":
            answers = {"device": CUDA, "is_cuda": True, "is_cpu": False}
            asked = getattr(function.__self__, "__name__", "")
            return answers[asked] if asked in answers and is_on_gpu(args[0]) else function(*args)
        if name in ("_parse_to", "device", "__set__", "dim", "size", "__hash__"):
            return function(*args, **kwargs)
        if name in ("to", "cpu", "cuda", "type_as"):
            return self.convert(name, *args, **kwargs)
        if name in ("numpy", "__array__") and is_on_gpu(args[0]):
            raise TypeError("A tensor on the GPU cannot become an array.")

        if name == "tolist" and is_on_gpu(args[0]):
            self.gpu.wait()

        side, kernels = None, nullcontext()
        if (device := kwargs.get("device")) is not None and torch.device(device).type != "meta":
            side, kwargs["device"] = side_of(device), CPU
        elif any(map(is_on_gpu, tensors_in((args, kwargs)))):
            side = "gpu"
        if side == "gpu" and kwargs.get("generator") is not None:
            raise RuntimeError("A CPU generator cannot draw on the GPU.")
        if name == "scaled_dot_product_attention":
            self.gpu.attention_shapes.add(tuple(tuple(part.shape) for part in tensors_in((args, kwargs))[:2]))
            kernels = sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH])
        with self.gpu.making_on(side), kernels:
            return function(*args, **kwargs)

    def convert(self, name, tensor, *args, copy=False, **kwargs):
        if name in ("cpu", "cuda"):
            device, dtype = torch.device(name), None
        elif args and isinstance(args[0], torch.Tensor):
            device, dtype = CUDA if is_on_gpu(args[0]) else args[0].device, args[0].dtype
        else:
            device, dtype, *_ = torch._C._nn._parse_to(*args[:3], **kwargs)
        if device is not None and device.type == "meta":
            return tensor.to(device, dtype)
        if device is not None and (side_of(device) == "gpu") != is_on_gpu(tensor):
            return self.gpu.copy(tensor, side_of(device), dtype)
        layout = kwargs.get("memory_format", torch.preserve_format)
        return torch.Tensor.to(tensor, dtype or tensor.dtype, copy=copy, memory_format=layout)


class Kernels(TorchDispatchMode):
    """Checks, runs, records and counts each operation."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu, self.shapes = gpu, {}

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        gpu, kwargs = self.gpu, kwargs or {}
        inputs = tensors_in((args, kwargs))
        if any(map(is_traceable_wrapper_subclass, inputs)):
            return NotImplemented
        with torch._C.DisableTorchFunction():
            uses_gpu, changes_input = any(map(is_on_gpu, inputs)), operation._schema.is_mutable
            if uses_gpu:
                self.check(operation, inputs)
            if gpu.recording and changes_input:
                gpu.recording.undo.append((args[0], args[0].clone()))
            is_skipped = gpu.hollow and not operation.is_view and "view" not in operation.__name__
            is_meta = str(kwargs.get("device")) == "meta" or any(tensor.is_meta for tensor in inputs)
            if is_skipped and any(map(is_large, inputs)) and not is_meta:
                result = self.without_values(operation, args, kwargs)
            else:
                result = operation(*args, **kwargs)
            if gpu.recording and not operation.is_view and (uses_gpu or gpu.making == "gpu"):
                gpu.recording.operations.append((operation, args, kwargs, result))
            is_new_constant = operation is aten.lift_fresh.default and gpu.making == "gpu"
            if not changes_input and (not operation.is_view or is_new_constant):
                for tensor in tensors_in(result):
                    gpu.count(tensor, gpu.making or ("gpu" if uses_gpu else "host"))
        return result

    def check(self, operation, inputs):
        strays = [tensor for tensor in inputs if not is_on_gpu(tensor) and tensor.ndim and tensor.numel()]
        if operation in TAKE_HOST_INDICES and is_on_gpu(inputs[0]):
            strays = [tensor for tensor in strays if tensor.is_floating_point()]
        if strays and operation is not aten.copy_.default and not strays[0].is_meta:
            raise RuntimeError(f"{operation} got tensors of two devices; the host's has shape {strays[0].shape}.")
        self.gpu.waits += operation in READ_BY_THE_HOST
        if self.gpu.recording and operation in READ_BY_THE_HOST:
            raise RuntimeError(f"{operation} waits for the GPU, and so cannot be recorded in a graph.")

    def without_values(self, operation, args, kwargs):
        """Tensors of the right shapes, whose pages are never touched."""
        if operation._schema.is_mutable:
            return kwargs.get("out", args[0]) if operation._schema.returns else None
        key = operation, described(args), described(list(kwargs.items()))
        if key not in self.shapes:
            args, kwargs = tree_map_only(torch.Tensor, lambda t: empty_like(t, "meta"), (args, kwargs))
            self.shapes[key] = operation(*args, **kwargs | ({"device": "meta"} if "device" in kwargs else {}))
        return tree_map_only(torch.Tensor, placeholder, self.shapes[key])


def is_large(tensor):
    return tensor.numel() >= (LARGE if tensor.is_floating_point() or tensor.is_complex() else 8 * LARGE)


def described(value):
    if isinstance(value, torch.Tensor):
        return value.shape, value.stride(), value.dtype
    return tuple(map(described, value)) if isinstance(value, list | tuple) else value


def empty_like(tensor, device):
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=device)


def placeholder(shape):
    tensor = empty_like(shape, "cpu")
    return tensor.fill_(tensor.dtype == torch.bool) if tensor.dtype == torch.bool or not is_large(tensor) else tensor


class Graph:
    """Recording changes nothing. A replay runs the same operations on the same storage, and no Python of the caller."""

    def __init__(self, gpu):
        self.gpu, self.operations, self.undo = gpu, [], []

    @contextmanager
    def record(self, **_):
        self.gpu.recording = self
        try:
            yield
        finally:
            self.gpu.recording = None
            while self.undo:
                changed, earlier = self.undo.pop()
                changed.copy_(earlier)

    def replay(self):
        self.gpu.replays += 1
        with torch._C.DisableTorchFunction(), _disable_current_modes():
            for operation, args, kwargs, recorded in () if self.gpu.hollow else self.operations:
                for old, new in zip(tensors_in(recorded), tensors_in(operation(*args, **kwargs)), strict=True):
                    if old.data_ptr() != new.data_ptr():
                        old.copy_(new)


class Stream:
    def __init__(self, *_):
        pass

    def synchronize(self):
        pass


class AnyDevice(nullcontext):
    def __init__(self, *_):
        super().__init__()


@contextmanager
def simulated_gpu(capability=(8, 6), free=80e9, hollow=False):
    gpu = Gpu(hollow)
    answers = {"is_available": True, "device_count": 1, "current_device": 0, "get_device_name": "a simulated GPU"}
    answers |= {"get_device_capability": capability, "is_bf16_supported": True, "is_current_stream_capturing": False}
    answers |= {
        "set_device": None,
        "empty_cache": None,
        "memory_reserved": 0,
        "memory_allocated": 0,
    }
    cuda = {name: lambda *_, answer=answer, **__: answer for name, answer in answers.items()}
    cuda |= {"Stream": Stream, "current_stream": Stream, "stream": AnyDevice, "device": AnyDevice}
    cuda |= {"CUDAGraph": lambda: Graph(gpu), "graph": Graph.record, "synchronize": gpu.wait}
    cuda |= {"mem_get_info": lambda *_: (int(free) - gpu.live["gpu"], int(free))}
    shared = {name: cuda[name] for name in ("is_available", "empty_cache", "memory_reserved", "memory_allocated")}
    with ExitStack() as stack:
        for context in (
            mock.patch.multiple(torch.cuda, **cuda),
            mock.patch.multiple(torch.accelerator, current_accelerator=lambda **_: torch.device("cuda"), **shared),
            mock.patch.object(torch, "compile", lambda function, **_: function),
            Devices(gpu),
            Kernels(gpu),
        ):
            stack.enter_context(context)
        yield gpu

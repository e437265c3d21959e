"""Choosing the device and the precision, and running a network well on them."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from itertools import takewhile
from threading import Event
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from automed.arrays import Array
from automed.errors import AutomedError
from automed.process.machine import cores
from automed.process.progress import note
from automed.recipe.schema import Compute

Module = TypeVar("Module", bound=nn.Module)
Output = TypeVar("Output")
_WORTH_COMPILING = 700  # images of 224 pixels
_MOST_DIFFERENCE = {"float32": 0.01, "bfloat16": 0.25}
"""The limits of a trial pass: far above rounding, and far below what a faulty kernel gives."""


@dataclass(frozen=True)
class Runtime:
    """A device and a precision."""

    device: str = "cpu"
    precision: str = "float32"
    openvino: bool = False

    @classmethod
    def choose(cls, options: Compute) -> "Runtime":
        """The runtime that the options ask for, with the hardware's fastest where they don't."""
        return cls.explained(options)[0]

    @classmethod
    def explained(cls, options: Compute) -> tuple["Runtime", str, str]:
        """The choice, with the reasons for its device and for its precision."""
        device, for_device = _device(options.device)
        precision, for_precision = _precision(options.precision, device)
        return cls(device, precision), for_device, for_precision

    @property
    def exact(self) -> "Runtime":
        """The same device in float32."""
        return replace(self, precision="float32")

    def for_work(self, images: float, size: int) -> "Runtime":
        """The runtime with OpenVINO, if the work repays compiling. It is installed on x86 alone."""
        is_native = self.precision == "float32" or _has_bfloat16("cpu")
        suited = self.device == "cpu" and is_native and find_spec("openvino") is not None
        return replace(self, openvino=suited and images * (size / 224) ** 2 >= _WORTH_COMPILING)

    def autocast(self) -> torch.autocast:
        """The context for forward passes."""
        return torch.autocast(self.device, torch.bfloat16, enabled=self.precision == "bfloat16")

    def place(self, module: Module) -> Module:
        """The module on the device, in the layout that suits it."""
        module.to(self.device)
        for parameter in module.parameters():
            parameter.data = laid_out(parameter.data)
        for layer in module.modules():
            if type(layer) is nn.Conv2d:
                _unstride_if_narrow(layer)
        return module

    def images(self, slices: Sequence[Array]) -> Tensor:
        """Bytes, each H × W × 1 or 3, as N × 3 × H × W in [0, 1]."""
        coloured = np.stack([np.broadcast_to(each, (*each.shape[:2], 3)) for each in slices])
        return laid_out(torch.from_numpy(coloured).to(self.device).permute(0, 3, 1, 2) / 255)

    def batch_for(self, size: int) -> int:
        """Images to a forward pass. A CPU is fastest when a batch stays in its own cache."""
        at_224 = 64 if self.device != "cpu" else 8 if self.precision == "bfloat16" else 4
        most = (2 if self.device == "cpu" else 4) * at_224  # more would only hold memory
        return int(np.clip(at_224 * (224 / size) ** 2, 1, most))

    def infer(
        self, forward: Callable[[Sequence[int]], Sequence[Tensor]], count: int, batch: int
    ) -> list[Tensor]:
        """`forward` on batches of the numbers below `count`, with each of its outputs joined.

        The last batch is filled up, so that an image's result never depends on its company.
        """
        batches = np.minimum(np.arange(-(-count // batch) * batch), count - 1).reshape(-1, batch)

        def stream(some: Iterable[Array]) -> list[list[Tensor]]:
            with torch.no_grad(), self.autocast():
                return [[output.cpu() for output in forward(rows.tolist())] for rows in some]

        try:
            with full_float32():
                outputs = _per_core(stream, batches) if self.device == "cpu" else stream(batches)
            return [torch.cat(pieces)[:count] for pieces in zip(*outputs, strict=True)]
        except RuntimeError as error:
            if batch == 1 or not is_out_of_memory(error):
                raise
        return self.infer(forward, count, batch // 2)  # out here, the failed pass has been freed


def laid_out(tensor: Tensor) -> Tensor:
    """Images, volumes or kernels with their channels last, which is faster.

    Not so on MPS, where PyTorch's batch norm then gives wrong gradients.
    """
    if tensor.ndim not in (4, 5):
        return tensor
    layout = torch.channels_last if tensor.ndim == 4 else torch.channels_last_3d
    on_mps = tensor.device.type == "mps"
    return tensor.contiguous(memory_format=torch.contiguous_format if on_mps else layout)


def is_out_of_memory(error: RuntimeError) -> bool:
    """Whether the device ran out of memory. MPS has no type of error for that, only a text."""
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)


@contextmanager
def seeded(*seeds: int) -> Iterator[None]:
    """Make torch's draws inside repeatable, and leave the caller's generator as it was."""
    # Asking for a GPU's generator would start CUDA, which fails under an old driver.
    gpus = torch.cuda.device_count() if torch.cuda.is_initialized() else 0
    with torch.random.fork_rng(devices=range(gpus)):
        torch.manual_seed(int(np.random.SeedSequence(seeds).generate_state(1)[0]))
        yield


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Have torch use so many threads inside."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _unstride_if_narrow(layer: nn.Conv2d) -> None:
    """Have a narrow, strided 1 × 1 convolution skip pixels first, which gives the same result.

    Channels last, oneDNN's backward pass of one corrupts memory if the channels don't fill a vector
    register (seen on AVX2, in torch 2.9 and 2.14).
    """
    pointwise = (layer.kernel_size, layer.padding) == ((1, 1), (0, 0))
    if pointwise and layer.stride != (1, 1) and layer.in_channels < 16:
        (down, across), layer.stride = layer.stride, (1, 1)
        layer.register_forward_pre_hook(lambda _, given: given[0][..., ::down, ::across])


def _per_core(stream: Callable[[Iterable[Array]], list[Output]], batches: Array) -> list[Output]:
    """Cores that each take whole batches never wait for each other, as they do within a layer."""
    shares, ended = np.array_split(batches, min(cores(), len(batches))), Event()
    until_ended = [takewhile(lambda _: not ended.is_set(), share) for share in shares]
    with threads(1), ThreadPoolExecutor(cores(), "", torch.set_num_threads, (1,)) as pool:
        try:
            return [output for share in pool.map(stream, until_ended) for output in share]
        finally:
            ended.set()  # so that Ctrl-C waits for one batch only


@contextmanager
def full_float32() -> Iterator[None]:
    """Keep float32 from being rounded to TF32 or bfloat16, by cuDNN's default or a user's wish."""
    backends: Any = torch.backends
    kernels = (
        backends.cudnn.conv,
        backends.cuda.matmul,
        backends.mkldnn.conv,
        backends.mkldnn.matmul,
    )
    with ExitStack() as restoring:
        for each in kernels:
            restoring.callback(setattr, each, "fp32_precision", each.fp32_precision)
            each.fp32_precision = "ieee"
        yield


def _device(asked: str) -> tuple[str, str]:
    """The device, and why."""
    if asked == "cpu":
        return asked, "compute.device names it"
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if asked != "auto" and not present[asked]:
        raise AutomedError(f'[compute] device is "{asked}", but {_why_no_gpu(asked)}. Use "auto".')
    gpu = next((name for name, there in present.items() if there and asked in (name, "auto")), None)
    if not gpu:
        return "cpu", _why_no_gpu("mps" if torch.backends.mps.is_built() else "cuda")
    fault = _fault(Runtime(gpu), instead="the CPU" if asked == "auto" else None)
    if fault and asked == "auto":
        return "cpu", fault
    return gpu, fault or "it agreed with the CPU in a trial pass"


def _precision(asked: str, device: str) -> tuple[str, str]:
    """The precision, and why."""
    halved = Runtime(device, "bfloat16")
    if asked != "auto":
        fault = asked == "bfloat16" and device != "cpu" and _fault(halved)
        return asked, fault or "compute.precision names it"
    if not _has_bfloat16(device):
        return "float32", "bfloat16 needs a CUDA GPU or an x86 processor with instructions for it"
    if device != "cpu" and (fault := _fault(halved, instead="float32")):
        return "float32", fault
    return "bfloat16", "the device has instructions for it"


def _why_no_gpu(device: str) -> str:
    if not getattr(torch.backends, device).is_built():
        return f"this build of torch has no {device.upper()}"
    if device == "cuda" and torch.cuda.device_count():
        return "torch cannot start the GPU, whose driver may be too old for it"
    return "torch finds no GPU"


@cache
def _fault(runtime: Runtime, instead: str | None = None) -> str | None:
    """The runtime's fault in a trial pass, if any, which the user is told once.

    With nothing to use `instead`, the user has named it, and one that cannot run is an error.
    """
    subject, expected = f"{runtime.device} in {runtime.precision}", _trial(Runtime())
    try:
        difference = _difference(_trial(runtime), expected)
    except Exception as error:  # a missing kernel or a busy device: each backend has its own types
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        fault = f"{subject} failed a trial pass ({cause})"
        if not instead:
            setting = "device" if runtime == runtime.exact else "precision"
            raise AutomedError(f'[compute] {fault}. Set compute.{setting} = "auto".') from None
    else:
        if difference <= _MOST_DIFFERENCE[runtime.precision]:
            return None
        fault = f"{subject} differed from the CPU by {difference:.0%} in a trial pass"
    sequel = f"so {instead} is used" if instead else "but is used, since [compute] names it"
    note(f"The device {fault}, {sequel}.")
    return fault


def _trial(runtime: Runtime) -> list[Tensor]:
    """A small network's outputs and gradients, by which a device is compared with the CPU.

    Its layers are those of backbones. All are smooth, so rounding moves a gradient little.
    """
    slices = np.random.default_rng(0).integers(256, size=(4, 32, 32, 3)).astype(np.uint8)
    with torch.inference_mode(False), torch.enable_grad(), full_float32():
        with seeded(0):
            convolutions = nn.Sequential(
                nn.Conv2d(3, 16, 3, stride=2, bias=False),
                nn.BatchNorm2d(16),
                nn.GELU(),
                nn.Conv2d(16, 16, 3, groups=16, bias=False),
                nn.BatchNorm2d(16),
                nn.AvgPool2d(3),
            )
            block = nn.TransformerEncoderLayer(
                16, 2, 32, dropout=0, activation="gelu", batch_first=True, norm_first=True
            )
        network = runtime.place(nn.ModuleList([convolutions, block]))
        with runtime.autocast():
            outputs = block(convolutions(runtime.images(list(slices))).flatten(2).transpose(1, 2))
        (outputs.float() - 1).square().mean().backward()
    gradients = [each.grad for each in network.parameters() if each.grad is not None]
    return [each.detach().cpu().float() for each in (outputs, *gradients)]


def _difference(given: list[Tensor], expected: list[Tensor]) -> float:
    """The largest error of any tensor, relative to its size. One that is no number is infinite."""
    pairs = zip(given, expected, strict=True)
    errors = torch.stack([(one - other).norm() / other.norm() for one, other in pairs])
    return errors.nan_to_num(np.inf, np.inf).max().item()


def _has_bfloat16(device: str) -> bool:
    """Emulated bfloat16 is several times slower than float32, so only real instructions count."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    limited = os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper().startswith("AVX2")
    return device == "cpu" and not limited and torch.cpu._is_avx512_bf16_supported()

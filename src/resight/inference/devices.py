"""Choosing a device, without importing torch on a machine that has no GPU."""

import ctypes
import logging
import re
import sys
from importlib.util import find_spec

from resight import telemetry
from resight.errors import ResightError, require_extra

log = logging.getLogger(__name__)


def resolve_device(device: str | None) -> str:
    """Validate `cpu`, `cuda` or `cuda:N`. None and `auto` give the best available."""
    if device in (None, "auto"):
        is_usable = find_spec("torch") and find_spec("timm") and _has_cuda_driver()
        if not (is_usable and _count_cuda_devices()):
            return "cpu"
        if error := _probe_cuda_device("cuda"):
            log.warning("using the CPU, because PyTorch cannot run on the GPU: %s", error)
            return "cpu"
        return "cuda"
    match = re.fullmatch(r"cpu|cuda(?::(\d+))?", str(device))
    if not match:
        raise ResightError(f"unknown device {device!r}: expected cpu, cuda or cuda:N")
    if device != "cpu":
        require_extra("train", "a CUDA device", "torch", "timm")
        if int(match[1] or 0) >= _count_cuda_devices():
            raise ResightError(f"PyTorch finds no device {device}: set `device` to cpu")
        if error := _probe_cuda_device(match[0]):
            raise ResightError(f"PyTorch cannot run on {device} ({error}): set `device` to cpu")
    return match[0]


def _has_cuda_driver() -> bool:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return bool(driver.cuInit(0) == 0)


def _count_cuda_devices() -> int:
    telemetry.disable_telemetry()
    from resight.inference.runtimes.torch import count_cuda_devices

    return count_cuda_devices()


def _probe_cuda_device(device: str) -> str | None:
    from resight.inference.runtimes.torch import probe_device

    return probe_device(device)

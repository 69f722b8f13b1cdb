"""Where models run, and at what precision."""

import logging
import warnings
from collections.abc import Mapping
from functools import cache
from typing import Any

import torch

from sgplatform.errors import InputError, first_line


def pick_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, or else CUDA when present. The CPU stands in for a GPU that torch cannot drive."""
    name = str(name or "auto").lower()
    if name == "auto":
        name = "cuda" if torch.cuda.device_count() else "cpu"
    if name not in ("cpu", *(gpus := _gpus() if name != "cpu" else [])):
        raise InputError(f"there is no device {name!r} here; this machine has: {', '.join(['cpu', *gpus])}")
    return torch.device(name if name == "cpu" or _runs_kernels(name) else "cpu")


def _gpus() -> list[str]:
    cuda = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return (["cuda", *cuda] if cuda else []) + (["mps"] if torch.backends.mps.is_available() else [])


@cache
def _runs_kernels(name: str) -> bool:
    """Torch also counts a card whose driver is too old, or for which it has no kernels."""
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device=name).add(1).cpu()
    except (RuntimeError, AssertionError) as error:
        logging.getLogger(__name__).warning(
            "torch %s cannot use %s (%s); using the CPU", torch.__version__, name, first_line(error)
        )
        return False
    return True


def cpu_capabilities() -> Mapping[str, Any]:
    """The CPU's name and instruction sets, such as `avx2`. Empty under a torch that does not report them."""
    return getattr(torch.cpu, "get_capabilities", dict)()


def fast_dtype(device: torch.device, precision: str = "auto") -> torch.dtype:
    """The 16-bit type that the device has instructions for. Emulated bfloat16 is slower than float32."""
    if precision == "float32":
        return torch.float32
    if device.type == "cuda":
        return torch.float16
    return torch.bfloat16 if device.type == "cpu" and cpu_capabilities().get("avx512_bf16") else torch.float32


def training_dtype(device: torch.device) -> torch.dtype:
    """Never float16, whose gradients would need scaling. Older cards stay in float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32
    return fast_dtype(device)


def mixed(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    """Autocast to `dtype`. With float32 it turns autocast off."""
    enabled = dtype != torch.float32
    return torch.autocast(device.type, dtype if enabled else None, enabled=enabled)

"""Where models run, and at what precision."""

import torch

from sgplatform.errors import InputError


def pick_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, or else CUDA when present."""
    name = str(name or "auto").lower()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    count = torch.cuda.device_count() if name.startswith("cuda") else 0
    if name not in ["cpu", *(["cuda"] if count else []), *(f"cuda:{index}" for index in range(count))]:
        gpus = "".join(f", cuda:{index}" for index in range(torch.cuda.device_count()))
        raise InputError(f"there is no device {name!r} here; this machine has: cpu{gpus}")
    return torch.device(name)


def fast_dtype(device: torch.device, precision: str = "auto") -> torch.dtype:
    """The 16-bit type that the device has instructions for. Emulated bfloat16 is slower than float32."""
    if precision == "float32":
        return torch.float32
    if device.type == "cuda":
        return torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def training_dtype(device: torch.device) -> torch.dtype:
    """Never float16, whose gradients would need scaling. Older cards stay in float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32
    return fast_dtype(device)


def mixed(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32)

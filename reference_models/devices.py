"""Choosing a device, and what it can do."""

import torch

from reference_models.errors import ModelError


def pick_device(name: str) -> torch.device:
    """The named device, or for "auto" the accelerator if there is one."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if name == "auto":
        return accelerator or torch.device("cpu")
    try:
        device = torch.device(name)
    except RuntimeError:
        raise ModelError(f"unknown device {name!r}: try auto, cpu, cuda or cuda:1") from None
    if device.type != "cpu" and not (
        accelerator
        and accelerator.type == device.type
        and (device.index or 0) < torch.accelerator.device_count()
    ):
        raise ModelError(f"this machine has no device {name!r} that PyTorch can use")
    return device


def has_fast_bf16(device: torch.device) -> bool:
    """Whether bf16 matrix products are done by the hardware; emulation is slower than fp32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())

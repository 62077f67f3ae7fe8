"""PyTorch's tensors on their way to the library."""

from collections.abc import Mapping

import torch


def check_floats(tensors: Mapping[str, object]) -> torch.device:
    """Returns the one device that they are on."""
    devices = {}
    for name, tensor in tensors.items():
        if not isinstance(tensor, torch.Tensor):
            raise TypeError(f"{name} must be a tensor, not {type(tensor).__name__}")
        if tensor.dtype not in (torch.float32, torch.bfloat16, torch.float16):
            raise TypeError(f"{name} must be float32, bfloat16 or float16, not {tensor.dtype}")
        if tensor.device.type not in ("cpu", "cuda") or tensor.layout != torch.strided:
            raise ValueError(f"{name} must be dense, on the CPU or CUDA; it is on {tensor.device}")
        if tensor.requires_grad and torch.is_grad_enabled():
            raise ValueError(f"{name} requires a gradient, and SparSP has no backward pass")
        devices[name] = tensor.device
    if len(set(devices.values())) > 1:
        places = ", ".join(f"{name} on {device}" for name, device in devices.items())
        raise ValueError(f"the tensors must be on one device, but there are {places}")
    return next(iter(devices.values()))


def capsule(tensor: torch.Tensor) -> object:
    """Unlike `__dlpack__`, this leaves the streams alone: the library gets the caller's."""
    return torch.to_dlpack(tensor.detach())  # type: ignore[attr-defined]


def stream_of(device: torch.device) -> int:
    return torch.cuda.current_stream(device).cuda_stream if device.type == "cuda" else 0

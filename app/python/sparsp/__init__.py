"""Video diffusion with block-sparse attention, on one or more GPUs."""

import atexit
import os
from importlib import import_module
from typing import TYPE_CHECKING

from . import _native
from ._generate import generate
from ._residents import unload

if TYPE_CHECKING:
    from ._attention import attention
    from ._diffusers import accelerate
    from ._transformer_pass import TransformerPass

__all__ = ["TransformerPass", "accelerate", "attention", "generate", "unload"]
__version__: str = _native.version

# Slices of one card would otherwise share eight queues, and wait for each other.
os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")
atexit.register(unload)


def __getattr__(name: str) -> object:
    """These need PyTorch, which `generate` does not."""
    modules = {"attention": "attention", "accelerate": "diffusers"}
    modules["TransformerPass"] = "transformer_pass"
    if name not in modules:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"._{modules[name]}", __name__), name)
